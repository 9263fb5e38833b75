"""Where a model's terms say that wells may lie: a problem in, values for its real fields out.

A well is nearly always written about the zero of something linear, as in exp(−((x − c) / s)²).
Those zeros are solved for, whatever the units, and the ones in one branch are taken together.
"""

from collections.abc import Iterator

import numpy as np

from gramc.graph.evaluate import Box, box_of, box_shape, evaluate, window
from gramc.graph.problem import Fields, Problem
from gramc_compiler.ir.formula import Formula
from gramc_compiler.ir.passes.write_out_sums import linear_in
from gramc_compiler.ir.program import Term
from gramc_compiler.ir.reads import Read

Zero = tuple[Read, Formula, Term]  # what is read, its value at the zero, and the term that reads it
BRANCHING = ("min", "max", "exp")


def landmarks(problem: Problem) -> Iterator[Fields]:
    """Each has some fields, with NaN at the sites of which it says nothing."""
    program, branches = problem.program, list[tuple[Zero, ...]]()
    within: dict[str, tuple[Zero, ...]] = {}  # each operator's operand
    for each in program.operations_behind(program.terms):
        if each.operand in program.lets:
            within[each.name] = _zeros(problem, program.lets[each.operand], within, branches)
    for term in program.terms:
        _zeros(problem, term, within, branches)
    for branch in sorted(dict.fromkeys(filter(None, branches)), key=len, reverse=True):
        fields: Fields = {}
        for read, value, term in branch:
            if (box := box_of(problem, term.extent)) is not None:
                _put(problem, fields, read, value, box)
        yield fields


def _zeros(
    problem: Problem,
    term: Term,
    within: dict[str, tuple[Zero, ...]],
    branches: list[tuple[Zero, ...]],
) -> tuple[Zero, ...]:
    """Those of a term's largest linear parts. Adds those of its branches to `branches`."""
    below: dict[Formula, tuple[Zero, ...]] = {}
    for node in term.formula.nodes():
        unknown = [r for r in node.reads if r.kind != "index" and r.name not in problem.data]
        single = len(unknown) == 1 and unknown[0].name in problem.program.reals
        if single and (line := linear_in(node, unknown[0])):
            below[node] = ((unknown[0], -line[1] / Formula("group", line[0]), term),)
        elif node.op == "read":
            below[node] = within.get(node.value.name, ())
        else:
            parts = [below[each] for each in node.operands]
            below[node] = tuple(dict.fromkeys(zero for part in parts for zero in part))
            if node.op == "where" or (node.op == "call" and node.value in BRANCHING):
                branches += parts
    branches += [(zero,) for zero in below[term.formula]]
    return below[term.formula]


def _put(problem: Problem, fields: Fields, read: Read, value: Formula, box: Box) -> None:
    field = fields.setdefault(read.name, np.full(problem.shape(read.name), np.nan))
    sites = window(problem, np.arange(field.size).reshape(field.shape), read.slots, box)
    sites, values = (
        np.broadcast_to(each, box_shape(box)) for each in (sites, evaluate(problem, value, box))
    )
    usable = np.isfinite(values) & (
        (values > 0) | (not problem.program.reals[read.name].nonnegative)
    )
    field.flat[sites[usable]] = values[usable]
