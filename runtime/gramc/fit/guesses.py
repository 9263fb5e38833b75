"""First guesses at which symbols explain each datum, taken from the data and not from the file."""

import numpy as np

from gramc.fit.evidence import Observed, Params
from gramc.problem import Array

MOST_CLUSTERED = 2**16
MOST_ROUNDS = 50
DOUBT = 1e-4  # the weight left to every other choice, so that no class is empty


def guessed_chances(observed: Observed, params: Params, smoothing: int) -> Array:
    """Clusters the data, after averaging over `smoothing` sites either way, which lifts sparse
    objects out of the noise. Symbols take the clusters in the order of the file's own values."""
    order = observed.arguments(params)[0]
    order = np.argsort(order.reshape(len(order), -1).mean(axis=1), kind="stable")
    data = _smoothed(observed.data.astype(np.float64), smoothing)
    values = data[~np.isnan(data)]
    cluster = np.searchsorted(
        _borders(np.sort(values[:: 1 + len(values) // MOST_CLUSTERED]), len(order)), data
    )
    return np.asarray(np.equal.outer(np.arange(len(order)), order[cluster]) + DOUBT)


def _smoothed(data: Array, reach: int) -> Array:
    both = np.stack([np.nan_to_num(data), ~np.isnan(data)])
    for axis in range(1, both.ndim):
        sums = np.cumsum(np.moveaxis(both, axis, 0), axis=0)
        sums = np.concatenate([np.zeros_like(sums[:1]), sums])
        sites = np.arange(len(sums) - 1)
        both = np.moveaxis(
            sums[np.minimum(sites + reach + 1, len(sites))] - sums[np.maximum(sites - reach, 0)],
            0,
            axis,
        )
    return np.where(np.isnan(data), np.nan, both[0] / np.maximum(both[1], 1)) if reach else data


def _borders(values: Array, clusters: int) -> Array:
    """k-means on sorted values, begun both from even shares and from even widths."""
    if not len(values):
        return np.zeros(clusters - 1)
    sums = np.concatenate([[0], np.cumsum(values - values.mean())])
    found = []
    steps = np.arange(1, clusters) / clusters
    for borders in (np.quantile(values, steps), values[0] + (values[-1] - values[0]) * steps):
        for _ in range(MOST_ROUNDS):
            cuts = np.concatenate([[0], np.searchsorted(values, borders, "right"), [len(values)]])
            sizes, totals = np.diff(cuts), np.diff(sums[cuts])
            ends = np.concatenate([values[:1], borders, values[-1:]])
            centres = np.where(
                sizes, totals / np.maximum(sizes, 1) + values.mean(), (ends[:-1] + ends[1:]) / 2
            )
            borders = (centres[:-1] + centres[1:]) / 2
        found.append((np.sum(totals**2 / np.maximum(sizes, 1)), borders))
    return max(found, key=lambda pair: pair[0])[1]
