"""Greedy rounding to legal fields, where the hard rules are just one small grammar a field.

A `Grid` and costs for each site go in, and legal cells that follow the costs come out.

Such lines need no search: a pass one way finds the states from which each can be finished, and a
walk the other way keeps to those.
"""

from functools import reduce

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.memory import require_memory
from gramc.graph.cells import FieldCells, Grid
from gramc.graph.rules import BoundRule
from gramc_compiler.ir.automaton import Automaton

MOST_STATES = 64  # so that a set of them is one word
LONG, MANY = 2**12, 64  # places; lines. A few long lines are quicker searched
COSTS_AT_ONCE = 2**23


def _as_set(flags: Array) -> Array:
    """A word with a bit for each state, from flags [..., state]."""
    return np.asarray((flags * (1 << np.arange(flags.shape[-1], dtype=np.uint64))).sum(axis=-1))


def _by_bytes(moves: Array) -> Array:
    """[byte, its value, symbol]: where part of a set leads, from flags [from, symbol, to]."""
    tables = np.zeros((-(-len(moves) // 8), 256, moves.shape[1]), np.uint64)
    for state, targets in enumerate(_as_set(moves)):
        tables[state // 8, np.arange(256) >> state % 8 & 1 == 1] |= targets
    return tables


def _after(tables: Array, sets: Array) -> Array:
    """[..., symbol]: where each symbol leads from some sets of states."""
    parts = (table.take(np.uint8(sets >> 8 * n), axis=0) for n, table in enumerate(tables))
    return np.asarray(reduce(np.bitwise_or, parts))


def _walks(automaton: Automaton, costs: Array, backward: bool) -> Array | None:
    """[place, chain, line]: the cheapest symbol in turn, by costs [place, chain, line, symbol]."""
    start, end = (_as_set(border < np.inf) for border in (automaton.start, automaton.end))
    moves = np.zeros((automaton.states, automaton.symbols, automaton.states), bool)
    arcs = automaton.source, automaton.symbol, automaton.target
    np.logical_or.at(moves, arcs, automaton.cost < np.inf)
    if backward:
        moves, start, end, costs = moves.T, end, start, costs[::-1]
    onward, inward, allowed = _by_bytes(moves), _by_bytes(moves.T), costs[:, 0] < np.inf
    alive = np.full((len(costs) + 1, costs.shape[2]), end)
    for place in reversed(range(len(costs))):
        alive[place] = np.bitwise_or.reduce(_after(inward, alive[place + 1]) * allowed[place], -1)
    if not (alive[0] & start).all():
        return None
    words, here = np.empty(costs.shape[:-1], np.uint16), np.full(costs.shape[1:-1], start)
    firsts = automaton.symbols * np.arange(here.size).reshape(here.shape)
    for place in range(len(costs)):
        reached = _after(onward, here) & alive[place + 1, :, None]
        words[place] = np.where(reached, costs[place], np.inf).argmin(axis=-1)
        here = reached.take(firsts + words[place])
    return words[::-1] if backward else words


def _suits(grid: Grid, rule: BoundRule, chains: int) -> bool:
    length = grid.sizes[rule.axis]
    lines = chains * grid.fields[rule.fields[0]].size // length
    plain = len(rule.fields) == 1 and rule.axis not in grid.periodic
    return plain and 0 < rule.automaton.states <= MOST_STATES and (length <= LONG or lines >= MANY)


def _shaken(costs: Array, chains: Array, random: np.random.Generator) -> Array:
    """For each chain, costs whose least falls on a symbol in proportion to exp(−cost).

    Chain 0 gets the costs themselves.
    """
    noise = random.standard_exponential((len(chains), *costs.shape), np.float32)
    noise[chains == 0] = 1
    return np.asarray(np.log(noise + 1e-30) + costs)


def _chosen(
    field: FieldCells, rule: BoundRule | None, costs: Array, backward: bool
) -> Array | None:
    """[chain, *sites], by costs [chain, *sites, symbol]."""
    if rule is None:
        return costs.argmin(axis=-1) if (costs[0].min(axis=-1) < np.inf).all() else None
    along = 1 + field.axes.index(rule.axis)
    costs = np.moveaxis(costs, along, 0)
    words = _walks(rule.automaton, costs.reshape(*costs.shape[:2], -1, field.symbols), backward)
    return None if words is None else np.moveaxis(words.reshape(costs.shape[:-1]), 0, along)


def rounded(
    grid: Grid, preference: dict[str, Array], chains: int, random: np.random.Generator
) -> Array | None:
    """[chain, cell], as `legal_starts` describes them; or None if it takes a search to say."""
    hard = [rule for rule in grid.rules if rule.hard]
    rules = {rule.fields[0]: rule for rule in hard if _suits(grid, rule, chains)}
    if len(rules) < len(hard) or grid.untabulated or any(c.hard for c in grid.clauses):
        return None
    require_memory(2 * chains * grid.cells, "the legal fields")
    cells = np.empty((chains, grid.cells), grid.cell_type)
    for name, field in grid.fields.items():
        require_memory(24 * field.size * field.symbols, f"the costs of `{name}`")
        liked = np.fmin(preference.get(name, 0), 1e30).astype(np.float32)
        costs = np.where(np.moveaxis(field.costs, 0, -1) < np.inf, liked, np.float32(np.inf))
        costs = np.broadcast_to(costs, (*field.shape, field.symbols))
        # A walk leans to what it meets first, so pairs of chains go each way in turn.
        for backward in (False, True):
            own = np.flatnonzero(np.arange(chains) // 2 % 2 == backward)
            for these in np.array_split(own, 1 + len(own) * costs.size // COSTS_AT_ONCE):
                if len(these):
                    shaken = _shaken(costs, these, random)
                    if (found := _chosen(field, rules.get(name), shaken, backward)) is None:
                        return None
                    grid.part(cells, name)[these] = found
    return cells
