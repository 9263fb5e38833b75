"""An `observe` of one data set, and the chance of each choice of symbols that could explain it."""

import math

import numpy as np

from gramc.energy.evaluate import Box, box_of, box_shape, tabulate, window
from gramc.memory import require_memory
from gramc.problem import Array, Fields, Problem
from gramc_compiler.distributions import DISTRIBUTIONS
from gramc_compiler.program import Observation, Slot

Params = dict[str, Array]


class Observed:
    def __init__(self, problem: Problem, observation: Observation, box: Box) -> None:
        self.problem, self.observation, self.box = problem, observation, box
        self.distribution = DISTRIBUTIONS[observation.distribution]
        self.sites = sorted({site for each in observation.arguments for site in each.sites})
        self.counts = [problem.symbols(site.field) for site in self.sites]
        self.unknowns = sum(site.field in problem.free for site in self.sites)
        data = window(problem, problem.data[observation.name], [*map(Slot, box)], box)
        self.data = np.broadcast_to(data, box_shape(box))

    def arguments(self, params: Params) -> list[Array]:
        """Each [choice of symbols, *sites], with length 1 along axes that it does not vary on."""
        problem, sites = self.problem.with_data(params), self.sites
        tables = (tabulate(problem, each, sites, self.box) for each in self.observation.arguments)
        return [table.reshape(-1, *table.shape[len(sites) :]) for table in tables]

    def chances(self, probabilities: dict[str, Array]) -> Array:
        """[choice, *sites], for sites that are independent: so, right if at most one is unknown."""
        problem, chances = self.problem, np.ones((1,) * (1 + len(self.box)))
        for site, count in zip(self.sites, self.counts, strict=True):
            if site.field in problem.known:
                field = window(problem, problem.known[site.field], site.slots, self.box)
                own = np.equal.outer(np.arange(count), field)
            else:
                by_symbol = np.moveaxis(probabilities[site.field], -1, 0)
                own = window(problem, by_symbol, site.slots, self.box)
            product = chances[:, None] * own
            chances = product.reshape(-1, *product.shape[2:])
        return chances

    def frequencies(self, draws: Fields) -> Array:
        """The same from draws of the free fields, for any number of unknown sites."""
        problem, shape, fields = self.problem, self.data.shape, self.problem.known | draws
        entries = math.prod(self.counts) * math.prod(shape)
        require_memory(16 * entries, f"fitting `{self.observation.name}`")
        symbols = [window(problem, fields[site.field], site.slots, self.box) for site in self.sites]
        points = np.indices(shape, sparse=True)
        cells = np.ravel_multi_index((*symbols, *points), (*self.counts, *shape))
        return np.bincount(cells.ravel(), minlength=entries).reshape(-1, *shape) / len(cells)


def observed_with(problem: Problem, names: list[str]) -> list[Observed]:
    """Those that read one of the named params."""
    return [
        Observed(problem, observation, box)
        for observation in problem.program.observations
        if any(read.name in names for each in observation.arguments for read in each.reads)
        and (box := box_of(problem, observation.extent)) is not None
    ]
