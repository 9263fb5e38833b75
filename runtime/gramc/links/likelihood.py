"""The M step: the params under which given groupings have the lowest exact energy."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from gramc.backend.arrays import Array
from gramc.learn.ascent import Curvature, newton_ascent
from gramc.links.binding import Binding
from gramc.links.curves import Curves
from gramc.links.law import Law
from gramc.links.scene import Scene
from gramc.links.scorer import Scorer, accurate_scorer
from gramc.links.unknowns import Unknowns
from gramc_compiler.errors import SourceError

_NUDGE = 2e-3
_LONGEST_STEP = 1.5
TOLERANCE = 5e-4  # nats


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
        start: Array,
        near: Sequence[Scorer],
        examples: Sequence[Example],
        bounds: tuple[Array, Array],
    ) -> tuple[Array, Curvature]:
        """The point after one step of Newton's method, and the curvature before it."""
        settings = sorted({each.setting for each in examples})
        pools = {n: _Pool([each for each in examples if each.setting == n]) for n in settings}
        weights = np.concatenate([pool.weights for pool in pools.values()])

        def rows(at: Array) -> Array:
            return np.broadcast_to(self._rows(at, near, pools), len(weights))

        def value(at: Array) -> float:
            misfits = self.unknowns.misfits(at, start)
            return -float(weights @ (here if at is point else rows(at)) + misfits @ misfits / 2)

        here = rows(point)
        local = self.unknowns.with_priors(point, start, *_differences(rows, point, here, weights))
        summit = newton_ascent(value, lambda _: local, point, TOLERANCE, 1, _LONGEST_STEP, bounds)
        return summit.vector, local


def _differences(
    rows: Callable[[Array], Array], point: Array, here: Array, weights: Array
) -> tuple[Array, Array]:
    """The log likelihood's gradient and information.

    The curvature along each axis is measured. How the axes interact is taken from the products of
    the dots' own gradients, which needs no further pass over the data.
    """
    slopes, bends = np.zeros((len(point), len(weights))), np.zeros(len(point))
    for axis, nudge in enumerate(_NUDGE * np.eye(len(point))):
        above, below = rows(point + nudge), rows(point - nudge)
        # At the edge of what is allowed, the side that is left gives the slope.
        sides = [
            (side - here) * sign for side, sign in ((above, 1), (below, -1)) if side.sum() < np.inf
        ]
        if sides:
            slopes[axis] = np.mean(sides, axis=0) / _NUDGE
            bends[axis] = weights @ (sides[0] - sides[-1]) / _NUDGE**2
    gradient, products = slopes @ weights, (slopes * weights) @ slopes.T
    own = np.maximum(products.diagonal(), 1e-12)
    # Near an inflection the measured curvature would send a step far past the minimum.
    measured = np.maximum(bends, np.minimum(own, np.abs(gradient) / _LONGEST_STEP))
    # What all dots share is the gradient itself, and says nothing of how the axes interact.
    products -= np.outer(gradient, gradient) / weights.sum()
    information = products * np.sqrt(np.outer(measured / own, measured / own))
    np.fill_diagonal(information, measured)
    return -gradient, information
