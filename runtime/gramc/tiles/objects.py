"""`components` over tiles: regions are numbered in each, joined across seams, and then grown.

In comes the image with its fields given. Out comes an array on the disk, which holds the very
numbers that the whole image would get.
"""

import itertools
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from gramc.backend.arrays import Array
from gramc.graph.evaluate import Box
from gramc.graph.objects import Numbering
from gramc.io import archives
from gramc.io.atomic import writing
from gramc.operators.components import components, grown, is_set
from gramc.tiles import windows
from gramc.tiles.grid import LEAST_OVERLAP, Tile, TileGrid
from gramc.tiles.image import LargeImage
from gramc.tiles.workspace import Record, Workspace

OPEN = -1  # of a site that a region may grow into
MOST_SITES_GROWN = 30_000_000  # at once, which take about 1 GB


def numbered_objects(
    image: LargeImage, grid: TileGrid, numbering: Numbering, space: Workspace, name: str
) -> tuple[Any, list[str]]:
    """The array, and any notes."""
    shape = image.whole.shape_on(numbering.axes)
    chunks = grid.chunks_on(numbering.axes, shape)
    step = space.stem(name)
    regions = TileRegions(
        image, grid, numbering, space.array(f"{name} in tiles", shape, chunks, "i4")
    )
    records = space.each(f"regions {step}", regions.number, grid.tiles)
    starts = np.cumsum([0, *(len(each["sizes"]) for each in records.values())])
    starts = starts[:-1].reshape(grid.counts)
    table = _joined(grid, records, starts, numbering.smallest)
    with writing(path := space.folder / f"numbers {step}.npy") as stream:
        archives.write_npy(stream, table)
    stored = space.array(name, shape, chunks, "i4" if table[0].max() < 2**31 else "i8")
    growth = TileGrowth(regions, starts, path, stored)
    records = space.each(f"growth {step}", growth.grow, grid.tiles)
    far = f"An object of `{name}` may be cut short, since `within` runs on over several tiles."
    return stored, [far] * (not all(each["settled"] for each in records.values()))


@dataclass(frozen=True)
class TileRegions:
    image: LargeImage
    grid: TileGrid
    numbering: Numbering
    stored: Any  # each tile's own numbers, and OPEN

    def rings(self) -> list[bool]:
        whole = self.image.whole.program.periodic - set(self.grid.sides)
        return [axis in whole for axis in self.numbering.axes]

    def number(self, tile: Tile) -> Record:
        """Records each number's size and first site, from 0, and the numbers on each face."""
        (axes, name, within, _), core = self.numbering, self.grid.core(tile)
        mask, *wider = map(is_set, self.image.values([name, within] if within else [name], core))
        numbers = components(mask, periodic=self.rings())
        # Numbers rise in the order of their first sites.
        highest = np.maximum.accumulate(numbers.ravel())
        first = np.searchsorted(highest, np.arange(highest[-1] + 1))
        corner = [core[axis].start if axis in core else 0 for axis in axes]
        places = np.transpose(np.unravel_index(first, mask.shape)) + corner
        record = {
            "sizes": np.bincount(numbers[mask], minlength=len(first)),
            "firsts": np.ravel_multi_index(tuple(places.T), self.stored.shape),
        }
        for axis, end in itertools.product(core, (0, -1)):
            record[f"{axis} {end}"] = numbers.take(end, axes.index(axis))
        if within:
            numbers[wider[0] & ~mask] = OPEN
        self.stored[windows.index_of(axes, core)] = numbers
        return record


def _joined(grid: TileGrid, records: dict[Tile, Record], starts: Array, smallest: float) -> Array:
    """The final number and the whole size of each tile's regions, with the tiles end to end."""
    links = [np.zeros((2, 0), int)]
    for tile, (n, axis) in itertools.product(records, enumerate(grid.sides)):
        if tile[n] + 1 < grid.counts[n] or axis in grid.periodic:
            after = (*tile[:n], (tile[n] + 1) % grid.counts[n], *tile[n + 1 :])
            faces = np.reshape([records[tile][f"{axis} -1"], records[after][f"{axis} 0"]], (2, -1))
            touching = np.unique(faces[:, faces.all(axis=0)], axis=1)
            links.append(touching + np.array([[starts[tile]], [starts[after]]]))
    sizes, firsts = (np.concatenate([r[k] for r in records.values()]) for k in ("sizes", "firsts"))
    pairs = np.concatenate(links, axis=1)
    graph = sparse.coo_array((np.ones(pairs.shape[1]), tuple(pairs)), (len(sizes),) * 2)
    count, region = connected_components(graph, directed=False)
    size, first = np.bincount(region, sizes).astype(np.int64), np.full(count, firsts.max())
    np.minimum.at(first, region, firsts)
    kept, number = np.flatnonzero(size >= max(smallest, 1)), np.zeros(count, np.int64)
    number[kept[np.argsort(first[kept])]] = np.arange(1, len(kept) + 1)
    return np.stack([number[region], size[region]])


@dataclass(frozen=True)
class TileGrowth:
    regions: TileRegions
    starts: Array  # of each tile's regions in the table
    table: Path
    stored: Any

    def grow(self, tile: Tile) -> Record:
        """The window is doubled until nothing from outside it could reach the core first."""
        regions, core = self.regions, self.regions.grid.core(tile)
        whole, axes = regions.image.whole, regions.numbering.axes
        margin = LEAST_OVERLAP if regions.numbering.within else 0
        while True:
            window, wider = (
                windows.widened(whole, core, dict.fromkeys(core, n)) for n in (margin, 2 * margin)
            )
            found = self._grown(window, core, guarded=True)
            sites = math.prod(len(wider.get(axis, range(whole.sizes[axis]))) for axis in axes)
            if (settled := found.min() >= 0) or sites > MOST_SITES_GROWN:
                break
            margin *= 2
        found = found if settled else self._grown(window, core, guarded=False)
        self.stored[windows.index_of(axes, core)] = found
        return {"settled": np.array(settled)}

    def _grown(self, window: Box, core: Box, guarded: bool) -> Array:
        """If `guarded`, the open sites on each cut are a region too, whose number is −1."""
        regions, grid, axes = self.regions, self.regions.grid, self.regions.numbering.axes
        own = windows.part_of(regions.stored, axes, window)
        starts, seeded = grid.on_sites(self.starts, window, axes), own > 0
        entries = own[seeded] + np.broadcast_to(starts, own.shape)[seeded]
        table = np.load(self.table, "r")
        present, entry_of_site = np.unique(entries, return_inverse=True)
        entry_numbers, entry_sizes = np.concatenate([[[0], [0]], table[:, present]], axis=1)
        numbers, firsts, ranks = np.unique(entry_numbers, return_index=True, return_inverse=True)
        seeds = np.zeros(own.shape, np.int32)
        seeds[seeded] = ranks[1:][entry_of_site]
        if regions.numbering.within:
            for axis, sites in window.items() if guarded else ():
                for end, beyond in ((0, sites.start - 1), (len(sites) - 1, sites.stop)):
                    if axis in grid.periodic or 0 <= beyond < grid.sizes[axis]:
                        face = windows.index_of(axes, {axis: range(end, end + 1)})
                        seeds[face][(own[face] != 0) & (seeds[face] == 0)] = len(numbers)
            seeds = grown(seeds, own != 0, np.append(entry_sizes[firsts], 0), regions.rings())
        inner = windows.index_of(axes, windows.within(window, core))
        return np.append(numbers, -1).astype(self.stored.dtype)[seeds[inner]]
