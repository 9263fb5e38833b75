"""The test for ambiguity.

A trim automaton goes in, and a word that has two paths through it comes out, if there is one.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from itertools import combinations, pairwise

from gramc_compiler.automata import graph
from gramc_compiler.automata.arcs import successors
from gramc_compiler.automata.budget import Budget
from gramc_compiler.errors import Span
from gramc_compiler.ir.automaton import Automaton
from gramc_compiler.limits import STATES

Group = tuple[int, ...]  # states that one word reaches

STEPS_A_PAIR = 4
EFFORT_ON_SETS = 8  # times the number of arcs


class _SetsMultiply(Exception):
    pass


def ambiguous_word(automaton: Automaton, forked: set[int], span: Span) -> list[int] | None:
    """A word with two paths, or one that ends in a `forked` state; None if there is neither."""
    if not automaton.states:
        return None
    # Whole sets of states are few for a list of words, whose pairs are many. Pairs are never
    # more than quadratic, where sets may be exponential.
    search = _PairSearch(automaton, forked, span)
    try:
        return search.run(in_pairs=False)
    except _SetsMultiply:
        return search.run(in_pairs=True)


class _PairSearch:
    def __init__(self, automaton: Automaton, forked: set[int], span: Span) -> None:
        self.automaton, self.forked, self.span = automaton, forked, span
        self.can_end = [cost < math.inf for cost in automaton.end.tolist()]
        self.arcs: list[list[tuple[int, int]]] = [[] for _ in range(automaton.states)]
        columns = (automaton.source, automaton.symbol, automaton.target)
        for source, symbol, target in zip(*(column.tolist() for column in columns), strict=True):
            self.arcs[source].append((symbol, target))

    def run(self, *, in_pairs: bool) -> list[int] | None:
        budget = Budget(self.span)
        queue: list[Group] = [(0,)]
        before: dict[Group, tuple[Group, int] | None] = {(0,): None}
        for group in queue:
            if sum(self.can_end[state] + (state in self.forked) for state in group) > 1:
                return _word_to(group, before)
            reached = defaultdict(list)
            for state in group:
                budget.spend(len(self.arcs[state]))
                for symbol, target in self.arcs[state]:
                    reached[symbol].append(target)
            for symbol, targets in sorted(reached.items()):
                targets.sort()
                for state, following in pairwise(targets):
                    if state == following:
                        return [*_word_to(group, before), symbol, *self._ending(state)]
                groups: Iterable[Group] = [tuple(targets)]
                if in_pairs and len(targets) > 2:
                    budget.spend(STEPS_A_PAIR * math.comb(len(targets), 2))
                    groups = combinations(targets, 2)
                for after in groups:
                    if after not in before:
                        before[after] = (group, symbol)
                        queue.append(after)
            if not in_pairs and budget.spent > EFFORT_ON_SETS * len(self.automaton.source):
                raise _SetsMultiply
            STATES.check(len(queue), self.span)
        return None

    def _ending(self, state: int) -> list[int]:
        """A shortest way to finish a word from `state`."""
        before = graph.search(successors(self.automaton), [state])
        path = graph.path_to(next(last for last in before if self.can_end[last]), before)
        return [
            next(symbol for symbol, target in self.arcs[here] if target == after)
            for here, after in pairwise(path)
        ]


def _word_to(group: Group, before: dict[Group, tuple[Group, int] | None]) -> list[int]:
    word = []
    while arc := before[group]:
        group, symbol = arc
        word.append(symbol)
    return word[::-1]
