"""Factorisations of a sparse positive definite matrix, by LAPACK's banded Cholesky or by SuperLU.

In comes the matrix. Out comes a function that solves with it, or `Indefinite` is raised.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from gramc.backend.arrays import Array

Solve = Callable[[Array], Array]
NARROW = 16  # a band so narrow is not worth reordering


class Indefinite(ArithmeticError):
    """The matrix is not positive definite, so the energy is not convex here."""


class Band:
    """The order of a matrix's rows that brings its entries near the diagonal."""

    def __init__(self, matrix: Any) -> None:
        self.order: Array | None = None
        self.size = matrix.shape[0]
        rows, columns = self._places(matrix)
        reaches = np.abs(rows - columns)
        if reaches.max(initial=0) > NARROW:
            from scipy.sparse.csgraph import reverse_cuthill_mckee

            self.order = reverse_cuthill_mckee(matrix, symmetric_mode=True)
            ordered = np.abs(np.subtract(*self._places(matrix)))
            if ordered.max() < reaches.max():
                reaches = ordered
            else:
                self.order = None
        self.width = int(reaches.max(initial=0))

    @property
    def cost(self) -> int:
        """Of Cholesky's method, in multiplications."""
        return int(self.size * self.width**2)

    def _places(self, matrix: Any) -> tuple[Array, Array]:
        rows = np.repeat(np.arange(self.size, dtype=np.int32), np.diff(matrix.indptr))
        if self.order is None:
            return rows, matrix.indices
        place = np.empty(self.size, np.int32)
        place[self.order] = np.arange(self.size)
        return place[rows], place[matrix.indices]

    def cholesky(self, matrix: Any) -> Solve:
        rows, columns = self._places(matrix)
        lower = rows >= columns
        below = (rows - columns)[lower]
        bands = np.zeros((below.max() + 1, self.size), order="F")
        bands[below, columns[lower]] = matrix.data[lower]
        factor, failed = lapack.dpbtrf(bands, lower=1, overwrite_ab=1)
        if failed:
            raise Indefinite
        order = slice(None) if self.order is None else self.order

        def solve(right: Array) -> Array:
            found = np.empty(self.size)
            found[order] = lapack.dpbtrs(factor, right[order], lower=1)[0]
            return found

        return solve


def sparse_factor(matrix: Any) -> Solve:
    solve: Solve = sparse_lu(matrix).solve
    return solve


def sparse_lu(matrix: Any) -> Any:
    """In the order of minimum degree and with no pivoting, as Cholesky's method would go."""
    from scipy.sparse.linalg import splu

    try:
        factor = splu(
            sparse.csc_array(matrix), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True}
        )
    except RuntimeError:  # a pivot is 0
        raise Indefinite from None
    if (factor.U.diagonal() <= 0).any():
        raise Indefinite
    return factor
