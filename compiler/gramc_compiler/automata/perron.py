"""The Perron eigenvalue and eigenvector of a strongly connected graph.

Weighted arcs go in, and the logarithms of both come out.

All is in logarithms, since along a corridor of a few thousand states the vector leaves the range of
a float. Scaled by any positive vector, the matrix has row sums on both sides of the eigenvalue
(Collatz and Wielandt), so their spread is a proven bound on the error.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from gramc_compiler.errors import NotConverged

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Vector = NDArray[np.float64]

LARGEST_DENSE = 200
TOLERANCE = 1e-13
ROUNDING = 16 * float(np.finfo(np.float64).eps)
POWERS_A_ROUND = 100
GOOD_PROGRESS = 0.8
LEAST_LEAK = 1e-12
MOST_ROUNDS = 1000


@dataclass(frozen=True)
class Perron:
    log_root: float
    log_vector: Vector
    log_chances: Vector  # of each arc, in the maximum entropy chain


def perron(
    nodes: int, source: NDArray[np.int32], target: NDArray[np.int32], log_weight: Vector
) -> Perron:
    """The eigenvalue and its eigenvector, from arcs that are sorted by source."""
    firsts = np.searchsorted(source, np.arange(nodes))
    log_vector = np.zeros(nodes)
    widest_range = nodes * (np.ptp(log_weight) + np.log(len(source)))
    # Powers suit graphs that mix fast, whose LU factors are dense; Newton's method suits the rest.
    use_powers, last_spread = nodes > LARGEST_DENSE, np.inf
    for _ in range(MOST_ROUNDS):
        scaled = log_weight + (log_vector[target] - log_vector[source])
        peak = np.maximum.reduceat(scaled, firsts)
        below_peak = scaled - peak[source]
        above_peak = np.log(np.add.reduceat(np.exp(below_peak), firsts))
        log_sums, log_chances = peak + above_peak, below_peak - above_peak[source]
        high, spread = log_sums.max(), np.ptp(log_sums)
        if spread <= TOLERANCE + ROUNDING * (np.abs(log_vector).max() + abs(high)):
            return Perron(float(high - spread / 2), log_vector, log_chances)
        use_powers = use_powers and spread < GOOD_PROGRESS * last_spread
        last_spread = spread
        if use_powers:
            log_vector += _powers(_sparse(nodes, source, target, np.exp(scaled - high)))
        else:
            # Where parts of the graph barely connect, Newton's step is boundless. A chain that
            # leaks keeps it within the range that the eigenvector can have.
            leak = max(LEAST_LEAK, spread / (spread + widest_range))
            solve = _solver(nodes, source, target, (1 - leak) * np.exp(log_chances))
            excess = log_sums - high
            # The mean excess only adds a constant, but one so large that it would swamp the rest.
            log_vector += solve(excess - leak * solve(excess).max())
        log_vector -= log_vector.max()
    raise NotConverged("the largest eigenvalue of the grammar's matrix was not found")


def _sparse(
    nodes: int, source: NDArray[np.int32], target: NDArray[np.int32], values: Vector
) -> "csr_array[np.float64, tuple[int, int]]":
    from scipy.sparse import csr_array

    return csr_array((values, (source, target)), shape=(nodes, nodes))


def _powers(matrix: "csr_array[np.float64, tuple[int, int]]") -> Vector:
    vector = np.ones(matrix.shape[0])
    for _ in range(POWERS_A_ROUND):
        vector = vector / 4 + matrix @ vector  # the share kept damps a periodic graph
    return np.log(vector)


def _solver(
    nodes: int, source: NDArray[np.int32], target: NDArray[np.int32], chance: Vector
) -> Callable[[Vector], Vector]:
    """Solves (I - P) x = b, for the matrix P that has these entries."""
    if nodes <= LARGEST_DENSE:
        system = np.eye(nodes)
        np.add.at(system, (source, target), -chance)
        return lambda given: np.asarray(np.linalg.solve(system, given), np.float64)

    from scipy.sparse.linalg import splu

    # Zeros that mirror the arcs make the ordering put every hub last, and this kind of matrix
    # needs no pivoting. Without both, one state with many arcs fills the factors.
    diagonal = np.arange(nodes, dtype=np.int32)
    rows = np.concatenate([diagonal, source, target])
    columns = np.concatenate([diagonal, target, source])
    values = np.concatenate([np.ones(nodes), -chance, np.zeros(len(chance))])
    matrix = _sparse(nodes, rows, columns, values).tocsc()
    return splu(matrix, diag_pivot_thresh=0, options={"SymmetricMode": True}).solve
