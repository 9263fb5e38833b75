"""Finds the sums that are data times one real unknown, and makes each a linear operator on it.

A program goes in. Out comes one in which such a sum has no summand to work out, and the weights of
each, as a term on the summand's axes.
"""

from collections.abc import Callable, Collection
from dataclasses import replace

from gramc_compiler.ir.formula import ZERO, Formula
from gramc_compiler.ir.passes.write_out_sums import linear_in
from gramc_compiler.ir.program import Program, Term
from gramc_compiler.ir.reads import Slot


def matrix_name(operation: str) -> str:
    return f"the matrix of {operation}"


def contracted(
    program: Program, unknown: Collection[str], is_weight: Callable[[Term], bool]
) -> tuple[Program, dict[str, Term]]:
    """`is_weight` says whether a term's values are at hand, and stay as they are."""
    variables, operations, weights = program.variables(unknown), dict(program.operations), {}
    for operation in program.operations_behind(program.terms):
        if not operation.reduces:
            continue
        summand = program.lets[operation.operand]
        moving = [read for read in summand.formula.reads if read.name in variables]
        if len(moving) != 1 or any(s is None or s != Slot(s.axis) for s in moving[0].slots):
            continue
        line: tuple[Formula, Formula] | None = linear_in(summand.formula, moving[0])
        if line and line[1] == ZERO and is_weight(weight := replace(summand, formula=line[0])):
            weights[operation.name] = weight
            operations[operation.name] = replace(
                operation,
                operator="linear",
                operand=moving[0].name,
                operand_axes=tuple(slot.axis for slot in moving[0].placed),
                arrays={"A": matrix_name(operation.name)},
            )
    return replace(program, operations=operations), weights
