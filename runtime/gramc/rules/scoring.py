"""The energy of a line rule, for fields that are given."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gramc.kernels import Kernel
from gramc.memory import require_memory
from gramc.problem import Array, Fields, Problem
from gramc.rules.binding import cuts, rule_automaton
from gramc.simd.vector import inlined
from gramc_compiler.program import LineRule
from gramc_compiler.regular.automaton import Automaton

LEAP = 4  # each lookup waits for the one before, so several letters are read in one
MOST_LEAPS = 2**14


class Reader(NamedTuple):
    """An automaton, by slots: `state * letters + letter`."""

    letters: int
    first_arc: Array
    only_target: Array  # the first slot of its target, where a slot has just one arc; else −1
    only_cost: Array
    leap_target: Array  # the same for `LEAP` letters at once, or empty if that would be large
    leap_cost: Array
    target: Array
    cost: Array
    start: Array
    end: Array


def _leaps(letters: int, only_target: Array, only_cost: Array) -> tuple[Array, Array]:
    if len(only_target) * letters ** (LEAP - 1) > MOST_LEAPS:
        return only_target[:0], only_cost[:0]
    target, cost = only_target, only_cost
    for _ in range(LEAP - 1):
        slots = np.maximum(target, 0)[:, None] + np.arange(letters)
        target = np.where(target[:, None] < 0, -1, only_target[slots]).ravel()
        cost = (cost[:, None] + only_cost[slots]).ravel()
    return np.where(target < 0, -1, target * letters ** (LEAP - 1)), cost


@lru_cache(maxsize=16)
def _reader(automaton: Automaton) -> Reader:
    letters, slots = automaton.symbols, automaton.states * automaton.symbols
    require_memory(32 * slots, "the table of a grammar's arcs")
    slot = automaton.source.astype(np.int64) * letters + automaton.symbol
    counts = np.bincount(slot, minlength=slots)
    only_target, only_cost = np.full(slots, -1), np.zeros(slots)
    only_target[slot], only_cost[slot] = automaton.target.astype(np.int64) * letters, automaton.cost
    only_target[counts != 1] = -1
    first_arc = np.concatenate([[0], np.cumsum(counts)])
    arrays = automaton.target, automaton.cost, automaton.start, automaton.end
    leaps = _leaps(letters, only_target, only_cost)
    return Reader(letters, first_arc, only_target, only_cost, *leaps, *map(np.array, arrays))


@inlined
def _leap_along(
    target: Array, cost: Array, letters: int, word: Array, at: int, state: int
) -> tuple[int, int, float]:
    """As far as leaps have just one path. Returns the letters read, the state, and the cost."""
    words = 1
    for _ in range(LEAP):
        words *= letters
    first, paid = state * words, 0.0
    while at + LEAP <= len(word):
        read = 0
        for n in range(LEAP):
            read = read * letters + word[np.uintp(at + n)]
        taken = np.uintp(first + read)
        if target[taken] < 0:
            break
        first, paid, at = target[taken], paid + cost[taken], at + LEAP
    return at, first // words, paid


@inlined
def _read(reader: Reader, word: Array, states: Array, costs: Array, count: int) -> tuple[int, int]:
    """Moves the `count` states in `states[0]`, with their `costs[0]`, along a word.

    Returns how many states are left, and how many letters had been read when none was.
    `costs[1]` is room for a cost for each state, and is infinite before and after.
    """
    at: Any = np.intp(0)  # not a literal, for which the helpers would be compiled again
    while at < len(word) and count:
        if count == 1:
            state, paid = states[0, 0], 0.0
            if len(reader.leap_target):
                at, state, paid = _leap_along(
                    reader.leap_target, reader.leap_cost, reader.letters, word, at, state
                )
            slot, paid = state * reader.letters, paid + costs[0, 0]
            while at < len(word):
                taken = np.uintp(slot + word[np.uintp(at)])
                if reader.only_target[taken] < 0:
                    break
                slot, paid, at = reader.only_target[taken], paid + reader.only_cost[taken], at + 1
            states[0, 0], costs[0, 0] = slot // reader.letters, paid
            if at == len(word):
                break
        reached = 0
        for number in range(count):
            slot = states[0, number] * reader.letters + word[at]
            for arc in range(reader.first_arc[slot], reader.first_arc[slot + 1]):
                target, paid = reader.target[arc], costs[0, number] + reader.cost[arc]
                if paid < costs[1, target]:
                    if costs[1, target] == math.inf:
                        states[1, reached] = target
                        reached += 1
                    costs[1, target] = paid
        for number in range(reached):
            state = states[0, number] = states[1, number]
            costs[0, number], costs[1, state] = costs[1, state], math.inf
        count, at = reached, at + 1
    return count, at


@Kernel
def _score_lines(
    reader: Reader,
    ring: bool,
    origins: Array,
    words: Array,
    states: Array,
    costs: Array,
    energy: Array,
    stopped: Array,
) -> None:
    """The words run along the middle axis."""
    for outer in range(words.shape[0]):
        for inner in range(words.shape[2]):
            # A ring's path can begin only where some path ends, so read it again from those.
            least, tried, ends = math.inf, -1, 0
            while tried < ends:
                count = len(origins) if tried < 0 else 1
                for number in range(count):
                    state = states[0, number] = origins[number] if tried < 0 else states[2, tried]
                    costs[0, number] = 0 if ring else reader.start[state]
                count, at = _read(reader, words[outer, :, inner], states, costs, count)
                for number in range(count):
                    state = states[0, number]
                    if not ring:
                        least = min(least, costs[0, number] + reader.end[state])
                    elif tried < 0:
                        states[2, number], ends = state, count
                    elif state == states[2, tried]:
                        least = min(least, costs[0, number])
                if tried < 0 or not count:
                    stopped[outer, inner] = at - 1
                tried += 1
            energy[outer, inner] = least


def line_energies(
    automaton: Automaton, ring: bool, letters: Array, dimension: int
) -> tuple[Array, Array]:
    """The cost of each line along a dimension, and where on it an infinite one went wrong."""
    before, after = letters.shape[:dimension], letters.shape[dimension + 1 :]
    words = np.require(letters, np.uint8 if automaton.symbols <= 256 else np.uint16, ["C", "W"])
    words = words.reshape(math.prod(before), letters.shape[dimension], math.prod(after))
    energy = np.empty((len(words), words.shape[2]))
    stopped = np.empty(energy.shape, np.int64)
    origins = np.flatnonzero(np.isfinite(automaton.start) | ring)
    states, costs = (
        np.zeros((3, automaton.states), np.int64),
        np.full((2, automaton.states), np.inf),
    )
    _score_lines(_reader(automaton), ring, origins, words, states, costs, energy, stopped)
    return energy.reshape(before + after), np.maximum(stopped, 0).reshape(before + after)


def rule_energy(problem: Problem, rule: LineRule, fields: Fields) -> tuple[Array, str | None]:
    """A rule's energy, over the leading axes of the fields, and where it is first broken."""
    axes = problem.program.fields[rule.field].axes
    letters = fields[rule.field] if rule.field in fields else problem.known[rule.field]
    if rule.unless:
        letters = 2 * letters.astype(np.uint16) + cuts(problem, rule, fields)
    leading, along = letters.ndim - len(axes), axes.index(rule.axis)
    ring = rule.axis in problem.program.periodic
    energy, stopped = line_energies(rule_automaton(problem, rule), ring, letters, leading + along)
    total = energy.sum(tuple(range(leading, energy.ndim)))
    if np.isfinite(total).all():
        return np.asarray(total), None
    line = np.unravel_index(np.argmax(np.isinf(energy)), energy.shape)
    site = [*line[leading : leading + along], stopped[line], *line[leading + along :]]
    return np.asarray(total), "at " + ", ".join(
        f"{a} = {n}" for a, n in zip(axes, site, strict=True)
    )
