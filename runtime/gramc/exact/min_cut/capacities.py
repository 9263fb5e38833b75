"""The graph of a choice between two symbols at each node (Kolmogorov and Zabih, 2004).

Pairs and `choices` [2, node] go in, and capacities come out. The source's side takes the first
choice. Only minima are ever subtracted, so a huge or infinite cost blurs no small one beside it.
"""

import math
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.jit import inlined
from gramc.backend.kernels import Kernel
from gramc.exact.min_cut.pairs import PairTable

ROUNDING = 8 * math.ulp(1.0)  # of four costs and the differences between them
Costs = tuple[float, float, float, float]  # of the choices 00, 01, 10 and 11


@inlined
def _costs(pair: PairTable, choices: Array, point: int) -> Costs:
    one, other = np.uintp(pair.first[point]), np.uintp(pair.second[point])
    at, classes, costs = np.uintp(min(point, pair.costs.shape[1] - 1)), pair.classes, pair.costs
    return (
        costs[np.uintp(classes[choices[0, one], choices[0, other]]), at],
        costs[np.uintp(classes[choices[0, one], choices[1, other]]), at],
        costs[np.uintp(classes[choices[1, one], choices[0, other]]), at],
        costs[np.uintp(classes[choices[1, one], choices[1, other]]), at],
    )


@inlined
def _above(cost: float, least: float) -> float:
    return cost - least if least < math.inf else 0.0


@inlined
def _reduced(costs: Costs) -> tuple[Costs, Costs]:
    """The least of each row, and then of each column; and the rest, which is 0 on a diagonal."""
    a, b, c, d = costs
    top, bottom = min(a, b), min(c, d)
    a, b, c, d = _above(a, top), _above(b, top), _above(c, bottom), _above(d, bottom)
    left, right = min(a, c), min(b, d)
    rest = _above(a, left), _above(b, right), _above(c, left), _above(d, right)
    return (top, bottom, left, right), rest


@inlined
def _tells(rest: float, one: float, other: float) -> bool:
    """Whether `rest`, added to the larger of two costs, is more than its rounding."""
    return rest > ROUNDING * max(abs(one), abs(other))


@inlined
def _root(parents: Array, flipped: Array, node: Any) -> tuple[int, int]:
    """And whether the node is flipped against it. It halves the path."""
    flip = 0
    while parents[node] != node:
        parent = parents[node]
        flipped[node] ^= flipped[parent]
        parents[node] = parents[parent]
        flip ^= flipped[node]
        node = parents[node]
    return node, flip


@Kernel
def join_by_parity(pair: PairTable, choices: Array, parents: Array, flipped: Array) -> bool:
    """Union-find: pairs that prefer to differ get opposite flips. False if a loop is frustrated.

    At the end, each node is flipped against its root."""
    for point in range(len(pair.first)):
        a, b, c, d = costs = _costs(pair, choices, point)
        rest = _reduced(costs)[1]
        differ, agree = _tells(rest[0] + rest[3], b, c), _tells(rest[1] + rest[2], a, d)
        if (differ or agree) and pair.first[point] != pair.second[point]:
            one, flip = _root(parents, flipped, np.intp(pair.first[point]))
            other, its = _root(parents, flipped, np.intp(pair.second[point]))
            if one != other:
                parents[max(one, other)] = min(one, other)
                flipped[max(one, other)] = flip ^ its ^ np.intp(differ)
            elif flip ^ its != np.intp(differ):
                return False
    for node in range(len(parents)):  # a parent comes before its children
        flipped[node] ^= flipped[parents[node]]
        parents[node] = parents[parents[node]]
    return True


@Kernel
def add_pairs(pair: PairTable, choices: Array, steps: Array, own: Array, capacity: Array) -> int:
    """Adds to `own` [2, node] and `capacity` [node, slot]. Returns how many pairs prefer to differ.

    For those, the dearer way of differing is raised until they do not care. No cost then falls, and
    those of all first and of all second choices stay, so a cut is as good as either."""
    slot, raised = 0, 0
    for point in range(len(pair.first)):
        a, b, c, d = costs = _costs(pair, choices, point)
        one, other = np.uintp(pair.first[point]), np.uintp(pair.second[point])
        if one == other:
            own[0, one] += a
            own[1, one] += d
            continue
        (top, bottom, left, right), (first, onward, back, second) = _reduced(costs)
        raised += _tells(first + second, b, c)
        if b >= c:
            top, right = top + first, right + second
        else:
            left, bottom = left + first, bottom + second
        own[0, one] += top
        own[1, one] += bottom
        own[0, other] += left
        own[1, other] += right
        while steps[slot] != pair.second[point] - pair.first[point]:
            slot = (slot + 1) % len(steps)
        capacity[one, np.uintp(slot)] += onward
        capacity[other, np.uintp(slot ^ 1)] += back
    return raised


@Kernel
def first_bounds(steps: Array, excess: Array, capacity: Array) -> tuple[float, float]:
    """A cost that no finite minimum cut passes, and the least capacity above 0. The first is that
    of the cut by each node's own preference, or else the sum of all that is finite."""
    preferred, finite, least = 0.0, 0.0, math.inf
    for node in range(len(excess)):
        size, here = abs(excess[node]), 0.0
        finite += size if size < math.inf else 0.0
        small = size if size > 0 else math.inf
        for slot in range(len(steps)):
            room = capacity[node, slot]
            if room > 0:
                small, here = min(small, room), here + (room if room < math.inf else 0.0)
                if excess[np.uintp(node + steps[slot])] < 0 and excess[node] >= 0:
                    preferred += room
        finite, least = finite + here, min(least, small)
    return min(preferred, finite), least


@Kernel
def in_units(values: Array, unit: float, most: float, whole: Array) -> None:
    """Rounded towards 0, so that a flow in them is one in the real capacities."""
    for at in range(len(values)):
        whole[at] = np.int64(min(max(values[at] / unit, -most), most))
