"""The kernel that runs the recursion over equal stretches of many lines, 16 at a time."""

from functools import cache
from typing import NamedTuple

import numba
import numpy as np

from gramc.kernels import Kernel
from gramc.lines import endings, recursion
from gramc.lines.semirings import MIN
from gramc.lines.tables import Tables, signed
from gramc.lines.transposing import fetch
from gramc.problem import Array
from gramc.simd.memory import load, store
from gramc.simd.random import subkey
from gramc.simd.vector import INLINE_OPTIONS, LANES, Function, Lanes, cast, inlined, where

PATH, BELIEFS, REDRAWS = range(3)  # the ways back
DONE, UNFIT = -1, -2
BEGIN, NUMBER, COSTS, OUT = range(4)  # of a job's addresses; those of later phases follow OUT


def _pasted(function: Function) -> Function:
    """For small helpers with many arrays among their arguments, which are slow to compile apart."""
    jitted: Function = numba.njit(inline="always", **INLINE_OPTIONS)(function)
    return jitted


class Jobs(NamedTuple):
    """Stretches that all begin in one column, or all beyond the head.

    The tables are [set of lanes, entry, lane]. One that is read may have one set, for all.
    """

    columns: int
    filled: int  # lanes; the rest of the last set repeat the last job
    draws: int  # of each job, under REDRAWS
    key: np.uint64
    coldness: float
    costs: Array  # [label, site]
    addresses: Array  # its first column, the number of its line and draw, its costs and results
    a_column: Array  # how far the addresses move
    a_draw: Array
    entering: Array  # in the semiring, by state
    end: Array
    leaving: Array  # its last state, or that state's marginals; negative to use `end`
    reached: Array  # out: the last messages
    began: Array  # out: its first state, or that state's marginals
    totals: Array  # out: what was taken out of the messages, and their sum with `end`


class Room(NamedTuple):
    local: Array
    messages: Array
    kept: Array  # the choices, or the beliefs
    shares: Array
    places: Array
    states: Array
    keys: Array


@inlined
def _copy(source: Array, at: int, target: Array, to: int, rows: int) -> None:
    for row in range(rows):
        store(target, to + row * LANES, load(source, at + row * LANES))


@inlined
def _deliver(
    first_symbol: Array, columns: int, beliefs: Array, places: Array, steps: Array, out: Array
) -> None:
    row = 0
    for column in range(columns):
        for phase in range(len(first_symbol) - 1):
            for symbol in range(signed(first_symbol[phase + 1] - first_symbol[phase])):
                at, shift = (OUT + phase) * LANES, column * steps[OUT + phase] + symbol
                belief = load(beliefs, row)
                store(beliefs, row, where(belief < 1, belief, 1))
                for n in range(LANES):
                    out[np.uintp(places[np.uintp(at + n)] + shift)] = beliefs[np.uintp(row + n)]
                row += LANES


@inlined
def _redraw(
    semiring: int, tables: Tables, jobs: Jobs, group: int, room: Room, here: int, out: Array
) -> None:
    states, shares = jobs.end.shape[1], room.shares
    for at in range(LANES, states * LANES, LANES):
        store(shares, at, load(shares, at) + load(shares, at - LANES))
    for n in range(min(LANES, jobs.filled - group * LANES)):
        for draw in range(jobs.draws):
            key = subkey(jobs.key, jobs.addresses[group, NUMBER, n] + draw * jobs.a_draw[NUMBER])
            threshold = endings.chance_of(key) * shares[(states - 1) * LANES + n]
            state, last = 0, states - 1
            while state < last:
                middle = (state + last) // 2
                short = shares[middle * LANES + n] < threshold
                state, last = (middle + 1, last) if short else (state, middle)
            for entry in range(OUT, OUT + tables.phases):
                room.places[entry - OUT] = (
                    jobs.addresses[group, entry, n] + draw * jobs.a_draw[entry]
                )
            endings.redraw(
                semiring, tables, jobs.columns, room.local, room.messages, here, n, state, key,
                out, room.places, jobs.a_column[OUT:],
            )  # fmt: skip


