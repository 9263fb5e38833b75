"""Follows a curve through the dots, step by step, for as long as that gains."""

from collections.abc import Iterator

import numpy as np

from gramc.backend.arrays import Array
from gramc.links.thick.cloud import Cloud
from gramc.links.thick.pieces import PINS, Piece

_TRAILING = 4  # knots, which are refined again as each new one is added
_SEEDS_A_STEP = 3
_LOST = 8.0  # nats below its best, at which a trace gives up. Longer gaps are bridged by joins.
_UNPLACED = (-1,) * PINS


def extended(cloud: Cloud, piece: Piece, first_tick: int = 0) -> Piece:
    """The piece, with as much more at its tail as gains most."""
    first_tick, step = first_tick or cloud.tick + 1, cloud.tubes.step[piece.kind]
    pins, points, start = piece.head, list(piece.points), np.empty((1, 2, 3))
    gained, best, kept, part = 0.0, 0.0, len(points), 0.0
    while gained > best - _LOST:
        start[0] = points[-1], piece.heading()
        *way, gain, length, part_gain = cloud.aims(start, piece.kind, first_tick)[0].item()
        if gained + part_gain > best:
            best, kept, part = gained + part_gain, len(points), length / step
        points.append(points[-1] + step * np.array(way))
        gained += gain
        if gained > best:
            best, kept, part = gained, len(points), 0.0
        last = points[-_TRAILING - PINS :]
        head = _UNPLACED if len(last) < len(points) else pins
        piece = Piece(np.array(last), piece.kind, head)
        if gain > 0:
            piece = cloud.refined([piece], 2).pieces[0]
            points[-len(last) :] = piece.points
    ending = [points[kept - 1] + part * (points[kept] - points[kept - 1])] if part else []
    return Piece(np.array(points[:kept] + ending), piece.kind, pins)


def traced(cloud: Cloud, seed: Array, way: Array, kind: int) -> Piece:
    """A whole curve, from one step of it."""
    first_tick, step = cloud.tick + 1, cloud.tubes.step[kind]
    piece = cloud.refined([Piece(np.array([seed, seed + step * way]), kind)], 2).pieces[0]
    piece = extended(cloud, piece, first_tick).reversed()
    return extended(cloud, piece, first_tick)


def seeds(cloud: Cloud, offset: int) -> Iterator[tuple[Array, Array]]:
    """Dots that are still clutter and from which a step gains, best first, with its direction."""
    scenery, began = cloud.scenery, cloud.tick + 1
    left = np.flatnonzero(scenery.clutter > scenery.laid)
    stride = max(int(len(left) / scenery.dots * cloud.tubes.count.min() / _SEEDS_A_STEP), 1)
    dots = left[offset % stride :: stride]
    starts = np.zeros((len(dots), 2, 3))
    starts[:, 0] = scenery.cells.points[dots]
    aims = np.array([cloud.aims(starts, kind) for kind in range(len(cloud.kinds))])
    aims = aims[aims["gain"].argmax(axis=0), np.arange(len(dots))]
    for index in np.argsort(-aims["gain"], kind="stable")[: np.count_nonzero(aims["gain"] > 0)]:
        dot = dots[index]
        if scenery.clutter[dot] > scenery.laid[dot] and cloud.visits[dot] < began:
            yield starts[index, 0], np.array(aims[index].item()[:3])
