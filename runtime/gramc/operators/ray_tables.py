"""Each ray's course through a volume, and an order in which neighbours touch the same voxels.

In come the rays' ends, in voxels. Out comes a table with a row for each, sorted by the axis along
which the ray runs fastest, and then along a Morton curve through the places of its two ends.
"""

import math
from dataclasses import dataclass

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.jit import inlined
from gramc.backend.kernels import Kernel
from gramc.backend.memory import aligned, require_memory
from gramc.backend.simd.functions import absolute, maximum, minimum, sqrt
from gramc.backend.simd.memory import load, store
from gramc.backend.simd.vector import LANES, Lanes, cast, where
from gramc.backend.threads import run_team

# A row. The ray lies at u = U + p·DU and v = V + p·DV on each plane p from FIRST to LAST, and is
# STEP long between two planes. Its time of flight points to the plane CENTRE.
FIRST, LAST, U, DU, V, DV, STEP, CENTRE = range(8)
COLUMNS = 8
ACROSS = ((1, 2), (0, 2), (0, 1))  # the axes u and v, for each axis p
MISSES = 3  # in place of an axis, for a ray that meets no voxel
RAYS_A_PIECE = 2**13  # whose rows stay in the second cache
_BITS, _PLACES = 6, 5  # of each place in a key, and how many there are


@dataclass(frozen=True)
class Lines:
    """Rays as the user gave them, on a grid of three axes. A plane has one voxel on the first."""

    start: Array
    end: Array
    tof: Array
    shape: tuple[int, ...]
    voxel: Array
    reach: float  # of the weight along a ray, on each side of its centre


@dataclass(frozen=True)
class RayTable:
    rows: Array
    order: Array  # the ray of each row
    borders: Array  # the rows of the axis n are borders[n]:borders[n + 1]


def ray_table(lines: Lines, threads: int) -> RayTable:
    count = len(lines.start)
    require_memory(76 * count, f"{count:,} rays")
    rows, keys = np.empty((count, COLUMNS), np.float32), np.empty(count, np.uint64)
    firsts, sizes = range(0, count, RAYS_A_PIECE), np.array(lines.shape, float)
    members, dimensions = min(threads, len(firsts)), lines.start.shape[1]
    room = RAYS_A_PIECE + -RAYS_A_PIECE % LANES

    def plan(member: int, _: Array) -> None:
        ends = aligned((7, room), np.float64)
        columns, found = aligned((COLUMNS, room), np.float32), aligned((room,), np.int64)
        for first in firsts[member::members]:
            own, size = slice(first, first + RAYS_A_PIECE), min(RAYS_A_PIECE, count - first)
            ends[3 - dimensions : 3, :size] = lines.start[own].T
            ends[6 - dimensions : 6, :size] = lines.end[own].T
            ends[6, :size] = lines.tof[own]
            _plan(columns, found, ends, size, sizes, lines.voxel, lines.reach)
            rows[own] = columns[:, :size].T
            keys[own] = found[:size] + np.arange(first, first + size)

    run_team(plan, members)
    keys.sort()
    borders = np.searchsorted(keys, np.arange(MISSES + 1, dtype=np.uint64) << np.uint64(62))
    order = keys.astype(np.uint32)
    keys.resize(0, refcheck=False)  # to make room
    ordered = np.empty((borders[-1], COLUMNS), np.float32)

    def gather(member: int, _: Array) -> None:
        for first in range(0, len(ordered), RAYS_A_PIECE)[member::members]:
            own = ordered[first : first + RAYS_A_PIECE]
            np.take(rows, order[first : first + len(own)], axis=0, out=own, mode="clip")

    run_team(gather, members)
    return RayTable(ordered, order, borders)


