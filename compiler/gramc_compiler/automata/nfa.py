"""Thompson's construction.

Terms go in. Out comes a nondeterministic automaton with empty moves and one path a derivation.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from gramc_compiler.automata.budget import Budget
from gramc_compiler.automata.terms import (
    Either,
    Lengths,
    Letters,
    Loop,
    Series,
    SymbolSet,
    Term,
    Use,
)
from gramc_compiler.errors import Span
from gramc_compiler.ir.automaton import Automaton, run_costs
from gramc_compiler.limits import STATES

START, FINAL = 0, 1
STEPS_A_PIECE = 8


class Nfa:
    """Paths run from the node START to the node FINAL. Only empty moves have costs."""

    def __init__(self, span: Span) -> None:
        self.span = span
        self.arcs: list[list[tuple[SymbolSet, int]]] = [[], []]
        self.moves: list[list[tuple[float, int]]] = [[], []]

    def __len__(self) -> int:
        return len(self.arcs)

    def new_nodes(self, count: int) -> range:
        STATES.check(len(self) + count, self.span)
        self.arcs += [[] for _ in range(count)]
        self.moves += [[] for _ in range(count)]
        return range(len(self) - count, len(self))

    def link(self, node: int, after: int, cost: float = 0.0) -> None:
        if cost < math.inf:
            self.moves[node].append((cost, after))

    def stop_anywhere(self) -> None:
        for node in range(len(self)):
            if node != FINAL:
                self.link(node, FINAL)

    def start_anywhere(self) -> None:
        for node in range(FINAL, len(self)):
            self.link(START, node)


def nfa_of_automaton(automaton: Automaton, span: Span) -> Nfa:
    """The same words, without their costs."""
    nfa = Nfa(span)
    nodes = nfa.new_nodes(automaton.states)
    singles = [frozenset([symbol]) for symbol in range(automaton.symbols)]
    for source, symbol, target in zip(
        automaton.source.tolist(), automaton.symbol.tolist(), automaton.target.tolist(), strict=True
    ):
        nfa.arcs[nodes[source]].append((singles[symbol], nodes[target]))
    for state in np.flatnonzero(np.isfinite(automaton.start)):
        nfa.link(START, nodes[state])
    for state in np.flatnonzero(np.isfinite(automaton.end)):
        nfa.link(nodes[state], FINAL)
    return nfa


def nfa_of_term(root: Term, rules: Sequence[Term], span: Span) -> Nfa:
    return _Wiring(rules, span).lay_out(root)


Piece = tuple[Term, int, int]  # a term, to be laid between an entry node and an exit node


class _Wiring:
    """No piece adds a way into its entry or out of its exit, so neighbours may share them."""

    def __init__(self, rules: Sequence[Term], span: Span) -> None:
        self.rules = rules
        self.nfa = Nfa(span)
        # A use in last position has its caller's exit, so recursion finds its copy here.
        self.copies: dict[tuple[int, int], int] = {}

    def lay_out(self, root: Term) -> Nfa:
        budget = Budget(self.nfa.span)
        pending: list[Piece] = [(root, START, FINAL)]
        while pending:
            budget.spend(STEPS_A_PIECE)
            pending.extend(reversed(list(self._place(*pending.pop()))))
        return self.nfa

    def _place(self, term: Term, entry: int, exit: int) -> Iterable[Piece]:
        """Add the term's own nodes and arcs, and return the pieces within it."""
        nfa = self.nfa
        match term:
            case Letters(sets=()):
                nfa.link(entry, exit)
            case Letters(sets=sets):
                for symbols, node, after in zip(
                    sets, *self._row(len(sets), entry, exit), strict=True
                ):
                    nfa.arcs[node].append((symbols, after))
            case Series(parts=parts):
                return zip(parts, *self._row(len(parts), entry, exit), strict=True)
            case Either(parts=parts):
                return [(part, entry, exit) for part in parts]
            case Loop():
                return self._loop(term, entry, exit)
            case Lengths():
                return self._lengths(term, entry, exit)
            case Use(rule=rule):
                known = (rule, exit) in self.copies
                if not known:
                    self.copies[rule, exit] = nfa.new_nodes(1)[0]
                nfa.link(entry, self.copies[rule, exit])
                if not known:
                    return [(self.rules[rule], self.copies[rule, exit], exit)]
        return []

    def _row(self, count: int, entry: int, exit: int) -> tuple[list[int], list[int]]:
        """The entries and the exits of `count` pieces that follow each other."""
        between = self.nfa.new_nodes(count - 1)
        return [entry, *between], [*between, exit]

    def _loop(self, loop: Loop, entry: int, exit: int) -> list[Piece]:
        body, pieces = loop.parts[0], []
        copies = loop.most
        if copies is None:
            # The last copy that is required is also the one that repeats, so `+` doubles nothing.
            before, again, done = self.nfa.new_nodes(3)
            self.nfa.link(before, again)
            self.nfa.link(done, again)
            self.nfa.link(done, exit)
            if loop.least == 0:
                self.nfa.link(before, exit)
            pieces.append((body, again, done))
            copies, exit = max(loop.least - 1, 0), before
        if copies == 0:
            self.nfa.link(entry, exit)
            return pieces
        entries, exits = self._row(copies, entry, exit)
        for node in entries[loop.least :]:
            self.nfa.link(node, exit)
        return [(body, *ends) for ends in zip(entries, exits, strict=True)] + pieces

    def _lengths(self, run: Lengths, entry: int, exit: int) -> list[Piece]:
        stop_costs, go_costs = run.costs or (a.tolist() for a in run_costs(np.array(run.weights)))
        if not go_costs:
            for cost in stop_costs:
                self.nfa.link(entry, exit, cost)
            return []
        entries, exits = self._row(len(go_costs), entry, exit)
        firsts = self.nfa.new_nodes(len(entries))
        for node, first, stop, go in zip(entries, firsts, stop_costs, go_costs, strict=False):
            self.nfa.link(node, exit, stop)
            self.nfa.link(node, first, go)
        return [(run.parts[0], *ends) for ends in zip(firsts, exits, strict=True)]
