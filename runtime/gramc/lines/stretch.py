"""The kernel that runs the recursion over equal stretches of many lines, 16 at a time."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from gramc.kernels import Kernel
from gramc.lines import recursion
from gramc.lines import semirings as ring
from gramc.lines.tables import Tables
from gramc.problem import Array
from gramc.simd.functions import minimum
from gramc.simd.memory import load, store
from gramc.simd.random import subkey
from gramc.simd.vector import LANES, bits_of, cast, inlined, lane

DONE, UNFIT = -1, -2  # else the kernel returns a job that has no path, and where it ran out


class Jobs(NamedTuple):
    """Stretches of `columns` columns. The arrays have a row for each."""

    columns: int
    begins: Array  # the number of its first column
    line: Array  # a number of its own for each line and draw
    cost_at: Array  # where its costs begin in the table
    places: Array  # [job, phase]: where its results begin
    entering: Array  # [job, state]: the cost of coming in
    leaving: Array  # its last state, or that state's marginals; negative to use `end`
    reached: Array  # out: `entering` for the next stretch, of which the least is 0
    began: Array  # out: `leaving` for the stretch before
    least: Array  # out, under MIN: the cost of going on, and that of stopping with `end`


class Room(NamedTuple):
    local: Array
    messages: Array
    kept: Array  # the choices, or the beliefs
    shares: Array
    places: Array
    states: Array
    keys: Array


@inlined
def _fetch(
    tables: Tables, jobs: Jobs, job: int, lanes: int, costs: Array, steps: Array, to: Array
) -> None:
    at = jobs.cost_at[job : job + lanes]
    for column in range(jobs.columns):
        for label in range(tables.labels):
            row, shift = (
                (column * tables.labels + label) * LANES,
                column * steps[0] + label * steps[1],
            )
            for n in range(lanes):
                to[np.uintp(row + n)] = costs[np.uintp(at[n] + shift)]


@inlined
def _rows_in(table: Array, job: int, lanes: int, rows: Array) -> None:
    for n in range(lanes):
        for state in range(table.shape[1]):
            rows[state * LANES + n] = table[job + n, state]


@inlined
def _rows_out(rows: Array, at: int, job: int, lanes: int, table: Array) -> None:
    for n in range(lanes):
        for state in range(table.shape[1]):
            table[job + n, state] = rows[at + state * LANES + n]


@inlined
def _deliver(
    tables: Tables, columns: int, lanes: int, room: Room, out: Array, strides: Array
) -> None:
    row = 0
    for column in range(columns):
        for phase in range(tables.phases):
            for symbol in range(tables.first_symbol[phase + 1] - tables.first_symbol[phase]):
                shift = column * strides[phase] + np.intp(symbol)
                for n in range(lanes):
                    place = room.places[np.uintp(phase * LANES + n)] + shift
                    out[np.uintp(place)] = min(room.kept[np.uintp(row + n)], 1.0)
                row += LANES


@cache
def stretch_kernel(semiring: int, marginals: bool) -> Kernel:
    """All jobs of a call must begin in the same column, or else beyond the trellis's head."""

    def stretches(
        tables: Tables,
        jobs: Jobs,
        costs: Array,
        steps: Array,
        coldness: float,
        end: Array,
        key: np.uint64,
        room: Room,
        out: Array,
        strides: Array,
    ) -> tuple[int, int]:
        columns, states = jobs.columns, len(end)
        for job in range(0, len(jobs.line), LANES):
            lanes = min(LANES, len(jobs.line) - job)
            active, first = (1 << lanes) - 1, min(jobs.begins[job], tables.head)
            for n in range(lanes):
                # A step's random number follows from its line and its place in the whole line.
                own = subkey(key, jobs.line[job + n])
                room.keys[n] = np.uint32(own) + (jobs.begins[job + n] - first) * tables.phases
                room.keys[LANES + n] = np.uint32(own >> np.uint64(32))
            keys = load(room.keys, 0), load(room.keys, LANES)
            _fetch(tables, jobs, job, lanes, costs, steps, room.local)
            _rows_in(jobs.entering, job, lanes, room.messages)
            for state in range(states):
                store(room.shares, state * LANES, end[state])
            unfit = recursion.weigh(
                semiring, room.messages, 0, jobs.entering.shape[1], 1.0, tables.floor
            )
            unfit |= recursion.weigh(semiring, room.shares, 0, states, 1.0, tables.floor)
            if semiring != ring.MIN:
                unfit |= recursion.weigh_columns(semiring, tables, columns, room.local, coldness)
            if unfit & active:
                return UNFIT, 0

            if marginals:
                here, finished, dead, removed = recursion.forward(
                    semiring, tables, first, columns, room.local, room.messages, None, keys, active
                )
            else:
                here, finished, dead, removed = recursion.forward(
                    semiring,
                    tables,
                    first,
                    columns,
                    room.local,
                    room.messages,
                    room.kept,
                    keys,
                    active,
                )
            total = recursion.close(semiring, room.messages, here, room.shares, states)
            if finished < columns and not dead:
                return UNFIT, 0
            stuck = bits_of(ring.impossible(semiring, total))
            for n in range(lanes):
                if dead >> n & 1 or (not dead and stuck >> n & 1 and jobs.leaving[job + n, 0] < 0):
                    return job + n, finished

            spare, best = tables.widest * LANES, cast(math.inf, np.float64)
            for state in range(states):
                cost = ring.to_cost(semiring, load(room.messages, here + state * LANES))
                store(room.shares, spare + state * LANES, cost)
                best = minimum(best, cost)
            for at in range(spare, spare + states * LANES, LANES):
                store(room.shares, at, load(room.shares, at) - best)
            _rows_out(room.shares, spare, job, lanes, jobs.reached)
            for n in range(lanes):
                jobs.least[job + n, 0] = lane(removed + best, n)
                jobs.least[job + n, 1] = lane(removed + total, n)

            _rows_in(jobs.places, job, lanes, room.places)
            if marginals:
                recursion.last_marginals(semiring, room.shares, states, total)
                for n in range(lanes):
                    if jobs.leaving[job + n, 0] >= 0:
                        for state in range(states):
                            room.shares[state * LANES + n] = jobs.leaving[job + n, state]
                at = recursion.backward(
                    semiring,
                    tables,
                    first,
                    columns,
                    room.local,
                    room.messages,
                    here,
                    room.shares,
                    room.kept,
                )
                _rows_out(room.shares, at, job, lanes, jobs.began)
                _deliver(tables, columns, lanes, room, out, strides)
            else:
                noise = recursion.chance(keys, (first + columns) * tables.phases, costs)
                store(room.states, 0, recursion.last_state(semiring, room.shares, states, noise))
                for n in range(lanes):
                    if jobs.leaving[job + n, 0] >= 0:
                        room.states[n] = jobs.leaving[job + n, 0]
                recursion.trace(
                    tables, first, columns, room.kept, room.states, lanes, out, room.places, strides
                )
                _rows_out(room.states, 0, job, lanes, jobs.began)
        return DONE, 0

    return Kernel(stretches)
