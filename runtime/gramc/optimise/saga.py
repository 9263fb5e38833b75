"""SAGA on ordered subsets of a projection's views: a quick approach to the minimum.

In come an objective and a point. Each `epoch` passes once through the data, and gives a better
point.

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
from gramc_compiler.ir.reads import Read

FEWEST_VIEWS, VIEWS_A_SUBSET, MOST_SUBSETS = 32, 4, 24
CORRECTION_WEIGHT = (
    0.35  # SAGA's weight on a subset's correction is 1, which is unbiased but far less steady
)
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
    if any(slot.offset or slot.steps or slot.anchor != "site" for slot in slots):
        return None
    for read in _reads_along(objective, axis):
        if read.kind != "data" or (read.name not in problem.data and read.name != projections[0]):
            return None
    enough = problem.sizes[axis] >= FEWEST_VIEWS
    only_nonnegative = objective.coordinates.is_root.all() and not plan.inequalities
    return axis if enough and only_nonnegative else None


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
    """SAGA with momentum and a diagonal preconditioner, over subsets of the views on `axis`."""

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
        self._subsets: list[Objective] = []
        for number in range(count):
            problem = _some_views(whole, axis, number, count)
            operators = whole.operators | {name: whole.operators[name].subset(number, count)}
            subset = Objective(problem, viewed, whole.threads, operators=operators)
            subset.hold({}, whole.fields)
            if self._subsets:  # they take turns in the workspace of the first, which is the largest
                subset.work_in(self._subsets[0].values, self._subsets[0].slopes)
            self._subsets.append(subset)
        # Slopes are kept in the field itself: those in its root go stale as the root moves.
        self._slopes = np.zeros((count, len(point)), np.float32)
        self._curvatures, self._last_step = np.zeros((2, len(point)))
        self._damping = 1.0
        self._random = np.random.default_rng(0)

    def epoch(self) -> None:
        """One pass through the subsets. If the energy plainly rose, it is undone, and damped."""
        count, point, energy = len(self._subsets), self.point, 0.0
        summed, curvatures = self._slopes.sum(axis=0, dtype=np.float64), np.zeros(len(point))
        for done, number in enumerate(self._random.permutation(count), 1):
            own, gradient = self._subsets[number](point[None])
            others, prior = self._rest(point[None])
            energy += own[0] + others[0] / count
            if self.epochs < EPOCHS_OF_CURVATURE:
                curvatures += self._subsets[number].curvature()[0]
            slopes = (gradient[0] / np.maximum(point, 1e-300)).astype(np.float32)
            if self.epochs:  # a count in a nearly empty bin would pull for a whole epoch
                np.maximum(
                    slopes, -STEEPEST / count * self._curvatures, out=slopes, casting="same_kind"
                )
            correction = slopes - self._slopes[number]
            if self.epochs:
                estimate = summed + CORRECTION_WEIGHT * count * correction
            else:
                estimate, self._curvatures = count * correction, curvatures * (count / done)
            summed += correction
            self._slopes[number] = slopes
            moved = self._stepped(point, point * estimate, prior[0])
            point, self._last_step = moved, point - moved
        if self.epochs < EPOCHS_OF_CURVATURE:
            self._curvatures = curvatures
        self.whole.projections += 1.5 if self.epochs < EPOCHS_OF_CURVATURE else 1
        self.epochs += 1
        first, least = (self._energies or [0.0])[0], min(self._energies, default=math.inf)
        if energy < least + 0.05 * max(first - least, 0):
            self.point = point
            self._energies.append(energy)
        else:
            self._damping, self._last_step = self._damping * 1.5, np.zeros(len(point))

    def _stepped(self, point: Array, pull: Array, prior: Array) -> Array:
        """Descends on the prior itself plus a parabola for the data: a rough proximal step.

        `pull` and `prior` are their slopes at `point`, where the prior was last evaluated.
        """
        data_curvature = self._damping * self._curvatures
        # Twice the prior's diagonal bounds its curvature, where it ties neighbours.
        stiffness = data_curvature + 2 * self._rest.curvature()[0] + 1e-300
        ease = np.sqrt(data_curvature / stiffness)
        momentum = (1 - ease) / (1 + ease)  # Nesterov's, for each site's own condition number
        if self.epochs:
            growth = MOMENTUM_AN_EPOCH * self.epochs * float(momentum.mean())
            pull = pull + min(MOMENTUM + growth, MOST_MOMENTUM) * data_curvature * self._last_step
        least, most = point / LARGEST_FACTOR, point * LARGEST_FACTOR
        before = moved = point
        for number in range(PRIOR_STEPS if self._rest.terms else 1):
            if number:
                prior = self._rest(moved[None])[1][0]
            step = np.nan_to_num((pull + data_curvature * (moved - point) + prior) / stiffness)
            before, moved = moved, np.clip(moved - step + momentum * (moved - before), least, most)
        return moved
