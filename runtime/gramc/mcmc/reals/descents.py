"""Many descents side by side: an objective and a start for each of its chains in, their ends out.

They lower −log of the density of a point, which has the Jacobian of its roots and so no minimum
at 0.
"""

from collections import deque

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.reals.objective import Objective

MEMORY = 4  # pairs of L-BFGS
AT_REST = 1e-4  # the fall that a step promises: 0.01 sds from the bottom
STILL_STEEP, SHRINKING = 0.9, 0.1  # Wolfe's constant, and the most that a root does in a step
WIDTH_ROUNDS = 16  # each takes a quarter off the log of a corner's error, or more


def _dots(first: Array, second: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", first, second)[:, None])


class Descents:
    """L-BFGS with one evaluation a step. A chain whose step fails tries a shorter one next."""

    def __init__(self, objective: Objective, beta: float, origin: Array, scales: Array) -> None:
        """`scales` are spreads about `origin`, and give the units."""
        self.objective, self.beta, self._origin, self._scales = objective, beta, origin, scales
        coordinates = objective.coordinates
        self.free = np.isnan(coordinates.pins)
        self._roots = np.flatnonzero(coordinates.is_root & self.free)

    def __call__(self, points: Array) -> tuple[Array, Array]:
        """The energies, and gradients that are 0 where those are infinite."""
        energy, gradient = self.objective(points)
        energy, gradient = self.beta * energy, self.beta * gradient
        if len(self._roots):
            roots = points[:, self._roots]
            energy -= np.log(roots).sum(axis=1)
            gradient[:, self._roots] -= 1 / roots
        lost = ~np.isfinite(energy)
        energy[lost], gradient[lost] = np.inf, 0
        return energy, gradient

    def _curvature(self, points: Array) -> Array:
        """At the points last evaluated."""
        curvature = self.beta * self.objective.curvature()
        curvature[:, self._roots] += points[:, self._roots] ** -2
        return curvature

    def ends(self, points: Array, steps: int) -> Array:
        pairs: deque[tuple[Array, Array, Array]] = deque(maxlen=MEMORY)
        lengths = np.ones((len(points), 1))
        for step in range(steps):
            if (step + 2).bit_count() == 1:
                energy, gradient = self(points)
                # Where the energy is straight, a step may go as far as the origin.
                reach = np.abs(points - self._origin) + self._scales
                bends = self._curvature(points) + np.abs(gradient) / reach
                scales = np.where(bends > 0, 1 / bends, 0)
                gains = np.ones_like(lengths)
                if step < 2 * MEMORY:
                    pairs.clear()
            direction, shares = -gradient, []
            for move, change, weight in reversed(pairs):
                shares.append(weight * _dots(move, direction))
                direction -= shares[-1] * change
            direction *= gains * scales
            for (move, change, weight), share in zip(pairs, reversed(shares), strict=True):
                direction += (share - weight * _dots(change, direction)) * move
            direction *= lengths
            falls = -_dots(gradient, direction)
            direction[~np.isfinite(falls[:, 0])] = 0
            if step > 2 and not (falls > AT_REST).any():
                break
            trial = points + direction
            if len(self._roots):
                least = SHRINKING * points[:, self._roots]
                trial[:, self._roots] = np.maximum(trial[:, self._roots], least)
            lower, slopes = self(trial)
            taken = lower < energy
            trial[~taken], slopes[~taken] = points[~taken], gradient[~taken]
            move, change = trial - points, slopes - gradient
            bend = _dots(move, change)
            bent = bend > (1 - STILL_STEEP) * falls * lengths
            secants = bend / _dots(change, scales * change)
            gains = np.where(bent, secants, np.where(taken[:, None], 4 * gains, gains))
            pairs.append((move, change, np.where(bent, 1 / bend, 0)))
            lengths = np.where(taken[:, None], np.minimum(2 * lengths, 1), lengths / 4)
            points, energy, gradient = trial, np.minimum(lower, energy), slopes
        return points

    def widths(self, points: Array, random: np.random.Generator) -> Array:
        """The spread of each site about a minimum, with the others held.

        At a corner or a flat bottom the curvature says nothing, and secants take its place. Coupled
        sites can double a secant, so one counts only where it is over four times the curvature.
        """
        self(points)
        curvature = self._curvature(points)
        widths = np.where(curvature > 0, curvature**-0.5, self._scales)
        for _ in range(WIDTH_ROUNDS):
            away = widths * random.choice([-1, 1], points.shape) * self.free
            away[:, self._roots] /= 2  # a root is at least its width from 0
            secants = (self(points + away)[1] - self(points - away)[1]) / (2 * away)
            bends = np.fmax(curvature, np.nan_to_num(secants, posinf=0) / 4)
            factors = np.where(bends > 0, (bends * widths**2) ** -0.25, 1)
            widths *= factors
            if np.abs(factors - 1).max() < 0.05:
                break
        return widths
