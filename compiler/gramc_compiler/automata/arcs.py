"""An `Automaton` taken as a graph.

An automaton goes in. Out come a part of it, its cycles, or a shortest word to each state.
"""

import numpy as np
from numpy.typing import NDArray

from gramc_compiler.automata import graph
from gramc_compiler.ir.automaton import Automaton


def successors(automaton: Automaton) -> graph.Successors:
    return graph.successors(automaton.states, automaton.source, automaton.target)


def components(automaton: Automaton) -> NDArray[np.intp]:
    return np.array(graph.components(successors(automaton)), np.intp)


def restrict(
    automaton: Automaton, states: NDArray[np.bool_], arcs: NDArray[np.bool_] | bool = True
) -> Automaton:
    """The chosen states, in their order, with those of the chosen arcs that join them."""
    kept = states[automaton.source] & states[automaton.target] & arcs
    number = np.cumsum(states, dtype=np.int32) - 1
    return Automaton(
        symbols=automaton.symbols,
        source=number[automaton.source[kept]],
        target=number[automaton.target[kept]],
        symbol=automaton.symbol[kept],
        cost=automaton.cost[kept],
        start=automaton.start[states],
        end=automaton.end[states],
    )


def closed_paths(automaton: Automaton) -> Automaton:
    """The arcs that lie on a cycle, with nothing to pay for starting or stopping."""
    component = components(automaton)
    on_cycle = component[automaton.source] == component[automaton.target]
    kept = np.bincount(automaton.source[on_cycle], minlength=automaton.states) > 0
    part = restrict(automaton, kept, on_cycle)
    part.start[:] = part.end[:] = 0
    return part


def first_words(automaton: Automaton, longest: int) -> dict[int, tuple[int, ...]]:
    """A shortest word that reaches each state, for states with one of at most `longest` symbols."""
    offsets = np.searchsorted(automaton.source, np.arange(automaton.states + 1)).tolist()
    symbol, target = automaton.symbol.tolist(), automaton.target.tolist()
    queue: list[int] = np.flatnonzero(np.isfinite(automaton.start)).tolist()
    words: dict[int, tuple[int, ...]] = dict.fromkeys(queue, ())
    for state in queue:
        if len(words[state]) == longest:
            break
        for arc in range(offsets[state], offsets[state + 1]):
            if target[arc] not in words:
                words[target[arc]] = (*words[state], symbol[arc])
                queue.append(target[arc])
    return words
