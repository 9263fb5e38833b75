"""Large moves by minimum cuts, for models of pairs: an incumbent in, lower energies out."""

import itertools

import numpy as np

from gramc.exact.min_cut import fused
from gramc.exact.min_cut.pairs import pair_model
from gramc.graph.problem import Fields
from gramc.optimise.incumbent import Incumbent
from gramc.solving import Options


def expand(best: Incumbent, options: Options, enough: float) -> None:
    """Each symbol in turn spreads wherever that pays, until a round gains no more than `enough`."""
    if isinstance(model := pair_model(best.graph), str):
        return
    energies, symbols = [best.energy], max(model.symbols.values())
    for symbol in itertools.cycle(range(symbols)):
        settled = len(energies) > symbols and energies[-1 - symbols] - best.energy <= enough
        if settled or options.out_of_time():
            return
        spread = {n: np.full_like(a, symbol % model.symbols[n]) for n, a in best.fields.items()}
        best.offer(fused(model, best.fields, spread, options.out_of_time))
        energies.append(best.energy)


def fuse(best: Incumbent, options: Options, chains: Fields) -> None:
    """Takes from each chain the regions in which it did better than the incumbent.

    Two labels are also tried swapped, since a region of a spin glass is as good either way up."""
    if not chains or isinstance(model := pair_model(best.graph), str):
        return
    for chain in range(len(next(iter(chains.values())))):
        proposals = [{name: each[chain] for name, each in chains.items()}]
        if set(model.symbols.values()) == {2}:
            proposals.append({name: 1 - each for name, each in proposals[0].items()})
        for proposal in proposals:
            if not options.out_of_time():
                best.offer(fused(model, best.fields, proposal, options.out_of_time))
