"""The states of chains at some looks, left in the storage of the move that made them.

A move's own arrays go in. Totals read them as they are, and only what needs fields unpacks them.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.problem import Fields

BYTES_OF_LOOKS = (
    2**22
)  # that a move keeps at a time: Python's share is small, and a cache holds them
MOST_DISTANCES = (
    32  # a diagonal wraps around four rings in 16 ways, and each of two colours differs
)


@dataclass(frozen=True, eq=False)
class Storage:
    """How a group of chains lies in one row of cells. Rows are padded by a vector at least."""

    places: Callable[[str], Array]  # of a field's sites, [seat, *sites]
    seats: int
    bits: bool  # cells are the bits of 64-bit words, and else bytes


@dataclass(eq=False)
class States:
    """All chains, at each of some looks. They hold until their move goes on."""

    unpack: Callable[[], Fields]
    looks: int = 1
    storage: Storage | None = None
    cells: Array | None = None  # [look, group, cell or word], if there is a `storage`
    seat_of: Array | slice = field(
        default_factory=lambda: slice(None)
    )  # of each chain, counted through all groups

    @cached_property
    def _unpacked(self) -> Fields:
        return self.unpack()

    def fields(self) -> Fields:
        """Each [look, chain, *sites]."""
        return self._unpacked


def states_of(fields: Fields) -> States:
    """One look at fields [chain, *sites]."""
    return States(lambda: {name: each[None] for name, each in fields.items()})


def by_distances(distances: Array, most: int | None = None) -> list[tuple[list[int], Array]] | None:
    """Each distinct column of [site, point], with flags of its points. None if there are many."""
    groups: list[tuple[list[int], Array]] = []
    left = np.ones(distances.shape[1], bool)
    while left.any():
        if len(groups) == (most or MOST_DISTANCES):
            return None
        column = distances[:, left.argmax()]
        points = (distances == column[:, None]).all(axis=0)
        groups.append((column.tolist(), points))
        left ^= points
    return groups
