"""The exact energy of a curve: a forward pass that sums over alternatives and hidden directions.

A dot's direction is integrated over nodes about the step that leaves it. After each dot, every
production holds a cost for each node, which lacks only the terms that read the next direction.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.jit import inlined
from gramc.backend.kernels import Kernel
from gramc.backend.simd.functions import absolute, exp, log
from gramc.backend.simd.memory import load, store
from gramc.backend.simd.pointers import as_entries, call
from gramc.backend.simd.vector import LANES, Lanes, bits_of, cast, where

NONE, NEW, KEPT = range(3)  # how a production's target comes by its direction
ROOTED, STOPPED, WHOLE = 1, 2, 3  # what a curve's energy includes of its ends
ANY = -1
BLOCK = 4 * LANES  # of nodes: x, y, z and cost
PRODUCTION = np.dtype(
    [
        *((name, np.int64) for name in ("source", "target", "direction", "closed", "boxed")),
        ("fixed", np.int64),  # whether its nodes lie about the whole curve, and not about one step
        ("nodes", np.int64),  # the set for the direction that it inherits,
        ("still_nodes", np.int64),  # the same for a step of length 0,
        ("last_nodes", np.int64),  # and the set for its new direction, if the curve ends there
        ("about", np.int64),  # whether `nodes` lie about the measured direction,
        ("last_about", np.int64),  # and whether `last_nodes` do
        ("frames", np.int64),
        ("moving", np.int64),  # whether its one node is a velocity
        *((cost, np.float64) for cost in ("entry", "turn", "stop", "unrooted")),
        ("sharpness", np.float64),  # of a measurement of the direction that it inherits, or 0,
        ("last_sharpness", np.float64),  # and of its new one
    ]
)
# The work array holds three points, a count of nodes for each slot, rows of energies, the blocks of
# old nodes that those rows are for, and then each slot's nodes: all of them in blocks, and those
# that matter in a list. A slot is a production at an odd or an even position.
_COUNTS, _ROWS = 16, 80
_PAIRED, _SLOTS = LANES, 6 * LANES  # where those begin after the rows do, in widths
_NEGLIGIBLE = 30.0
_VAST = 1e300


class Chain(NamedTuple):
    """A scene and a grammar's productions, as the forward pass reads them."""

    energies: int  # the address of the emitted kernel
    params: Array
    productions: Array
    sets: Array  # of nodes: for each its first block, and its count of them, end to end
    nodes: Array  # blocks, about the first axis, each node with −log of its weight
    width: int  # nodes in the largest set, in whole blocks
    points: Array
    uniform: Array
    directions: Array  # those measured, if any
    signed: bool
    frames: Array  # if any: see `Scene`
    margins: Array  # [frames from an end of the film]: see `film.margin_costs`

    def new_work(self) -> Array:
        return np.zeros(_ROWS + self.width * (_SLOTS + 16 * len(self.productions)))


@inlined
def _axes(x: float, y: float, z: float) -> tuple[float, float, float, float, float]:
    """The cosine and sine of a vector's heading, and of its climb; and its length."""
    level, length = math.sqrt(x * x + y * y), math.sqrt(x * x + y * y + z * z)
    x, y = (x / level, y / level) if level > 0 else (1.0, 0.0)
    return (x, y, level / length, z / length, length) if length > 0 else (x, y, 1.0, 0.0, length)


def span_of(nodes: int) -> int:
    """The lanes after which a small set repeats, so that one vector serves several old nodes."""
    return 4 if nodes <= 4 else 8 if nodes <= 8 else LANES


_span_of = inlined(span_of)


@inlined
def _rotated(work: Array, lanes: Lanes, by: int) -> Lanes:
    store(work, _ROWS, lanes)
    store(work, _ROWS + LANES, lanes)
    return load(work, _ROWS + by)


