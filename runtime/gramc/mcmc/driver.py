"""Runs chains in short batches of sweeps, so that progress, traces and Ctrl-C work."""

import time

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.problem import Fields
from gramc.graph.score import recorded
from gramc.solving import Chains, Options, Progress

BATCH_SECONDS, LONGEST_BATCH = 0.2, 2**16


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
        self, graph: FactorGraph, options: Options, sets: list[Chains], bar: Progress
    ) -> None:
        self.graph, self.options, self.sets, self.bar = graph, options, sets, bar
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
                    values.append(recorded(self.graph, name, fields))
            elif batch == self._batch:
                pace = batch / (time.perf_counter() - began + 1e-6)
                self._batch = max(1, min(int(pace * BATCH_SECONDS), LONGEST_BATCH))

    def fields(self) -> Fields:
        return joined([chains.fields() for chains in self.sets])

    @property
    def trace(self) -> dict[str, Array]:
        return {name: np.array(values) for name, values in self._trace.items()}
