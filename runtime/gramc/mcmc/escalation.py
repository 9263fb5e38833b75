"""The samplers that take over from one another: a factor graph in, a list of stages out."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from gramc.graph.factor_graph import FactorGraph
from gramc.graph.problem import Fields
from gramc.mcmc.chains import Chains
from gramc.mcmc.clusters import why_not_clusters
from gramc.mcmc.clusters.sampler import cluster_sampler
from gramc.mcmc.jumps import SymmetryJumps
from gramc.mcmc.samplers import Sampler, by_blocks, gibbs_moves, gibbs_sampler
from gramc.mcmc.settling import MOST_WORK, Patience
from gramc.mcmc.starts import has_data
from gramc.mcmc.tempering import Tempering
from gramc.mcmc.totals import Totals
from gramc.solving import Options
from gramc_compiler.ir.program import ENERGY

# A ladder has about √sites rungs, and a round trip takes their square in exchanges. So it is
# quick up to the first of these sizes, and fits the budget of work up to the second.
QUICKLY_TEMPERED, MOST_TEMPERED = 2**11, 2**14
TRIAL = (
    2**27
)  # nanoseconds, before other moves are tried, which is well under their time to compile
SLOW = 64  # times that, for chains that are on their way
SWEEPS_AN_EXCHANGE = 4  # which then takes about as long as they do
_JUMPS, _EXCHANGES = 134, 135  # purposes of random keys


@dataclass(frozen=True)
class Stage:
    words: str
    sampler: Sampler
    patience: Patience
    kind: Literal["local", "jumps", "tempering", "phases"] = "local"


def _hottest(graph: FactorGraph) -> float:
    """A factor of β at which sites mix quickly, by Dobrushin's condition. Under hard rules, a
    site's own costs tie it to its neighbours too."""
    swing = graph.couplings.swing
    if graph.hard or swing == math.inf:
        own = (each.whole_table() for each in graph.local_factors if len(each.sites) == 1)
        own = (np.where(table < math.inf, table, np.nan) for table in own)
        ranges = (np.fmax.reduce(table) - np.fmin.reduce(table) for table in own)
        swing = 4 * sum(np.nanmax(each, initial=0) for each in ranges)
        swing += 2 * graph.couplings.scale * sum(len(each.sites) for each in graph.factors)
        swing += 8 * any(rule.local is None for rule in graph.program.rules)
    return 2 / max(swing, 1e-9)


def tempered(graph: FactorGraph, base: Sampler) -> Sampler:
    def make(options: Options, start: Fields, tally: bool) -> Chains:
        totals = Totals(graph)
        return Tempering(
            lambda replicas: base.make(options, replicas, tally).moves,
            lambda chains: totals(chains.states())[ENERGY][0],
            start,
            min(_hottest(graph) * options.temperature[-1], 0.5),
            options.key(_EXCHANGES),
            SWEEPS_AN_EXCHANGE,
        )

    return replace(base, method="tempering", make=make)


def _with_jumps(graph: FactorGraph, base: Sampler) -> Sampler:
    def make(options: Options, start: Fields, tally: bool) -> Chains:
        chains = base.make(options, start, tally)
        jumps = SymmetryJumps(graph, start, options.key(_JUMPS))
        return Chains([*chains.moves, jumps], chains.count)

    return replace(base, make=make)


def stages(graph: FactorGraph, first: Sampler, alone: bool = False) -> Iterator[Stage]:
    """Each takes over if chains disagree under those before. `first` may have to serve `alone`."""
    sites, moves, local = graph.free_sites, gibbs_moves(graph), gibbs_sampler(graph)
    image = any(has_data(graph, name) for name in graph.free)
    large = image and sites > QUICKLY_TEMPERED
    words = {"gibbs": "blocks" if moves.why_blocks else "single sites", "cluster": "clusters"}
    opening = words.get(first.method, first.method)
    if alone:
        yield Stage(opening, first, Patience(2 * MOST_WORK, patches=large))
        return
    yield Stage(opening, first, Patience(TRIAL, SLOW, large, sweeps=300))
    best, name = first, opening
    if moves.blocks_in_reserve and graph.hard:
        best, name = by_blocks(graph), "blocks"
    elif why_not_clusters(graph) is None:
        best, name = cluster_sampler(graph), "clusters"
    best = _with_jumps(graph, best)
    name = f"{name}, with jumps by near-symmetries"
    yield Stage(name, best, Patience(2 * TRIAL, SLOW / 2, large), "jumps")
    soft = _hottest(graph) < 1
    ladder = Stage("parallel tempering", tempered(graph, local), Patience(), "tempering")
    if soft and sites <= QUICKLY_TEMPERED:
        yield ladder
    yield Stage("phases weighed by log Z", local, Patience(), "phases")
    if soft and QUICKLY_TEMPERED < sites <= MOST_TEMPERED:
        yield ladder
    yield Stage(f"a long run of {name}", best, Patience(patches=image), "jumps")
