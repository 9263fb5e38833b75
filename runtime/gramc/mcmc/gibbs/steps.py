"""The parts of a sweep that are the same for every model."""

import math
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.jit import inlined
from gramc.backend.kernels import Kernel
from gramc.backend.simd.memory import load, store
from gramc.backend.simd.vector import Lanes, bits_of

_ONE = np.uint64(1)


@inlined
def copy_cells(
    state: Array, ghosts: Array, first: int, last: int, member: int, members: int
) -> None:
    """Refreshes the copies that stand beyond the ends of periodic axes."""
    for n in range(
        first + (last - first) * member // members, first + (last - first) * (member + 1) // members
    ):
        ghost, original = ghosts[np.uint64(n), 0], ghosts[np.uint64(n), 1]
        if ghosts[np.uint64(n), 2]:
            store(state, ghost, load(state, original))
        else:
            state[ghost] = state[original]


@inlined
def _share(ghosts: Array, first: int, last: int, member: int, members: int) -> int:
    """Where a member's share begins. No two members write one word."""
    start = first + (last - first) * member // members
    while first < start < last and ghosts[start, 0] == ghosts[start - 1, 0]:
        start += 1
    return start


@inlined
def copy_bits(
    state: Array, ghosts: Array, first: int, last: int, member: int, members: int
) -> None:
    """Refreshes bits. A row of `ghosts` is the word written, one read, a turn, a mask."""
    for n in range(
        _share(ghosts, first, last, member, members),
        _share(ghosts, first, last, member + 1, members),
    ):
        row = ghosts[np.uint64(n)]
        word, turn = state[row[1]], row[2] & np.uint64(63)
        turned = (word << turn) | (word >> (-turn & np.uint64(63)))
        state[row[0]] ^= (state[row[0]] ^ turned) & row[3]


@inlined
def keep_look(state: Array, look: Array, member: int, members: int) -> None:
    for n in range(len(look) * member // members, len(look) * (member + 1) // members):
        look[np.uint64(n)] = state[np.uint64(n)]


@Kernel
def copy_chains(
    old: Array, new: Array, places: Array, seats: Array, sources: Array, unit: int
) -> None:
    """Gives `seats` the cells of `sources`. An entry of [group, entry] holds 2^`unit` cells."""
    count, last = len(places), np.uint64((1 << unit) - 1)
    for n in range(len(seats)):
        into, at = new[seats[n] // count], places[seats[n] % count]
        out_of, there = old[sources[n] // count], places[sources[n] % count]
        for cell in range(len(at)):
            if unit:
                a, b = np.uint64(at[cell]), np.uint64(there[cell])
                word = np.uint64(into[a >> np.uint64(unit)])
                differs = (np.uint64(out_of[b >> np.uint64(unit)]) >> (b & last)) ^ (
                    word >> (a & last)
                )
                into[a >> np.uint64(unit)] = word ^ ((differs & _ONE) << (a & last))
            else:
                into[at[cell]] = out_of[there[cell]]


@inlined
def load_bits(state: Array, word: int, offset: int) -> Lanes:
    """512 bits, from `offset` bits past the start of a word."""
    first, shift = word + (offset >> 6), offset & 63
    return (load(state, first) >> shift) | ((load(state, first + 1) << 1) << (63 - shift))


@inlined
def any_bit(words: Lanes) -> Any:
    return bits_of(words != 0) != 0


@inlined
def set_thresholds(thresholds: Any, gaps: Array, first: int, count: int, beta: float) -> None:
    """For each gap, the bits of the probability of a 1, each bit spread over a word.

    All but the first gap's are given as their difference from the first's.
    """
    base = np.uint64(0)
    for gap in range(count):
        lesser = 1 / (1 + math.exp(abs(beta * gaps[first + gap])))
        bits = np.uint64(lesser * 2.0**63) << _ONE
        bits = base ^ (~bits if gaps[first + gap] < 0 else bits)
        base = base if gap else bits
        for level in range(64):
            bit = (bits >> np.uint64(63 - level)) & _ONE
            thresholds[level * count + gap] = np.uint64(0) - bit


@Kernel
def tabulate_thresholds(table: Array, gaps: Array, spans: Array, betas: Array) -> None:
    """Fills [beta, field, threshold]. A row of `spans` is a field's first gap and their count."""
    for heat in range(len(betas)):
        for field in range(len(spans)):
            set_thresholds(table[heat, field], gaps, spans[field, 0], spans[field, 1], betas[heat])
