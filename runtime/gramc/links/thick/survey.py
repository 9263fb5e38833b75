"""A first guess at the width, density and step of thick curves, from the dots alone.

Around each of some dots, a line among clutter is fitted to its neighbours, at one scale after
another. The scale that best predicts the dot itself, which is left out, is the one to start from.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.links.nearness import tree_over

_PROBES = 192
_NEIGHBOURS = (6, 12, 24, 48)  # beyond the last, the dots are thinned instead
_ROUNDS = 8
_ELSEWHERE = 0.1  # the weight of an even spread, so that no one dot decides
_CHANCE = 0.4  # nats. Lines that are fitted to evenly spread dots reach a contrast of 0.35.


class Guess(NamedTuple):
    log_density: float  # the mean over the dots left out
    width: float
    density: float  # along an axis
    span: float  # the length of the lines
    share: float  # of the dots, that lie on them
    contrast: float  # by which `log_density` passes that of an even spread of those neighbours


def _scales(count: int) -> Iterator[tuple[int, int]]:
    """Numbers of neighbours, and strides by which the dots are thinned."""
    yield from ((near, 1) for near in _NEIGHBOURS if near < count)
    stride = 2
    while count // stride > 2 * _NEIGHBOURS[-1]:
        yield _NEIGHBOURS[-1], stride
        stride *= 2


def _guess(offsets: Array, stride: int, even: float, narrowest: float) -> Guess:
    """`offsets` [probe, neighbour, axis] are nearest first."""
    near, dimensions = offsets.shape[1:]
    distances = np.maximum(np.linalg.norm(offsets, axis=2), narrowest)
    radius = distances[:, -1:]
    ball = np.pi * radius**dimensions * (1 if dimensions == 2 else 4 / 3)
    # The first line is the best of those from the probe through a far neighbour.
    ways = (offsets / distances[..., None])[:, near // 2 :: 1 + near // 24]
    squares = distances[:, None] ** 2 - (ways @ offsets.transpose(0, 2, 1)) ** 2
    closeness = np.exp(-squares / (radius[..., None] / 4) ** 2)
    shares = closeness[np.arange(len(ways)), closeness.sum(axis=2).argmax(axis=1)] + 1e-9
    places = np.concatenate([offsets, 0 * offsets[:, :1]], axis=1)
    for _ in range(_ROUNDS):
        total = shares.sum(axis=1, keepdims=True)
        centred = places - (shares / total)[:, None] @ offsets
        moments = (centred[:, :-1].transpose(0, 2, 1) * shares[:, None]) @ centred[:, :-1]
        way = np.linalg.eigh(moments)[1][..., -1:]
        squares = np.maximum((centred**2).sum(axis=2) - (centred @ way)[..., 0] ** 2, 0)
        spread = (shares * squares[:, :-1]).sum(axis=1, keepdims=True) / (dimensions - 1)
        # One width for all, since that is what the curves will have.
        variance = max(float(np.median(spread / np.maximum(total - 2, 1))), narrowest**2)
        lines = np.exp(-squares / (2 * variance)) / (2 * np.pi * variance) ** ((dimensions - 1) / 2)
        lines *= total / (2 * radius)
        clutter = (near - total + 0.5) / ball
        shares = (lines / (lines + clutter))[:, :-1] + 1e-9
    predicted = stride * (lines[:, -1:] + clutter) * (near - 1) / near
    on = (lines[:, -1:] / (lines[:, -1:] + clutter))[:, 0] + 1e-9
    # The line was sought near the probe, so its params are charged for, as in Akaike's criterion.
    charge = 2 * (dimensions - 1) / near
    lined, plain = (
        float(np.log((1 - _ELSEWHERE) * each + _ELSEWHERE * even).mean())
        for each in (predicted, stride * (near - 1) / ball)
    )
    return Guess(
        lined - charge,
        math.sqrt(variance),
        math.exp(np.average(np.log(stride * total / (2 * radius))[:, 0], weights=on)),
        2 * math.exp(np.average(np.log(radius[:, 0]), weights=on)),
        float(on.mean()),
        lined - charge - plain,
    )


def survey(points: Array, even: float, narrowest: float) -> list[Guess]:
    """Guesses at each scale, from the finest. `even` is the density of the dots over their box.

    Inside a dense tube, the nearest dots predict each other well but show no line. Such scales are
    left out, unless all are like that.
    """
    probes, found = np.arange(0, len(points), 1 + len(points) // _PROBES), []
    for near, stride in _scales(len(points)):
        rows = np.arange(0, len(points), stride)
        others = rows[tree_over(points[rows]).query(points[probes], list(range(1, near + 2)))[1]]
        kept = np.argsort(others == probes[:, None], axis=1, kind="stable")[:, :near]
        offsets = points[np.take_along_axis(others, kept, axis=1)] - points[probes, None]
        found.append(_guess(offsets, stride, even, narrowest))
    return [each for each in found if each.contrast > _CHANCE] or found
