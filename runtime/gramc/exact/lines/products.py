"""A long product of a few distinct matrices, as in a chain whose sites recur.

A number for each site goes in once. Then, for any costs of a step at a site of each number, out
come log Z and the expected steps.

Neighbours are paired, and pairs are paired again, for as long as the same pairs recur. Each
distinct pair is multiplied once, and its gradient is handed back to its halves.
"""

from functools import cache

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.kernels import Kernel
from gramc.backend.simd.pointers import as_rows, like_row
from gramc.backend.simd.vector import total

SPARSEST_TALLY = 8  # possible keys for each one given; beyond that, sorting is quicker


def numbered(keys: Array) -> tuple[Array, Array]:
    """The distinct ones among whole numbers from 0, and the place of each key among those."""
    if keys.max() > SPARSEST_TALLY * len(keys):
        return np.unique(keys, return_inverse=True)
    met = np.bincount(keys) > 0
    return np.flatnonzero(met), (np.cumsum(met) - 1)[keys]


@cache
def _kernel(states: int) -> Kernel:
    def forward_backward(
        halves: Array, sequence: Array, logs: Array, tables: tuple[Array, ...]
    ) -> float:
        """Fills in the matrices of the pairs, each scaled by the exponential of its entry in
        `logs`, and adds up the slopes of log Z by every matrix."""
        matrices, slopes, alpha, scratch = as_rows(tables, states)
        zero, first = like_row(0, alpha), len(logs) - len(halves)
        for pair in range(len(halves)):
            left, right = matrices + halves[pair, 0] * states, matrices + halves[pair, 1] * states
            own, sums = matrices + (first + pair) * states, zero
            for row in range(states):
                found = zero
                for inner in range(states):
                    found += left[row, inner] * right[inner]
                own[row], sums = found, sums + found
            for row in range(states):
                own[row] *= 1 / total(sums)
            logs[first + pair] = logs[halves[pair, 0]] + logs[halves[pair, 1]] + np.log(total(sums))
        alpha[0], log_z = zero + 1 / states, 0.0
        for t in range(len(sequence)):
            own, found = matrices + sequence[t] * states, zero
            for row in range(states):
                found += alpha[t, row] * own[row]
            alpha[t + 1] = found * (1 / total(found))
            log_z += logs[sequence[t]] + np.log(total(found))
        beta = zero + 1
        for t in range(len(sequence) - 1, -1, -1):
            own, slope = matrices + sequence[t] * states, slopes + sequence[t] * states
            for row in range(states):
                scratch[0, row] = total(own[row] * beta)
            share = 1 / total(alpha[t] * scratch[0])
            for row in range(states):
                slope[row] += (alpha[t, row] * share) * beta
            beta = scratch[0] * share
        for pair in range(len(halves) - 1, -1, -1):
            a, b, own = halves[pair, 0] * states, halves[pair, 1] * states, (first + pair) * states
            share = np.exp(logs[halves[pair, 0]] + logs[halves[pair, 1]] - logs[first + pair])
            for row in range(states):
                found = slopes[own + row] * share
                for inner in range(states):
                    slopes[a + row, inner] += total(found * matrices[b + inner])
                    slopes[b + inner] += matrices[a + row, inner] * found
        return log_z

    return Kernel(forward_backward)


class RecurringProduct:
    def __init__(self, sequence: Array, states: int) -> None:
        """The numbers in the `sequence` run from 0, with no gaps."""
        count, halves = int(sequence.max()) + 1, [np.zeros((0, 2), np.intp)]
        while pairs := len(sequence) // 2:
            keys, places = numbered(sequence[: 2 * pairs : 2] * count + sequence[1::2])
            if len(keys) * states > pairs:  # a product costs as much as `states` steps
                break
            halves.append(np.column_stack(np.divmod(keys, count)))
            sequence, count = np.append(places + count, sequence[2 * pairs :]), count + len(keys)
        self._halves, self._sequence, self._count = np.vstack(halves), sequence, count

    def sums(self, costs: Array) -> tuple[float, Array]:
        """Both `costs` and the steps are [number, state before, state]. The first site's costs
        ignore the state before. The rows of any one matrix must be near enough for nothing that
        matters to underflow. log Z is not finite if no labels are legal."""
        given, states, least = len(costs), costs.shape[1], costs.min(axis=(1, 2))
        (matrices, slopes), logs = np.zeros((2, self._count, states, states)), np.empty(self._count)
        with np.errstate(invalid="ignore"):
            matrices[:given], logs[:given] = np.exp(least[:, None, None] - costs), -least
        tables = matrices, slopes, np.empty((len(self._sequence) + 1, states)), np.empty(states)
        log_z = _kernel(states)(self._halves, self._sequence, logs, tables)
        return log_z, matrices[:given] * slopes[:given]
