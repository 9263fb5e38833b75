"""The M-step: the params with the least expected energy."""

import math

import numpy as np

from gramc.backend.arrays import Array
from gramc.learn.descend import descend
from gramc.learn.observed import Params
from gramc.learn.statistics import EMPTY, SufficientStatistics
from gramc_compiler.distributions import EDGE
from gramc_compiler.errors import DataError

INSIDE = 1e-3  # how far a start on the edge of its range, such as a rate of 0, is moved


def maximise(
    evidence: list[SufficientStatistics], params: Params, tolerance: float
) -> tuple[Params, float]:
    """Also returns the expected energy that they save."""
    by_table: dict[str | None, list[SufficientStatistics]] = {}
    for each in evidence:
        by_table.setdefault(each.observed.observation.table, []).append(each)
    found, saved = dict(params), 0.0
    for name in params:
        if name in by_table:
            found[name], less = _best_table(by_table[name], params, name)
            saved += less
    names = [name for name in params if name not in by_table]
    if names and None in by_table:
        found, less = _best_numbers(by_table[None], found, names, tolerance)
        saved += less
    return found, saved


def _best_table(
    evidence: list[SufficientStatistics], params: Params, name: str
) -> tuple[Array, float]:
    table, counts = params[name], np.sum([each.table_counts(params) for each in evidence], axis=0)
    rows = counts.sum(axis=-1, keepdims=True)
    best = np.where(rows > EMPTY, (counts + EDGE * rows) / np.maximum(rows, EMPTY), table)
    best /= best.sum(axis=-1, keepdims=True)
    return best, float(np.sum(counts * np.log(np.maximum(best, EDGE) / np.maximum(table, EDGE))))


def _best_numbers(
    evidence: list[SufficientStatistics], params: Params, names: list[str], tolerance: float
) -> tuple[Params, float]:
    ends = np.cumsum([params[name].size for name in names]).tolist()

    def unpacked(points: Array) -> Params:
        """From [guess, number] to params with a last axis of guesses."""
        tables = {
            n: np.repeat(v[..., None], len(points), -1) for n, v in params.items() if n not in names
        }
        return tables | {
            name: points.T[end - params[name].size : end].reshape(*params[name].shape, -1)
            for name, end in zip(names, ends, strict=True)
        }

    def energies(points: Array) -> Array:
        guesses = unpacked(points)
        return np.asarray(np.hstack([each.energies(guesses) for each in evidence]).sum(axis=1))

    start = np.concatenate([params[name].ravel() for name in names])
    if (before := energies(start[None])[0]) == math.inf:
        start = np.where(start == 0, INSIDE, np.where(start == 1, 1 - INSIDE, start))
        if energies(start[None])[0] == math.inf:
            listed = "`, `".join(names)
            raise DataError(
                f"the starting values of `{listed}` are out of range for their `observe`"
            )
    size = max(1.0, sum(float(each.shares.sum()) for each in evidence))
    best, least = descend(energies, start, size, tolerance + 1e-12 * size)
    return {name: value[..., 0] for name, value in unpacked(best[None]).items()}, float(
        before - least
    )
