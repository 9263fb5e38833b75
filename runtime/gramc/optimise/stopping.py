"""Stopping rules for L-BFGS, on estimates of the distance from the minimum at the worst site.

In comes a descent. It is stepped until it is near enough, or until it is plain that L-BFGS cannot
get there or cannot tell.
"""

import math
from collections.abc import Generator

import numpy as np

from gramc.backend.arrays import Array
from gramc.optimise.conjugate import ConjugateGradients
from gramc.optimise.lbfgs import Lbfgs, dot
from gramc.optimise.tolerance import Tolerance, first_sizes
from gramc_compiler.errors import DataError, NotConverged

MOST_STEPS = 20_000
SHORTEST_WINDOW, WINDOWS = 2, 5  # a window is a fifth of the steps so far
SLOWEST = 0.9  # the ratio of two windows' moves that is assumed where they do not shrink
BRISK, LOOSEST = 40, 2e-2  # the steps within which the tolerance holds as it is, and its limit
STEADY = 1.1  # the most by which a field's size may shrink unseen
DOUBT = 10  # evening may raise a site's anchor to a neighbour's, so a decade is kept in hand
FARTHEST = 1e100

Descent = Generator[None, None, bool]  # yields after each step, and says if it came near enough


def refuse_endless(energy: float, point: Array) -> None:
    if energy == -math.inf or max(point.max(), -point.min()) > FARTHEST:
        raise DataError("the energy has no lowest value: it falls without end")


def _shortfall(descent: Lbfgs, tolerance: Tolerance, distances: Array, finest: float) -> float:
    """The largest of some distances from the descent's point, over what is allowed."""
    coordinates, found = descent.objective.coordinates, 0.0
    for name, part in coordinates.parts.items():
        values, own = descent.point[part], distances[part]
        if name in coordinates.rooted:
            values, own = values**2, own * (2 * values + own)
        found = max(found, float(own.max()) / tolerance.allowed(name, values, finest))
    return found


def settle(descent: Lbfgs, tolerance: Tolerance, most: int, creeps: bool = False) -> Descent:
    """Steps until the moves still to come, as a geometric series, sum to little at every site.

    If it `creeps` along a valley that the data leave level, the default tolerance loosens.
    """
    due, marked, before = SHORTEST_WINDOW, descent.point, 0.0
    for step in range(1, most + 1):
        moving = descent.step()
        yield
        if not moving:
            return True
        if step == due or descent.energy == -math.inf:
            refuse_endless(descent.energy, descent.point)
            finest = creeps * min(tolerance.share * (descent.steps / BRISK) ** 3, LOOSEST)
            moved = _shortfall(descent, tolerance, np.abs(descent.point - marked), finest)
            ratio = min(moved / before, SLOWEST) if before else SLOWEST
            if moved * ratio <= 1 - ratio:
                return True
            marked, before = descent.point, moved
            due += max(SHORTEST_WINDOW, step // WINDOWS)
    return False


def certify(descent: Lbfgs, tolerance: Tolerance, patience: int) -> Descent:
    """Steps until the slope at every site is small beside what anchors it. Moves alone cannot tell
    that: they are small where L-BFGS is slow. False if that would take over `patience` steps."""
    last = descent.steps + patience
    if not descent.objective.plan.curved:
        anchors = _anchors(descent, tolerance, patience)
        return anchors is not None and (yield from _conjugate(descent, tolerance, anchors, last))

    def is_near(anchors: Array) -> bool:
        distances = DOUBT * np.abs(descent.gradient) / anchors
        return _shortfall(descent, tolerance, distances, 0.0) <= 1

    yield from settle(descent, tolerance, patience)
    while (anchors := _anchors(descent, tolerance, patience)) is not None:
        if is_near(anchors):
            return True
        while not is_near(anchors):  # and then they are taken again, since they move with the point
            for _ in range(max(SHORTEST_WINDOW, descent.steps // WINDOWS**2)):
                if descent.steps >= last or not descent.step():
                    return False
                yield
            refuse_endless(descent.energy, descent.point)
    return False


def _anchors(descent: Lbfgs, tolerance: Tolerance, patience: int) -> Array | None:
    """None if they are too weak for so many steps, or cannot tell: two fields may each be held
    while their difference is not."""
    objective = descent.objective
    if len(objective.coordinates.parts) > 1:
        return None
    descent.rescale()
    sizes = first_sizes(objective, descent.point, descent.gradient, descent.scales)
    anchors = tolerance.anchors(descent.point, descent.gradient, sizes)
    if objective.plan.curved:
        objective(descent.point[None])  # where the next curvature is to be taken
    # A descent takes some steps for each unit of the root of the condition number.
    return anchors if (anchors * descent.scales).min() > (WINDOWS / patience) ** 2 else None


def _conjugate(descent: Lbfgs, tolerance: Tolerance, anchors: Array, last: int) -> Descent:
    (name,), steps = descent.objective.coordinates.parts, ConjugateGradients(descent, anchors)
    allowed = math.inf  # it is measured only when it seems to be met, since that takes passes
    while descent.steps < last and (near := steps.step(allowed)) is not None:
        yield
        if near:
            before, allowed = allowed, tolerance.allowed(name, descent.point)
            if before <= STEADY * allowed or not descent.gradient.any():
                return True
    return False


def revived(descent: Lbfgs) -> Array | None:
    """The point with roots near 0 lifted where their field would grow; None if none would."""
    if not (parts := descent.objective.coordinates.roots):
        return None
    point = descent.point.copy()
    growing = -descent.gradient * descent.scales > 0.01 * point
    for part in parts:
        roots = point[part]
        least = 1e-3 * math.sqrt(np.mean(roots**2))
        roots[growing[part] & (roots < least)] = 10 * least
    return None if (point == descent.point).all() else point


def refuse_stall(descent: Lbfgs) -> None:
    """Raises `NotConverged` if a descent stopped on a slope, as it does at a jump in the energy."""
    step, is_root = descent.gradient * descent.scales, descent.objective.coordinates.is_root
    promised = dot(descent.gradient, np.where(is_root, np.minimum(step, descent.point), step)) / 2
    if promised > 1e-2 + 1e-4 * len(step) + 1e-9 * abs(descent.energy):
        raise NotConverged(STALLED)


STALLED = (
    "the descent stopped where the energy still has a slope, so at a jump in it or at the "
    "edge of a function's domain. Make it continuous in the real fields, or state the "
    "edge with `nonnegative` or `forbid`; or give `sweeps` to take what was found."
)


def still_moving(steps: int, method: str) -> NotConverged:
    return NotConverged(
        f"the real fields still move after {steps:,} steps of {method}. The data may leave them "
        "undecided: add a prior, or give `sweeps` to take what that many steps find."
    )
