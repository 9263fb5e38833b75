"""EM on the knots of some axes, among dots that other curves and clutter also explain.

Pieces of axes go in. They come out moved, with their free energy: each dot is summed over the steps
that may have shown it, each step's count over its gamma distribution, and the knots, across the
axis, by Laplace's method. Along the axis the dots say nothing of the knots, which sum to 1 there.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.jit import inlined, pasted
from gramc.backend.kernels import Kernel
from gramc.backend.simd.pointers import as_entries
from gramc.links.thick.cells import SpatialHash, Triple, gather, inner, plus, polar, row
from gramc.links.thick.tubes import TABLE

REACH = 5.5  # widths, beyond which a step shows under a millionth of its dots
LAST = -1  # in place of the kind of the step that leaves a knot, where its piece ends
_ROOT_TAU = math.sqrt(2 * math.pi)
KNOT = np.dtype(
    [
        ("pairs", np.int64),  # where those of the step that leaves it begin
        *((name, np.float64) for name in ("length", "dots", "squares")),  # of that step
        *((name, np.float64) for name in ("turn", "stiffness", "turn_variance")),  # at the knot
        ("freedom", np.float64),  # how much of the step's place its dots decide, as a dimension
        *((name, np.float64) for name in ("x", "y", "z")),  # the force on the knot, then its move
        *((name, np.float64) for name in ("own", "next", "second")),  # a row of the precision
        *((name, np.float64) for name in ("near", "across", "far")),  # the step's dots' part of it
        ("outward", np.float64),  # the move of an end along its axis
    ]
)
_FIELDS = KNOT.itemsize // 8


class Scenery(NamedTuple):
    """The dots and the grammar, as kernels read them."""

    cells: SpatialHash
    kinds: Array
    turns: Array
    stiffness: Array
    starts: Array  # [kind, dot]: the energy of a curve's start near there
    clutter: Array  # [dot]: the density of lone dots
    laid: Array  # [dot]: the density of the dots that the axes show
    own: Array  # [dot]: of those that the pieces in hand show
    dots: int


class Knots(NamedTuple):
    """Pieces of axes, end to end, with room for each pair of a step and a dot that is near it."""

    points: Array
    counts: Array  # [knot]: the mean count of the step that leaves it
    kinds: Array  # [knot]: of that step
    pinned: Array
    knots: Array  # of KNOT, with three to spare
    dots: Array  # [pair]
    shown: Array  # [pair]: the density of the step's dots there


@inlined
def looked_up(table: Any, kind: int, chord: float) -> float:
    place = math.sqrt(chord / 2) * (TABLE - 1.001)
    low = kind * TABLE + int(place)
    return float(table[low] + (table[low + 1] - table[low]) * (place - int(place)))


@inlined
def across(width: float, depth: float) -> float:
    """The density, on its axis, of a dot's offset from that."""
    return (1 + depth * (1 / (_ROOT_TAU * width) - 1)) / (_ROOT_TAU * width)


@inlined
def count_energy(shape: float, mean: float, dots: float, count: float) -> float:
    """Of a step with so many dots, if those have been charged as if its mean count were `count`."""
    energy = math.lgamma(shape) - math.lgamma(shape + dots) + shape * math.log1p(mean / shape)
    return energy + dots * math.log(count * (1 + shape / mean))


@inlined
def _below(z: float) -> float:
    return 1.0 if z > REACH else 0.5 * math.erfc(-z * math.sqrt(0.5))


@inlined
def _step(points: Any, knot: int) -> tuple[float, Triple]:
    return polar(plus(row(points, knot + 1), -1.0, row(points, knot)))


@inlined
def _push(knot: Any, times: float, force: Triple) -> None:
    knot.x += times * force[0]
    knot.y += times * force[1]
    knot.z += times * force[2]


@pasted
def _show(scenery: Any, batch: Any, size: int) -> None:
    """Works out the density of each step's dots at those near it, and each dot's sum of them."""
    for pair in range(batch.knots[size].pairs):
        scenery.own[batch.dots[pair]] = 0.0
    for j in range(size):
        if batch.kinds[j] != LAST:
            width, start = scenery.kinds[batch.kinds[j]].width, row(batch.points, j)
            length, way = _step(batch.points, j)
            peak = batch.counts[j] / length * across(width, scenery.cells.depth)
            for pair in range(batch.knots[j].pairs, batch.knots[j + 1].pairs):
                offset = plus(row(scenery.cells.points, batch.dots[pair]), -1.0, start)
                along = inner(offset, way)
                fade = math.exp((along * along - inner(offset, offset)) / (2 * width * width))
                inside = _below(along / width) + _below((length - along) / width) - 1
                batch.shown[pair] = peak * fade * (inside if inside > 0 else 0.0)
                scenery.own[batch.dots[pair]] += batch.shown[pair]


