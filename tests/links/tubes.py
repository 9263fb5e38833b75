"""Thick curves that no grammar drew, and what their true axes would make of their dots."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree


class Drawn(NamedTuple):
    dots: np.ndarray
    curve: np.ndarray  # −1 for a stray dot
    along: np.ndarray
    ideal: np.ndarray  # the likeliest curve, given the true axes, width and densities


def _axis(rng, length, dimensions, turn):
    """Even points of a smooth curve whose middle is at 0. It turns by about `turn` radians."""
    t = np.linspace(-0.5, 0.5, 400)[:, None]
    way, *bends = rng.standard_normal((3, dimensions))
    ways = way / np.linalg.norm(way) + turn * (t * bends[0] + np.sin(2 * np.pi * t) * bends[1] / 3)
    points = np.cumsum(ways / np.linalg.norm(ways, axis=1, keepdims=True), axis=0)
    return (points - points[len(t) // 2]) * length / (len(t) - 1)


def crossing(seed, tubes=6, length=3000, each=600, width=15, strays=400, dimensions=2, turn=0.6):
    """Tubes whose middles lie in a square, or a layer 8 widths deep, of 6 tubes to (length/2)²."""
    rng, side = np.random.default_rng(seed), length / 2 * np.sqrt(tubes / 6)
    flat = np.array([1, 1, 8 * width / side])[:dimensions]
    axes = [
        _axis(rng, length, dimensions, turn) + side * flat * rng.random(dimensions)
        for _ in range(tubes)
    ]
    along, knots = rng.random((tubes, each)), np.linspace(0, 1, len(axes[0]))
    on = [[np.interp(t, knots, x) for x in axis.T] for t, axis in zip(along, axes, strict=True)]
    on = np.hstack(on).T + rng.normal(0, width, (tubes * each, dimensions))
    box = np.ptp(on, axis=0)
    dots = np.concatenate([on, on.min(axis=0) + box * rng.random((strays, dimensions))])
    offsets, nearest = cKDTree(np.concatenate(axes)).query(dots)
    peak = each / length / (np.sqrt(2 * np.pi) * width) ** (dimensions - 1)
    shown = peak * np.exp(-((offsets / width) ** 2) / 2) > strays / box.prod()
    order, none = rng.permutation(len(dots)), np.full(strays, -1)
    return Drawn(
        dots[order],
        np.append(np.repeat(np.arange(tubes), each), none)[order],
        np.append(length * along, none)[order],
        np.where(shown, nearest // len(knots), -1)[order],
    )


def adjusted_rand(one, other):
    """Hubert and Arabie's index. Clutter is one more group."""

    def pairs(*labels):
        counts = np.unique(np.column_stack(labels), axis=0, return_counts=True)[1]
        return counts @ (counts - 1.0) / 2

    chance = pairs(one) * pairs(other) / pairs(0 * one)
    return (pairs(one, other) - chance) / ((pairs(one) + pairs(other)) / 2 - chance)


def rotation(seed, dimensions):
    return np.linalg.qr(np.random.default_rng(seed).standard_normal((dimensions, dimensions)))[0]
