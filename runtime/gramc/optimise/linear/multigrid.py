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
from gramc.optimise.linear.products import Transfers, product, rows_of, triangles

COARSEST = 2**9  # rows, which are factorised
STRONG = 0.25  # of the strongest tie of either site, as in Ruge and Stüben's rule
FAINT = 0.02  # of a site's own curvature: Gauss-Seidel alone settles a site with no stronger tie


def v_cycle(matrix: Any) -> Solve:
    """With a sweep of Gauss and Seidel's forth before the next level, and one back after it.

    The first begins at 0, so it reads one triangle, and the other triangle gives its residual.
    """
    size, diagonal = matrix.shape[0], matrix.diagonal()
    if (diagonal <= 0).any():
        raise Indefinite
    if size <= COARSEST:
        return Band(matrix).cholesky(matrix)
    inverse, prolong = 1 / diagonal, _prolongation(matrix, diagonal)
    forth, back = triangles(matrix, inverse)
    count, up = prolong.shape[1], Transfers.of(prolong)
    down = Transfers(up.sources, up.targets, up.weights * diagonal[up.targets])
    coarse = v_cycle(product(prolong.T.tocsr(), product(matrix, prolong))) if count else None

    def cycle(right: Array) -> Array:
        scaled = right * inverse
        found = scaled.copy()
        forth.add(found, found)
        if coarse:
            residual = back.add(np.zeros(size), found)
            up.add(found, coarse(down.add(np.zeros(count), residual)))
        forth.add(scaled, found)
        return back.add(scaled, scaled)

    return cycle


def _prolongation(matrix: Any, diagonal: Array) -> Any:
    """Each aggregate's indicator, after a step of Jacobi's method along the strong ties."""
    size, rows = len(diagonal), rows_of(matrix)
    aggregates, smoother = np.full(size, -1, np.int32), np.zeros(matrix.nnz)
    count = _aggregate(*rows, diagonal, np.zeros(size), smoother, aggregates)
    joined = aggregates >= 0
    starts = np.zeros(size + 1, np.int32)
    np.cumsum(joined, out=starts[1:])
    indicators = np.ones(starts[-1]), aggregates[joined], starts
    return product(
        sparse.csr_array((smoother, matrix.indices, matrix.indptr), matrix.shape),
        sparse.csr_array(indicators, (size, count)),
    )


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
        pull, total, own = 0.0, 0.0, starts[site]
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
