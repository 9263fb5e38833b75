"""The pairs of dots that a step may join: a scene and a law in, each dot's later neighbours out.

Each frame is a k-d tree that lies in its own rows: a range is cut at its middle, and so on down.
"""

from typing import Any, NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.jit import inlined
from gramc.backend.kernels import Kernel
from gramc.backend.simd.pointers import as_entries
from gramc.links.law import Law
from gramc.links.scene import Scene
from gramc.links.teams import pieces, shared_out
from gramc_compiler.visual.form import Visual

MOST_NEAR, _FEWEST_NEAR, _NEAR_IF_SMALL = 48, 2, 8  # partners of a dot in one later frame
_SMALL_SCENE = 200
LOST = 0.002  # the probability of a step of one duration that is too long to be tried
_LEAF, _DEPTH = 12, 64
DOTS_AT_ONCE = 2048


class Trees(NamedTuple):
    """A tree for each frame that has dots."""

    points: Array
    bounds: Array  # [frame + 1]: its rows
    axes: Array  # [row]: of the range whose middle this is
    cuts: Array


class LaterPairs(NamedTuple):
    """Candidate links, sorted by their tails and then by the frames that they take."""

    first: Array  # [dot · durations + duration], and one more
    heads: Array
    crowded: float  # the share of dots with more partners in reach than were kept


@inlined
def _swap(points: Array, order: Array, left: int, right: int) -> None:
    order[left], order[right] = order[right], order[left]
    for each in range(3):
        one, other = 3 * left + each, 3 * right + each
        points[one], points[other] = points[other], points[one]


@inlined
def _select(points: Array, order: Array, low: int, high: int, axis: int) -> None:
    """Hoare's selection of the middle row."""
    middle, high = (low + high) >> 1, high - 1
    while low < high:
        pivot, left, right = points[3 * middle + axis], low, high
        while left <= right:
            while points[3 * left + axis] < pivot:
                left += 1
            while points[3 * right + axis] > pivot:
                right -= 1
            if left <= right:
                _swap(points, order, left, right)
                left, right = left + 1, right - 1
        low, high = left if right < middle else low, right if middle < left else high


@Kernel
def _grow(given: Any, order: Array, stack: Array) -> None:
    frames = len(given.bounds) - 1
    trees, order, stack = as_entries((given, order, stack))
    points = trees.points
    for frame in range(frames):
        stack[0], stack[1], top = trees.bounds[frame], trees.bounds[frame + 1], 2
        while top:
            top -= 2
            low, high = stack[top], stack[top + 1]
            while high - low > _LEAF:
                widest, axis, middle = -1.0, 0, (low + high) >> 1
                for each in range(3):
                    least = most = points[3 * low + each]
                    for row in range(low, high):
                        value = points[3 * row + each]
                        least, most = (
                            value if value < least else least,
                            value if value > most else most,
                        )
                    if most - least > widest:
                        widest, axis = most - least, each
                _select(points, order, low, high, axis)
                trees.axes[middle], trees.cuts[middle] = axis, points[3 * middle + axis]
                stack[top], stack[top + 1], high = middle, high, middle
                top += 2
            # A sorted leaf keeps no trace of the order in which its rows were given.
            for row in range(low + 1, high):
                while row > low and points[3 * row] < points[3 * row - 3]:
                    _swap(points, order, row - 1, row)
                    row -= 1


@inlined
def _nearest(trees: Any, dot: int, frame: int, reach: float, fewest: int, work: Any) -> int:
    """Lists the frame's dots within a squared reach, and at least the `fewest` nearest."""
    points, (stack, beyond, squares, rows) = trees.points, work
    x, y, z = points[3 * dot], points[3 * dot + 1], points[3 * dot + 2]
    stack[0], stack[1], beyond[0] = trees.bounds[frame], trees.bounds[frame + 1], -1.0
    top, found, bound = 1, 0, np.inf
    while top:
        top -= 1
        if beyond[top] >= bound:
            continue
        low, high = stack[2 * top], stack[2 * top + 1]
        while high - low > _LEAF:
            middle = (low + high) >> 1
            offset = points[3 * dot + trees.axes[middle]] - trees.cuts[middle]
            below = offset < 0
            stack[2 * top], stack[2 * top + 1] = middle if below else low, high if below else middle
            low, high = low if below else middle, middle if below else high
            beyond[top] = offset * offset
            top += 1
        for row in range(low, high):
            dx, dy, dz = points[3 * row] - x, points[3 * row + 1] - y, points[3 * row + 2] - z
            square = dx * dx + dy * dy + dz * dz
            if square < bound:
                at = found if found < MOST_NEAR else found - 1
                found = at + 1
                while at and squares[at - 1] > square:
                    squares[at], rows[at] = squares[at - 1], rows[at - 1]
                    at -= 1
                squares[at], rows[at] = square, row
                if found >= fewest:
                    bound = squares[fewest - 1] if squares[fewest - 1] > reach else reach
                    found -= found > fewest and squares[found - 1] >= reach
                    bound = squares[found - 1] if found == MOST_NEAR else bound
    return found


