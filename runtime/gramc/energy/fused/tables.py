"""numpy's `take` and `bincount` for short indices, which it would first widen."""

import numpy as np

from gramc.kernels import Kernel
from gramc.problem import Array

TALLIES = 4


@Kernel
def _take(table: Array, index: Array, out: Array) -> None:
    for n in range(len(index)):
        out[n] = table[index[n]]


@Kernel
def _count(index: Array, counts: Array) -> None:
    """Into several rows in turn, so that a run of one value does not wait on itself."""
    for n in range(len(index)):
        counts[np.uintp(n % TALLIES), index[np.uintp(n)]] += 1


def take(table: Array, index: Array) -> Array:
    out = np.empty(index.shape)
    _take(table, index.ravel(), out.ravel())
    return out


def bincount(index: Array, length: int) -> Array:
    counts = np.zeros((TALLIES, length), np.int64)
    _count(index.ravel(), counts)
    return np.asarray(counts.sum(axis=0))
