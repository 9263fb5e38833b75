"""Traces for `record`: the fields after each sweep in, a series of means for each name out."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.evaluate import box_of, box_shape
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.observables import Observables
from gramc.graph.operations import worked_out
from gramc.graph.problem import Fields, Problem
from gramc.graph.score import recorded
from gramc.mcmc.states import States
from gramc.mcmc.totals import Totals
from gramc.solving import Options
from gramc_compiler.ir.program import ENERGY, Term


class _RecordedTotals:
    """Terms, lets of sites, and formulas of sums, from the totals over chains."""

    def __init__(self, graph: FactorGraph, names: list[str]) -> None:
        program, self.names = graph.program, names
        lets = {name: program.lets[name] for name in names if name in program.lets}
        self.summands: dict[str, list[tuple[Term, float]]] = {}  # each with its divisor
        for name in names:
            if name not in lets:
                terms = (term for term in program.terms if term.name == name)
                self.summands[name] = [(t, math.prod(graph.shape_on(t.extent.axes))) for t in terms]
            elif not program.operations_behind([lets[name]]):
                box = box_of(graph, lets[name].extent)
                points = math.nan if box is None else math.prod(box_shape(box))
                self.summands[name] = [(lets.pop(name), points)]
        measures = replace(program.measures, observables=lets)
        self.formulas = Observables(replace(graph, program=replace(program, measures=measures)))
        summands = {
            f"{name} {n}": term
            for name, parts in self.summands.items()
            for n, (term, _) in enumerate(parts)
        }
        self.totals = Totals(graph, summands | self.formulas.sums)
        ruled = any(rule.name in names for rule in program.rules)
        plain = all(self.summands.values()) and not any(let.extent.axes for let in lets.values())
        self.complete = plain and not (ruled or self.formulas.need_fields)

    def __call__(self, states: States, chains: int) -> Array:
        """[name, look]"""
        totals = {name: each[:, :chains] for name, each in self.totals(states).items()}
        found = self.formulas(totals[ENERGY], None, {n: totals[n] for n in self.formulas.sums})
        for name, parts in self.summands.items():
            shares = [totals[f"{name} {n}"] / divisor for n, (_, divisor) in enumerate(parts)]
            found[name] = np.sum(shares, axis=0)
        return np.array([found[name].mean(axis=1) for name in self.names])


class Trace:
    def __init__(self, problem: Problem, options: Options) -> None:
        self.problem, self.threads = problem, options.threads
        self._values: dict[str, list[float]] = {name: [] for name in options.record}

    def add(self, current: Callable[[], Fields]) -> None:
        if self._values:
            fields = current()
            problem = worked_out(self.problem, fields, self.threads)
            for name, values in self._values.items():
                whole = problem.data.get(name) if name in problem.program.operations else None
                values.append(recorded(problem, name, fields) if whole is None else whole.mean())

    @cached_property
    def _summed(self) -> "_RecordedTotals | None":
        problem = self.problem
        if not isinstance(problem, FactorGraph) or problem.free_reals:
            return None
        found = _RecordedTotals(problem, list(self._values))
        return found if found.complete else None

    @property
    def takes_looks(self) -> bool:
        """Whether totals tell every name, so that `add_looks` can stand for `add`."""
        return self._summed is not None

    def add_looks(self, sets: Iterable[tuple[Iterable[States], int]]) -> None:
        """Takes the same sweeps of some sets of chains, each with the number that count."""
        assert self._summed
        rows = [np.hstack([self._summed(each, count) for each in looks]) for looks, count in sets]
        for values, row in zip(self._values.values(), np.mean(rows, axis=0), strict=True):
            values += row.tolist()

    def series(self) -> dict[str, Array]:
        return {name: np.array(values) for name, values in self._values.items()}
