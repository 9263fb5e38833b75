"""How near its minimum each real field must come, and how firmly the energy holds each site.

In come an objective and a point. Out come distances in the fields' own units.
"""

import itertools
import math

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.reals.objective import Objective
from gramc.optimise.lbfgs import dot, site_scales

RESOLUTION = 16  # roundings of a value: nearer than that, rounding decides
# The default tolerance is the first for each site, up to the second: small problems cost little.
FINEST, COARSEST = 1e-8, 1e-3
OF_THE_NOISE = 3e-3  # a third of 1%, since the distance is an estimate
LEAST_SIZE = 1e-3  # of a field that ends up level, in the largest size that it has had
PROBE = 1e-4  # of a field's size: a move over which slopes change linearly, and clear of rounding


def root_mean_square(values: Array) -> float:
    return math.sqrt(dot(values, values) / max(len(values), 1))


def probe_length(objective: Objective, values: Array, size: float) -> float:
    grain = RESOLUTION * objective.rounding * float(max(values.max(), -values.min()))
    return max(PROBE * size, grain / PROBE)


def first_sizes(
    objective: Objective, point: Array, gradient: Array, scales: Array | None = None
) -> dict[str, float]:
    """Of each part of the point last evaluated: its spread, or if it is level, Jacobi's step."""
    found = {}
    for name, part in objective.coordinates.parts.items():
        if np.ptp(point[part]):
            found[name] = float(point[part].std())
            continue
        scales = site_scales(objective, point, gradient) if scales is None else scales
        step = root_mean_square(gradient[part] * scales[part])
        found[name] = step or abs(float(point[part.start])) or 1.0
    return found


def _evened(curvatures: Array) -> Array:
    """Sizes of curvatures, raised to their mean with the neighbours'. Where the energy is not
    convex, one site's may pass through 0 by chance; in a gap, all are 0."""
    sizes = np.abs(curvatures)
    summed = sizes.copy()
    for axis in range(sizes.ndim):
        own, lines = np.moveaxis(summed, axis, 0), np.moveaxis(sizes, axis, 0)
        own[1:] += lines[:-1]
        own[:-1] += lines[1:]
    return np.asarray(np.maximum(sizes, summed / (2 * sizes.ndim + 1)))


class Tolerance:
    """A field's size is its standard deviation. Without a `tolerance`, it must also come within a
    small share of its noise, or one outlier or a steep ramp would loosen the rule at all sites."""

    def __init__(self, objective: Objective, tolerance: float | None) -> None:
        self.objective, self.coordinates = objective, objective.coordinates
        self.share = tolerance or min(FINEST * self.coordinates.size, COARSEST)
        self._heeds_noise = tolerance is None
        self.least_sizes = dict.fromkeys(self.coordinates.parts, 0.0)
        self.level_sizes = dict(self.least_sizes)  # for a field that stays level and falls to 0
        self.noises = dict.fromkeys(self.coordinates.parts, math.inf)

    def allowed(self, name: str, values: Array, finest: float = 0.0) -> float:
        """The distance that one field may keep. A default share is no finer than `finest`."""
        size = float(values.std())
        self.least_sizes[name] = max(self.least_sizes[name], LEAST_SIZE * size)
        grain = RESOLUTION * self.objective.rounding * max(values.max(), -values.min())
        size = max(size if size > grain else self.level_sizes[name], self.least_sizes[name])
        distance = self.share * size
        if self._heeds_noise:
            distance = min(max(self.share, finest) * size, OF_THE_NOISE * self.noises[name])
        return float(max(distance, grain, 1e-150))

    def weigh(self, point: Array, gradient: Array, sizes: dict[str, float]) -> Array:
        """Each site's curvature when its whole field is raised, which leaves out what ties sites
        together. One over the root of that is the noise."""
        found = np.empty(len(point))
        for name, part in self.coordinates.parts.items():
            found[part] = own = self._response(point, gradient, name, np.ones(()), sizes[name])
            if 0 < (mean := float(own.mean())) < math.inf:
                rate = 2 * root_mean_square(point[part]) if name in self.coordinates.rooted else 1
                self.noises[name] = rate / math.sqrt(mean)
        return found

    def anchors(self, point: Array, gradient: Array, sizes: dict[str, float]) -> Array:
        """Each site's least curvature among moves that are level or alternate along each axis.

        Slope over anchor bounds the distance where the Hessian is diagonally dominant (Varah), and
        estimates it elsewhere. In a gap in the data the anchor is 0, and says that it cannot tell.
        """
        found, curved = self.weigh(point, gradient, sizes), self.objective.plan.curved
        for name, part in self.coordinates.parts.items():
            shape = self.coordinates.shapes[name]
            least = found[part].reshape(shape)
            least[...] = _evened(least) if curved else least
            along = ([np.ones(1), 1.0 - 2 * (np.arange(size) % 2)] for size in shape)
            for signs in itertools.islice(itertools.product(*along), 1, None):
                pattern = np.asarray(math.prod(np.ix_(*signs)))
                own = self._response(point, gradient, name, pattern, sizes[name]).reshape(shape)
                np.minimum(least, _evened(own) if curved else own, out=least)
        found[self.coordinates.pinned] = np.inf
        return found

    def _response(
        self, point: Array, gradient: Array, name: str, signs: Array, size: float
    ) -> Array:
        """The change of a field's slopes with a small move of it, by the move at each site. It
        may lie in the objective's own rows, which the next evaluation overwrites."""
        part, shape = self.coordinates.parts[name], self.coordinates.shapes[name]
        objective, moved = self.objective, self.objective.value("the point")[0]
        move, moved[:] = probe_length(objective, point[part], size) * signs, point
        moved[part].reshape(shape)[...] += move
        if name in self.coordinates.rooted:  # the energy is even in a root
            signs = np.sign(moved[part])
            np.abs(moved[part], out=moved[part])
        moved = self.coordinates.with_pins(moved)[None]
        out = None if self.coordinates.rooted else objective.slope("the point")
        energy, slopes = objective(moved, out, summed=objective.plan.curved)
        if energy[0] == math.inf:
            return np.zeros(part.stop - part.start)
        change = slopes[0, part] * signs if name in self.coordinates.rooted else slopes[0, part]
        change -= gradient[part]
        change.reshape(shape)[...] /= move
        return np.asarray(change)
