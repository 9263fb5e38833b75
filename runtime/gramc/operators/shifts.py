"""Weighted sums of shifted lines: the inner loop of convolutions and projections.

In come lines, and a shift and a weight for each term. Out comes one line, their sum.

A whole line shares one shift and one weight, so every load is contiguous and nothing is gathered.
"""

from typing import Any, NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.jit import inlined
from gramc.backend.simd.memory import load, store
from gramc.backend.simd.vector import LANES, cast

BLOCK = 2 * LANES  # outputs summed at once: enough to hide the latency of an addition
_WORK_FOR_A_THREAD = 3_000_000  # multiplications that repay starting one


class Terms(NamedTuple):
    """Each term reads the line that begins at `start`, from `shift` on, times `weight`."""

    start: Array
    shift: Array
    weight: Array

    @staticmethod
    def of(start: Array, shift: Array, weight: Array) -> "Terms":
        return Terms(_narrowed(start, np.int32), _narrowed(shift, np.int16), weight)


def _narrowed(values: Array, dtype: Any) -> Array:
    fits = np.abs(values).max(initial=0) <= np.iinfo(dtype).max
    return values.astype(dtype if fits else np.int64)


def whole_blocks(count: int) -> int:
    return -(-count // BLOCK) * BLOCK


def team_size(threads: int, multiplications: int) -> int:
    return max(1, min(threads, multiplications // _WORK_FOR_A_THREAD))


@inlined
def sum_terms(
    target: Array,
    source: Array,
    origin: int,
    length: int,
    terms: Terms,
    first: int,
    last: int,
    onto: bool,
) -> None:
    """Sums the terms `first:last` into the line `target`, or `onto` it, in whole blocks.

    The lines of `source` are counted from `origin`. They have `length` entries, and a block of
    zeros on either side if a term reads past their ends.
    """
    for at in range(0, len(target), BLOCK):
        low = high = cast(0, target.dtype)
        if onto:
            low, high = load(target, at), load(target, at + LANES)
        for term in range(np.uintp(first), np.uintp(last)):
            position = at + terms.shift[term]
            if np.uintp(position + BLOCK) < np.uintp(length + BLOCK):
                position += origin + terms.start[term]
                weight = cast(terms.weight[term], source.dtype)
                low += weight * load(source, position)
                high += weight * load(source, position + LANES)
        store(target, at, low)
        store(target, at + LANES, high)
