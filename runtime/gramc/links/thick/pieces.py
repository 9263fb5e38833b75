"""Stretches of an axis, and the ways in which moves cut, join and respace them."""

from dataclasses import dataclass, replace

import numpy as np

from gramc.backend.arrays import Array

PINS = 2  # knots at a side where the axis goes on, so that the turn there is the piece's own


@dataclass(frozen=True)
class Piece:
    """Consecutive knots of an axis. Those named in `head` and `tail` stay where they are."""

    points: Array  # [knot, 3]
    kind: int
    head: tuple[int, ...] = ()
    tail: tuple[int, ...] = ()
    counts: Array | None = None  # [step]: its mean count, if that has been worked out

    def __len__(self) -> int:
        return len(self.points)

    def reversed(self) -> "Piece":
        counts = None if self.counts is None else self.counts[::-1]
        return Piece(self.points[::-1], self.kind, self.tail[::-1], self.head[::-1], counts)

    def recounted(self) -> "Piece":
        return replace(self, counts=None)

    def until(self, end: int) -> "Piece":
        """Its first knots, after which the axis ends."""
        return Piece(self.points[: max(end, len(self.head))], self.kind, self.head)

    def joined(self, other: "Piece") -> "Piece":
        return Piece(np.concatenate([self.points, other.points]), self.kind, self.head, other.tail)

    def lengths(self) -> Array:
        return np.asarray(np.sqrt(((self.points[1:] - self.points[:-1]) ** 2).sum(axis=1)))

    def heading(self) -> Array:
        """The direction of its last step."""
        step = self.points[-1] - self.points[-2]
        return np.asarray(step / (np.sqrt(step @ step) or 1))

    def respaced(self, step: float) -> "Piece":
        """With even steps of about this length between its pins."""
        first, last = max(len(self.head) - 1, 0), len(self) - max(len(self.tail), 1)
        along = np.append(0, self.lengths().cumsum())
        steps = max(round((along[last] - along[first]) / step), 1)
        even = along[first] + (along[last] - along[first]) / steps * np.arange(steps + 1)
        places = np.concatenate([along[:first], even, along[last + 1 :]])
        points = np.array([np.interp(places, along, each) for each in self.points.T]).T
        return replace(self, points=points, counts=None)
