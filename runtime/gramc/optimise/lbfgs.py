"""L-BFGS with a Wolfe line search, preconditioned by the diagonal of the Hessian.

In come an objective and a point. Each `step` gives a point of lower energy.
"""

import math

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.reals.objective import Objective
from gramc.optimise.inverse_hessian import InverseHessian

MOST_TRIES = 40  # of one line search
SUFFICIENT, STILL_STEEP = 1e-4, 0.9  # Wolfe's two constants
SHRINKING = 0.1  # the most that a root does in one step
ROUNDINGS = 45  # by which a sum of many terms may be off


def dot(first: Array, second: Array) -> float:
    """The dot product. It is not BLAS's, whose threads would change the sum."""
    return float(np.einsum("i,i->", first, second))


def site_scales(objective: Objective, point: Array, gradient: Array) -> Array:
    """The Jacobi preconditioner: 1 / curvature, bounded where the energy is nearly straight."""
    curvatures = objective.curvature()[0]
    for part in objective.coordinates.parts.values():
        own = curvatures[part]
        if objective.plan.curved or not own.all():
            reach = math.sqrt(dot(point[part], point[part]) / len(own)) or 1.0
            typical = float(np.median(own[own > 0], overwrite_input=True)) if own.any() else 0.0
            own += 1e-4 * typical + np.abs(gradient[part]) / (10 * reach)
            own[own == 0] = reach**-2
    # A root that is pressed against 0 takes steps of its own size.
    for part in objective.coordinates.roots:
        roots = point[part]
        pressure = gradient[part] / np.where(roots > 1e-150, roots, np.inf)
        np.fmax(curvatures[part], pressure, out=curvatures[part])
    return np.asarray(1 / np.maximum(curvatures, 1e-300, out=curvatures))


class Lbfgs:
    """A descent by L-BFGS. Each `step` lowers the energy, and keeps square roots above 0."""

    def __init__(self, objective: Objective, point: Array) -> None:
        self.objective, self.steps = objective, 0
        self._hessian = InverseHessian(len(point), objective.threads)
        self.scales = self._hessian.scales
        self._next_scaling, self._is_scaled = 0, False
        self.restart(point)

    def restart(self, point: Array, forget: bool = False) -> None:
        """Goes on from a point, or from the same one after the objective has changed."""
        self.point, (self.energy, self.gradient) = point, self._at(point)
        self._is_scaled = False
        if forget:
            self._hessian.forget()
            self._next_scaling = self.steps

    def step(self) -> bool:
        """Takes one step. False if nothing lower was found, even along the scaled gradient."""
        if self.steps >= self._next_scaling:
            self.rescale()
            self._next_scaling = self.steps + min(max(2 * self.steps, 4), 100)
        self.steps += 1
        if self._search():
            return True
        self.restart(self.point, forget=True)
        self.rescale()
        return self._search()

    def rescale(self) -> None:
        """The objective must have been evaluated last at the point, unless it is a quadratic."""
        if self.objective.plan.curved or not self._is_scaled:
            self.scales[:] = site_scales(self.objective, self.point, self.gradient)
        self._is_scaled = True

    def _at(self, point: Array) -> tuple[float, Array]:
        energy, gradient = self.objective(point[None])
        return float(energy[0]), gradient[0]

    def _search(self) -> bool:
        """The line search: backtracks to Armijo's condition, and lengthens for Wolfe's."""
        direction = self._hessian.direction(self.gradient)
        if not -math.inf < dot(self.gradient, direction) < 0:
            return False
        length, best, shortened = 1.0, None, False
        for _ in range(MOST_TRIES):
            point = self.point + (direction if length == 1 else length * direction)
            for part in self.objective.coordinates.roots:
                np.maximum(point[part], self.point[part] * SHRINKING, out=point[part])
            energy, gradient = self._at(point)
            move = point - self.point
            before, after = dot(self.gradient, move), dot(gradient, move)
            rise = energy - self.energy
            if abs(rise) <= ROUNDINGS * self.objective.rounding * abs(
                self.energy
            ):  # the slopes still tell
                rise = (before + after) / 2
            if before < 0 and rise <= SUFFICIENT * before and (not best or energy < best[1]):
                best = point, energy, gradient, move, after - before
                if shortened or after >= STILL_STEEP * before:
                    return self._accept(*best)
                length *= 4
            elif best:
                break
            else:
                curvature = rise - before
                length *= min(max(-before / (2 * curvature), 0.1), 0.5) if curvature > 0 else 0.5
                shortened = True
                if not move.any():
                    break
        if best:
            self._at(best[0])  # the curvature is taken where the objective was last
        return bool(best and self._accept(*best))

    def _accept(
        self, point: Array, energy: float, gradient: Array, move: Array, curvature: float
    ) -> bool:
        if curvature > 1e-290:
            self._hessian.learn(move, self.gradient, gradient, curvature)
        self.point, self.energy, self.gradient = point, energy, gradient
        return True
