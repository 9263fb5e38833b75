"""Backtracking search that maintains arc consistency.

A network of constraints and a strategy go in. Solutions come out, or a proof that there are none.
"""

import math
from typing import NamedTuple

import numpy as np

from gramc.backend.jit import inlined, pasted, subroutine
from gramc.backend.kernels import Kernel
from gramc.backend.random import subkey
from gramc.backend.simd.pointers import Entries, as_entries, signed
from gramc.constraints.network import WORD, WORD_BITS, ConstraintNetwork
from gramc.exact.lines.redraws import chance_of

FOUND, EXHAUSTED, GAVE_UP = range(3)
PREFERRED, WEIGHTED, FIXED, RANDOM = range(4)  # the orders in which values are tried
CONSISTENT = -1
PATIENCE = 16  # failures without progress before the search first leaps back
DECISION = np.dtype([("place", np.int64), ("value", np.int64), ("trail", np.int64)])
TRAIL, HEAD, TAIL, BROKEN = range(4)  # the trail's length, the queue's ends, the last constraint
ONE = np.uint64(1)


class SearchWorkspace(NamedTuple):
    domains: Entries
    trail_at: Entries  # the words that have changed, and what they held
    trail_was: Entries
    queue: Entries  # of constraints to revise; a ring, with one place to spare
    queue_size: int
    queued: Entries
    support: Entries  # [place in a scope, word]
    words: int  # in the largest domain
    stack: Entries  # of `DECISION`
    counts: Entries  # by the four names above


class Strategy(NamedTuple):
    cells: int
    order: Entries  # of the cells
    values: int  # one of the orders of values
    preference: Entries  # [cell, symbol], where that order needs it
    symbols: int
    decisions: int  # before giving up
    solutions: int  # to find; more than one makes it a listing, which never leaps


class Searches(NamedTuple):
    """One search for each of some chains."""

    key: np.uint64
    searches: int
    chains: Entries  # their numbers
    given: Entries  # [row, cell], with −1 where free. The chains take the rows in turn
    rows: int
    out: Entries  # [chain, solution, cell]
    ends: Entries  # [chain, (how it ended, solutions found)]


@subroutine
def _narrow(
    net: ConstraintNetwork,
    work: SearchWorkspace,
    variable: int,
    word: int,
    kept: np.uint64,
    cause: int,
) -> None:
    counts = work.counts
    work.trail_at[counts[TRAIL]], work.trail_was[counts[TRAIL]] = word, work.domains[word]
    counts[TRAIL] += 1
    work.domains[word] &= kept
    for at in range(net.first_watcher[variable], net.first_watcher[variable + 1]):
        watcher = net.watchers[at]
        if watcher == cause:
            cause = -1  # a constraint that has the variable twice must look again
        elif not work.queued[watcher]:
            work.queued[watcher], work.queue[counts[TAIL]] = True, watcher
            counts[TAIL] = counts[TAIL] + 1 if counts[TAIL] + 1 < work.queue_size else 0


@pasted
def _revise(net: ConstraintNetwork, work: SearchWorkspace, constraint: int) -> bool:
    """Removes the values that are in no possible tuple. False if there is none."""
    scope, kind = net.scopes + net.first_scope[constraint], net.kind[constraint]
    arity = net.first_scope[constraint + 1] - net.first_scope[constraint]
    for at in range(arity * work.words):
        work.support[at] = 0
    masks, possible = net.masks + net.first_mask[constraint], np.uint64(0)
    for at in range(net.first_tuple[kind], net.first_tuple[kind + 1], arity):
        holds, values = np.uint64(masks[0]), net.tuples + at
        for place in range(arity):
            word = net.first_word[scope[place]] + (values[place] >> WORD_BITS)
            holds &= work.domains[word] >> np.uint64(values[place] & WORD - 1)
        for place in range(arity):
            word = place * work.words + (values[place] >> WORD_BITS)
            work.support[word] |= holds << np.uint64(values[place] & WORD - 1)
        masks, possible = masks + 1, possible | holds
    for place in range(arity if possible else 0):
        variable = signed(scope[place])
        support = work.support + (place * work.words - net.first_word[variable])
        for word in range(net.first_word[variable], net.first_word[variable + 1]):
            if work.domains[word] & ~support[word]:
                _narrow(net, work, variable, word, support[word], constraint)
    return bool(possible)


@subroutine
def _propagate(net: ConstraintNetwork, work: SearchWorkspace) -> bool:
    counts, consistent = work.counts, True
    while counts[HEAD] != counts[TAIL]:
        constraint = signed(work.queue[counts[HEAD]])
        counts[HEAD] = counts[HEAD] + 1 if counts[HEAD] + 1 < work.queue_size else 0
        work.queued[constraint] = False
        if consistent and not _revise(net, work, constraint):
            consistent, counts[BROKEN] = False, constraint
    return consistent


