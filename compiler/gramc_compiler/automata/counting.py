"""Exact numbers of words. Each word has one path, so it is enough to count paths.

An automaton and a length go in, and a whole number comes out.
"""

from collections import Counter, defaultdict

import numpy as np

from gramc_compiler.automata.arcs import successors
from gramc_compiler.ir.automaton import Automaton


def count_words(automaton: Automaton, length: int) -> int:
    starts: list[int] = np.flatnonzero(np.isfinite(automaton.start)).tolist()
    can_end = np.isfinite(automaton.end)
    if automaton.states**3 * length.bit_length() < len(automaton.source) * length:
        matrix = np.zeros((automaton.states, automaton.states), np.int64)
        np.add.at(matrix, (automaton.source, automaton.target), 1)
        power = np.linalg.matrix_power(matrix.astype(object), length)
        return int(power[starts][:, can_end].sum())

    arcs = [list(Counter(targets).items()) for targets in successors(automaton)]
    paths = dict.fromkeys(starts, 1)
    for _ in range(length):
        longer: dict[int, int] = defaultdict(int)
        for state, count in paths.items():
            for target, parallel in arcs[state]:
                longer[target] += count * parallel
        paths = longer
        if not paths:
            break
    return sum(count for state, count in paths.items() if can_end[state])
