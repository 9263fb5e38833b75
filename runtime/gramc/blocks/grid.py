"""A problem in the one form that searches and blocks work on: tables and automata over cells.

The cells of all fields lie in one flat array. Where a rule has `unless`, its cuts are one more
field, tied to the condition by a hard clause.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from gramc.evaluate import (
    Box,
    box_of,
    box_shape,
    box_slices,
    fixed_index,
    over,
    pieces,
    term_table,
    varies,
)
from gramc.lines.line import MOST_ENTRIES
from gramc.memory import require_memory
from gramc.problem import Array, Fields, Problem, position_type
from gramc.rules import cut_table, cuts, fields_of, rule_automaton, unless_box
from gramc_compiler.program import LineRule, Site, Slot, Term
from gramc_compiler.regular.automaton import Automaton


@dataclass(eq=False)
class Sheet:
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


@dataclass(frozen=True, eq=False)
class Rule:
    """An automaton along an axis, whose letters have a digit from each of some fields."""

    name: str
    fields: tuple[str, ...]
    axis: str
    automaton: Automaton
    hard: bool


@dataclass(eq=False)
class Grid:
    sizes: dict[str, int]
    periodic: frozenset[str]
    sheets: dict[str, Sheet] = field(default_factory=dict)
    clauses: list[Clause] = field(default_factory=list)
    rules: list[Rule] = field(default_factory=list)
    untabulated: list[str] = field(default_factory=list)  # terms that read too many sites

    @property
    def cells(self) -> int:
        return sum(sheet.size for sheet in self.sheets.values())

    @property
    def cell_type(self) -> type[np.uint8] | type[np.uint16]:
        return position_type(max((sheet.symbols for sheet in self.sheets.values()), default=1))

    def index(self, name: str, at: dict[str, Array]) -> Array:
        """The flat index of a field's cells, from an array for each axis. Indices wrap."""
        sheet = self.sheets[name]
        parts = (at[axis] % self.sizes[axis] * sheet.stride(axis) for axis in sheet.axes)
        return np.asarray(sheet.first + sum(parts))

    def within(self, clause: Clause, axis: str, index: Array) -> tuple[Array, Array]:
        """Places on an axis, counted from the start of a clause's box, and which are in it."""
        sites = clause.box[axis]
        index = (index % self.sizes[axis] if axis in self.periodic else index) - sites.start
        return index, (index >= 0) & (index < len(sites))

    def unary(self, name: str) -> Clause:
        sheet = self.sheets[name]
        box = {axis: range(self.sizes[axis]) for axis in sheet.axes}
        return Clause(name, ((name, dict.fromkeys(sheet.axes, 0)),), box, sheet.costs)

    def part(self, cells: Array, name: str) -> Array:
        """One field, from flat arrays [chain, cell]."""
        sheet = self.sheets[name]
        return cells[:, sheet.first : sheet.first + sheet.size].reshape(len(cells), *sheet.shape)

    def fields(self, cells: Array, names: Sequence[str]) -> Fields:
        return {n: self.part(cells, n).astype(position_type(self.sheets[n].symbols)) for n in names}

    def add_sheet(
        self, name: str, axes: tuple[str, ...], symbols: int, given: Array | None
    ) -> None:
        costs = np.zeros((symbols, *[1] * len(axes)))
        if given is not None:
            require_memory(8 * symbols * given.size, f"the costs of `{name}`")
            choices = np.arange(symbols).reshape(costs.shape)
            costs = np.where((given < 0) | (given == choices), 0.0, np.inf)
        shape = tuple(self.sizes[axis] for axis in axes)
        self.sheets[name] = Sheet(axes, shape, symbols, self.cells, costs)

    def add(self, clause: Clause) -> None:
        if len(clause.cells) > 1:
            self.clauses.append(clause)
            return
        name, offsets = clause.cells[0]
        sheet, box = self.sheets[name], clause.box
        table = clause.table.transpose(0, *(1 + list(box).index(axis) for axis in sheet.axes))
        if table.size == sheet.symbols and math.prod(box_shape(box)) == sheet.size:
            sheet.costs = sheet.costs + table
            return
        require_memory(8 * sheet.symbols * sheet.size, f"the costs of `{name}`")
        moved = [(np.array(box[axis]) + offsets[axis]) % self.sizes[axis] for axis in sheet.axes]
        whole = all(
            np.array_equal(m, np.arange(n)) for m, n in zip(moved, sheet.shape, strict=True)
        )
        sheet.costs = np.array(np.broadcast_to(sheet.costs, (sheet.symbols, *sheet.shape)))
        sheet.costs[:, *(() if whole else np.ix_(*moved))] += table


def cut_name(rule: LineRule) -> str:
    return f"the cuts of {rule.name} at {rule.span.start}"


