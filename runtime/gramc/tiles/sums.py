"""A `sum` or `mean` over a whole image, added up from the cores of its tiles.

In come the image and the operator. Out comes its result.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.memory import require_memory
from gramc.graph.lets import reduced_values, summand_weight
from gramc.tiles import windows
from gramc.tiles.grid import Tile, TileGrid
from gramc.tiles.image import LargeImage
from gramc.tiles.workspace import Record, Workspace
from gramc_compiler.ir.program import Operation


def whole_sum(image: LargeImage, grid: TileGrid, operation: Operation, space: Workspace) -> Array:
    whole, summand = image.whole, image.whole.program.lets[operation.operand]
    shape = whole.shape_on(operation.axes)
    require_memory(8 * math.prod(shape), f"`{operation.name}`")
    tiles = [tile for tile in grid.tiles if windows.owns(whole, grid.core(tile), summand)]
    total, call = np.zeros(shape), partial(_part, image.keeping([summand]), grid, operation)
    for tile, record in space.each(f"sum {space.stem(operation.name)}", call, tiles).items():
        total[windows.index_of(operation.axes, grid.core(tile))] += record["sum"]
    total *= summand_weight(whole, operation)
    return total


def _part(image: LargeImage, grid: TileGrid, operation: Operation, tile: Tile) -> Record:
    problem = image.bound(window := image.around(grid.core(tile)))
    core = windows.within(window, grid.core(tile))
    if not problem.program.terms:  # it reads off the grid
        return {"sum": np.zeros(())}
    lets = {operation.operand: windows.confined(problem, problem.program.terms[0], core)}
    problem = replace(problem, program=replace(problem.program, lets=lets))
    found = reduced_values(problem, replace(operation, operator="sum"), {})
    return {"sum": np.asarray(found[windows.index_of(operation.axes, core)])}
