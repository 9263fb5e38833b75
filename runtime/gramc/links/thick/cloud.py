"""The dots under one set of `Tubes`, with the density that the axes laid so far give each."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.links.thick.aiming import AIM, aim
from gramc.links.thick.cells import cells_of
from gramc.links.thick.pieces import Piece
from gramc.links.thick.refining import KNOT, LAST, REACH, Knots, Scenery, refine
from gramc.links.thick.tubes import Tubes

LIFT, LAY = -1.0, 1.0
_CELLS_A_STEP = 3  # across a step and its reach
_LEAST_DENSITY = 1e-12  # of clutter, over that on an axis; so a dot that nothing explains is dear


@dataclass(frozen=True)
class Dots:
    """Dots, with the energy of the root's children at each, less that of choosing their kind."""

    points: Array
    starts: Array  # [kind, dot]
    strays: Array

    def __len__(self) -> int:
        return len(self.points)

    def chosen(self, rows: Array, portion: float = 1.0) -> "Dots":
        """Some of them, which lie in that portion of the scene."""
        starts, strays = self.starts.take(rows, axis=1), self.strays[rows]
        return Dots(self.points[rows], starts + math.log(portion), strays + math.log(portion))

    def thinned(self, stride: int) -> "Dots":
        return self.chosen(np.arange(0, len(self), stride))


class Refined(NamedTuple):
    energy: float
    pieces: list[Piece]
    batch: Knots  # whose pairs last until the next are made


class Cloud:
    """`children` is the number of curves and lone dots expected, which stands for the root's C!."""

    def __init__(self, dots: Dots, tubes: Tubes, children: float) -> None:
        side = float(np.mean(tubes.step + 2 * REACH * tubes.width)) / _CELLS_A_STEP
        cells, self.order = cells_of(dots.points, side, tubes.dimensions)
        dots, self.tubes, self.children = dots.chosen(self.order), tubes, children
        self.kinds = tubes.records()
        least = (
            _LEAST_DENSITY * (self.kinds["density"] / tubes.width ** (tubes.dimensions - 1)).min()
        )
        with np.errstate(divide="ignore"):
            starts = dots.starts - np.log(children * tubes.chances)[:, None]
        clutter = np.maximum(children * tubes.stray * np.exp(-dots.strays), least)
        laid, own = np.zeros((2, len(dots)))
        tables = tubes.turns, tubes.stiffness(), np.minimum(starts, 1e6)
        self.scenery = Scenery(cells, self.kinds, *tables, clutter, laid, own, len(dots))
        self._room(4 * len(dots) + 64)
        self.visits, self.tick = np.zeros(len(dots), np.int64), 0
        self._aiming = self.scenery, np.empty(len(dots) + 1, np.int32), np.empty(64), self.visits

    def _room(self, pairs: int) -> None:
        self._pairs = np.empty(pairs, np.int32), np.empty(pairs)

    def _batch(self, pieces: Sequence[Piece]) -> Knots:
        size = sum(map(len, pieces))
        points, counts = np.empty((size, 3)), np.zeros(size)
        kinds, pinned, end = np.full(size, LAST), np.zeros(size, bool), 0
        for piece in pieces:
            start, end = end, end + len(piece)
            points[start:end], kinds[start : end - 1] = piece.points, piece.kind
            usual = self.tubes.count[piece.kind]
            counts[start : end - 1] = usual if piece.counts is None else piece.counts
            pinned[start : start + len(piece.head)] = pinned[end - len(piece.tail) : end] = True
        return Knots(points, counts, kinds, pinned, np.empty(size + 3, KNOT), *self._pairs)

    def refined(self, pieces: Sequence[Piece], rounds: int, laying: float = 0.0) -> Refined:
        batch = self._batch(pieces)
        while (energy := refine((self.scenery, batch), rounds, laying)) == -math.inf:
            self._room(2 * len(batch.dots))
            batch = self._batch(pieces)
        moved, end = [], 0
        for piece in pieces:
            start, end = end, end + len(piece)
            own = batch.points[start:end], piece.kind, piece.head, piece.tail
            moved.append(Piece(*own, batch.counts[start : end - 1]))
        return Refined(energy, moved, batch)

    def aims(self, starts: Array, kind: int, first_tick: int = 0) -> Array:
        """With the tick at which a trace began, this is that trace's next step."""
        self.tick += 1
        found = np.empty(len(starts), AIM)
        aim(self._aiming, starts, kind, first_tick, self.tick if first_tick else 0, found)
        return found

    def stray_shares(self) -> Array:
        return np.asarray(self.scenery.clutter / (self.scenery.clutter + self.scenery.laid))
