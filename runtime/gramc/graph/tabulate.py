"""Lays factors and rules out over cells: a factor graph goes in, and its `Grid` comes out."""

import itertools
from collections.abc import Iterator

import numpy as np

from gramc.graph.cells import Clause, Grid
from gramc.graph.evaluate import (
    fixed_index,
    pieces,
)
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.factors import MOST_ENTRIES, Factor
from gramc_compiler.ir.reads import Slot


def _clauses(factor: Factor) -> Iterator[Clause]:
    """Where a factor reads both a fixed and a moving position, each of its places is a clause."""
    problem, sites, box, table = factor.problem, factor.sites, factor.box, factor.whole_table()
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
        yield Clause(factor.name, cells, box | {a: range(n, n + 1) for a, n in here.items()}, part)


def forbids(factor: Factor) -> bool:
    parts = pieces(factor.distinct, factor.choices)
    return any(np.isinf(factor.table(part)).any() for part in parts)


def grid_of(graph: FactorGraph, hard_only: bool = False) -> Grid:
    """With `hard_only`, factors that forbid nothing are left out."""
    problem, grid = graph.with_cuts, Grid(graph.sizes, graph.program.periodic)
    grid.rules += graph.rules
    for name in dict.fromkeys(
        [*graph.free, *(rule.fields[0] for rule in graph.rules), *problem.free]
    ):
        given = problem.known.get(name, problem.pinned.get(name))
        if given is not None:
            given = given[tuple(map(slice, problem.shape(name)))]
        grid.add_field(name, problem.program.fields[name].axes, problem.symbols(name), given)
    for factor in (*graph.factors, *graph.ties):
        if hard_only and factor.finite:
            continue
        if factor.choices > MOST_ENTRIES:
            grid.untabulated.append(factor.name)
        elif not hard_only or forbids(factor):
            for clause in _clauses(factor):
                grid.add(clause)
    return grid
