"""Builds a regular grammar: resolves names, checks recursion, then makes the automaton.

A grammar block goes in, and a `Grammar` comes out.
"""

import operator
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from gramc_compiler.automata.ambiguity import ambiguous_word
from gramc_compiler.automata.avoid import avoid_totals, avoid_windows, avoid_words, passes_limit
from gramc_compiler.automata.dfa import Dfa, every_word, intersect
from gramc_compiler.automata.grammar import Grammar
from gramc_compiler.automata.minimise import minimise
from gramc_compiler.automata.nfa import Nfa, nfa_of_term
from gramc_compiler.automata.recursion import check_finishing, check_tail_recursion
from gramc_compiler.automata.resolve import Constant, Mark, Resolver
from gramc_compiler.automata.spelling import spell
from gramc_compiler.automata.subsets import determinise
from gramc_compiler.automata.terms import (
    Either,
    Lengths,
    Letters,
    Loop,
    Series,
    SymbolSet,
    Term,
    Use,
    WordCount,
    walk,
)
from gramc_compiler.automata.weighted import derivations, merge_alike
from gramc_compiler.errors import SourceError, Span
from gramc_compiler.ir.automaton import Automaton, CountWindow
from gramc_compiler.ir.program import Symbol
from gramc_compiler.limits import STATES
from gramc_compiler.syntax import tree


def build_grammar(
    declaration: tree.GrammarDeclaration,
    symbols: tuple[Symbol, ...],
    constant: Constant,
    mark: Mark | None = None,
) -> Grammar:
    """`constant` gives the value of a count or a weight."""
    name, span = declaration.name.text, declaration.name.span
    resolver = Resolver(declaration, symbols, constant, mark)
    rules = [resolver.term(rule.body) for rule in declaration.rules]
    patterns, counts = [], []
    for forbidden in declaration.forbidden:
        if isinstance(forbidden, tree.Window):
            counts.append(resolver.window(forbidden))
        else:
            patterns.append(resolver.term(forbidden, weights_allowed=False))
    check_tail_recursion(declaration.rules, rules)
    is_source = check_finishing(declaration.rules, rules, patterns)

    long = [
        each
        for each in counts
        if isinstance(each, CountWindow)
        and frozenset() < each.counted < resolver.everything
        and passes_limit(each.bad, STATES.most)
    ]
    counts = [each for each in counts if each not in long]
    classes = _SymbolClasses(resolver.everything, [*rules, *patterns], counts)
    parts = list(_forbidding(patterns, counts, rules, classes, span))
    nfa = nfa_of_term(Use(0, span), rules, span) if rules else None
    words: Dfa | Automaton
    if nfa and _has_weights(rules):
        words = _weighted(nfa, _common_words(parts, classes, span), is_source, symbols)
    else:
        if nfa:
            if is_source:
                nfa.stop_anywhere()
            parts.insert(0, determinise(nfa, classes.columns, classes.count))
        words = _common_words(parts, classes, span)
    whole = next((each.span for each in counts if isinstance(each, WordCount)), None)
    return Grammar(name, symbols, span, words, _merged(long), whole)


def _merged(windows: list[CountWindow]) -> tuple[CountWindow, ...]:
    """With one window for all the bounds on one count."""
    found: dict[tuple[SymbolSet, int], CountWindow] = {}
    for window in windows:
        first = found.setdefault(key := (window.counted, window.width), window)
        found[key] = replace(first, bad=tuple(map(operator.or_, first.bad, window.bad)))
    return tuple(found.values())


class _SymbolClasses:
    """Symbols that the grammar never tells apart share a column until the automaton is minimal."""

    def __init__(
        self, everything: SymbolSet, terms: list[Term], counts: list[CountWindow | WordCount]
    ) -> None:
        self.everything = everything
        sets = {everything, *(count.counted for count in counts)}
        for root in terms:
            for term, _ in walk(root):
                if isinstance(term, Letters):
                    sets.update(term.sets)
        memberships = defaultdict(list)
        for number, symbols in enumerate(sets):
            for symbol in symbols:
                memberships[symbol].append(number)
        numbers: dict[tuple[int, ...], int] = {}
        self.column_of = [
            numbers.setdefault(tuple(memberships[symbol]), len(numbers))
            for symbol in range(len(everything))
        ]
        self.count = len(numbers)
        self.columns = {symbols: sorted({self.column_of[s] for s in symbols}) for symbols in sets}


def _forbidding(
    patterns: list[Term],
    counts: list[CountWindow | WordCount],
    rules: list[Term],
    classes: _SymbolClasses,
    span: Span,
) -> Iterator[Dfa]:
    """Automata whose common words are those that no `forbid` removes."""
    single = {symbols: of[0] for symbols, of in classes.columns.items() if len(of) == 1}
    words, others = [], []
    for pattern in patterns:
        if isinstance(pattern, Letters) and single.keys() >= set(pattern.sets):
            words.append([single[symbols] for symbols in pattern.sets])
        else:
            others.append(pattern)
    if words:
        yield avoid_words(words, classes.count, span)
    if others:
        anything = Loop((Letters((classes.everything,)),), 0, None)
        nfa = nfa_of_term(Series((anything, Either(tuple(others)))), rules, span)
        yield determinise(nfa, classes.columns, classes.count, avoid=True)
    for window in counts:
        counted = set(classes.columns[window.counted])
        if isinstance(window, WordCount):
            yield avoid_totals(window.bad, [column in counted for column in range(classes.count)])
            continue
        # The binary automaton's symbol 0 stands for the first column, so that states keep order.
        bits = [int((column in counted) != (0 in counted)) for column in range(classes.count)]
        bad = window.bad if 0 in counted else window.bad[::-1]
        yield avoid_windows(bad, max(bits) + 1, window.span).spread(bits, window.span)


def _common_words(parts: Sequence[Dfa], classes: _SymbolClasses, span: Span) -> Dfa:
    """The minimal automaton, over the whole alphabet, of the words that all the parts accept."""
    common = minimise(parts[0]) if parts else every_word(classes.count)
    for part in parts[1:]:
        common = minimise(intersect(common, minimise(part), span))
    return common.spread(classes.column_of, span)


def _has_weights(rules: list[Term]) -> bool:
    """Whether the first rule, or one that it uses, has a weight."""
    used, seen = [0], {0}
    for rule in used:
        for term, _ in walk(rules[rule]):
            if isinstance(term, Lengths):
                return True
            if isinstance(term, Use) and term.rule not in seen:
                seen.add(term.rule)
                used.append(term.rule)
    return False


def _weighted(nfa: Nfa, allowed: Dfa, is_source: bool, symbols: tuple[Symbol, ...]) -> Automaton:
    automaton, forked = derivations(nfa, allowed, is_source=is_source)
    word = ambiguous_word(automaton, forked, nfa.span)
    if word is not None:
        shown = f"`{spell(word, symbols)}`" if word else "the empty word"
        hint = "A grammar with weights must derive each word in one way only."
        if is_source:
            hint += " This one never finishes, so a word may stop inside any alternative."
        raise SourceError(f"this grammar derives {shown} in more than one way", nfa.span, hint)
    return merge_alike(automaton)
