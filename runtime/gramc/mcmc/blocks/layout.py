"""A block's surroundings as flat tables, so that one kernel serves every model and shape.

All geometry is in *probes*. A probe's value for a block and a column is the sum of two table
entries, one for each; it is the flat index of a cell or a cost, or negative off the grid.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.memory import require_memory
from gramc.backend.simd.pointers import Entries
from gramc.exact.trellis import TrellisFactor
from gramc.mcmc.blocks import across
from gramc.mcmc.blocks.factors import Block, Contact, Crossing
from gramc.mcmc.blocks.shapes import coloured_corners
from gramc_compiler.errors import DataError

OFF_GRID = -(2**30)
NO_BOUND = -1  # as a grammar's memory


def _record(whole: str, real: str = "") -> np.dtype[Any]:
    kinds = [(name, np.int64) for name in whole.split()] + [(n, np.float64) for n in real.split()]
    return np.dtype(kinds)


# Each `first_x` and `stop_x` is a range in the table of those.
# `a_repeat` is how far a probe moves from each of a contact's repeats to the next.
CONTACT = _record("first_entry stop_entry probe first_neighbour stop_neighbour repeats a_repeat")
NEIGHBOUR = _record("probe stride a_repeat")
ENTRY = _record("label index")  # which cost, or which word, a label stands for
CROSSING = _record(
    "first_entry stop_entry first_path stop_path first_arc stop_arc first_state stop_state "
    "first_letter words line position size stride to_cut width memory ring"
)
ARC = _record("source target letter", "cost")  # in a path, `letter` is the number of a word
STATE = _record("", "start end")


class BlockLayout(NamedTuple):
    """Where the blocks of one shape lie, and what each reads around it."""

    phases: int
    labels: int
    columns: int
    blocks: int
    colours: int
    probes: int
    contact_count: int
    crossing_count: int
    first_block: Entries  # of each colour
    by_block: Entries  # [probe, block]; the first probes are the cells of the trellis's phases
    by_column: Entries  # [column, probe]
    contacts: Entries
    neighbours: Entries
    entries: Entries
    crossings: Entries
    arcs: Entries
    states: Entries
    deciding: Entries  # flags, for letters that decide a grammar's state


_LISTS = {
    "contacts": CONTACT,
    "neighbours": NEIGHBOUR,
    "entries": ENTRY,
    "crossings": CROSSING,
    "arcs": ARC,
    "states": STATE,
    "deciding": np.dtype(np.uint8),
}


class CostPool:
    """The clauses' tables, end to end."""

    def __init__(self) -> None:
        self._tables: list[Array] = [np.zeros(1)]

    def place(self, table: Array) -> int:
        if not any(table is other for other in self._tables):
            self._tables.append(table)
        number = [table is other for other in self._tables].index(True)
        return sum(other.size for other in self._tables[:number])

    def joined(self) -> Array:
        if sum(table.size for table in self._tables) >= -OFF_GRID:
            raise DataError(f"the model's tables pass the limit of {-OFF_GRID:,} costs")
        return np.concatenate([table.ravel() for table in self._tables])


