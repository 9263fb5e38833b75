"""Propagation and backtracking over a network of constraints."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np

from gramc.blocks.network import WORD, Network
from gramc.kernels import Kernel
from gramc.problem import Array
from gramc.simd.random import subkey
from gramc.simd.vector import JIT_OPTIONS, inlined

FOUND, EXHAUSTED, GAVE_UP = range(3)
PREFERRED, WEIGHTED, FIXED, RANDOM = range(4)  # the orders in which values are tried
CONSISTENT = -1
PATIENCE = 16  # failures without progress before the search first leaps back
ONE = np.uint64(1)
signed: Any = np.intp
unsigned: Any = np.uintp  # an index that needs no test for a negative value

# Called from several places, so inlining it would only slow the compiler.
subroutine: Callable[[Any], Any] = numba.njit(no_cpython_wrapper=True, **JIT_OPTIONS)


class Work(NamedTuple):
    domains: Array
    trail_at: Array  # the words that have changed, and what they held
    trail_was: Array
    queue: Array  # of constraints to revise; a ring, with one place to spare
    queued: Array
    support: Array  # [place in a scope, word]
    stack: Array  # [decision, (place in the order, value, length of the trail)]
    counts: Array  # the trail's length, the queue's head and tail, and the last broken constraint


class Plan(NamedTuple):
    order: Array  # of the cells
    values: int  # one of the orders of values
    preference: Array  # [cell, symbol], or no rows
    decisions: int  # before giving up
    listing: bool  # whether to go on, and find every solution


@subroutine
def _narrow(
    net: Network, work: Work, variable: int, word: int, kept: np.uint64, cause: int
) -> None:
    counts = work.counts
    if work.domains[word] & ~kept:
        work.trail_at[counts[0]], work.trail_was[counts[0]] = word, work.domains[word]
        counts[0] += 1
        work.domains[word] &= kept
        for watcher in net.watchers[net.first_watcher[variable] : net.first_watcher[variable + 1]]:
            if watcher == cause:
                cause = -1  # a constraint that has the variable twice must look again
            elif not work.queued[watcher]:
                work.queued[watcher], work.queue[counts[2]] = True, watcher
                counts[2] = counts[2] + 1 if counts[2] + 1 < len(work.queue) else 0


@inlined
def _revise(net: Network, work: Work, constraint: int) -> bool:
    """Removes the values that are in no possible tuple. False if there is none."""
    scope = net.scopes[net.first_scope[constraint] : net.first_scope[constraint + 1]]
    arity, kind, words = len(scope), net.kind[constraint], work.support.shape[1]
    for place in range(arity):
        for word in range(words):
            work.support[place, word] = 0
    mask, possible = net.first_mask[constraint], False
    for at in range(net.first_tuple[kind], net.first_tuple[kind + 1], arity):
        holds = np.uint64(net.masks[unsigned(mask)])
        for place in range(arity):
            value = net.tuples[unsigned(at + place)]
            word = unsigned(net.first_word[np.uint32(scope[place])] + value // WORD)
            holds &= work.domains[word] >> np.uint64(value % WORD)
        for place in range(arity):
            value = net.tuples[unsigned(at + place)]
            work.support[place, unsigned(value // WORD)] |= holds << np.uint64(value % WORD)
        mask, possible = mask + 1, possible or holds != 0
    if possible:
        for place in range(arity):
            variable = signed(scope[place])
            first = net.first_word[variable]
            for word in range(first, net.first_word[variable + 1]):
                if work.domains[word] & ~work.support[place, word - first]:
                    _narrow(
                        net, work, variable, word, work.support[place, word - first], constraint
                    )
    return possible


@subroutine
def _propagate(net: Network, work: Work) -> bool:
    counts, consistent = work.counts, True
    while counts[1] != counts[2]:
        constraint = signed(work.queue[counts[1]])
        counts[1] = counts[1] + 1 if counts[1] + 1 < len(work.queue) else 0
        work.queued[constraint] = False
        if consistent and not _revise(net, work, constraint):
            consistent, counts[3] = False, constraint
    return consistent


@subroutine
def _restrict(net: Network, work: Work, cell: int, value: int, to_it: bool) -> bool:
    """Gives a cell a value, or takes the value away. False if that leads to a contradiction."""
    first, left = net.first_word[cell], np.uint64(0)
    for word in range(first, net.first_word[cell + 1]):
        bit = ONE << np.uint64(value % WORD) if word - first == value // WORD else np.uint64(0)
        _narrow(net, work, cell, word, bit if to_it else ~bit, signed(-1))
        left |= work.domains[word]
    return bool(_propagate(net, work)) and left != 0


@inlined
def _undo(work: Work, length: int) -> None:
    for at in range(work.counts[0] - 1, length - 1, -1):
        work.domains[work.trail_at[at]] = work.trail_was[at]
    work.counts[0] = length


@subroutine
def _choose(
    net: Network, work: Work, plan: Plan, cell: int, values: int, key: np.uint64
) -> tuple[int, int]:
    """The first of a cell's values in an order, and how many it has."""
    best, least, count, first = 0, math.inf, 0, net.first_word[cell]
    for word in range(first, net.first_word[cell + 1]):
        left, value = work.domains[word], (word - first) * WORD
        while left:
            if left & ONE:
                rank = (np.int64(subkey(key, value) >> np.uint64(12)) + 0.5) * 2.0**-52
                if values == PREFERRED:
                    rank = plan.preference[cell, value] + 0.0
                elif values == WEIGHTED:
                    rank = plan.preference[cell, value] + math.log(-math.log(rank))
                elif values == FIXED:
                    # Up or down the alphabet, after some of its first symbols have changed places.
                    rank = (value ^ np.int64(key) // 2) * (1.0 - np.int64(key) % 2 * 2)
                if rank < least or not count:
                    best, least = value, rank
                count += 1
            left, value = left >> ONE, value + 1
    return best, count


@inlined
def _search(
    net: Network, work: Work, plan: Plan, chain: int, key: np.uint64, out: Array
) -> tuple[int, int]:
    """Fills rows of `out` with solutions. Returns how it ended, and how many it found.

    Where it makes no headway, it leaps back further and further, and tries values at random until
    it has passed the place. What it has refuted stays refuted, so running out is still a proof.
    """
    order, stack = plan.order, work.stack
    depth = place = found = decisions = stalled = turns = 0
    furthest, leap, patience = -1, 4, PATIENCE
    while True:
        count = 1
        while count == 1 and place < len(order):
            values, turns = plan.values, turns + 1
            if place <= furthest and leap > 4:
                values = WEIGHTED if values == PREFERRED and leap < len(order) else RANDOM
            own = np.uint64(chain) if values == FIXED else subkey(key, turns)
            value, count = _choose(net, work, plan, signed(order[place]), values, own)
            out[found, order[place]] = value
            place += count == 1
        consistent = False
        if count == 1:
            found += 1
            if found == len(out):
                return FOUND, found
            for cell in range(out.shape[1]):
                out[found, cell] = out[found - 1, cell]
        else:
            if place > furthest:
                furthest, stalled, leap, patience = place, 0, 4, PATIENCE
            stack[depth, 0], stack[depth, 1], stack[depth, 2] = place, value, work.counts[0]
            depth, decisions = depth + 1, decisions + 1
            consistent = _restrict(net, work, signed(order[place]), value, np.bool_(True))
        while not consistent:
            stalled += 1
            if not depth or decisions > plan.decisions:
                return GAVE_UP if depth else EXHAUSTED, found
            leaping = stalled > patience and not plan.listing
            depth = max(0, depth - leap) if leaping else depth - 1
            place, value = stack[depth, 0], stack[depth, 1]
            _undo(work, stack[depth, 2])
            if leaping:
                stalled, leap, consistent = 0, min(leap + leap // 2, len(order) + 5), True
                patience += patience // 4 if not depth else 0
            else:
                consistent = _restrict(net, work, signed(order[place]), value, np.bool_(False))


@Kernel
def solve(
    net: Network,
    work: Work,
    plan: Plan,
    key: np.uint64,
    chains: Array,
    given: Array,
    out: Array,
    ends: Array,
) -> int:
    """Propagates what is queued, for good, and then searches once for each chain.

    `given` is [any number, cell], with −1 where free. `out` is [chain, solution, cell], and `ends`
    gets what `_search` returns. Returns a constraint that cannot hold, or else CONSISTENT.
    """
    if not _propagate(net, work):
        return int(work.counts[3])
    work.counts[0] = 0
    for chain in chains:
        consistent = True
        for cell in range(given.shape[1]):
            value = signed(given[chain % len(given), cell])
            if consistent and value >= 0:
                consistent = _restrict(net, work, cell, value, np.bool_(True))
        ends[chain, 0], ends[chain, 1] = EXHAUSTED, 0
        if consistent:
            own = subkey(key, chain)
            ends[chain, 0], ends[chain, 1] = _search(net, work, plan, chain // 2, own, out[chain])
        _undo(work, 0)
    return CONSISTENT
