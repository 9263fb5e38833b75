"""Smoothing of corners by continuation, and the augmented Lagrangian for inequalities.

In come an objective and the current fields. Out go new radii, multipliers and penalty weights,
which the objective then holds as data.
"""

import math

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.evaluate import box_of, evaluate, over
from gramc.graph.operations import worked_out
from gramc.graph.problem import Fields
from gramc.graph.reals.objective import Objective
from gramc.graph.reals.stencils import coefficient_values

MARGIN = 1e-6  # by which a result stays inside a inequality, in spreads of the distance from it


def _size(values: Array) -> float:
    finite = values[np.isfinite(values)]
    return math.sqrt(np.mean(finite**2)) if finite.size else 0.0


class Corners:
    """The radii by which corners, such as those of `abs` and `max`, are rounded off."""

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self._scales = dict.fromkeys((kink.name for kink in objective.plan.kinks), 0.0)

    def round_off(self, reals: Fields, share: float) -> bool:
        """Sets each radius to a share of its corner's largest typical distance so far. Says whether
        any corner can be reached at all.
        """
        objective, radii = self.objective, {}
        if not self._scales:
            return False
        problem = worked_out(objective.problem, reals, objective.threads)
        for kink in objective.plan.kinks:
            box = box_of(problem, kink.distance.extent)
            if box is None or (
                kink.floor
                and evaluate(problem, kink.floor.formula, box, objective.fields).min() > 0
            ):
                continue
            distance = _size(coefficient_values(problem, kink.distance, objective.fields))
            self._scales[kink.name] = max(self._scales[kink.name], distance)
            fallback = max(map(_size, reals.values())) or 1.0
            radii[kink.name] = np.array(share * (self._scales[kink.name] or fallback))
        objective.hold(radii)
        return bool(radii)


class AugmentedLagrangian:
    """The method of multipliers. An inequality's shift is its multiplier over its penalty weight,
    which is its stiffness.
    """

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self._scales: dict[str, float] = {}
        self._violations: dict[str, float] = {}
        for inequality in objective.plan.inequalities:
            shape = objective.problem.shape_on(inequality.excess.extent.axes)
            objective.hold({inequality.stiffness: np.zeros(()), inequality.shift: np.zeros(shape)})

    def update(self, reals: Fields, site_scales: Array) -> bool:
        """Updates the multipliers, or stiffens a slow one's penalty. Says whether any changed."""
        objective, moved = self.objective, False
        if not objective.plan.inequalities:
            return False
        problem = worked_out(objective.problem, reals, objective.threads)
        for inequality in objective.plan.inequalities:
            if (box := box_of(problem, inequality.excess.extent)) is None:
                continue
            shift, stiffness = (
                problem.data[inequality.shift],
                float(problem.data[inequality.stiffness]),
            )
            excess = np.full(shift.shape, -np.inf)
            excess[over(box)] = evaluate(problem, inequality.excess.formula, box, objective.fields)
            margin = MARGIN * self._scales.setdefault(inequality.shift, _size(excess) or 1.0)
            updated = np.maximum(shift + excess + margin, 0)
            if (violation := np.abs(updated - shift).max()) < margin * 0.9:
                continue
            if not stiffness:
                stiffness, updated = 10 / float(np.median(site_scales)), np.zeros(shift.shape)
            elif violation > self._violations[inequality.shift] / 4:
                stiffness, updated = 10 * stiffness, updated / 10
            objective.hold({inequality.stiffness: np.array(stiffness), inequality.shift: updated})
            self._violations[inequality.shift], moved = violation, True
        return moved
