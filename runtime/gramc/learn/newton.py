"""Checks a maximum by its curvature, and climbs on by Newton's method if it is not yet one.

An exact objective and a trial go in. The trial moves to the top, and its standard errors come out.
Small gains alone prove nothing in a narrow curved valley, or on a saddle.
"""

import numpy as np

from gramc.backend.arrays import Array
from gramc.learn.objective import Evaluation, Likelihood
from gramc.learn.space import Params
from gramc.learn.trials import Trial
from gramc.learn.uncertainty import FLAT, errors_from, observed_information

NEAR = 0.005  # nats: a tenth of a standard error from the top
MOST_STEPS = 200
DAMPINGS = 4.0 ** np.arange(-20, 4)  # Levenberg's, where the complete data have a curvature of 1


def _step(
    likelihood: Likelihood, at: Evaluation, along: Array, curvature: Array
) -> Evaluation | None:
    """With the least damping that gains; or None at the top."""
    values, axes = np.linalg.eigh(curvature)
    along, vector = axes.T @ along, likelihood.space.vector(at.params)
    slopes, bends = along @ likelihood.gradient(at), np.maximum(np.abs(values), FLAT)
    enough = max(NEAR, likelihood.tolerance)
    # Where it bends upwards, it also goes as far as that alone would take to gain a nat.
    slopes += (values < -NEAR) * np.copysign(np.sqrt(2 * bends), slopes)
    for damping in DAMPINGS[bends.min(initial=1) / 16 < DAMPINGS]:
        step = slopes / (bends + damping)
        if not step @ slopes / 2 > enough:
            break
        if (
            found := likelihood.tried(vector + step @ along)
        ) and found.value > at.value + enough / 4:
            return found
    return None


def finished(likelihood: Likelihood, trial: Trial) -> Params:
    """There are no errors, and no check, where there are many entries."""
    for _ in range(MOST_STEPS):
        if likelihood.out_of_time() or not (found := observed_information(likelihood, trial.at)):
            return {}
        if not (higher := _step(likelihood, trial.at, *found)):
            trial.settled = True
            return errors_from(likelihood.space, trial.at.params, *found)
        trial.at, trial.settled = higher, False
    return {}
