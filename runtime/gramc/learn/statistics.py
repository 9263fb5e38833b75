"""An observation's data, weighted by the chance of each choice of symbols that could explain them.

Sites that share a distribution are pooled into its sufficient statistics, so that an M-step costs
little, whatever the size of the image.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.learn.families import FAMILIES, DistributionFamily
from gramc.learn.observed import BoundObservation
from gramc.learn.space import Params

EMPTY = 1e-6  # a class with less weight than this keeps its params
BINS = 1024  # of equal shares, cut again by as many of equal widths: each is about a single value


@dataclass(frozen=True)
class SufficientStatistics:
    """The expected energy of an observation, up to a constant, as a function of the params."""

    observed: BoundObservation
    weights: Array  # [choice, *pools]; for a table, how often each of its entries is used
    pool: tuple[Any, ...] = ()  # as its family pools data

    @property
    def table(self) -> str | None:
        return self.observed.observation.table

    @property
    def family(self) -> DistributionFamily:
        return FAMILIES[self.observed.observation.distribution]

    @property
    def shares(self) -> Array:
        """How many data each choice explains; for a table, its first index."""
        return np.asarray(self.weights.reshape(len(self.weights), -1).sum(axis=1))

    def energies(self, params: Params) -> Array:
        """Likewise. Params out of range are infinite, even in a class that has no weight."""
        with np.errstate(all="ignore"):
            if self.table:
                each = -np.log(params[self.table])
            else:
                each = self.family.energy(*self.pool, *self.observed.arguments(params))
            each = np.where((self.weights > 0) | np.isnan(each), self.weights * each, 0)
        totals = each.reshape(len(each), -1).sum(axis=1)
        return np.where(np.isnan(totals), math.inf, totals)

    def relabelled(self, order: Array) -> "SufficientStatistics":
        """Choice c takes the data of choice `order[c]`."""
        pool = tuple(None if each is None else each[order] for each in self.pool)
        return replace(self, weights=self.weights[order], pool=pool)


def merged(
    statistics: Sequence[SufficientStatistics], fitted: Params
) -> list[SufficientStatistics]:
    """Those of data sets with the same distributions as one, so that many cost one M-step."""
    groups = defaultdict[Hashable, list[SufficientStatistics]](list)
    for number, each in enumerate(statistics):
        observation, data = each.observed.observation, each.observed.problem.data
        reads = [read for one in observation.arguments for read in one.reads if not read.of_field]
        if each.table or any(read.placed for read in reads):
            groups[number].append(each)
        else:
            given = (data[read.name].tobytes() for read in reads if read.name not in fitted)
            groups[observation.name, observation.arguments, len(each.weights), *given].append(each)
    found = []
    for first, *others in groups.values():
        if others:
            parts = zip(*((each.weights, *each.pool) for each in (first, *others)), strict=True)
            weights, *pool = (None if own[0] is None else np.hstack(own) for own in parts)
            first = replace(first, weights=np.asarray(weights), pool=tuple(pool))
        found.append(first)
    return found


class PooledData:
    """What stays the same from step to step: the data that are present, and which share a pool."""

    def __init__(self, observed: BoundObservation, params: Params) -> None:
        self.observed, data = observed, observed.data.astype(np.float64)
        self._present = ~np.isnan(data)
        self.count = int(np.count_nonzero(self._present))
        values = data if self.count == data.size else data[self._present]
        self._centre = float(values.mean()) if self.count else 1.0
        self._scale = (float(values.std()) if self.count else 0.0) or abs(self._centre) or 1.0
        self._data = data if values is data else np.where(self._present, data, self._centre)
        if not observed.observation.table:
            self._shape = np.broadcast_shapes(*(each.shape for each in observed.arguments(params)))

    @cached_property
    def _entries(self) -> Array:
        """Of a table, for each site and then each choice, as marginals lie in memory."""
        observed = self.observed
        places = observed.places(observed.observation.arguments[0])
        shape = math.prod(observed.counts), *self._data.shape
        return np.moveaxis(np.broadcast_to(places, shape), 0, -1).astype(np.intp, "C").ravel()

    @cached_property
    def _bins(self) -> Array:
        """For each datum, the number of its bin of values."""
        values = np.sort(self._data[self._present]) if self.count else np.zeros(1)
        shares = values[:: 1 + len(values) // BINS]
        edges = np.union1d(shares, np.linspace(values[0], values[-1], BINS))
        return np.unique(np.searchsorted(edges, self._data.ravel()), return_inverse=True)[1]

    def _sums(self, weights: Array) -> Array:
        """Over each pool. Where a distribution has no sufficient statistics, a pool is a bin of
        values, or else a single site."""
        if math.prod(self._shape[1:]) > 1:
            return weights
        sums = np.array([np.bincount(self._bins, each.ravel()) for each in weights])
        return sums.reshape(len(sums), -1, *self._shape[2:])

    def statistics(self, chances: Array) -> SufficientStatistics:
        observed, observation = self.observed, self.observed.observation
        weights: Array = np.broadcast_to(
            np.asarray(chances, np.float64), (len(chances), *self._data.shape)
        )
        weights = weights if self.count == self._data.size else weights * self._present
        if observation.table:
            table = observed.problem.data[observation.table]
            counts = np.bincount(self._entries, np.moveaxis(weights, 0, -1).ravel(), table.size)
            return SufficientStatistics(observed, counts.reshape(table.shape))
        every, family = [*range(weights.ndim)], FAMILIES[observation.distribution]
        kept = [0, *(axis for axis in every[1:] if self._shape[axis] > 1)]
        if family.exponential:
            total = np.einsum(weights, every, kept).reshape(self._shape)
        else:
            total = self._sums(weights)

        def mean(values: Array) -> Array:
            if family.exponential:
                sums = np.einsum(weights, every, values, every[1:], kept).reshape(self._shape)
            else:
                sums = self._sums(weights * values)
            return np.asarray(sums / np.maximum(total, 1e-300))

        pool = family.pooled(self._data, self._centre, self._scale, mean)
        filled = total.sum(axis=tuple(every[1:]), keepdims=True) > EMPTY
        return SufficientStatistics(observed, total * filled, pool)
