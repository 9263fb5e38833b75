"""Copies the arrays that cannot be read a tile at a time, such as a TIFF in compressed strips.

In comes the image. Out comes one whose arrays all can, so that time stays in proportion to area.
"""

import itertools
import math
from functools import partial
from typing import Any

from gramc.backend.memory import require_memory
from gramc.io.lazy import computed, is_lazy
from gramc.tiles.grid import TileGrid
from gramc.tiles.image import LargeImage
from gramc.tiles.workspace import Record, Workspace


def staged(image: LargeImage, grid: TileGrid, space: Workspace) -> LargeImage:
    copies = {}
    for number, (name, array) in enumerate(image.given.items()):
        if not (axes := image.axes.get(name)) or not array.ndim:
            continue
        axes += ("",) * (array.ndim - len(axes))  # colours
        block = array.chunksize if is_lazy(array) else array.shape
        spanned = [axis for axis, n in zip(axes, block, strict=True) if n == grid.sizes.get(axis)]
        if not spanned:
            continue
        require_memory(3 * math.prod(block) * array.dtype.itemsize, f"one strip of `{name}`")
        chunks = [grid.chunks[a] if a in spanned else n for a, n in zip(axes, block, strict=True)]
        step = f"copy {number}"
        copies[name] = space.array(step, array.shape, chunks, array.dtype)
        call = partial(_copy, array, copies[name], block)
        if is_lazy(array):
            counts = (range(-(-size // n)) for size, n in zip(array.shape, block, strict=True))
            space.each(step, call, itertools.product(*counts))
        else:
            space.once(step, partial(call, (0,) * array.ndim))
    return image.with_given(copies)


def _copy(array: Any, copy: Any, block: tuple[int, ...], place: tuple[int, ...]) -> Record:
    index = tuple(slice(at * n, (at + 1) * n) for at, n in zip(place, block, strict=True))
    copy[index] = computed(array[index])
    return {}
