"""Dots sorted into the cells of a grid, and the search for those near a step of an axis."""

import math
from typing import Any, NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.jit import inlined, subroutine

Triple = tuple[float, float, float]
# Large and odd, so that cells near each other differ in their keys, and seldom share a bucket.
_ROW, _PLANE = 2_654_435_761, 1_181_783_497_276_653


class SpatialHash(NamedTuple):
    """A hashed grid. The dots of one bucket are consecutive."""

    points: Array
    keys: Array  # [dot]: of its cell
    first: Array  # [bucket + 1]
    mask: int
    side: float
    depth: float  # 1, or 0 in the plane


def cells_of(points: Array, side: float, dimensions: int) -> tuple[SpatialHash, Array]:
    """The grid, and the order in which it holds the dots."""
    keys = np.floor(points / side).astype(np.int64) @ np.array([1, _ROW, _PLANE])
    mask = (1 << len(points).bit_length()) - 1
    order = np.argsort(keys & mask, kind="stable")
    first = np.append(0, np.bincount(keys & mask, minlength=mask + 1).cumsum())
    return SpatialHash(points[order], keys[order], first, mask, side, dimensions - 2.0), order


@inlined
def row(entries: Any, index: int) -> Triple:
    return entries[3 * index], entries[3 * index + 1], entries[3 * index + 2]


@inlined
def plus(one: Triple, times: float, other: Triple) -> Triple:
    return one[0] + times * other[0], one[1] + times * other[1], one[2] + times * other[2]


@inlined
def inner(one: Triple, other: Triple) -> float:
    return one[0] * other[0] + one[1] * other[1] + one[2] * other[2]


@inlined
def polar(vector: Triple) -> tuple[float, Triple]:
    """Its length, which is above 0, and its direction."""
    length = math.sqrt(inner(vector, vector)) + 1e-150
    return length, (vector[0] / length, vector[1] / length, vector[2] / length)


@inlined
def _span(one: float, other: float, reach: float, side: float) -> tuple[int, int]:
    low, high = (one, other) if one < other else (other, one)
    return math.floor((low - reach) / side), math.floor((high + reach) / side) + 1


@subroutine
def gather(cells: Any, start: Triple, end: Triple, reach: float, dots: Any, filled: int) -> int:
    """Appends to `dots` those within reach of the step, and gives their new number."""
    length, way = polar(plus(end, -1.0, start))
    xs, ys = _span(start[0], end[0], reach, cells.side), _span(start[1], end[1], reach, cells.side)
    zs = _span(start[2], end[2], reach * cells.depth, cells.side)
    for z in range(zs[0], zs[1]):
        for y in range(ys[0], ys[1]):
            for x in range(xs[0], xs[1]):
                key = x + y * _ROW + z * _PLANE
                for dot in range(
                    cells.first[key & cells.mask], cells.first[(key & cells.mask) + 1]
                ):
                    offset = plus(row(cells.points, dot), -1.0, start)
                    along = inner(offset, way)
                    along = 0.0 if along < 0 else length if along > length else along
                    offset = plus(offset, -along, way)
                    dots[filled] = dot
                    filled += (inner(offset, offset) < reach * reach) & (cells.keys[dot] == key)
    return filled
