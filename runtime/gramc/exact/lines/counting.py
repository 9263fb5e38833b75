"""Exact counts of lines: a graph of hard rules goes in, and its number of legal fields comes out.

Paths are counted in Python's integers. Lines that allow the same labels are counted once, and a run
of equal columns is a power of one matrix.
"""

import itertools
import math

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.memory import require_memory
from gramc.exact.lines.groups import lines_of
from gramc.exact.lines.line import COSTS_A_PIECE, Line
from gramc.exact.trellis import Trellis
from gramc.graph.evaluate import box_shape, over, pieces
from gramc.graph.factor_graph import FactorGraph
from gramc_compiler.errors import DataError

MOST_NANOSECONDS = 10**11
# What Python's integers cost, in nanoseconds. Products take Karatsuba's power of the words.
A_STEP, AN_OPERATION, BITS_A_WORD, KARATSUBA = 5000, 50, 30, math.log2(3)


def _allowed(line: Line) -> tuple[Array, Array]:
    """[column, label, kind of line], and how many lines there are of each kind."""
    trellis, shape = line.trellis, box_shape(line.box)
    lines = math.prod(shape) // trellis.length
    if not line.varies:
        return np.broadcast_to(True, (trellis.length, trellis.labels, 1)), np.array([lines])
    require_memory(2 * trellis.labels * math.prod(shape), f"what `{line.fields[0]}` may be")
    allowed = np.empty((trellis.labels, *shape), bool)
    for piece in pieces(line.box, trellis.labels, COSTS_A_PIECE):
        allowed[over(piece)] = line.costs(piece) < np.inf
    rows = np.moveaxis(allowed, (1 + line.axes.index(line.axis), 0), (-2, -1)).reshape(lines, -1)
    packed = np.ascontiguousarray(np.packbits(rows, axis=1))
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, examples, repeats = np.unique(keys, return_index=True, return_counts=True)
    return rows[examples].T.reshape(trellis.length, trellis.labels, -1), repeats


def _across(trellis: Trellis, column: int, allowed: Array, paths: Array) -> Array:
    """Takes the paths [state, kind of line] over one column."""
    first = min(column, trellis.head) * trellis.phases
    for layer in trellis.layers[first : first + trellis.phases]:
        brought = np.where(allowed[layer.label], paths[layer.source], 0)
        paths = np.zeros((layer.targets, brought.shape[1]), object)
        np.add.at(paths, layer.target, brought)
    return paths


def _after_run(trellis: Trellis, allowed: Array, columns: int, paths: Array) -> Array:
    """Takes the paths of one kind of line over equal columns past the head, by squaring."""
    matrix = _across(trellis, trellis.head, allowed, np.eye(len(paths), dtype=int).astype(object))
    while columns:
        paths = matrix @ paths if columns & 1 else paths
        columns >>= 1
        matrix = matrix @ matrix if columns else matrix
    return paths


def _count(line: Line, bits: float) -> int:
    trellis, (allowed, repeats) = line.trellis, _allowed(line)
    words = bits / repeats.sum() / BITS_A_WORD
    changes = np.flatnonzero((allowed[1:] != allowed[:-1]).any(axis=(1, 2))) + 1
    borders = np.union1d(changes, [*range(trellis.head + 1), trellis.length])
    runs, states = np.diff(borders), len(trellis.end)
    stepping = runs * (
        A_STEP * trellis.phases + len(repeats) * trellis.arcs * (AN_OPERATION + words)
    )
    own = runs * words / trellis.length
    squares = states**3 * (AN_OPERATION * np.log2(2 * runs) + 3 * own**KARATSUBA)
    squaring = len(repeats) * (
        A_STEP * np.log2(4 * runs) + squares + states**2 * words * own ** (KARATSUBA - 1)
    )
    if np.minimum(stepping, squaring).sum() > MOST_NANOSECONDS:
        raise too_long(bits)
    paths = np.repeat(np.where(trellis.start < np.inf, 1, 0)[:, None], len(repeats), 1).astype(
        object
    )
    for (first, stop), squared in zip(
        itertools.pairwise(borders), squaring < stepping, strict=True
    ):
        if squared and first >= trellis.head:
            kinds = zip(allowed[first].T, paths.T, strict=True)
            ends = [_after_run(trellis, a[:, None], int(stop - first), each) for a, each in kinds]
            paths = np.stack(ends, axis=1)
            continue
        for column in range(first, stop):
            paths = _across(trellis, column, allowed[column], paths)
    counts = paths[trellis.end < np.inf].sum(axis=0)
    powers = [pow(each, int(n)) for each, n in zip(counts, repeats, strict=True)]
    while len(powers) > 1:  # by pairs, so that the factors of a product are of one size
        powers = [math.prod(powers[n : n + 2]) for n in range(0, len(powers), 2)]
    return int(powers[0])


def too_long(bits: float) -> DataError:
    return DataError(
        f"the count has about {bits * math.log10(2):,.0f} digits, which would take too long to "
        "work out. `evidence` gives the log of such a sum."
    )


def count(graph: FactorGraph, bits: float) -> int:
    """The graph has no finite cost but 0, and its count has about so many bits."""
    return math.prod(_count(line, bits) for line in lines_of(graph))
