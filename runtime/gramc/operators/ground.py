"""The smooth ground under bright objects, such as uneven light.

In come a sample of an image's sites and their places. Out comes the ground's height at evenly
spaced knots, from which any window's follows by linear interpolation.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gramc.backend.arrays import Array

_ROUNDS = 10
_FAR_WEIGHT = 1e-4  # of every knot in every other's mean, which bridges a crowd of objects


class Ground(NamedTuple):
    heights: Array
    shape: tuple[int, ...]  # of the image, whose first and last sites are knots

    def over(self, places: Sequence[Array]) -> Array:
        """At the grid of some places on each axis."""
        shares = list(map(_shares, places, self.shape, self.heights.shape))
        return _along_each([each.T for each in shares], self.heights)


def _shares(places: Array, size: int, knots: int) -> Array:
    """[knot, place]"""
    at = places * ((knots - 1) / max(size - 1, 1))
    return np.asarray(np.maximum(1 - np.abs(at - np.arange(knots)[:, None]), 0))


def _along_each(matrices: Sequence[Array], values: Array) -> Array:
    for matrix in matrices:
        values = np.tensordot(values, matrix, (0, 1))
    return values


def fitted_ground(
    values: Array, places: Sequence[Array], shape: tuple[int, ...], spacings: Sequence[float]
) -> tuple[Ground, float]:
    """With the root mean square of the values that lie below it.

    Each round moves it by a plane, and then by the local mean, of the sites that are not well
    above it. So a ramp is followed exactly, right to the borders.
    """
    counts = [max(2, round((n - 1) / gap) + 1) for n, gap in zip(shape, spacings, strict=True)]
    shares = list(map(_shares, places, shape, counts))
    spread_out = [each.T for each in shares]
    distances = [np.subtract.outer(np.arange(n), np.arange(n)) for n in counts]
    windows = [np.exp(-0.5 * each**2) + _FAR_WEIGHT for each in distances]
    plane = np.concatenate([np.ones((1, *counts)), np.indices(counts)]).reshape(len(counts) + 1, -1)
    heights, rest, kept, below = np.zeros(counts), values, np.ones(values.shape), 0.0
    for _ in range(_ROUNDS):
        mass = _along_each(shares, kept)
        moments = plane @ _along_each(shares, kept * rest).ravel()
        tilt = np.linalg.lstsq(plane * mass.ravel() @ plane.T, moments)[0]
        heights += (tilt @ plane).reshape(counts)
        left = _along_each(shares, kept * (values - _along_each(spread_out, heights)))
        heights += _along_each(windows, left) / np.maximum(_along_each(windows, mass), 1e-30)
        rest = values - _along_each(spread_out, heights)
        under = np.minimum(rest, 0)
        below = float(np.sqrt(np.vdot(under, under) / max(int(np.count_nonzero(under)), 1)))
        kept = (rest <= below).astype(float)
    return Ground(heights, shape), below
