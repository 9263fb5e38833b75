"""Minimises a function of a few numbers of unknown scales, which is infinite out of range.

Library optimisers want one scale for all the numbers, and bounds that are known. Here one number
may be a mean of 10⁹ and the next a probability, so each finds its own step from the curvature.
"""

import math
from collections.abc import Callable

import numpy as np

from gramc.problem import Array

MOST_ROUNDS = 100
MOST_TRIES = 40
BEND = 1e-6  # a datum, over a probe that suits its line

Function = Callable[[Array], float]


def descend(function: Function, start: Array, size: float, tolerance: float) -> Array:
    """`size` is the number of data behind the function. A number that changes nothing stays.

    A number that may not change its sign moves by its logarithm, which straightens valleys such as
    that of a product of two.
    """
    flipped = start * (1 - 2 * np.eye(len(start)))
    signed = np.array([function(each) == math.inf for each in flipped])

    def natural(point: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.where(signed, start * np.exp(point * signed), point)

    point = np.where(signed, 0.0, start)
    return natural(_newton(lambda point: function(natural(point)), point, size, tolerance))


def _newton(function: Function, point: Array, size: float, tolerance: float) -> Array:
    """Steps along each number in turn, at first and wherever a step of all together fails."""
    value, probes = function(point), 1e-3 * np.where(point == 0, 1.0, np.abs(point))
    coupled, singly = np.tri(len(point), k=-1, dtype=bool), True
    for _ in range(MOST_ROUNDS):
        before = value
        for n, unit in enumerate(np.eye(len(point)) if singly else ()):
            point, value, probes[n] = _along(function, point, value, unit, probes[n], size)
        step, promised = _newton_step(function, point, value, probes, coupled)
        if promised <= tolerance:
            break
        reached = value
        point, value = _searched(function, point, value, step, 1e-3)
        if singly and not before - value > tolerance:
            break
        singly = not reached - value > max(tolerance, promised / 4)
    return point


def _newton_step(
    function: Function, point: Array, value: float, probes: Array, coupled: Array
) -> tuple[Array, float]:
    """From central differences; and what it should save, which is infinite if that is unknown.

    It strikes from `coupled` the pairs that prove independent.
    """

    def differences(step: Array) -> tuple[float, float]:
        ahead, behind = function(point + step), function(point - step)
        return (ahead - behind) / 2, ahead + behind - 2 * value

    steps, step = np.diag(probes), np.zeros(len(point))
    slopes, bends = np.transpose([differences(each) for each in steps])
    free, hessian = (bends > 0) & (bends < math.inf), np.diag(bends)
    for a, b in np.argwhere(coupled & np.outer(free, free)):
        hessian[a, b] = (differences(steps[a] + steps[b])[1] - bends[a] - bends[b]) / 2
        coupled[a, b] = not abs(hessian[a, b]) <= 1e-14 * abs(value)
    hessian = hessian[np.ix_(free, free)]
    if not np.isfinite(hessian).all():
        return step, math.inf
    curvatures, axes = np.linalg.eigh(hessian)  # which reads the lower triangle
    curvatures = np.maximum(np.abs(curvatures), 1e-12 * curvatures.max(initial=0))
    step[free] = -axes @ (slopes[free] @ axes / curvatures)
    return step * probes, math.inf if slopes[~free].any() else -slopes[free] @ step[free] / 2


def _along(
    function: Function, point: Array, value: float, direction: Array, probe: float, size: float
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
        probe *= min(max(math.sqrt(BEND * size / curvature), 0.03), 30)
    else:
        step = probe if ahead < behind else -probe
    return *_searched(
        function, point, value, step * direction, 1e-4 * probe / abs(step or 1)
    ), probe


def _searched(
    function: Function, point: Array, value: float, step: Array, shortest: float
) -> tuple[Array, float]:
    """Far from the least, or near the end of the range, a step may be too short or too long."""
    if not step.any():
        return point, value
    best, taken, length = function(point + step), 1.0, 1.0
    factor = 2.0 if best < value else 0.25
    for _ in range(MOST_TRIES):
        length *= factor
        tried = function(point + length * step)
        if tried < best:
            best, taken = tried, length
        elif best < value or length < shortest:
            break
    return (point + taken * step, best) if best < value else (point, value)
