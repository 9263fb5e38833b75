"""Algebraic multigrid by smoothed aggregation, after Vaněk, Mandel and Brezina.

In comes a sparse positive definite matrix. Out comes a V-cycle, which solves with it roughly. Sites
that are tied strongly move together on the next level, so a cycle reaches across any gap.
"""

from typing import Any

import numpy as np
from scipy import sparse

from gramc.backend.arrays import Array
from gramc.backend.kernels import Kernel
from gramc.optimise.linear.factors import Band, Indefinite, Solve

COARSEST = 2**9  # rows, which are factorised
STRONG = 0.25  # of the strongest tie of either site, as in Ruge and Stüben's rule
FAINT = 0.02  # of a site's own curvature: Gauss-Seidel alone settles a site with no stronger tie


def v_cycle(matrix: Any) -> Solve:
    size, diagonal = matrix.shape[0], matrix.diagonal()
    if (diagonal <= 0).any():
        raise Indefinite
    if size <= COARSEST:
        return Band(matrix).cholesky(matrix)
    rows = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data
    inverse, prolong = 1 / diagonal, _prolongation(rows, diagonal)
    restrict = sparse.csr_array(prolong.T)
    coarse = v_cycle(restrict @ (matrix @ prolong)) if prolong.shape[1] else None

    def cycle(right: Array) -> Array:
        found = np.zeros(size)
        _gauss_seidel(*rows, inverse, right, found, 0, size, 1)
        if coarse:
            found += prolong @ coarse(restrict @ (right - matrix @ found))
        _gauss_seidel(*rows, inverse, right, found, size - 1, -1, -1)
        return found

    return cycle


def _prolongation(rows: tuple[Array, Array, Array], diagonal: Array) -> Any:
    """Each aggregate's indicator, after a step of Jacobi's method along the strong ties."""
    size = len(diagonal)
    aggregates, smoother = np.full(size, -1, np.int32), np.zeros(len(rows[2]))
    count = _aggregate(*rows, diagonal, np.zeros(size), smoother, aggregates)
    joined = aggregates[rows[1]]
    smoother[joined < 0] = 0
    entries = smoother, np.maximum(joined, 0), rows[0].astype(np.int32)
    found = sparse.csr_array(entries, (size, max(count, 1)))
    found.eliminate_zeros()
    found.sum_duplicates()
    return found if count else found[:, :0]


@Kernel
def _aggregate(
    starts: Array,
    columns: Array,
    values: Array,
    diagonal: Array,
    strongest: Array,
    smoother: Array,
    aggregates: Array,
) -> int:
    """Numbers the aggregates and counts them, and fills in the entries of Jacobi's step."""
    size, count = len(diagonal), 0
    for site in range(size):
        for at in range(starts[site], starts[site + 1]):
            if -values[at] > strongest[site]:
                strongest[site] = -values[at]
    for site in range(size):
        pull, total, own = 0.0, 0.0, 0
        for at in range(starts[site], starts[site + 1]):
            total += values[at]
            if columns[at] == site:
                own = at
            elif -values[at] > STRONG * strongest[site] and -values[at] > FAINT * diagonal[site]:
                smoother[at] = -values[at]
                pull -= values[at]
        # The weak ties are lumped onto the diagonal, so that a level stays level.
        weight = 2 / 3 / (pull + (total if total > 0 else 0.0)) if pull else 0.0
        free = pull > 0 and aggregates[site] < 0
        for at in range(starts[site], starts[site + 1]):
            smoother[at] *= weight
            if -values[at] > STRONG * strongest[columns[at]] and smoother[at] > 0:
                free = free and aggregates[columns[at]] < 0
            elif smoother[at] > 0 and -values[at] >= strongest[site]:
                free = False  # it hangs on a firmer site, whose aggregate it will join
        if free:  # it founds an aggregate with its neighbours
            aggregates[site] = count
            for at in range(starts[site], starts[site + 1]):
                if -values[at] > STRONG * strongest[columns[at]] and smoother[at] > 0:
                    aggregates[columns[at]] = count
            count += 1
        smoother[own] = 1 / 3 if pull else 1.0
    for site in range(size):
        best = 0.0
        for at in range(starts[site], starts[site + 1] if aggregates[site] < 0 else 0):
            if smoother[at] > best and aggregates[columns[at]] >= 0 and columns[at] != site:
                best, aggregates[site] = smoother[at], aggregates[columns[at]]
    return count


@Kernel
def _gauss_seidel(
    starts: Array,
    columns: Array,
    values: Array,
    inverse: Array,
    right: Array,
    found: Array,
    first: int,
    end: int,
    step: int,
) -> None:
    site = first
    while site != end:
        residual = right[site]
        for at in range(np.uint64(starts[site]), np.uint64(starts[site + 1])):
            residual -= values[at] * found[np.uint32(columns[at])]
        found[site] += residual * inverse[site]
        site += step
