"""Lengths and angles in space, with a vector of lanes for each coordinate.

Coordinates go in; a length, or an angle in radians, comes out for each lane.
"""

import math

from gramc.backend.jit import inlined
from gramc.backend.simd.functions import absolute, maximum, minimum, polynomial, sqrt
from gramc.backend.simd.vector import Lanes, where

_ARCTANGENT = tuple((-1) ** n / (2 * n + 1) for n in range(12))
_TAN_OF_EIGHTH = math.tan(math.pi / 8)


@inlined
def norm(x: Lanes, y: Lanes, z: Lanes) -> Lanes:
    return sqrt(x * x + y * y + z * z)


@inlined
def angle(ux: Lanes, uy: Lanes, uz: Lanes, vx: Lanes, vy: Lanes, vz: Lanes) -> Lanes:
    across = norm(uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx)
    along = ux * vx + uy * vy + uz * vz
    low, high = minimum(across, absolute(along)), maximum(across, absolute(along))
    wide = low > _TAN_OF_EIGHTH * high
    tangent = where(wide, low - high, low) / where(wide, low + high, high)
    found = tangent * polynomial(tangent * tangent, _ARCTANGENT)
    found = where(wide, found + math.pi / 4, found)
    found = where(across > absolute(along), math.pi / 2 - found, found)
    return where(high == 0, math.pi / 2, where(along < 0, math.pi - found, found))