@pasted
def _pull(scenery: Any, batch: Any, j: int, scored: bool) -> float:
    """Adds the forces of a step's dots on its two knots. Gives the step's energy, if `scored`."""
    kind, here, there = scenery.kinds[batch.kinds[j]], batch.knots[j], batch.knots[j + 1]
    (length, way), start = _step(batch.points, j), row(batch.points, j)
    width, count, weight = kind.width, batch.counts[j], kind.width**-2
    opens, closes = j == 0 or batch.kinds[j - 1] == LAST, batch.kinds[j + 1] == LAST
    energy = back = back_bend = ahead = ahead_bend = surest = 0.0
    typical = 0
    for pair in range(here.pairs, there.pairs):
        dot = batch.dots[pair]
        others, own = scenery.clutter[dot] + scenery.laid[dot], scenery.own[dot]
        share = batch.shown[pair] / (others + own)
        if share < 1e-7:
            continue
        if scored:
            energy -= batch.shown[pair] / own * math.log1p(own / others)
        if share > surest:
            surest, typical = share, dot
        offset = plus(row(scenery.cells.points, dot), -1.0, start)
        along = inner(offset, way)
        offset = plus(offset, -along, way)
        far = 0.0 if along < 0 else 1.0 if along > length else along / length
        here.dots += share
        here.squares += share * inner(offset, offset)
        here.near += share * weight * (1 - far) * (1 - far)
        here.across += share * weight * far * (1 - far)
        here.far += share * weight * far * far
        _push(here, share * weight * (1 - far), offset)
        _push(there, share * weight * far, offset)
        z = (along if far < 0.5 else length - along) / width
        if z < REACH and (opens if far < 0.5 else closes):
            slope = math.exp(-z * z / 2) / (_ROOT_TAU * _below(z))
            if far < 0.5:
                back, back_bend = back + share * slope, back_bend + share * slope * (slope + z)
            else:
                ahead, ahead_bend = ahead + share * slope, ahead_bend + share * slope * (slope + z)
    here.length = length
    here.own += here.near
    here.next += here.across
    there.own += here.far
    # Newton's step for an end, of at most a width, and never so far that the step turns round.
    faded, most = count / length * width, width if 4 * width < length else length / 4
    if opens:
        move = width * (back - faded) / (back_bend if back_bend > faded else faded)
        here.outward = -most if move < -most else most if move > most else move
    if closes:
        move = width * (ahead - faded) / (ahead_bend if ahead_bend > faded else faded)
        there.outward = -most if move < -most else most if move > most else move
    mean = kind.density * length
    if not scored:
        batch.counts[j] = (kind.shape + here.dots) / (kind.shape / mean + 1)
        return 0.0
    ends = int(opens and not batch.pinned[j]) + int(closes and not batch.pinned[j + 1])
    energy += ends * (kind.ending + scenery.starts[batch.kinds[j] * scenery.dots + typical] / 2)
    energy += kind.entry + (1 + scenery.cells.depth) * math.log(length)
    return float(energy + count_energy(kind.shape, mean, here.dots, count))


@pasted
def _bend(scenery: Any, batch: Any, j: int) -> float:
    """Adds the forces of the turn at a knot, and gives its energy."""
    (back, came), (ahead, goes) = _step(batch.points, j - 1), _step(batch.points, j)
    before, here, after = batch.knots[j - 1], batch.knots[j], batch.knots[j + 1]
    change = plus(goes, -1.0, came)
    here.turn = math.sqrt(inner(change, change))
    stiffness = here.stiffness = looked_up(scenery.stiffness, batch.kinds[j], here.turn)
    a, b, c = 1 / back, -1 / back - 1 / ahead, 1 / ahead
    _push(before, -stiffness * a, change)
    _push(here, -stiffness * b, change)
    _push(after, -stiffness * c, change)
    before.own += stiffness * a * a
    before.next += stiffness * a * b
    before.second += stiffness * a * c
    here.own += stiffness * b * b
    here.next += stiffness * b * c
    after.own += stiffness * c * c
    return looked_up(scenery.turns, batch.kinds[j], here.turn)


@inlined
def _tangent(batch: Any, j: int) -> tuple[float, Triple]:
    before = j - 1 if j > 0 and batch.kinds[j - 1] != LAST else j
    after = j if batch.kinds[j] == LAST else j + 1
    return polar(plus(row(batch.points, after), -1.0, row(batch.points, before)))


