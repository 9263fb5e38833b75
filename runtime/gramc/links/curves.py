"""A grouping of dots, as curves."""

from dataclasses import dataclass

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.kernels import Kernel


@Kernel
def _trace(mates: Array, heads: Array, seen: Array, dots: Array, bounds: Array) -> int:
    curves = filled = 0
    for head in heads:
        if not seen[head]:
            before, dot = -1, head
            while dot >= 0:
                dots[filled], seen[dot] = dot, True
                filled += 1
                before, dot = dot, mates[dot, 0] + mates[dot, 1] - before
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

    @classmethod
    def of_mates(cls, mates: Array, heads: Array | None = None) -> "Curves":
        """From each dot's two neighbours, or −1. Dots on loops are left out."""
        heads = np.flatnonzero(mates.min(axis=1) < 0) if heads is None else heads
        dots, bounds = np.empty(len(mates), np.int64), np.zeros(len(mates) + 1, np.int64)
        seen = np.zeros(len(mates), bool)
        curves = _trace(np.ascontiguousarray(mates, np.int64), heads, seen, dots, bounds)
        return cls(dots[: bounds[curves]], bounds[: curves + 1])

    @classmethod
    def of_successors(cls, successors: Array) -> "Curves":
        mates = _mates(successors)
        return cls.of_mates(mates, np.flatnonzero(mates[:, 0] < 0))

    @classmethod
    def of_rows(cls, rows: Array) -> "Curves":
        """Paths of one length, which may share dots."""
        dots = np.ascontiguousarray(rows, np.int64).reshape(-1)
        return cls(dots, np.arange(len(rows) + 1) * rows.shape[1])

    def __len__(self) -> int:
        return len(self.bounds) - 1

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
        found[self.dots[self.lasts]] = -1
        return found

    def mates(self) -> Array:
        """[dot, 2]: its predecessor and its successor."""
        return _mates(self.successors())

    def ranks(self) -> Array:
        """Each dot's place along its curve, from 0."""
        found = np.empty(len(self.dots), np.int64)
        found[self.dots] = np.arange(len(self.dots))
        return np.asarray(found - self.spread(self.bounds[:-1]))

    def flipped(self, which: Array | bool = True) -> "Curves":
        positions = np.arange(len(self.dots))
        mirrored = np.repeat(self.bounds[:-1] + self.lasts, self.lengths) - positions
        turned = np.repeat(np.broadcast_to(which, len(self)), self.lengths)
        return Curves(self.dots[np.where(turned, mirrored, positions)], self.bounds)

    def chosen(self, which: Array) -> "Curves":
        lengths = self.lengths
        return Curves(self.dots[np.repeat(which, lengths)], np.append(0, lengths[which].cumsum()))

    def renamed(self, names: Array) -> "Curves":
        return Curves(names[self.dots], self.bounds)


def broken_rule(successors: Array) -> str | None:
    """Why `next` is no grouping, if it is none."""
    entered = np.bincount(successors[successors >= 0], minlength=1)
    if entered.max() > 1:
        return f"dot {entered.argmax()} is the successor of {entered.max()} dots"
    looped = np.ones(len(successors), bool)
    looped[Curves.of_successors(successors).dots] = False
    return f"dot {looped.argmax()} lies on a loop" if looped.any() else None
