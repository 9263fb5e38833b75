"""The recurrent part of an automaton, and the maximum entropy chain on it (Miller, Theorem 1).

An automaton goes in, and one whose costs are -log of the chain's probabilities comes out.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from gramc_compiler.automata.arcs import components, restrict
from gramc_compiler.automata.perron import Perron, perron
from gramc_compiler.ir.automaton import Automaton

TIE = 1e-11  # between the logarithms of two eigenvalues


@dataclass(frozen=True)
class Core:
    """The strongly connected part with the largest eigenvalue; of several, the first reached."""

    states: NDArray[np.intp]  # as the whole automaton numbers them
    part: Automaton
    right: Perron

    def chain(self) -> Automaton:
        """Costs are -log of the arcs' probabilities, and of the stationary distribution."""
        part = self.part
        order = np.argsort(part.target, kind="stable")
        left = perron(part.states, part.target[order], part.source[order], -part.cost[order])
        log_share = left.log_vector + self.right.log_vector
        log_share -= log_share.max()
        return replace(
            part,
            cost=0.0 - self.right.log_chances,
            start=np.log(np.exp(log_share).sum()) - log_share,
            end=np.zeros(part.states),
        )


def find_core(automaton: Automaton) -> Core | None:
    """The automaton's `Core`, or None if it has no cycle."""
    component = components(automaton)
    inner = np.flatnonzero(component[automaton.source] == component[automaton.target])
    if not inner.size:
        return None
    inner = inner[np.argsort(component[automaton.source[inner]], kind="stable")]
    source, target = automaton.source[inner], automaton.target[inner]
    log_weight = -automaton.cost[inner]
    firsts = np.flatnonzero(np.diff(component[source], prepend=-1))
    lasts = np.append(firsts[1:], len(inner))

    # No eigenvalue passes the largest row sum, which spares solving most of many small parts.
    rows = np.flatnonzero(np.diff(source, prepend=-1))
    log_sums = np.logaddexp.reduceat(log_weight, rows)
    ceilings = np.maximum.reduceat(log_sums, np.searchsorted(rows, firsts))
    best, best_root = None, -math.inf
    for group in np.argsort(source[firsts]).tolist():
        if ceilings[group] > best_root + TIE:
            arcs = slice(firsts[group], lasts[group])
            states, local = np.unique(source[arcs], return_inverse=True)
            ends = np.searchsorted(states, target[arcs]).astype(np.int32)
            found = perron(len(states), local.astype(np.int32), ends, log_weight[arcs])
            if found.log_root > best_root + TIE:
                best, best_root = (states, found), found.log_root
    assert best is not None
    states, right = best
    part = restrict(automaton, component == component[states[0]])
    return Core(states.astype(np.intp), part, right)
