"""Measures for the methods that keep no chains: from independent draws, until they are precise."""

from collections.abc import Callable

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.observables import Observables
from gramc.graph.problem import Fields, position_type
from gramc.graph.score import score
from gramc.mcmc.estimates import Estimates
from gramc.measurement import Measurement
from gramc.solving import Options

TOLERANCE = 0.01  # in sds, as for chains
SITES_AT_ONCE, MOST_SITES = 2**22, 2**27  # drawn; the second takes a few seconds
FEWEST_DRAWS, CHAINS = 16, 4  # the draws are laid out as chains, which is how ArviZ takes them
_DRAWS = 151  # the purpose of a random key

Draw = Callable[..., Fields]  # from a seed and a count


def measured(graph: FactorGraph, options: Options, draw: Draw) -> dict[str, Measurement]:
    """n independent draws have an error of 1/√n sds. Without `tolerance`, their work is bounded."""
    sites = max(graph.free_sites, 1)
    wanted = max(int((options.tolerance or TOLERANCE) ** -2), FEWEST_DRAWS)
    if options.tolerance is None:
        most = MOST_SITES if graph.program.measures.names else 0
        wanted = max(min(wanted, most // sites), FEWEST_DRAWS)
    looks, step = -(-wanted // CHAINS), max(1, SITES_AT_ONCE // (CHAINS * sites))
    estimates = Estimates(observables := Observables(graph, options.threads))
    for first in range(0, looks, step):
        count = min(step, looks - first)
        fields = draw(int(options.key(_DRAWS, first)), count * CHAINS)
        fields = {name: a.reshape(count, CHAINS, *a.shape[1:]) for name, a in fields.items()}
        energy = np.broadcast_to(score(graph, fields).energy, (count, CHAINS))
        estimates.add(observables(energy, fields))
        if options.out_of_time():
            break
    return estimates.measurements()


def site_by_site(probabilities: dict[str, Array]) -> Draw:
    """Draws of sites that are taken to be independent."""

    def draw(seed: int, count: int) -> Fields:
        random, fields = np.random.default_rng(seed), {}
        for name, each in probabilities.items():
            points = random.random((count, *each.shape[:-1]), np.float32)
            field = fields[name] = np.zeros(points.shape, position_type(each.shape[-1]))
            for level in np.moveaxis(each[..., :-1].cumsum(axis=-1), -1, 0):
                field += level <= points
        return fields

    return draw
