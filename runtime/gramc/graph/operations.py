"""Works out the `let`s that are operators. Each then joins the problem's data."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from gramc.backend.arrays import Array, first_index
from gramc.backend.memory import require_memory
from gramc.graph import arrays
from gramc.graph.evaluate import box_of, constant, over
from gramc.graph.lets import let_values, reduced_values, summand_weight
from gramc.graph.problem import Fields, Problem
from gramc.operators import Operator, apply_nonlinear, make_operator
from gramc.operators.summation import Summation
from gramc_compiler.errors import DataError, SourceError
from gramc_compiler.ir.passes.contract_sums import matrix_name
from gramc_compiler.ir.program import Border, Operation, Term
from gramc_compiler.operators import OPERATORS


def worked_out(
    problem: Problem,
    fields: Fields | None = None,
    threads: int = 1,
    only_for: Iterable[Term] | None = None,
) -> Problem:
    """With the real ones of `fields` as data, and every operator whose sources are at hand; or of
    those, the ones that some terms rest on."""
    fields = fields or {}
    problem = problem.with_data({n: fields[n] for n in problem.program.reals if n in fields})
    at_hand = {*problem.data, *problem.matrices, *problem.known, *fields}
    program = problem.program
    wanted = (
        program.operations.values() if only_for is None else program.operations_behind(only_for)
    )
    for operation in wanted:
        if operation.name not in problem.data and operation.sources <= at_hand:
            result = _result(problem, operation, fields, threads)
            problem = problem.with_data({operation.name: result})
    return problem


def forgetting(problem: Problem, names: Iterable[str]) -> Problem:
    """Without the operators' results that rest on those names."""
    changed = set(names)
    stale = {name for name, each in problem.program.operations.items() if each.sources & changed}
    return replace(problem, data={n: v for n, v in problem.data.items() if n not in stale})


def operator_of(problem: Problem, operation: Operation, threads: int) -> Operator:
    shapes = problem.shape_on(operation.operand_axes), problem.shape_on(operation.axes)
    if operation.reduces:
        return Summation(*shapes, summand_weight(problem, operation))
    if isinstance(ready := problem.matrices.get(matrix_name(operation.name)), Operator):
        return ready
    if (key := (operation.name, threads)) not in problem.operators:
        arguments, borders = arguments_of(problem, operation, {}), _borders(problem, operation)
        with _named_in_errors(operation):
            problem.operators[key] = make_operator(
                operation.operator, arguments, *shapes, threads, borders
            )
    made: Operator = problem.operators[key]
    return made


def awaited(problem: Problem) -> list[str]:
    """The operators that the energy rests on and that are not yet data, the last first."""
    read, found = {read.name for term in problem.all_terms for read in term.formula.reads}, []
    for name in reversed(problem.program.operations):
        if name in read and name not in problem.data:
            found.append(name)
            read |= problem.program.operand_reads(name)
    return found


def refuse_unsolvable(task: str, problem: Problem) -> None:
    """Every operator that the energy reads must be data, or of a kind that `task` can follow."""
    for name in awaited(problem):
        operation = problem.program.operations[name]
        unknown = sorted(operation.sources - {*problem.data, *problem.matrices, *problem.known})
        unknowns = OPERATORS[operation.operator].unknowns
        for source in unknown:
            if unknowns == "refused" and source in problem.program.all_fields:
                raise SourceError(
                    f"`{task}` cannot solve for `{source}` through `{operation.operator}`",
                    operation.span,
                    "Apply it to data, or keep its result out of the energy.",
                )
            if source in problem.free:
                raise SourceError(
                    f"`{task}` cannot solve for the discrete field `{source}` through "
                    f"`{operation.operator}`, which ties distant sites together",
                    operation.span,
                    "Give the field, declare it `real`, or write the sum out in a `let`.",
                )
            if source not in problem.program.reals:
                raise DataError(f"`{name}` ({operation.span}) needs `{source}`, which is not given")
        if unknowns == "held" and task != "map":
            raise SourceError(
                f"`{operation.operator}` of the unknown `{unknown[0]}` defines no distribution, "
                f"so `{task}` refuses it",
                operation.span,
                "Use `map`, or make the edges a field of their own.",
            )


def _borders(problem: Problem, operation: Operation) -> list[Border]:
    return [problem.program.border(axis) for axis in operation.operand_axes]


@contextmanager
def _named_in_errors(operation: Operation) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise DataError(f"in `{operation.name}` ({operation.span}): {error}") from None


def arguments_of(problem: Problem, operation: Operation, fields: Fields) -> dict[str, Any]:
    found: dict[str, Any] = dict(operation.constants)
    for key, formula in operation.numbers.items():
        name, _, entry = key.partition(" ")
        value = constant(problem, formula)
        found[name] = [*found.get(name, ()), value] if entry else value
    for name, source in operation.arrays.items():
        given = source in problem.matrices
        found[name] = problem.matrices[source] if given else whole_values(problem, source, fields)
    for key, value in problem.matrices.items():
        if key.startswith(f"{operation.name}."):
            found[key.partition(".")[2]] = value
    return found


def _result(problem: Problem, operation: Operation, fields: Fields, threads: int) -> Array:
    fields = {name: field for name, field in fields.items() if name in operation.sources}
    if operation.reduces:
        return reduced_values(problem, operation, fields)
    values = np.asarray(whole_values(problem, operation.operand, fields), np.float64)
    shape, own = problem.shape_on(operation.axes), len(operation.operand_axes)
    require_memory(8 * math.prod((*values.shape[:-own], *shape)), f"the let `{operation.name}`")
    if not OPERATORS[operation.operator].linear:
        arguments, borders = arguments_of(problem, operation, fields), _borders(problem, operation)
        with _named_in_errors(operation):
            return apply_nonlinear(operation.operator, arguments, values, shape, threads, borders)
    if let := problem.program.lets.get(operation.operand):
        # Where a let would read off the grid, it adds nothing.
        found, values = values, np.zeros_like(values)
        if (box := box_of(problem, let.extent)) is not None:
            values[over(box)] = found[over(box)]
    if (wrong := ~np.isfinite(values)).any():
        raise DataError(
            f"`{operation.name}` ({operation.span}) needs finite values, but "
            f"`{operation.operand}` is {values[wrong][0]} at {first_index(wrong)}"
        )
    return operator_of(problem, operation, threads).forward(values)


def whole_values(problem: Problem, name: str, fields: Fields) -> Array:
    """The values of a name. A `let` has NaN where it would read off the grid."""
    program = problem.program
    if name in program.fields:
        return arrays.values(program.fields[name], (problem.known | fields)[name])
    if name in program.lets:
        return let_values(problem, program.lets[name], fields)
    return problem.data[name]
