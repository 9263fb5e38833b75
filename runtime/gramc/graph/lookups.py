"""Checks the data that stand in slots: each must be a whole number within its array."""

from collections.abc import Iterator

import numpy as np

from gramc.graph.evaluate import Box, box_of, evaluate, pieces, place
from gramc.graph.problem import Problem
from gramc_compiler.errors import DataError
from gramc_compiler.ir.formula import Formula, product
from gramc_compiler.ir.program import Term

Guards = frozenset[Formula]  # conditions on data, which all hold wherever a branch is taken


def check_lookups(problem: Problem) -> None:
    program = problem.program
    checked = {each.name for each in program.observations if each.table}  # with their distribution
    for term in (*problem.all_terms, *program.lets.values(), *program.measures.terms):
        has_tables = any(None in read.slots for read in term.formula.reads)
        if not has_tables or (box := box_of(problem, term.extent)) is None:
            continue
        for lookup, guards in _lookups(problem, term.formula):
            table, *indices = lookup.operands
            slots = [n for n, slot in enumerate(table.value.slots) if slot is None]
            for slot, index in zip(slots, indices, strict=True):
                own = term.name in checked and _is_own_datum(term, index) and slot == slots[-1]
                if _is_data(problem, index) and not own:
                    _check(problem, term, box, table.value.name, slot, index, guards)


def _is_own_datum(term: Term, index: Formula) -> bool:
    return Formula("observed", index) == term.formula.operands[0]


def _is_data(problem: Problem, formula: Formula) -> bool:
    at_hand = (read.kind == "index" or read.name in problem.data for read in formula.reads)
    return bool(formula.reads) and all(at_hand)


def _lookups(problem: Problem, formula: Formula) -> Iterator[tuple[Formula, Guards]]:
    """Those with data in a slot, the innermost first."""
    holding: set[Formula] = set()
    for node in formula.nodes():
        by_data = node.op == "lookup" and any(_is_data(problem, n) for n in node.operands[1:])
        if by_data or not holding.isdisjoint(node.operands):
            holding.add(node)
    found: dict[tuple[Formula, Guards], None] = {}

    def visit(problem: Problem, node: Formula, guards: Guards) -> None:
        if node not in holding or (node, guards) in found:
            return
        for operand, conditions in _guarded(node):
            visit(problem, operand, guards | {c for c in conditions if _is_data(problem, c)})
        found[node, guards] = None

    visit(problem, formula, frozenset())  # in its closure, a cycle would keep the data alive
    return ((node, guards) for node, guards in found if node.op == "lookup")


def _guarded(node: Formula) -> Iterator[tuple[Formula, list[Formula]]]:
    """Each operand, with the conditions under which its value matters."""
    if node.op == "where":
        condition, then, otherwise = node.operands
        yield from ((condition, []), (then, [condition]), (otherwise, [Formula("not", condition)]))
        return
    masks = [each for each in node.operands if each.type == "condition" and node.op in ("*", "and")]
    for operand in node.operands:
        yield operand, [each for each in masks if each != operand]


def _check(
    problem: Problem, term: Term, box: Box, name: str, slot: int, index: Formula, guards: Guards
) -> None:
    if name not in problem.data:
        return
    length, taken = problem.data[name].shape[slot], product(*guards)
    for piece in pieces(box):
        values = evaluate(problem, index, piece)
        wrong = ~((values >= 0) & (values < length) & (values == np.floor(values)))
        if wrong.any() and (wrong := wrong & (evaluate(problem, taken, piece) != 0)).any():
            value = np.broadcast_to(values, wrong.shape)[wrong][0]
            source = ", ".join(f"`{read}`" for read in index.reads)
            raise DataError(
                f"slot {slot + 1} of `{name}` takes whole numbers from 0 to {length - 1:,}, but in "
                f"`{term.name}` ({term.span}) it gets {value:g} from {source}{place(piece, wrong)}"
            )
