"""A quick approach to the minimum, by steps that each project a few of the views.

It is SAGA: a step takes the fresh gradient of one subset, and remembers the others'. So, unlike
plain ordered subsets, it heads for the true minimum. L-BFGS then finishes, and checks it.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.problem import Problem
from gramc.graph.reals.objective import Objective
from gramc_compiler.ir.program import Read

FEWEST_VIEWS, VIEWS_A_SUBSET, MOST_SUBSETS = 32, 4, 24
FRESHNESS = 0.35  # SAGA's weight on a subset's news is 1, which is unbiased but far less steady
# A stiff prior damps the noise of the steps, and so do the epochs. Both allow more momentum.
MOMENTUM, MOMENTUM_AN_EPOCH, MOST_MOMENTUM = 0.3, 0.12, 0.7
LARGEST_FACTOR = 1.25
PRIOR_STEPS = 4  # for each subset, since a prior is cheap beside a projection, and may be stiff
EPOCHS_OF_CURVATURE = 2
STEEPEST = 1  # slope that is remembered, in the curvature of one subset


def view_axis(objective: Objective) -> str | None:
    """The axis of the views, if the one projection comes last and no term ties two views."""
    problem, plan = objective.problem, objective.plan
    projections = [name for name, operator in objective.operators.items() if operator.views]
    if len(projections) != 1 or projections[0] != plan.steps[-1]:
        return None
    operator = objective.operators[projections[0]]
    axis = problem.program.operations[projections[0]].axes[operator.view_axis or 0]
    slots = {slot for term in problem.all_terms for slot in term.extent.slots if slot.axis == axis}
    if any(slot.offset or slot.anchor != "site" for slot in slots):
        return None
    for read in _reads_along(objective, axis):
        if read.kind != "data" or (read.name not in problem.data and read.name != projections[0]):
            return None
    enough = problem.sizes[axis] >= FEWEST_VIEWS
    return axis if enough and objective.coordinates.is_root.all() and not plan.walls else None


def _reads_along(objective: Objective, axis: str) -> Iterator[Read]:
    for term in objective.plan.terms:
        for read in (*term.reads, *(r for each in term.coefficients for r in each.formula.reads)):
            if any(slot.axis == axis for slot in read.placed):
                yield read


def _some_views(objective: Objective, axis: str, number: int, count: int) -> Problem:
    problem, data = objective.problem, {}
    for read in _reads_along(objective, axis):
        if read.name in problem.data:
            along = [slot and slot.axis == axis for slot in read.slots].index(True)
            data[read.name] = problem.data[read.name][*[slice(None)] * along, number::count]
    views = len(range(number, problem.sizes[axis], count))
    return replace(problem.with_data(data), sizes=problem.sizes | {axis: views})


class Saga:
    def __init__(self, whole: Objective, axis: str, point: Array) -> None:
        self.whole, self.point, self.epochs = whole, point, 0
        self._energies: list[float] = []  # each summed along an epoch, and so only a guide
        plan, name = whole.plan, str(whole.plan.steps[-1])
        count = min(whole.problem.sizes[axis] // VIEWS_A_SUBSET, MOST_SUBSETS)
        viewed = replace(plan, terms=tuple(term for term in plan.terms if axis in term.axes))
        others = tuple(term for term in plan.terms if axis not in term.axes)
        unviewed = replace(plan, steps=plan.steps[:-1], terms=others)
        self._rest = Objective(whole.problem, unviewed, whole.threads)
        self._rest.hold({}, whole.fields)
        self._parts: list[Objective] = []
        for number in range(count):
            problem = _some_views(whole, axis, number, count)
            operators = whole.operators | {name: whole.operators[name].subset(number, count)}
            part = Objective(problem, viewed, whole.threads, operators=operators)
            part.hold({}, whole.fields)
            if self._parts:  # they take turns in the room of the first, which is the largest
                part.work_in(self._parts[0].values, self._parts[0].slopes)
            self._parts.append(part)
        # Slopes are kept in the field itself: those in its root go stale as the root moves.
        self._slopes = np.zeros((count, len(point)), np.float32)
        self._bends, self._last_step = np.zeros((2, len(point)))
        self._caution = 1.0
        self._random = np.random.default_rng(0)

    def epoch(self) -> None:
        """If the energy has plainly risen, the point is left as it was, and steps get shorter."""
        count, point, energy = len(self._parts), self.point, 0.0
        summed, curvatures = self._slopes.sum(axis=0, dtype=np.float64), np.zeros(len(point))
        for done, number in enumerate(self._random.permutation(count), 1):
            own, gradient = self._parts[number](point[None])
            others, prior = self._rest(point[None])
            energy += own[0] + others[0] / count
            if self.epochs < EPOCHS_OF_CURVATURE:
                curvatures += self._parts[number].curvature()[0]
            slopes = (gradient[0] / np.maximum(point, 1e-300)).astype(np.float32)
            if self.epochs:  # a count in a nearly empty bin would pull for a whole epoch
                np.maximum(slopes, -STEEPEST / count * self._bends, out=slopes, casting="same_kind")
            news = slopes - self._slopes[number]
            if self.epochs:
                estimate = summed + FRESHNESS * count * news
            else:
                estimate, self._bends = count * news, curvatures * (count / done)
            summed += news
            self._slopes[number] = slopes
            moved = self._stepped(point, point * estimate, prior[0])
            point, self._last_step = moved, point - moved
        if self.epochs < EPOCHS_OF_CURVATURE:
            self._bends = curvatures
        self.whole.projections += 1.5 if self.epochs < EPOCHS_OF_CURVATURE else 1
        self.epochs += 1
        first, least = (self._energies or [0.0])[0], min(self._energies, default=math.inf)
        if energy < least + 0.05 * max(first - least, 0):
            self.point = point
            self._energies.append(energy)
        else:
            self._caution, self._last_step = self._caution * 1.5, np.zeros(len(point))

    def _stepped(self, point: Array, pull: Array, prior: Array) -> Array:
        """Descends on the prior itself plus a parabola for the data: a rough proximal step.

        `pull` and `prior` are their slopes at `point`, where the prior was last evaluated.
        """
        firmness = self._caution * self._bends
        # Twice the prior's diagonal bounds its curvature, where it ties neighbours.
        stiffness = firmness + 2 * self._rest.curvature()[0] + 1e-300
        ease = np.sqrt(firmness / stiffness)
        inertia = (1 - ease) / (1 + ease)  # Nesterov's, for each site's own condition number
        if self.epochs:
            growth = MOMENTUM_AN_EPOCH * self.epochs * float(inertia.mean())
            pull = pull + min(MOMENTUM + growth, MOST_MOMENTUM) * firmness * self._last_step
        least, most = point / LARGEST_FACTOR, point * LARGEST_FACTOR
        before = moved = point
        for number in range(PRIOR_STEPS if self._rest.terms else 1):
            if number:
                prior = self._rest(moved[None])[1][0]
            step = np.nan_to_num((pull + firmness * (moved - point) + prior) / stiffness)
            before, moved = moved, np.clip(moved - step + inertia * (moved - before), least, most)
        return moved
