"""The sums behind the tables of objects and of thicknesses, added up from the tiles' cores.

In comes the image with its fields given. Out come the sums that the whole image would give.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from gramc.backend.arrays import Array
from gramc.io.objects import ObjectSums, object_sums, thicknesses
from gramc.tiles import windows
from gramc.tiles.grid import Tile, TileGrid
from gramc.tiles.image import LargeImage
from gramc.tiles.workspace import Record, Workspace


def summed_objects(
    image: LargeImage, grid: TileGrid, name: str, intensities: Sequence[str], space: Workspace
) -> ObjectSums:
    call = partial(_objects, image, grid, name, intensities)
    records = list(space.each(f"table {space.stem(name)}", call, grid.tiles).values())
    numbers, totals = (np.concatenate([r[key] for r in records]) for key in ("numbers", "totals"))
    return ObjectSums(totals, tuple(records[0]["names"].tolist())).renumbered(numbers)


def _objects(
    image: LargeImage, grid: TileGrid, name: str, intensities: Sequence[str], tile: Tile
) -> Record:
    """A row for each object that the tile holds, and not for each of the image's."""
    core = grid.core(tile)
    labels = image.part(name, image.whole.data[name], core)
    inside, ranks = labels > 0, np.zeros(labels.shape, np.int32)
    numbers, ranks[inside] = np.unique(labels[inside], return_inverse=True)
    images = {other: image.part(other, image.given[other], core) for other in intensities}
    origin = [core[axis].start if axis in core else 0 for axis in image.axes[name]]
    sums = object_sums(ranks + inside, images, origin)
    return {"numbers": numbers, "totals": sums.totals[1:], "names": np.array(sums.intensities, str)}


def summed_layers(
    image: LargeImage, grid: TileGrid, name: str, across: str, space: Workspace
) -> Array:
    field = image.whole.program.fields[name]
    others = tuple(axis for axis in field.axes if axis != across)
    found = np.zeros((*image.whole.shape_on(others), len(field.symbols)), int)
    call = partial(_layers, image, grid, name, across)
    for tile, record in space.each(f"layers {space.stem(name)}", call, grid.tiles).items():
        found[windows.index_of(others, grid.core(tile))] += record["counts"]
    return found


def _layers(image: LargeImage, grid: TileGrid, name: str, across: str, tile: Tile) -> Record:
    field = image.whole.program.fields[name]
    labels = image.part(name, image.given[name], grid.core(tile))
    return {"counts": thicknesses(labels, field.axes.index(across), field.symbols)}
