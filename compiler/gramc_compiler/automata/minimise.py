"""Hopcroft's minimisation, which merges the states that no word tells apart.

A `Dfa` goes in, and the minimal one of the same words comes out.
"""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from gramc_compiler.automata.dfa import NO_ARC, Dfa, no_word

Blocks = NDArray[np.intp]

# A numpy round splits by one more symbol of look-ahead. Long chains would need one for each state.
NUMPY_ROUNDS = 32
KEY_ROOM = 2**62


def minimise(dfa: Dfa) -> Dfa:
    """The minimal automaton of the same words, with no state that leads to none."""
    whole = dfa.with_sink()
    block = equivalent_states(whole.table, whole.accepting.astype(np.intp))
    kept, number = representatives(block, without=int(block[-1]))
    if not kept.size:
        return no_word(dfa.symbols)
    return Dfa(number[whole.table[kept]], whole.accepting[kept])


def representatives(block: Blocks, without: int = -1) -> tuple[Blocks, NDArray[np.int32]]:
    """The first state of each block but one, in order, and each state's place among those."""
    names, first = np.unique(block, return_index=True)
    kept = np.sort(first[names != without])
    place = np.full(int(block.max(initial=0)) + 1, NO_ARC, np.int32)
    place[block[kept]] = np.arange(len(kept))
    return kept, place[block]


def equivalent_states(table: NDArray[np.int32], colour: Blocks) -> Blocks:
    """The coarsest split of the colours that a complete table respects."""
    block, count = _renumbered(colour)
    for _ in range(NUMPY_ROUNDS):
        key, room = block, count
        for column in table.T:
            if room * count > KEY_ROOM:
                key, room = _renumbered(key)
            key, room = key * count + block[column], room * count
        block, finer = _renumbered(key)
        if finer in (count, len(block)):
            return block
        count = finer
    source, label = np.indices(table.shape).reshape(2, -1)
    return refine(source, label, table.ravel(), block)


def refine(
    source: NDArray[np.integer], label: NDArray[np.integer], target: NDArray[np.integer], by: Blocks
) -> Blocks:
    """Hopcroft's method, from the blocks `by`. No state may have two arcs with one label."""
    order = np.argsort(target, kind="stable")
    offsets = np.searchsorted(target[order], np.arange(len(by) + 1)).tolist()
    sources, labels = source[order].tolist(), label[order].tolist()
    block: list[int] = by.tolist()
    members: list[set[int]] = [set() for _ in range(max(block, default=-1) + 1)]
    for state, home in enumerate(block):
        members[home].add(state)
    splitters = sorted(range(len(members)), key=lambda home: -len(members[home]))
    while splitters and len(members) < len(block):
        entering = defaultdict(list)
        for state in members[splitters.pop()]:
            for arc in range(offsets[state], offsets[state + 1]):
                entering[labels[arc]].append(sources[arc])
        for states in entering.values():
            touched = defaultdict(set)
            for state in states:
                touched[block[state]].add(state)
            for home, part in touched.items():
                if len(part) == len(members[home]):
                    continue
                members[home] -= part
                if len(part) > len(members[home]):
                    part, members[home] = members[home], part
                for state in part:
                    block[state] = len(members)
                splitters.append(len(members))
                members.append(part)
    return np.array(block, np.intp)


def _renumbered(keys: Blocks) -> tuple[Blocks, int]:
    distinct, numbers = np.unique(keys, return_inverse=True)
    return numbers, len(distinct)
