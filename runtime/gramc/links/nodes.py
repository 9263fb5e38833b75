"""Nodes and weights for integrals over a direction, in rings about an axis, from coarse to fine."""

from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from gramc.backend.arrays import Array
from gramc.links.density import Density
from gramc.links.geometry import X_AXIS, about, log_girth, random_directions
from gramc.links.quadrature import LineDensity, LogDensity, along_line
from gramc_compiler.ir.functions import angle as angle_between

# The first levels are Gauss's rules for the angle's own distribution. The rest are even grids over
# its range, for a direction that other terms hold more tightly than the step does.
_RINGS = {2: (2, 4, 8, 16, 32, 64, 128, 256, 512), 3: (2, 3, 4, 6, 10, 16, 24, 34, 46)}
_GAUSS_LEVELS = {2: 3, 3: 4}
LEVELS = len(_RINGS[2])
_TRIALS = 256


@dataclass(frozen=True, eq=False)
class Nodes:
    """A quadrature rule over directions."""

    directions: Array  # [3, node], about the first axis
    costs: Array  # −log of the weights


@dataclass(frozen=True, eq=False)
class Lean:
    """How the angle between a direction and the axis is distributed."""

    log_density: LogDensity  # over directions
    profile: LineDensity


def lean_with(log_density: LogDensity, dimensions: int) -> Lean:
    grid = np.geomspace(1e-9, np.pi, 64)
    return Lean(
        log_density, along_line(lambda at: log_density(at) + log_girth(at, dimensions), grid)
    )


@cache
def no_lean(dimensions: int) -> Lean:
    return lean_with(np.zeros_like, dimensions)


@lru_cache(maxsize=64)
def _lean_like(profile: LineDensity, dimensions: int) -> Lean:
    return Lean(lambda at: profile.log_density(at) - log_girth(at, dimensions), profile)


def lean_of(density: Density, new: bool) -> Lean:
    """The lean of a production's inherited direction from its step, or else of its new one."""
    dimensions = density.dimensions
    if density.production.simple and density.profiles and not new:
        return _lean_like(density.profiles["aim"], dimensions)
    rng = np.random.default_rng(0)
    a = random_directions(_TRIALS, dimensions, rng)
    q, b = density.draw(np.zeros_like(a), a, rng)
    variance = np.mean(angle_between(*q, *(b if new else a)) ** 2) / (dimensions - 1)
    return lean_with(lambda at: -(at**2) / (2.4 * variance), dimensions)


def _gauss(lean: Lean, rings: int) -> tuple[Array, Array]:
    """Angles and weights, by Stieltjes's recurrence for polynomials in the squared angle."""
    shares = lean.profile.shares.reshape(-1)
    squares = lean.profile.nodes.reshape(-1)[shares > 0] ** 2
    before, now = 0 * squares, np.sqrt(shares[shares > 0])
    jacobi = np.zeros((rings + 1, rings + 1))
    for n in range(rings):
        jacobi[n, n] = now @ (squares * now)
        following = (squares - jacobi[n, n]) * now - jacobi[n, n - 1] * before
        jacobi[n + 1, n] = np.linalg.norm(following)
        before, now = now, following / jacobi[n + 1, n]
    values, vectors = np.linalg.eigh(jacobi[:rings, :rings])
    polar = np.sqrt(np.abs(values))
    with np.errstate(over="ignore"):
        weights = vectors[0] ** 2 * np.exp(lean.profile.log_total - lean.log_density(polar))
    return polar, np.where(np.isfinite(weights), weights, 0)


@lru_cache(maxsize=64)
def nodes_at(level: int, lean: Lean, dimensions: int) -> Nodes:
    rings = _RINGS[dimensions][level]
    if level < _GAUSS_LEVELS[dimensions]:
        polar, weights = _gauss(lean, rings)
        around = np.full(rings, 2 * rings if dimensions == 3 else 2)
    else:
        widest = float(lean.profile.quantile(1 - 1e-7))
        widest = np.pi if widest > 3 else widest
        if dimensions == 2:
            polar, widths = (
                (np.arange(rings) + 0.5) * widest / rings,
                np.full(rings, widest / rings),
            )
            around = np.full(rings, 2)
        else:
            at, shares = np.polynomial.legendre.leggauss(rings)
            polar, widths = (at + 1) * widest / 2, shares * widest / 2
            around = 3 + (4.5 * rings * np.sin(polar) / widest).astype(int)
        weights = widths * np.exp(log_girth(polar, dimensions))
    ring = np.repeat(np.arange(rings), around)
    # Alternate rings are staggered, so that their errors in azimuth tend to cancel.
    azimuth = 2 * np.pi * (np.arange(len(ring)) % around[ring] + 0.25 + ring % 2 / 2) / around[ring]
    with np.errstate(divide="ignore"):
        costs = -np.log(weights / around)[ring]
    return Nodes(about(X_AXIS, polar[ring], azimuth, dimensions), costs)


@lru_cache(maxsize=64)
def with_opposites(nodes: Nodes) -> Nodes:
    return Nodes(np.hstack([nodes.directions, -nodes.directions]), np.tile(nodes.costs, 2))
