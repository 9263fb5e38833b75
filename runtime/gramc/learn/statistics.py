"""An observation's data, weighted by the chance of each choice of symbols that could explain them.

Sites that share a distribution are pooled, so that an M-step costs little, whatever the size of the
image: exactly where the distribution has `sufficient_data`, and otherwise into narrow bins.
"""

import math

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.evaluate import PIECE
from gramc.learn.observed import BoundObservation, Params
from gramc_compiler.distributions import Distribution
from gramc_compiler.ir.functions import numeric_call

LEAST_SPREAD = 1e-6  # of a class, as a share of the spread of all the data
EMPTY = 1e-6  # a class with less weight than this keeps its params
BINS = 2**10
BLUR = 1e-4  # in place of the least spread, where there are no stand-ins


class _Numeric:
    """What a distribution's energy needs, in numpy. Calls that no param changes are made once."""

    pi, divide = math.pi, np.divide

    def __init__(self) -> None:
        self._last: dict[int, tuple[tuple[Array, ...], Array]] = {}  # by the order of the calls
        self._calls = 0

    def energy(self, distribution: Distribution, y: Array, arguments: list[Array]) -> Array:
        self._calls = 0
        return np.asarray(distribution.energy(self, y, *arguments))

    @staticmethod
    def multiply(a: Array, b: Array) -> Array:
        return np.where(a == 0, 0, a * b)

    def call(self, name: str, *arguments: Array) -> Array:
        self._calls += 1
        last = self._last.get(self._calls)
        if last is None or not all(map(np.array_equal, last[0], arguments)):
            last = self._last[self._calls] = arguments, numeric_call(name, *arguments)
        return last[1]


class PooledData:
    """What stays the same from step to step: the data that are present, and which share a pool."""

    def __init__(self, observed: BoundObservation, params: Params) -> None:
        self.observed, data = observed, observed.data.astype(np.float64)
        self._present = ~np.isnan(data)
        values = data[self._present]
        self.count = len(values)
        self._centre = float(values.mean()) if self.count else 1.0
        self._scale = (float(values.std()) if self.count else 0.0) or abs(self._centre) or 1.0
        self._data = np.where(self._present, data, self._centre)
        self._shape = np.broadcast_shapes(*(each.shape for each in observed.arguments(params)))
        self._bins = None
        shared = math.prod(self._shape[1:]) == 1 and self.count > BINS
        if shared and not (observed.distribution.sufficient_data or observed.observation.table):
            # The bins hold fewer data towards both ends, where the data lie further apart.
            ranks = (self.count - 1) * np.sin(np.linspace(0, math.pi / 2, BINS)) ** 2
            self._bins = np.searchsorted(np.sort(values)[ranks.astype(np.intp)], self._data.ravel())

    def evidence(self, chances: Array) -> "SufficientStatistics":
        weights = np.broadcast_to(
            np.asarray(chances, np.float64, order="C"), (len(chances), *self._data.shape)
        )
        weights = weights if self.count == self._data.size else weights * self._present
        if self.observed.observation.table:
            return SufficientStatistics(self.observed, weights, ())
        if sufficient_data := self.observed.distribution.sufficient_data:
            weights, mean, spread = self._moments(weights)
            points = sufficient_data(mean, spread)
        else:
            weights, mean = self._binned(weights)
            points = self._blurred(mean)
        filled = weights.sum(axis=tuple(range(1, weights.ndim)), keepdims=True) > EMPTY
        return SufficientStatistics(self.observed, weights * filled / len(points), points)

    def _moments(self, weights: Array) -> tuple[Array, Array, Array]:
        """The weight, mean and spread of each pool."""
        every, centred = [*range(weights.ndim)], self._data - self._centre
        kept = [0, *(axis for axis in every[1:] if self._shape[axis] > 1)]
        total = np.einsum(weights, every, kept).reshape(self._shape)
        first, second = (
            np.einsum(weights, every, power, every[1:], kept).reshape(self._shape)
            / np.maximum(total, 1e-300)
            for power in (centred, centred * centred)
        )
        variance = np.maximum(second - first**2, (LEAST_SPREAD * self._scale) ** 2)
        return total, self._centre + first, np.sqrt(variance)

    def _blurred(self, data: Array) -> tuple[Array, ...]:
        """Equal data would let a class grow narrower without end."""
        blur, accepts = (
            BLUR * np.minimum(np.abs(data), self._scale),
            self.observed.distribution.accepts,
        )
        blur *= accepts(data - blur) & accepts(data + blur)
        return data - blur, data + blur

    def _binned(self, weights: Array) -> tuple[Array, Array]:
        """The weight and mean of each choice in each bin, if there are bins."""
        if self._bins is None:
            return weights, self._data
        total, first = (
            np.array([np.bincount(self._bins, each.ravel(), BINS + 1) for each in summed])
            for summed in (weights, weights * self._data)
        )
        mean = np.divide(first, total, np.full_like(total, self._centre), where=total > 1e-100)
        shape = *self._shape[:-1], -1
        return total.reshape(shape), mean.reshape(shape)


class SufficientStatistics:
    """The expected energy of an observation, as a function of the params."""

    def __init__(
        self, observed: BoundObservation, weights: Array, points: tuple[Array, ...]
    ) -> None:
        """Each of the `points` stands in for the data, with these weights."""
        self.observed, self.weights, self.points = observed, weights, points
        self._numerics = [_Numeric() for _ in points]

    @property
    def shares(self) -> Array:
        """How many data each choice explains."""
        return np.asarray(
            self.weights.reshape(len(self.weights), -1).sum(axis=1) * len(self.points)
        )

    def energies(self, guesses: Params) -> Array:
        """[guess, choice], for params with a last axis of guesses. A guess that is out of range is
        infinite, also in a class that has no weight."""
        count, step = next(iter(guesses.values())).shape[-1], max(1, PIECE // self.weights.size)
        distribution, sites = self.observed.distribution, tuple(range(2, self.weights.ndim + 1))
        totals = np.empty((count, len(self.weights)))
        for first in range(0, count, step):
            some = {name: value[..., first : first + step] for name, value in guesses.items()}
            arguments = self.observed.guessed_arguments(some)
            with np.errstate(all="ignore"):
                each = sum(
                    f.energy(distribution, y, arguments)
                    for f, y in zip(self._numerics, self.points, strict=True)
                )
                counted = (self.weights > 0) | np.isnan(each)
                totals[first : first + step] = (self.weights * each).sum(sites, where=counted)
        return np.where(np.isnan(totals), math.inf, totals)

    def table_counts(self, params: Params) -> Array:
        """How often each entry is used, of the table that the data index."""
        table = params[name := str(self.observed.observation.table)]
        numbers = np.arange(table.size).reshape(table.shape)
        entries = self.observed.arguments(params | {name: numbers})[0]
        entries = np.broadcast_to(entries, self.weights.shape).astype(np.intp)
        return np.bincount(entries.ravel(), self.weights.ravel(), table.size).reshape(table.shape)
