"""Where a fit may start, besides the file's values: an objective in, named params out.

Starts from the data are the same in any units, and give the classes the order that the file does.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.problem import Problem
from gramc.learn.families import FAMILIES
from gramc.learn.maximise import Statistics, maximise
from gramc.learn.objective import Likelihood
from gramc.learn.observed import BoundObservation, observed_with
from gramc.learn.space import INSIDE, Params

SMOOTHINGS = {"data": 0, "smoothed data": 2}  # in sites, by the name of the start
MOST_CLUSTERED = 2**16
MOST_ROUNDS = 50
DOUBT = 1e-4  # the weight left to every other choice, so that no class is empty
SHAKES, SHAKE = (
    3,
    0.5,
)  # starts; and nats at a site, which is well off a saddle but rules nothing out


def starts(likelihood: Likelihood) -> Iterator[tuple[str, Params]]:
    space, sides = likelihood.space, likelihood.posteriors
    pools = [pool for side in sides for pool in side.pools if not pool.observed.observation.table]

    def from_chances(chances: Callable[[BoundObservation], Array]) -> Params:
        statistics = [
            pool.statistics(chances(o) if (o := pool.observed).unknowns else o.chances())
            for pool in pools
        ]
        return maximise(statistics, space.start, space.where(lambda role: role.step != "table"))

    yield "file", space.start
    if any(pool.observed.unknowns for pool in pools):
        if any(side.problem.pinned or side.problem.known for side in sides):
            yield "labels", from_chances(_of_labels)
        for name, reach in SMOOTHINGS.items():
            yield name, from_chances(partial(_of_clusters, params=space.start, smoothing=reach))
    elif _may_be_symmetric(likelihood):
        random, scales = np.random.default_rng(0), np.zeros(space.size)
        scales[space.where(lambda role: role.constraint == "stochastic").places_in(space)] = 1
        if (free := likelihood.free).size:
            own = likelihood.scales
            variances = np.diag(own.covariance) if own.dense else own.covariance
            scales[free.places_in(space)] = np.sqrt(own.sites / variances)
        for _ in range(SHAKES):
            shake = SHAKE * scales * random.normal(size=space.size)
            yield "shaken", space.params(space.vector(space.start) + shake)


def off_the_edge(problem: Problem, params: Params, names: list[str]) -> Params:
    """With each 0 and 1 moved a little, in an observation whose rate or chance starts at one."""
    for observed in (o for o in observed_with(problem, names) if not o.observation.table):
        family = FAMILIES[observed.observation.distribution]
        with np.errstate(all="ignore"):
            inside = np.isfinite(family.information(*observed.arguments(params))[0][0]).all()
        read = {each.name for one in observed.observation.arguments for each in one.reads}
        for name in () if inside else read.intersection(names):
            own = params[name]
            params = params | {
                name: np.where(own == 0, INSIDE, np.where(own == 1, 1 - INSIDE, own))
            }
    return params


def _may_be_symmetric(likelihood: Likelihood) -> bool:
    """Whether two rows start equal, while no label tells the symbols of some field apart; or two
    entries do, of a weight that acts non-linearly, as in a layer of hidden units."""
    problems = [side.problem for side in likelihood.posteriors]
    unlabelled = any(
        all(name in each.free and name not in each.pinned for each in problems)
        for name in problems[0].free
    )
    for name, role in likelihood.space.roles.items():
        value = likelihood.space.start[name]
        hidden = not (role.step or role.constraint or role.linear)
        if value.ndim > 1 and (hidden or (unlabelled and role.constraint != "positive")):
            for axis in range(value.ndim - (role.constraint == "stochastic")):
                rows = np.moveaxis(value, axis, 0).reshape(value.shape[axis], -1)
                if len({row.tobytes() for row in rows}) < len(rows):
                    return True
    return False


def class_means(observed: BoundObservation, params: Params) -> Array:
    with np.errstate(all="ignore"):
        means = FAMILIES[observed.observation.distribution].mean(*observed.arguments(params))
    return np.asarray(means.reshape(len(means), -1).mean(axis=1))


def in_file_order(likelihood: Likelihood, statistics: Statistics, params: Params) -> Params | None:
    """The params with the classes exchanged so that their means lie in the order of the file's,
    and the weights as they started. None if they do already, or if labels say which is which."""
    space, orders = likelihood.space, dict[str, Array]()
    if any(side.problem.pinned or side.problem.known for side in likelihood.posteriors):
        return None
    single = [each for each in statistics if not each.table and len(each.observed.sites) == 1]
    for each in single:
        wanted, found = (class_means(each.observed, p) for p in (space.start, params))
        if len(set(wanted)) == len(wanted):
            ranks = np.argsort(np.argsort(wanted))
            orders.setdefault(each.observed.sites[0].field, np.argsort(found, kind="stable")[ranks])
    if all((order == np.arange(len(order))).all() for order in orders.values()):
        return None
    moved = [e.relabelled(orders[f]) for e in single if (f := e.observed.sites[0].field) in orders]
    return maximise(moved, space.start, space.where(lambda role: role.step != "table"))


def _of_labels(observed: BoundObservation) -> Array:
    problem, probabilities = observed.problem, {}
    for name in {site.field for site in observed.unknowns}:
        pins = problem.pinned.get(name, np.full(problem.shape(name), -1, np.int16))
        probabilities[name] = np.equal.outer(pins, np.arange(problem.symbols(name)))
    return observed.believed(probabilities)


def _of_clusters(observed: BoundObservation, params: Params, smoothing: int) -> Array:
    """Clusters the data, after averaging over `smoothing` sites either way, which lifts sparse
    objects out of the noise. Symbols take the clusters in the order of the file's own values."""
    order = np.argsort(class_means(observed, params), kind="stable")
    data = observed.data.astype(np.float64)
    data = _smoothed(data, smoothing) if smoothing else data
    values = data[~np.isnan(data)]
    borders = _borders(np.sort(values[:: 1 + len(values) // MOST_CLUSTERED]), len(order))
    chosen = order[np.searchsorted(borders, data)]
    return np.asarray(np.equal.outer(np.arange(len(order)), chosen) + DOUBT)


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
