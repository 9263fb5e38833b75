"""Preconditioned L-BFGS on exact gradients: an objective and a start in, each step's result out."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.learn.objective import Evaluation, Likelihood
from gramc.learn.whitening import Whitening

NUMBERS_KEPT, FEWEST_PAIRS, MOST_PAIRS = 2**20, 6, 40  # so that they stay in the cache
SUFFICIENT = 1e-4  # Armijo's share of the gain that the slope promises
MOST_TRIES = 25
LONGEST_LOG_STEP = 10.0  # past this, an exponential is no longer like the parabola that foretold it


class History:
    """The latest steps and falls of the gradient, as rows of two matrices. The two-loop recursion
    then runs on their inner products, and reads each matrix just twice."""

    def __init__(self, size: int) -> None:
        most = min(max(NUMBERS_KEPT // size, FEWEST_PAIRS), MOST_PAIRS)
        # They only steer, so where they are large, half the digits halve the time.
        self._kind: Any = np.float64 if most == MOST_PAIRS else np.float32
        self._steps, self._falls = np.empty((2, most, size), self._kind)
        self._products = np.zeros((most, most))  # of each step with each fall that is no older
        self.order = deque[int](maxlen=most)  # of the rows, the oldest first

    def add(self, step: Array, fall: Array) -> None:
        row = self.order[0] if len(self.order) == self.order.maxlen else len(self.order)
        self.order.append(row)
        self._steps[row], self._falls[row], kept = step, fall, len(self.order)
        self._products[:kept, row] = self._steps[:kept] @ self._falls[row]

    def direction(self, gradient: Array, whitening: Whitening, scale: float) -> Array:
        kept = len(self.order)
        if not kept:
            return scale * whitening.solve(gradient)
        steps, falls, products = (
            self._steps[:kept],
            self._falls[:kept],
            self._products[:kept, :kept],
        )
        rest: Array = gradient.astype(self._kind)
        shares, moves, along = np.zeros(kept), np.zeros(kept), steps @ rest
        for row in reversed(self.order):
            shares[row] = (along[row] - products[row] @ shares) / products[row, row]
        rest -= shares.astype(self._kind) @ falls
        rest = whitening.solve(rest).astype(self._kind, copy=False)
        rest *= scale
        along = falls @ rest
        for row in self.order:
            moves[row] = shares[row] - (along[row] + moves @ products[:, row]) / products[row, row]
        return np.asarray(rest + moves.astype(self._kind) @ steps, np.float64)


def _searched(
    likelihood: Likelihood, at: Evaluation, vector: Array, step: Array, slope: float
) -> tuple[Evaluation, Array, Array] | None:
    for _ in range(MOST_TRIES):
        if not slope > likelihood.tolerance / 1000:
            break
        found = likelihood.tried(moved := vector + step)
        if found and found.value - at.value > SUFFICIENT * slope:
            return found, step, moved
        top = slope / (2 * (slope - found.value + at.value)) if found else 0.25  # of a parabola
        step, slope = step * max(top, 0.1), slope * max(top, 0.1)
    return None


def lbfgs_steps(likelihood: Likelihood, at: Evaluation) -> Iterator[Evaluation]:
    """It ends where not even the preconditioned gradient leads higher."""
    space, scale = likelihood.space, 1.0
    history = History(space.size)
    logs = space.where(lambda role: role.constraint).places_in(space)
    vector, gradient = space.vector(at.params), likelihood.gradient(at)
    whitening = likelihood.whitening(at)
    while True:
        step = history.direction(gradient, whitening, scale)
        if (longest := np.abs(step[logs]).max(initial=0)) > LONGEST_LOG_STEP:
            step *= LONGEST_LOG_STEP / longest
        if not (found := _searched(likelihood, at, vector, step, float(gradient @ step))):
            if not history.order:
                return
            history.order.clear()
            continue
        (at, step, vector), before = found, gradient
        gradient = likelihood.gradient(at)
        whitening, fall = likelihood.whitening(at), np.subtract(before, gradient, out=before)
        if (product := float(step @ fall)) > 0:
            history.add(step, fall)
            scale = product / whitening.squared_length(fall)
        else:  # it is convex along that line, as near a saddle
            scale *= 2
            history.order.clear()
        yield at
