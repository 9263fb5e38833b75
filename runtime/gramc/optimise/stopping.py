"""Stopping rules for L-BFGS.

In comes a descent. It is stepped until its fields and its energy have converged, or `NotConverged`
is raised.
"""

import math
from collections.abc import Iterator

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.reals.coordinates import Coordinates
from gramc.optimise.lbfgs import Lbfgs, dot
from gramc_compiler.errors import DataError, NotConverged

MOST_STEPS = 20_000
SHORTEST_WINDOW, SHORTEST_AMONG_CORNERS = 5, 40
LONG, LOOSEST = 200, 1e-3
FARTHEST = 1e100


def tolerance(coordinates: Coordinates) -> float:
    """The move that counts as none, in a field's spreads. Small problems get a finer one."""
    return min(max(1e-8 * coordinates.size, 1e-8), 1e-4)


def largest_move(coordinates: Coordinates, before: Array, after: Array) -> float:
    """The root mean square change of a field, as a share of its spread."""
    moves = []
    for part in coordinates.parts.values():
        change = after[part] - before[part]
        spread = after[part].std() + 1e-6 * abs(after[part].mean()) + 1e-300
        moves.append(math.sqrt(dot(change, change) / len(change)) / spread)
    return float(max(moves))


def settle(descent: Lbfgs, looseness: float = 1.0, most: int | None = None) -> Iterator[None]:
    """Steps, and yields after each, until a fifth of the steps so far have changed nothing."""
    coordinates = descent.objective.coordinates
    due = window = SHORTEST_AMONG_CORNERS if descent.among_corners else SHORTEST_WINDOW
    first, marked = descent.energy, (descent.point, descent.energy)
    for step in range(1, (most or MOST_STEPS) + 1):
        moving = descent.step()
        if descent.energy == -math.inf or max(descent.point.max(), -descent.point.min()) > FARTHEST:
            raise DataError("the energy has no lowest value: it falls without end")
        yield
        if step == due:
            # A descent that is this long is creeping along a valley that the data leave level.
            creeping = min(tolerance(coordinates) * (step / LONG) ** 3, LOOSEST)
            enough = max(looseness * tolerance(coordinates), creeping)
            # A fall is small against both the whole fall and one unit of energy a site.
            small = enough**2 * min(first - descent.energy, coordinates.size)
            moving &= marked[1] - descent.energy > small
            moving &= largest_move(coordinates, marked[0], descent.point) > enough
            marked, due = (descent.point, descent.energy), step + max(window, step // 5)
        if not moving:
            return
    if most is None:
        raise NotConverged(
            f"the real fields still move after {MOST_STEPS:,} steps of L-BFGS. The data may leave "
            "them undecided: add a prior, or give `sweeps` to take what that many steps find."
        )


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
        raise NotConverged(
            "the descent stopped where the energy still has a slope, so at a jump in it or at the "
            "edge of a function's domain. Make it continuous in the real fields, or state the "
            "edge with `nonnegative` or `forbid`; or give `sweeps` to take what was found."
        )
