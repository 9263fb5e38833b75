"""Maps of where the middles of bright blobs are, which tell apart blobs that overlap.

In come an image, the brightness near each site, and the blobs' radius. Out come the maps.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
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
    slopes = _slopes(near.smoothed(image, 0.1 * radius), radius, near)
    squares: Any = sum(each * each for each in slopes)
    steepness = squares * share * share
    votes = (steepness / (1 + steepness) - _LEAST_VOTE).ravel()
    voters = np.flatnonzero(votes > 0)
    votes, places = 4.0 * votes[voters], np.unravel_index(voters, image.shape)
    uphill = [each.ravel()[voters] / np.sqrt(squares.ravel()[voters]) for each in slopes]
    for distance in _VOTING_DISTANCES:
        targets = np.zeros_like(voters)
        for axis, steps in enumerate(near.steps(distance * radius)):
            size, margin = image.shape[axis], int(steps) + 2
            moved = places[axis] + np.rint(uphill[axis] * steps + margin).astype(np.intp)
            targets = targets * size + continued(size, margin, margin, near.borders[axis])[moved]
        tally = np.bincount(targets, votes, image.size).astype(image.dtype).reshape(image.shape)
        tally = near.smoothed(tally, 0.25 * radius)
        yield tally / 2
        yield tally / (near.highest(tally, 0.7 * radius) + 0.3)
