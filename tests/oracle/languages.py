"""The words of a regular grammar, found by following every derivation a symbol at a time.

A derivation is the tuple of what is still to be matched. Its items are frozensets of symbols, the
names of rules, and `Either` and `Repeated`. A cost is −log of a weight.
"""

import math
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from gramc_compiler.syntax import tree
from oracle.expressions import COMPARISONS


class Either(NamedTuple):
    options: tuple  # pairs of a cost and a derivation


class Repeated(NamedTuple):
    body: tuple
    least: int
    most: float


class Window(NamedTuple):
    symbols: frozenset
    width: int | None  # None for the whole word
    operator: str
    bound: float


class State(NamedTuple):
    """All that matters about the symbols read so far."""

    derivations: frozenset  # of the word, each paired with its cost
    matches: frozenset  # of forbidden patterns that have begun
    recent: tuple  # the symbols that a window can still see
    totals: tuple  # for each count over the whole word, up to where its verdict is settled


class Language:
    def __init__(self, grammar, scope):
        self._scope = scope
        self._alphabet = scope.symbols(grammar.symbols)
        self._rules = dict.fromkeys(rule.name.text for rule in grammar.rules)
        self._rules = {rule.name.text: self._derivation(rule.body) for rule in grammar.rules}
        patterns = [item for item in grammar.forbidden if isinstance(item, tree.Pattern)]
        self._forbidden = frozenset(map(self._derivation, patterns))
        for name in ("_moves", "_step", "_stretch_step", "_live", "_first_fault", "line_cost"):
            setattr(self, name, cache(getattr(self, name)))
        counts = [self._window(w) for w in grammar.forbidden if isinstance(w, tree.Window)]
        self._windows = [each for each in counts if each.width]
        self._totals = [each for each in counts if not each.width]
        any_word = Repeated((frozenset(self._alphabet),), 0, math.inf)
        first = (next(iter(self._rules), any_word),)
        self._is_source = not self._can_finish(first)
        start = State(frozenset({(first, 0.0)}), self._forbidden, (), (0,) * len(self._totals))
        self._start = self._unless_forbidden(start)

    def cost(self, word):
        """The cost of the word's cheapest derivation; infinite if it is no word."""
        state = self._start
        for symbol in word:
            state = self._step(state, symbol)
        return self._final_cost(state)

    def line_cost(self, line, cuts, periodic, soft):
        """The cost of a line, or if `soft` the number of shortest forbidden words in it."""
        ends = [index + 1 for index, cut in enumerate(cuts) if cut]
        if periodic and not ends:
            faults = self._faults(line, endless=True)
            return faults if soft else math.inf if faults else 0.0
        if periodic:
            line, ends = line + line, [*ends, ends[0] + len(line)]
        else:
            ends = sorted({0, *ends, len(line)})
        pieces = [line[start:end] for start, end in pairwise(ends)]
        return sum(self._faults(p, endless=False) if soft else self.cost(p) for p in pieces)

    def _faults(self, word, endless):
        """Counts the stretches that occur in no word, though each does without one of its ends."""
        tails = [word[k:] + word[:k] if endless else word[k:] for k in range(len(word) + 1)]
        lengths = [self._first_fault(tail, endless) for tail in tails]
        return sum(here < math.inf and here <= after for here, after in pairwise(lengths))

    def _first_fault(self, word, endless):
        """The length of the shortest beginning that occurs in no word."""
        states, length, seen = self._live(), 0, set()
        while states not in seen:
            seen.add(states)
            for symbol in word:
                states, length = self._stretch_step(states, symbol), length + 1
                if not states:
                    return length
            if not endless:
                break
        return math.inf

    def _stretch_step(self, states, symbol):
        return frozenset(self._step(state, symbol) for state in states) & self._live()

    def _live(self):
        """The states that some word passes through. They are finitely many without weights."""
        successors, pending = {}, [self._start]
        while pending:
            state = pending.pop()
            if state not in successors:
                successors[state] = {self._step(state, symbol) for symbol in self._alphabet}
                pending.extend(successors[state])
        live = {state for state in successors if self._final_cost(state) < math.inf}
        while more := {state for state, after in successors.items() if after & live} - live:
            live |= more
        return frozenset(live)

    def _final_cost(self, state):
        if state is None:
            return math.inf
        for total, (_, _, operator, bound) in zip(state.totals, self._totals, strict=True):
            if COMPARISONS[operator](total, bound):
                return math.inf
        return min(
            cost + (0.0 if self._is_source else self._moves(derivation)[1])
            for derivation, cost in state.derivations
        )

    def _step(self, state, symbol):
        """The state after one more symbol; None once no word begins so."""
        if state is None:
            return None
        derivations = {}
        for derivation, so_far in state.derivations:
            for rest, cost in self._after(derivation, symbol):
                derivations[rest] = min(so_far + cost, derivations.get(rest, math.inf))
        recent = (*state.recent, symbol)
        for symbols, width, operator, bound in self._windows:
            count = sum(seen in symbols for seen in recent[-width:])
            if len(recent) >= width and COMPARISONS[operator](count, bound):
                return None
        if not derivations:
            return None
        matches = {rest for match in state.matches for rest, _ in self._after(match, symbol)}
        kept = max((window.width - 1 for window in self._windows), default=0)
        recent = recent[-kept:] if kept else ()
        totals = tuple(
            total + (symbol in count.symbols and total <= count.bound)
            for total, count in zip(state.totals, self._totals, strict=True)
        )
        return self._unless_forbidden(
            State(frozenset(derivations.items()), self._forbidden | matches, recent, totals)
        )

    def _unless_forbidden(self, state):
        return None if any(self._moves(match)[1] < math.inf for match in state.matches) else state

    def _after(self, derivation, symbol):
        return [(rest, c) for symbols, rest, c in self._moves(derivation)[0] if symbol in symbols]

    def _moves(self, derivation):
        """Each (symbols, rest, cost) that can come next, and the cost of stopping here."""
        cheapest, pending = {}, [(derivation, 0.0)]
        while pending:
            current, cost = pending.pop()
            if cost < cheapest.get(current, math.inf):
                cheapest[current] = cost
                for extra, items in self._unfolded(current[0]) if current else ():
                    pending.append((items + current[1:], cost + extra))
        ready = [(d[0], d[1:], c) for d, c in cheapest.items() if d and isinstance(d[0], frozenset)]
        return ready, cheapest.get((), math.inf)

    def _unfolded(self, item):
        match item:
            case str():
                return [(0.0, self._rules[item])]
            case Either(options):
                return options
            case Repeated(body, least, most):
                again = [(0.0, (*body, Repeated(body, max(least - 1, 0), most - 1)))]
                return again * (most > 0) + [(0.0, ())] * (least == 0)
        return []

    def _can_finish(self, derivation):
        def finishes(item):
            match item:
                case str():
                    return item in finishing
                case Either(options):
                    return any(all(map(finishes, items)) for _, items in options)
                case Repeated(body, least, _):
                    return least == 0 or all(map(finishes, body))
            return True

        finishing = set()
        for _ in self._rules:
            finishing |= {name for name, body in self._rules.items() if all(map(finishes, body))}
        return all(map(finishes, derivation))

    def _derivation(self, pattern):
        number = self._scope.number
        match pattern:
            case tree.Atom(value=value):
                return (value if value in self._rules else frozenset({value}),)
            case tree.Spelling(text=text):
                spelt = {str(symbol): symbol for symbol in self._alphabet}
                return tuple(frozenset({spelt[character]}) for character in text)
            case tree.AnySymbol():
                return (frozenset(self._alphabet),)
            case tree.Nothing():
                return ()
            case tree.Sequence(items=items):
                return sum(map(self._derivation, items), ())
            case tree.Choice(alternatives=alternatives):
                return (Either(tuple((0.0, self._derivation(a)) for a in alternatives)),)
        body = self._derivation(pattern.body)
        match pattern:
            case tree.Weighted(weight=weight):
                return (Either(((_cost_of(number(weight)), body),)),)
            case tree.WeightedRun(weights=weights):
                lengths = enumerate(number(weights))
                return (Either(tuple((_cost_of(weight), body * k) for k, weight in lengths)),)
        most = math.inf if pattern.most is None else int(number(pattern.most))
        return (Repeated(body, int(number(pattern.least)), most),)

    def _window(self, window):
        moves, _ = self._moves(self._derivation(window.symbols))
        symbols = frozenset().union(*(symbols for symbols, _, _ in moves))
        width = window.width and int(self._scope.number(window.width))
        return Window(symbols, width, window.operator, float(self._scope.number(window.bound)))


def _cost_of(weight):
    return -math.log(weight) if weight else math.inf
