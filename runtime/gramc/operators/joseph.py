"""Joseph's method: a ray's integral as a sum over planes, with bilinear interpolation on each.

In come a table of rays and a volume. Out come integrals; or, the other way, a back-projection.

A vector holds 16 planes of one ray. The volume is packed as [u, p, v, 2], with each voxel beside
the next along u, and zeros all round. So the four voxels about a point are one load.
"""

import math
from functools import cache
from typing import Literal, NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.jit import inlined
from gramc.backend.kernels import Kernel
from gramc.backend.simd.functions import absolute, exp, floor, maximum, minimum, polynomial
from gramc.backend.simd.memory import load, store
from gramc.backend.simd.transpose import read_quads, write_quads
from gramc.backend.simd.vector import LANES, Lanes, cast, lane_numbers, total, where
from gramc.operators.ray_tables import ACROSS, CENTRE, DU, DV, FIRST, LAST, STEP, U, V

Weighing = Literal["even", "normal", "binned"]  # along a ray
# Abramowitz and Stegun's 7.1.26, which gives erfc to 1.5e-7.
_ERFC_SCALE = 0.3275911
_ERFC = (0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429)


class Packing(NamedTuple):
    """The sizes of a volume along u, p and v; its strides along those; and a packed row's size."""

    us: int
    planes: int
    vs: int
    u_stride: int
    p_stride: int
    v_stride: int
    row: int

    @staticmethod
    def of(shape: tuple[int, ...], axis: int) -> "Packing":
        axes, strides = (ACROSS[axis][0], axis, ACROSS[axis][1]), (shape[1] * shape[2], shape[2], 1)
        # An odd number of cache lines, or a ray's planes would share few sets of the cache.
        row = (-(-2 * (shape[axes[2]] + 3) // LANES) | 1) * LANES
        return Packing(*(shape[n] for n in axes), *(strides[n] for n in axes), row=row)  # type: ignore[misc]

    @property
    def size(self) -> int:
        return (self.us + 2) * self.planes * self.row


@Kernel
def pack(packed: Array, volume: Array, packing: Packing, first: int, last: int) -> None:
    """The layers `first:last`. The layer n has the voxels at u = n − 1 and u = n."""
    us, planes, vs, u_stride, p_stride, v_stride, row = packing
    for layer in range(first, last):
        low, high = min(max(layer - 1, 0), us - 1) * u_stride, min(layer, us - 1) * u_stride
        has_low, has_high = 1 <= layer <= us, layer < us
        for p in range(planes):
            own = packed[(layer * planes + p) * row :][:row]
            lower, upper = volume[low + p * p_stride :], volume[high + p * p_stride :]
            own[:2], own[2 * vs + 2 :] = 0, 0
            for v in range(np.uintp(vs)):
                at, to = v * np.uintp(v_stride), np.uintp(2) * v + np.uintp(2)
                own[to] = lower[at] if has_low else 0
                own[to + np.uintp(1)] = upper[at] if has_high else 0


@Kernel
def add_unpacked(volume: Array, packed: Array, packing: Packing, first: int, last: int) -> None:
    """The transpose of `pack`, for u in `first:last`."""
    _, planes, vs, u_stride, p_stride, v_stride, row = packing
    for u in range(first, last):
        for p in range(planes):
            own = volume[u * u_stride + p * p_stride :]
            lower = packed[((u + 1) * planes + p) * row + 2 :]
            upper = packed[(u * planes + p) * row + 3 :]
            for v in range(np.uintp(vs)):
                own[v * np.uintp(v_stride)] += lower[np.uintp(2) * v] + upper[np.uintp(2) * v]


@inlined
def _above(x: Lanes) -> Lanes:
    """erfc(x) / 2."""
    t = 1 / (1 + _ERFC_SCALE * absolute(x))
    tail = 0.5 * t * polynomial(t, _ERFC) * exp(-x * x)
    return where(x < 0, 1 - tail, tail)


@cache
def tracer(weighing: Weighing, back: bool) -> Kernel:
    normal, binned = weighing == "normal", weighing == "binned"

    @Kernel
    def trace(
        packed: Array,
        values: Array,
        table: Array,
        packing: Packing,
        sigma: float,
        width: float,
        begin: int,
        end: int,
        places: Array,
        quads: Array,
    ) -> None:
        """Over the planes `begin:end`. `places` and `quads` are workspace."""
        real, single = packed.dtype, np.float32
        zero, half = cast(0, single), single(0.5)
        top_u, top_v = cast(packing.us + 1, single), cast(packing.vs + 1, single)
        layer, row = packing.planes * packing.row, packing.row
        for n in range(len(values)):
            first, last, step = table[FIRST, n], table[LAST, n], table[STEP, n]
            low, high = max(int(first + half), begin), min(int(last + half) + 1, end)
            rate = single(step / (sigma * math.sqrt(2)))  # of the normal's argument, a plane
            scale = step / (sigma * math.sqrt(2 * math.pi)) if normal else step
            # A bin must not fall between two planes, nor be too narrow for a difference of erfs.
            wide = max(width, step if sigma < step else sigma / 8)
            spread = single(wide / step / 2) * rate
            scale = scale / wide if binned else scale
            summed, given = cast(0, real), values[n] * scale
            for plane in range(low, high, LANES):
                p = lane_numbers(single) + single(plane)
                weight = minimum(p + half, cast(last, single)) - maximum(
                    p - half, cast(first, single)
                )
                # Lanes past the end all fall on a place in the margin, of a plane that is ours.
                live = p < single(high)
                if normal or binned:
                    distance = absolute(p - table[CENTRE, n]) * rate
                    if normal:
                        weight *= exp(-distance * distance)
                    else:
                        weight *= _above(distance - spread) - _above(distance + spread)
                weight = where(live, weight, zero)
                u = minimum(maximum(p * table[DU, n] + (table[U, n] + single(1)), zero), top_u)
                v = minimum(maximum(p * table[DV, n] + (table[V, n] + single(1)), zero), top_v)
                below_u, below_v = floor(u), floor(v)
                place = cast(below_u, np.int32) * layer + cast(below_v, np.int32) * 2
                place += (lane_numbers(np.int32) + plane) * row
                store(places, 0, where(live, place, (packing.us + 1) * layer + low * row + row - 4))
                read_quads(packed, 0, places, quads, 0, 1)
                a, b = load(quads, 0), load(quads, LANES)
                c, d = load(quads, 2 * LANES), load(quads, 3 * LANES)
                along_u, along_v = cast(u - below_u, real), cast(v - below_v, real)
                if back:
                    near = cast(weight, real) * given
                    far = near * along_v
                    near -= far
                    store(quads, 0, a + (near - near * along_u))
                    store(quads, LANES, b + near * along_u)
                    store(quads, 2 * LANES, c + (far - far * along_u))
                    store(quads, 3 * LANES, d + far * along_u)
                    write_quads(packed, 0, places, quads, 0, 1)
                else:
                    near, far = a + along_u * (b - a), c + along_u * (d - c)
                    summed += cast(weight, real) * (near + along_v * (far - near))
            if not back:
                values[n] = total(summed) * scale

    return trace
