"""Works out the `let`s that are operators. Each then joins the problem's data."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from gramc.backend.arrays import Array, first_index
from gramc.backend.memory import require_memory
from gramc.graph import arrays
from gramc.graph.evaluate import box_of, constant, over
from gramc.graph.lets import let_values, reduced_values, summand_weight
from gramc.graph.problem import Fields, Problem
from gramc.operators import Operator, make_operator
from gramc.operators.edges import zero_crossing
from gramc.operators.summation import Summation
from gramc_compiler.errors import DataError, SourceError
from gramc_compiler.ir.passes.contract_sums import matrix_name
from gramc_compiler.ir.program import Operation, Term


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
        arguments = _arguments(problem, operation)
        borders = [problem.program.border(axis) for axis in operation.operand_axes]
        try:
            problem.operators[key] = make_operator(
                operation.operator, arguments, *shapes, threads, borders
            )
        except DataError as error:
            raise DataError(f"in `{operation.name}` ({operation.span}): {error}") from None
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
        for source in unknown:
            if source in problem.free:
                raise SourceError(
                    f"`{task}` cannot solve for the discrete field `{source}` through "
                    f"`{operation.operator}`, which ties distant sites together",
                    operation.span,
                    "Give the field, declare it `real`, or write the sum out in a `let`.",
                )
            if source not in problem.program.reals:
                raise DataError(f"`{name}` ({operation.span}) needs `{source}`, which is not given")
        if operation.operator == "zero_crossing" and task != "map":
            raise SourceError(
                f"`zero_crossing` of the unknown `{unknown[0]}` defines no distribution, "
                f"so `{task}` refuses it",
                operation.span,
                "Use `map`, or make the edges a field of their own.",
            )


def with_gaps_filled(values: Array, axes: int) -> Array:
    """Each NaN takes the nearest value that there is along the last `axes` axes."""
    if values.dtype.kind != "f" or not (missing := np.isnan(values)).any():
        return values
    from scipy.ndimage import distance_transform_edt

    spacing = [values.size] * (values.ndim - axes) + [1] * axes
    nearest = distance_transform_edt(missing, spacing, return_distances=False, return_indices=True)
    return np.zeros(values.shape) if missing.all() else values[tuple(nearest)]


def _arguments(problem: Problem, operation: Operation) -> dict[str, Any]:
    whole = problem.data | problem.matrices
    return {
        **{name: constant(problem, formula) for name, formula in operation.numbers.items()},
        **{name: whole[source] for name, source in operation.arrays.items()},
        **operation.constants,
    }


def _used(operation: Operation, fields: Fields) -> Fields:
    return {name: field for name, field in fields.items() if name in operation.sources}


def _result(problem: Problem, operation: Operation, fields: Fields, threads: int) -> Array:
    if operation.reduces:
        return reduced_values(problem, operation, _used(operation, fields))
    values = _operand(problem, operation, fields)
    shape, own = problem.shape_on(operation.axes), len(operation.operand_axes)
    require_memory(8 * math.prod((*values.shape[:-own], *shape)), f"the let `{operation.name}`")
    if operation.operator != "zero_crossing":
        if (wrong := ~np.isfinite(values)).any():
            raise DataError(
                f"`{operation.name}` ({operation.span}) needs finite values, but "
                f"`{operation.operand}` is {values[wrong][0]} at {first_index(wrong)}"
            )
        return operator_of(problem, operation, threads).forward(values)
    if values.shape[-own:] != shape:
        raise DataError(f"`{operation.name}` must have the shape of `{operation.operand}`")
    settings = _arguments(problem, operation)
    settings["borders"] = [problem.program.border(axis) for axis in operation.operand_axes]
    along, values = settings.pop("along"), with_gaps_filled(values, own)
    if own == 1:  # its leading axes are draws, and no part of an image
        lines = values.reshape(-1, *shape)
        return np.reshape([zero_crossing(line, along, **settings) for line in lines], values.shape)
    return zero_crossing(values, along, **settings)


def _operand(problem: Problem, operation: Operation, fields: Fields) -> Array:
    name, program = operation.operand, problem.program
    if name in program.fields:
        positions = (problem.known | fields)[name]
        return arrays.values(program.fields[name], positions).astype(np.float64)
    if name not in program.lets:
        return np.asarray(problem.data[name], np.float64)
    found = let_values(problem, program.lets[name], _used(operation, fields))
    if operation.operator == "zero_crossing":
        return found
    # Where a let would read off the grid, it adds nothing.
    values, box = np.zeros_like(found), box_of(problem, program.lets[name].extent)
    if box is not None:
        values[over(box)] = found[over(box)]
    return values
