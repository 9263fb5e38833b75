"""Where moves are worth trying: axes go in, and the places where they meet or face come out."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from gramc.backend.arrays import Array
from gramc.links.nearness import tree_over
from gramc.links.thick.axes import Axes
from gramc.links.thick.cloud import Cloud
from gramc.links.thick.tubes import TURNS, Tubes

Step = tuple[int, int]  # its two knots
Meeting = list[tuple[Step, int, int]]  # for two curves: a step, and how many more touch each way
_TOUCHING = 4.0  # widths between two axes, within which they share dots
_NEIGHBOURS = 8  # of an end, among which it looks for another
_PARTNERS = 2  # of those, which it tries


def _inner(one: Array, other: Array) -> Array:
    return np.asarray(np.einsum("...i,...i->...", one, other))


@dataclass(frozen=True)
class Steps:
    """The steps of all axes, curve after curve."""

    knots: Array  # [step, 2]
    curves: Array
    kinds: Array
    counts: Array
    starts: Array
    vectors: Array
    lengths: Array

    @classmethod
    def of(cls, axes: Axes) -> "Steps":
        paths = axes.paths()
        listed = [step for path in paths for step in pairwise(path)]
        knots, points = np.array(listed, int).reshape(-1, 2), np.reshape(axes.points, (-1, 3))
        vectors = points[knots[:, 1]] - points[knots[:, 0]]
        return cls(
            knots,
            np.repeat(np.arange(len(paths)), [len(path) - 1 for path in paths]),
            np.array(axes.kinds, int)[knots[:, 0]],
            np.array([axes.links[one][other] for one, other in listed]),
            points[knots[:, 0]],
            vectors,
            np.sqrt(_inner(vectors, vectors)),
        )

    def dots(self, tubes: Tubes) -> Array:
        """The dots that each step shows, as its mean count tells."""
        shape, mean = tubes.shape[self.kinds], (tubes.count / tubes.step)[self.kinds] * self.lengths
        return np.asarray(self.counts * (shape / mean + 1) - shape)

    def ends(self, wanted: Array) -> tuple[Array, Array, Array]:
        """For each end of a wanted step: its knots, outwards; the step; and 1 if last, else −1."""
        firsts = np.flatnonzero(wanted & (np.diff(self.curves, prepend=-1) != 0))
        lasts = np.flatnonzero(wanted & (np.diff(self.curves, append=-1) != 0))
        knots = np.concatenate([self.knots[firsts, ::-1], self.knots[lasts]])
        return knots, np.append(firsts, lasts), np.repeat([-1, 1], [len(firsts), len(lasts)])


def _gaps(steps: Steps, one: Array, other: Array) -> Array:
    """The least distance between two steps, for each pair."""
    u, v, apart = steps.vectors[one], steps.vectors[other], steps.starts[one] - steps.starts[other]
    uu, uv, vv, ua, va = (
        _inner(u, u),
        _inner(u, v),
        _inner(v, v),
        _inner(u, apart),
        _inner(v, apart),
    )
    s = np.clip((uv * va - vv * ua) / (uu * vv * (1 + 1e-9) - uv * uv), 0, 1)
    t = np.clip((uv * s + va) / vv, 0, 1)
    s = np.clip((uv * t - ua) / uu, 0, 1)
    return np.asarray(np.linalg.norm(apart + s[:, None] * u - t[:, None] * v, axis=1))


def meetings(steps: Steps, wanted: Array, tubes: Tubes) -> Iterator[Meeting]:
    """Each run of steps along which two curves touch, by its closest pair, and by any end in it."""
    if not wanted.any():
        return
    reach = steps.lengths.max() + _TOUCHING * tubes.width.max()
    pairs = tree_over(steps.starts + steps.vectors / 2).query_pairs(reach, output_type="ndarray")
    one, other = pairs.T
    apart = (steps.curves[one] != steps.curves[other]) | (
        other - one > 2 * reach / tubes.step.min()
    )
    one, other = pairs[apart & (wanted[one] | wanted[other])].T
    widths = tubes.width[steps.kinds]
    gaps = _gaps(steps, one, other) / np.maximum(widths[one], widths[other])
    order = np.lexsort((other, one, steps.curves[other], steps.curves[one]))
    order = order[gaps[order] < _TOUCHING]
    one, other, gaps = one[order], other[order], gaps[order]
    breaks = (np.diff(one) > 1) | (np.diff(steps.curves[one]) != 0)
    breaks |= np.diff(steps.curves[other]) != 0
    ending = np.zeros(len(wanted), bool)
    ending[steps.ends(wanted)[1]] = True
    for run in np.split(np.arange(len(one)), 1 + np.flatnonzero(breaks)) if len(one) else ():
        tips = run[ending[one[run]] | ending[other[run]]]
        for at in dict.fromkeys(each[gaps[each].argmin()] for each in (run, tips) if len(each)):
            yield [
                (
                    tuple(steps.knots[own[at]].tolist()),
                    own[at] - own[run].min(),
                    own[run].max() - own[at],
                )
                for own in (one, other)
            ]


def facing_ends(steps: Steps, wanted: Array, cloud: Cloud) -> Iterator[tuple[Step, Step]]:
    """Pairs of ends whose bridge might cost less than they do, the cheapest first."""
    knots, rows, signs = steps.ends(np.ones(len(wanted), bool))
    if len(knots) < 3:
        return
    tubes, kinds = cloud.tubes, steps.kinds[rows]
    ways = steps.vectors[rows] * (signs / steps.lengths[rows])[:, None]
    tips = steps.starts[rows] + steps.vectors[rows] * (signs > 0)[:, None]
    # Ends that face each other are near in both place and direction.
    scale = 2 * tubes.step[kinds, None]
    ranks = list(range(1, 1 + min(_NEIGHBOURS, len(tips))))
    nearest = tree_over(np.hstack([tips, -scale * ways])).query(
        np.hstack([tips, scale * ways]), ranks
    )[1]
    one, other = np.repeat(np.arange(len(tips)), len(ranks)), nearest.reshape(-1)
    # From the middle of one last step to that of the other, since ends may have passed each other.
    inner = tips - ways * tubes.step[kinds, None]
    chords = inner[other] - inner[one]
    lengths, kind = np.sqrt(_inner(chords, chords)) + 1e-300, kinds[one]
    costs = np.zeros(len(one))
    for cosines in (_inner(chords, ways[one]) / lengths, -_inner(chords, ways[other]) / lengths):
        at = np.searchsorted(TURNS, np.arccos(np.clip(cosines, -1, 1)) / 2)
        costs += np.where(cosines > 0, tubes.turns[kind, at] - tubes.turns[kind, 0], np.inf)
    empty = tubes.shape * np.log1p(tubes.count / tubes.shape)
    costs += np.maximum(lengths / tubes.step[kind] - 3, 0) * empty[kind]
    costs[(steps.curves[rows[one]] == steps.curves[rows[other]]) | (kind != kinds[other])] = np.inf
    # A curve's start is placed to within about a width of its axis.
    starts = np.median(cloud.scenery.starts[:, :: 1 + cloud.scenery.dots // 99], axis=1)
    allowed = 2 * cloud.kinds["ending"] + starts - (tubes.dimensions - 1) * np.log(tubes.width)
    costs[(costs > 2 * allowed[kind]) | ~(wanted[rows[one]] | wanted[rows[other]])] = np.inf
    best = np.argsort(costs.reshape(len(tips), -1), axis=1)[:, :_PARTNERS]
    best = (best + len(ranks) * np.arange(len(tips))[:, None]).reshape(-1)
    best = best[np.argsort(costs[best], kind="stable")]
    best = best[costs[best] < np.inf]
    for a, b in dict.fromkeys(map(tuple, np.sort([one[best], other[best]], axis=0).T.tolist())):
        yield tuple(knots[a].tolist()), tuple(knots[b].tolist())
