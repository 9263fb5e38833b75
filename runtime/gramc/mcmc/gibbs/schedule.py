"""The passes of one sweep: which vectors each visits, and which ghosts it leaves out of date."""

import functools
from dataclasses import dataclass

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.simd.vector import LANES, WORDS
from gramc.graph.evaluate import Box, box_slices, fixed_index
from gramc.graph.factor_graph import FactorGraph
from gramc.mcmc.gibbs.layout import LatticeLayout
from gramc_compiler.codegen.sites.plan import FieldPlan, LatticePlan

# Vectors that share a random stream: enough to repay its start, few enough to share out evenly.
TILE = {False: 64, True: 8}
PASS = np.dtype(
    [
        (name, np.int64)
        for name in (
            *("number", "field", "colour", "gaps", "first", "last", "tile", "tiles"),
            *("first_entry", "entries", "first_ghost", "last_ghost"),
        )
    ]
)


@dataclass(frozen=True)
class Phase:
    """A part of one field, and the passes that sweep its colours."""

    field: int
    box: Box  # the least that holds it
    passes: range


@dataclass
class Schedule:
    """The passes of one sweep, and the vectors that they visit."""

    phases: list[Phase]
    passes: Array
    work: Array  # where each vector starts within its colour
    masks: Array  # its lanes that are updated


def in_lattice_order(graph: FactorGraph, layout: LatticeLayout, name: str, array: Array) -> Array:
    """A field's array, with its last axes put in the lattice's order."""
    axes = graph.program.fields[name].axes
    return np.moveaxis(
        array, [axes.index(axis) - len(axes) for axis in layout.axes], range(-len(axes), 0)
    )


def schedule(graph: FactorGraph, plan: LatticePlan, layout: LatticeLayout) -> Schedule:
    """Plans a sweep. The passes' ghosts are left to the device, which refreshes them."""
    phases: list[Phase] = []
    passes: list[tuple[int, ...]] = []
    work = [np.empty(0, np.int32)]
    masks: list[Array] = [np.empty(0, np.uint64 if plan.packed else np.uint16)]
    first, first_entry, tile = 0, 0, TILE[plan.packed]
    for number, field in enumerate(plan.fields):
        for flags in layout.phases(_apart(graph, field)):
            first_pass = len(passes)
            for colour, bits in enumerate(_active(graph, layout, field.name, flags)):
                vectors = bits.view(masks[0].dtype).reshape(-1, WORDS if plan.packed else 1)
                used = np.flatnonzero(vectors.any(axis=1)).astype(np.int32)
                if used.size:
                    work.append(used * np.int32(WORDS if plan.packed else LANES))
                    masks.append(vectors[used].ravel())
                    which = len(passes), number, colour, len(field.compared)
                    where = first, first + used.size, tile, -(-used.size // tile)
                    passes.append((*which, *where, first_entry, len(field.entries), 0, 0))
                    first += used.size
            sides = (range(each.argmax(), len(each) - each[::-1].argmax()) for each in flags)
            box = dict(zip(layout.axes, sides, strict=True))
            phases.append(Phase(number, box, range(first_pass, len(passes))))
        first_entry += len(field.entries)
    return Schedule(phases, np.array(passes, PASS), np.concatenate(work), np.concatenate(masks))


def _apart(graph: FactorGraph, field: FieldPlan) -> dict[str, set[int]]:
    apart: dict[str, set[int]] = {}
    for slot in field.apart:
        if 0 <= (index := fixed_index(graph, slot)) < graph.sizes[slot.axis]:
            apart.setdefault(slot.axis, set()).add(index)
    return apart


def _active(graph: FactorGraph, layout: LatticeLayout, name: str, flags: list[Array]) -> Array:
    """[colour, bytes]: a bit for each cell that is in the phase and is free."""

    def free(slab: Box) -> Array:
        within = np.ix_(*(np.ones(len(sites), bool) for sites in slab.values()))
        parts = (
            each[cut].reshape(at.shape)
            for each, cut, at in zip(flags, box_slices(slab), within, strict=True)
        )
        found: Array = functools.reduce(np.logical_and, parts)
        if name in graph.pinned:
            return found & (
                in_lattice_order(graph, layout, name, graph.pinned[name])[box_slices(slab)] < 0
            )
        return found

    cells = np.zeros(layout.span, bool)
    layout.write(cells, free)
    return np.packbits(cells, bitorder="little").reshape(layout.colours, -1)


def ghost_table(layout: LatticeLayout, planes: list[range], packed: bool) -> tuple[Array, Array]:
    """The copies that keep ghosts up to date, and their rows for each field and colour.

    `planes` numbers the planes of the state that each field has.
    """
    ghosts, originals = layout.ghosts
    colours = originals // layout.length
    order = np.argsort(colours, kind="stable")
    cuts = np.searchsorted(colours[order], np.arange(1, layout.colours))
    by_colour = np.split(np.stack([ghosts, originals], axis=1)[order], cuts)
    tables = []
    for field in planes:
        for pairs in by_colour:
            moved = np.concatenate([pairs + plane * layout.span for plane in field])
            tables.append(word_copies(moved) if packed else _cell_copies(moved))
    ends = np.cumsum([0, *map(len, tables)])
    return np.concatenate(tables), np.stack([ends[:-1], ends[1:]], axis=1).reshape(
        len(planes), -1, 2
    )


def _cell_copies(pairs: Array) -> Array:
    """Rows of a ghost, its original, and whether a whole vector is copied from there on."""
    if not len(pairs):
        return np.empty((0, 3), np.uint32)
    pairs = pairs[np.argsort(pairs[:, 0], kind="stable")]
    starts = np.flatnonzero(np.r_[True, (np.diff(pairs, axis=0) != 1).any(axis=1)])
    lengths = np.diff(starts, append=len(pairs))
    length, within = np.repeat(lengths, lengths), np.arange(len(pairs)) - np.repeat(starts, lengths)
    left, long = length - within, length >= LANES
    begins_vector = (left == LANES) | ((left > LANES) & (within % LANES == 0))
    return np.asarray(np.column_stack([pairs, long])[begins_vector | ~long], np.uint32)


def word_copies(pairs: Array) -> Array:
    """Copies of single bits, merged where they join the same two words by the same turn."""
    if not len(pairs):
        return np.empty((0, 4), np.uint64)
    keys = np.stack([pairs[:, 0] >> 6, pairs[:, 1] >> 6, (pairs[:, 0] - pairs[:, 1]) & 63])
    order = np.lexsort(keys[::-1])
    keys, bits = (
        keys[:, order].astype(np.uint64),
        np.uint64(1) << (pairs[order, 0] & 63).astype(np.uint64),
    )
    starts = np.flatnonzero(np.r_[True, (keys[:, 1:] != keys[:, :-1]).any(axis=0)])
    return np.stack([*keys[:, starts], np.bitwise_or.reduceat(bits, starts)], axis=1)
