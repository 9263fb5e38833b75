"""The box in which points are uniform where no param gives one: dots go in, and its volume out.

It is the smallest that holds them, however turned, so that no result depends on their orientation.
"""

from itertools import combinations

import numpy as np

from gramc.backend.arrays import Array

_OUTERMOST = 1000  # dots, which decide how the box is turned
_TURNS = np.linspace(-np.pi / 4, np.pi / 4, 33)
_BULK, _FAR = 0.98, 3  # a share of the dots, and a multiple of the radius that holds it
_PASSES = 4  # over the planes, each finer than the last


def principal_axes(points: Array) -> Array:
    """[coordinate, axis], the longest first. Each points the way that the dots are skewed."""
    centred = points - points.mean(axis=0)
    axes = np.linalg.eigh(centred.T @ centred)[1][:, ::-1]
    along = centred @ axes
    return np.asarray(axes * np.where(np.einsum("ij,ij,ij->j", along, along, along) < 0, -1, 1))


def _sides(points: Array) -> Array:
    placed = ((points - points.mean(axis=0)) @ principal_axes(points)).T
    placed = np.ascontiguousarray(placed)
    outer, turned = placed, np.eye(len(placed))
    if len(points) > _OUTERMOST:
        spread = placed.std(axis=1, keepdims=True)
        far = ((placed / np.maximum(spread, 1e-9 * spread.max())) ** 2).sum(axis=0)
        outer = placed[:, np.argpartition(far, -_OUTERMOST)[-_OUTERMOST:]]
    for finer in range(_PASSES):
        cosines, sines = np.cos(_TURNS / 3**finer), np.sin(_TURNS / 3**finer)
        rotations = np.array([[cosines, sines], [-sines, cosines]]).transpose(2, 0, 1)
        for plane in map(list, combinations(range(len(placed)), 2)):
            areas = np.ptp(rotations @ (turned[plane] @ outer), axis=2).prod(axis=1)
            turned[plane] = rotations[areas.argmin()] @ turned[plane]
    return np.sort(np.ptp(turned @ placed, axis=1))[::-1]


def log_volume(points: Array) -> float:
    if not len(points) or (points == points[0]).all():
        return 0.0
    # One dot far from all the rest would thin the clutter among them to nothing.
    radii = np.linalg.norm(points - points.mean(axis=0), axis=1)
    bulk = points[radii <= _FAR * np.quantile(radii, _BULK, method="lower")]
    sides = _sides(bulk if np.ptp(bulk, axis=0).any() else points)
    # A box that fitted one line would make its dots an even spread. So it is at least as wide as
    # they would be apart in a square or a cube.
    sides[1] = max(sides[1], sides[0] / len(points) ** (1 / len(sides)))
    # Dots in a plane fill a layer as deep as they are apart.
    sides[2:] = np.maximum(sides[2:], np.sqrt(sides[0] * sides[1] / len(points)))
    return float(np.log(sides).sum())
