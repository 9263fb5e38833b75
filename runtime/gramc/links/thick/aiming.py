"""The best next step of an axis: a knot and its direction in, and a step and its gain out."""

import math
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.jit import inlined, pasted
from gramc.backend.kernels import Kernel
from gramc.backend.simd.pointers import as_entries
from gramc.links.thick.cells import Triple, gather, inner, plus, polar, row
from gramc.links.thick.refining import across, count_energy, looked_up

TRIES = 16  # directions, each towards a dot ahead
_NEAR = 4.0  # widths, within which a dot counts for a step
_BINS = 16  # along a step, at which it may end
_RECENT = 2  # steps, whose dots the next may share
AIM = np.dtype(
    [
        *((name, np.float64) for name in ("x", "y", "z")),  # the direction
        ("gain", np.float64),  # of the whole step, in nats
        ("part", np.float64),  # the length at which the curve had best end instead,
        ("part_gain", np.float64),  # and the gain of that
    ]
)


@inlined
def _odds(scenery: Any, kind: Any, start: Triple, way: Triple, dot: int) -> tuple[float, float]:
    """The density of a step's dots at this one, over that of all else; and how far along it is."""
    offset = plus(row(scenery.cells.points, dot), -1.0, start)
    along = inner(offset, way)
    square = (inner(offset, offset) - along * along) / kind.width**2
    if not (square < _NEAR * _NEAR and 0 < along < kind.step):
        return 0.0, 0.0
    shown = kind.density * across(kind.width, scenery.cells.depth) * math.exp(-square / 2)
    return shown / (scenery.clutter[dot] + scenery.laid[dot]), along


@pasted
def _best_way(
    scenery: Any, number: int, start: Triple, came: Triple, dots: Any, near: int
) -> tuple[Triple, float]:
    """And what the turn costs. The dots that lie furthest ahead say most of a direction."""
    kind, directed = scenery.kinds[number], inner(came, came) > 0
    best, cost, highest = came, 0.0, -math.inf
    tries = near if near < TRIES else TRIES
    for attempt in range(-1 if directed else 0, tries):
        way = came
        if attempt >= 0:
            way = (0.0, 0.0, 0.0)
            for place in range(attempt * near // tries, (attempt + 1) * near // tries):
                offset = plus(row(scenery.cells.points, dots[place]), -1.0, start)
                way = offset if inner(offset, offset) > inner(way, way) else way
        way = polar(way)[1]
        change, turn = plus(way, -1.0, came), math.log(tries + 1)
        if directed:
            turn = looked_up(scenery.turns, number, math.sqrt(inner(change, change)))
            turn -= looked_up(scenery.turns, number, 0.0)
        gain = -turn
        for place in range(near):
            odds = _odds(scenery, kind, start, way, dots[place])[0]
            gain += math.log1p(odds) if odds > 0 else 0.0
        if gain > highest:
            best, cost, highest = way, turn, gain
    return best, cost


@Kernel
def aim(given: Any, starts: Array, number: int, first_tick: int, tick: int, aims: Array) -> None:
    """For each start [point or direction, 3]; with a direction of 0, any will do.

    `given` holds the scenery, room for dots, room for bins, and the tick of each dot's last visit.
    A curve that is being traced leaves its ticks, and gains nothing by coming back to them.
    """
    count = len(aims)
    (scenery, dots, bins, visits), starts, aims = as_entries((given, starts, aims))
    kind = scenery.kinds[number]
    mean, reach = kind.density * kind.step, _NEAR * kind.width
    for index in range(count):
        start, came, found = row(starts, 2 * index), row(starts, 2 * index + 1), aims[index]
        middle = plus(start, kind.step / 2, came)
        radius = reach + kind.step * (1 - 0.4 * inner(came, came))
        near = 0
        for place in range(gather(scenery.cells, middle, middle, radius, dots, 0)):
            dot = dots[near] = dots[place]
            offset = plus(row(scenery.cells.points, dot), -1.0, start)
            ahead = (
                inner(offset, came) >= 0 and 0 < inner(offset, offset) < (kind.step + reach) ** 2
            )
            near += ahead and not first_tick <= visits[dot] < tick - _RECENT
        way, turn = _best_way(scenery, number, start, came, dots, near)
        # EM for the step's own count, as a multiple of the mean.
        times, gain, owned = 1.0, 0.0, 0.0
        for done in range(4):
            times = (kind.shape + owned) / (kind.shape + mean) if done else 1.0
            gain = owned = 0.0
            for at in range(2 * _BINS):
                bins[at] = 0.0
            for place in range(near):
                odds, along = _odds(scenery, kind, start, way, dots[place])
                if odds > 0:
                    own, at = math.log1p(times * odds), int(along / kind.step * _BINS)
                    gain, owned = gain + own, owned + times * odds / (1 + times * odds)
                    bins[at] += own
                    bins[_BINS + at] = along if along > bins[_BINS + at] else bins[_BINS + at]
                    if tick and odds > 1 and visits[dots[place]] < first_tick:
                        visits[dots[place]] = tick
        # What the dots fix of the new knot's place is paid for, as in Laplace's method.
        fixed = owned * (kind.step / kind.width) ** 2 / 3
        slack = math.log1p(fixed / (1 + looked_up(scenery.stiffness, number, 0.0)))
        cost = turn + kind.entry + (1 + scenery.cells.depth) / 2 * slack
        found.x, found.y, found.z = way
        found.gain = gain - cost - count_energy(kind.shape, mean, owned, times * mean)
        found.part, found.part_gain, gain = 0.0, -math.inf, -cost
        for at in range(_BINS):
            gain += bins[at]
            length = bins[_BINS + at]
            net = gain - kind.density * length * (times if times > 1 else 1.0)
            if length > 0 and net > found.part_gain:
                found.part, found.part_gain = length, net
