"""An `observe` of one data set, and the chance of each choice of symbols that could explain it."""

import math
from collections.abc import Collection, Iterator

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.memory import require_memory
from gramc.evidence.gradient import ReachedEntries, slopes
from gramc.graph.evaluate import Box, box_of, box_shape, tabulate, window
from gramc.graph.line_totals import times_counted
from gramc.graph.problem import Fields, Problem
from gramc.learn.roles import entry_of, reads
from gramc.learn.space import Params
from gramc_compiler.ir.formula import ONE, Formula
from gramc_compiler.ir.program import Observation
from gramc_compiler.ir.reads import Slot


class BoundObservation:
    """Its arrays are [choice of symbols, *sites], with length 1 along axes that change nothing."""

    def __init__(self, problem: Problem, observation: Observation, box: Box) -> None:
        self.problem, self.observation, self.box = problem, observation, box
        self.sites = sorted({site for each in observation.arguments for site in each.sites})
        self.counts = [problem.symbols(site.field) for site in self.sites]
        self.unknowns = tuple(site for site in self.sites if site.field in problem.free)
        data = window(problem, problem.data[observation.name], [*map(Slot, box)], box)
        for read in observation.context:
            missing = np.isnan(window(problem, problem.data[read.name], read.slots, box))
            data = np.where(missing, np.nan, data)
        if problem.borders is not None:
            data = np.where(times_counted(problem, observation.extent, box), data, np.nan)
        self.data = np.broadcast_to(data, box_shape(box))
        self._places: dict[Formula, Array] = {}

    def _by_choice(self, table: Array) -> Array:
        sites = table.shape[len(self.sites) :]
        return np.broadcast_to(table, (*self.counts, *sites)).reshape(-1, *sites)

    def _table(self, formula: Formula, params: Params) -> Array:
        problem = self.problem.with_data(params)
        return self._by_choice(tabulate(problem, formula, self.sites, self.box))

    def arguments(self, params: Params) -> list[Array]:
        return [self._table(each, params) for each in self.observation.arguments]

    def places(self, entry: Formula) -> Array:
        """The flat indices that an entry of a param reaches."""
        if entry not in self._places:
            array = self.problem.data[str(entry_of(entry))]
            reached = ReachedEntries(self.problem, entry, self.sites, array)
            self._places[entry] = self._by_choice(reached.places(self.box))
        return self._places[entry]

    def derivatives(
        self, names: Collection[str], params: Params
    ) -> Iterator[tuple[int, str, Array, Array]]:
        """For each entry that an argument reads: that argument's number, the param, the entry's
        places in it, and the derivative by it."""
        for number, argument in enumerate(self.observation.arguments):
            if (name := entry_of(argument)) is not None and name in names:
                yield number, name, self.places(argument), self._table(ONE, params)
                continue
            for name, entry, slope in slopes(argument, names):
                yield number, name, self.places(entry), self._table(slope, params)

    def chances(self, marginals: Array | None = None) -> Array:
        """From the marginals [*symbol at each unknown site, *sites], if any is unknown."""
        problem, rank = self.problem, len(self.box)
        known = [n for n, site in enumerate(self.sites) if site not in self.unknowns]
        found = np.expand_dims(
            np.ones((1,) * rank, bool) if marginals is None else marginals, known
        )
        for n in known:
            site, after = self.sites[n], len(self.sites) - n - 1 + rank
            field = window(problem, problem.known[site.field], site.slots, self.box)
            found = found * (np.arange(self.counts[n]).reshape(-1, *(1,) * after) == field)
        return self._by_choice(found)

    def believed(self, probabilities: dict[str, Array]) -> Array:
        """The same, if its unknown sites were independent with these probabilities."""
        marginals = np.ones((1,) * len(self.box))
        for site in reversed(self.unknowns):
            by_symbol = np.moveaxis(probabilities[site.field], -1, 0)
            own = window(self.problem, by_symbol, site.slots, self.box)
            marginals = own[:, *(None,) * (marginals.ndim - len(self.box))] * marginals
        return self.chances(marginals)

    def frequencies(self, draws: Fields) -> Array:
        """The same from draws of the free fields."""
        problem, fields = self.problem, self.problem.known | draws
        if not self.unknowns:
            return self.chances()
        choices, choice = math.prod(self.counts), np.zeros((), np.int32)
        require_memory(16 * choices * self.data.size, f"fitting `{self.observation.name}`")
        for site, count in zip(self.sites, self.counts, strict=True):
            choice = choice * count + window(problem, fields[site.field], site.slots, self.box)
        found = np.empty((choices, *choice.shape[1:]))
        for number in range(choices):
            found[number] = (choice == number).sum(axis=0, dtype=np.uint16)
        return np.divide(found, len(choice), out=found)


def observed_with(problem: Problem, names: Collection[str]) -> list[BoundObservation]:
    """Those that read one of the named params."""
    return [
        BoundObservation(problem, observation, box)
        for observation in problem.program.observations
        if any(reads(each, name) for each in observation.arguments for name in names)
        and (box := box_of(problem, observation.extent)) is not None
    ]
