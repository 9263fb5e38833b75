"""Finds hard rules that are local, but bind sites however far apart: an order, or a strict period.

In comes a problem. Out come the axes along which no overlap could make up for a tile's choice.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, shortest_path

from gramc.backend.arrays import Array
from gramc.graph.evaluate import box_of, tabulate
from gramc.graph.problem import Problem
from gramc_compiler.ir.formula import INFINITY
from gramc_compiler.ir.program import LineRule, Term


def unmixed_axes(problem: Problem, free: Collection[str]) -> Iterator[tuple[str, Term | LineRule]]:
    """Each with a rule or a term at fault."""
    for rule in problem.program.rules:
        arcs = rule.automaton
        if rule.field in free and not rule.penalty and not is_mixing(arcs.source, arcs.target):
            yield rule.axis, rule
    steps = defaultdict(list)
    for term in problem.program.terms:
        if (found := _allowed_steps(problem, term, free)) is not None:
            steps[found[0]].append((term, found[1]))
    for (_, axis, _), each in steps.items():
        terms, tables = zip(*each, strict=True)
        if not is_mixing(*np.nonzero(np.all(tables, axis=0))):
            yield axis, terms[0]


def _allowed_steps(
    problem: Problem, term: Term, free: Collection[str]
) -> tuple[tuple[str, str, int], Array] | None:
    """Of a term that forbids pairs of symbols everywhere: its field, axis and distance; and which
    symbols may follow which."""
    formula, box = term.formula, box_of(problem, term.extent)
    only_symbols = all(read.of_field for read in formula.reads) and len(formula.sites) == 2
    if not (only_symbols and box and INFINITY in formula.nodes()):
        return None
    first, second = sorted(formula.sites, key=lambda site: [slot.offset for slot in site.slots])
    if first.field != second.field or first.field not in {*free} & {*problem.program.fields}:
        return None
    apart = [(a, b) for a, b in zip(first.slots, second.slots, strict=True) if a != b]
    if len(apart) != 1 or any(slot.anchor != "site" for slot in apart[0]):
        return None
    (before, after), one_site = apart[0], {axis: sites[:1] for axis, sites in box.items()}
    table = tabulate(problem, formula, (first, second), one_site)
    key = first.field, before.axis, after.offset - before.offset
    return key, np.isfinite(table).reshape(table.shape[:2])


def is_mixing(source: Array, target: Array) -> bool:
    """Whether a graph's cycles are all joined both ways, and their lengths share no factor."""
    if not len(source):
        return True
    states = max(source.max(), target.max()) + 1
    graph = sparse.csr_array((np.ones(len(source)), (source, target)), (states, states))
    part = connected_components(graph, connection="strong")[1]
    on_cycle = part[source] == part[target]
    source, target = source[on_cycle], target[on_cycle]
    if len(set(part[source])) != 1:
        return not len(source)
    depth = shortest_path(graph, unweighted=True, indices=source[0])
    return bool(np.gcd.reduce((depth[source] + 1 - depth[target]).astype(int)) == 1)
