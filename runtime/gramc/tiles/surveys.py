"""What an operator such as `features` must know of the whole image, read a tile at a time.

In come the image and the operator. Out comes the very `Survey` that a whole run would make.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.evaluate import Box
from gramc.graph.operations import arguments_of
from gramc.operators.survey import Survey, Window, surveyed
from gramc.tiles import windows
from gramc.tiles.grid import Tile, TileGrid
from gramc.tiles.image import LargeImage
from gramc.tiles.workspace import Record, Workspace
from gramc_compiler.ir.program import Operation


def whole_survey(
    image: LargeImage, grid: TileGrid, operation: Operation, space: Workspace
) -> Survey:
    whole, axes = image.whole, operation.operand_axes
    operand = Operand(image, grid, operation)
    return surveyed(
        operation.operator,
        arguments_of(whole, operation, {}),
        partial(operand.read, space),
        whole.shape_on(axes),
        [whole.program.border(axis) for axis in axes],
    )


@dataclass(frozen=True)
class Operand:
    image: LargeImage
    grid: TileGrid
    operation: Operation

    def read(self, space: Workspace, slices: Window) -> Array:
        axes, sizes = self.operation.operand_axes, self.image.whole.sizes
        wanted = {axis: range(sizes[axis])[each] for axis, each in zip(axes, slices, strict=True)}
        if all(sites.step == 1 for sites in wanted.values()):
            return self._values(wanted)
        found = np.empty([len(sites) for sites in wanted.values()])
        step = f"survey {space.stem(repr((self.operation.name, wanted)))}"
        for tile, record in space.each(
            step, partial(self._thinned, wanted), self.grid.tiles
        ).items():
            found[windows.index_of(axes, self._ranks(wanted, tile))] = record["values"]
        return found

    def _ranks(self, wanted: Box, tile: Tile) -> Box:
        """Which of the wanted sites a tile holds."""
        return {
            axis: range(*np.searchsorted(wanted[axis], [sites.start, sites.stop]))
            for axis, sites in self.grid.core(tile).items()
            if axis in wanted
        }

    def _thinned(self, wanted: Box, tile: Tile) -> Record:
        own = {a: wanted[a][r.start : r.stop] for a, r in self._ranks(wanted, tile).items()}
        return {"values": self._values(wanted | own)}

    def _values(self, wanted: Box) -> Array:
        if not all(wanted.values()):
            return np.empty([len(sites) for sites in wanted.values()])
        box = {a: range(s.start, s[-1] + 1) for a, s in wanted.items() if a in self.grid.sides}
        (values,) = self.image.values([self.operation.operand], box)
        index = (
            slice(None, None, s.step) if a in box else slice(s.start, s.stop, s.step)
            for a, s in wanted.items()
        )
        return values[tuple(index)]