@subroutine
def _restrict(
    net: ConstraintNetwork, work: SearchWorkspace, cell: int, value: int, to_it: np.bool_
) -> bool:
    """Gives a cell a value, or takes the value away. False if that leads to a contradiction."""
    first, left = net.first_word[cell], np.uint64(0)
    for word in range(first, net.first_word[cell + 1]):
        bit = np.uint64(word - first == value >> WORD_BITS) << np.uint64(value & WORD - 1)
        kept = bit if to_it else ~bit
        if work.domains[word] & ~kept:
            _narrow(net, work, cell, word, kept, signed(-1))
        left |= work.domains[word]
    consistent: bool = _propagate(net, work)
    return consistent and bool(left)


@inlined
def _undo(work: SearchWorkspace, length: int) -> None:
    for at in range(work.counts[TRAIL] - 1, length - 1, -1):
        work.domains[work.trail_at[at]] = work.trail_was[at]
    work.counts[TRAIL] = length


@inlined
def _choose(
    net: ConstraintNetwork,
    work: SearchWorkspace,
    plan: Strategy,
    cell: int,
    values: int,
    key: np.uint64,
) -> tuple[int, int]:
    """The first of a cell's values in an order, and how many it has."""
    best, least, count, first = 0, math.inf, 0, net.first_word[cell]
    for word in range(first, net.first_word[cell + 1]):
        left, value = work.domains[word], (word - first) * WORD
        while left:
            if left & ONE:
                rank = chance_of(subkey(key, value))
                if values == PREFERRED:
                    rank = plan.preference[cell * plan.symbols + value] + 0.0
                elif values == WEIGHTED:
                    rank = plan.preference[cell * plan.symbols + value] + math.log(-math.log(rank))
                elif values == FIXED:
                    # Up or down the alphabet, after some of its first symbols have changed places.
                    rank = (value ^ np.int64(key) >> 1) * (1.0 - (np.int64(key) & 1) * 2)
                if rank < least or not count:
                    best, least = value, rank
                count += 1
            left, value = left >> ONE, value + 1
    return best, count


@pasted
def _search(
    net: ConstraintNetwork,
    work: SearchWorkspace,
    plan: Strategy,
    chain: int,
    key: np.uint64,
    out: Entries,
) -> tuple[int, int]:
    """Fills rows of `out` with solutions. Returns how it ended, and how many it found.

    Where it makes no headway, it leaps back further and further, and tries values at random until
    it has passed the place. What it has refuted stays refuted, so running out is still a proof.
    """
    order = plan.order
    depth = place = found = decisions = stalled = turns = 0
    furthest, leap, patience = -1, 4, PATIENCE
    while True:
        count = 1
        while count == 1 and place < plan.cells:
            values, turns = plan.values, turns + 1
            if place <= furthest and leap > 4:
                values = WEIGHTED if values == PREFERRED and leap < plan.cells else RANDOM
            own = np.uint64(chain) if values == FIXED else subkey(key, turns)
            value, count = _choose(net, work, plan, signed(order[place]), values, own)
            out[order[place]] = value
            place += count == 1
        consistent = False
        if count == 1:
            found += 1
            if found == plan.solutions:
                return FOUND, found
            for cell in range(plan.cells):
                out[plan.cells + cell] = out[cell]
            out = out + plan.cells
        else:
            if place > furthest:
                furthest, stalled, leap, patience = place, 0, 4, PATIENCE
            made = work.stack[depth]
            made.place, made.value, made.trail = place, value, work.counts[TRAIL]
            depth, decisions = depth + 1, decisions + 1
            consistent = _restrict(net, work, signed(order[place]), value, np.bool_(True))
        while not consistent:
            stalled += 1
            if not depth or decisions > plan.decisions:
                return GAVE_UP if depth else EXHAUSTED, found
            leaping = stalled > patience and plan.solutions == 1
            depth = max(0, depth - leap) if leaping else depth - 1
            made = work.stack[depth]
            place, value = made.place, made.value
            _undo(work, made.trail)
            if leaping:
                stalled, leap, consistent = 0, min(leap + leap // 2, plan.cells + 5), True
                patience += patience // 4 if not depth else 0
            else:
                consistent = _restrict(net, work, signed(order[place]), value, np.bool_(False))


@Kernel
def solve(arrays: tuple[ConstraintNetwork, SearchWorkspace, Strategy, Searches]) -> int:
    """Propagates what is queued, for good, and then searches once for each chain.

    Returns a constraint that cannot hold, or else CONSISTENT.
    """
    net, work, plan, batch = as_entries(arrays)
    if not _propagate(net, work):
        broken: int = work.counts[BROKEN]
        return broken
    root = work.counts[TRAIL]
    for number in range(batch.searches):
        chain, consistent = batch.chains[number], True
        for cell in range(plan.cells if batch.rows else 0):
            value = signed(batch.given[chain % batch.rows * plan.cells + cell])
            if consistent and value >= 0:
                consistent = _restrict(net, work, cell, value, np.bool_(True))
        end = batch.ends + 2 * chain
        end[0], end[1] = EXHAUSTED, 0
        if consistent:
            out = batch.out + chain * plan.solutions * plan.cells
            end[0], end[1] = _search(net, work, plan, chain >> 1, subkey(batch.key, chain), out)
        _undo(work, root)
    return CONSISTENT
