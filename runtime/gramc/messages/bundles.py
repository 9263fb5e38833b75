"""What the kernels are given, and how they fetch and put back the beliefs of 16 lines.

A site's belief is its own cost plus a message from each line through it. Every kernel takes the
beliefs less a line's old messages, passes out along the line and back, and adds the new ones.
"""

from typing import NamedTuple

import numpy as np

from gramc.messages.transfer import transfer
from gramc.problem import Array
from gramc.simd.vector import LANES, Lanes, cast, inlined, mask_of, total, where

STRIDE, PLANE, PLANES, ROW = range(4)  # the columns of `Bundles.phases`
# What a min-plus kernel is asked for: new messages, with a path or without; or else a bound.
RENEW, DECODE, BOUND = range(3)


class Bundles(NamedTuple):
    """Lines, 16 to a bundle. No two lines of a batch share a site."""

    columns: int
    rows: int  # of beliefs, a column
    local_rows: int  # a bundle, or 0 where all costs are in the arcs
    kept_rows: int  # a bundle
    phases: Array
    batches: Array  # the first bundle of each, and then the number of bundles
    starts: Array  # [bundle, phase, lane], flat: where in the sheet each line begins
    lies: Array  # [bundle, phase]
    active: Array  # a bit for each lane in use
    messages: Array
    kept: Array  # for each state, what last reached it from further along the line
    local: Array  # the costs that vary from site to site
    totals: Array  # [bundle, 2]: what `report` was given


class Room(NamedTuple):
    """A thread's own rows."""

    beliefs: Array
    spare: Array  # as many again, for weights or labels
    kept: Array
    rolling: Array  # three equal parts


class Call(NamedTuple):
    member: int
    members: int
    barrier: Array
    sheet: Array


@inlined
def own_bundles(lines: Bundles, batch: int, call: Call) -> range:
    first, count = lines.batches[batch], lines.batches[batch + 1] - lines.batches[batch]
    begin, end = count * call.member // call.members, count * (call.member + 1) // call.members
    return range(first + begin, first + end)


@inlined
def exchange(
    outward: bool, labels: bool, lines: Bundles, bundle: int, rows: Array, sheet: Array
) -> None:
    """Moves a bundle's beliefs, or else its labels, which lie in the plane after them."""
    phases, columns, step = lines.phases, lines.columns, lines.rows
    for phase in range(len(phases)):
        planes, at = phases[phase, PLANES], (bundle * len(phases) + phase) * LANES
        stride, lie = phases[phase, STRIDE], lines.lies[bundle, phase]
        for plane in range(1 if labels else planes):
            offset = (planes if labels else plane) * phases[phase, PLANE]
            row = phases[phase, ROW] + plane
            transfer(
                outward, sheet, offset, lines.starts, at, stride, lie, columns, rows, row, step
            )


@inlined
def put_back(lines: Bundles, bundle: int, room: Room, sheet: Array, task: int) -> None:
    for labels in range(0 if task == BOUND else 2 if task == DECODE else 1):
        exchange(True, labels > 0, lines, bundle, room.spare if labels else room.beliefs, sheet)


@inlined
def report(lines: Bundles, bundle: int, least: Lanes, size: Lanes) -> None:
    """`least` is infinite for a line with no path."""
    active = mask_of(lines.active[bundle])
    lines.totals[bundle, 0] = total(where(active, cast(least, np.float64), 0))
    lines.totals[bundle, 1] = total(where(active, cast(size, np.float64), 0))
