"""The EM algorithm on exact expectations, accelerated by squared extrapolation (SQUAREM).

An objective and a start go in, and a maximum comes out. Rows of probabilities that leave the
prior's Z alone take Baum-Welch steps. Other weights are held.
"""

import math
from collections.abc import Iterator

import numpy as np

from gramc.learn.maximise import best_rows, maximise
from gramc.learn.objective import Evaluation, Likelihood
from gramc.learn.space import Params

GROWTH = 4.0  # of the longest leap, each time that it was too short


def has_closed_steps(likelihood: Likelihood) -> bool:
    """Whether EM moves every param."""
    return likelihood.normalised and not any(r.prior for r in likelihood.weights.roles.values())


def m_step(likelihood: Likelihood, at: Evaluation) -> Params:
    params = maximise(at.statistics, at.params, likelihood.space)
    for name in likelihood.weights.roles if has_closed_steps(likelihood) else ():
        params[name] = best_rows(np.maximum(at.posterior[name] * params[name], 0), params[name])
    return params


def em_cycles(likelihood: Likelihood, at: Evaluation) -> Iterator[Evaluation]:
    """Each is two steps, or a leap along the parabola through them if that gains more."""
    space, longest = likelihood.space, GROWTH
    while True:
        first = likelihood.at(m_step(likelihood, at))
        second = m_step(likelihood, first)
        start, middle, end = map(space.vector, (at.params, first.params, second))
        move, bend = middle - start, end - 2 * middle + start
        scales = likelihood.whitening(first).lengths()
        sizes = [float(np.linalg.norm(each / scales)) for each in (move, bend)]
        length = min(sizes[0] / sizes[1], longest) if 0 < sizes[1] < math.inf else 1.0
        leapt = (
            likelihood.tried(start + 2 * length * move + length**2 * bend) if length > 1 else None
        )
        if leapt and leapt.value > first.value:
            at, longest = leapt, longest * (GROWTH if length == longest else 1)
        else:
            at, longest = likelihood.at(second), max(GROWTH, longest / GROWTH)
        yield at
