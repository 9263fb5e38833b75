"""Greedy colouring of lines, so that no two that run together share a site.

Parallel lines go in, and the lane, bundle and batch of each come out.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.kernels import Kernel
from gramc.backend.simd.vector import LANES
from gramc.exact.trellis import Trellis
from gramc.messages.beliefs import Beliefs
from gramc.messages.transfer import ACROSS, ALONG, SCATTERED

REUSED_COLOURS = 30


@dataclass
class ParallelLines:
    """Lines with one trellis."""

    names: list[str]  # of the terms and rules that they carry
    trellis: Trellis
    fields: list[str | None]  # of each phase. None is a variable that no other line sees
    starts: Array  # [line, phase]: addresses in the beliefs
    strides: list[int]  # of each phase
    local: Iterable[Array] | None  # [label, column, line], for some lines at a time
    oblique: bool = False  # if not, each site of the fields lies on exactly one of them

    @property
    def course(self) -> Array:
        """[column, phase]: from a line's starts to its sites."""
        return np.outer(np.arange(self.trellis.length), self.strides)


@Kernel
def _colour(starts: Array, course: Array, used: Array, crossings: Array, colours: Array) -> None:
    """Gives each line the first colour that none of its sites has, or else a later one than any.

    `used` holds for each site a bit for each of the first colours, and one more than its last.
    """
    for line in range(len(starts)):
        bits = beyond = colour = 0
        for phase in range(course.shape[1]):
            for column in range(len(course)):
                site = np.uintp(starts[line, phase] + course[column, phase])
                bits, beyond = bits | used[site, 0], max(beyond, used[site, 1])
        while colour < REUSED_COLOURS and bits >> colour & 1:
            colour += 1
        colours[line] = colour = max(colour, beyond) if colour == REUSED_COLOURS else colour
        for phase in range(course.shape[1]):
            for column in range(len(course)):
                site = np.uintp(starts[line, phase] + course[column, phase])
                used[site, 0] |= 1 << min(colour, REUSED_COLOURS)
                used[site, 1] = max(used[site, 1], colour + 1)
                crossings[site] += 1


@Kernel
def most_crossings(starts: Array, course: Array, crossings: Array, most: Array) -> None:
    """Over the lanes of `starts` [bundle, phase, lane], into `most` [bundle, column, phase]."""
    for bundle in range(len(starts)):
        for phase in range(course.shape[1]):
            for column in range(len(course)):
                found, step = np.int32(0), course[column, phase]
                for lane in range(LANES):
                    found = max(found, crossings[np.uintp(starts[bundle, phase, lane] + step)])
                most[bundle, column, phase] = found


def slots_of(lines: ParallelLines, beliefs: Beliefs) -> tuple[Array, Array]:
    """Each line's lane, counted over all bundles; and the first bundle of each batch.

    Oblique lines are counted in `beliefs.crossings`."""
    count = len(lines.starts)
    if not lines.oblique:
        slots = np.empty(count, np.intp)
        slots[np.argsort(lines.starts.max(axis=1), kind="stable")] = np.arange(count)
        return slots, np.array([0, -(-count // LANES)])
    starts, course, colours = (
        np.ascontiguousarray(lines.starts),
        lines.course,
        np.empty(count, np.int32),
    )
    used = np.zeros((starts.max() + course.max() + 1, 2), np.int32)
    _colour(starts, course, used, beliefs.crossings, colours)
    counts = np.bincount(colours)
    batches = np.append(0, np.cumsum(-(-counts // LANES)))
    slots, shifts = np.empty(count, np.int64), LANES * batches[:-1] - np.cumsum(counts) + counts
    slots[np.argsort(colours, kind="stable")] = np.arange(count) + np.repeat(shifts, counts)
    return slots, batches


def lane_lines(slots: Array, bundles: int) -> Array:
    """[bundle, lane]: the line in each. A spare lane repeats the one before it."""
    filled = np.zeros(bundles * LANES, np.intp)
    filled[slots] = slots
    lines = np.empty_like(filled)
    lines[slots] = np.arange(len(slots))
    return np.asarray(lines[np.maximum.accumulate(filled)].reshape(bundles, LANES))


def lies_of(starts: Array, strides: list[int]) -> Array:
    """How each phase of each bundle lies in a plane, from its starts [bundle, phase, lane]."""
    lies = np.where(np.equal(strides, 1), ALONG, SCATTERED)
    return np.where((np.diff(starts) == 1).all(axis=2), ACROSS, lies).astype(np.uint8)
