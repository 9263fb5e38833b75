"""A factor graph over numbered cells, as searches and blocks read it: tables and automata.

Fields, clauses and rules are added to a grid, and the cells of all its fields lie in one flat
array. The cuts of a rule with `unless` are one of those fields.
"""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.memory import require_memory
from gramc.graph.evaluate import (
    Box,
    box_shape,
)
from gramc.graph.problem import Fields, position_type
from gramc.graph.rules import BoundRule


@dataclass(eq=False)
class FieldCells:
    """One field's cells."""

    axes: tuple[str, ...]
    shape: tuple[int, ...]
    symbols: int
    first: int  # in the flat array
    costs: Array  # [symbol, *sites], of all that reads one cell; an axis may have length 1

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def cells(self) -> Array:
        return np.arange(self.first, self.first + self.size).reshape(self.shape)

    def stride(self, axis: str) -> int:
        return math.prod(self.shape[self.axes.index(axis) + 1 :])


@dataclass(frozen=True, eq=False)
class Clause:
    """A table over some cells, at each point of a box."""

    name: str
    cells: tuple[tuple[str, dict[str, int]], ...]  # a field, and its offset on each of its axes
    box: Box
    table: Array  # an axis for each cell, then those of the box, which may have length 1

    @property
    def hard(self) -> bool:
        return bool(np.isinf(self.table).any())

    def span(self, axis: str) -> int:
        offsets = [offsets[axis] for _, offsets in self.cells if axis in offsets]
        return max(offsets) - min(offsets) if offsets else 0


@dataclass(eq=False)
class Grid:
    """The cells of all fields, and the clauses and rules that join them."""

    sizes: dict[str, int]
    periodic: frozenset[str]
    fields: dict[str, FieldCells] = dataclasses.field(default_factory=dict)
    clauses: list[Clause] = dataclasses.field(default_factory=list)
    rules: list[BoundRule] = dataclasses.field(default_factory=list)
    untabulated: list[str] = dataclasses.field(
        default_factory=list
    )  # terms that read too many sites

    @property
    def cells(self) -> int:
        return sum(field.size for field in self.fields.values())

    @property
    def cell_type(self) -> type[np.uint8] | type[np.uint16]:
        return position_type(max((field.symbols for field in self.fields.values()), default=1))

    def index(self, name: str, at: dict[str, Array]) -> Array:
        """The flat index of a field's cells, from an array for each axis. Indices wrap."""
        field = self.fields[name]
        parts = (at[axis] % self.sizes[axis] * field.stride(axis) for axis in field.axes)
        return np.asarray(field.first + sum(parts))

    def within(self, clause: Clause, axis: str, index: Array) -> tuple[Array, Array]:
        """Places on an axis, counted from the start of a clause's box, and which are in it."""
        sites = clause.box[axis]
        index = (index % self.sizes[axis] if axis in self.periodic else index) - sites.start
        return index, (index >= 0) & (index < len(sites))

    def unary(self, name: str) -> Clause:
        field = self.fields[name]
        box = {axis: range(self.sizes[axis]) for axis in field.axes}
        return Clause(name, ((name, dict.fromkeys(field.axes, 0)),), box, field.costs)

    def part(self, cells: Array, name: str) -> Array:
        """One field, from flat arrays [chain, cell]."""
        field = self.fields[name]
        return cells[:, field.first : field.first + field.size].reshape(len(cells), *field.shape)

    def unflattened(self, cells: Array, names: Sequence[str]) -> Fields:
        return {n: self.part(cells, n).astype(position_type(self.fields[n].symbols)) for n in names}

    def add_field(
        self, name: str, axes: tuple[str, ...], symbols: int, given: Array | None
    ) -> None:
        costs = np.zeros((symbols, *[1] * len(axes)))
        if given is not None:
            require_memory(8 * symbols * given.size, f"the costs of `{name}`")
            choices = np.arange(symbols).reshape(costs.shape)
            costs = np.where((given < 0) | (given == choices), 0.0, np.inf)
        shape = tuple(self.sizes[axis] for axis in axes)
        self.fields[name] = FieldCells(axes, shape, symbols, self.cells, costs)

    def add(self, clause: Clause) -> None:
        if len(clause.cells) > 1:
            self.clauses.append(clause)
            return
        name, offsets = clause.cells[0]
        field, box = self.fields[name], clause.box
        table = clause.table.transpose(0, *(1 + list(box).index(axis) for axis in field.axes))
        if table.size == field.symbols and math.prod(box_shape(box)) == field.size:
            field.costs = field.costs + table
            return
        require_memory(8 * field.symbols * field.size, f"the costs of `{name}`")
        moved = [(np.array(box[axis]) + offsets[axis]) % self.sizes[axis] for axis in field.axes]
        whole = all(
            np.array_equal(m, np.arange(n)) for m, n in zip(moved, field.shape, strict=True)
        )
        field.costs = np.array(np.broadcast_to(field.costs, (field.symbols, *field.shape)))
        field.costs[:, *(() if whole else np.ix_(*moved))] += table
