"""The pairs of dots that may be linked: near enough to be worth a link, and not too many a dot."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.links.nearness import FEW, tree_of
from gramc.links.scene import Scene
from gramc.links.timed.pairs import Film, durations_of, reaches_of
from gramc.links.triples import Triples

_SEARCHES = (48, 256)  # nearest dots; a wider search is made where a narrower one falls short
_BULK = 0.95  # the share of steps that the widest search should cover
_QUERIED_AT_ONCE = 2**18
_SMALL_SCENE, _STRIDE = 200, 32
_LEAST_ODDS, _LEAST_ODDS_IF_SMALL = 1e-2, 1e-7  # of a link, between two curves that suit it best


@dataclass(frozen=True)
class Candidates:
    """The candidate links of a scene."""

    pairs: Array  # [2, pair], each once
    crowded: float  # the share of dots that had far more likely partners than were kept


def _reach(triples: Triples, scene: Scene, allowed: float) -> float:
    """The length beyond which every link costs more than is allowed."""
    extent = float(np.linalg.norm(np.ptp(scene.points, axis=0)))
    if not (triples.rigid and extent > 0):
        return math.inf
    lengths = np.append(0, np.geomspace(extent * 1e-7, extent * 1.1, 400))
    costs = triples.costs_of_lengths(lengths[1:]).min(axis=1)
    last = np.flatnonzero(np.append(True, costs < allowed))[-1]
    longest = max(float(np.quantile(each, 0.99)) for each in triples.lengths)
    return max(float(np.append(lengths, np.inf)[last + 1]), longest)


def _without_hubs(pairs: Array, costs: Array, most: int) -> Array:
    """Keeps the best `most` pairs of each dot, since a dot's work is the square of their number."""
    ends = pairs.reshape(-1)
    order = np.lexsort((np.tile(costs, 2), ends))
    ranks = np.empty(len(ends), np.int64)
    ranks[order] = np.arange(len(ends)) - np.searchsorted(ends[order], ends[order])
    return np.asarray(pairs[:, (ranks.reshape(2, -1) < most).all(axis=0)])


def _nearest_pairs(
    triples: Triples, scene: Scene, tree: Any, reach: float, allowed: Array, most: int
) -> Candidates:
    """Each dot chooses its `most` likeliest partners from among its nearest."""
    count = len(scene)
    bulk = max(float(np.quantile(each, _BULK)) for each in triples.lengths) if triples.rigid else 0
    keys, pending, crowded = [], np.arange(count), 0
    for nearest in _SEARCHES:
        unfinished, ranks = [pending[:0]], list(range(1, nearest + 2))
        for dots in np.array_split(pending, 1 + len(pending) * nearest // _QUERIED_AT_ONCE):
            distances, others = tree.query(tree.data[dots], ranks, distance_upper_bound=reach)
            rows, columns = np.nonzero((others < count) & (others != dots[:, None]))
            costs = np.full(others.shape, np.inf)
            costs[rows, columns] = _costs(
                triples, scene, dots[rows], others[rows, columns], allowed
            )
            ranked = np.argsort(costs, axis=1, kind="stable")
            costs, others = (np.take_along_axis(x, ranked, axis=1) for x in (costs, others))
            short = distances[:, -1] < bulk
            if nearest == _SEARCHES[-1]:
                crowded, short = crowded + short.sum(), short & False
            weights = np.exp(np.nan_to_num(costs[:, :1], posinf=0) - costs)
            crowded += (weights[:, most:].sum(axis=1) > weights[:, :most].sum(axis=1))[~short].sum()
            rows, columns = np.nonzero((costs[:, :most] < np.inf) & ~short[:, None])
            tails, heads = dots[rows], others[rows, columns]
            keys.append(np.minimum(tails, heads) * count + np.maximum(tails, heads))
            unfinished.append(dots[short])
        pending = np.concatenate(unfinished)
    joined = np.sort(np.concatenate(keys))
    pairs = np.stack(np.divmod(joined[np.diff(joined, prepend=-1) > 0], count))
    return Candidates(pairs, min(1.0, float(crowded) / count))


def _costs(triples: Triples, scene: Scene, tails: Array, heads: Array, allowed: Array) -> Array:
    """The cost of each link by its best step; infinite if more than either dot allows."""
    costs = triples.link_costs(scene, tails, heads).min(axis=1)
    return np.where(costs < np.maximum(allowed.take(tails), allowed.take(heads)), costs, np.inf)


def _worth_a_link(triples: Triples, scene: Scene, pairs: Array, allowed: Array) -> Array:
    return pairs.compress(_costs(triples, scene, pairs[0], pairs[1], allowed) < np.inf, axis=1)


def _in_space(triples: Triples, scene: Scene, allowed: Array, most: int) -> Candidates:
    reach, tree = _reach(triples, scene, allowed.max()), tree_of(scene)
    # Dots are in spatial order, so no large clump can hide between those that are looked at.
    some = tree.data[:: _STRIDE if len(scene) > FEW else 1]
    near = tree.query(some, [most, 4 * most], distance_upper_bound=reach)[0] < np.inf
    if reach < np.inf and near[:, 0].mean() < 0.1 and not near[:, 1].any():
        pairs = tree.query_pairs(reach, output_type="ndarray").T
        return Candidates(_worth_a_link(triples, scene, pairs, allowed), 0.0)
    return _nearest_pairs(triples, scene, tree, reach, allowed, most)


def _in_time(triples: Triples, scene: Scene, allowed: Array) -> Candidates:
    film, durations = Film(scene), durations_of(triples.law.visual)
    first, heads, crowded = film.pairs(durations, reaches_of(triples.law, triples.lengths))
    pairs = np.stack([np.repeat(film.order, np.diff(first[:: len(durations)])), film.order[heads]])
    return Candidates(_worth_a_link(triples, scene, pairs, allowed), crowded)


def find_candidates(triples: Triples, scene: Scene, breaks: Array, most: int) -> Candidates:
    """The pairs worth trying. `breaks` is what a break in a curve costs at each dot."""
    odds = _LEAST_ODDS_IF_SMALL if len(scene) <= _SMALL_SCENE else _LEAST_ODDS
    allowed = breaks + math.log(triples.straightness**2 / odds)
    if scene.frames is None:
        found = _in_space(triples, scene, allowed, most)
    else:
        found = _in_time(triples, scene, allowed)
    if np.bincount(found.pairs.reshape(-1), minlength=1).max() <= 2 * most:
        return found
    tails, heads = found.pairs
    costs = _costs(triples, scene, tails, heads, allowed)
    if not triples.rigid:
        costs = np.minimum(costs, _costs(triples, scene, heads, tails, allowed))
    return Candidates(_without_hubs(found.pairs, costs, 2 * most), found.crowded)
