"""Minimises a function of a few numbers of unknown scales, which is infinite out of range.

Library optimisers want one scale for all the numbers, and bounds that are known. Here one number
may be a mean of 10⁹ and the next a probability, so each finds its own step from the curvature.
"""

import math
from collections.abc import Callable

import numpy as np

from gramc.backend.arrays import Array

MOST_ROUNDS = 100
MOST_TRIES = 40
BEND = 1e-6  # a datum, over a probe that suits its line
PAIRS_A_CALL = 2**8

Function = Callable[[Array], Array]  # from [point, number] to the value at each point


def descend(function: Function, start: Array, size: float, tolerance: float) -> tuple[Array, float]:
    """The point and its value. `size` is the number of data behind the function.

    A number that changes nothing stays. One that may not change its sign moves by its logarithm,
    which straightens valleys such as that of a product of two.
    """
    values = function(start * (1 - 2 * np.eye(len(start) + 1, len(start))))
    signed = values[:-1] == math.inf

    def natural(points: Array) -> Array:
        return np.where(signed, start * np.exp(points * signed), points)

    point = np.where(signed, 0.0, start)
    with np.errstate(over="ignore", invalid="ignore"):
        point, value = _newton(lambda p: function(natural(p)), point, values[-1], size, tolerance)
        return natural(point), value


def _newton(
    function: Function, point: Array, value: float, size: float, tolerance: float
) -> tuple[Array, float]:
    """Steps along single numbers: at first those whose probes do not suit them, and all of them
    wherever a step of all together fails."""
    probes, units = 1e-3 * np.where(point == 0, 1.0, np.abs(point)), np.eye(len(point))
    coupled = np.tri(len(point), k=-1, dtype=bool)
    bends = _differences(function, point, value, np.diag(probes))[1]
    singly = ~((bends > _visible(value, size)) & (bends < 1e3 * BEND * size))
    for _ in range(MOST_ROUNDS):
        before = value
        for n in np.flatnonzero(singly):
            point, value, probes[n] = _along(function, point, value, units[n], probes[n], size)
        step, promised = _newton_step(function, point, value, probes, coupled)
        if promised <= tolerance:
            break
        reached = value
        point, value = _searched(function, point, value, step, 1e-3)
        # A step that saves just what it promised has crossed a parabola, and left little to save.
        if 10 * (reached - value - promised) ** 2 < tolerance * promised and value < reached:
            break
        if singly.all() and not before - value > tolerance:
            break
        singly[:] = not reached - value > max(tolerance, promised / 4)
    return point, value


def _visible(value: float, size: float) -> float:
    """A change that stands well clear of rounding."""
    return 1e-9 * size + 1e-12 * abs(value)


def _differences(
    function: Function, point: Array, value: float, steps: Array
) -> tuple[Array, Array]:
    """The first and second central differences along each step."""
    ahead, behind = function(point + np.concatenate([steps, -steps])).reshape(2, -1)
    return (ahead - behind) / 2, ahead + behind - 2 * value


def _newton_step(
    function: Function, point: Array, value: float, probes: Array, coupled: Array
) -> tuple[Array, float]:
    """The step, and what it should save, which is infinite if that is unknown.

    It strikes from `coupled` the pairs that prove independent.
    """
    steps, step = np.diag(probes), np.zeros(len(point))
    slopes, bends = _differences(function, point, value, steps)
    free, hessian = (bends > 0) & (bends < math.inf), np.diag(bends)
    pairs = np.argwhere(coupled & np.outer(free, free))
    for first in range(0, len(pairs), PAIRS_A_CALL):
        a, b = pairs[first : first + PAIRS_A_CALL].T
        both = _differences(function, point, value, steps[a] + steps[b])[1]
        hessian[a, b] = (both - bends[a] - bends[b]) / 2
        coupled[a, b] = ~(np.abs(hessian[a, b]) <= 1e-14 * abs(value))
    hessian = hessian[np.ix_(free, free)]
    if not np.isfinite(hessian).all():
        return step, math.inf
    curvatures, axes = np.linalg.eigh(hessian)  # which reads the lower triangle
    curvatures = np.maximum(np.abs(curvatures), 1e-12 * curvatures.max(initial=0))
    step[free] = -axes @ (slopes[free] @ axes / curvatures)
    return step * probes, math.inf if slopes[~free].any() else -float(slopes[free] @ step[free]) / 2


def _along(
    function: Function, point: Array, value: float, direction: Array, probe: float, size: float
) -> tuple[Array, float, float]:
    """One step along a line. Returns the new point and value, and a probe that suits this line."""
    first, enough = probe, _visible(value, size)
    for _ in range(MOST_TRIES // 4):
        ahead, behind = function(point + np.outer([probe, -probe], direction))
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
    best, twice = function(point + np.outer([1, 2], step))
    if best < value and not twice < best:
        return point + step, best
    taken = length = 1.0
    factor = 2.0 if best < value else 0.25
    for _ in range(MOST_TRIES):
        length *= factor
        tried = function(point + length * step[None])[0]
        if tried < best:
            best, taken = tried, length
        elif best < value or length < shortest:
            break
    return (point + taken * step, best) if best < value else (point, value)
