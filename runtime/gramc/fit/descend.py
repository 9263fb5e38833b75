"""Minimises a function of a few numbers of unknown scales, which is infinite out of range.

Library optimisers want one scale for all the numbers, and bounds that are known. Here one number
may be a mean of 10⁹ and the next a probability, so each finds its own step from the curvature.
"""

import math
from collections.abc import Callable

import numpy as np

from gramc.problem import Array

MOST_ROUNDS = 200
MOST_TRIES = 40


def descend(
    function: Callable[[Array], float], start: Array, size: float, tolerance: float
) -> Array:
    """Newton steps along each number in turn, and then along the sum of those steps.

    `size` is the number of data behind the function. A number that changes nothing stays.
    """
    point, value = start.copy(), function(start)
    probes = 1e-3 * np.where(start == 0, 1.0, np.abs(start))
    for _ in range(MOST_ROUNDS):
        before, earlier = value, point
        for number, unit in enumerate(np.eye(len(point))):
            point, value, probes[number] = _along(
                function, point, value, unit, probes[number], size
            )
        if len(point) > 1 and before - value > tolerance:
            point, value, _ = _along(function, point, value, point - earlier, 0.1, size)
        if not before - value > tolerance:
            break
    return point


def _along(
    function: Callable[[Array], float],
    point: Array,
    value: float,
    direction: Array,
    probe: float,
    size: float,
) -> tuple[Array, float, float]:
    """One step along a line. Returns the new point and value, and a probe that suits this line."""
    first, enough = probe, 1e-9 * size + 1e-12 * abs(value)
    for _ in range(MOST_TRIES // 4):
        ahead, behind = (function(point + sign * probe * direction) for sign in (1, -1))
        if max(ahead, behind) == math.inf and not min(ahead, behind) < value:
            probe /= 30
        elif abs(ahead - value) + abs(behind - value) < enough:
            probe *= 30
        else:
            break
    else:
        return point, value, first
    curvature = ahead + behind - 2 * value
    if enough < curvature < math.inf:
        step = probe * (behind - ahead) / (2 * curvature)
        probe *= min(max(math.sqrt(1e-6 * size / curvature), 0.03), 30)
    else:
        step = probe if ahead < behind else -probe
    # Far from the least, or near the end of the range, the parabola is poor in either direction.
    best, taken = function(point + step * direction), step
    factor = 2.0 if best < value else 0.25
    for _ in range(MOST_TRIES):
        step *= factor
        tried = function(point + step * direction)
        if tried < best:
            best, taken = tried, step
        elif best < value or abs(step) < 1e-4 * probe:
            break
    return (point + taken * direction, best, probe) if best < value else (point, value, probe)
