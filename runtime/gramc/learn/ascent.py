"""Newton's method with Levenberg's damping: the one maximiser of a few smooth unknowns.

A function of a vector, its local curvature and a start go in, and a `Summit` comes out. It serves
the M-step, the end of an exact fit, the multipliers of `expect`, and visual grammars.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gramc.backend.arrays import Array

FLAT = 1e-10  # the least curvature, so that what the data do not decide has a vast error
UPWARDS = 0.005  # a curvature of the wrong sign, which is too large to be an error of differences
DAMPINGS = np.append(0, 2.0 ** np.arange(-40, 80))  # where a typical curvature is 1


class Curvature(NamedTuple):
    """A function near a point, along some directions that are each about a standard error long."""

    along: Array  # [direction, entry]
    gradient: Array  # by the entries
    information: Array  # minus the Hessian, by the directions

    @classmethod
    def of_entries(cls, gradient: Array, information: Array) -> "Curvature":
        """From minus the Hessian by the entries. One with no curvature is held."""
        diagonal = np.abs(np.diag(information))
        along = np.diag(np.where(diagonal > 0, diagonal, np.inf) ** -0.5)[diagonal > 0]
        return cls(along, gradient, along @ information @ along.T)

    def moves(self) -> Array:
        """[move, entry]: independent, and each one standard error long."""
        values, axes = np.linalg.eigh((self.information + self.information.T) / 2)
        return np.asarray((axes / np.sqrt(np.maximum(values, FLAT))).T @ self.along)

    def errors(self, pushed: Callable[[Array], Array] = np.asarray) -> Array:
        """The standard error of each entry, or of what is `pushed` linearly from a move of them.
        It is 0 for what never moves."""
        none = pushed(np.zeros(len(self.gradient)))
        return np.asarray(np.sqrt(sum((pushed(each) ** 2 for each in self.moves()), none)))


class Summit(NamedTuple):
    vector: Array
    curvature: Curvature | None  # there, if it has settled
    rest: Array  # the step that was not worth trying

    @property
    def settled(self) -> bool:
        return self.curvature is not None


def _steps(local: Curvature, held: Array, reach: Array | float) -> Iterator[tuple[Array, float]]:
    """With the gains that they promise. All are within reach, and each is at most half the last."""
    along, information = local.along, local.information
    if held.any():
        _, sizes, mixtures = np.linalg.svd(along[:, held].T)
        mixtures = mixtures[np.count_nonzero(sizes > FLAT * sizes.max(initial=0)) :]
        along, information = mixtures @ along, mixtures @ information @ mixtures.T
    values, axes = np.linalg.eigh((information + information.T) / 2)
    along, bends, longest = axes.T @ along, np.maximum(np.abs(values), FLAT), math.inf
    slopes = along @ local.gradient
    # Where it bends upwards, it also goes as far as that alone would take to gain a nat.
    slopes += (values < -UPWARDS) * np.copysign(np.sqrt(2 * bends), slopes)
    for damping in DAMPINGS:
        own = slopes / (bends + damping)
        if (length := np.linalg.norm(own)) <= longest and (np.abs(own @ along) <= reach).all():
            longest = float(length) / 2
            yield own @ along, float(own @ slopes / 2)


def newton_ascent(
    value: Callable[[Array], float] | None,
    curvature: Callable[[Array], Curvature | None],
    start: Array,
    tolerance: float,
    most_steps: int,
    reach: Array | float = math.inf,
    bounds: tuple[Array | float, Array | float] = (-math.inf, math.inf),
) -> Summit:
    """It has settled where no step gains `tolerance`. No step moves an entry beyond its `reach`.

    `value` is −inf or NaN out of range. Without it, a gain is measured by the trapezium rule on the
    gradients. `curvature` is asked only of the start, and of the last vector that `value` was
    given. It stops the ascent by giving None."""
    vector, level, local = start, value(start) if value else 0.0, None
    for _ in range(most_steps):
        if (local := local or curvature(vector)) is None:
            break
        held = np.where(local.gradient > 0, vector >= bounds[1], vector <= bounds[0])
        for step, promised in _steps(local, held, reach):
            moved, there = np.clip(vector + step, *bounds), None
            if not promised > tolerance:
                return Summit(vector, local, moved - vector)
            if value:
                found = value(moved)
            elif there := curvature(moved):
                found = level + (local.gradient + there.gradient) @ (moved - vector) / 2
            else:
                found = -math.inf
            if found > level + tolerance / 4:
                vector, level, local = moved, found, there
                break
        else:
            break
    return Summit(vector, None, np.zeros_like(vector))