def _whole_table(name: str, box: Box, entries: int, table: Callable[[Box], Array]) -> Array:
    require_memory(8 * entries * math.prod(box_shape(box)), f"the table of `{name}`")
    whole = None
    for piece in pieces(box, entries):
        part = table(piece)
        if whole is None:
            whole = np.empty(part.shape[: part.ndim - len(box)] + box_shape(box))
        within = {a: range(r.start - box[a].start, r.stop - box[a].start) for a, r in piece.items()}
        whole[over(within)] = part
    assert whole is not None
    return whole


def _clauses(
    problem: Problem, name: str, sites: Sequence[Site], box: Box, table: Array
) -> Iterator[Clause]:
    """Where a term reads both a fixed and a moving position, each of its places is a clause."""
    slots = [slot for site in sites for slot in site.slots]
    moving = [axis for axis in box if any(s.axis == axis and s.anchor == "site" for s in slots)]
    for dimension, axis in reversed(list(enumerate(box, len(sites)))):
        if axis not in moving:
            table = table.sum(dimension) * (len(box[axis]) // table.shape[dimension])
    anchored = {s.axis: fixed_index(problem, s) for s in slots if s.anchor != "site"}
    box = {axis: box[axis] for axis in moving}
    box |= {axis: range(index, index + 1) for axis, index in anchored.items() if axis not in box}
    table = table.reshape(table.shape + (1,) * (len(box) - len(moving)))
    for places in itertools.product(*(box[axis] for axis in anchored)):
        here, part = dict(zip(anchored, places, strict=True)), table
        for dimension, axis in enumerate(box, len(sites)):
            if axis in here and part.shape[dimension] > 1:
                part = part.take([here[axis] - box[axis].start], dimension)

        def offset(slot: Slot, here: dict[str, int] = here) -> int:
            return (
                slot.offset
                if slot.anchor == "site"
                else fixed_index(problem, slot) - here[slot.axis]
            )

        cells = tuple((site.field, {s.axis: offset(s) for s in site.slots}) for site in sites)
        yield Clause(name, cells, box | {a: range(n, n + 1) for a, n in here.items()}, part)


def _add_table(
    grid: Grid,
    problem: Problem,
    term: Term,
    sites: Sequence[Site],
    box: Box,
    table: Callable[[Box], Array],
    hard_only: bool,
) -> None:
    entries = math.prod(grid.sheets[site.field].symbols for site in sites)
    if entries > MOST_ENTRIES:
        grid.untabulated.append(term.name)
    elif not varies(problem, term.formula):
        values = table({axis: sites[:1] for axis, sites in box.items()})
        if not hard_only or np.isinf(values).any():
            for clause in _clauses(problem, term.name, sites, box, values):
                grid.add(clause)
    elif not hard_only or any(np.isinf(table(piece)).any() for piece in pieces(box, entries)):
        for clause in _clauses(
            problem, term.name, sites, box, _whole_table(term.name, box, entries, table)
        ):
            grid.add(clause)


def _add_rule(grid: Grid, problem: Problem, rule: LineRule) -> None:
    automaton, names = rule_automaton(problem, rule), [rule.field]
    if rule.unless:
        axes, box = problem.program.fields[rule.field].axes, unless_box(problem, rule)
        unknowns = problem.unknowns(rule.unless) if box else ()
        given = np.zeros(problem.shape(rule.field), np.int8)
        if box:
            given[box_slices(box)] = -1 if unknowns else cuts(problem, rule, {})[box_slices(box)]
        names.append(cut_name(rule))
        grid.add_sheet(names[1], axes, 2, given)
        if box and unknowns:
            sites = [Site(names[1], tuple(map(Slot, axes))), *unknowns]
            _add_table(
                grid,
                problem,
                rule.unless,
                sites,
                box,
                partial(cut_table, problem, rule.unless),
                True,
            )
    hard = not rule.penalty or bool(np.isinf(automaton.cost).any())
    grid.rules.append(Rule(rule.name, tuple(names), rule.axis, automaton, hard))


def grid_of(problem: Problem, hard_only: bool = False) -> Grid:
    """With `hard_only`, terms that forbid nothing are left out."""
    program = problem.program
    grid = Grid(problem.sizes, program.periodic)
    rules = [rule for rule in program.rules if fields_of(problem, rule)]
    for name in dict.fromkeys([*problem.free, *(rule.field for rule in rules)]):
        given = problem.known.get(name, problem.pinned.get(name))
        if given is not None:
            given = given[tuple(map(slice, problem.shape(name)))]
        grid.add_sheet(name, program.fields[name].axes, problem.symbols(name), given)
    for term in program.terms:
        box, sites = box_of(problem, term.extent), problem.unknowns(term)
        if box is not None and sites:
            _add_table(
                grid, problem, term, sites, box, partial(term_table, problem, term), hard_only
            )
    for rule in rules:
        _add_rule(grid, problem, rule)
    return grid