@inlined
def _arrive(
    chain: Any, work: Array, old: int, leaving: int, last: bool, at: int, block: int, span: int
) -> Lanes:
    """The cost of reaching one block of nodes, from every production that may come before."""
    address, params, productions, width = chain
    count, cells, paired = len(productions), as_entries(work), _ROWS + width * _PAIRED
    least, mass = cast(_VAST, np.float64), cast(0.0, np.float64)
    for number in range(count):
        came, slot = productions[number], old * count + number
        olds = int(cells[_COUNTS + slot])
        if olds and (number == leaving if last else came.target == productions[leaving].source):
            dense = _ROWS + width * (_SLOTS + 8 * slot)
            turns = came.direction == NEW and not (last and came.closed)
            kept = came.direction == KEPT and (not last or came.last_sharpness > 0)
            rows = 1 if kept else (olds * span + LANES - 1) // LANES
            # Each old node fills `span` lanes: a store overwrites the rest of the one before.
            for part in range(4 * rows):
                node = (part >> 2) * LANES // span
                for lane in range(0, LANES, span):
                    value = cells[dense + 4 * (width + (node if node < olds else 0)) + (part & 3)]
                    spare = part & 3 == 3 and (lane > 0 if kept else node >= olds)
                    store(work, paired + LANES * part + lane, np.inf if spare else value)
                    node += 1
            if turns:
                call(address, (2 * number, params, work, 0, paired, rows, at, _ROWS))
            lowest = least
            for row in range(rows):
                cost = load(work, paired + BLOCK * row + 3 * LANES)
                if kept:
                    cost = where(cost < np.inf, load(work, dense + BLOCK * block + 3 * LANES), cost)
                else:
                    cost += load(work, at + 3 * LANES)
                if turns:
                    cost += load(work, _ROWS + LANES * row) + came.turn
                store(work, paired + LANES * row, cost)
                lowest = where(cost < lowest, cost, lowest)
            for by in range(span, LANES, span):
                other = _rotated(work, lowest, by)
                lowest = where(other < lowest, other, lowest)
            # Row −1 carries what earlier productions gave over to the new lowest cost.
            for row in range(-1 if bits_of(mass > 0) else 0, rows):
                share = exp(lowest - (load(work, paired + LANES * row) if row >= 0 else least))
                mass = mass + share if row >= 0 else mass * share
            least = lowest
    whole = mass
    for by in range(span, LANES, span):
        whole += _rotated(work, mass, by)
    return least - log(whole)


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
    chain: Any,
    dots: Array,
    bounds: Array,
    curves: int,
    forced: Array,
    ends: int,
    work: Array,
    out: Array,
) -> None:
    """At each position, the energy of its curve up to there; at a curve's last, the whole.

    `forced[k]`, where there is one and it is not ANY, is the production that places dot k of each
    curve. `ends` says whether curves begin at the root and whether they stop. One that has no root
    begins with a uniform direction. Frames count only if the scene has them.
    """
    productions, count, width = chain.productions, len(chain.productions), chain.width
    sets, points, uniform = as_entries((chain.sets, chain.points, chain.uniform))
    ways, frames, margins = as_entries((chain.directions, chain.frames, chain.margins))
    known, timed, longest = len(forced), len(chain.frames) > 0, len(chain.margins) - 1
    dots, bounds, forced, cells, out = as_entries((dots, bounds, forced, work, out))
    for curve in range(curves):
        first, final = bounds[curve], bounds[curve + 1] - 1
        begin = first - 1 if ends & ROOTED else first
        before = dot = dots[first]
        for position in range(begin, final + 1):
            new, last, placed = position & 1, position == final, position + 1 - first
            after, still = dots[position + (not last)], True
            for axis in range(3):
                cells[axis], cells[3 + axis] = points[3 * before + axis], points[3 * dot + axis]
                cells[6 + axis] = points[3 * after + axis]
                still &= cells[3 + axis] == cells[6 + axis]
            only, total = forced[placed] if placed < known else ANY, np.inf
            since = until = came = goes = 1
            if timed:
                since, until = frames[2 * dot], frames[2 * dot + 1]
                came, goes = since - frames[2 * before], frames[2 * after] - since
            for leaving in range(count):
                own, slot = productions[leaving], new * count + leaving
                cells[_COUNTS + slot] = 0
                nodes, start, end = own.nodes, dot, after
                about, sharpness, scale = own.about, own.sharpness, 0.0
                extra = own.entry + (uniform[after] if own.boxed else 0.0)
                if last:
                    if cells[_COUNTS + (1 - new) * count + leaving] == 0:
                        continue
                    nodes, start, end = own.last_nodes, before, dot
                    about, sharpness = own.last_about, own.last_sharpness
                    if own.direction == KEPT:
                        start, end = dots[first], dots[final]
                    extra = own.stop
                    if timed and until < longest:
                        extra = margins[until * (2 * count + 1) + leaving]
                    extra = extra if ends & STOPPED else 0.0
                elif (own.source < 0) != (placed == 0) or ANY != only != leaving:
                    continue
                elif timed and placed == 0:
                    early, film = since if since < longest else longest, since + until + 1
                    whole = film if film < longest else longest
                    extra += margins[early * (2 * count + 1) + count + leaving]
                    extra += math.log(film + margins[whole * (2 * count + 1) + 2 * count])
                elif timed and goes != own.frames:
                    continue
                elif own.moving and position > first:
                    start, end, scale = before, dot, 1 / came
                elif own.moving:  # with no step before it, a step's own velocity stands in
                    scale = 1 / goes
                elif own.fixed:
                    start, end = dots[first], dots[final]
                elif still and not about:
                    nodes = own.still_nodes
                dense, size = _ROWS + width * (_SLOTS + 8 * slot), sets[2 * nodes + 1]
                x, y = (
                    points[3 * end] - points[3 * start],
                    points[3 * end + 1] - points[3 * start + 1],
                )
                z = points[3 * end + 2] - points[3 * start + 2]
                if about:
                    x, y, z = ways[3 * dot], ways[3 * dot + 1], ways[3 * dot + 2]
                x, y, level, z, length = _axes(x, y, z)
                for block in range((size + LANES - 1) // LANES):
                    at, stored = dense + BLOCK * block, BLOCK * (sets[2 * nodes] + block)
                    along, aside = load(chain.nodes, stored), load(chain.nodes, stored + LANES)
                    along *= length * scale if scale else 1.0
                    above = load(chain.nodes, stored + 2 * LANES)
                    cost, outward = load(chain.nodes, stored + 3 * LANES), along * level - above * z
                    store(work, at, outward * x - aside * y)
                    store(work, at + LANES, outward * y + aside * x)
                    store(work, at + 2 * LANES, along * z + above * level)
                    store(work, at + 3 * LANES, cost)
                    if position == begin:
                        cost += own.unrooted
                    else:
                        needed = chain.energies, chain.params, productions, width
                        span = _span_of(size)
                        cost = _arrive(needed, work, 1 - new, leaving, last, at, block, span)
                    if sharpness:
                        cosine = load(work, at) * ways[3 * dot]
                        cosine += load(work, at + LANES) * ways[3 * dot + 1]
                        cosine += load(work, at + 2 * LANES) * ways[3 * dot + 2]
                        cost += (1.0 - (cosine if chain.signed else absolute(cosine))) * sharpness
                    if not last:
                        call(
                            chain.energies,
                            (2 * leaving + 1, chain.params, work, 3, 0, 1, at, _ROWS),
                        )
                        cost += load(work, _ROWS)
                    store(work, at + 3 * LANES, cost + extra)
                cells[_COUNTS + slot], summed = _keep(cells, dense, size, dense + 4 * width)
                if summed < np.inf:
                    gap = abs(total - summed)
                    total = total if total < summed else summed
                    total -= math.log1p(math.exp(-gap)) if gap < np.inf else 0.0
            out[position + (not last)] = total
            before, dot = dot, after
