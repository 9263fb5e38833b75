"""From a graph to its `Grid`."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.memory import require_memory
from gramc.graph.cells import CellRule, Clause, Grid
from gramc.graph.evaluate import (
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
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.factors import MOST_ENTRIES
from gramc.graph.rules import cut_table, cuts, fields_of, rule_automaton, unless_box
from gramc_compiler.ir.program import LineRule, Site, Slot, Term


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
    graph: FactorGraph, name: str, sites: Sequence[Site], box: Box, table: Array
) -> Iterator[Clause]:
    """Where a term reads both a fixed and a moving position, each of its places is a clause."""
    slots = [slot for site in sites for slot in site.slots]
    moving = [axis for axis in box if any(s.axis == axis and s.anchor == "site" for s in slots)]
    for dimension, axis in reversed(list(enumerate(box, len(sites)))):
        if axis not in moving:
            table = table.sum(dimension) * (len(box[axis]) // table.shape[dimension])
    anchored = {s.axis: fixed_index(graph, s) for s in slots if s.anchor != "site"}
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
                slot.offset if slot.anchor == "site" else fixed_index(graph, slot) - here[slot.axis]
            )

        cells = tuple((site.field, {s.axis: offset(s) for s in site.slots}) for site in sites)
        yield Clause(name, cells, box | {a: range(n, n + 1) for a, n in here.items()}, part)


class _Tabulator:
    def __init__(self, graph: FactorGraph, hard_only: bool) -> None:
        self.graph, self.hard_only = graph, hard_only
        self.grid = Grid(graph.sizes, graph.program.periodic)

    def add_field(self, name: str) -> None:
        graph = self.graph
        given = graph.known.get(name, graph.pinned.get(name))
        if given is not None:
            given = given[tuple(map(slice, graph.shape(name)))]
        self.grid.add_field(name, graph.program.fields[name].axes, graph.symbols(name), given)

    def add_table(
        self, term: Term, sites: Sequence[Site], box: Box, table: Callable[[Box], Array]
    ) -> None:
        entries = math.prod(self.grid.fields[site.field].symbols for site in sites)
        if entries > MOST_ENTRIES:
            self.grid.untabulated.append(term.name)
            return
        constant, corner = not varies(self.graph, term.formula), {a: box[a][:1] for a in box}
        parts = [corner] if constant else pieces(box, entries)
        if self.hard_only and not any(np.isinf(table(part)).any() for part in parts):
            return
        values = table(corner) if constant else _whole_table(term.name, box, entries, table)
        for clause in _clauses(self.graph, term.name, sites, box, values):
            self.grid.add(clause)

    def _add_cuts(self, rule: LineRule, condition: Term) -> None:
        graph, name = self.graph, cut_name(rule)
        axes, box = graph.program.fields[rule.field].axes, unless_box(graph, rule)
        unknowns = graph.unknowns(condition)
        given = np.zeros(graph.shape(rule.field), np.int8)
        if box:
            given[box_slices(box)] = -1 if unknowns else cuts(graph, rule, {})[box_slices(box)]
        self.grid.add_field(name, axes, 2, given)
        if box and unknowns:
            sites = [Site(name, tuple(map(Slot, axes))), *unknowns]
            self.add_table(condition, sites, box, partial(cut_table, graph, condition))

    def add_rule(self, rule: LineRule) -> None:
        if rule.unless:
            self._add_cuts(rule, rule.unless)
        automaton = rule_automaton(self.graph, rule)
        names = (rule.field, cut_name(rule)) if rule.unless else (rule.field,)
        hard = not rule.penalty or bool(np.isinf(automaton.cost).any())
        self.grid.rules.append(CellRule(rule.name, names, rule.axis, automaton, hard))


def grid_of(graph: FactorGraph, hard_only: bool = False) -> Grid:
    """With `hard_only`, terms that forbid nothing are left out."""
    tabulator = _Tabulator(graph, hard_only)
    rules = [rule for rule in graph.program.rules if fields_of(graph, rule)]
    for name in dict.fromkeys([*graph.free, *(rule.field for rule in rules)]):
        tabulator.add_field(name)
    for term in graph.program.terms:
        box, sites = box_of(graph, term.extent), graph.unknowns(term)
        if box is not None and sites:
            tabulator.add_table(term, sites, box, partial(term_table, graph, term))
    for rule in rules:
        tabulator.add_rule(rule)
    return tabulator.grid
