"""One accelerated proximal gradient step on square roots, under a diagonal metric.

In comes a subset's slope. Out comes a point that is lower on a parabola for the data plus the
prior itself, and is then carried on by Nesterov's momentum.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.kernels import Kernel
from gramc.backend.memory import aligned
from gramc.backend.pieces import in_pieces
from gramc.backend.simd.functions import maximum, minimum, sqrt
from gramc.backend.simd.memory import load, store
from gramc.backend.simd.vector import LANES, cast, total, where
from gramc.graph.reals.layout import whole_vectors
from gramc.graph.reals.objective import Objective

LARGEST_FACTOR = 2  # by which a root changes in a step, so that none reaches 0
# Steps on the prior, for each unit of the root of its condition number; and the most of them.
PRIOR_STEPS, MOST_PRIOR_STEPS = 1.5, 8


class Sites(NamedTuple):
    """What is kept for each site. The data's slopes are by the field, since those by its root go
    stale as the root moves. A `weight` is the field times its curvature, as ML-EM's sensitivity is.
    """

    moved: Array  # it lies in the prior's rows, and so lasts for one step
    roots: Array
    unhurried: Array  # the last step's end, before momentum
    descended: Array  # the last step on the prior, which `moved` runs ahead of
    prior: Array  # the prior's slope by the root
    mean_slope: Array  # of the subsets, times their number
    weight: Array
    least_weight: Array
    momentum: Array
    pull: Array
    curvature: Array
    stiffness: Array


class ProximalSteps:
    def __init__(self, prior: Objective, point: Array) -> None:
        self._prior, self.size = prior, len(point)
        room, kinds = whole_vectors(self.size), [np.float64] * 4 + [np.float32] * 7
        moved = prior.values[0, prior.layout.margin :][:room]
        self._padded = Sites(moved, *(aligned((room,), kind) for kind in kinds))
        self.sites = Sites(*(each[: self.size] for each in self._padded))
        self.restart(point)

    def restart(self, point: Array) -> None:
        self.sites.roots[:] = self.sites.unhurried[:] = point

    def step(self, slope: Array, stored: Array, count: int, pace: float, floor: float) -> None:
        """`slope` is that of one of `count` subsets, and `stored` what it was in `mean_slope`.
        Both are padded to whole vectors. The momentum is scaled by `pace`."""
        sites, prior = self.sites, self._prior
        self.for_sites(_begin)
        if prior.terms:
            prior(prior.value("the point"), sites.prior[None], summed=False)
            in_pieces(
                np.copyto, prior.threads, sites.stiffness, prior.curvature(over_slopes=True)[0]
            )
        else:
            sites.stiffness.fill(0)
        sums = self.for_sites(lambda *own: _set_parabola(*own, float(count)), slope, stored)
        weighed, whole = map(sum, zip(*sums, strict=True))
        steps = PRIOR_STEPS * weighed / whole if whole else 1
        for number in range(
            round(min(steps, MOST_PRIOR_STEPS)) if steps > 1 and prior.terms else 1
        ):
            if number:
                prior(prior.value("the point"), sites.prior[None], summed=False)
            self.for_sites(_descend)
            prior.coordinates.with_pins(sites.moved)
        self.for_sites(lambda own: _extrapolate(own, pace, floor))
        prior.coordinates.with_pins(sites.roots)

    def for_sites(self, work: Callable[..., Any], *others: Array) -> list[Any]:
        """Calls `work` with pieces of the sites and of other arrays, padded to whole vectors."""
        count = len(self._padded)

        def with_sites(*own: Array) -> Any:
            return work(Sites(*own[:count]), *own[count:])

        return in_pieces(with_sites, self._prior.threads, *self._padded, *others)


def _begin(sites: Sites) -> None:
    sites.moved[:] = sites.descended[:] = sites.roots


@Kernel
def _set_parabola(sites: Sites, slope: Array, stored: Array, count: float) -> tuple[float, float]:
    """Gives the sum of the counts, each times its root of the condition number; and their own."""
    weighed, whole = cast(0, np.float64), cast(0, np.float64)
    for at in range(0, len(sites.roots), LANES):
        root = load(sites.roots, at)
        fresh, stale = count * load(slope, at), count * cast(load(stored, at), np.float64)
        estimate = cast(load(sites.mean_slope, at), np.float64) + fresh - stale
        # A count in a nearly empty bin pulls hard, and is as sharply curved.
        weight = cast(load(sites.weight, at), np.float64)
        sharpest = cast(load(sites.least_weight, at), np.float64)
        curvature = 4 * maximum(weight + maximum(-estimate, cast(0, np.float64)), sharpest)
        # Twice the prior's diagonal bounds its curvature, where it ties neighbours.
        stiffness = curvature + 2 * cast(load(sites.stiffness, at), np.float64)
        store(sites.pull, at, 2 * root * estimate)
        store(sites.curvature, at, curvature)
        store(sites.stiffness, at, stiffness)
        counts = root * root * weight
        weighed += where(counts > 0, counts * sqrt(stiffness / curvature), 0)
        whole += where(counts > 0, counts, 0)
    return total(weighed), total(whole)


@Kernel
def _descend(sites: Sites) -> None:
    """Nesterov's step, with the momentum that suits each site's condition number. The heavy ball
    would overshoot stiff modes, which the outer momentum would then amplify."""
    for at in range(0, len(sites.roots), LANES):
        root, moved = load(sites.roots, at), load(sites.moved, at)
        curvature = cast(load(sites.curvature, at), np.float64)
        stiffness = cast(load(sites.stiffness, at), np.float64)
        slope = cast(load(sites.pull, at), np.float64) + curvature * (moved - root)
        ease = sqrt(curvature / stiffness)
        step = (slope + load(sites.prior, at)) / stiffness
        least, most = root / LARGEST_FACTOR, root * LARGEST_FACTOR
        # Where nothing holds a site, it stays.
        found = minimum(maximum(moved - where(step == step, step, 0), least), most)
        ahead = found + (1 - ease) / (1 + ease) * (found - load(sites.descended, at))
        store(sites.descended, at, found)
        store(sites.moved, at, where(ahead == ahead, minimum(maximum(ahead, least), most), found))


@Kernel
def _extrapolate(sites: Sites, pace: float, floor: float) -> None:
    for at in range(0, len(sites.roots), LANES):
        moved = maximum(load(sites.descended, at), cast(floor, np.float64))
        momentum = pace * cast(load(sites.momentum, at), np.float64)
        found = moved + momentum * (moved - load(sites.unhurried, at))
        least = maximum(moved / LARGEST_FACTOR, cast(floor, np.float64))
        store(sites.unhurried, at, moved)
        store(sites.roots, at, minimum(maximum(found, least), moved * LARGEST_FACTOR))
