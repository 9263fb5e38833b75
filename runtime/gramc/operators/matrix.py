"""`linear`: the user's own matrix, dense, sparse or a scipy LinearOperator.

In come the matrix and the two shapes. Out comes an `Operator` whose adjoint is its transpose.
"""

import math
from copy import copy
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.operators.arguments import Arguments
from gramc.operators.base import Operator, Shape

PROBES = 3
BETWEEN_PRECISIONS = 1e-11  # halfway from the rounding of float32 to that of float64
ADJOINT_TOLERANCE = 1e-4  # some 800 roundings in float32
FEWEST_COLUMNS_TO_SPLIT = 2**10  # with fewer, Newton's method is cheap, and exact
SAMPLED_COLUMNS = 100
GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


def linear(given: Arguments, operand_shape: Shape, *_: object) -> Operator:
    return MatrixOperator(given, operand_shape, given.result_shape)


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
        if hasattr(self._matrix, "matvec"):
            self._test_adjoint()
        elif shape[1] >= FEWEST_COLUMNS_TO_SPLIT and self._matrix.min() >= 0:
            entries = getattr(self._matrix, "nnz", math.prod(shape))
            self.split_axis = self._carried - len(result_shape)
            self.most_subsets = min(result_shape[self._carried], entries // (2 * shape[1]))

    def partition(self, count: int) -> list[Array]:
        """Runs of rows are dealt out in turn. Their length is the one that covers some columns most
        evenly, which finds the views of a flattened sinogram. Else the golden ratio deals rows."""
        size, (rows, columns) = self.result_shape[self._carried], self._matrix.shape
        sample = self._matrix[:, np.random.default_rng(0).integers(columns, size=SAMPLED_COLUMNS)]
        row, column = sample.nonzero()
        entries, place = np.ravel(np.asarray(sample[row, column])), row // (rows // size)

        def dealt(places: Array, run: int) -> Array:
            return places // run % count if run else (places * GOLDEN_RATIO % 1 * count).astype(int)

        def unevenness(run: int) -> float:
            return float((np.bincount(column * count + dealt(place, run), entries) ** 2).sum())

        runs = 1 + np.flatnonzero(size % np.arange(1, size // count + 1) == 0)
        best = min([*runs, *[0] * (size > 3 * count)], key=unevenness)  # none is left empty
        subsets = dealt(np.arange(size), best)
        return [np.flatnonzero(subsets == number) for number in range(count)]

    def subset(self, indices: Array) -> Operator:
        carried, whole = self._carried, self.result_shape
        rows = np.arange(self._matrix.shape[0]).reshape(whole[carried], -1)[indices].ravel()
        part = copy(self)
        part._matrix, part._by_precision = self._matrix[rows], {}
        part.result_shape = *whole[:carried], len(indices), *whole[carried + 1 :]
        return part

    @property
    def row_length(self) -> int:
        if hasattr(self._matrix, "indptr"):
            return int(np.diff(self._matrix.indptr).max())
        return super().row_length

    def _block(self) -> Any:
        if hasattr(self._matrix, "matvec"):
            return super()._block()
        return self._matrix.astype(np.float64, copy=False)

    def _test_adjoint(self) -> None:
        """The dot-product test: ⟨Ax, y⟩ = ⟨x, Aᵀy⟩. With y near Ax, the product is far from 0, so
        rounding is small beside it, and a wrong factor shows as itself."""
        random = np.random.default_rng(0)
        x = random.standard_normal((PROBES, self._matrix.shape[1]))
        image = self._times(x, transposed=False)
        # Code that works in float32 shows it here, whatever type it says that it has.
        uneven = np.abs(self._times(3 * x[:1], transposed=False) - 3 * image[:1]).max()
        if uneven > BETWEEN_PRECISIONS * np.abs(image[0]).max():
            self.rounding = float(np.finfo(np.float32).eps)
        y = image * random.uniform(0, 2, image.shape)
        try:
            back = self._times(y, transposed=True)
        except (NotImplementedError, AttributeError):  # it may serve forwards alone
            return
        except ValueError as error:
            complaint = f"fails the adjoint test: its `rmatvec` raised “{error}”"
            raise self._given.fault("A", complaint) from error
        forth, there = (image * y).sum(axis=1), (x * back).sum(axis=1)
        if np.allclose(there, forth, rtol=ADJOINT_TOLERANCE, atol=0):
            return
        factor = there.sum() / forth.sum()
        cause = "is not the transpose of its `matvec`"
        if np.allclose(there, factor * forth, rtol=ADJOINT_TOLERANCE, atol=0):
            cause = f"is {factor:.4g} times the transpose of its `matvec`"
        raise self._given.fault(
            "A",
            f"fails the adjoint test: its `rmatvec` {cause}. For random x and y, "
            f"matvec(x)·y is {forth[0]:.6g}, but x·rmatvec(y) is {there[0]:.6g}.",
        )

    def _forward(self, stack: Array) -> Array:
        return self._times(stack, transposed=False)

    def _adjoint(self, stack: Array) -> Array:
        try:
            return self._times(stack, transposed=True)
        except (NotImplementedError, AttributeError):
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
