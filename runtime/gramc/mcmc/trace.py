"""Traces for `record`: the fields after each sweep in, a series of means for each name out."""

from collections.abc import Callable

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.operations import worked_out
from gramc.graph.problem import Fields, Problem
from gramc.graph.score import recorded
from gramc.solving import Options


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

    def series(self) -> dict[str, Array]:
        return {name: np.array(values) for name, values in self._values.items()}
