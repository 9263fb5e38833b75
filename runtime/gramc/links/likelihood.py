"""The M step: the params under which given groupings have the lowest exact energy."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter

import numpy as np

from gramc.backend.arrays import Array
from gramc.links.binding import Binding
from gramc.links.curves import Curves
from gramc.links.law import Law
from gramc.links.scene import Scene
from gramc.links.scorer import Scorer, accurate_scorer
from gramc.links.unknowns import Unknowns
from gramc_compiler.errors import SourceError

_NUDGE = 2e-3
_CAUTIOUS_STEP, _LONGEST_STEP = 0.3, 1.5
_RIDGE = 0.01  # so that a param on which nothing depends keeps its value


@dataclass(frozen=True)
class Example:
    """One scene with one grouping, to be fitted."""

    setting: int  # which of the bindings gives its other params
    scene: Scene
    curves: Curves
    weight: float = 1.0


class _Pool:
    """The examples of one setting, as one scene. A curve that several of them have counts once."""

    def __init__(self, examples: Sequence[Example]) -> None:
        self.children = [len(each.curves) for each in examples]
        scene = Scene.joined([each.scene.reordered(each.curves.dots) for each in examples])
        bounds = np.cumsum(np.concatenate([[0], *(each.curves.lengths for each in examples)]))
        shares = np.array([each.weight for each in examples])
        weights, firsts = np.repeat(shares, self.children), dict[bytes, int]()
        for number in np.flatnonzero(weights < 1).tolist():  # those of scenes drawn several times
            own = slice(bounds[number], bounds[number + 1])
            first = firsts.setdefault(
                scene.points[own].tobytes() + scene.uniform[own].tobytes(), number
            )
            if first != number:
                weights[first], weights[number] = weights[first] + weights[number], 0
        self.scene, self.curves = scene, Curves(np.arange(len(scene)), bounds).chosen(weights > 0)
        self.weights = np.append(np.repeat(weights[weights > 0], self.curves.lengths), shares)

    def rows(self, scorer: Scorer) -> Array:
        """What each dot adds to the energy of those before it, and what each root adds."""
        running, firsts = scorer.running(self.scene, self.curves), self.curves.bounds[:-1]
        added = running.copy()
        with np.errstate(invalid="ignore"):
            added[1:] -= running[:-1]
        added[firsts] = running[firsts]
        return np.append(added, list(map(scorer.law.order_energy, self.children)))


class DotLikelihood:
    """The examples' likelihood. `settings` differ in dimensions, or in params not fitted."""

    def __init__(self, unknowns: Unknowns, settings: Sequence[Binding]) -> None:
        self.unknowns, self.settings = unknowns, settings

    def _laws(self, point: Array, near: Sequence[Scorer] = ()) -> list[Law]:
        fitted = self.unknowns.at(point)
        return [
            Law(each.visual, each.params | fitted, each.dimensions, near[n].law if near else None)
            for n, each in enumerate(self.settings)
        ]

    def scorers(self, point: Array, most_effort: float = math.inf) -> list[Scorer]:
        return [accurate_scorer(law, most_effort) for law in self._laws(point)]

    def _rows(self, point: Array, near: Sequence[Scorer], pools: dict[int, _Pool]) -> Array:
        try:
            laws = self._laws(point, near)
        except SourceError:
            return np.array(np.inf)
        rows = [pool.rows(Scorer(laws[n], near[n].level)) for n, pool in pools.items()]
        whole = np.concatenate(rows)
        return np.where(np.isnan(whole), np.inf, whole)

    def improve(
        self,
        point: Array,
        near: Sequence[Scorer],
        examples: Sequence[Example],
        low: Array,
        high: Array,
    ) -> tuple[Array, Array]:
        """One step of Newton's kind, within bounds. Also gives the information matrix.

        The curvature along each axis is measured. How the axes interact is taken from the
        products of the dots' own gradients, which needs no further pass over the data.
        """
        settings = sorted({each.setting for each in examples})
        pools = {n: _Pool([each for each in examples if each.setting == n]) for n in settings}
        weights = np.concatenate([pool.weights for pool in pools.values()])

        def rows(at: Array) -> Array:
            return np.broadcast_to(self._rows(at, near, pools), len(weights))

        here = rows(point)
        slopes, bends = np.zeros((len(point), len(weights))), np.zeros(len(point))
        for axis, nudge in enumerate(_NUDGE * np.eye(len(point))):
            above, below = rows(point + nudge), rows(point - nudge)
            # At the edge of what is allowed, the side that is left gives the slope.
            sides = [
                (side - here) * sign
                for side, sign in ((above, 1), (below, -1))
                if side.sum() < np.inf
            ]
            if sides:
                slopes[axis] = np.mean(sides, axis=0) / _NUDGE
                bends[axis] = weights @ (sides[0] - sides[-1]) / _NUDGE**2
        gradient, information = slopes @ weights, (slopes * weights) @ slopes.T
        own = np.maximum(information.diagonal(), 1e-12)
        # Near an inflection the measured curvature would send a step far past the minimum.
        measured = np.maximum(bends, np.minimum(own, np.abs(gradient) / _CAUTIOUS_STEP))
        information = information * np.sqrt(np.outer(measured / own, measured / own))
        np.fill_diagonal(information, measured)
        free = np.where(gradient > 0, point > low, point < high)
        curvatures = information.diagonal() * (1 + 1e-3) + _RIDGE
        damped = information + np.diag(curvatures - information.diagonal())
        joint = np.zeros(len(point))
        joint[free] = -np.linalg.solve(damped[np.ix_(free, free)], gradient[free])

        def trial(step: Array) -> tuple[float, Array]:
            step = np.clip(step, -_LONGEST_STEP, _LONGEST_STEP)
            tried = np.clip(point + step, low, high)
            return float(weights @ rows(tried)), tried

        # Where the dots are all alike their gradients say nothing of how the axes interact,
        # and only a step along each axis by itself goes downhill.
        energy, apart = float(weights @ here), -gradient / curvatures
        lowest, best = min(map(trial, (joint, apart)), key=itemgetter(0))
        if lowest < energy:
            return min((lowest, best), trial(3 * (best - point)), key=itemgetter(0))[1], information
        for factor in (0.3, 0.1, 0.01):
            lowest, best = trial(factor * np.clip(apart, -_LONGEST_STEP, _LONGEST_STEP))
            if lowest < energy:
                return best, information
        return point, information
