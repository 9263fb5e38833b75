"""The energies of legal chains, up to a constant, from tables that are made once for a run."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from gramc.energy.choices import classes_of
from gramc.energy.evaluate import Box, box_of, box_shape, window
from gramc.energy.rules import fields_of, rule_automaton, rule_energy
from gramc.energy.score import term_total
from gramc.kernels import Kernel
from gramc.problem import Array, Fields, Problem, position_type
from gramc_compiler.program import LineRule, Term

MOST_CHOICES, MOST_ENTRIES = 2**15, 2**25  # of a term's table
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
    problem: Problem, term: Term, box: Box, table: Array, starts: Array, fields: Fields
) -> Array:
    chains, (first, *others) = len(next(iter(fields.values()))), problem.unknowns(term)
    choices = np.empty((chains, *box_shape(box)), position_type(len(starts)))
    choices[...] = window(problem, fields[first.field], first.slots, box)
    for site in others:
        choices *= problem.symbols(site.field)
        choices += window(problem, fields[site.field], site.slots, box)
    totals = np.empty(chains)
    _add_up(table.ravel(), starts, int(table[0].size > 1), choices.reshape(chains, -1), totals)
    return totals


def _term_parts(problem: Problem, term: Term) -> Iterator[Part]:
    """Nothing, if the term is the same for all legal fields."""
    sites, box = problem.unknowns(term), box_of(problem, term.extent)
    if term.kind == "forbid" or not sites or box is None:
        return
    if math.prod(problem.symbols(site.field) for site in sites) <= MOST_CHOICES:
        classes = classes_of(problem, [term], box)
        if classes.entries <= MOST_ENTRIES:
            table = classes.table()
            starts = (classes.of_choice * table.shape[1]).astype(np.uintp)
            yield partial(_looked_up, problem, term, box, table, starts)
            return
    yield lambda fields: term_total(problem, term, fields)[0]


def _rule_parts(problem: Problem, rule: LineRule) -> Iterator[Part]:
    automaton = rule_automaton(problem, rule)
    costs = np.concatenate([automaton.cost, automaton.start, automaton.end])
    if fields_of(problem, rule) and costs[costs < math.inf].any():
        yield lambda fields: rule_energy(problem, rule, fields)[0]


def energies(problem: Problem) -> Part:
    """A function from legal fields, with a leading axis of chains, to the energy of each."""
    parts = [part for term in problem.program.terms for part in _term_parts(problem, term)]
    parts += [part for rule in problem.program.rules for part in _rule_parts(problem, rule)]
    return lambda fields: sum(
        (part(fields) for part in parts), np.zeros(len(next(iter(fields.values()))))
    )
