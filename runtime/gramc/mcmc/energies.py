"""The energies of legal chains, up to a constant, from tables that are made once for a run."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.kernels import Kernel
from gramc.graph.evaluate import box_shape, window
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.factors import Factor
from gramc.graph.problem import Fields, position_type
from gramc.graph.rules import fields_of, rule_automaton, rule_energy
from gramc.graph.score import term_total
from gramc_compiler.ir.program import LineRule

MOST_CHOICES, MOST_ENTRIES = 2**15, 2**25  # of a factor's table
SUMS = 4  # are kept apart, so that no addition waits for the one before it

Part = Callable[[Fields], Array]


@Kernel
def _add_up(table: Array, starts: Array, step: int, choices: Array, totals: Array) -> None:
    """Sums `table[starts[choice] + site * step]` over the sites of each chain."""
    for chain in range(len(choices)):
        row, a, b, c, d = choices[chain], 0.0, 0.0, 0.0, 0.0
        for site in range(0, len(row) - SUMS + 1, SUMS):
            a += table[starts[row[np.uintp(site)]] + np.uintp(site * step)]
            b += table[starts[row[np.uintp(site + 1)]] + np.uintp((site + 1) * step)]
            c += table[starts[row[np.uintp(site + 2)]] + np.uintp((site + 2) * step)]
            d += table[starts[row[np.uintp(site + 3)]] + np.uintp((site + 3) * step)]
        for site in range(len(row) - len(row) % SUMS, len(row)):
            a += table[starts[row[site]] + np.uintp(site * step)]
        totals[chain] = (a + b) + (c + d)


def _looked_up(
    graph: FactorGraph, factor: Factor, table: Array, starts: Array, fields: Fields
) -> Array:
    chains, (first, *others), box = len(next(iter(fields.values()))), factor.sites, factor.box
    choices = np.empty((chains, *box_shape(box)), position_type(len(starts)))
    choices[...] = window(graph, fields[first.field], first.slots, box)
    for site in others:
        choices *= graph.symbols(site.field)
        choices += window(graph, fields[site.field], site.slots, box)
    totals = np.empty(chains)
    _add_up(table.ravel(), starts, int(table[0].size > 1), choices.reshape(chains, -1), totals)
    return totals


def _factor_parts(graph: FactorGraph, factor: Factor) -> Iterator[Part]:
    """Nothing, if the factor is the same for all legal fields."""
    if factor.term.kind == "forbid":
        return
    if factor.choices <= MOST_CHOICES and factor.classes.entries <= MOST_ENTRIES:
        table = factor.classes.table()
        starts = (factor.classes.of_choice * table.shape[1]).astype(np.uintp)
        yield partial(_looked_up, graph, factor, table, starts)
    else:
        yield lambda fields: term_total(graph, factor.term, fields)[0]


def _rule_parts(graph: FactorGraph, rule: LineRule) -> Iterator[Part]:
    automaton = rule_automaton(graph, rule)
    costs = np.concatenate([automaton.cost, automaton.start, automaton.end])
    if fields_of(graph, rule) and costs[costs < math.inf].any():
        yield lambda fields: rule_energy(graph, rule, fields)[0]


def energies(graph: FactorGraph) -> Part:
    """A function from legal fields, with a leading axis of chains, to the energy of each."""
    parts = [part for factor in graph.factors for part in _factor_parts(graph, factor)]
    parts += [part for rule in graph.program.rules for part in _rule_parts(graph, rule)]
    return lambda fields: sum(
        (part(fields) for part in parts), np.zeros(len(next(iter(fields.values()))))
    )
