"""The exact energy of a curve: a forward pass that sums over alternatives and hidden directions.

A dot's direction is integrated over nodes about the step that leaves it. After each dot, every
production holds a cost for each node, which lacks only the terms that read the next direction.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gramc.kernels import Kernel
from gramc.links.lanes import call
from gramc.problem import Array
from gramc.simd.functions import exp, log, minimum
from gramc.simd.memory import load, store
from gramc.simd.vector import LANES, cast, inlined

# The columns of `Chain.table`, and of `Chain.costs`.
SOURCE, TARGET, DIRECTION, CLOSED, BOXED, FIXED, NODES, LAST_NODES = range(8)
ENTRY, TURN, STOP, UNROOTED = range(4)
NONE, NEW, KEPT = range(3)
SINGLE, EVERYWHERE = range(2)  # the sets of nodes for no direction, and for a step of length 0
ROOTED, STOPPED = 1, 2
ANY = -1
BLOCK = 4 * LANES  # x, y, z and cost
_COUNTS, _ROWS = (
    16,
    80,
)  # offsets into the work array, after three points and two counts a production
_NEGLIGIBLE = 30.0
_VAST = 1e300


class Chain(NamedTuple):
    energies: int  # the address of the emitted kernel
    params: Array
    table: Array
    costs: Array
    sets: Array  # [set] → its first block, and its count of nodes
    nodes: Array  # blocks, about the first axis, each node with −log of its weight
    width: int  # nodes in the largest set, in whole blocks
    points: Array
    uniform: Array

    def new_work(self) -> Array:
        return np.zeros(_ROWS + self.width * (LANES + 16 * len(self.table)))


@inlined
def _place_nodes(chain: Any, first: int, start: int, end: int, work: Array, at: int) -> None:
    """One block of nodes, about the line from one dot to another."""
    points = chain.points
    x, y = points[end, 0] - points[start, 0], points[end, 1] - points[start, 1]
    z = points[end, 2] - points[start, 2]
    level = math.sqrt(x * x + y * y)
    length = math.sqrt(level * level + z * z)
    x, y = (x / level, y / level) if level > 0 else (1.0, 0.0)
    level, z = (level / length, z / length) if length > 0 else (1.0, 0.0)
    along, aside = load(chain.nodes, first), load(chain.nodes, first + LANES)
    above = load(chain.nodes, first + 2 * LANES)
    outward = along * level - above * z
    store(work, at, outward * x - aside * y)
    store(work, at + LANES, outward * y + aside * x)
    store(work, at + 2 * LANES, along * z + above * level)


@inlined
def _arrive(
    chain: Any, work: Array, old: int, leaving: int, last: bool, at: int, block: int
) -> Any:
    """The cost of reaching one block of nodes, from every production that may come before."""
    table, count = chain.table, len(chain.table)
    least, mass = cast(_VAST, np.float64), cast(0.0, np.float64)
    for came in range(count):
        rows = int(work[_COUNTS + old * count + came])
        if rows and (came == leaving if last else table[came, TARGET] == table[leaving, SOURCE]):
            dense = _ROWS + chain.width * (LANES + 8 * (old * count + came))
            olds = dense + 4 * chain.width
            turns = table[came, DIRECTION] == NEW and not (last and table[came, CLOSED])
            if turns:
                call(chain.energies, (2 * came, chain.params, work, 0, olds, rows, at, _ROWS))
            kept = table[came, DIRECTION] == KEPT and not last
            lowest = least
            for row in range(1 if kept else rows):
                cost = load(work, at + 3 * LANES) + work[olds + 4 * row + 3]
                if turns:
                    cost += load(work, _ROWS + LANES * row) + chain.costs[came, TURN]
                if kept:
                    cost = load(work, dense + BLOCK * block + 3 * LANES)
                store(work, _ROWS + LANES * row, cost)
                lowest = minimum(cost, lowest)
            # Row −1 carries what earlier productions gave over to the new lowest cost.
            for row in range(0 if came == 0 or last else -1, 1 if kept else rows):
                share = exp(lowest - (load(work, _ROWS + LANES * row) if row >= 0 else least))
                mass = mass + share if row >= 0 else mass * share
            least = lowest
    return least - log(mass)


@inlined
def _keep(work: Array, dense: int, count: int, olds: int) -> tuple[int, float]:
    """Lists the nodes that matter. Gives their number, and the cost of them all."""
    least, mass, kept = np.inf, 0.0, 0
    for node in range(count):
        cost = work[dense + BLOCK * (node // LANES) + 3 * LANES + node % LANES]
        least = cost if cost < least else least
    for node in range(count):
        at = dense + BLOCK * (node // LANES) + node % LANES
        if work[at + 3 * LANES] - least < _NEGLIGIBLE:
            mass += math.exp(least - work[at + 3 * LANES])
            for part in range(4):
                work[olds + 4 * kept + part] = work[at + part * LANES]
            kept += 1
    return kept, least - math.log(mass)


@Kernel
def running_energies(
    chain: Any, dots: Array, bounds: Array, forced: Array, ends: int, work: Array, out: Array
) -> None:
    """At each position, the energy of its curve up to there; at a curve's last, the whole.

    `forced[k]`, where there is one and it is not ANY, is the production that places dot k of each
    curve. `ends` says whether curves begin at the root and whether they stop. One that has no root
    begins with a uniform direction.
    """
    table, count, points = chain.table, len(chain.table), chain.points
    for curve in range(len(bounds) - 1):
        first, final = bounds[curve], bounds[curve + 1] - 1
        begin = first - 1 if ends & ROOTED else first
        for position in range(begin, final + 1):
            new, last = position & 1, position == final
            dot, after = dots[max(position, first)], dots[min(position + 1, final)]
            before = dots[max(position - 1, first)]
            for axis in range(3):
                work[axis], work[3 + axis] = points[before, axis], points[dot, axis]
                work[6 + axis] = points[after, axis]
            still = work[3] == work[6] and work[4] == work[7] and work[5] == work[8]
            only = forced[position + 1 - first] if position + 1 - first < len(forced) else ANY
            total = np.inf
            for leaving in range(count):
                work[_COUNTS + new * count + leaving] = 0
                nodes, start, end = table[leaving, NODES], dot, after
                extra = chain.costs[leaving, ENTRY] + (
                    chain.uniform[after] if table[leaving, BOXED] else 0
                )
                if last:
                    if work[_COUNTS + (1 - new) * count + leaving] == 0:
                        continue
                    nodes, start, end = table[leaving, LAST_NODES], before, dot
                    extra = chain.costs[leaving, STOP] if ends & STOPPED else 0.0
                elif (table[leaving, SOURCE] < 0) != (position < first) or only not in (
                    ANY,
                    leaving,
                ):
                    continue
                elif table[leaving, FIXED]:
                    start, end = dots[first], dots[final]
                elif still and nodes != SINGLE:
                    nodes = EVERYWHERE
                dense = _ROWS + chain.width * (LANES + 8 * (new * count + leaving))
                for block in range((chain.sets[nodes, 1] + LANES - 1) // LANES):
                    at, stored = dense + BLOCK * block, BLOCK * (chain.sets[nodes, 0] + block)
                    _place_nodes(chain, stored, start, end, work, at)
                    cost = load(chain.nodes, stored + 3 * LANES)
                    store(work, at + 3 * LANES, cost)
                    if position == begin:
                        cost += chain.costs[leaving, UNROOTED]
                    else:
                        cost = _arrive(chain, work, 1 - new, leaving, last, at, block)
                    if not last:
                        call(
                            chain.energies,
                            (2 * leaving + 1, chain.params, work, 3, 0, 1, at, _ROWS),
                        )
                        cost += load(work, _ROWS)
                    store(work, at + 3 * LANES, cost + extra)
                kept, summed = _keep(work, dense, chain.sets[nodes, 1], dense + 4 * chain.width)
                work[_COUNTS + new * count + leaving] = kept
                if kept:
                    total = min(total, summed) - math.log1p(math.exp(-abs(total - summed)))
            out[min(position + 1, final)] = total
