"""The inequalities of a primal-dual interior-point method, with nonnegative fields among them.

In come the excesses, which must end below 0. Each has a slack, which stays above 0 and comes to
equal minus the excess, and a multiplier. Out come their parts of Newton's equations, and of the
merit function that a step must lower.
"""

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.reals.hessian import Hessian
from gramc.optimise.lbfgs import dot

TO_BOUNDARY = 0.995  # the share of the way to 0 that one step may go


def longest_step(values: Array, changes: Array) -> float:
    """Up to 1, so that the values stay above 0."""
    return TO_BOUNDARY / max(TO_BOUNDARY, float((-changes / values).max(initial=0)))


class Barrier:
    """It is `weight` times the sum of s / reach − log s over the slacks s. The first part keeps a
    site that nothing else holds from being driven off without end."""

    def __init__(self, hessian: Hessian, bounded: Array, live: Array, reaches: Array) -> None:
        """`bounded` numbers the nonnegative sites, and `live` says which excesses can change."""
        self._hessian, self._bounded, self._live = hessian, bounded, live
        self.reaches, self.weight, self._margins = reaches, 0.0, np.zeros(len(reaches))
        self.slacks = self.multipliers = self._residuals = np.zeros(0)
        self._slack_changes = self._multiplier_changes = self._penalties = np.zeros(0)

    def excesses(self, values: Array) -> Array:
        """Where the objective was last evaluated, which is at those values."""
        return np.concatenate([-values[self._bounded], self._hessian.excesses()[self._live]])

    def begin(self, excesses: Array, level: float, weight: float) -> None:
        self.slacks = np.maximum(np.abs(excesses), level * self.reaches)
        self.slacks[: len(self._bounded)] = -excesses[: len(self._bounded)]
        self.reaches = np.maximum(self.reaches, self.slacks)
        self.weight, self.multipliers = weight, weight / self.slacks

    def tighten(self, excesses: Array) -> None:
        """Aims further inside, where rounding keeps leaving excesses just above 0."""
        own = slice(len(self._bounded), None)
        self._margins[own] += (excesses / self.reaches).max() * self.reaches[own]

    def _parted(self, values: Array) -> tuple[Array, Array]:
        """One for each inequality, as one for each site and one for each excess."""
        on_sites = np.zeros(self._hessian.objective.coordinates.size)
        on_excesses = np.zeros(len(self._live))
        on_sites[self._bounded], on_excesses[self._live] = np.split(values, [len(self._bounded)])
        return on_sites, on_excesses

    def assemble(self) -> None:
        diagonal, weights = self._parted(self.multipliers / self.slacks)
        self._hessian.assemble(self._parted(self.multipliers)[1], weights, diagonal)

    def _push(self, slacks: Array) -> Array:
        return np.asarray(self.weight * (1 / slacks - 1 / self.reaches))

    def slopes(self, excesses: Array) -> Array:
        """What it adds to the gradient in Newton's equations."""
        self._residuals = excesses + self._margins + self.slacks
        pushes = self._push(self.slacks) + self.multipliers / self.slacks * self._residuals
        on_sites, on_excesses = self._parted(pushes)
        return self._hessian.excess_slopes(on_excesses) - on_sites

    def follow(self, step: Array) -> float:
        """Works out its own changes along a step of the fields. Gives the longest share of it."""
        changes = -step[self._bounded], self._hessian.excess_changes(step)[self._live]
        self._slack_changes = -self._residuals - np.concatenate(changes)
        pull = self.multipliers / self.slacks * self._slack_changes
        self._multiplier_changes = self.weight / self.slacks - self.multipliers - pull
        # With these on the residuals, Newton's step leads downhill.
        self._penalties = 2 * np.abs(self._push(self.slacks) - pull)
        return longest_step(self.slacks, self._slack_changes)

    def slope(self, length: float) -> float:
        """Of its part of the merit, at a share of the step."""
        pushes = self._push(self.slacks + length * self._slack_changes)
        return -dot(pushes, self._slack_changes) - dot(self._penalties, np.abs(self._residuals))

    def rise(self, length: float, excesses: Array) -> float:
        """Of its part of the merit, from the start of the step."""
        changes = length * self._slack_changes
        barrier = (changes / self.reaches - np.log1p(changes / self.slacks)).sum()
        residuals = np.abs(excesses + self._margins + self.slacks + changes)
        residuals -= np.abs(self._residuals)
        return float(self.weight * barrier + dot(self._penalties, residuals))

    def rounding(self, share: float) -> float:
        """Of `rise`, where rounding moves the fields by a share of their sizes."""
        return share * dot(self._penalties, self.reaches)

    def advance(self, length: float, values: Array) -> float:
        """Gives the largest change of a slack along the whole step, as a share of that slack."""
        strain = float((np.abs(self._slack_changes) / self.slacks).max(initial=0))
        own = longest_step(self.multipliers, self._multiplier_changes)
        self.slacks = self.slacks + length * self._slack_changes
        self.slacks[: len(self._bounded)] = values[self._bounded]
        self.multipliers = self.multipliers + own * self._multiplier_changes
        return strain
