"""Integrals of exp(f) whose scale is not known beforehand: along a line, and over a few axes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gramc.backend.arrays import Array

LogDensity = Callable[[Array], Array]
_GAUSS_NODES = 0.5 + np.sqrt(0.15) * np.array([-1.0, 0.0, 1.0])
_GAUSS_WEIGHTS = np.array([5.0, 8.0, 5.0]) / 18
_TOLERANCE = 1e-9  # of the whole, for one cell
_LARGEST_SHARE = 0.004  # so that a draw may be uniform within its cell
_SPLIT, _ROUNDS, _MOST_SPLIT = 8, 16, 20_000
_BINS, _ELITE, _ADAPTATIONS = 96, 300, 14
_TRIAL_POINTS, _FINAL_POINTS = 2**13, 2**16


@dataclass(frozen=True, eq=False)
class LineDensity:
    """A density along a line. `log_total` is NaN where the integrand is."""

    log_density: LogDensity
    edges: Array
    shares: Array  # [cell, node]
    log_total: float

    @cached_property
    def nodes(self) -> Array:
        return np.asarray(self.edges[:-1] + np.diff(self.edges) * _GAUSS_NODES[:, None]).T

    @cached_property
    def _below(self) -> Array:
        return np.concatenate([[0], np.cumsum(self.shares.sum(axis=1))])

    def quantile(self, levels: Array | float) -> Array:
        return np.asarray(np.interp(levels, self._below, self.edges))


def along_line(log_density: LogDensity, edges: Array, again: bool = False) -> LineDensity:
    """Splits each cell in which Gauss's and Simpson's rules disagree.

    Cells that are used `again` are left more room, so that a small change splits none.
    """
    workspace = 2 if again else 1
    for _ in range(_ROUNDS):
        widths = np.diff(edges)
        inner = log_density(edges[:-1] + widths * _GAUSS_NODES[:, None])
        outer = log_density(edges)
        peak = np.maximum(inner.max(), outer.max())
        if not np.isfinite(peak):
            return LineDensity(log_density, edges, inner.T, float(peak))
        inner, outer = np.exp(inner - peak), np.exp(outer - peak)
        masses = inner * widths * _GAUSS_WEIGHTS[:, None]
        cells, simpson = masses.sum(axis=0), widths * (outer[:-1] + 4 * inner[1] + outer[1:]) / 6
        total = max(cells.sum(), 1e-300)
        found = LineDensity(log_density, edges, masses.T / total, float(peak) + math.log(total))
        rough = np.abs(cells - simpson) > workspace * _TOLERANCE * total
        rough |= cells > workspace * _LARGEST_SHARE * total
        if not 0 < rough.sum() < _MOST_SPLIT:
            break
        added = edges[:-1][rough, None] + widths[rough, None] * np.arange(1, _SPLIT) / _SPLIT
        edges = np.union1d(edges, added)
    return found


def _lattice(count: int, axes: int) -> Array:
    """Evenly spread points in the unit cube, by multiples of square roots of primes."""
    return np.asarray((0.5 + np.sqrt([2, 3, 5, 7, 11])[:axes, None] * np.arange(count)) % 1)


@dataclass(frozen=True)
class Proposal:
    """Independent axes, each cut into bins that are equally likely."""

    edges: tuple[Array, ...]

    def place(self, uniforms: Array) -> tuple[Array, Array]:
        """Points [axis, n], and the logarithm of their density."""
        points, log_density = np.empty_like(uniforms), np.zeros(uniforms.shape[1])
        for axis, edges in enumerate(self.edges):
            scaled, widths = uniforms[axis] * _BINS, np.diff(edges)
            bins = scaled.astype(np.intp)
            points[axis] = edges[bins] + (scaled - bins) * widths[bins]
            log_density -= np.log(widths * _BINS)[bins]
        return points, log_density

    def weigh(self, log_density: LogDensity, count: int = _FINAL_POINTS) -> tuple[Array, Array]:
        """Points, and the logarithms of weights whose mean is the integral."""
        points, proposed = self.place(_lattice(count, len(self.edges)))
        return points, log_density(points) - proposed


def adapt(log_density: LogDensity, ranges: Sequence[tuple[float, float]]) -> Proposal:
    """A proposal that follows the square root of each marginal, and so covers its tails."""
    proposal = Proposal(tuple(np.linspace(low, high, _BINS + 1) for low, high in ranges))
    for _ in range(_ADAPTATIONS):
        points, logs = proposal.weigh(log_density, _TRIAL_POINTS)
        if not np.isfinite(logs.max()):
            break
        weights = np.exp(logs - logs.max())
        if weights.sum() ** 2 < _ELITE * (weights**2).sum():
            weights = 1.0 * (logs >= max(np.sort(logs)[-_ELITE], logs[np.isfinite(logs)].min()))
        refined = []
        for edges, along in zip(proposal.edges, points, strict=True):
            masses = np.convolve(np.histogram(along, edges, weights=weights)[0], [1, 2, 1], "same")
            wanted = np.sqrt(masses * np.diff(edges))
            below = np.concatenate([[0], np.cumsum(wanted / wanted.mean() + 0.05)])
            refined.append(np.interp(np.linspace(0, below[-1], _BINS + 1), below, edges))
        proposal = Proposal(tuple(refined))
    return proposal


def log_sum(logs: Array, axis: int | None = None) -> Array:
    return np.asarray(np.logaddexp.reduce(logs, axis=axis, initial=-np.inf))