@_pasted
def enter(jobs: Jobs, group: int, room: Room) -> None:
    """Puts a set's addresses, first messages and ending values in the room."""
    entries, sources = jobs.addresses.shape[1], jobs.entering.shape[1]
    _copy(jobs.addresses, group * entries * LANES, room.places, 0, entries)
    _copy(jobs.entering, group % len(jobs.entering) * sources * LANES, room.messages, 0, sources)
    _copy(jobs.end, 0, room.shares, 0, jobs.end.shape[1])


@_pasted
def leave(semiring: int, jobs: Jobs, group: int, room: Room, here: int, removed: Lanes) -> Lanes:
    """Reports what a forward pass reached, and returns its sum with the ending values."""
    targets = jobs.end.shape[1]
    total = endings.close(semiring, room.messages, here, room.shares, targets)
    _copy(room.messages, here, jobs.reached, group * targets * LANES, targets)
    store(jobs.totals, 2 * group * LANES, removed)
    store(jobs.totals, (2 * group + 1) * LANES, total)
    return total


@_pasted
def _leaving_at(jobs: Jobs, group: int) -> int:
    return int(group % len(jobs.leaving) * jobs.leaving.shape[1] * LANES)


@_pasted
def last_state(semiring: int, jobs: Jobs, group: int, room: Room, bits: Lanes) -> Lanes:
    """The one that was given, or else one drawn after `leave`."""
    given = load(jobs.leaving, _leaving_at(jobs, group))
    drawn = endings.last_state(semiring, room.shares, jobs.end.shape[1], bits)
    return where(given < 0, drawn, cast(given, np.int32))


@cache
def stretch_kernel(semiring: int, way_back: int) -> Kernel:
    def stretches(tables: Tables, jobs: Jobs, room: Room, out: Array) -> tuple[int, int, int]:
        """Returns DONE or UNFIT; or else a set, its lanes with no path, and the columns done."""
        local, messages, kept, shares, places, states, keys = room
        columns, first = jobs.columns, min(jobs.addresses[0, BEGIN, 0], tables.head)
        sources, targets = jobs.entering.shape[1], jobs.end.shape[1]
        for group in range(len(jobs.addresses)):
            enter(jobs, group, room)
            fetch(jobs.costs, places[COSTS * LANES :], jobs.a_column[COSTS], 0, columns, local)
            if semiring != MIN:
                if recursion.weigh_columns(semiring, tables, columns, local, jobs.coldness):
                    return UNFIT, 0, 0
                for n in range(LANES):
                    # A step's random bits follow from its line and its place in the whole line.
                    own = subkey(jobs.key, places[NUMBER * LANES + n])
                    keys[n] = np.uint32(own) + (places[BEGIN * LANES + n] - first) * tables.phases
                    keys[LANES + n] = own >> np.uint64(32)

            pair, choices = (load(keys, 0), load(keys, LANES)), kept if way_back == PATH else None
            here, finished, dead, removed = recursion.forward(
                semiring, tables, first, columns, local, messages, choices, pair, recursion.ALL
            )
            if finished < columns:
                return group if dead else UNFIT, dead, finished
            total = leave(semiring, jobs, group, room, here, removed)
            if way_back == PATH:
                bits = recursion.random_bits(pair, (first + columns) * tables.phases)
                store(states, 0, last_state(semiring, jobs, group, room, bits))
                steps = jobs.a_column[OUT:]
                endings.trace(
                    tables, first, columns, kept, states, out, places[OUT * LANES :], steps
                )
                store(jobs.began, group * LANES, load(states, 0))
            elif way_back == BELIEFS:
                endings.last_marginals(semiring, shares, targets, total)
                leaving = _leaving_at(jobs, group)
                given = load(jobs.leaving, leaving)
                for at in range(0, min(targets, jobs.leaving.shape[1]) * LANES, LANES):
                    store(
                        shares,
                        at,
                        where(given < 0, load(shares, at), load(jobs.leaving, leaving + at)),
                    )
                at = endings.backward(
                    semiring, tables, first, columns, local, messages, here, shares, kept
                )
                _copy(shares, at, jobs.began, group * sources * LANES, sources)
                _deliver(tables.first_symbol, columns, kept, places, jobs.a_column, out)
            else:
                endings.last_marginals(semiring, shares, targets, total)
                _redraw(semiring, tables, jobs, group, room, here, out)
        return DONE, 0, 0

    return Kernel(stretches)
