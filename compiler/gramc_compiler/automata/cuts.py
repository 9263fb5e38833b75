"""The automaton of a rule with `unless`, which is told with each symbol whether a cut follows.

An automaton over symbols goes in, and one over (symbol, cut) comes out.
"""

import numpy as np

from gramc_compiler.ir.automaton import Automaton


def with_cuts(automaton: Automaton) -> Automaton:
    """Reads the letters `2 * symbol + cut`. A cut ends a word and leads to a new, last state."""
    fresh = automaton.states
    opening = np.flatnonzero(np.isfinite(automaton.start[automaton.source]))
    arcs = np.concatenate([np.arange(len(automaton.cost)), opening])
    source = np.concatenate([automaton.source, np.full(len(opening), fresh, np.int32)])
    target, symbol, cost = automaton.target[arcs], automaton.symbol[arcs], automaton.cost[arcs]
    cost[len(automaton.cost) :] += automaton.start[automaton.source[opening]]

    closing = np.isfinite(automaton.end[target])
    source = np.concatenate([source, source[closing]])
    letter = np.concatenate([2 * symbol, 2 * symbol[closing] + 1])
    cost = np.concatenate([cost, (cost + automaton.end[target])[closing]])
    target = np.concatenate([target, np.full(np.count_nonzero(closing), fresh, np.int32)])
    order = np.lexsort((letter, source))
    return Automaton(
        2 * automaton.symbols,
        source[order],
        target[order],
        letter[order],
        cost[order],
        start=np.append(automaton.start, np.inf),
        end=np.append(automaton.end, 0.0),
    )
