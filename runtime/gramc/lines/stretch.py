"""The kernel that runs the recursion over equal stretches of many lines, 16 at a time."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from gramc.kernels import Kernel
from gramc.lines import endings, recursion
from gramc.lines import semirings as ring
from gramc.lines.tables import Tables
from gramc.problem import Array
from gramc.simd.functions import minimum
from gramc.simd.memory import gather, load, store
from gramc.simd.random import subkey
from gramc.simd.vector import LANES, Lanes, bits_of, cast, inlined, lane

PATH, BELIEFS, REDRAWS = range(3)  # the ways back
DONE, UNFIT = -1, -2  # else the kernel returns a job that has no path, and the columns that it did
NUMBER, COSTS, OUT = range(3)  # of a job's addresses; OUT is followed by those of later phases


class Jobs(NamedTuple):
    """Stretches that all begin in one column, or all beyond the head. Tables have a row for each."""

    columns: int
    draws: int  # of each job, under REDRAWS
    begins: Array  # the number of its first column
    addresses: Array  # the number of its line and draw, and where its costs and results begin
    a_column: Array  # how far the addresses move
    a_draw: Array
    entering: Array  # the cost of coming in, by state
    leaving: Array  # its last state, or that state's marginals; negative to use `end`
    reached: Array  # out: `entering` for the next stretch, of which the least is 0
    began: Array  # out: `leaving` for the stretch before
    least: Array  # out, under MIN: the least cost of going on, and of stopping with `end`


class Given(NamedTuple):
    costs: Array  # [label, site]
    coldness: float
    end: Array
    key: np.uint64


class Room(NamedTuple):
    local: Array
    messages: Array
    kept: Array  # the choices, or the beliefs
    shares: Array
    places: Array
    states: Array
    keys: Array


@inlined
def _rows_in(table: Array, job: int, rows: Array) -> None:
    """Spare lanes repeat the last job, so that they need no care."""
    for n in range(LANES):
        for entry, value in enumerate(table[min(job + n, len(table) - 1)]):
            rows[entry * LANES + n] = value


@inlined
def _rows_out(rows: Array, at: int, table: Array, job: int) -> None:
    for n in range(min(LANES, len(table) - job)):
        for entry in range(table.shape[1]):
            table[job + n, entry] = rows[at + entry * LANES + n]


@inlined
def _fetch(tables: Tables, jobs: Jobs, job: int, given: Given, room: Room) -> None:
    _rows_in(jobs.addresses, job, room.places)
    _rows_in(jobs.entering, job, room.messages)
    for state, cost in enumerate(given.end):
        store(room.shares, state * LANES, cost)
    for n in range(LANES):
        # A step's random bits follow from its line and from its place in the whole line.
        begin = jobs.begins[min(job + n, len(jobs.begins) - 1)]
        own = subkey(given.key, room.places[NUMBER * LANES + n])
        room.keys[n] = np.uint32(own) + max(0, begin - tables.head) * tables.phases
        room.keys[LANES + n] = np.uint32(own >> np.uint64(32))
    step = jobs.a_column[COSTS]
    for label in range(tables.labels):
        costs, places = given.costs[label], load(room.places, COSTS * LANES)
        for column in range(jobs.columns):
            found = gather(costs, column * step, places)
            store(room.local, (column * tables.labels + label) * LANES, found)


@inlined
def _hand_on(
    semiring: int, jobs: Jobs, job: int, room: Room, here: int, removed: Lanes, total: Lanes
) -> None:
    states, best = jobs.reached.shape[1], cast(math.inf, np.float64)
    for at in range(here, here + states * LANES, LANES):
        store(room.messages, at, ring.to_cost(semiring, load(room.messages, at)))
        best = minimum(best, load(room.messages, at))
    for n in range(min(LANES, len(jobs.begins) - job)):
        jobs.least[job + n, 0] = lane(removed + best, n)
        jobs.least[job + n, 1] = lane(removed + total, n)
        for state in range(states):
            jobs.reached[job + n, state] = room.messages[here + state * LANES + n] - lane(best, n)


@inlined
def _take_leaving(jobs: Jobs, job: int, rows: Array) -> None:
    for n in range(LANES):
        leaving = jobs.leaving[min(job + n, len(jobs.begins) - 1)]
        if leaving[0] >= 0:
            for entry, value in enumerate(leaving):
                rows[entry * LANES + n] = value


@inlined
def _deliver(tables: Tables, jobs: Jobs, room: Room, out: Array) -> None:
    symbols = np.intp(tables.first_symbol[tables.phases])
    for phase in range(tables.phases):
        first = np.intp(tables.first_symbol[phase])
        places, step = load(room.places, (OUT + phase) * LANES), jobs.a_column[OUT + phase]
        for column in range(jobs.columns):
            for symbol in range(tables.first_symbol[phase + 1] - first):
                belief = load(room.kept, (column * symbols + first + symbol) * LANES)
                belief = minimum(belief, cast(1, np.float64))
                for n in range(LANES):
                    out[np.uintp(lane(places, n) + column * step + symbol)] = lane(belief, n)


@inlined
def _redraw(
    semiring: int,
    tables: Tables,
    jobs: Jobs,
    job: int,
    given: Given,
    room: Room,
    here: int,
    out: Array,
) -> None:
    states, places = len(given.end), room.places[: tables.phases]
    for at in range(LANES, states * LANES, LANES):
        store(room.shares, at, load(room.shares, at) + load(room.shares, at - LANES))
    for n in range(min(LANES, len(jobs.begins) - job)):
        addresses = jobs.addresses[job + n]
        for draw in range(jobs.draws):
            key = subkey(given.key, addresses[NUMBER] + draw * jobs.a_draw[NUMBER])
            threshold = endings.chance_of(key) * room.shares[(states - 1) * LANES + n]
            state, last = 0, states - 1
            while state < last:
                middle = (state + last) // 2
                short = room.shares[middle * LANES + n] < threshold
                state, last = (middle + 1, last) if short else (state, middle)
            for phase in range(tables.phases):
                places[phase] = addresses[OUT + phase] + draw * jobs.a_draw[OUT + phase]
            endings.redraw(
                semiring, tables, jobs.columns, room.local, room.messages, here, n, state, key,
                out, places, jobs.a_column[OUT:],
            )  # fmt: skip


@cache
def stretch_kernel(semiring: int, way_back: int) -> Kernel:
    def stretches(
        tables: Tables, jobs: Jobs, given: Given, room: Room, out: Array
    ) -> tuple[int, int]:
        columns, states, first = jobs.columns, len(given.end), min(jobs.begins[0], tables.head)
        local, messages, shares = room.local, room.messages, room.shares
        for job in range(0, len(jobs.begins), LANES):
            _fetch(tables, jobs, job, given, room)
            if semiring != ring.MIN:
                entering = jobs.entering.shape[1]
                unfit = recursion.weigh(semiring, messages, 0, entering, 1.0, tables.floor)
                unfit |= recursion.weigh(semiring, shares, 0, states, 1.0, tables.floor)
                if unfit | recursion.weigh_columns(
                    semiring, tables, columns, local, given.coldness
                ):
                    return UNFIT, 0

            keys = load(room.keys, 0), load(room.keys, LANES)
            choices = room.kept if way_back == PATH else None
            here, finished, dead, removed = recursion.forward(
                semiring, tables, first, columns, local, messages, choices, keys, recursion.ALL
            )
            if finished < columns and not dead:
                return UNFIT, 0
            total = endings.close(semiring, messages, here, shares, states)
            stuck = bits_of(ring.impossible(semiring, total))
            for n in range(min(LANES, len(jobs.begins) - job)):
                if dead >> n & 1 or (not dead and stuck >> n & 1 and jobs.leaving[job + n, 0] < 0):
                    return job + n, finished

            if way_back == PATH:
                bits = recursion.random_bits(keys, (first + columns) * tables.phases)
                store(room.states, 0, endings.last_state(semiring, shares, states, bits))
                _take_leaving(jobs, job, room.states)
                places, steps = room.places[OUT * LANES :], jobs.a_column[OUT:]
                endings.trace(tables, first, columns, room.kept, room.states, out, places, steps)
                _rows_out(room.states, 0, jobs.began, job)
            elif way_back == BELIEFS:
                endings.last_marginals(semiring, shares, states, total)
                _take_leaving(jobs, job, shares)
                at = endings.backward(
                    semiring, tables, first, columns, local, messages, here, shares, room.kept
                )
                _rows_out(shares, at, jobs.began, job)
                _deliver(tables, jobs, room, out)
            else:
                endings.last_marginals(semiring, shares, states, total)
                _redraw(semiring, tables, jobs, job, given, room, here, out)
            _hand_on(semiring, jobs, job, room, here, removed, total)
        return DONE, 0

    return Kernel(stretches)
