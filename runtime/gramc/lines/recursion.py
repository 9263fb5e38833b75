"""The recursion over a trellis, for 16 lines at once. These are pieces to build kernels from.

    weigh -> forward -> last_state -> trace          a draw, or under MIN an argmin
    weigh -> forward -> last_marginals -> backward   marginals, or under MIN min-marginals

Every array is flat, and holds rows of one value a lane. `local` has a row for each label of each
column. `messages` begins with a row for each starting state. `active` has a bit for each lane in
use; the others may hold anything. `first` is the number of the first column within its line.
"""

import math
from typing import Any

import numpy as np

from gramc.lines import semirings as ring
from gramc.lines.semirings import MIN, SUM
from gramc.lines.tables import Tables
from gramc.problem import Array
from gramc.simd.functions import minimum
from gramc.simd.memory import load, store
from gramc.simd.vector import LANES, Lanes, bits_of, cast, inlined, reinterpret, where


@inlined
def chance(keys: Any, step: int, like: Array) -> Lanes:
    """Uniform on (0, 1], from two uint32 keys a lane: a step's number does not depend on others."""
    bits = keys[0] + np.uint32(step)
    bits = (bits ^ (bits >> 16)) * np.uint32(0x21F0AAAD)
    bits = (bits ^ (bits >> 15)) * np.uint32(0x735A2D97)
    bits = (bits ^ (bits >> 15)) + keys[1]
    bits = (bits ^ (bits >> 16)) * np.uint32(0x7FEB352D)
    bits = (bits ^ (bits >> 15)) * np.uint32(0x846CA68B)
    whole = reinterpret((bits ^ (bits >> 16)) >> 1, np.int32)
    return (cast(whole, like.dtype) + 0.5) * 2.0**-31


@inlined
def weigh(semiring: int, costs: Array, at: int, rows: int, coldness: float, floor: float) -> int:
    """Turns rows of rival costs into the semiring's values. Returns the lanes unfit for SUM."""
    least = cast(0, costs.dtype)
    if semiring == SUM:
        least = load(costs, at)
        for row in range(1, rows):
            least = minimum(least, load(costs, at + row * LANES))
        least = where(least < math.inf, least, 0)
    unfit = 0
    for row in range(rows):
        cost = (load(costs, at + row * LANES) - least) * coldness
        value = ring.from_cost(semiring, cost)
        store(costs, at + row * LANES, value)
        if semiring == SUM:
            unfit |= bits_of((value < floor) & (cost < math.inf))
    return unfit


@inlined
def weigh_columns(
    semiring: int, tables: Tables, columns: int, local: Array, coldness: float
) -> int:
    """`weigh` for all of `local`. `coldness` is 1 / temperature."""
    unfit = 0
    for column in range(columns):
        for phase in range(tables.phases):
            first, stop = np.intp(tables.first_label[phase]), np.intp(tables.first_label[phase + 1])
            at = (column * tables.labels + first) * LANES
            unfit |= weigh(semiring, local, at, stop - first, coldness, tables.floor)
    return unfit


@inlined
def _layer(tables: Tables, column: int, phase: int) -> tuple[int, int, int]:
    """Its number of sources, its first target in `first_arc`, and its number of targets."""
    layer = np.uint32(min(column, tables.head) * tables.phases + phase)
    first = np.intp(tables.first_state[layer])
    return np.intp(tables.sources[layer]), first, np.intp(tables.first_state[layer + 1]) - first


@inlined
def _along(
    semiring: int, tables: Tables, arc: int, messages: Array, here: int, local: Array, at: int
) -> Lanes:
    """What reaches the end of an arc."""
    number = np.uint32(arc)
    own = ring.times(semiring, load(local, at + tables.label[number]), tables.weight[number])
    return ring.times(semiring, load(messages, here + tables.source[number]), own)


@inlined
def _passed(semiring: int, sums: Array, at: int, count: int, threshold: Lanes, first: int) -> Lanes:
    """`first`, plus how many running sums fall short of a threshold."""
    chosen = cast(first, np.int32)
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
    scale = noise = ring.from_cost(semiring, cast(0, messages.dtype))
    nothing = ring.from_cost(semiring, cast(math.inf, messages.dtype))
    removed = cast(0, np.float64)
    for column in range(columns):
        at = column * tables.labels * LANES
        for phase in range(tables.phases):
            sources, state, targets = _layer(tables, first + column, phase)
            there = here + (sources + 1) * LANES
            if choices is not None:
                there = sums // 2 - here
                if semiring != MIN:
                    step = (first + column) * tables.phases + phase
                    noise = ring.from_chance(semiring, chance(keys, step, messages))
            best, faintest = nothing, cast(1, messages.dtype)
            stop = np.intp(tables.first_arc[np.uint32(state)])
            for target in range(targets):
                arc, stop = stop, np.intp(tables.first_arc[np.uint32(state + target + 1)])
                total = _along(semiring, tables, arc, messages, here, local, at)
                for other in range(arc + 1, stop):
                    if choices is not None:
                        store(messages, sums + (other - arc - 1) * LANES, total)
                    brought = _along(semiring, tables, other, messages, here, local, at)
                    total = ring.plus(semiring, total, brought)
                if choices is not None:
                    threshold = total if semiring == MIN else ring.times(semiring, total, noise)
                    chosen = _passed(semiring, messages, sums, stop - arc - 1, threshold, arc)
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


