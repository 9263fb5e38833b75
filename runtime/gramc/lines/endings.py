"""The ways back along a trellis, after `recursion.forward`: to a path, or to marginals."""

import math

import numpy as np

from gramc.lines import semirings as ring
from gramc.lines.recursion import along, layer_at, short_of, threshold_of
from gramc.lines.semirings import SUM
from gramc.lines.tables import Tables, signed
from gramc.problem import Array
from gramc.simd.memory import load, store
from gramc.simd.random import subkey
from gramc.simd.vector import LANES, Lanes, cast, inlined, where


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
def last_state(semiring: int, closed: Array, states: int, bits: Lanes) -> Lanes:
    """Draws a state from what `close` left in its `end`, which this overwrites."""
    running = load(closed, 0)
    for state in range(1, states):
        running = ring.plus(semiring, running, load(closed, state * LANES))
        store(closed, state * LANES, running)
    threshold = threshold_of(semiring, running, bits, 0, closed)
    return short_of(semiring, threshold, closed, 0, states - 1)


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
    out: Array,
    places: Array,
    strides: Array,
) -> None:
    """Follows the choices back from `states`, one a lane, which become the first states.

    A symbol goes to `out[places[phase * LANES + lane] + column * strides[phase]]`, in every lane.
    """
    kept = 0
    for column in range(first, first + columns):
        for phase in range(tables.phases):
            kept += layer_at(tables, column, phase)[2] * LANES
    store(states, 0, load(states, 0) * LANES)
    for column in range(columns - 1, -1, -1):
        for phase in range(tables.phases - 1, -1, -1):
            kept -= layer_at(tables, first + column, phase)[2] * LANES
            shift = column * strides[phase]
            for lane in range(LANES):
                arc = np.uint32(choices[np.uintp(kept + states[lane] + lane)])
                states[lane] = tables.source[arc]
                out[np.uintp(places[np.uintp(phase * LANES + lane)] + shift)] = tables.symbol[arc]
    for lane in range(LANES):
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
    symbols = signed(tables.first_symbol[tables.phases])
    for column in range(columns - 1, -1, -1):
        at = column * tables.labels * LANES
        for row in range(symbols):
            store(beliefs, (column * symbols + row) * LANES, nothing)
        for phase in range(tables.phases - 1, -1, -1):
            sources, state, targets = layer_at(tables, first + column, phase)
            there, here, earlier = here, here - (sources + 1) * LANES, half - later
            scale = load(messages, there + targets * LANES)
            first_row = column * symbols + tables.first_symbol[np.uint32(phase)]
            for source in range(sources):
                store(shares, earlier + source * LANES, nothing)
            stop = signed(tables.first_arc[np.uint32(state)])
            for target in range(targets):
                begin, stop = stop, signed(tables.first_arc[np.uint32(state + target + 1)])
                whole = share = load(shares, later + target * LANES)
                per_total = scale
                if stop > begin + 1:
                    total = load(messages, there + target * LANES)
                    per_total = ring.times(semiring, scale, ring.inverse(semiring, total))
                    per_total = where(ring.impossible(semiring, total), scale, per_total)
                for arc in range(begin, stop):
                    if stop > begin + 1:
                        brought = along(semiring, tables, arc, messages, here, local, at)
                        part = ring.to_marginal(semiring, ring.times(semiring, brought, per_total))
                        share = ring.marginal_times(semiring, whole, part)
                    back = earlier + tables.source[np.uint32(arc)]
                    store(shares, back, ring.marginal_plus(semiring, load(shares, back), share))
                    row = (first_row + tables.symbol[np.uint32(arc)]) * LANES
                    store(beliefs, row, ring.marginal_plus(semiring, load(beliefs, row), share))
            later = earlier
    return later


@inlined
def redraw(
    semiring: int,
    tables: Tables,
    columns: int,
    local: Array,
    messages: Array,
    here: int,
    lane: int,
    state: int,
    key: np.uint64,
    out: Array,
    places: Array,
    strides: Array,
) -> None:
    """Draws a whole line back from its last state, visiting only the states on its path."""
    state *= LANES
    for column in range(columns - 1, -1, -1):
        at = column * tables.labels * LANES + lane
        for phase in range(tables.phases - 1, -1, -1):
            sources, first, targets = layer_at(tables, column, phase)
            there, here = here + lane, here - (sources + 1) * LANES
            chosen, stop = tables.first_arc[first + state // LANES :][:2]
            if stop > chosen + 1:
                total, scale = messages[there + state], messages[there + targets * LANES]
                left = chance_of(subkey(key, column * tables.phases + phase))
                for arc in range(chosen, stop):
                    came = messages[here + lane + tables.source[arc]]
                    own, weight = local[at + tables.label[arc]], tables.weight[arc]
                    if semiring == SUM:
                        share = came * own * weight * scale / total
                    else:
                        share = math.exp(total - scale - came - own - weight)
                    chosen = arc if left > 0 and share > 0 else chosen
                    left -= share
            state = tables.source[chosen]
            out[places[phase] + column * strides[phase]] = tables.symbol[chosen]


@inlined
def chance_of(bits: np.uint64) -> float:
    return (np.int64(bits >> np.uint64(12)) + 0.5) * 2.0**-52
