"""The starting point of a descent: each real field at the constant level of least energy.

In come an objective and any fields that the user gave. Out comes a point.
"""

import math
from collections.abc import Callable

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.operations import worked_out
from gramc.graph.problem import Fields
from gramc.graph.reals.objective import Objective
from gramc.graph.score import term_total
from gramc.optimise.lbfgs import ROUNDINGS, site_scales
from gramc_compiler.codegen.stencils.plan import root_of
from gramc_compiler.errors import DataError

DECADES, HALVINGS = 30, 4
STEEPENING = 30  # over a decade: between that of a line, 10, and that of a parabola, 100
CLEAR = 1e-9  # of an energy: a change that is no rounding
NUDGE = 1e-2
BALANCED = 0.5  # a mean slope, in standard deviations of the slopes
MOST_CUTS = 106  # of an interval: every other one gains a bit of a float64


def first_point(objective: Objective, given: Fields) -> Array:
    """The starting point, with the fields that are `given` as they are."""
    coordinates = objective.coordinates
    levels: dict[str, Array | float] = {
        name: given.get(name, float(name in coordinates.nonnegative)) for name in coordinates.parts
    }
    for name in coordinates.parts:
        if name not in given and (objective.plan.curved or name in coordinates.nonnegative):
            energy = _energy_of_level(objective, levels, name)
            if name in coordinates.nonnegative:
                levels[name] = _best_size(energy)
            else:
                sizes = _best_size(energy), _best_size(energy, -1)
                levels[name] = min((0.0, *sizes), key=energy)
    point = coordinates.with_pins(coordinates.point(levels)[0])
    if objective.plan.curved and not coordinates.nonnegative and not given:
        point = _nudged(objective, point)
    # A root at 0 has no slope, and would stay there. So would a field under EM.
    for name in coordinates.nonnegative:
        own = point[coordinates.parts[name]]
        if not own.all():
            own[own == 0] = (1e-3 if coordinates.rooted else 1e-6) * (own.mean() or 1.0)
    return coordinates.with_pins(point)


def _nudged(objective: Objective, point: Array) -> Array:
    """Where a site has no slope at all, it could as well be on a summit, so it is moved a little:
    beside the other sites' first steps, or beside the best distance along a random direction."""
    gradient = objective(point[None])[1][0]
    level = gradient == 0
    level[objective.coordinates.pinned] = False
    if not level.any():
        return point
    nudges = level * np.random.default_rng(0).standard_normal(len(point))
    steps = np.abs(gradient * site_scales(objective, point, gradient))

    def energy(size: float) -> float:
        return float(objective((point + size * nudges)[None])[0][0])

    if np.isfinite(steps).all() and steps.any():
        size = float(np.median(steps[steps > 0]))
    else:
        size, least = 0.0, energy(0.0)
        for decade in range(-DECADES, DECADES + 1, 2):  # out to the first rise
            if (found := energy(10.0**decade)) > least + ROUNDINGS * objective.rounding * abs(
                least
            ):
                break
            if found < least:
                size, least = 10.0**decade, found
    moved = point + NUDGE * size * nudges
    return np.asarray(moved if energy(NUDGE * size) < math.inf else point + size * nudges)


def balanced_level(
    slopes_at: Callable[[float], Array], level: float, step: float, least: float
) -> float:
    """The level above `least` at which a field's slopes pull up about as much as down, so that a
    large offset is not taken for the field's size. Where there is none, it is the one given."""

    def pull(at: float) -> float:
        slopes = slopes_at(at)
        return 0.0 if abs(mean := float(slopes.mean())) <= BALANCED * slopes.std() else mean

    near, at_near = level, pull(level)
    for _ in range(DECADES if at_near else 0):
        far = near - math.copysign(step, at_near)
        if far <= least or not math.isfinite(at_far := pull(far)):
            break
        if at_far / at_near > 0:
            near, at_near, step = far, at_far, 10 * step
            continue
        for turn in range(MOST_CUTS):  # secants, and bisection in case the slope is a staircase
            if not at_far:
                break
            middle = far + (near - far) * (0.5 if turn % 2 else at_far / (at_far - at_near))
            if middle in (near, far):
                return middle
            if (at_middle := pull(middle)) / at_near > 0:
                near, at_near = middle, at_middle
            else:
                far, at_far = middle, at_middle
        return far
    return level


def refuse_infinite(objective: Objective, point: Array, energy: float) -> None:
    """Says which term leaves a descent with nowhere to begin, and where."""
    if energy < math.inf:
        return
    reals, problem = objective.coordinates.fields(point), objective.problem
    problem = worked_out(problem, reals, objective.threads)
    for term in problem.program.terms:
        if term.kind != "forbid" and (where := term_total(problem, term, objective.fields)[1]):
            remedy = (
                "No value there can explain the datum: mark it NaN, or add a background to the mean"
                if term.kind == "observe"
                else "Give a `start` at which it is finite"
            )
            raise DataError(f"the term `{term.name}` ({term.span}) is infinite{where}. {remedy}.")
    raise DataError("the energy has no finite slope where the real fields begin; give a `start`")


def _energy_of_level(
    objective: Objective, levels: dict[str, Array | float], name: str
) -> Callable[[float], float]:
    coordinates = objective.coordinates

    def go_to(level: float) -> None:
        point = objective.value("the point")  # so that no copy is held while projecting
        point[:] = coordinates.point(levels | {name: level})
        objective.forward(coordinates.with_pins(point))

    # Operators of one field are in proportion to its level, so one pass serves every level.
    linear = all(isinstance(step, str) or step.proportional for step in objective.plan.steps)
    proportional = linear and len(levels) == 1 and not len(coordinates.pinned)
    reached = 1.0
    if proportional:
        go_to(reached)

    def energy(level: float) -> float:
        nonlocal reached
        with np.errstate(all="ignore"):
            if not (proportional and reached):
                go_to(reached := level)
            else:
                objective.values *= level / reached
                reached = level
                if coordinates.rooted:
                    objective.value(root_of(name))[:] = math.sqrt(level)
            return float(objective.energy()[0])

    return energy


def _best_size(energy: Callable[[float], float], sign: float = 1) -> float:
    """The level of least energy, by decades from 1 and then finer steps; 1 if there is none."""
    seen: dict[float, float] = {}

    def at(decade: float) -> float:
        if decade not in seen:
            seen[decade] = energy(sign * 10.0**decade)
        return seen[decade]

    nearest_first = sorted(range(-DECADES, DECADES + 1), key=abs)
    first = best = next((float(decade) for decade in nearest_first if at(decade) < math.inf), 0.0)
    if at(best - 1) == at(best) == at(best + 1):  # rounding hides a level so far below the data's
        first = best = next((d for d in range(1, DECADES + 1) if at(d) < at(best)), best)
        best += at(best + 1) < at(best)
    while (lower := min(best, best - 1, best + 1, key=at)) != best and abs(best) <= DECADES:
        best = lower
    if abs(best) > DECADES or at(best - 1) == at(best) or at(best + 1) == at(best):
        # It fell towards 0, which has no scale. The scale is where the rise from there steepens.
        floor = at(best)
        for decade in range(int(best) + 1, DECADES) if best < first else ():
            rise, later = at(decade) - floor, at(decade + 1) - floor
            if rise > CLEAR * abs(floor) and later > STEEPENING * rise:
                return float(sign * 10.0**decade)
        return float(sign * 10.0**first)
    for halving in range(1, HALVINGS + 1):
        best = min(best, best - 0.5**halving, best + 0.5**halving, key=at)
    return float(sign * 10.0**best)
