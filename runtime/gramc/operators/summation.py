"""`sum` and `mean` of an unknown real field, as linear operators: plain, or with weights."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.operators.base import Operator, Shape

Axes = tuple[str, ...]


class Summation(Operator):
    """`weight` times the sum over the axes that the result lacks."""

    def __init__(self, operand_shape: Shape, result_shape: Shape, weight: float) -> None:
        super().__init__(operand_shape, result_shape, len(result_shape))
        self._summed, self._weight = operand_shape[len(result_shape) :], weight

    def _forward(self, stack: Array) -> Array:
        sums: Array = stack.reshape(len(stack), -1).sum(axis=1)
        return sums * self._weight

    def _adjoint(self, stack: Array) -> Array:
        weighed = (stack * self._weight).reshape(-1, *(1,) * len(self._summed))
        return np.broadcast_to(weighed, (len(stack), *self._summed))


class WeightedSum(Operator):
    """The sum of weights times the operand over the axes that the result lacks, as a product of
    matrices: one for each place on the axes that the operand and the result share."""

    def __init__(
        self, weights: Array, axes: Axes, operand: Axes, result: Axes, sizes: Mapping[str, int]
    ) -> None:
        """`weights` lie on `axes`, with length 1 along any that leaves them the same."""
        super().__init__(tuple(sizes[a] for a in operand), tuple(sizes[a] for a in result), 0)
        shared = [axis for axis in result if axis in operand]
        rows, columns = ([a for a in own if a not in shared] for own in (result, operand))
        apart = [axis for axis in axes if axis not in (*operand, *result)]
        weights = weights.transpose([axes.index(a) for a in (*shared, *rows, *columns, *apart)])
        is_one = math.prod(weights.shape[: len(shared)]) == 1
        shape = [
            1 if is_one and a in shared else sizes[a] for a in (*shared, *rows, *columns, *apart)
        ]
        weights = np.broadcast_to(weights, shape)
        if apart:
            weights = weights.sum(axis=tuple(range(-len(apart), 0)))
        counts = (math.prod(sizes[axis] for axis in own) for own in (rows, columns))
        self._matrices = np.ascontiguousarray(weights, np.float64).reshape(-1, *counts)
        self._count = math.prod(sizes[axis] for axis in shared)
        # The axes of a stack of operands or results, in the order of a stack of matrices' rows.
        self._orders = [
            (*(1 + own.index(a) for a in shared), 0, *(1 + own.index(a) for a in inner))
            for own, inner in ((operand, columns), (result, rows))
        ]

    @property
    def row_length(self) -> int:
        return int(self._matrices.shape[2])

    def _block(self) -> Any:
        from scipy import sparse

        columns, rows = (
            np.arange(math.prod(shape)).reshape(1, *shape).transpose(order).reshape(self._count, -1)
            for shape, order in zip(
                (self.operand_shape, self.result_shape), self._orders, strict=True
            )
        )
        entries = np.broadcast_arrays(self._matrices, rows[:, :, None], columns[:, None, :])
        values, *places = (each.ravel() for each in entries)
        found = sparse.csr_array((values, (places[0], places[1])), (rows.size, columns.size))
        return found.toarray() if self._count == 1 else found

    def _forward(self, stack: Array) -> Array:
        return self._times(stack, self._matrices.swapaxes(1, 2), self._orders, self.result_shape)

    def _adjoint(self, stack: Array) -> Array:
        return self._times(stack, self._matrices, self._orders[::-1], self.operand_shape)

    def _times(self, stack: Array, matrices: Array, orders: list[Shape], target: Shape) -> Array:
        rows = stack.transpose(orders[0]).reshape(len(matrices), -1, matrices.shape[1])
        shape = len(stack), *target
        found: Array = (rows @ matrices).reshape([shape[axis] for axis in orders[1]])
        return found.transpose(np.argsort(orders[1])).astype(stack.dtype, copy=False)
