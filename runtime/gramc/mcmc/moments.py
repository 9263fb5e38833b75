"""Running moments of chains: their fields at each sweep in, means and their errors out."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.problem import Fields
from gramc.mcmc.chains import Move, SweepBatch


class Moments(Move):
    """An observer that sums each chain's real fields, and the indicators of its discrete ones.

    `symbols` counts those of each discrete field. Real values are summed from an origin, their
    first, so that a large level costs no precision.
    """

    def __init__(self, symbols: Mapping[str, int]) -> None:
        self._symbols = symbols
        self._fields: Fields = {}
        self.clear_tallies()

    def clear_tallies(self) -> None:
        self._count = 0
        self._origin: Fields = {}
        self._sums: dict[str, Any] = {}
        self._squares: dict[str, Any] = {}

    def load(self, changed: Fields) -> None:
        self._fields |= changed

    def advance(self, batch: SweepBatch) -> None:
        if not batch.tallied:
            return
        self._count += 1
        for name, field in self._fields.items():
            if name in self._symbols:
                values = np.eye(self._symbols[name])[field[: batch.tallied]]
            else:
                values = field[: batch.tallied] - self._origin.setdefault(name, field[0])
                self._squares[name] = self._squares.get(name, 0) + np.mean(values**2, axis=0)
            self._sums[name] = np.add(values, self._sums.get(name, 0), out=values)

    def _mean(self, name: str) -> Array:
        return np.asarray(self._sums[name].mean(axis=0) / self._count)

    def tallies(self) -> dict[str, Array]:
        """The mean of each real field, and the probabilities [*sites, symbol] of the others."""
        return {name: self._origin.get(name, 0) + self._mean(name) for name in self._sums}

    def sd(self) -> Fields:
        """The standard deviation of each real field."""
        return {
            name: np.sqrt(np.maximum(squares / self._count - self._mean(name) ** 2, 0))
            for name, squares in self._squares.items()
        }

    def error(self) -> float:
        """The root mean square error of a mean, in its standard deviation, or of a probability."""
        errors, sd = [], self.sd()
        for name, sums in self._sums.items():
            variance = sums.var(axis=0, ddof=1) / len(sums) / self._count**2
            errors.append(math.sqrt(np.mean(variance / np.maximum(sd.get(name, 1) ** 2, 1e-300))))
        return max(errors)
