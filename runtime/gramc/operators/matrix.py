"""`linear`: the user's own matrix, dense, sparse or a scipy LinearOperator.

In come the matrix and the two shapes. Out comes an `Operator` whose adjoint is its transpose.
"""

import math
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.operators.arguments import Arguments
from gramc.operators.base import Operator, Shape


class MatrixOperator(Operator):
    """A matrix, applied to the whole operand or, if its shape says so, to each of a stack."""

    def __init__(self, given: Arguments, operand_shape: Shape, result_shape: Shape) -> None:
        self._given = given
        self._matrix = _checked(given)
        self._by_precision: dict[Any, Any] = {}
        shape = tuple(self._matrix.shape)
        fitting = [
            (math.prod(result_shape[carried:]), math.prod(operand_shape[carried:]))
            for carried in range(min(len(operand_shape), len(result_shape)))
            if operand_shape[:carried] == result_shape[:carried]
        ]
        if shape not in fitting:
            raise given.fault(
                "A",
                f"has the shape {list(shape)}, but must have {list(fitting[0])} "
                f"to turn {list(operand_shape)} into {list(result_shape)}",
            )
        super().__init__(operand_shape, result_shape, fitting.index(shape))

    def _forward(self, stack: Array) -> Array:
        return self._times(stack, transposed=False)

    def _adjoint(self, stack: Array) -> Array:
        try:
            return self._times(stack, transposed=True)
        except NotImplementedError:
            raise self._given.fault("A", "has no adjoint; give it an `rmatvec`") from None

    def _times(self, stack: Array, transposed: bool) -> Array:
        rows = stack.reshape(len(stack), -1)
        if hasattr(self._matrix, "matvec"):
            apply = self._matrix.rmatvec if transposed else self._matrix.matvec
            found = np.empty((len(rows), self._matrix.shape[transposed]), stack.dtype)
            for row, out in zip(rows, found, strict=True):
                out[:] = np.ravel(apply(row.copy()))  # the user's code may write to its argument
            if not np.isfinite(found).all() and np.isfinite(rows).all():
                raise self._given.fault("A", "gave a result that is not finite")
            return found
        # Converted once, or each product would convert the whole matrix.
        if stack.dtype not in self._by_precision:
            self._by_precision[stack.dtype] = self._matrix.astype(stack.dtype, copy=False)
        matrix = self._by_precision[stack.dtype]
        return np.asarray(((matrix.T if transposed else matrix) @ rows.T).T)


def _checked(given: Arguments) -> Any:
    """The user's matrix, if sound. Its kind is told by what it offers, to spare importing scipy."""
    matrix = given.values["A"]
    sparse = hasattr(matrix, "tocsr")
    if not sparse and not hasattr(matrix, "matvec"):
        return given.array("A")
    if np.dtype(matrix.dtype).kind not in "biuf":
        raise given.fault("A", f"must hold real numbers, not {matrix.dtype}")
    if sparse:
        matrix = matrix.tocsr()
        if not np.isfinite(matrix.data).all():
            raise given.fault("A", "must be finite")
    return matrix
