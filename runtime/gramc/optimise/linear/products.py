"""Products with sparse matrices whose rows are short and of uneven length, as multigrid's are.

In come matrices of scipy's, by rows. Out come their products with each other and with vectors.

On such rows the time goes to mispredicted branches. So a vector meets one flat list of entries, and
two matrices are multiplied in one pass, where scipy takes another to count.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gramc.backend.arrays import Array
from gramc.backend.kernels import Kernel


def rows_of(matrix: Any) -> tuple[Array, Array, Array]:
    """Starts, columns and values, in one set of types, so that one kernel serves."""
    return matrix.indptr.astype(np.uint64), _unsigned(matrix.indices), matrix.data


def _unsigned(indices: Array) -> Array:
    """A kernel tests a signed index for counting from the end."""
    return indices.astype(np.int32, copy=False).view(np.uint32)


class Transfers(NamedTuple):
    """Entries of a matrix, which are applied in their order."""

    targets: Array
    sources: Array
    weights: Array

    @staticmethod
    def of(matrix: Any) -> "Transfers":
        entries = matrix.tocoo(copy=False)
        return Transfers(_unsigned(entries.row), _unsigned(entries.col), entries.data)

    def add(self, onto: Array, vector: Array) -> Array:
        """If the two are one array, a triangle's transfers solve with it by substitution."""
        _transfer(*self, onto, vector)
        return onto


def triangles(matrix: Any, scales: Array) -> tuple[Transfers, Transfers]:
    """Of a symmetric matrix with its rows scaled, minus the parts below and above the diagonal.
    They are in the orders of substitution forth and back."""
    room = matrix.nnz + 1
    forth, back = (
        [np.empty(room, kind) for kind in (np.uint32, np.uint32, float)] for _ in range(2)
    )
    count = _split(*rows_of(matrix), scales, *forth, *back)
    return Transfers(*(each[:count] for each in forth)), Transfers(*(each[:count] for each in back))


def product(left: Any, right: Any) -> Any:
    """Its columns are in no order, and zeros of `left` make no entries."""
    shape, room = (left.shape[0], right.shape[1]), left.nnz + right.nnz
    while True:
        starts = np.zeros(shape[0] + 1, np.int64)
        columns, values, places = np.empty(room, np.int32), np.empty(room), np.full(shape[1], -1)
        if _multiply(*rows_of(left), *rows_of(right), starts, columns, values, places):
            starts = starts.astype(np.int32) if room < 2**31 else starts
            return sparse.csr_array((values[: starts[-1]], columns[: starts[-1]], starts), shape)
        room *= 2


@Kernel
def _transfer(targets: Array, sources: Array, weights: Array, onto: Array, vector: Array) -> None:
    for at in range(len(weights)):
        onto[targets[at]] += weights[at] * vector[sources[at]]


@Kernel
def _split(
    starts: Array,
    columns: Array,
    values: Array,
    scales: Array,
    later: Array,
    earlier: Array,
    weights: Array,
    back_targets: Array,
    back_sources: Array,
    back_weights: Array,
) -> int:
    """Both triangles are read from the upper one, so that rounding leaves them symmetric."""
    count = 0
    for row in range(len(scales)):
        for at in range(starts[row], starts[row + 1]):
            place = np.uint64(count)
            later[place], earlier[place], weights[place] = columns[at], row, -values[at]
            count += columns[at] > row
    for entry in range(count):
        mirror = np.uint64(count - 1 - entry)
        back_targets[mirror], back_sources[mirror] = earlier[entry], later[entry]
        back_weights[mirror] = weights[entry] * scales[earlier[entry]]
        weights[entry] *= scales[later[entry]]
    return count


@Kernel
def _multiply(
    left_starts: Array,
    left_columns: Array,
    left_values: Array,
    right_starts: Array,
    right_columns: Array,
    right_values: Array,
    starts: Array,
    columns: Array,
    values: Array,
    places: Array,
) -> bool:
    """Gustavson's method. `places` has where each column was last put. False if room runs out."""
    count = 0
    for row in range(len(starts) - 1):
        first = count
        for at in range(left_starts[row], left_starts[row + 1]):
            factor, middle = left_values[at], left_columns[at]
            if not factor:
                continue
            begin, end = right_starts[middle], right_starts[middle + np.uint32(1)]
            if count + np.int64(end - begin) > len(values):
                return False
            for other in range(begin, end):
                column = right_columns[other]
                is_new = places[column] < first
                place = count if is_new else places[column]
                values[np.uint64(count)] = 0
                values[np.uint64(place)] += factor * right_values[other]
                columns[np.uint64(place)], places[column] = column, place
                count += is_new
        starts[row + 1] = count
    return True
