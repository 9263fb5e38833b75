"""The rounding of corners, such as those of `abs` and `max`, for L-BFGS.

In come an objective and the current fields. Out go radii, which the objective then holds as data.
"""

import math

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.evaluate import box_of, evaluate
from gramc.graph.operations import worked_out
from gramc.graph.problem import Fields
from gramc.graph.reals.objective import Objective
from gramc.graph.reals.stencils import coefficient_values
from gramc_compiler.codegen.stencils.plan import Kink


def _size(values: Array) -> float:
    finite = values[np.isfinite(values)]
    return math.sqrt(np.mean(finite**2)) if finite.size else 0.0


def reachable_kinks(objective: Objective) -> list[Kink]:
    """Without those that apply nowhere, or that a constant under the root rounds already."""
    problem = objective.problem
    return [
        kink
        for kink in objective.plan.kinks
        if (box := box_of(problem, kink.distance.extent)) is not None
        and not (
            kink.floor and evaluate(problem, kink.floor.formula, box, objective.fields).min() > 0
        )
    ]


def round_off(objective: Objective, reals: Fields, share: float) -> None:
    """Sets each radius to a share of the typical distance from its corner."""
    if kinks := reachable_kinks(objective):
        problem = worked_out(objective.problem, reals, objective.threads)
        fallback = max(map(_size, reals.values())) or 1.0
        for kink in kinks:
            distance = _size(coefficient_values(problem, kink.distance, objective.fields))
            objective.hold({kink.name: np.array(share * (distance or fallback))})
