"""How an image is cut into tiles, and the order in which they are solved.

In come the sizes of its axes and the side that was asked for. Out comes a `TileGrid`.
"""

import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.evaluate import Box
from gramc.tiles.locality import Locality

Tile = tuple[int, ...]  # its place among the tiles, along each axis that is cut
# The overlap is this share of a side, which adds a quarter to the work in two dimensions.
SIDES_AN_OVERLAP, LEAST_OVERLAP = 16, 16
CHUNK_SITES = 2**18  # of the files that are written: a viewer shows such a chunk at once


@dataclass(frozen=True)
class TileGrid:
    """Each mapping has the axes that are cut. A tile's core is the part that it decides."""

    sizes: dict[str, int]
    sides: dict[str, int]  # the last core may be shorter
    chunks: dict[str, int]  # which divide the sides, so that no two tiles write to one
    overlaps: dict[str, int]
    periodic: frozenset[str]

    @cached_property
    def counts(self) -> tuple[int, ...]:
        return tuple(-(-self.sizes[axis] // side) for axis, side in self.sides.items())

    @property
    def tiles(self) -> list[Tile]:
        return list(np.ndindex(self.counts))

    def core(self, tile: Tile) -> Box:
        return {
            axis: range(self.sizes[axis])[place * side : (place + 1) * side]
            for place, (axis, side) in zip(tile, self.sides.items(), strict=True)
        }

    def holder(self, site: Mapping[str, int]) -> Tile:
        return tuple(site[axis] // side for axis, side in self.sides.items())

    def neighbours(self, tile: Tile) -> Iterator[Tile]:
        """The other tiles that touch it, if only at a corner."""
        places = (
            {n % count for n in near} if axis in self.periodic else set(near) & set(range(count))
            for axis, count, place in zip(self.sides, self.counts, tile, strict=True)
            for near in [range(place - 1, place + 2)]
        )
        return (other for other in itertools.product(*places) if other != tile)

    def rounds(self, as_a_front: bool) -> Array:
        """The round in which each tile is solved. Tiles that touch never share one.

        Colours take the fewest rounds, but leave the last tiles walled in. A front that moves out
        from one corner leaves every tile an open side, which hard rules and draws need.
        """
        found = np.full(self.counts, -1)
        for tile in self.tiles:
            taken = {-1, *(found[other] for other in self.neighbours(tile))}
            free = (n for n in itertools.count() if n not in taken)
            found[tile] = max(taken) + 1 if as_a_front else next(free)
        return found

    def on_sites(self, values: Array, window: Box, axes: Sequence[str]) -> Array:
        """From a value for each tile, one for each site of a window, to broadcast on those axes."""
        holders = (np.array(window[a]) % self.sizes[a] // side for a, side in self.sides.items())
        order = [list(self.sides).index(axis) for axis in axes if axis in self.sides]
        spare = [n for n, axis in enumerate(axes) if axis not in self.sides]
        return np.expand_dims(np.transpose(values[np.ix_(*holders)], order), spare)

    def chunks_on(self, axes: Sequence[str], shape: Sequence[int]) -> tuple[int, ...]:
        return tuple(self.chunks.get(axis, size) for axis, size in zip(axes, shape, strict=True))


def tile_grid(
    locality: Locality,
    sizes: Mapping[str, int],
    periodic: Collection[str],
    side: int,
    overlap: int | None,
) -> TileGrid:
    """Tiles of about that side. Where an axis must stay whole, they are strips of the same area."""
    if long := [sizes[axis] / side for axis in locality.whole if sizes[axis] > side]:
        side = math.ceil(side / math.prod(long) ** (1 / len(locality.axes)))
    wanted, overlaps = {}, {}
    for axis in locality.axes:
        least = LEAST_OVERLAP + 2 * locality.radius[axis]
        over = max(side // SIDES_AN_OVERLAP, least) if overlap is None else overlap
        over = max(over, 2 * locality.radius[axis])  # so that it holds every term that it touches
        own = max(side, 4 * locality.radius[axis], least * bool(long))
        if own + 2 * over * (axis in periodic) < sizes[axis]:  # a window must not meet itself
            wanted[axis], overlaps[axis] = own, over
    kept = math.prod(
        sizes[axis] for axis in (*locality.axes, *locality.whole) if axis not in wanted
    )
    longest = max(2 * LEAST_OVERLAP, (CHUNK_SITES / kept) ** (1 / max(1, len(wanted))))
    sides, chunks = {}, {}
    for axis, own in wanted.items():
        size, parts = sizes[axis], max(1, round(own / longest))
        chunk = math.ceil(size / math.ceil(size / own) / parts)
        while 0 < size % (chunk * parts) < 2 * locality.radius[axis]:  # no term may span a tile
            chunk += 1
        sides[axis], chunks[axis] = chunk * parts, chunk
    own_sizes = {axis: sizes[axis] for axis in sides}
    return TileGrid(own_sizes, sides, chunks, overlaps, frozenset(sides) & frozenset(periodic))
