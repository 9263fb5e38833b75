"""Sets how far corners are rounded off, and pushes soft walls out until they hold."""

import math

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.evaluate import box_of, evaluate, over
from gramc.graph.operations import worked_out
from gramc.graph.problem import Fields
from gramc.graph.reals.objective import Objective
from gramc.graph.reals.stencils import coefficient_values

MARGIN = 1e-6  # by which a result stays inside a wall, in spreads of the distance from it


def _size(values: Array) -> float:
    finite = values[np.isfinite(values)]
    return math.sqrt(np.mean(finite**2)) if finite.size else 0.0


class Corners:
    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self._scales = dict.fromkeys((kink.name for kink in objective.plan.kinks), 0.0)

    def round_off(self, reals: Fields, share: float) -> bool:
        """Each radius is a share of the most that its corner has typically been away. Says
        whether any corner can be reached at all."""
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
    """The method of multipliers. A wall's shift is its multiplier, over its stiffness."""

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self._scales: dict[str, float] = {}
        self._misses: dict[str, float] = {}
        for wall in objective.plan.walls:
            shape = objective.problem.shape_on(wall.excess.extent.axes)
            objective.hold({wall.stiffness: np.zeros(()), wall.shift: np.zeros(shape)})

    def push(self, reals: Fields, site_scales: Array) -> bool:
        """Says whether any wall had to move."""
        objective, moved = self.objective, False
        if not objective.plan.walls:
            return False
        problem = worked_out(objective.problem, reals, objective.threads)
        for wall in objective.plan.walls:
            if (box := box_of(problem, wall.excess.extent)) is None:
                continue
            shift, stiffness = problem.data[wall.shift], float(problem.data[wall.stiffness])
            excess = np.full(shift.shape, -np.inf)
            excess[over(box)] = evaluate(problem, wall.excess.formula, box, objective.fields)
            margin = MARGIN * self._scales.setdefault(wall.shift, _size(excess) or 1.0)
            pushed = np.maximum(shift + excess + margin, 0)
            if (miss := np.abs(pushed - shift).max()) < margin * 0.9:
                continue
            if not stiffness:
                stiffness, pushed = 10 / float(np.median(site_scales)), np.zeros(shift.shape)
            elif miss > self._misses[wall.shift] / 4:
                stiffness, pushed = 10 * stiffness, pushed / 10
            objective.hold({wall.stiffness: np.array(stiffness), wall.shift: pushed})
            self._misses[wall.shift], moved = miss, True
        return moved
