"""An `observe` of one data set, and the chance of each choice of symbols that could explain it."""

import math
from dataclasses import replace
from functools import reduce

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.memory import require_memory
from gramc.graph.evaluate import Box, box_of, box_shape, evaluate, tabulate, window
from gramc.graph.problem import Fields, Problem
from gramc_compiler.distributions import DISTRIBUTIONS
from gramc_compiler.ir.formula import ONE
from gramc_compiler.ir.passes.join_lines import within_line
from gramc_compiler.ir.passes.widen import widened
from gramc_compiler.ir.program import Observation
from gramc_compiler.ir.reads import Slot

Params = dict[str, Array]
GUESS = "the guess"  # an axis that no model can have


def _joint(first: Array, second: Array) -> Array:
    product = first[:, None] * second
    return np.asarray(product.reshape(-1, *product.shape[2:]))


class BoundObservation:
    def __init__(
        self, problem: Problem, observation: Observation, box: Box, names: list[str]
    ) -> None:
        self.problem, self.observation, self.box = problem, observation, box
        self.distribution = DISTRIBUTIONS[observation.distribution]
        self.sites = sorted({site for each in observation.arguments for site in each.sites})
        self.counts = [problem.symbols(site.field) for site in self.sites]
        self.unknowns = sum(site.field in problem.free for site in self.sites)
        data = window(problem, problem.data[observation.name], [*map(Slot, box)], box)
        for read in observation.context:
            missing = np.isnan(window(problem, problem.data[read.name], read.slots, box))
            data = np.where(missing, np.nan, data)
        if problem.borders is not None:
            (axis,) = next(iter(problem.program.fields.values())).axes
            inside = within_line(ONE, observation.extent, axis)
            data = np.where(evaluate(problem, inside, box), data, np.nan)
        self.data = np.broadcast_to(data, box_shape(box))
        self._formulas = [widened(each, names, GUESS) for each in observation.arguments]

    def guessed_arguments(self, guesses: Params) -> list[Array]:
        """Each [guess, choice of symbols, *sites], with length 1 along axes that it does not vary
        on. The params have a last axis of guesses, since one costs hardly less than many."""
        count, sites = next(iter(guesses.values())).shape[-1], self.sites
        problem, box = self.problem, {GUESS: range(count)} | self.box
        leading = {name: np.moveaxis(value, -1, 0) for name, value in guesses.items()}
        problem = replace(
            problem, sizes=problem.sizes | {GUESS: count}, data=problem.data | leading
        )
        tables = (tabulate(problem, each, sites, box) for each in self._formulas)
        return [table.reshape(-1, *table.shape[len(sites) :]).swapaxes(0, 1) for table in tables]

    def arguments(self, params: Params) -> list[Array]:
        """The same for a single guess, without that axis."""
        guesses = {name: value[..., None] for name, value in params.items()}
        return [each[0] for each in self.guessed_arguments(guesses)]

    def chances(self, probabilities: dict[str, Array]) -> Array:
        """[choice, *sites], for sites that are independent: so, right if at most one is unknown."""
        problem, each = self.problem, []
        for site, count in zip(self.sites, self.counts, strict=True):
            if site.field in problem.known:
                field = window(problem, problem.known[site.field], site.slots, self.box)
                own = np.equal.outer(np.arange(count), field)
            else:
                by_symbol = np.moveaxis(probabilities[site.field], -1, 0)
                own = window(problem, by_symbol, site.slots, self.box)
            each.append(own)
        return reduce(_joint, each) if each else np.ones((1,) * (1 + len(self.box)))

    def frequencies(self, draws: Fields) -> Array:
        """The same from draws of the free fields, for any number of unknown sites."""
        problem, shape, fields = self.problem, self.data.shape, self.problem.known | draws
        entries = math.prod(self.counts) * math.prod(shape)
        require_memory(16 * entries, f"fitting `{self.observation.name}`")
        symbols = [window(problem, fields[site.field], site.slots, self.box) for site in self.sites]
        points = np.indices(shape, sparse=True)
        cells = np.ravel_multi_index((*symbols, *points), (*self.counts, *shape))
        return np.bincount(cells.ravel(), minlength=entries).reshape(-1, *shape) / len(cells)


def observed_with(problem: Problem, names: list[str]) -> list[BoundObservation]:
    """Those that read one of the named params."""
    return [
        BoundObservation(problem, observation, box, names)
        for observation in problem.program.observations
        if any(read.name in names for each in observation.arguments for read in each.reads)
        and (box := box_of(problem, observation.extent)) is not None
    ]
