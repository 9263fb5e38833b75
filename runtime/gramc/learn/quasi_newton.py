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
    then runs on their inner products, and reads each matrix just twice. It works in place, since
    fresh memory for a long vector costs more than the arithmetic on it."""

    def __init__(self, size: int) -> None:
        most = min(max(NUMBERS_KEPT // size, FEWEST_PAIRS), MOST_PAIRS)
        # They only steer, so where they are large, half the digits halve the time.
        self._kind: Any = np.float64 if most == MOST_PAIRS else np.float32
        self._steps, self._falls = np.empty((2, most, size), self._kind)
        self.gradient, self.spare, self._step = np.zeros((3, size), self._kind)
        self._products = np.zeros((most, most))  # of each step with each fall that is no older
        self.order = deque[int](maxlen=most)  # of the rows, the oldest first
        self._scale = 1.0

    def add(self, step: Array, whitening: Whitening) -> None:
        """`spare` holds the gradient after it."""
        fall = np.subtract(self.gradient, self.spare, out=self.gradient)
        self.gradient, self.spare = self.spare, fall
        if not (product := float(step @ fall)) > 0:  # it is convex there, as near a saddle
            self._scale *= 2
            self.order.clear()
            return
        row = self.order[0] if len(self.order) == self.order.maxlen else len(self.order)
        self.order.append(row)
        self._steps[row], self._falls[row], kept = step, fall, len(self.order)
        self._products[:kept, row] = self._steps[:kept] @ fall
        self._scale = product / float(self._falls[row] @ whitening.solve(fall, out=fall))

    def direction(self, whitening: Whitening) -> Array:
        kept, step, spare = len(self.order), self._step, self.spare
        steps, falls, products = (
            self._steps[:kept],
            self._falls[:kept],
            self._products[:kept, :kept],
        )
        shares, moves, along = np.zeros(kept), np.zeros(kept), steps @ self.gradient
        for row in reversed(self.order):
            shares[row] = (along[row] - products[row] @ shares) / products[row, row]
        np.subtract(self.gradient, np.dot(shares.astype(self._kind), falls, out=spare), out=step)
        whitening.solve(step, out=step)
        step *= self._scale
        along = falls @ step
        for row in self.order:
            moves[row] = shares[row] - (along[row] + moves @ products[:, row]) / products[row, row]
        step += np.dot(moves.astype(self._kind), steps, out=spare)
        return np.asarray(step)


def _shortening(slope: float, gain: float, last: float) -> float:
    """To the top of a parabola, or to where the tangents at both ends meet if that is nearer. Far
    off, a log likelihood falls in a straight line, and parabolas would shorten a step slowly."""
    top = max(slope / (2 * (slope - gain)), 0.1)
    return min(top, (gain - last) / (slope - last)) if last < gain else top


def _searched(
    likelihood: Likelihood, at: Evaluation, vector: Array, step: Array, history: History
) -> tuple[Evaluation, Array] | None:
    """It shortens `step` in place, and leaves the gradient at its end in `history.spare`."""
    for _ in range(MOST_TRIES):
        if not (slope := float(history.gradient @ step)) > likelihood.tolerance / 1000:
            break
        if not (found := likelihood.tried(moved := vector + step)):
            step /= 4
            continue
        gradient = likelihood.gradient(found, out=history.spare)
        if (gain := found.value - at.value) > SUFFICIENT * slope:
            return found, moved
        step *= _shortening(slope, gain, float(gradient @ step))
    return None


def lbfgs_steps(likelihood: Likelihood, at: Evaluation) -> Iterator[Evaluation]:
    """It ends where not even the preconditioned gradient leads higher."""
    space, history = likelihood.space, History(likelihood.space.size)
    logs = space.where(lambda role: role.constraint).places_in(space)
    vector, whitening = space.vector(at.params), likelihood.whitening(at)
    likelihood.gradient(at, out=history.gradient)
    while True:
        step = history.direction(whitening)
        if (longest := np.abs(step[logs]).max(initial=0)) > LONGEST_LOG_STEP:
            step *= LONGEST_LOG_STEP / longest
        if not (found := _searched(likelihood, at, vector, step, history)):
            if not history.order:
                return
            history.order.clear()
            continue
        at, vector = found
        history.add(step, whitening := likelihood.whitening(at))
        yield at
