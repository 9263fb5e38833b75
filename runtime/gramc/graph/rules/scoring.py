"""Runs automata over lines: a rule and given fields go in, and their energy comes out."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.jit import inlined
from gramc.backend.kernels import Kernel
from gramc.backend.memory import require_memory
from gramc.graph.problem import Fields, Problem
from gramc.graph.rules.binding import cuts, rule_automaton
from gramc.graph.rules.windows import broken_windows
from gramc_compiler.ir.automaton import Automaton
from gramc_compiler.ir.program import LineRule

LEAP = 4  # each lookup waits for the one before, so several letters are read in one
MOST_LEAPS = 2**14


class Borders(NamedTuple):
    """How a line may begin and end."""

    ring: bool  # if so, a path must end where it began
    origins: Array  # the states in which it may begin
    start: Array
    end: Array


class Moves(NamedTuple):
    """A deterministic automaton's moves on `span` letters, by `state * readings + reading`."""

    span: int  # letters
    readings: int
    target: Array  # times `readings`; or −1
    cost: Array


class ArcIndex(NamedTuple):
    letters: int
    first: Array  # by `state * letters + letter`
    target: Array
    cost: Array


def _leaps(single: Moves) -> Moves:
    """Moves on twice `LEAP` letters, or on `LEAP`; or none, if both tables would be large."""
    _, letters, target, cost = single
    fitting = (n for n in (2 * LEAP, LEAP) if len(target) * letters ** (n - 1) <= MOST_LEAPS)
    if not (span := next(fitting, 0)):
        return Moves(0, 0, target[:0], cost[:0])
    for _ in range(span - 1):
        slots = np.maximum(target, 0)[:, None] + np.arange(letters)
        target = np.where(target[:, None] < 0, -1, single.target[slots]).ravel()
        cost = (cost[:, None] + single.cost[slots]).ravel()
    return Moves(
        span, letters**span, np.where(target < 0, -1, target * letters ** (span - 1)), cost
    )


@lru_cache(maxsize=16)
def _tables(automaton: Automaton) -> tuple[Moves, Moves] | ArcIndex:
    letters, slots = automaton.symbols, automaton.states * automaton.symbols
    require_memory(32 * slots, "the table of a grammar's arcs")
    slot = automaton.source.astype(np.int64) * letters + automaton.symbol
    if not automaton.deterministic:
        first = np.searchsorted(slot, np.arange(slots + 1))
        return ArcIndex(letters, first, np.array(automaton.target), np.array(automaton.cost))
    single = Moves(1, letters, np.full(slots, -1), np.zeros(slots))
    single.target[slot], single.cost[slot] = automaton.target * np.int64(letters), automaton.cost
    return single, _leaps(single)


@inlined
def _reading(words: Array, place: tuple[np.uintp, int, np.uintp], letters: int) -> int:
    """`LEAP` letters from a place on, as the digits of one number."""
    (outer, at, inner), reading = place, 0
    for n in range(LEAP):
        reading = reading * letters + words[outer, np.uintp(at + n), inner]
    return reading


