"""Conjugate gradients on a quadratic energy, which L-BFGS equals there at more cost a step.

In come a descent and each site's anchor. Each `step` gives a lower point, and says if it is near
enough. A step takes one gradient, a little way along the direction, and three passes. They work
in the objective's own rows, so nothing is copied.
"""

import math

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.kernels import Kernel
from gramc.backend.memory import aligned
from gramc.backend.simd.memory import load, store
from gramc.backend.simd.vector import LANES, cast, lane_numbers, total, where
from gramc.optimise.lbfgs import Lbfgs, dot

_ROWS = _POINT, _GRADIENT, _SCALES, _EASE, _DIRECTION = range(5)


class ConjugateGradients:
    """With Jacobi's preconditioner. It moves the descent's point, and keeps it up to date."""

    def __init__(self, descent: Lbfgs, anchors: Array) -> None:
        self._descent, size = descent, len(anchors)
        self._length = LANES * (-(-size // LANES) | 1)  # odd, so that rows do not evict each other
        self._room = aligned((len(_ROWS) * self._length,), np.float64, np.empty)
        self._room.reshape(len(_ROWS), -1)[:, size:] = 0
        self._rows = rows = self._room.reshape(len(_ROWS), -1)[:, :size]
        rows[_POINT], rows[_GRADIENT], rows[_SCALES] = (
            descent.point,
            descent.gradient,
            descent.scales,
        )
        rows[_DIRECTION] = 0
        np.reciprocal(anchors, out=rows[_EASE])
        descent.point, descent.gradient = rows[_POINT], rows[_GRADIENT]
        self._square = float(np.einsum("i,i,i->", rows[_GRADIENT], rows[_SCALES], rows[_GRADIENT]))
        self._turn, self._reach = 0.0, 1.0

    def step(self, allowed: float) -> bool | None:
        """Whether no slope over its anchor passes `allowed`; None unless the energy curves up."""
        descent, objective, square = self._descent, self._descent.objective, self._square
        if not square:
            return True
        rows, first = (self._room, self._length, len(descent.point)), objective.layout.margin
        _turn(*rows, objective.values[0, first:], self._turn, self._reach)
        energy, slopes = objective(
            objective.value("the point"), objective.slope("the point"), summed=False
        )
        curvature = (dot(slopes[0], self._rows[_DIRECTION]) + square) / self._reach
        if not (curvature > 0 and energy[0] < math.inf):
            return None
        length = square / curvature
        self._square, beyond = _advance(
            *rows, objective.slopes[0, first:], length, length / self._reach, allowed
        )
        # The next trial goes as far, so that its gradient is interpolated and rounding cannot grow.
        self._turn, self._reach = self._square / square, length
        descent.energy -= length * square / 2
        descent.steps += 1
        return not beyond


@Kernel
def _turn(room: Array, row: int, size: int, trial: Array, turn: float, reach: float) -> None:
    """What the last vector overwrites past the point is a margin, or is worked out from it."""
    for at in range(0, size, LANES):
        scaled = load(room, _GRADIENT * row + at) * load(room, _SCALES * row + at)
        direction = turn * load(room, _DIRECTION * row + at) - scaled
        store(room, _DIRECTION * row + at, direction)
        store(trial, at, load(room, _POINT * row + at) + reach * direction)


@Kernel
def _advance(
    room: Array, row: int, size: int, slopes: Array, length: float, share: float, allowed: float
) -> tuple[float, float]:
    """Gives the scaled square of the new gradient, and how many sites are not yet near enough."""
    square, beyond = cast(0, np.float64), cast(0, np.float64)
    for at in range(0, size, LANES):
        moved = load(room, _POINT * row + at) + length * load(room, _DIRECTION * row + at)
        store(room, _POINT * row + at, moved)
        gradient = load(room, _GRADIENT * row + at)
        inside = lane_numbers(np.float64) < size - at
        gradient += share * (where(inside, load(slopes, at), 0.0) - gradient)
        store(room, _GRADIENT * row + at, gradient)
        square += gradient * gradient * load(room, _SCALES * row + at)
        distance = gradient * load(room, _EASE * row + at)
        beyond += where(distance * distance <= allowed * allowed, cast(0, np.float64), 1.0)
    return total(square), total(beyond)