@inlined
def close(semiring: int, messages: Array, here: int, end: Array, states: int) -> Lanes:
    """Multiplies the last messages by rows of ending values, and returns their sum."""
    total = ring.from_cost(semiring, cast(math.inf, messages.dtype))
    for state in range(states):
        at = state * LANES
        value = ring.times(semiring, load(messages, here + at), load(end, at))
        store(end, at, value)
        total = ring.plus(semiring, total, value)
    return total


@inlined
def last_state(semiring: int, closed: Array, states: int, noise: Lanes) -> Lanes:
    """Draws a state from what `close` left in its `end`, which this overwrites."""
    running = load(closed, 0)
    for state in range(1, states):
        running = ring.plus(semiring, running, load(closed, state * LANES))
        store(closed, state * LANES, running)
    threshold = ring.times(semiring, running, ring.from_chance(semiring, noise))
    return _passed(semiring, closed, 0, states - 1, threshold, 0)


@inlined
def last_marginals(semiring: int, closed: Array, states: int, total: Lanes) -> None:
    """Turns what `close` left in its `end` into the marginals of the last state."""
    for state in range(states):
        share = ring.times(semiring, load(closed, state * LANES), ring.inverse(semiring, total))
        store(closed, state * LANES, ring.to_marginal(semiring, share))


@inlined
def trace(
    tables: Tables,
    first: int,
    columns: int,
    choices: Array,
    states: Array,
    lanes: int,
    out: Array,
    places: Array,
    strides: Array,
) -> None:
    """Follows the choices back from `states`, one a lane, which become the first states.

    A symbol goes to `out[places[phase * LANES + lane] + column * strides[phase]]`.
    """
    kept = 0
    for column in range(first, first + columns):
        for phase in range(tables.phases):
            kept += _layer(tables, column, phase)[2] * LANES
    for lane in range(lanes):
        states[lane] *= LANES
    for column in range(columns - 1, -1, -1):
        for phase in range(tables.phases - 1, -1, -1):
            kept -= _layer(tables, first + column, phase)[2] * LANES
            shift = column * strides[phase]
            for lane in range(lanes):
                arc = np.uint32(choices[np.uintp(kept + states[lane] + lane)])
                states[lane] = tables.source[arc]
                out[np.uintp(places[np.uintp(phase * LANES + lane)] + shift)] = tables.symbol[arc]
    for lane in range(lanes):
        states[lane] //= LANES


@inlined
def backward(
    semiring: int,
    tables: Tables,
    first: int,
    columns: int,
    local: Array,
    messages: Array,
    here: int,
    shares: Array,
    beliefs: Array,
) -> int:
    """Hands each state's marginal back along the arcs into it, in proportion to what they brought.

    `shares` has two halves of `widest` rows, and begins with the marginals of the last state.
    `beliefs` gets a row for each symbol of each phase of each column. Returns where in `shares`
    the marginals of the first state lie.
    """
    later, half = 0, tables.widest * LANES
    nothing = ring.to_marginal(semiring, ring.from_cost(semiring, cast(math.inf, shares.dtype)))
    symbols = np.intp(tables.first_symbol[tables.phases])
    for column in range(columns - 1, -1, -1):
        at = column * tables.labels * LANES
        for row in range(symbols):
            store(beliefs, (column * symbols + row) * LANES, nothing)
        for phase in range(tables.phases - 1, -1, -1):
            sources, state, targets = _layer(tables, first + column, phase)
            there, here, earlier = here, here - (sources + 1) * LANES, half - later
            scale = load(messages, there + targets * LANES)
            first_row = column * symbols + tables.first_symbol[np.uint32(phase)]
            for source in range(sources):
                store(shares, earlier + source * LANES, nothing)
            stop = np.intp(tables.first_arc[np.uint32(state)])
            for target in range(targets):
                begin, stop = stop, np.intp(tables.first_arc[np.uint32(state + target + 1)])
                whole = share = load(shares, later + target * LANES)
                per_total = scale
                if stop > begin + 1:
                    total = load(messages, there + target * LANES)
                    per_total = ring.times(semiring, scale, ring.inverse(semiring, total))
                    per_total = where(ring.impossible(semiring, total), scale, per_total)
                for arc in range(begin, stop):
                    if stop > begin + 1:
                        brought = _along(semiring, tables, arc, messages, here, local, at)
                        part = ring.to_marginal(semiring, ring.times(semiring, brought, per_total))
                        share = ring.marginal_times(semiring, whole, part)
                    back = earlier + tables.source[np.uint32(arc)]
                    store(shares, back, ring.marginal_plus(semiring, load(shares, back), share))
                    row = (first_row + tables.symbol[np.uint32(arc)]) * LANES
                    store(beliefs, row, ring.marginal_plus(semiring, load(beliefs, row), share))
            later = earlier
    return later
