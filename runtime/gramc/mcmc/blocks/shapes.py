"""The shapes of blocks, where they are placed, and which of them can be resampled together."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.cells import Grid


@dataclass(frozen=True, eq=False)
class Shape:
    """A box of cells in fields that have the same axes. A strip runs the whole of one axis."""

    fields: tuple[str, ...]
    widths: dict[str, int]  # on every axis but the long one
    long: str | None = None

    def __str__(self) -> str:
        widths = "×".join(map(str, self.widths.values()))
        if not self.long:
            return f"tiles of {widths}"
        one = math.prod(self.widths.values()) == 1
        return f"{'lines' if one else f'strips of {widths}'} along {self.long}"

    def spans(self, grid: Grid, axis: str) -> bool:
        return axis == self.long or self.widths[axis] == grid.sizes[axis]

    def offsets(self) -> list[dict[str, int]]:
        """The places across one column."""
        places = itertools.product(*map(range, self.widths.values()))
        return [dict(zip(self.widths, place, strict=True)) for place in places]

    def corners(self, grid: Grid) -> dict[str, range]:
        """Where a block may begin, on each axis."""
        return {
            axis: range(size if axis in grid.periodic and width < size else size - width + 1)
            for axis, width in self.widths.items()
            for size in [grid.sizes[axis]]
        }

    def cells(self, grid: Grid) -> Array:
        """[block, cell]: the flat index of each."""
        corners, found = self.corners(grid), []
        for corner in itertools.product(*corners.values()):
            ranges = {
                a: n + np.arange(self.widths[a]) for a, n in zip(corners, corner, strict=True)
            }
            if self.long:
                ranges[self.long] = np.arange(grid.sizes[self.long])
            at = dict(zip(ranges, np.ix_(*ranges.values()), strict=True))
            found.append(np.concatenate([grid.index(name, at).ravel() for name in self.fields]))
        return np.array(found)


def coloured_corners(
    grid: Grid, shape: Shape, reach: dict[str, int]
) -> tuple[dict[str, Array], Array]:
    """Every block's corner, sorted by colour, and where each colour begins and the last one ends.

    Two blocks of one colour are, on some axis, further apart than any term or grammar can `reach`.
    """
    corners = shape.corners(grid)
    count = math.prod(map(len, corners.values()))
    indices = np.indices(tuple(map(len, corners.values()))).reshape(len(corners), count)
    colour = np.zeros(count, np.int64)
    for axis, index in zip(corners, indices, strict=True):
        period = shape.widths[axis] + reach[axis]
        # Around a ring, blocks after the last whole period are too near the first ones.
        late = (index >= grid.sizes[axis] // period * period) & (axis in grid.periodic)
        colour = colour * 2 * period + index % period + late * period
    order = np.argsort(colour, kind="stable")
    firsts = np.append(np.unique(colour[order], return_index=True)[1], count)
    return dict(zip(corners, indices[:, order], strict=True)), firsts
