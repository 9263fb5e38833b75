"""The `let`s of a program that number objects.

A bound problem goes in. Out come its `components`, with the names and settings of each.
"""

from typing import NamedTuple

from gramc.graph.evaluate import constant
from gramc.graph.problem import Problem
from gramc_compiler.ir.program import Operation, Program


class Numbering(NamedTuple):
    """A `let` that is `components`. Its masks are names of lets, fields or inputs."""

    axes: tuple[str, ...]
    mask: str
    within: str | None
    smallest: float


def object_lets(program: Program) -> dict[str, Operation]:
    return {n: each for n, each in program.operations.items() if each.operator == "components"}


def numberings(problem: Problem) -> dict[str, Numbering]:
    return {
        name: Numbering(
            each.axes,
            each.operand,
            each.arrays.get("within"),
            constant(problem, each.numbers["smallest"]) if "smallest" in each.numbers else 0,
        )
        for name, each in object_lets(problem.program).items()
    }
