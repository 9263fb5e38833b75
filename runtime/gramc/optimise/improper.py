"""The test for an improper density: a direction in which the energy stays level.

In come an objective and a point of low energy. A `DataError` names the field, if one can move
without end.
"""

import math
from collections.abc import Sequence

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.reals.objective import Objective
from gramc.optimise.lbfgs import Lbfgs
from gramc_compiler.errors import DataError

FAR = 1e7  # in a field's own scale
STEPS_BACK = 200


def refuse_improper(objective: Objective, lowest: Array, scales: Array, what: str) -> None:
    """Raises if the density is improper. `lowest` has low energy, and `scales` are its spreads."""
    coordinates = objective.coordinates
    if len(coordinates.angles) == len(coordinates.parts):  # a circle has no far end
        return
    reach = np.empty(coordinates.size)
    for field, part in coordinates.parts.items():
        size = max(np.abs(lowest[part]).max(), scales[part].max())
        reach[part] = 0 if field in coordinates.angles else FAR * size
    name = _level_ray(objective, lowest, reach) or _level_valley(objective, lowest, reach)
    if name:
        raise DataError(
            f"the {what} is improper: `{name}` can move without end while the energy stays level, "
            f"so there is nothing to draw from. Give `{name}`, or add a term that holds it."
        )


def tail_exponent(objective: Objective, lowest: Array, scales: Array) -> float:
    """The least α, for each site, with which the energy grows as α log(distance) when a whole
    field is raised or lowered. exp(−βE) is improper where βα ≤ 1."""
    coordinates, least = objective.coordinates, math.inf
    for name, part in coordinates.parts.items():
        far = FAR * max(np.abs(lowest[part]).max(), scales[part].max())
        rooted = name in coordinates.rooted
        for sign in () if name in coordinates.angles else (1,) if rooted else (1, -1):
            near, farther = _along_ray(objective, lowest, [name], sign * far)
            if farther < math.inf:
                growth = (farther - near) / math.log(100) / (1 + rooted)
                least = min(least, growth / (part.stop - part.start))
    return least


def _along_ray(
    objective: Objective, lowest: Array, moving: Sequence[str], far: float
) -> list[float]:
    """The energy with whole fields at a hundredth of a level, and at that level."""
    coordinates, energies = objective.coordinates, []
    for level in (far / 100, far):
        point = lowest.copy()
        for name in moving:
            point[coordinates.parts[name]] = level
        energies.append(float(objective(coordinates.with_pins(point[None]))[0][0]))
    return energies


def _level_ray(objective: Objective, lowest: Array, reach: Array) -> str | None:
    """Raises or lowers whole fields. The energy must then outgrow the log of the distance."""
    coordinates = objective.coordinates
    names = [name for name in coordinates.parts if name not in coordinates.angles]
    for moving in dict.fromkeys([*((name,) for name in names), tuple(names)]):
        for sign in (1,) if set(moving) & set(coordinates.rooted) else (1, -1):
            far = max(reach[coordinates.parts[name].start] for name in moving)
            energies = _along_ray(objective, lowest, moving, sign * far)
            rounding = 1e-12 * abs(energies[0])
            if rounding < 1 and energies[1] - energies[0] <= 1.001 * math.log(100):
                return moving[0]
    return None


def _level_valley(objective: Objective, lowest: Array, reach: Array) -> str | None:
    """Descends from far away, to see whether it gets as low without coming back."""
    coordinates = objective.coordinates
    floor = float(objective(lowest[None])[0][0])
    start = lowest + reach * np.random.default_rng(0).uniform(0.5, 1.5, len(reach))
    descent = Lbfgs(objective, coordinates.with_pins(start))
    for _ in range(STEPS_BACK):
        if not math.isfinite(descent.energy) or not descent.step() or descent.energy < floor + 1:
            break
    away = np.abs(descent.point - lowest) / np.where(reach > 0, reach, np.inf)
    if descent.energy < floor + 10 and away.max() > 1e-3:
        return max(coordinates.parts, key=lambda name: away[coordinates.parts[name]].max())
    return None
