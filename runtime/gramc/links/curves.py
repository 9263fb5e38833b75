"""A grouping of dots, as curves."""

from dataclasses import dataclass, replace

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.kernels import Kernel

FEWEST_CLOSED = 3  # dots on a closed curve


@Kernel
def _trace(mates: Array, heads: Array, seen: Array, dots: Array, bounds: Array) -> int:
    curves = filled = 0
    for head in heads:
        if not seen[head]:
            before, dot = mates[head, 0] if mates[head, 1] >= 0 else -1, head
            while dot >= 0:
                dots[filled], seen[dot] = dot, True
                filled += 1
                before, dot = dot, mates[dot, 0] + mates[dot, 1] - before
                dot = -1 if dot == head else dot
            curves += 1
            bounds[curves] = filled
    return curves


def _mates(successors: Array) -> Array:
    mates = np.column_stack([np.full(len(successors), -1), successors])
    linked = np.flatnonzero(successors >= 0)
    mates[successors[linked], 0] = linked
    return mates


@dataclass(frozen=True)
class Curves:
    """Curve c runs through `dots[bounds[c]:bounds[c + 1]]`. A lone dot is a curve of one."""

    dots: Array
    bounds: Array
    closed: Array | None = None  # [curve]: whether its last dot leads to its first

    @classmethod
    def of_mates(cls, mates: Array, heads: Array | None = None) -> "Curves":
        """From each dot's two neighbours, or −1. A closed curve begins at its lowest row."""
        heads = np.flatnonzero(mates.min(axis=1) < 0) if heads is None else heads
        loops = np.flatnonzero(np.minimum(mates[:, 0], mates[:, 1]) >= 0)
        dots, bounds = np.empty(len(mates), np.int64), np.zeros(len(mates) + 1, np.int64)
        seen = np.zeros(len(mates), bool)
        curves = _trace(
            np.ascontiguousarray(mates, np.int64), np.append(heads, loops), seen, dots, bounds
        )
        closed = np.minimum(*mates[dots[bounds[:curves]]].T) >= 0
        return cls(dots, bounds[: curves + 1], closed if closed.any() else None)

    @classmethod
    def of_successors(cls, successors: Array) -> "Curves":
        mates = _mates(successors)
        return cls.of_mates(mates, np.flatnonzero(mates[:, 0] < 0))

    @classmethod
    def of_rows(cls, rows: Array, closed: bool = False) -> "Curves":
        """Paths of one length, which may share dots."""
        dots = np.ascontiguousarray(rows, np.int64).reshape(-1)
        return cls(
            dots,
            np.arange(len(rows) + 1) * rows.shape[1],
            np.ones(len(rows), bool) if closed else None,
        )

    def __len__(self) -> int:
        return len(self.bounds) - 1

    @property
    def children(self) -> int:
        """Of the root: the curves that have a start."""
        return len(self) - (0 if self.closed is None else int(self.closed.sum()))

    @property
    def lengths(self) -> Array:
        return np.asarray(self.bounds[1:] - self.bounds[:-1])

    @property
    def lasts(self) -> Array:
        """The position in `dots` at which each curve ends."""
        return np.asarray(self.bounds[1:] - 1)

    def spread(self, by_curve: Array) -> Array:
        """A value for each curve, as one for each dot."""
        found = np.empty(len(self.dots), by_curve.dtype)
        found[self.dots] = np.repeat(by_curve, self.lengths)
        return found

    def successors(self) -> Array:
        found = np.empty(len(self.dots), np.int64)
        found[self.dots] = np.roll(self.dots, -1)
        firsts = self.dots[self.bounds[:-1]]
        found[self.dots[self.lasts]] = (
            -1 if self.closed is None else np.where(self.closed, firsts, -1)
        )
        return found

    def mates(self) -> Array:
        """[dot, 2]: its predecessor and its successor."""
        return _mates(self.successors())

    def places(self) -> Array:
        """At each position in `dots`, the place along its curve."""
        return np.asarray(np.arange(len(self.dots)) - np.repeat(self.bounds[:-1], self.lengths))

    def twice_round(self) -> "Curves":
        """Closed curves as open ones, which pass each dot twice and end at the first."""
        lengths = 2 * self.lengths + 1
        laps = Curves(np.empty(lengths.sum()), np.append(0, lengths.cumsum()))
        places = laps.places() % np.repeat(self.lengths, lengths)
        return replace(laps, dots=self.dots[np.repeat(self.bounds[:-1], lengths) + places])

    def ranks(self) -> Array:
        """Each dot's place along its curve, from 0."""
        found = np.empty(len(self.dots), np.int64)
        found[self.dots] = self.places()
        return found

    def flipped(self, which: Array | bool = True) -> "Curves":
        positions = np.arange(len(self.dots))
        mirrored = np.repeat(self.bounds[:-1] + self.lasts, self.lengths) - positions
        turned = np.repeat(np.broadcast_to(which, len(self)), self.lengths)
        return replace(self, dots=self.dots[np.where(turned, mirrored, positions)])

    def chosen(self, which: Array) -> "Curves":
        lengths, closed = self.lengths, None if self.closed is None else self.closed[which]
        bounds = np.append(0, lengths[which].cumsum())
        return Curves(self.dots[np.repeat(which, lengths)], bounds, closed)

    def renamed(self, names: Array) -> "Curves":
        return replace(self, dots=names[self.dots])


def broken_rule(successors: Array, may_close: bool = False) -> str | None:
    """Why `next` is no grouping, if it is none."""
    entered = np.bincount(successors[successors >= 0], minlength=1)
    if entered.max() > 1:
        return f"dot {entered.argmax()} is the successor of {entered.max()} dots"
    curves = Curves.of_successors(successors)
    if curves.closed is None:
        return None
    looped = curves.spread(curves.closed & ((curves.lengths < FEWEST_CLOSED) | (not may_close)))
    short = f" of fewer than {FEWEST_CLOSED} dots" * may_close
    return f"dot {looped.argmax()} lies on a loop{short}" if looped.any() else None