class _ProbeWriter:
    """Collects probes: the tables by which a block finds a cell."""

    def __init__(self, block: Block, pool: CostPool, opening: int) -> None:
        self.block, self.grid, self.pool = block, block.grid, pool
        self.columns = opening + np.arange(block.trellis.length)
        self.corners, self.colours = coloured_corners(block.grid, block.shape, block.reach)
        self.by_block: list[Array] = []
        self.by_column: list[Array] = []
        self.rows: dict[str, list[Any]] = {name: [] for name in _LISTS}

    def extend(self, name: str, rows: Any) -> tuple[int, int]:
        first = len(self.rows[name])
        self.rows[name].extend(rows)
        return first, len(self.rows[name])

    def index(self, axis: str, shift: int) -> Array:
        """For each block, or on the long axis for each column."""
        if axis == self.block.shape.long:
            return self.columns + shift
        return np.asarray(self.corners.get(axis, 0) + shift)

    def probe(self, first: int, parts: dict[str, Array]) -> int:
        """The sum of a part for each axis."""
        blocks = int(self.colours[-1])
        require_memory(8 * blocks * len(self.by_block), "the places of the blocks")
        along = parts.get(self.block.shape.long or "", 0)
        across = sum(part for axis, part in parts.items() if axis != self.block.shape.long)
        self.by_block.append(np.full(blocks, np.maximum(first + across, OFF_GRID), np.int32))
        self.by_column.append(np.full(len(self.columns), along, np.int32))
        return len(self.by_block) - 1

    def cell(self, name: str, shift: dict[str, int], leave_out: str = "") -> int:
        field = self.grid.fields[name]
        parts = {
            axis: self.index(axis, shift.get(axis, 0)) % self.grid.sizes[axis] * field.stride(axis)
            for axis in field.axes
            if axis != leave_out
        }
        return self.probe(field.first, parts)

    def entries(self, factor: TrellisFactor, indices: Array) -> tuple[int, int]:
        first = self.block.trellis.first_label[factor.phase]
        return self.extend("entries", enumerate(indices.tolist(), first))

    def contact(self, contact: Contact) -> None:
        clause, shape = contact.clause, contact.clause.table.shape
        strides = np.array([math.prod(shape[n + 1 :]) * (shape[n] > 1) for n in range(len(shape))])
        parts, count = {}, len(clause.cells)
        by_axis = dict(zip(clause.box, strides[count:], strict=True))
        for axis, stride in by_axis.items():
            index, on_grid = self.grid.within(clause, axis, self.index(axis, contact.shift[axis]))
            parts[axis] = np.where(on_grid, index * stride, OFF_GRID)
        probe = self.probe(self.pool.place(clause.table), parts)
        outside = []
        for number in np.flatnonzero(np.logical_not(contact.inside)):
            (name, offsets), along = clause.cells[number], contact.along
            cell = self.cell(name, {a: contact.shift[a] + n for a, n in offsets.items()})
            a_repeat = self.grid.fields[name].stride(along) if along in offsets else 0
            outside.append((cell, strides[number], a_repeat))
        values = self.block.trellis.label_values[contact.factor.phase]
        indices = strides[:count][list(contact.inside)] @ [
            values[v] for v in contact.factor.variables
        ]
        entries = self.entries(contact.factor, indices)
        neighbours = self.extend("neighbours", outside)
        repeating = contact.repeats, by_axis.get(contact.along, 0)
        self.rows["contacts"].append((*entries, probe, *neighbours, *repeating))

    def crossing(self, crossing: Crossing) -> None:
        rule, grid = crossing.rule, self.grid
        automaton, field, axis = rule.automaton, grid.fields[rule.fields[0]], rule.axis
        width, memory = self.block.shape.widths[axis], across.memory(automaton)
        words, numbers = np.unique(self.block.trellis.entries(crossing.factor), return_inverse=True)
        word, source, target, cost = across.paths(automaton, words, width)
        arcs = automaton.source, automaton.target, automaton.symbol, automaton.cost
        self.rows["crossings"].append(
            (
                *self.entries(crossing.factor, numbers),
                *self.extend("arcs", zip(source, target, word, cost, strict=True)),
                *self.extend("arcs", zip(*arcs, strict=True)),
                *self.extend("states", zip(automaton.start, automaton.end, strict=True)),
                self.extend("deciding", across.deciding_letters(automaton))[0],
                len(words),
                self.cell(rule.fields[0], crossing.offset, leave_out=axis),
                self.probe(0, {axis: self.index(axis, 0)}),
                grid.sizes[axis],
                field.stride(axis),
                grid.fields[rule.fields[-1]].first - field.first,
                width,
                NO_BOUND if memory is None else memory,
                axis in grid.periodic,
            )
        )


def lay_out(block: Block, pool: CostPool, opening: int) -> BlockLayout:
    """A block's layout, with its first column at one of its `openings`."""
    writer = _ProbeWriter(block, pool, opening)
    for name, offset in block.cells:
        writer.cell(name, offset)
    for contact in (*block.contacts, *block.holds(opening)):
        writer.contact(contact)
    for crossing in block.crossings:
        writer.crossing(crossing)
    return BlockLayout(
        phases=block.trellis.phases,
        labels=block.trellis.labels,
        columns=block.trellis.length,
        blocks=int(writer.colours[-1]),
        colours=len(writer.colours) - 1,
        probes=len(writer.by_block),
        contact_count=len(writer.rows["contacts"]),
        crossing_count=len(writer.rows["crossings"]),
        first_block=writer.colours,
        by_block=np.array(writer.by_block),
        by_column=np.column_stack(writer.by_column),
        **{name: np.array(writer.rows[name], kind) for name, kind in _LISTS.items()},
    )
