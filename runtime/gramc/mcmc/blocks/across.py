"""What a block needs to know of a grammar that runs across it, and on beyond it."""

from functools import lru_cache

import numpy as np

from gramc.backend.arrays import Array
from gramc.exact.trellis import matches
from gramc.graph.cells import Clause, Grid
from gramc.graph.rules import BoundRule, line_energies
from gramc_compiler.ir.automaton import Automaton

LONGEST_MEMORY = 400
MOST_WINDOWS = 2**12  # entries, of each such table
MOST_DOUBTS = 5_000  # sets of states tried, before a grammar is taken to have no bound on memory


def _follow(automaton: Automaton, states: Array, letters: Array) -> tuple[Array, Array]:
    """Every arc from each state with its letter: the state's place in the list, and the arc."""
    slots = automaton.source.astype(np.int64) * automaton.symbols + automaton.symbol
    return matches(slots, states.astype(np.int64) * automaton.symbols + letters)


def _doubts_after(automaton: Automaton, states: tuple[int, ...]) -> dict[int, tuple[int, ...]]:
    """For each letter that leaves more than one state possible, those states."""
    arcs = matches(automaton.source, np.array(states, np.int32))[1]
    reached: dict[int, set[int]] = {}
    for letter, target in zip(
        automaton.symbol[arcs].tolist(), automaton.target[arcs].tolist(), strict=True
    ):
        reached.setdefault(letter, set()).add(target)
    return {letter: tuple(sorted(found)) for letter, found in reached.items() if len(found) > 1}


@lru_cache(maxsize=64)
def memory(automaton: Automaton) -> int | None:
    """How many letters always decide the state, whatever came before. None if no number does."""
    doubts, tried = {tuple(range(automaton.states))} if automaton.states > 1 else set(), 0
    for letters in range(LONGEST_MEMORY):
        if not doubts:
            return letters
        after = {found for states in doubts for found in _doubts_after(automaton, states).values()}
        tried += len(doubts)
        if after == doubts or tried > MOST_DOUBTS:
            break
        doubts = after
    return None


def deciding_letters(automaton: Automaton) -> Array:
    """Flags for the letters that decide the state by themselves."""
    doubtful = list(_doubts_after(automaton, tuple(range(automaton.states))))
    return ~np.isin(np.arange(automaton.symbols), doubtful)


def paths(automaton: Automaton, words: Array, length: int) -> tuple[Array, Array, Array, Array]:
    """Each way to read one of some numbered words: its place among them, from, to, and cost."""
    place, first = np.divmod(np.arange(len(words) * automaton.states), automaton.states)
    state, cost = first, np.zeros(len(first))
    for letters in np.unravel_index(words, (automaton.symbols,) * length):
        kept, arcs = _follow(automaton, state, letters[place])
        place, first, state = place[kept], first[kept], automaton.target[arcs]
        cost = cost[kept] + automaton.cost[arcs]
    return place, first, state, cost


def _digits(grid: Grid, rule: BoundRule, length: int) -> list[int]:
    return [grid.fields[name].symbols for name in rule.fields] * length


def stretches(grid: Grid, rule: BoundRule, length: int) -> Array:
    """A table, with an axis for each cell, that forbids what occurs in no line."""
    automaton = rule.automaton
    table = np.full(automaton.symbols**length, np.inf)
    word, state = np.zeros(automaton.states, np.int64), np.arange(automaton.states)
    for _ in range(length):
        kept, arcs = matches(automaton.source, state)
        both = (word[kept] * automaton.symbols + automaton.symbol[arcs]) * automaton.states
        word, state = np.divmod(np.unique(both + automaton.target[arcs]), automaton.states)
    table[word] = 0
    return table.reshape(_digits(grid, rule, length))


def _clause(grid: Grid, rule: BoundRule, costs: Array, length: int, places: range) -> Clause:
    """A clause from the costs of all words of a length, which begin at `places` on each line."""
    axes = grid.fields[rule.fields[0]].axes
    cells = tuple(
        (name, dict.fromkeys(axes, 0) | {rule.axis: index})
        for index in range(length)
        for name in rule.fields
    )
    box = {axis: places if axis == rule.axis else range(grid.sizes[axis]) for axis in axes}
    table = costs.reshape(_digits(grid, rule, length) + [1] * len(box))
    return Clause(rule.name, cells, box, table)


def as_clause(grid: Grid, rule: BoundRule) -> Clause:
    """A rule along a short axis, as a table over its whole line."""
    length = grid.sizes[rule.axis]
    words = np.indices((rule.automaton.symbols,) * length, np.uint16).reshape(length, -1)
    costs = line_energies(rule.automaton, rule.axis in grid.periodic, words, 0)[0]
    return _clause(grid, rule, costs, length, range(1))


def as_windows(grid: Grid, rule: BoundRule) -> list[Clause]:
    """A rule with a short memory, as tables over the letters that it remembers. Else nothing."""
    automaton, size, known = rule.automaton, grid.sizes[rule.axis], memory(rule.automaton)
    length, letters = known or 1, automaton.symbols
    large = known is None or length >= size or letters ** (length + 1) > MOST_WINDOWS
    if large or not automaton.deterministic:
        return []
    word, first, state, cost = paths(automaton, np.arange(letters**length), length)
    steps = np.full((automaton.states, letters), np.inf)
    steps[automaton.source, automaton.symbol] = automaton.cost
    onward = np.full((letters**length, letters), np.inf)
    onward[word] = steps[state]
    if rule.axis in grid.periodic:
        return [_clause(grid, rule, onward, length + 1, range(size))]
    opening, closing = np.full((2, letters**length), np.inf)
    np.minimum.at(opening, word, automaton.start[first] + cost)
    closing[word] = automaton.end[state]
    return [
        _clause(grid, rule, opening, length, range(1)),
        _clause(grid, rule, onward, length + 1, range(size - length)),
        _clause(grid, rule, closing, length, range(size - length, size - length + 1)),
    ]
