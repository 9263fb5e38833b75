"""Preconditioned L-BFGS on exact gradients: an objective and a start in, each step's result out."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from gramc.backend.arrays import Array
from gramc.learn.objective import Evaluation, Likelihood, Whitening

NUMBERS_KEPT, FEWEST_PAIRS, MOST_PAIRS = 2**25, 5, 40  # half a gigabyte, where that allows
SUFFICIENT = 1e-4  # Armijo's share of the gain that the slope promises
MOST_TRIES = 25
LONGEST_LOG_STEP = 10.0  # past this, an exponential is no longer like the parabola that foretold it

Pairs = deque[tuple[Array, Array, float]]  # a step, the fall of the gradient, and their product


def _direction(gradient: Array, pairs: Pairs, whitening: Whitening, scale: float) -> Array:
    """The two-loop recursion."""
    rest, shares = gradient.copy(), []
    for step, fall, product in reversed(pairs):
        shares.append(step @ rest / product)
        rest -= shares[-1] * fall
    direction = scale * whitening.solve(rest)
    for (step, fall, product), share in zip(pairs, reversed(shares), strict=True):
        direction += (share - fall @ direction / product) * step
    return direction


def _searched(
    likelihood: Likelihood, at: Evaluation, vector: Array, step: Array, slope: float
) -> tuple[Evaluation, Array] | None:
    for _ in range(MOST_TRIES):
        if not slope > likelihood.tolerance / 1000:
            break
        found = likelihood.tried(vector + step)
        if found and found.value - at.value > SUFFICIENT * slope:
            return found, step
        top = slope / (2 * (slope - found.value + at.value)) if found else 0.25  # of a parabola
        step, slope = step * max(top, 0.1), slope * max(top, 0.1)
    return None


def lbfgs_steps(likelihood: Likelihood, at: Evaluation) -> Iterator[Evaluation]:
    """It ends where not even the preconditioned gradient leads higher."""
    space, scale = likelihood.space, 1.0
    pairs = Pairs(maxlen=min(max(NUMBERS_KEPT // space.size, FEWEST_PAIRS), MOST_PAIRS))
    logs = space.where(lambda role: role.constraint).places_in(space)
    vector, gradient = space.vector(at.params), likelihood.gradient(at)
    whitening = likelihood.whitening(at)
    while True:
        step = _direction(gradient, pairs, whitening, scale)
        step /= max(1, np.abs(step[logs]).max(initial=0) / LONGEST_LOG_STEP)
        if not (found := _searched(likelihood, at, vector, step, float(gradient @ step))):
            if not pairs:
                return
            pairs.clear()
            continue
        (at, step), before = found, gradient
        vector, gradient = vector + step, likelihood.gradient(at)
        whitening, fall = likelihood.whitening(at), before - gradient
        if (product := float(step @ fall)) > 0:
            pairs.append((step, fall, product))
            scale = product / float(fall @ whitening.solve(fall))
        else:  # it is convex along that line, as near a saddle
            scale *= 2
            pairs.clear()
        yield at
