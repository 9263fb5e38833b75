"""The axes of a scene while moves change them: knots, each linked to at most two others."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from gramc.backend.arrays import Array
from gramc.links.thick.pieces import PINS, Piece

Path = list[int]  # knots in their order along an axis


class Axes:
    """A knot keeps its number until a move replaces it. It then has no links."""

    def __init__(self, pieces: Sequence[Piece]) -> None:
        self.points: list[Array] = []
        self.kinds: list[int] = []
        self.links: list[dict[int, float]] = []  # the mean count of the step to each neighbour
        self.changed: list[Array] = []  # where moves have been made
        for piece in pieces:
            self._add(piece)

    def _add(self, piece: Piece) -> None:
        assert piece.counts is not None
        free, first = piece.points[len(piece.head) : len(piece) - len(piece.tail)], len(self.links)
        self.points += list(free)
        self.kinds += [piece.kind] * len(free)
        self.links += [{} for _ in free]
        path = [*piece.head, *range(first, first + len(free)), *piece.tail]
        for (one, other), count in zip(pairwise(path), piece.counts.tolist(), strict=True):
            self.links[one][other] = self.links[other][one] = count

    def replace(self, paths: Sequence[Path], pieces: Sequence[Piece]) -> None:
        for path in paths:
            self.changed += [self.points[knot] for knot in path]
            for one, other in pairwise(path):
                del self.links[one][other], self.links[other][one]
        for piece in pieces:
            self.changed += list(piece.points)
            self._add(piece)

    def beyond(self, before: int, knot: int, most: int) -> Path:
        """The knots that follow a step. On a loop they stop short of it."""
        path: Path = []
        start = before
        while len(path) < most and len(links := self.links[knot]) == 2:
            before, knot = knot, sum(links) - before
            if knot == start:
                break
            path.append(knot)
        return path

    def around(self, one: int, other: int, back: int, ahead: int) -> tuple[Path, int]:
        """A step with up to so many knots before and after it, and the place of `one` in those."""
        before = self.beyond(other, one, back)[::-1]
        return [*before, one, other, *self.beyond(one, other, ahead)], len(before)

    def piece(self, path: Path) -> Piece:
        """It is pinned at each side where the axis goes on."""
        head = tuple(path[:PINS]) if len(self.links[path[0]]) == 2 else ()
        tail = tuple(path[-PINS:]) if len(self.links[path[-1]]) == 2 else ()
        counts = np.array([self.links[one][other] for one, other in pairwise(path)])
        points = np.array([self.points[knot] for knot in path])
        return Piece(points, self.kinds[path[0]], head, tail, counts)

    def paths(self) -> list[Path]:
        """Every axis. One that moves have closed is opened at its emptiest step."""
        found, seen = [], set[int]()
        for degree in (1, 2):
            for knot, links in enumerate(self.links):
                if len(links) == degree and knot not in seen:
                    path = self.around(knot, next(iter(links)), 0, len(self.links))[0]
                    seen.update(path)
                    if degree == 2:
                        counts = [self.links[path[n - 1]][each] for n, each in enumerate(path)]
                        cut = int(np.argmin(counts))
                        path = path[cut:] + path[:cut]
                        del self.links[path[0]][path[-1]], self.links[path[-1]][path[0]]
                    found.append(path)
        return found
