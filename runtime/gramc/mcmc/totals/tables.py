"""Totals by look-up: a factor and unpacked fields in, its sum over each chain out."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.kernels import Kernel
from gramc.graph.evaluate import box_shape, window
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.factors import Factor
from gramc.graph.problem import Fields, position_type
from gramc.graph.score import term_total
from gramc_compiler.errors import DataError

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


def factor_total(graph: FactorGraph, factor: Factor) -> Part:
    """By the general evaluator, if its table is too large, or has no value for some choice."""
    if factor.choices <= MOST_CHOICES and factor.classes.entries <= MOST_ENTRIES:
        with suppress(DataError):
            table = factor.classes.table()
            starts = (factor.classes.of_choice * table.shape[1]).astype(np.uintp)
            return partial(_looked_up, graph, factor, table, starts)
    return lambda fields: term_total(graph, factor.term, fields)[0]
