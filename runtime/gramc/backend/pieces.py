"""Site-by-site work on large arrays, a piece at a time, which threads share.

In come a function and arrays of one shape. Out comes its result for each piece.

The pieces do not depend on the number of threads, and so neither does any sum. What the function
allocates is the size of a piece, and stays in the cache.
"""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.simd.vector import LANES
from gramc.backend.threads import run_team

SITES_A_PIECE = 2**16  # at least; with fewer, waking a thread costs more than it saves
Found = TypeVar("Found")


def in_pieces(work: Callable[..., Found], threads: int, *arrays: Array) -> list[Found]:
    """Calls `work` with a piece of each array. Along the last axis, pieces are whole vectors."""
    shape, pairs = arrays[0].shape, arrays[0].size // (2 * SITES_A_PIECE)
    if not pairs:
        return [work(*arrays)]
    axis = next((n for n, size in enumerate(shape) if size >= 2 * pairs), int(np.argmax(shape)))
    unit = LANES if axis == len(shape) - 1 else 1
    ends = sorted({shape[axis] * n // (2 * pairs) // unit * unit for n in range(2 * pairs)})
    ends.append(shape[axis])
    count, found, errors = len(ends) - 1, dict[int, Found](), np.geterr()
    members = min(threads, count)

    def share(member: int, _: object) -> None:
        with np.errstate(**errors):  # which is each thread's own
            for n in range(count * member // members, count * (member + 1) // members):
                own = *[slice(None)] * axis, slice(ends[n], ends[n + 1])
                found[n] = work(*(each[own] for each in arrays))

    run_team(share, members)
    return [found[n] for n in range(count)]