@inlined
def _inside(
    first: Lanes, last: Lanes, place: Lanes, slope: Lanes, size: Lanes
) -> tuple[Lanes, Lanes]:
    """Without the planes on which a ray is over a voxel from the grid. Half a plane is spared, so
    that the last one that counts does so in full."""
    slope = where(slope == 0, 1e-300, slope)
    low, high = (-1 - place) / slope, (size - place) / slope
    return maximum(first, minimum(low, high) - 0.5), minimum(last, maximum(low, high) + 0.5)


@inlined
def _spread_bits(share: Lanes) -> Lanes:
    """A share of the grid's side, with room for the other places between its bits."""
    cell = cast(
        minimum(maximum(share, cast(0, np.float64)), cast(0.999, np.float64)) * 2**_BITS, np.int64
    )
    found = cell & 1
    for bit in range(1, _BITS):
        found |= (cell & (1 << bit)) << (bit * (_PLACES - 1))
    return found


@Kernel
def _plan(
    columns: Array, keys: Array, ends: Array, count: int, sizes: Array, voxel: Array, reach: float
) -> None:
    room, side = ends.shape[1], max(sizes[0], sizes[1], sizes[2])
    for at in range(0, count, LANES):
        z, y, x = load(ends, at), load(ends, room + at), load(ends, 2 * room + at)
        dz, dy = load(ends, 3 * room + at) - z, load(ends, 4 * room + at) - y
        dx = load(ends, 5 * room + at) - x
        length = sqrt(dz * dz + dy * dy + dx * dx)
        z, dz = z * (1 / voxel[0]) + (sizes[0] - 1) / 2, dz * (1 / voxel[0])
        y, dy = y * (1 / voxel[1]) + (sizes[1] - 1) / 2, dy * (1 / voxel[1])
        x, dx = x * (1 / voxel[2]) + (sizes[2] - 1) / 2, dx * (1 / voxel[2])
        # Rounding must not decide between two axes, or a change of units would.
        on_z = absolute(dz) > 1.0001 * maximum(absolute(dy), absolute(dx))
        on_x = ~on_z & (absolute(dx) > 1.0001 * absolute(dy))
        p, dp = where(on_z, z, where(on_x, x, y)), where(on_z, dz, where(on_x, dx, dy))
        du, dv = where(on_z, dy, dz) / dp, where(on_x, dy, dx) / dp
        u, v = where(on_z, y, z) - p * du, where(on_x, y, x) - p * dv
        planes = where(on_z, sizes[0], where(on_x, cast(sizes[2], np.float64), sizes[1]))
        step = length / absolute(dp)
        centre = p + dp * (0.5 + load(ends, 6 * room + at) / length)
        first = maximum(maximum(minimum(p, p + dp), centre - reach / step), cast(-0.5, np.float64))
        last = minimum(minimum(maximum(p, p + dp), centre + reach / step), planes - 0.5)
        first, last = _inside(first, last, u, du, where(on_z, cast(sizes[1], np.float64), sizes[0]))
        first, last = _inside(first, last, v, dv, where(on_x, cast(sizes[1], np.float64), sizes[2]))
        store(columns, FIRST * room + at, first)
        store(columns, LAST * room + at, last)
        store(columns, U * room + at, u)
        store(columns, DU * room + at, du)
        store(columns, V * room + at, v)
        store(columns, DV * room + at, dv)
        store(columns, STEP * room + at, step)
        store(columns, CENTRE * room + at, centre)
        # A cache line lies along v, so cells are finer along u.
        fine = 1 / where(on_z, cast(sizes[1], np.float64), sizes[0])
        key = _spread_bits((u + first * du) * fine) << 4 | _spread_bits((u + last * du) * fine) << 3
        key |= _spread_bits((v + first * dv) * (1 / side)) << 2
        key |= _spread_bits((v + last * dv) * (1 / side)) << 1
        key |= _spread_bits((first + last) * (0.5 / side))
        axis = where(on_z, 0, where(on_x, cast(2, np.int64), 1))
        axis = where((first < last) & (step < math.inf), axis, MISSES)
        store(keys, at, axis << 62 | key << 32)
