"""The recursion over a trellis, for 16 lines at once. These and `endings` are parts of kernels.

    weigh, forward, close, last_state, trace           a draw, or under MIN an argmin
    weigh, forward, close, last_marginals, backward    marginals, or under MIN min-marginals
    weigh, forward, close, last_marginals, redraw      any number of draws of one lane

Every array is flat, and holds rows of one value a lane. `local` has a row for each label of each
column. `messages` begins with a row for each starting state. `active` has a bit for each lane in
use; the others may hold anything. `first` is the number of the first column within its line.
"""

import math
from typing import Any

import numpy as np

from gramc.lines import semirings as ring
from gramc.lines.semirings import MIN, SUM
from gramc.lines.tables import Tables, signed
from gramc.problem import Array
from gramc.simd.functions import exp, maximum, minimum
from gramc.simd.memory import load, store
from gramc.simd.vector import LANES, Lanes, bits_of, cast, inlined, reinterpret, where

ALL = 2**LANES - 1


@inlined
def random_bits(keys: Any, step: int) -> Lanes:
    """From two uint32 keys a lane. A step's bits do not depend on which other steps are taken."""
    bits = keys[0] + np.uint32(step)
    bits = (bits ^ (bits >> 16)) * np.uint32(0x21F0AAAD)
    bits = (bits ^ (bits >> 15)) * np.uint32(0x735A2D97)
    bits = (bits ^ (bits >> 15)) + keys[1]
    bits = (bits ^ (bits >> 16)) * np.uint32(0x7FEB352D)
    bits = (bits ^ (bits >> 15)) * np.uint32(0x846CA68B)
    return bits ^ (bits >> 16)


@inlined
def threshold_of(semiring: int, total: Lanes, bits: Lanes, state: int, like: Array) -> Lanes:
    """A uniform fraction of a total; under MIN, all of it.

    Each state gets a different one, so that paths traced from different states soon meet.
    """
    if semiring == MIN:
        return total
    whole = reinterpret((bits * np.uint32(2 * state + 1)) >> 1, np.int32)
    chance = (cast(whole, like.dtype) + 0.5) * 2.0**-31
    return ring.times(semiring, total, ring.from_chance(semiring, chance))


@inlined
def _weigh_pair(costs: Array, at: int, coldness: float, floor: float) -> int:
    """Of two rivals the lesser weighs 1, so one exponential serves both."""
    first, second = load(costs, at), load(costs, at + LANES)
    least, most = minimum(first, second), maximum(first, second)
    gap = where(least < math.inf, (most - least) * coldness, math.inf)
    light, heavy = exp(-gap), cast(least < math.inf, costs.dtype)
    store(costs, at, where(first < second, heavy, light))
    store(costs, at + LANES, where(first < second, light, heavy))
    return int(bits_of((light < floor) & (most < math.inf)))


@inlined
def weigh(semiring: int, costs: Array, at: int, rows: int, coldness: float, floor: float) -> int:
    """Turns rows of rival costs into the semiring's values. Returns the lanes unfit for SUM."""
    if semiring == SUM and rows == 2:
        return _weigh_pair(costs, at, coldness, floor)
    least = cast(0, costs.dtype)
    if semiring == SUM:
        least = load(costs, at)
        for row in range(1, rows):
            least = minimum(least, load(costs, at + row * LANES))
        least = where(least < math.inf, least, 0)
    unfit = 0
    for row in range(rows):
        cost = (load(costs, at + row * LANES) - least) * coldness
        value = cost
        if semiring == SUM:
            value = cast(cost == 0, costs.dtype)
            # Where there are only hard rules, no lane needs the exponential.
            if bits_of((cost > 0) & (cost < math.inf)):
                value = ring.from_cost(semiring, cost)
                unfit |= bits_of((value < floor) & (cost < math.inf))
        store(costs, at + row * LANES, value)
    return unfit


@inlined
def weigh_columns(
    semiring: int, tables: Tables, columns: int, local: Array, coldness: float
) -> int:
    """`weigh` for all of `local`. `coldness` is 1 / temperature."""
    unfit = 0
    for column in range(columns):
        for phase in range(tables.phases):
            first, stop = signed(tables.first_label[phase]), signed(tables.first_label[phase + 1])
            at = (column * tables.labels + first) * LANES
            unfit |= weigh(semiring, local, at, stop - first, coldness, tables.floor)
    return unfit


