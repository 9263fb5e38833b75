"""Transfer matrices round cylinders: a vertex model in, log Z a site out.

They are exact at each circumference, and so suit ordered phases of any short period, in which
corners meet at domain walls. A circumference that the order does not fit loses a wall's cost.
"""

import math

import numpy as np
from scipy.sparse.linalg import ArpackError, LinearOperator, eigs

from gramc.backend.arrays import Array
from gramc.capacity.vertex_model import Contraction, VertexModel
from gramc.solving import Options

WIDEST, SOLVED_WHOLE = 24, 64
RESTARTS = 30
ROUNDING = 1e-9


def _log_root(weights: Array, around: int) -> float:
    """A site. NaN where no cylinder is legal, or the eigenvalue could not be found."""
    down, across = weights.shape[:2]
    site = weights.transpose(2, 1, 3, 0).reshape(down * across, -1)  # (down, right), (left, up)

    def next_row(vector: Array) -> Array:
        state = np.eye(across)[:, :, None] * vector.reshape(-1)  # the seam, the bond, the row
        for done in range(around):
            state = state.reshape(across * down**done, across * down, -1)
            state = site @ state if state.shape[2] > across else _by_rows(site, state)
        return np.asarray(np.einsum("ara->r", state.reshape(across, -1, across)))

    if (size := down**around) <= SOLVED_WHOLE:
        roots = np.linalg.eigvals(np.array([next_row(each) for each in np.eye(size)]))
    else:
        matrix = LinearOperator((size, size), next_row, dtype=float)
        start = np.random.default_rng(0).random(size)
        try:
            roots = eigs(matrix, 1, v0=start, maxiter=RESTARTS, tol=1e-12)[0]
        except ArpackError:
            return math.nan
    return math.log(root) / around if (root := np.abs(roots).max()) else math.nan


def _by_rows(site: Array, state: Array) -> Array:
    """The same product as one call, where each of the many matrices would be tiny."""
    return np.tensordot(state, site, (1, 1)).swapaxes(1, 2)


def around_cylinders(model: VertexModel, options: Options, numbers: int) -> Contraction | None:
    """The phase with the largest Z that three circumferences, a period apart, agree on.

    What is left after two is taken to fall as 1/n, as it does where a wall runs along them.
    """
    weights = min(model.weights, model.weights.transpose(1, 2, 3, 0), key=len)
    down, across = weights.shape[:2]
    values = {}
    for around in range(1, WIDEST + 1):
        if down**around * across**2 > numbers or (
            down**around > SOLVED_WHOLE and options.out_of_time()
        ):
            break
        # Rounding can make up an eigenvalue, but hardly the same one going up as going down.
        downward, upward = (_log_root(each, around) for each in (weights, weights.swapaxes(0, 2)))
        if abs(downward - upward) <= ROUNDING:
            values[around] = downward
    found = []
    for wide in (each for each in values if 3 * each > 2 * max(values)):
        for period in (each for each in range(1, wide // 2 + 1) if wide % each == 0):
            narrower = range(wide - period, 0, -period)[:2]
            if all(each in values for each in narrower):
                left = max(abs(values[wide] - values[n]) * max(1, n / (wide - n)) for n in narrower)
                found.append((values[wide] - left, values[wide], left, wide))
    if not found:
        return None
    _, value, error, wide = max(found)
    # A wide cylinder that does better may hold a phase of a longer period.
    error = max(error, *(other - value for _, other, _, _ in found))
    return Contraction("cylinders", value + model.log_scale, error + ROUNDING, {"around": wide})
