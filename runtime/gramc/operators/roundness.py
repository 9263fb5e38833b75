"""Maps of where the middles of bright blobs are, which tell apart blobs that overlap.

In come an image, the brightness near each site, and the blobs' radius. Out come the maps.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.kernels import Kernel
from gramc.operators.borders import continued
from gramc.operators.neighbourhoods import Neighbourhoods

# In radii. These were picked by cross-validation on labelled nuclei.
_FLUX_SCALES, _VOTING_DISTANCES = (0.12, 0.25), (0.5, 0.8, 1.15)
_LEVEL, _LEAST_VOTE = 0.1, 0.05  # a slope that has no clear direction, and a vote that is none


def _slopes(image: Array, radius: float, near: Neighbourhoods) -> list[Array]:
    return [near.slope(image, axis, radius) for axis in range(image.ndim)]


def flux_maps(image: Array, share: Array, radius: float, near: Neighbourhoods) -> Iterator[Array]:
    """The divergence of the slope's direction: a dim blob draws as much inwards as a bright one."""
    for scale in _FLUX_SCALES:
        slopes = _slopes(near.smoothed(image, scale * radius), radius, near)
        weight = share / (share * np.sqrt(sum(each * each for each in slopes)) + _LEVEL)
        flux: Any = sum(near.slope(each * weight, n, radius) for n, each in enumerate(slopes))
        flux /= max(image.ndim - 1, 1)
        yield near.smoothed(flux, 0.1 * radius) / 4
        yield near.smoothed(flux, 0.3 * radius) / 2


def vote_maps(image: Array, share: Array, radius: float, near: Neighbourhoods) -> Iterator[Array]:
    """A Hough transform for balls: each edge votes for the sites some way uphill of it."""
    slopes = np.array(_slopes(near.smoothed(image, 0.1 * radius), radius, near))
    steps = np.array([near.steps(each * radius) for each in _VOTING_DISTANCES])
    margin, strides = int(steps.max()) + 2, np.cumprod([1, *image.shape[:0:-1]])[::-1]
    addresses = np.zeros((image.ndim, max(image.shape) + 2 * margin), np.int64)
    for row, size, stride, border in zip(
        addresses, image.shape, strides, near.borders, strict=True
    ):
        row[: size + 2 * margin] = continued(size, margin, margin, border) * stride
    tallies = np.zeros((len(steps), image.size), image.dtype)
    grid = np.array(image.shape), np.zeros(image.ndim, np.int64), addresses, margin
    _vote(tallies, slopes.reshape(image.ndim, -1), share.ravel(), steps, *grid)
    for tally in tallies:
        tally = near.smoothed(tally.reshape(image.shape), 0.25 * radius)
        yield tally / 2
        yield tally / (near.highest(tally, 0.7 * radius) + 0.3)


@Kernel
def _vote(
    tallies: Array,
    slopes: Array,
    share: Array,
    steps: Array,
    shape: Array,
    place: Array,
    addresses: Array,
    margin: int,
) -> None:
    """`addresses` has each axis's part of a site's number, from `margin` before its first place."""
    for site in range(len(share)):
        square = 0.0
        for axis in range(len(shape)):
            square += slopes[axis, site] * slopes[axis, site]
        steepness = square * share[site] * share[site]
        if steepness > _LEAST_VOTE * (1 + steepness):
            vote, unit = 4 * (steepness / (1 + steepness) - _LEAST_VOTE), 1 / math.sqrt(square)
            for distance in range(len(steps)):
                target = 0
                for axis in range(len(shape)):
                    moved = slopes[axis, site] * unit * steps[distance, axis] + margin + 0.5
                    target += addresses[axis, np.uintp(place[axis] + int(moved))]
                tallies[distance, np.uintp(target)] += vote
        for axis in range(len(shape) - 1, -1, -1):
            place[axis] += 1
            if place[axis] < shape[axis]:
                break
            place[axis] = 0
