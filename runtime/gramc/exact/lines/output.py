"""The array that kernels write into: a `Line` goes in, and its fields or marginals come out."""

import math
from collections.abc import Sequence

import numpy as np

from gramc.backend.memory import require_memory
from gramc.exact.lines.line import Line
from gramc.graph.problem import Fields, position_type


def strides_of(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[n + 1 :]) for n in range(len(shape))]


class LineOutput:
    """One flat array holds the fields that are shown, and then a spare place for all others."""

    def __init__(self, line: Line, draws: int, marginals: bool) -> None:
        self._line, self._marginals = line, marginals
        problem, symbols = line.problem, line.trellis.symbols
        self._shapes = {
            name: (draws, *problem.shape(name), problem.symbols(name) if marginals else 1)
            for name in line.shown
        }
        size = sum(map(math.prod, self._shapes.values()))
        kind = np.float64 if marginals else position_type(max(symbols))
        require_memory(size * np.dtype(kind).itemsize, f"the result for `{line.fields[0]}`")
        self.flat = np.empty(size + max(symbols), kind)
        self.spare = np.full(len(symbols), size)
        self.bases, base = self.spare.copy(), 0  # of each phase
        self.strides = np.zeros((1 + len(line.axes), len(symbols)), np.int64)  # draws, then axes
        for name, shape in self._shapes.items():
            phase, axes = line.fields.index(name), problem.program.fields[name].axes
            self.bases[phase], base = base, base + math.prod(shape)
            rows = [0, *(1 + line.axes.index(axis) for axis in axes)]
            self.strides[rows, phase] = strides_of(shape)[:-1]

    def results(self) -> Fields:
        """Marginals [*sites, symbol], or else fields [draw, *sites]."""
        found = {}
        for name, shape in self._shapes.items():
            base = self.bases[self._line.fields.index(name)]
            part = self.flat[base : base + math.prod(shape)].reshape(shape)
            kind = position_type(self._line.problem.symbols(name))
            found[name] = part[0] if self._marginals else part[..., 0].astype(kind, copy=False)
        return found
