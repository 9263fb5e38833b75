"""Shortest forbidden words: those that are illegal, though every shorter stretch of them is legal.

A minimal automaton goes in, and an acyclic automaton of those words comes out.

A finite list defines a language when each stretch of a word is a word, and these are finitely many.
"""

from collections.abc import Iterator

import numpy as np

from gramc_compiler.automata import arcs
from gramc_compiler.automata.dfa import NO_ARC, Dfa, every_word, explore, no_word
from gramc_compiler.automata.minimise import equivalent_states, minimise, representatives
from gramc_compiler.automata.nfa import START, nfa_of_automaton
from gramc_compiler.automata.subsets import determinise
from gramc_compiler.errors import Span
from gramc_compiler.ir.automaton import Automaton
from gramc_compiler.limits import STATES

Pair = tuple[int, int]  # the states after a word, and after the same without its first symbol

UNSTARTED: Pair = (0, -2)
FORBIDDEN: Pair = (NO_ARC, NO_ARC)


class _IllegalStretch(Exception):
    pass


def forbidden_words(language: Dfa, span: Span, widest: int = STATES.most) -> Dfa | None:
    """An acyclic automaton of the list that defines a minimal `language`, if a finite one does.

    Raises `TooWide` on finding that there would be more than `widest` words.
    """
    if not language.states:
        return Dfa(np.full((1, language.symbols), NO_ARC, np.int32), np.ones(1, bool))
    if not language.accepting.all():
        return None
    rows = language.table.tolist()

    def step(pair: Pair) -> list[Pair | None]:
        if pair == FORBIDDEN:
            return [None] * language.symbols
        shorter_row = [0] * language.symbols if pair == UNSTARTED else rows[pair[1]]
        row: list[Pair | None] = []
        for whole, shorter in zip(rows[pair[0]], shorter_row, strict=True):
            if whole == shorter:  # then the first symbol can never matter
                row.append(None)
            elif shorter == NO_ARC:
                raise _IllegalStretch
            else:
                row.append(FORBIDDEN if whole == NO_ARC else (whole, shorter))
        return row

    try:
        # FORBIDDEN waits its turn as well, and is no word's own.
        words = explore(UNSTARTED, step, FORBIDDEN.__eq__, language.symbols, span, widest + 1)
    except _IllegalStretch:
        return None
    # The states of a pair differ, so every pair leads to a word, and any cycle to endlessly many.
    return None if arcs.closed_paths(words.automaton()).states else words


def tally(words: Dfa) -> tuple[int, int]:
    """How many words an acyclic automaton has, and how many symbols they have in all."""
    automaton = words.automaton()
    after = arcs.successors(automaton)
    count, length = [int(accepts) for accepts in words.accepting], [0] * words.states
    for state in np.argsort(arcs.components(automaton)).tolist():
        for target in after[state]:
            count[state] += count[target]
            length[state] += length[target] + count[target]
    return count[0], length[0]


def listed(words: Dfa) -> list[tuple[int, ...]]:
    """The words of an acyclic automaton, by length and then by symbol."""
    return sorted(each_word(words), key=len)


def each_word(words: Dfa) -> Iterator[tuple[int, ...]]:
    """The words of an acyclic automaton, in alphabetical order."""
    rows, accepting = words.table.tolist(), words.accepting.tolist()
    leaving = [[arc for arc in enumerate(row) if arc[1] != NO_ARC] for row in rows]
    path: list[int] = []
    pending = [(0, NO_ARC, 0)]
    while pending:
        depth, symbol, state = pending.pop()
        path[depth:] = [symbol]
        if accepting[state]:
            yield tuple(path[1:])
        pending += [(depth + 1, letter, to) for letter, to in reversed(leaving[state])]


def stretches(language: Dfa, span: Span) -> Dfa:
    """The minimal automaton of all that occurs within the words of a trim `language`."""
    if not language.states:
        return no_word(language.symbols)
    nfa = nfa_of_automaton(language.automaton(), span)
    nfa.start_anywhere()
    nfa.stop_anywhere()
    return minimise(determinise(nfa, None, language.symbols))


def occurrence_counter(words: Dfa, span: Span) -> Automaton:
    """Accepts everything, at a cost of 1 wherever one of the shortest forbidden `words` ends.

    Its state depends on the last few symbols alone, so a ring has exactly one closed path.
    """
    words = minimise(words)
    if not words.states:
        return every_word(words.symbols).automaton()
    nfa = nfa_of_automaton(words.automaton(), span)
    nfa.arcs[START].append((frozenset(range(words.symbols)), START))
    seen = determinise(nfa, None, words.symbols)
    ends_word = seen.accepting[seen.table]
    colour = np.unique(ends_word, axis=0, return_inverse=True)[1].ravel()
    kept, number = representatives(equivalent_states(seen.table, colour))
    counter = Dfa(number[seen.table[kept]], np.ones(len(kept), bool)).automaton()
    counter.cost[:] = ends_word[kept].ravel()
    return counter