@Kernel
def _follow_one_path(
    moves: tuple[Moves, Moves], borders: Borders, words: Array, energy: Array, stopped: Array
) -> None:
    """Runs a deterministic automaton over words that lie along the middle axis."""
    (single, leaps), (_, length, inners) = moves, words.shape
    for line in range(len(energy)):
        outer, inner = np.uintp(line) // np.uintp(inners), np.uintp(line) % np.uintp(inners)
        tried, state, first_lap = 0, 0, True
        while tried < len(borders.origins):
            began = borders.origins[tried] if first_lap else state
            at, slot, paid = 0, began * leaps.readings, 0.0
            while leaps.readings and at + leaps.span <= length:
                reading = _reading(words, (outer, at, inner), single.readings)
                if leaps.span > LEAP:
                    later = _reading(words, (outer, at + LEAP, inner), single.readings)
                    reading = reading * single.readings**LEAP + later
                taken = np.uintp(slot + reading)
                if leaps.target[taken] < 0:
                    break
                at, slot, paid = at + leaps.span, leaps.target[taken], paid + leaps.cost[taken]
            slot = (slot // leaps.readings if at else began) * single.readings
            while at < length:
                taken = np.uintp(slot + words[outer, np.uintp(at), inner])
                if single.target[taken] < 0:
                    break
                at, slot, paid = at + 1, single.target[taken], paid + single.cost[taken]
            state = slot // single.readings
            if at > stopped[line] if first_lap else at < length:
                stopped[line] = at
            if at == length and (state == began or not borders.ring):
                paid += 0.0 if borders.ring else borders.start[began] + borders.end[state]
                if paid < math.inf:
                    energy[line] = paid  # a word has just one path
                    break
            # A ring's path can begin only where some path ends, so go round again from there.
            first_lap = not (first_lap and borders.ring and at == length)
            tried += first_lap


@inlined
def _read(arcs: ArcIndex, word: Array, states: Array, costs: Array, count: int) -> tuple[int, int]:
    """Moves the `count` states in `states[0]`, with their `costs[0]`, along a word.

    Returns how many states are left, and how many letters had been read when none was.
    `costs[1]` can hold a cost for each state, and is infinite before and after.
    """
    at = 0
    while at < len(word) and count:
        reached = 0
        for number in range(count):
            slot = states[0, number] * arcs.letters + word[at]
            for arc in range(arcs.first[slot], arcs.first[slot + 1]):
                target, paid = arcs.target[arc], costs[0, number] + arcs.cost[arc]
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
def _follow_all_paths(
    arcs: ArcIndex,
    borders: Borders,
    words: Array,
    energy: Array,
    stopped: Array,
    workspace: tuple[Array, Array],
) -> None:
    """The same for an automaton that is not deterministic."""
    (states, costs), (ring, origins, start, end), inners = workspace, borders, words.shape[2]
    for line in range(len(energy)):
        tried, ends = -1, 0  # first all the origins; on a ring, then each state where that ended
        while tried < ends:
            count = len(origins) if tried < 0 else 1
            for number in range(count):
                state = states[0, number] = origins[number] if tried < 0 else states[2, tried]
                costs[0, number] = 0 if ring else start[state]
            count, at = _read(arcs, words[line // inners, :, line % inners], states, costs, count)
            for number in range(count):
                state, paid = states[0, number], costs[0, number]
                if not ring:
                    energy[line] = min(energy[line], paid + end[state])
                elif tried < 0:
                    states[2, number], ends = state, count
                elif state == states[2, tried]:
                    energy[line] = min(energy[line], paid)
            if tried < 0 or not count:
                stopped[line] = at - 1
            tried += 1


def line_energies(
    automaton: Automaton, ring: bool, letters: Array, dimension: int
) -> tuple[Array, Array]:
    """The cost of each line along a dimension, and where on it an infinite one went wrong."""
    before, after = letters.shape[:dimension], letters.shape[dimension + 1 :]
    length, lines = letters.shape[dimension], math.prod(before + after)
    words = np.require(letters, np.uint8 if automaton.symbols <= 256 else np.uint16, ["C", "W"])
    words = words.reshape(math.prod(before), length, math.prod(after))
    energy, stopped = np.full(lines, np.inf), np.zeros(lines, np.int64)
    origins = np.flatnonzero(np.isfinite(automaton.start) | ring)
    borders = Borders(ring, origins, np.array(automaton.start), np.array(automaton.end))
    if isinstance(tables := _tables(automaton), ArcIndex):
        workspace = (
            np.zeros((3, automaton.states), np.int64),
            np.full((2, automaton.states), np.inf),
        )
        _follow_all_paths(tables, borders, words, energy, stopped, workspace)
    else:
        _follow_one_path(tables, borders, words, energy, stopped)
    return energy.reshape(before + after), stopped.clip(0, length - 1).reshape(before + after)


def rule_energy(problem: Problem, rule: LineRule, fields: Fields) -> tuple[Array, str | None]:
    """A rule's energy, over the leading axes of the fields, and where it is first broken."""
    axes = problem.program.fields[rule.field].axes
    letters = fields[rule.field] if rule.field in fields else problem.known[rule.field]
    if rule.unless:
        letters = 2 * letters.astype(np.uint16) + cuts(problem, rule, fields)
    leading, along = letters.ndim - len(axes), axes.index(rule.axis)
    ring = rule.axis in problem.program.periodic
    energy, stopped = line_energies(rule_automaton(problem, rule), ring, letters, leading + along)
    if rule.long_windows:
        broken = broken_windows(problem, rule, letters, leading + along)
        first = broken.any(axis=-1) & (np.isfinite(energy) | (broken.argmax(axis=-1) < stopped))
        energy, stopped = (
            np.where(first, np.inf, energy),
            np.where(first, broken.argmax(-1), stopped),
        )
    total = energy.sum(tuple(range(leading, energy.ndim)))
    if np.isfinite(total).all():
        return np.asarray(total), None
    line = np.unravel_index(np.argmax(np.isinf(energy)), energy.shape)
    site = [*line[leading : leading + along], stopped[line], *line[leading + along :]]
    return np.asarray(total), "at " + ", ".join(
        f"{a} = {n}" for a, n in zip(axes, site, strict=True)
    )
