"""Each ray's course through a volume, and an order in which neighbours touch the same voxels.

In come the rays' ends. Out comes their order: by the axis along which a ray runs fastest, and then
along a Morton curve through the places of its two ends; and a table for any piece of them.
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

# A table's rows. A ray lies at u = U + p·DU and v = V + p·DV on each plane p from FIRST to LAST,
# and is STEP long between two planes. Its time of flight points to the plane CENTRE.
FIRST, LAST, U, DU, V, DV, STEP, CENTRE = range(8)
ROWS = 8
ACROSS = ((1, 2), (0, 2), (0, 1))  # the axes u and v, for each axis p
MISSES = 3  # in place of an axis, for a ray that meets no voxel
RAYS_A_PIECE = 2**13  # whose table stays in the second cache
_BITS, _PLACES = 6, 5  # of each place in a key, and how many there are


@dataclass(frozen=True)
class Segments:
    """Rays as the user gave them, on a grid of three axes. A plane has one voxel on the first."""

    start: Array
    end: Array
    tof: Array
    shape: tuple[int, ...]
    voxel: Array
    reach: float  # of the weight along a ray, on each side of its centre


def table_of(lines: Segments, rays: Array | slice, keys: Array | None = None) -> Array:
    """A column for each of some rays, and then padding. `keys` takes what they are sorted by."""
    start, end = (
        each[rays] if isinstance(rays, slice) else np.take(each, rays, axis=0)
        for each in (lines.start, lines.end)
    )
    count, dimensions = start.shape
    room = (-(-count // LANES) | 1) * LANES  # or the rows would share sets of the cache
    ends, table = aligned((7, room), np.float64), aligned((ROWS, room), np.float32, np.empty)
    ends[3 - dimensions : 3, :count], ends[6 - dimensions : 6, :count] = start.T, end.T
    ends[6, :count] = lines.tof[rays]
    keys = np.empty(0, np.int64) if keys is None else keys
    _plan(table, keys, ends, count, np.array(lines.shape, float), lines.voxel, lines.reach)
    return table


def sorted_rays(lines: Segments, threads: int) -> tuple[Array, Array]:
    """The rays in order; and each ray's axis, by its number."""
    count = len(lines.start)
    require_memory(24 * count, f"{count:,} rays")
    keys, axes = np.empty(count, np.uint64), np.empty(count, np.uint8)
    firsts = range(0, count, RAYS_A_PIECE)
    members = min(threads, len(firsts))

    def find_keys(member: int, _: Array) -> None:
        found = aligned((RAYS_A_PIECE + LANES,), np.int64)
        for first in firsts[member::members]:
            own = slice(first, last := min(first + RAYS_A_PIECE, count))
            table_of(lines, own, found)
            keys[own] = found[: last - first] + np.arange(first, last)
            axes[own] = keys[own] >> np.uint64(62)

    run_team(find_keys, members)
    keys.sort()
    return keys.astype(np.uint32), axes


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
    table: Array, keys: Array, ends: Array, count: int, sizes: Array, voxel: Array, reach: float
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
        store(table, FIRST * room + at, first)
        store(table, LAST * room + at, last)
        store(table, U * room + at, u)
        store(table, DU * room + at, du)
        store(table, V * room + at, v)
        store(table, DV * room + at, dv)
        store(table, STEP * room + at, step)
        store(table, CENTRE * room + at, centre)
        if not len(keys):
            continue
        # A cache line lies along v, so cells are finer along u.
        fine = 1 / where(on_z, cast(sizes[1], np.float64), sizes[0])
        key = _spread_bits((u + first * du) * fine) << 4 | _spread_bits((u + last * du) * fine) << 3
        key |= _spread_bits((v + first * dv) * (1 / side)) << 2
        key |= _spread_bits((v + last * dv) * (1 / side)) << 1
        key |= _spread_bits((first + last) * (0.5 / side))
        axis = where(on_z, 0, where(on_x, cast(2, np.int64), 1))
        axis = where((first < last) & (step < math.inf), axis, MISSES)
        store(keys, at, axis << 62 | key << 32)
