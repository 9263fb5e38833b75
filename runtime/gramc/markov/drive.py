"""Runs chains in short batches of sweeps, so that progress, traces and Ctrl-C work."""

import math
import time

import numpy as np

from gramc.energy.rules import rule_energy
from gramc.energy.score import term_mean, term_total
from gramc.problem import Array, Fields, Problem
from gramc.solving import Chains, Options, Progress

BATCH_SECONDS, LONGEST_BATCH = 0.2, 2**16


def recorded(problem: Problem, name: str, fields: Fields) -> float:
    """The mean of a let over its sites, or of a term a site of its grid; and over the chains."""
    if name in problem.program.lets:
        return float(term_mean(problem, problem.program.lets[name], fields).mean())
    parts = [
        term_total(problem, term, fields)[0]
        / math.prod(problem.sizes[axis] for axis in term.extent.axes)
        for term in problem.program.terms
        if term.name == name
    ]
    parts += [
        rule_energy(problem, rule, fields)[0] / math.prod(problem.shape(rule.field))
        for rule in problem.program.rules
        if rule.name == name
    ]
    return float(np.mean(sum(parts)))


def temperatures(options: Options, sweeps: Array) -> Array:
    """A schedule is stretched over the run, with geometric steps between its entries."""
    schedule = options.temperature
    if len(schedule) in (1, options.sweeps):
        return np.take(schedule, sweeps, mode="clip")
    points = np.linspace(0, (options.sweeps or 1) - 1, len(schedule))
    return np.asarray(np.exp(np.interp(sweeps, points, np.log(schedule))))


def joined(parts: list[Fields]) -> Fields:
    """Along their leading axis."""
    if len(parts) == 1:
        return parts[0]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


class Run:
    """One or more sets of chains, advanced in step."""

    def __init__(
        self, problem: Problem, options: Options, sets: list[Chains], bar: Progress
    ) -> None:
        self.problem, self.options, self.sets, self.bar = problem, options, sets, bar
        self.sweeps, self._batch = 0, 1
        self._trace: dict[str, list[float]] = {name: [] for name in options.record}

    def advance(self, sweeps: int, tally: bool = False) -> None:
        end = self.sweeps + sweeps
        while self.sweeps < end:
            batch, began = min(self._batch, end - self.sweeps), time.perf_counter()
            heat = temperatures(self.options, np.arange(self.sweeps, self.sweeps + batch))
            for chains in self.sets:
                chains.advance(heat, tally)
            self.sweeps += batch
            self.bar.update(batch)
            if self._trace:
                fields = self.fields()
                for name, values in self._trace.items():
                    values.append(recorded(self.problem, name, fields))
            elif batch == self._batch:
                pace = batch / (time.perf_counter() - began + 1e-6)
                self._batch = max(1, min(int(pace * BATCH_SECONDS), LONGEST_BATCH))

    def fields(self) -> Fields:
        return joined([chains.fields() for chains in self.sets])

    @property
    def trace(self) -> dict[str, Array]:
        return {name: np.array(values) for name, values in self._trace.items()}
