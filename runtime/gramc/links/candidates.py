"""The pairs of dots that may be linked: near enough to be worth a link, and not too many a dot."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from gramc.links.quadrature import log_sum
from gramc.links.scene import Scene, scene_of
from gramc.links.triples import Triples
from gramc.problem import Array

_SEARCHES = (12, 48, 256)  # nearest dots; a wider search is made where a narrower one falls short
_BULK = 0.95  # the share of steps that the widest search should cover
_QUERIED_AT_ONCE = 2**18
_SMALL_SCENE = 200
_LEAST_ODDS, _LEAST_ODDS_IF_SMALL = 1e-2, 1e-7  # of a link, between two curves that suit it best


@dataclass(frozen=True)
class Candidates:
    pairs: Array  # [2, pair], each once
    crowded: float  # the share of dots that had far more likely partners than were kept


def _tree(scene: Scene) -> cKDTree:
    return cKDTree(
        scene.points if scene.points[:, 2].any() else scene.points[:, :2], balanced_tree=False
    )


def spatial_order(scene: Scene) -> Array:
    """An order in which dots that are near in space are near in memory."""
    return np.asarray(_tree(scene).indices, np.int64)


def typical_spacing(scene: Scene) -> float:
    """The median distance from a dot to the nearest that is elsewhere, or 0."""
    distinct = scene_of(np.unique(scene.points, axis=0), None)
    if len(distinct) < 2:
        return 0.0
    tree = _tree(distinct)
    return float(np.median(tree.query(tree.data[:: 1 + len(distinct) // 10_000], [2])[0]))


def _reach(triples: Triples, scene: Scene, allowed: float) -> float:
    """The length beyond which every link costs more than is allowed."""
    extent = float(np.linalg.norm(np.ptp(scene.points, axis=0)))
    if not (triples.rigid and extent > 0):
        return math.inf
    lengths = np.append(0, np.geomspace(extent * 1e-7, extent * 1.1, 400))
    line = scene_of(np.column_stack([lengths, 0 * lengths]), None)
    costs = triples.link_costs(line, np.zeros(400, np.int64), np.arange(1, 401)).min(axis=1)
    last = np.flatnonzero(np.append(True, costs < allowed))[-1]
    longest = max(float(np.quantile(each, 0.99)) for each in triples.lengths)
    return max(float(np.append(lengths, np.inf)[last + 1]), longest)


def _without_hubs(pairs: Array, costs: Array, most: int) -> Array:
    """Keeps the best `most` pairs of each dot, since a dot's work is the square of their number."""
    ends = pairs.reshape(-1)
    if np.bincount(ends, minlength=1).max() <= most:
        return pairs
    order = np.lexsort((np.tile(costs, 2), ends))
    ranks = np.empty(len(ends), np.int64)
    ranks[order] = np.arange(len(ends)) - np.searchsorted(ends[order], ends[order])
    return np.asarray(pairs[:, (ranks.reshape(2, -1) < most).all(axis=0)])


def find_candidates(triples: Triples, scene: Scene, breaks: Array, most: int) -> Candidates:
    """`breaks` is what it costs to stop one curve and start another at each dot."""
    count = len(scene)
    if not triples.steps or count < 2:
        return Candidates(np.zeros((2, 0), np.int64), 0.0)
    odds = _LEAST_ODDS_IF_SMALL if count <= _SMALL_SCENE else _LEAST_ODDS
    allowed = breaks + math.log(triples.straightness**2 / odds)
    reach, tree = _reach(triples, scene, allowed.max()), _tree(scene)
    bulk = max(float(np.quantile(each, _BULK)) for each in triples.lengths) if triples.rigid else 0
    keys, pending, crowded = [], np.arange(count), 0
    for nearest in _SEARCHES:
        unfinished = [pending[:0]]
        for dots in np.array_split(pending, 1 + len(pending) * nearest // _QUERIED_AT_ONCE):
            distances, others = tree.query(tree.data[dots], nearest + 1, distance_upper_bound=reach)
            rows, columns = np.nonzero((others < count) & (others != dots[:, None]))
            tails, heads = dots[rows], others[rows, columns]
            found = triples.link_costs(scene, tails, heads).min(axis=1)
            useful = found < np.maximum(allowed[tails], allowed[heads])
            costs = np.full(others.shape, np.inf)
            costs[rows[useful], columns[useful]] = found[useful]
            short = distances[:, -1] < bulk
            if nearest == _SEARCHES[0]:
                short |= (costs[:, -1] < np.inf) | (not triples.rigid)
            if nearest == _SEARCHES[-1]:
                crowded, short = crowded + short.sum(), short & False
            if nearest > most:
                ranked = np.argsort(costs, axis=1, kind="stable")
                costs, others = (np.take_along_axis(x, ranked, axis=1) for x in (costs, others))
                kept, dropped = log_sum(-costs[:, :most], 1), log_sum(-costs[:, most:], 1)
                crowded += (dropped > kept)[~short].sum()
            rows, columns = np.nonzero((costs[:, :most] < np.inf) & ~short[:, None])
            tails, heads = dots[rows], others[rows, columns]
            keys.append(np.minimum(tails, heads) * count + np.maximum(tails, heads))
            unfinished.append(dots[short])
        pending = np.concatenate(unfinished)
    joined = np.sort(np.concatenate(keys))
    pairs = np.stack(np.divmod(joined[np.diff(joined, prepend=-1) > 0], count))
    if np.bincount(pairs.reshape(-1), minlength=1).max() > 2 * most:
        pairs = _without_hubs(pairs, triples.link_costs(scene, *pairs).min(axis=1), 2 * most)
    return Candidates(pairs, min(1.0, float(crowded) / count))
