"""Where a model's terms say that wells may lie: a problem in, values for its real fields out.

A well is nearly always written about the zero of something linear, as in exp(−((x − c) / s)²).
Those zeros are solved for, whatever the units, and the ones in one branch are taken together.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gramc.graph.evaluate import box_of, box_shape, evaluate, window
from gramc.graph.problem import Fields, Problem
from gramc_compiler.ir.formula import Formula
from gramc_compiler.ir.passes.write_out_sums import linear_in
from gramc_compiler.ir.program import Term
from gramc_compiler.ir.reads import Read

BRANCHING = ("min", "max", "exp")
ROUNDS = 12  # of projections, where parts share unknowns; a descent does the rest


class LinearPart(NamedTuple):
    formula: Formula
    slopes: tuple[tuple[Read, Formula], ...]
    term: Term


Branch = tuple[LinearPart, ...]


def landmarks(problem: Problem, near: Fields) -> Iterator[Fields]:
    """Each is `near`, with the sites moved of which one branch speaks."""
    program, branches = problem.program, list[Branch]()
    within: dict[str, Branch] = {}  # each operator's operand
    for each in program.operations_behind(program.terms):
        if each.operand in program.lets:
            within[each.name] = _parts(problem, program.lets[each.operand], within, branches)
    for term in program.terms:
        _parts(problem, term, within, branches)
    for branch in sorted(dict.fromkeys(filter(None, branches)), key=len, reverse=True):
        fields = {name: np.array(near[name], float) for name in problem.free_reals}
        shared = any(len(part.slopes) > 1 for part in branch)
        with np.errstate(all="ignore"):
            for part in branch * (ROUNDS if shared else 1):
                _project(problem.with_data(fields), part)
        yield fields


def _linear(problem: Problem, node: Formula, term: Term) -> LinearPart | None:
    unknown = [r for r in node.reads if r.kind != "index" and r.name not in problem.data]
    slopes = []
    for read in unknown:
        line = linear_in(node, read) if read.name in problem.program.reals else None
        if not line or set(line[0].reads) & set(unknown):
            return None
        slopes.append((read, line[0]))
    return LinearPart(node, tuple(slopes), term) if slopes else None


def _parts(problem: Problem, term: Term, within: dict[str, Branch], found: list[Branch]) -> Branch:
    """A term's largest linear parts. Its branches are added to `found`."""
    below: dict[Formula, Branch] = {}
    for node in term.formula.nodes():
        operands = [below[each] for each in node.operands]
        if part := _linear(problem, node, term):
            below[node] = (part,)
        elif node.op == "read":
            below[node] = within.get(node.value.name, ())
        else:
            below[node] = tuple(dict.fromkeys(part for each in operands for part in each))
            if node.op == "where" or (node.op == "call" and node.value in BRANCHING):
                found += operands
    found += [(part,) for part in below[term.formula] if len(part.slopes) == 1]
    return below[term.formula]


def _project(problem: Problem, part: LinearPart) -> None:
    """Kaczmarz's step: moves the real fields in `problem.data` to the part's nearest zero."""
    if (box := box_of(problem, part.term.extent)) is None:
        return
    slopes = [evaluate(problem, slope, box) for _, slope in part.slopes]
    excess = evaluate(problem, part.formula, box) / sum(each**2 for each in slopes)
    for (read, _), slope in zip(part.slopes, slopes, strict=True):
        field = problem.data[read.name]
        sites = window(problem, np.arange(field.size).reshape(field.shape), read.slots, box)
        sites = np.broadcast_to(sites, box_shape(box))
        values = field.flat[sites] - excess * slope
        signed = not problem.program.reals[read.name].nonnegative
        usable = np.isfinite(values) & ((values > 0) | signed)
        field.flat[sites[usable]] = values[usable]