@inlined
def layer_at(tables: Tables, column: int, phase: int) -> tuple[int, int, int]:
    """Its number of sources, its first target in `first_arc`, and its number of targets."""
    layer = np.uint32(min(column, tables.head) * tables.phases + phase)
    first = signed(tables.first_state[layer])
    return signed(tables.sources[layer]), first, signed(tables.first_state[layer + 1]) - first


@inlined
def along(
    semiring: int, tables: Tables, arc: int, messages: Array, here: int, local: Array, at: int
) -> Lanes:
    """What reaches the end of an arc."""
    number = np.uint32(arc)
    own = ring.times(semiring, load(local, at + tables.label[number]), tables.weight[number])
    return ring.times(semiring, load(messages, here + tables.source[number]), own)


@inlined
def short_of(semiring: int, threshold: Lanes, sums: Array, at: int, count: int) -> Lanes:
    """How many running sums fall short of a threshold."""
    chosen = cast(0, np.int32)
    for number in range(count):
        short = ring.lighter(semiring, load(sums, at + number * LANES), threshold)
        chosen += cast(short, np.int32)
    return chosen


@inlined
def forward(
    semiring: int,
    tables: Tables,
    first: int,
    columns: int,
    local: Array,
    messages: Array,
    choices: Array | None,
    keys: Any,
    active: int,
) -> tuple[int, int, int, Lanes]:
    """Sums over paths, state by state.

    With `choices`, it keeps for each state an arc into it, drawn in proportion to what it brings,
    and only the latest messages. With None, it keeps all messages, each step's with their scale.

    Returns where the last messages lie, the columns finished, the lanes that stopped it, and what
    was taken out of the messages (but under SUM). It stops early in lanes that have no path left,
    or with no lanes named where SUM might underflow.
    """
    here = kept = 0
    sums = 2 * (tables.widest + 1) * LANES
    scale, bits = ring.from_cost(semiring, cast(0, messages.dtype)), cast(0, np.uint32)
    nothing = ring.from_cost(semiring, cast(math.inf, messages.dtype))
    removed = cast(0, np.float64)
    for column in range(columns):
        at = column * tables.labels * LANES
        for phase in range(tables.phases):
            sources, state, targets = layer_at(tables, first + column, phase)
            there = here + (sources + 1) * LANES
            if choices is not None:
                there = sums // 2 - here
                if semiring != MIN:
                    bits = random_bits(keys, (first + column) * tables.phases + phase)
            best, faintest = nothing, cast(1, messages.dtype)
            stop = signed(tables.first_arc[np.uint32(state)])
            for target in range(targets):
                arc, stop = stop, signed(tables.first_arc[np.uint32(state + target + 1)])
                total = along(semiring, tables, arc, messages, here, local, at)
                for other in range(arc + 1, stop):
                    if choices is not None:
                        store(messages, sums + (other - arc - 1) * LANES, total)
                    brought = along(semiring, tables, other, messages, here, local, at)
                    total = ring.plus(semiring, total, brought)
                if choices is not None:
                    chosen = cast(arc, np.int32)
                    if stop > arc + 1:
                        threshold = threshold_of(semiring, total, bits, target, messages)
                        chosen += short_of(semiring, threshold, messages, sums, stop - arc - 1)
                    store(choices, kept + target * LANES, chosen)
                # Scaling by the step before keeps values in range, without a second pass.
                total = ring.times(semiring, total, scale)
                store(messages, there + target * LANES, total)
                best = ring.heavier_of(semiring, best, total)
                if semiring == SUM:
                    faintest = minimum(faintest, where(total > 0, total, 1))
            if semiring == SUM and bits_of(faintest < tables.floor) & active:
                return here, column, 0, removed
            dead = bits_of(ring.impossible(semiring, best)) & active
            if dead:
                return here, column, dead, removed
            if choices is None:
                store(messages, there + targets * LANES, scale)
            if semiring != SUM:
                removed -= cast(scale, np.float64)
            here, kept, scale = there, kept + targets * LANES, ring.inverse(semiring, best)
    return here, columns, 0, removed
