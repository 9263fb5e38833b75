"""First guesses at which symbols explain each datum, taken from the data and not from the file."""

import numpy as np

from gramc.backend.arrays import Array
from gramc.learn.observed import BoundObservation, Params

MOST_CLUSTERED = 2**16
MOST_ROUNDS = 50
DOUBT = 1e-4  # the weight left to every other choice, so that no class is empty
DRAWS = 2**13  # from each class, to tell which has the larger data


def guessed_chances(observed: BoundObservation, params: Params, smoothing: int) -> Array:
    """Clusters the data, after averaging over `smoothing` sites either way, which lifts sparse
    objects out of the noise. Symbols take the clusters in the order of the file's own values."""
    if not observed.unknowns:
        return observed.chances({})
    order, data = _ranking(observed, params), observed.data.astype(np.float64)
    data = _smoothed(data, smoothing) if smoothing else data
    values = data[~np.isnan(data)]
    borders = _borders(np.sort(values[:: 1 + len(values) // MOST_CLUSTERED]), len(order))
    chosen = order[np.searchsorted(borders, data)]
    return np.asarray(np.equal.outer(np.arange(len(order)), chosen) + DOUBT)


def _ranking(observed: BoundObservation, params: Params) -> Array:
    """The choices of symbols, from that with the smallest data. All use the same random numbers."""
    typical = [each.reshape(len(each), -1).mean(axis=1) for each in observed.arguments(params)]
    repeated = (np.outer(own, np.ones(DRAWS)) for own in np.transpose(typical))
    try:
        means = [observed.distribution.draw(np.random.default_rng(0), *r).mean() for r in repeated]
    except ValueError:  # too large to draw from, or out of range, which the M-step will say
        means = list(typical[0])
    return np.argsort(means, kind="stable")


def _smoothed(data: Array, reach: int) -> Array:
    missing = np.isnan(data)
    both = np.stack([np.where(missing, 0, data), ~missing])  # sums, and how many data are in them
    for axis in range(1, both.ndim):
        plain, both = np.moveaxis(both, axis, 0), both.copy()
        summed = np.moveaxis(both, axis, 0)
        for shift in range(1, reach + 1):
            summed[shift:] += plain[:-shift]
            summed[:-shift] += plain[shift:]
    return np.where(missing, np.nan, both[0] / np.maximum(both[1], 1))


def _borders(values: Array, clusters: int) -> Array:
    """k-means on sorted values, begun both from even shares and from even widths."""
    if not len(values):
        return np.zeros(clusters - 1)
    centre, steps, found = values.mean(), np.arange(1, clusters) / clusters, []
    sums = np.concatenate([[0], np.cumsum(values - centre)])
    for borders in (np.quantile(values, steps), values[0] + (values[-1] - values[0]) * steps):
        for _ in range(MOST_ROUNDS):
            cuts = np.concatenate([[0], np.searchsorted(values, borders, "right"), [len(values)]])
            sizes, totals = np.diff(cuts), np.diff(sums[cuts])
            ends = np.concatenate([values[:1], borders, values[-1:]])
            middles = (ends[:-1] + ends[1:]) / 2
            means = np.where(sizes, totals / np.maximum(sizes, 1) + centre, middles)
            before, borders = borders, (means[:-1] + means[1:]) / 2
            if (borders == before).all():
                break
        found.append((np.sum(totals**2 / np.maximum(sizes, 1)), borders))
    return max(found, key=lambda pair: pair[0])[1]
