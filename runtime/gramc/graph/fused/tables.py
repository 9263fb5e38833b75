"""numpy's `take` and `bincount` for short indices, which it would first widen."""

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.kernels import Kernel

TALLIES = 4  # counted into in turn, so that a run of one value does not wait on itself


@Kernel
def _take_or_count(index: Array, table: Array, out: Array, counting: bool) -> None:
    if counting:
        for n in range(len(index)):
            out[np.uintp(index[np.uintp(n)] * TALLIES + n % TALLIES)] += 1
    else:
        for n in range(len(index)):
            out[np.uintp(n)] = table[index[np.uintp(n)]]


def take(table: Array, index: Array) -> Array:
    out = np.empty(index.shape)
    _take_or_count(index.ravel(), table, out.ravel(), False)
    return out


def bincount(index: Array, length: int) -> Array:
    counts = np.zeros((length, TALLIES))
    _take_or_count(index.ravel(), np.empty(0), counts.ravel(), True)
    return np.asarray(counts.sum(axis=1))


def compile_now() -> None:
    """Only larger grids need the kernel, but a new size should compile nothing."""
    bincount(np.zeros(1, np.uint16), 1)
