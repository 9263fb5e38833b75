"""The M-step: sufficient statistics go in, and the params with the least expected energy come out.

A param that is itself a mean, a spread or a table has a closed form. Others take steps of Fisher
scoring, which no choice of units changes.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from gramc.backend.arrays import Array
from gramc.learn.ascent import Curvature, newton_ascent
from gramc.learn.roles import entry_of
from gramc.learn.space import Params, ParamSpace, normalised
from gramc.learn.statistics import EMPTY, SufficientStatistics, merged

PSEUDO_COUNT = 1e-4  # added to each count of a row of probabilities, so that none becomes 0
MOST_ROUNDS = 300
LONGEST_LOG_STEP = 2.0
SAVING = 1e-9  # nats, below which a round is the last
SINGULAR = 1e-13  # an eigenvalue of a correlation matrix that rounding could have made

Statistics = Sequence[SufficientStatistics]


def inverse_root(matrix: Array) -> Array:
    """W, such that W Wᵀ inverts a positive semidefinite matrix wherever that is not singular.

    The scale of each row drops out, and column n is as near to entry n as it can be."""
    scales = np.sqrt(np.where(np.diag(matrix) > 0, np.diag(matrix), np.inf))
    values, axes = np.linalg.eigh(matrix / scales / scales[:, None])
    kept = values > SINGULAR * len(values)
    return np.asarray(axes[:, kept] / np.sqrt(values[kept]) @ axes[:, kept].T / scales[:, None])


def best_rows(counts: Array, rows: Array) -> Array:
    """The probabilities that best explain counts. A row with no counts stays, as does each 0."""
    used = counts.sum(axis=-1, keepdims=True) > EMPTY
    return normalised(np.where(used, (counts + PSEUDO_COUNT) * (rows > 0), rows))


def expected_energy(statistics: Statistics, params: Params) -> float:
    return math.fsum(each.energies(params).sum() for each in merged(statistics, params))


def _tally(places: Array, values: Array, size: int) -> Array:
    places, values = np.broadcast_arrays(places, values)
    return np.bincount(places.ravel(), values.ravel(), size)


def _weighted(each: SufficientStatistics, values: Array) -> Array:
    return np.where(each.weights > 0, each.weights * values, 0)


def _closed_form(statistics: Statistics, params: Params, name: str, step: str) -> Array:
    old = params[name]
    if step == "table":
        counts = (each.weights for each in statistics if each.table == name)
        return best_rows(sum(counts, np.zeros(old.shape)), old)
    sums, precisions, data = np.zeros((3, old.size))
    for each in (each for each in statistics if not each.table):
        formulas = each.observed.observation.arguments
        for n, formula in ((n, one) for n, one in enumerate(formulas) if entry_of(one) == name):
            arguments, places = each.observed.arguments(params), each.observed.places(formula)
            heed = each.family.heed(*each.pool, *arguments)
            if step == "spread":
                squares = (each.pool[0] - each.family.mean(*arguments)) ** 2 + each.pool[1]
                weights, target = each.weights, heed * squares
            else:
                weights = _weighted(each, heed * each.family.information(*arguments)[n][n])
                target = each.pool[0]
            sums += _tally(places, weights * target, old.size)
            precisions += _tally(places, weights, old.size)
            data += _tally(places, each.weights, old.size)
    best = (sums / precisions) ** (0.5 if step == "spread" else 1)
    return np.where((data > EMPTY) & np.isfinite(best), best, old.ravel()).reshape(old.shape)


def score(statistics: Statistics, params: Params, space: ParamSpace) -> Params:
    """The gradient of minus the expected energy, by the params of a space."""
    found = {name: np.zeros(params[name].shape) for name in space.roles}
    with np.errstate(all="ignore"):
        for each in merged(statistics, params):
            if each.table:
                if each.table in found:
                    found[each.table] += np.nan_to_num(each.weights / params[each.table])
                continue
            slopes = each.family.slopes(*each.pool, *each.observed.arguments(params))
            for number, name, places, values in each.observed.derivatives(found, params):
                own = _tally(places, _weighted(each, slopes[number] * values), found[name].size)
                found[name] -= own.reshape(found[name].shape)
    return found


def information(statistics: Statistics, params: Params, space: ParamSpace, dense: bool) -> Array:
    """The Fisher information of the complete data and the written priors, by the vector of a space
    that has no table: a matrix, or else its diagonal."""
    size = space.size
    found = np.zeros(size * size if dense else size)
    with np.errstate(all="ignore"):
        for each in (each for each in merged(statistics, params) if not each.table):
            matrix = each.family.information(*each.observed.arguments(params))
            parts = [
                (number, places + space.slices[name].start, values)
                for number, name, places, values in each.observed.derivatives(space.roles, params)
            ]
            pairs = itertools.product(parts, parts) if dense else zip(parts, parts, strict=True)
            for (a, rows, left), (b, columns, right) in pairs:
                values = _weighted(each, matrix[a][b] * left * right)
                found += _tally(rows * size + columns if dense else rows, values, len(found))
    scales = space.joined(space.pushed(np.ones(size), params))
    written = space.written_precision(params)
    if not dense:
        return np.asarray(found * scales**2 + written)
    return np.asarray(found.reshape(size, size) * np.outer(scales, scales) + np.diag(written))


def _scored(statistics: Statistics, params: Params, space: ParamSpace) -> Params:
    """After one step of Fisher scoring."""

    def value(vector: Array) -> float:
        guess = params | space.params(vector)
        return space.written_prior(guess)[0] - expected_energy(statistics, guess)

    gradient = space.pulled(score(statistics, params, space), params)
    gradient += space.pulled(space.written_prior(params)[1], params)
    matrix = information(statistics, params, space, dense=True)
    if not (np.isfinite(matrix).all() and np.isfinite(gradient).all()):
        return params
    local = Curvature(inverse_root(matrix).T, gradient, np.eye(space.size))
    reach = space.joined(
        {n: LONGEST_LOG_STEP if role.constraint else math.inf for n, role in space.roles.items()}
    )
    start = space.vector(params)
    found = newton_ascent(value, lambda _: local, start, SAVING / 2, 1, reach).vector
    return params if found is start else params | space.params(found)


def maximise(statistics: Statistics, params: Params, space: ParamSpace) -> Params:
    """Over those params of the space that have an M-step."""
    params, scored = dict(params), space.where(lambda role: role.step == "scoring")
    statistics = merged(statistics, params)
    steps = ("table", "mean", "spread")  # in this order, since a spread is about the new mean
    closed = [(n, step) for step in steps for n, role in space.roles.items() if role.step == step]
    alone = not scored.size and all(step != "spread" for _, step in closed)
    alone &= all(each.table or each.family.exponential for each in statistics)
    energy = math.inf
    for _ in range(MOST_ROUNDS):
        params = _scored(statistics, params, scored) if scored.size else params
        with np.errstate(all="ignore"):
            for name, step in closed:
                params[name] = _closed_form(statistics, params, name, step)
        if alone:
            break
        before = energy
        energy = expected_energy(statistics, params) - scored.written_prior(params)[0]
        if not energy < before - SAVING:
            break
    return params
