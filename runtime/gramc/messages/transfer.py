"""Gathers and scatters between arrays that lie as the grid does, and rows of one value a lane.

In come a `MOVE` and the starts of sixteen lines. The values are copied in place, either way.
"""

from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.jit import inlined
from gramc.backend.simd.memory import load, store
from gramc.backend.simd.transpose import QUAD, read_quads, write_quads
from gramc.backend.simd.vector import LANES

# How a bundle's sites lie in a plane: side by side, one after another on each line, or anyhow.
ACROSS, ALONG, SCATTERED = range(3)
# One plane of beliefs, at `offset + column * stride` from the starts of a phase, to or from the
# rows `row + column * apart`.
_MOVE = "stage", "outward", "phase", "offset", "stride", "row", "apart", "columns"
MOVE = np.dtype([(name, np.int64) for name in _MOVE])


@inlined
def move_vectors(move: Any, lie: int, starts: Array, planes: Array, rows: Array) -> int:
    """As `move_lanes`, for as many columns as lie well. Returns their number."""
    offset, stride, row, apart, outward = (
        move.offset,
        move.stride,
        move.row,
        move.apart,
        move.outward,
    )
    if lie == ACROSS:
        first = starts[0] + offset
        for column in range(move.columns):
            there, here = first + column * stride, (row + column * apart) * LANES
            if outward:
                store(planes, there, load(rows, here))
            else:
                store(rows, here, load(planes, there))
        return int(move.columns)
    done: int = move.columns // QUAD * QUAD * (lie == ALONG)
    for column in range(0, done, QUAD):
        if outward:
            write_quads(planes, offset + column, starts, rows, row + column * apart, apart)
        else:
            read_quads(planes, offset + column, starts, rows, row + column * apart, apart)
    return done


@inlined
def move_lanes(move: Any, done: Any, starts: Array, planes: Array, rows: Array) -> None:
    """Makes a `MOVE` for the 16 lines that have these `starts`, from the column `done` on."""
    outward = move.outward
    for column in range(done, move.columns):
        offset, first = move.offset + column * move.stride, (move.row + column * move.apart) * LANES
        for lane in range(LANES):
            there, here = np.uintp(starts[lane] + offset), np.uintp(first + lane)
            if outward:
                planes[there] = rows[here]
            else:
                rows[here] = planes[there]
