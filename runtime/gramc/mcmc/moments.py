"""Running moments of chains: their fields at each sweep in, means and their errors out."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.arrays import wrapped
from gramc.graph.observables import Observables
from gramc.graph.problem import Fields, Problem
from gramc.mcmc.chains import Move, SweepBatch
from gramc.mcmc.estimates import Estimates

NOISE = 3.0  # errors, within which a mean on a circle lies at its centre


class Moments(Move):
    """An observer that sums each chain's real fields, its angles as points of the unit circle, and
    the indicators of its discrete fields. It also looks at the measures.

    Values are summed from an origin, their first, so that a large level costs no precision.
    """

    def __init__(self, problem: Problem, energies: Callable[[Fields], Array], threads: int) -> None:
        """`energies` gives those of all chains, whose fields it is given."""
        self._symbols = {name: problem.symbols(name) for name in problem.free}
        self._angles = {name for name, field in problem.program.reals.items() if field.circular}
        self._fields: Fields = {}
        self._energies, self.estimates = energies, Estimates(Observables(problem, threads))
        self.clear_tallies()

    def clear_tallies(self) -> None:
        self.looks = 0
        self._origin: Fields = {}
        self._sums: dict[str, Any] = {}
        self._squares: dict[str, Any] = {}
        self.estimates.forget()

    def load(self, changed: Fields) -> None:
        self._fields |= changed

    def advance(self, batch: SweepBatch) -> None:
        if not batch.tallied:
            return
        self.looks += 1
        fields = {name: field[: batch.tallied] for name, field in self._fields.items()}
        for name, field in fields.items():
            if name in self._symbols:
                values = np.eye(self._symbols[name])[field]
            else:
                values = field - self._origin.setdefault(name, field[0])
                if name in self._angles:  # the chord from the origin
                    values = np.expm1(1j * values)
                else:
                    self._squares[name] = self._squares.get(name, 0) + np.mean(values**2, axis=0)
            self._sums[name] = np.add(values, self._sums.get(name, 0), out=values)
        energies = self._energies(self._fields)[: batch.tallied]
        looks = self.estimates.observables(energies, fields)
        self.estimates.add({name: each[None] for name, each in looks.items()})

    def _mean(self, name: str) -> Array:
        return np.asarray(self._sums[name].mean(axis=0) / self.looks)

    def _variance(self, name: str) -> Array:
        """Of an angle, that of its point on the circle: 1 − R² for a resultant of length R."""
        mean = self._mean(name)
        squares = -2 * mean.real if name in self._angles else self._squares[name] / self.looks
        return np.asarray(np.maximum(squares - np.abs(mean) ** 2, 0))

    def tallies(self) -> dict[str, Array]:
        """The mean of each real field, and the probabilities [*sites, symbol] of the others."""
        return {
            name: wrapped(self._origin[name] + np.angle(1 + self._mean(name)))
            if name in self._angles
            else self._origin.get(name, 0) + self._mean(name)
            for name in self._sums
        }

    def sd(self) -> Fields:
        """The standard deviation of each real field. That of an angle is √(−2 log R)."""
        variances = {name: self._variance(name) for name in self._origin}
        return {
            name: np.sqrt(-np.log1p(-np.minimum(each, 1 - 1e-16)) if name in self._angles else each)
            for name, each in variances.items()
        }

    def _squared_errors(self, name: str) -> Array:
        sums = self._sums[name]
        return np.asarray(sums.var(axis=0, ddof=1) / len(sums) / self.looks**2)

    def error(self) -> float:
        """The root mean square error of a mean, in its standard deviation, or of a probability."""
        errors = []
        for name in self._sums:
            unit = 1 if name in self._symbols else np.maximum(self._variance(name), 1e-300)
            errors.append(math.sqrt(np.mean(self._squared_errors(name) / unit)))
        return max(errors)

    def doubts(self) -> list[str]:
        return [
            f"`{name}` is spread over the whole circle, as it is when turning it keeps the energy, "
            "so its mean direction is noise. Its measures are not affected."
            for name in sorted(self._angles & self._sums.keys())
            if np.mean(1 - self._variance(name)) < NOISE**2 * np.mean(self._squared_errors(name))
        ]
