"""Dots, and the array that groups them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gramc.backend.arrays import Array, first_index, numbers
from gramc.links.box import log_volume
from gramc.links.geometry import padded
from gramc_compiler.errors import DataError
from gramc_compiler.limits import Limit

DOTS = Limit(10_000_000, "dots")
NEXT = "next"


@dataclass(frozen=True)
class Scene:
    """The observed dots."""

    points: Array  # [dot, 3]
    uniform: Array  # each dot's energy as a point that is uniform in the box
    frames: Array | None = None  # [dot, 2]: the film's frames before its own, and after it
    directions: Array | None = None  # [dot, 3], unit vectors, where they are measured

    def __len__(self) -> int:
        return len(self.points)

    @classmethod
    def joined(cls, scenes: Sequence["Scene"]) -> "Scene":
        columns = zip(*(vars(scene).values() for scene in scenes), strict=True)
        found: list[Any] = [None if each[0] is None else np.concatenate(each) for each in columns]
        return cls(*found)

    def reordered(self, order: Array) -> "Scene":
        found: list[Any] = [None if each is None else each[order] for each in vars(self).values()]
        return Scene(*found)


def scene_of(points: Array, box: Array | None) -> Scene:
    if box is None:
        return Scene(padded(points), np.full(len(points), log_volume(points)))
    inside = ((points >= 0) & (points <= box)).all(axis=1)
    return Scene(padded(points), np.where(inside, np.log(box).sum(), np.inf))


def successors_of(value: Any, count: int) -> Array:
    """Checks `next` as an array. Whether it is a grouping is left to the caller."""
    found = numbers(NEXT, value) if np.size(value) else np.zeros(0)
    if found.shape != (count,):
        raise DataError(f"`{NEXT}` has shape {found.shape}, but there are {count} dots")
    if not (right := (found >= -1) & (found < count) & (found == np.floor(found))).all():
        raise DataError(
            f"`{NEXT}` holds {found[~right][0]:g} at {first_index(~right)}; "
            "expected the row of a dot, or -1"
        )
    return found.astype(np.int64)
