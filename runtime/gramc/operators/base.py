"""The interface of a linear operator: `forward`, its exact `adjoint`, and its subsets.

Arrays of the operand's shape go in, and arrays of the result's shape come out; or the reverse.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from gramc.backend.arrays import Array
from gramc_compiler.errors import DataError

Shape: TypeAlias = tuple[int, ...]


def floats(values: ArrayLike) -> Array:
    """float32 stays as it is, and everything else becomes float64."""
    array = np.asarray(values)
    single = array.dtype.kind == "f" and array.dtype.itemsize == 4
    return array.astype(np.float32 if single else np.float64, copy=False)


class Operator(ABC):
    """A linear map and its adjoint. Both carry along any further leading axes, keep the precision
    that they are given, return a new array, and may be called from several threads at once.
    """

    rounding = float(np.finfo(float).eps)  # of its results, when it is given float64
    # If some of its results cost only their share of the work: the axis along which they are
    # picked, counted from the end, and how many subsets would each still see most of the operand.
    split_axis: int | None = None
    most_subsets = 1

    def __init__(self, operand_shape: Shape, result_shape: Shape, carried: int) -> None:
        """The first `carried` axes of the two shapes are the same, and are not worked on."""
        self.operand_shape, self.result_shape = operand_shape, result_shape
        self._carried = carried

    def forward(self, x: ArrayLike) -> Array:
        return self._apply(self._forward, floats(x), self.operand_shape, self.result_shape)

    def adjoint(self, y: ArrayLike) -> Array:
        return self._apply(self._adjoint, floats(y), self.result_shape, self.operand_shape)

    def forward_into(self, out: Array, x: Array) -> None:
        out[:] = self.forward(x)

    def add_adjoint(self, out: Array, y: Array) -> None:
        out += self.adjoint(y)

    @property
    def row_length(self) -> int:
        """The most entries other than 0 in a row of `matrix`."""
        return math.prod(self.operand_shape[self._carried :])

    def matrix(self) -> Any:
        """On flattened arrays: a sparse matrix, or an array."""
        from scipy import sparse

        block, copies = self._block(), math.prod(self.operand_shape[: self._carried])
        return block if copies == 1 else sparse.kron(sparse.eye_array(copies), block, format="csr")

    def _block(self) -> Any:
        """The matrix on the axes that are worked on, from its columns or its rows."""
        operand, result = self.operand_shape[self._carried :], self.result_shape[self._carried :]
        columns, rows = math.prod(operand), math.prod(result)
        if rows < columns:
            return np.array(self._adjoint(np.eye(rows).reshape(rows, *result))).reshape(rows, -1)
        return self._forward(np.eye(columns).reshape(columns, *operand)).reshape(columns, -1).T

    def partition(self, count: int) -> list[Array]:
        """Indices along `split_axis`, in so many subsets that are as alike as can be."""
        raise ValueError("this operator has no subsets")

    def subset(self, indices: Array) -> "Operator":
        """The operator that gives those of its results alone, in that order."""
        raise ValueError("this operator has no subsets")

    @abstractmethod
    def _forward(self, stack: Array) -> Array:
        """`stack` has one leading axis, and then the axes that are worked on."""

    @abstractmethod
    def _adjoint(self, stack: Array) -> Array: ...

    def _apply(
        self, work: Callable[[Array], Array], array: Array, source: Shape, target: Shape
    ) -> Array:
        leading = array.shape[: array.ndim - len(source)]
        if (*leading, *source) != array.shape:
            raise DataError(f"the operator takes the shape {list(source)}, not {list(array.shape)}")
        found = work(array.reshape(-1, *source[self._carried :]))
        return np.ascontiguousarray(found).reshape((*leading, *target))


class Adjoint(Operator):
    """Another operator, the other way round."""

    def __init__(self, other: Operator) -> None:
        super().__init__(other.result_shape, other.operand_shape, 0)
        self._other, self.rounding = other, other.rounding

    def _forward(self, stack: Array) -> Array:
        return self._other.adjoint(stack)

    def _adjoint(self, stack: Array) -> Array:
        return self._other.forward(stack)