@Kernel
def _search(given: Any, reaches: Array, fewest: int, low: int, high: int, out: Any) -> int:
    """`given` holds the trees, each dot's tree, and [tree, duration] the tree so much later."""
    durations, filled = len(reaches), 0
    (trees, tree_of, later), reaches, (counts, heads, work) = as_entries((given, reaches, out))
    for dot in range(low, high):
        for duration in range(durations):
            frame, found = later[tree_of[dot] * durations + duration], 0
            if frame >= 0:
                own = work[0], work[1], work[2], heads + filled
                found = _nearest(trees, dot, frame, reaches[duration] ** 2, fewest, own)
            counts[(dot - low) * durations + duration] = found
            filled += found
    return filled


def durations_of(visual: Visual) -> Array:
    """The numbers of frames that steps take, in order."""
    return np.array(sorted({step.frames for step in visual.steps}))


def reaches_of(law: Law, lengths: list[Array], lost: float = LOST) -> Array:
    """For each duration, how far its steps go. `lengths` are draws for each step."""
    durations, steps = durations_of(law.visual), law.visual.steps
    starts = len(law.visual.starts)
    dots = law.chances[:starts] @ law.visits()[law.targets[:starts]]
    rates = dots[law.sources[starts:]] * law.chances[starts:]
    rates /= rates.sum() or 1
    found = np.zeros(len(durations))
    for n, frames in enumerate(durations):
        own = [k for k, step in enumerate(steps) if step.frames == frames]
        drawn = np.concatenate([lengths[k] for k in own])
        order = np.argsort(-drawn)
        beyond = np.repeat(rates[own] / len(lengths[0]), len(lengths[0]))[order].cumsum()
        found[n] = np.append(drawn[order], 0)[np.searchsorted(beyond, lost)]
    return found


class Film:
    """A scene's dots by frame, and by place within each. `order` gives their rows as they were."""

    def __init__(self, scene: Scene) -> None:
        assert scene.frames is not None
        self.order = np.argsort(scene.frames[:, 0], kind="stable")
        self.times = scene.frames[self.order, 0]
        begins = np.diff(self.times, prepend=-1) > 0
        self._tree_of = begins.cumsum() - 1
        self.bounds = np.append(np.flatnonzero(begins), len(scene))
        axes, cuts = np.zeros(len(scene), np.int8), np.zeros(len(scene))
        self._trees = Trees(scene.points.take(self.order, axis=0), self.bounds, axes, cuts)

        def grow(frames: tuple[int, int]) -> None:
            own = self._trees._replace(bounds=self.bounds[frames[0] : frames[1] + 1])
            _grow(own, self.order, np.zeros(2 * _DEPTH, np.int64))

        count = len(self.bounds) - 1
        shared_out(grow, pieces(count, 1 + 8 * DOTS_AT_ONCE * count // max(len(scene), 1)))
        self.scene = scene.reordered(self.order)

    def pairs(self, durations: Array, reaches: Array) -> LaterPairs:
        count, times = len(self.scene), self.times[self.bounds[:-1]]
        later = np.searchsorted(times, wanted := times[:, None] + durations)
        later[np.append(times, -1)[later] != wanted] = -1
        fewest = _NEAR_IF_SMALL if count <= _SMALL_SCENE else _FEWEST_NEAR

        def search(rows: tuple[int, int]) -> tuple[Array, Array]:
            counts = np.empty((rows[1] - rows[0]) * len(durations), np.int32)
            heads = np.empty(len(counts) * MOST_NEAR, np.int32)
            work = np.empty(2 * _DEPTH, np.int64), np.empty(_DEPTH), np.empty(MOST_NEAR)
            given = self._trees, self._tree_of, later
            return counts, heads[
                : _search(given, reaches, fewest, *rows, (counts, heads, work))
            ].copy()

        found = shared_out(search, pieces(count, DOTS_AT_ONCE))
        counts, heads = map(np.concatenate, zip(*found, strict=True))
        crowded = float((counts[:: len(durations)] == MOST_NEAR).mean())
        return LaterPairs(np.append(0, counts.cumsum()), heads, crowded)
