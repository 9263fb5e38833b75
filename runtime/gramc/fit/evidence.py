"""An observation's data, weighted by the chance of each choice of symbols that could explain them.

Sites that share a distribution are pooled, so that the M-step of a model such as Poisson(mu[C])
costs nothing, whatever the size of the image.
"""

import math
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from gramc.evaluate import Box, box_of, box_shape, tabulate, window
from gramc.memory import require_memory
from gramc.problem import Array, Fields, Problem
from gramc_compiler.distributions import DISTRIBUTIONS, EDGE
from gramc_compiler.functions import numeric_call
from gramc_compiler.program import Observation, Site, Slot

Params = dict[str, Array]
LEAST_SPREAD = 1e-6  # of a class, as a share of the spread of all the data
EMPTY = 1e-6  # a class with less weight than this keeps its params

# What a distribution's energy needs, in numpy.
_NUMERIC = SimpleNamespace(
    pi=math.pi,
    multiply=lambda a, b: np.where(a == 0, 0, a * b),
    divide=np.divide,
    call=numeric_call,
)


@dataclass
class Observed:
    """One `observe` of one data set."""

    problem: Problem
    observation: Observation
    box: Box

    @classmethod
    def of(cls, problem: Problem, names: list[str]) -> list["Observed"]:
        """Those that read one of the named params."""
        return [
            cls(problem, observation, box)
            for observation in problem.program.observations
            if any(read.name in names for each in observation.arguments for read in each.reads)
            and (box := box_of(problem, observation.extent)) is not None
        ]

    @property
    def sites(self) -> tuple[Site, ...]:
        return tuple(sorted({site for each in self.observation.arguments for site in each.sites}))

    @property
    def counts(self) -> tuple[int, ...]:
        return tuple(self.problem.symbols(site.field) for site in self.sites)

    @property
    def data(self) -> Array:
        found = window(
            self.problem, self.problem.data[self.observation.name], [*map(Slot, self.box)], self.box
        )
        return np.broadcast_to(found, box_shape(self.box))

    def arguments(self, params: Params) -> list[Array]:
        """Each [choice of symbols, *sites], with length 1 along axes that it does not vary on."""
        problem = self.problem.with_data(params)
        tables = (
            tabulate(problem, each, self.sites, self.box) for each in self.observation.arguments
        )
        return [table.reshape(-1, *table.shape[len(self.sites) :]) for table in tables]

    def chances(self, probabilities: dict[str, Array]) -> Array:
        """[choice, *sites], for sites that are independent: so, right if at most one is unknown."""
        chances = np.ones((1,) * (1 + len(self.box)))
        for site, count in zip(self.sites, self.counts, strict=True):
            if site.field in self.problem.known:
                field = window(self.problem, self.problem.known[site.field], site.slots, self.box)
                own = np.equal.outer(np.arange(count), field)
            else:
                own = window(
                    self.problem,
                    np.moveaxis(probabilities[site.field], -1, 0),
                    site.slots,
                    self.box,
                )
            product = chances[:, None] * own
            chances = product.reshape(-1, *product.shape[2:])
        return chances

    def frequencies(self, draws: Fields) -> Array:
        """The same from draws of the free fields, for any number of unknown sites."""
        shape, choices = box_shape(self.box), math.prod(self.counts)
        require_memory(16 * choices * math.prod(shape), f"fitting `{self.observation.name}`")
        fields = self.problem.known | draws
        symbols = [
            window(self.problem, fields[site.field], site.slots, self.box) for site in self.sites
        ]
        cells = np.ravel_multi_index(
            (*symbols, *np.indices(shape, sparse=True)), (*self.counts, *shape)
        )
        return np.bincount(cells.ravel(), minlength=choices * math.prod(shape)).reshape(
            -1, *shape
        ) / len(cells)


class Evidence:
    """The expected energy of an observation, as a function of the params."""

    def __init__(self, observed: Observed, chances: Array, params: Params) -> None:
        self.observed, self.distribution = (
            observed,
            DISTRIBUTIONS[observed.observation.distribution],
        )
        data = observed.data.astype(np.float64)
        present = ~np.isnan(data)
        weights = (
            np.broadcast_to(chances, (len(chances), *data.shape))
            if present.all()
            else chances * present
        )
        self.count = int(present.sum())
        if self.distribution.stand_ins is None:
            self.weights = weights
            return
        centre = data[present].mean() if self.count else 0.0
        data = np.where(present, data - centre, 0)
        scale = math.sqrt(np.mean(data**2)) or abs(centre) or 1.0
        shape = np.broadcast_shapes(*(each.shape for each in observed.arguments(params)))
        every = [*range(len(shape))]
        kept = [0, *(axis for axis in every[1:] if shape[axis] > 1)]
        total, first, second = (
            np.einsum(weights, every, power, every[1:], kept).reshape(shape)
            for power in (present * 1.0, data, data * data)
        )
        share = 1 / np.maximum(total, 1e-300)
        spread = np.sqrt(
            np.maximum(second * share - (first * share) ** 2, (LEAST_SPREAD * scale) ** 2)
        )
        self.weights = total * (total.sum(axis=tuple(every[1:]), keepdims=True) > EMPTY)
        self.stand_ins = self.distribution.stand_ins(centre + first * share, spread)

    def energy(self, params: Params) -> float:
        """Infinite for params out of range, also in a class that has no weight."""
        arguments = self.observed.arguments(params)
        with np.errstate(all="ignore"):
            each = sum(
                self.distribution.energy(_NUMERIC, y, *arguments) for y in self.stand_ins
            ) / len(self.stand_ins)
            total = float(np.sum(np.where(self.weights > 0, self.weights * each, 0)))
        return math.inf if np.isnan(each).any() or math.isnan(total) else total

    def table_counts(self, table: Array) -> Array:
        """How often each entry of a Categorical's table is used."""
        numbered = {
            str(self.observed.observation.table): np.arange(table.size).reshape(table.shape)
        }
        entries = np.broadcast_to(self.observed.arguments(numbered)[0], self.weights.shape)
        return np.bincount(
            entries.astype(np.intp).ravel(), self.weights.ravel(), table.size
        ).reshape(table.shape)


def best_table(table: Array, evidence: list[Evidence]) -> tuple[Array, float]:
    """The table that fits best, and the expected energy that it saves."""
    counts = np.sum([each.table_counts(table) for each in evidence], axis=0)
    rows = counts.sum(axis=-1, keepdims=True)
    best = np.where(rows > EMPTY, (counts + EDGE * rows) / np.maximum(rows, EMPTY), table)
    best /= best.sum(axis=-1, keepdims=True)
    return best, float(
        np.sum(counts * (np.log(np.maximum(best, EDGE)) - np.log(np.maximum(table, EDGE))))
    )
