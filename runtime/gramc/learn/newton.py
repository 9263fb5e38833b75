"""Checks a maximum by its curvature, and climbs on by Newton's method if it is not yet one.

An exact objective and a trial go in. The trial moves to the top, and its standard errors come out.
Small gains alone prove nothing in a narrow curved valley, or on a saddle.
"""

import math

from gramc.backend.arrays import Array
from gramc.learn.ascent import Curvature, newton_ascent
from gramc.learn.objective import Likelihood
from gramc.learn.space import Params
from gramc.learn.trials import Trial
from gramc.learn.uncertainty import errors_from, observed_information

NEAR = 0.005  # nats: a tenth of a standard error from the top
MOST_STEPS = 200


def finished(likelihood: Likelihood, trial: Trial) -> Params:
    """There are no errors, and no check, where there are many entries."""
    start, latest = likelihood.space.vector(trial.at.params), trial.at

    def value(vector: Array) -> float:
        nonlocal latest
        found = trial.at if vector is start else likelihood.tried(vector)
        latest = found or latest
        return found.value if found else -math.inf

    def curvature(vector: Array) -> Curvature | None:
        trial.at, trial.settled = latest, trial.settled and vector is start
        return None if likelihood.out_of_time() else observed_information(likelihood, latest)

    top = newton_ascent(value, curvature, start, max(NEAR, likelihood.tolerance), MOST_STEPS)
    trial.settled |= top.settled
    return errors_from(likelihood.space, trial.at.params, top.curvature) if top.curvature else {}
