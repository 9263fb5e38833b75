"""From the free numbers of a sketch to the params whose law comes nearest, by least squares.

Each number is taken on the scale where its error is about normal, and weighed by that error.
"""

import math
from collections.abc import Sequence

import numpy as np

from gramc.backend.arrays import Array
from gramc.learn.ascent import Curvature, Summit, newton_ascent
from gramc.links.binding import Binding
from gramc.links.law import Law
from gramc.links.scorer import Scorer, accurate_scorer
from gramc.links.thick.grammar import tubes_of
from gramc.links.thick.sketch import Freedom
from gramc.links.thick.summary import KindSummary
from gramc.links.thick.tubes import Tubes
from gramc.links.unknowns import Unknowns
from gramc_compiler.errors import GramError

_NUDGE = 0.02
_STEP_ERROR = 0.1  # in its logarithm: a step is the best of lengths that are √2 apart
_TOLERANCE, _MOST_STEPS, _REACH = 0.02, 30, 4.0
_MOST_EFFORT = 3e4  # of a scorer, which has a hundred turns to score


def numbers_of(tubes: Tubes) -> Array:
    """[width, density, unevenness, step, bend, go, curves, strays; kind]."""
    strays = np.full(len(tubes.go), tubes.stray + 1e-300)
    plain = tubes.width, tubes.count / tubes.step, tubes.shape**-0.5, tubes.step, tubes.bend
    odds = tubes.go / (1 - tubes.go), tubes.chances / tubes.finish + 1e-300, strays / tubes.finish
    return np.log([*plain, *odds])


def weights_of(tubes: Tubes, found: Sequence[KindSummary], strays: float) -> Array:
    """One over the standard error of each of those numbers."""
    across, weights = tubes.dimensions - 1, []
    for own, count, shape in zip(found, tubes.count, tubes.shape, strict=True):
        dots, decided = own.dots.sum(), (1 - own.stiffness * own.turn_variances).sum()
        excess = count / (count + shape)  # the share of a count's variance that is not Poisson's
        plain = 2 * across * dots, dots * (1 - excess), 2 * len(own.dots) * excess**2
        weights.append([*plain, _STEP_ERROR**-2, across * decided, own.curves, own.curves, strays])
    return np.asarray(np.sqrt(np.transpose(weights) + 1))


class Matcher:
    """The numbers that a grammar's fitted params give."""

    def __init__(self, binding: Binding, unknowns: Unknowns) -> None:
        self.binding, self.unknowns = binding, unknowns

    def _law(self, point: Array, near: Law | None = None) -> Law:
        params = self.binding.params | self.unknowns.at(point)
        return Law(self.binding.visual, params, self.binding.dimensions, near)

    def scorer(self, point: Array) -> Scorer:
        return accurate_scorer(self._law(point), _MOST_EFFORT)

    def slopes(self, point: Array, scorer: Scorer) -> Array:
        """[axis, number, kind]."""
        here = numbers_of(tubes_of(scorer))
        nudged = (self._law(point + each, scorer.law) for each in _NUDGE * np.eye(len(point)))
        there = (numbers_of(tubes_of(Scorer(law, scorer.level))) for law in nudged)
        return np.array([(each - here) / _NUDGE for each in there])

    def freedom(self, point: Array, scorer: Scorer, narrowest: float) -> Freedom:
        moves = np.abs(slopes := self.slopes(point, scorer)) > 0.1
        width, density, uneven, _, bend = moves.max(axis=0)[:5]
        # A step may be tried longer only if some param scales it, and does not just skew it.
        step = (np.abs(slopes[:, 3]) * (self.unknowns.powers != 0)[:, None] > 0.1).any(axis=0)
        return Freedom(width, density, uneven, step, bend, narrowest)

    def nearest(self, start: Array, target: Tubes, weights: Array) -> Summit:
        wanted, unknowns = numbers_of(target), self.unknowns
        latest: list[Scorer] = []

        def misfits(scorer: Scorer) -> Array:
            return np.asarray(weights * (numbers_of(tubes_of(scorer)) - wanted)).reshape(-1)

        def value(point: Array) -> float:
            try:
                latest[:] = [self.scorer(point)]
                both = np.append(misfits(latest[0]), unknowns.misfits(point, start))
            except GramError:
                return -math.inf
            return -float(both @ both) / 2

        def curvature(point: Array) -> Curvature:
            slopes = (self.slopes(point, latest[0]) * weights).reshape(len(point), -1)
            return unknowns.with_priors(
                point, start, -slopes @ misfits(latest[0]), slopes @ slopes.T
            )

        return newton_ascent(value, curvature, start, _TOLERANCE, _MOST_STEPS, _REACH)
