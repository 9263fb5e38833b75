"""Maximum flow by push-relabel (Goldberg and Tarjan), on a graph whose neighbours are implicit.

Whole-number capacities and excesses go in, and the side of a minimum cut for each node comes out.

The arc in a node's `slot` leads to `node + steps[slot]`, and the arc back is in `slot ^ 1`. Excess
moves in waves, from the farthest nodes to the nearest, so that flows which merge travel as one.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.kernels import Kernel

NONE = -1  # ends a list of nodes


class Preflow(NamedTuple):
    steps: Array
    residual: Array  # [node × slot]
    excess: Array  # a sink's is negative
    height: Array  # at most the distance to a sink, from 1; or 0 where none can be reached
    following: Array  # the next active node of the same height
    first: Array  # the first active node of each height
    queue: Array


@Kernel
def _relabel_all(flow: Preflow) -> tuple[int, int]:
    """Searches breadth first from the sinks. Returns the greatest height of an active node, and
    how many nodes were reached."""
    steps, residual, excess, height, following, first, queue = flow
    nodes, reached, done, top = np.uintp(len(excess)), 0, 0, 0
    for each in range(len(excess)):
        sink = excess[each] < 0
        height[each], queue[np.uintp(reached)] = sink, each
        reached += sink
    while done < reached:
        node = np.intp(queue[np.uintp(done)])
        level, done = height[np.uintp(node)], done + 1
        if excess[np.uintp(node)] > 0:
            following[np.uintp(node)], first[level], top = first[level], node, level
        for slot in range(len(steps)):
            other = np.uintp(node + steps[slot])
            if other < nodes:
                back = np.uintp(np.intp(other) * len(steps) + (slot ^ 1))
                new = (height[other] == 0) & (residual[back] > 0)
                height[other] += new * (level + 1)
                queue[np.uintp(reached)] = other
                reached += new
    return top, reached


@Kernel
def _waves(flow: Preflow, top: int, relabels: int) -> None:
    """Until no node is active, or a wave ends with the `relabels` used up. It empties the lists."""
    steps, residual, excess, height, following, first, _ = flow
    nodes, bottom = len(excess), 1
    while top and relabels > 0:
        level, top, lowest = top, 0, nodes
        while level >= bottom or first[np.uintp(level)] != NONE:
            waiting, first[np.uintp(level)] = first[np.uintp(level)], NONE
            while waiting != NONE:
                node = np.intp(waiting)
                at = np.uintp(node)
                waiting, left, least = following[at], excess[at], nodes
                for slot in range(len(steps)):
                    arc = np.uintp(node * len(steps) + slot)
                    room = residual[arc]
                    if room == 0:
                        continue
                    other = np.uintp(node + steps[slot])
                    there = height[other]
                    if there == 0:
                        continue
                    if there >= level:
                        least = min(least, there)
                        continue
                    pushed, before = min(room, left), excess[other]
                    residual[arc], excess[other], left = (
                        room - pushed,
                        before + pushed,
                        left - pushed,
                    )
                    residual[np.uintp(np.intp(other) * len(steps) + (slot ^ 1))] += pushed
                    if before <= 0 and before + pushed > 0:
                        following[other], first[np.uintp(there)] = first[np.uintp(there)], other
                    if left == 0:
                        break
                excess[at] = left
                if left:
                    relabels -= 1
                    risen = (least + 1) * (least < nodes)
                    height[at] = risen
                    if risen:
                        following[at], first[np.uintp(risen)] = first[np.uintp(risen)], node
                        top, lowest = max(top, risen), min(lowest, risen)
            level -= 1
        bottom = lowest
    for level in range(top + 1):
        first[level] = NONE


def sink_side(
    steps: Array, residual: Array, excess: Array, give_up: Callable[[], bool]
) -> tuple[Array, bool]:
    """The nodes from which a sink can still be reached, and whether the flow is a maximum."""
    height, following, first, queue = np.empty((4, len(excess) + 1), np.int32)
    first.fill(NONE)
    flow = Preflow(steps, residual.ravel(), excess, height, following, first, queue)
    while True:
        top, reached = _relabel_all(flow)
        if not top or give_up():
            return height[:-1] > 0, not top
        # A relabel costs about what two nodes of the search do, so they share the time evenly.
        _waves(flow, top, reached // 2 + 1)
