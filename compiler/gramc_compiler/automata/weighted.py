"""The automaton of a grammar with weights. It stays nondeterministic, as some such must.

An `Nfa` with costs goes in, and a trim `Automaton` with no empty moves comes out.
"""

import math

import numpy as np
from numpy.typing import NDArray

from gramc_compiler.automata import graph
from gramc_compiler.automata.arcs import restrict
from gramc_compiler.automata.budget import Budget
from gramc_compiler.automata.dfa import NO_ARC, Dfa
from gramc_compiler.automata.minimise import refine, representatives
from gramc_compiler.automata.nfa import FINAL, START, Nfa
from gramc_compiler.automata.terms import SymbolSet
from gramc_compiler.ir.automaton import Automaton
from gramc_compiler.limits import STATES

STEPS_AN_ARC = 8
STEPS_A_MOVE = 4


def derivations(nfa: Nfa, allowed: Dfa, *, is_source: bool) -> tuple[Automaton, set[int]]:
    """A trim automaton with a path for each derivation of a word that `allowed` accepts.

    With it come the states from which a derivation can finish in more than one way.
    """
    budget = Budget(nfa.span)
    rows = allowed.table.tolist()
    keys = [(START, 0)] if allowed.states else []
    numbers = dict.fromkeys(keys, 0)
    ahead: dict[int, tuple[list[tuple[SymbolSet, float, int]], list[float]]] = {}
    arcs: list[tuple[int, int, int, float]] = []
    end: list[float] = []
    endings: list[int] = []
    for state, (node, guard) in enumerate(keys):
        if node not in ahead:
            ahead[node] = _after_empty_moves(nfa, node, budget)
        steps, stops = ahead[node]
        # A source stops straight after a symbol, before it enters another alternative.
        stops = ([0.0] if is_source else stops) if allowed.accepting[guard] else []
        end.append(stops[0] if stops else math.inf)
        endings.append(len(stops))
        for symbols, cost, after in steps:
            budget.spend(STEPS_AN_ARC * len(symbols))
            for symbol in sorted(symbols):
                key = (after, rows[guard][symbol])
                if key[1] != NO_ARC:
                    if key not in numbers:
                        numbers[key] = len(keys)
                        keys.append(key)
                    arcs.append((state, symbol, numbers[key], cost))
        STATES.check(len(keys), nfa.span)
    table = np.array(sorted(arcs), np.float64).reshape(-1, 4)
    source, symbol_column, target = np.ascontiguousarray(table[:, :3].T, np.int32)
    start = np.where(np.arange(len(keys)) == 0, 0.0, np.inf)
    whole = Automaton(
        allowed.symbols, source, target, symbol_column, table[:, 3] + 0.0, start, np.array(end)
    )
    useful = _leads_to_an_end(whole)
    forked = np.array(endings)[useful] > 1
    return restrict(whole, useful), set(np.flatnonzero(forked).tolist())


def merge_alike(automaton: Automaton) -> Automaton:
    """Merge the states of an unambiguous automaton whose futures match, arc for arc."""
    source, symbol = automaton.source, automaton.symbol
    place = source.astype(np.int64) * automaton.symbols + symbol
    rank = np.arange(len(place)) - np.searchsorted(place, place)  # among arcs that share a symbol
    kinds = np.column_stack([symbol, rank, automaton.cost])
    label = np.unique(kinds, axis=0, return_inverse=True)[1].ravel()
    colour = np.unique(automaton.end, return_inverse=True)[1]
    kept, number = representatives(refine(source, label, automaton.target, colour))
    arcs = np.isin(source, kept)
    return Automaton(
        symbols=automaton.symbols,
        source=number[source[arcs]],
        target=number[automaton.target[arcs]],
        symbol=symbol[arcs],
        cost=automaton.cost[arcs],
        start=automaton.start[kept],
        end=automaton.end[kept],
    )


def _after_empty_moves(
    nfa: Nfa, node: int, budget: Budget
) -> tuple[list[tuple[SymbolSet, float, int]], list[float]]:
    """The arcs and the endings that empty moves lead to; twice, if they do so in several ways."""
    steps, stops = [], []
    visits: dict[int, int] = {}
    queue = [(0.0, node)]
    for paid, here in queue:
        visits[here] = visits.get(here, 0) + 1
        if visits[here] <= 2:
            steps += [(symbols, paid, after) for symbols, after in nfa.arcs[here]]
            queue += [(paid + cost, after) for cost, after in nfa.moves[here]]
            if here == FINAL:
                stops.append(paid)
    budget.spend(STEPS_A_MOVE * len(queue))
    return steps, stops


def _leads_to_an_end(automaton: Automaton) -> NDArray[np.bool_]:
    backward = graph.successors(automaton.states, automaton.target, automaton.source)
    useful = np.zeros(automaton.states, bool)
    useful[list(graph.search(backward, np.flatnonzero(np.isfinite(automaton.end)).tolist()))] = True
    return useful
