"""Capacities from the transfer matrices of strips, for a table of costs on each 2 × 2 square."""

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigs

SQUARES = """
param cost = zeros(2, 2, 2, 2)
field x[i, j] in {0, 1}
energy cost[x[i, j], x[i, j+1], x[i+1, j], x[i+1, j+1]]
"""


def random_costs(seed):
    """Weak, strong or very strong; for odd seeds, with a quarter of the squares forbidden."""
    random = np.random.default_rng(seed)
    cost = random.normal(size=(2,) * 4) * (0.5, 1.5, 4)[seed % 3]
    if seed % 2:
        return np.where(random.random(cost.shape) < 0.25, np.inf, cost * (seed % 4 == 1))
    return cost


def log_root(cost, width):
    """Of a strip with free sides. A row is replaced site by site, beside one old site."""
    weights = np.exp(-cost)

    def next_row(vector):
        state = np.repeat(vector.reshape(1, 2, 1, -1), 2, axis=2)  # done, old, new, rest
        for _ in range(width - 1):
            state = state.reshape(len(state), 2, 2, 2, -1)
            state = np.einsum("dacbr,abce->dcber", state, weights)
            state = state.reshape(2 * len(state), 2, 2, -1)
        return state.sum(1).reshape(-1)

    size = 2**width
    matrix = LinearOperator((size, size), next_row, dtype=float)
    return np.log(abs(eigs(matrix, 1, v0=np.ones(size), return_eigenvectors=False)[0]))


def capacity_of_squares(cost, width=12):
    """What two more columns add, in bits a site; and how far that moves with the width."""
    roots = [log_root(cost, each) for each in range(width - 4, width + 1)]
    gains = (np.array(roots[2:]) - roots[:-2]) / 2 / np.log(2)
    return gains[-1], np.ptp(gains)
