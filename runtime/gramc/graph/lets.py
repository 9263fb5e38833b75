"""The values of `let`s on their whole grids, and the sums of those that `sum` and `mean` make."""

import math

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.memory import require_memory
from gramc.graph.contraction import contracted, factors_of
from gramc.graph.evaluate import PIECE, Box, box_of, box_shape, box_slices, evaluate, over, pieces
from gramc.graph.problem import Fields, Problem
from gramc_compiler.ir.program import Operation, Term
from gramc_compiler.ir.reads import Extent


def leading_shape(problem: Problem, fields: Fields) -> tuple[int, ...]:
    return np.broadcast_shapes(
        *(array.shape[: array.ndim - len(problem.shape(name))] for name, array in fields.items())
    )


def _leading(problem: Problem, let: Term, fields: Fields) -> tuple[int, ...]:
    """The axes of draws or chains in what a `let` reads. Real fields and operators are data."""
    data = ((problem.data[r.name], r) for r in let.formula.reads if r.kind == "data")
    shapes = (array.shape[: array.ndim - len(read.slots)] for array, read in data)
    return np.broadcast_shapes(leading_shape(problem, fields), *shapes)


def let_values(problem: Problem, let: Term, fields: Fields) -> Array:
    """A `let` on its whole grid, with NaN where it would read off the grid."""
    leading = _leading(problem, let, fields)
    shape = (*leading, *(problem.sizes[axis] for axis in let.extent.axes))
    require_memory(8 * math.prod(shape), f"the let `{let.name}`")
    values = np.full(shape, np.nan)
    box = box_of(problem, let.extent)
    for piece in () if box is None else pieces(box, math.prod(leading)):
        at = (slice(None),) * len(leading) + box_slices(piece)
        values[at] = evaluate(problem, let.formula, piece, fields)
    return values


def summed_ranges(problem: Problem, operation: Operation) -> dict[str, range]:
    """The places that a `sum` or `mean` runs over."""
    axes, slots = operation.summed_axes, problem.program.lets[operation.operand].extent.slots
    extent = Extent(axes, frozenset(slot for slot in slots if slot.axis in axes))
    return box_of(problem, extent) or dict.fromkeys(axes, range(0))


def summand_weight(problem: Problem, operation: Operation) -> float:
    count = math.prod(box_shape(summed_ranges(problem, operation)))
    return 1 / max(count, 1) if operation.operator == "mean" else 1.0


def reduced_values(problem: Problem, operation: Operation, fields: Fields) -> Array:
    """A `sum` or `mean`, added up piece by piece, so that its summands are never all held."""
    let = problem.program.lets[operation.operand]
    leading, summed = _leading(problem, let, fields), len(operation.summed_axes)
    shape = *leading, *problem.shape_on(operation.axes)
    require_memory(8 * math.prod(shape), f"`{operation.name}`")
    box = box_of(problem, let.extent)
    if box and (totals := _matrix_product(problem, operation, box, fields, shape)) is not None:
        return totals
    totals = np.zeros(shape)
    for piece in () if box is None else pieces(box, math.prod(leading)):
        values = evaluate(problem, let.formula, piece, fields)
        repeats = math.prod(box_shape(piece)[-summed:]) // math.prod(values.shape[-summed:])
        kept = {axis: piece[axis] for axis in operation.axes}
        with np.errstate(invalid="ignore", over="ignore"):
            rows = values.reshape(*values.shape[:-summed], -1)
            # `sum` has a fixed cost for each row, and adds in pairs only from eight terms on.
            sums = sum(np.moveaxis(rows, -1, 0)) if rows.shape[-1] < 8 else rows.sum(axis=-1)
            totals[over(kept)] += sums * repeats
    totals *= summand_weight(problem, operation)
    return totals


def _matrix_product(
    problem: Problem, operation: Operation, box: Box, fields: Fields, shape: tuple[int, ...]
) -> Array | None:
    """The same, if the summand is a product of finite factors that vary along different axes."""
    factors = factors_of(problem.program.lets[operation.operand].formula)
    moving = {
        frozenset(slot.axis for read in each.reads for slot in read.placed if slot.anchor == "site")
        for each in factors
    }
    if len(moving - {frozenset()}) < 2:
        return None
    leading, summed = shape[: len(shape) - len(operation.axes)], len(operation.summed_axes)
    spans = (*moving, operation.axes)
    largest = max(math.prod(len(box[axis]) for axis in axes) for axes in spans)
    totals, weight = np.zeros(shape), np.array(summand_weight(problem, operation))
    # A piece is as large as keeps each factor, and its part of the result, in the cache.
    for piece in pieces(box, math.prod(leading), PIECE * math.prod(box_shape(box)) // largest):
        whole = *leading, *box_shape(piece)
        values = [weight, *(evaluate(problem, each, piece, fields) for each in factors)]
        with np.errstate(invalid="ignore", over="ignore"):
            sums = contracted(values, whole, whole[:-summed] + (1,) * summed)
            if not math.isfinite(sums.sum()):
                return None
        totals[over({axis: piece[axis] for axis in operation.axes})] += sums.reshape(
            sums.shape[: sums.ndim - summed]
        )
    return totals