@pasted
def _eliminate(batch: Any, size: int) -> float:
    """Factors the precision, which has five bands, as L D Lᵀ. Gives log det(precision / 2π)."""
    log_determinant = 0.0
    for j in range(size):
        knot, (span, tangent) = batch.knots[j], _tangent(batch, j)
        _push(knot, -inner((knot.x, knot.y, knot.z), tangent), tangent)
        # A knot that nothing holds still lies within about a step of where it is.
        knot.own += 1e30 / span**2 if batch.pinned[j] else 1 / span**2
    for j in range(size):
        knot, after, later = batch.knots[j], batch.knots[j + 1], batch.knots[j + 2]
        log_determinant += 0.0 if batch.pinned[j] else math.log(knot.own / (2 * math.pi))
        first, second = knot.next / knot.own, knot.second / knot.own
        after.own -= first * knot.next
        after.next -= first * knot.second
        later.own -= second * knot.second
        _push(after, -first, (knot.x, knot.y, knot.z))
        _push(later, -second, (knot.x, knot.y, knot.z))
        knot.next, knot.second = first, second
    return log_determinant


@pasted
def _move(batch: Any, size: int) -> None:
    for j in range(size - 1, -1, -1):
        knot, after, later = batch.knots[j], batch.knots[j + 1], batch.knots[j + 2]
        knot.x, knot.y, knot.z = knot.x / knot.own, knot.y / knot.own, knot.z / knot.own
        _push(knot, -knot.next, (after.x, after.y, after.z))
        _push(knot, -knot.second, (later.x, later.y, later.z))
    for j in range(size):
        knot, tangent = batch.knots[j], _tangent(batch, j)[1]
        outward = knot.outward if batch.kinds[j] == LAST else -knot.outward
        _push(knot, outward - inner((knot.x, knot.y, knot.z), tangent), tangent)
    for j in range(size):
        if not batch.pinned[j]:
            batch.points[3 * j] += batch.knots[j].x
            batch.points[3 * j + 1] += batch.knots[j].y
            batch.points[3 * j + 2] += batch.knots[j].z


@pasted
def _variances(batch: Any, size: int) -> None:
    """The bands of the inverse, by Takahashi's recurrence, and from them what a fit needs."""
    for j in range(size - 1, -1, -1):
        knot, after, later = batch.knots[j], batch.knots[j + 1], batch.knots[j + 2]
        first, second = knot.next, knot.second
        knot.next = -first * after.own - second * after.next
        knot.second = -first * after.next - second * later.own
        knot.own = 1 / knot.own - first * knot.next - second * knot.second
        knot.freedom = knot.near * knot.own + 2 * knot.across * knot.next + knot.far * after.own
        if batch.kinds[j] != LAST and batch.kinds[j + 1] != LAST:
            a, b, c = 1 / knot.length, -1 / knot.length - 1 / after.length, 1 / after.length
            mixed = a * b * knot.next + a * c * knot.second + b * c * after.next
            after.turn_variance = (
                a * a * knot.own + b * b * after.own + c * c * later.own + 2 * mixed
            )


@Kernel
def refine(given: Any, rounds: int, laying: float) -> float:
    """The pieces' free energy after some rounds, or −inf if there is no room for their pairs.

    `given` holds the scenery and the batch. With a `laying` of −1 the pieces are first lifted from
    what is laid, and with 1 they are then added to it.
    """
    size, room = len(given[1].kinds), len(given[1].dots) - given[0].dots
    values, fields = as_entries(given[1].knots.view(np.float64)), _FIELDS
    scenery, batch = as_entries(given)
    energy = 0.0
    for done in range(rounds + 1):
        scored = done == rounds
        if scored or done == 0:
            filled = 0
            for j in range(size):
                batch.knots[j].pairs = filled
                if batch.kinds[j] != LAST:
                    reach = REACH * scenery.kinds[batch.kinds[j]].width
                    start, end = row(batch.points, j), row(batch.points, j + 1)
                    filled = gather(scenery.cells, start, end, reach, batch.dots, filled)
                    if filled >= room:
                        return -math.inf
            batch.knots[size].pairs = filled
        _show(scenery, batch, size)
        if laying < 0:
            for pair in range(filled):
                left = scenery.laid[batch.dots[pair]] - batch.shown[pair]
                scenery.laid[batch.dots[pair]] = left if left > 0 else 0.0
        for j in range(size + 2):
            for field in range(1, fields):
                values[j * fields + field] = 0.0
        energy = 0.0
        for j in range(size):
            if batch.kinds[j] != LAST:
                energy += _pull(scenery, batch, j, scored)
                if j > 0 and batch.kinds[j - 1] != LAST:
                    energy += _bend(scenery, batch, j)
        energy += (1 + scenery.cells.depth) / 2 * _eliminate(batch, size)
        if not scored:
            _move(batch, size)
    _variances(batch, size)
    if laying > 0:
        for pair in range(filled):
            scenery.laid[batch.dots[pair]] += batch.shown[pair]
    return energy
