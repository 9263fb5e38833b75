"""Every legal configuration of a small grid, and whether blocks can join them all."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gramc.backend.arrays import Array
from gramc.constraints.legal import ConstraintSolver
from gramc.graph.cells import Grid
from gramc.graph.evaluate import varies
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.tabulate import grid_of
from gramc.mcmc.blocks.shapes import Shape
from gramc_compiler.errors import Infeasible

MOST_SOLUTIONS = 2**17
ENOUGH_SOLUTIONS = 2**12
MOST_CELLS = 200
GRIDS_TESTED = 2  # the largest ones, so that both an odd and an even size are among them


@dataclass(frozen=True)
class Listing:
    """The legal configurations of one small grid."""

    grid: Grid
    cells: Array  # those in which solutions may differ
    solutions: Array  # [solution, one of `cells`]


def listing(solver: ConstraintSolver) -> Listing | None:
    """Lists a grid's legal configurations; None if they are too many."""
    if len(solver.undecided) > MOST_CELLS:
        return None
    found = solver.solutions(min(MOST_SOLUTIONS, 2**26 // solver.grid.cells))
    return (
        None
        if found is None
        else Listing(solver.grid, solver.undecided, found[:, solver.undecided])
    )


def _growing(sizes: dict[str, int]) -> Iterator[dict[str, int]]:
    small = {axis: min(2, size) for axis, size in sizes.items()}
    while math.prod(small.values()) <= MOST_CELLS:
        yield small
        growing = [axis for axis in small if small[axis] < sizes[axis]]
        if not growing:
            return
        axis = min(growing, key=small.__getitem__)
        small = small | {axis: small[axis] + 1}


def small_listings(
    graph: FactorGraph, wanted: dict[str, int], allowed: dict[str, Array]
) -> list[Listing]:
    """Of grids that reach the `wanted` sizes, or else of the largest that can be listed.

    In place of what the data say of single sites, each field has the symbols that are `allowed`.
    """
    program = graph.program
    terms = [t for t in program.terms if len(graph.unknowns(t)) > 1 or not varies(graph, t.formula)]
    bare = replace(graph, program=replace(program, terms=tuple(terms)), pinned={})
    single = {axis: 1 for name in graph.free for axis in program.fields[name].axes}
    found = []
    for sizes in _growing({axis: graph.sizes[axis] for axis in wanted}):
        grid = grid_of(replace(bare, sizes=graph.sizes | single | sizes), hard_only=True)
        for name in graph.free:
            costs = np.moveaxis(grid.fields[name].costs, 0, -1)
            grid.fields[name].costs = np.moveaxis(np.where(allowed[name], costs, np.inf), -1, 0)
        try:
            listed = listing(ConstraintSolver(grid))
        except Infeasible:
            continue
        if listed is None:
            break
        if len(listed.solutions):
            found.append(listed)
        large = all(sizes[axis] >= size for axis, size in wanted.items())
        if len(listed.solutions) > (ENOUGH_SOLUTIONS if large else MOST_SOLUTIONS // 2):
            break
    return found[-GRIDS_TESTED:]


def _moves(grid: Grid, shape: Shape, joined: Sequence[str]) -> Array:
    """The cells of each block, but none goes all the way around a ring.

    A change that needs such a block alters a winding number, and on a large torus it is so rare
    that no run would see it.
    """
    widths = {axis: min(width, grid.sizes[axis]) for axis, width in shape.widths.items()}
    widths |= {shape.long: grid.sizes[shape.long]} if shape.long else {}
    for axis in widths:
        if axis in grid.periodic and axis in joined:
            widths[axis] = max(1, min(widths[axis], grid.sizes[axis] - 1))
    return Shape(shape.fields, widths).cells(grid)


def _merged(piece: Array, alike: Array) -> Array:
    """Joins the pieces of solutions that have the same key. A piece goes by its first solution."""
    order = np.argsort(alike)
    pairs = np.flatnonzero(alike[order[1:]] == alike[order[:-1]])
    left, right = order[pairs], order[pairs + 1]
    while (apart := piece[left] != piece[right]).any():
        left, right = left[apart], right[apart]
        ends = piece[left], piece[right]
        piece[np.maximum(*ends)] = np.minimum(*ends)
        while not np.array_equal(further := piece[piece], piece):
            piece = further
    return piece


def connects(
    listed: Listing, shapes: Sequence[Shape], joined: Sequence[str], held: bool = False
) -> bool:
    """With `held`, they must do so while a middle cell and a corner keep their values."""
    grid, solutions = listed.grid, listed.solutions
    middle = {axis: np.array([0, size // 2]) for axis, size in grid.sizes.items()}
    fixed = np.isin(listed.cells, [grid.index(name, middle) for name in grid.fields if held])
    symbols = max(field.symbols for field in grid.fields.values())
    marks = np.random.default_rng(0).integers(
        2**63, size=(len(listed.cells), symbols), dtype=np.uint64
    )
    hashes = np.take_along_axis(marks, solutions.T, axis=1)
    wanted = len(np.unique(hashes[fixed].sum(axis=0)))
    whole, piece = hashes.sum(axis=0), np.arange(len(solutions))
    for shape in shapes:
        for cells in _moves(grid, shape, joined):
            if (free := np.isin(listed.cells, cells) & ~fixed).any():
                piece = _merged(piece, whole - hashes[free].sum(axis=0))
            if np.count_nonzero(piece == np.arange(len(piece))) == wanted:
                return True
    return False
