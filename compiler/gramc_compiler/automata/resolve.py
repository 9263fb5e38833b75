"""Name resolution for a grammar block.

Its patterns go in. Terms come out, or an error for a wrong name, count or weight.
"""

import operator
from collections.abc import Callable
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from gramc_compiler.automata.spelling import listing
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
)
from gramc_compiler.errors import SourceError, Span, did_you_mean
from gramc_compiler.ir.automaton import CountWindow
from gramc_compiler.ir.program import Symbol
from gramc_compiler.limits import REPEATS
from gramc_compiler.syntax import tree

Constant = Callable[[tree.Expr], NDArray[np.float64]]
Mark = Callable[[Lengths, tree.Expr], Lengths]  # sees each weight, and may change its term

LONGEST_SPELT = 64  # `A{4}` becomes a plain word, which has a faster construction
COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class Resolver:
    def __init__(
        self,
        declaration: tree.GrammarDeclaration,
        symbols: tuple[Symbol, ...],
        constant: Constant,
        mark: Mark | None = None,
    ) -> None:
        self.constant, self._mark = constant, mark or (lambda run, weight: run)
        self.singles = {str(symbol): frozenset([at]) for at, symbol in enumerate(symbols)}
        self.everything = frozenset(range(len(symbols)))
        self.rules: dict[str, int] = {}
        for number, rule in enumerate(declaration.rules):
            name = rule.name
            if name.text in self.rules:
                first = declaration.rules[self.rules[name.text]].name.span
                raise SourceError(
                    f"the rule `{name.text}` is already defined, on line {first.line}",
                    name.span,
                    "Join the alternatives of one rule with `|`.",
                )
            if name.text in self.singles:
                raise SourceError(
                    f"the rule `{name.text}` has the name of a symbol",
                    name.span,
                    "Give the rule a name that is not in the alphabet.",
                )
            self.rules[name.text] = number

    def term(self, root: tree.Pattern, *, weights_allowed: bool = True) -> Term:
        done: list[Term] = []
        pending = [(root, False)]
        while pending:
            pattern, parts_done = pending.pop()
            parts = _parts(pattern)
            if not weights_allowed and isinstance(pattern, tree.Weighted | tree.WeightedRun):
                raise SourceError("a weight has no meaning in `forbid`", pattern.span)
            if not parts:
                done.append(self._leaf(pattern))
            elif parts_done:
                done[-len(parts) :] = [self._join(pattern, tuple(done[-len(parts) :]))]
            else:
                pending.append((pattern, True))
                pending.extend((part, False) for part in reversed(parts))
        return done[0]

    def window(self, window: tree.Window) -> CountWindow | WordCount:
        counted: SymbolSet = frozenset()
        pending = [self.term(window.symbols, weights_allowed=False)]
        for term in pending:
            if isinstance(term, Either):
                pending.extend(term.parts)
            elif isinstance(term, Letters) and len(term.sets) == 1:
                counted |= term.sets[0]
            else:
                raise SourceError(
                    "`count` takes single symbols",
                    window.symbols.span,
                    "Join them with `|`, as in `count(G | C, 10)`.",
                )
        if window.width is None:
            bound = self._number(window.bound, "a count's bound")
            reach = 0 if np.isinf(bound) else max(bound, 0)
            REPEATS.check(reach, window.bound.span)
            # A bound such as 0.55 * 200 is a whole number but for its rounding.
            bad = COMPARISONS[window.operator](np.arange(int(reach) + 3), round(bound, 9))
            return WordCount(counted, tuple(bad.tolist()), window.span)
        width = self._count(window.width, "a window's width", least=1)
        bound = self._number(window.bound, "a window's bound")
        bad = COMPARISONS[window.operator](np.arange(width + 1), bound)
        return CountWindow(counted, tuple(bad.tolist()), window.span)

    def _leaf(self, pattern: tree.Pattern) -> Term:
        match pattern:
            case tree.Spelling(text=text):
                try:
                    return Letters(tuple([self.singles[letter] for letter in text]))
                except KeyError as missing:
                    raise self._misspelt(pattern, missing.args[0]) from None
            case tree.Atom(value=value):
                if str(value) in self.singles:
                    return Letters((self.singles[str(value)],))
                if str(value) in self.rules:
                    return Use(self.rules[str(value)], pattern.span)
                raise self._unknown(value, pattern.span)
            case tree.AnySymbol():
                return Letters((self.everything,))
        return Letters(())

    def _join(self, pattern: tree.Pattern, parts: tuple[Term, ...]) -> Term:
        match pattern:
            case tree.Choice():
                return _either(parts)
            case tree.Weighted(weight=weight):
                value = self._number(weight, "a weight")
                weights_by_length = _checked_weights(np.array([0, value]), weight.span)
                return self._mark(Lengths(parts, weights_by_length), weight)
            case tree.WeightedRun(weights=weights):
                return self._mark(Lengths(parts, self._run_weights(weights)), weights)
            case tree.Repeat():
                return self._repeat(pattern, parts[0])
        return _series(parts)

    def _repeat(self, repeat: tree.Repeat, body: Term) -> Term:
        least = self._count(repeat.least, "a count")
        most = None if repeat.most is None else self._count(repeat.most, "a count")
        if most is not None and most < least:
            raise SourceError(
                f"this repeat asks for at least {least} and at most {most}", repeat.span
            )
        if isinstance(body, Letters) and most == least and least * len(body.sets) <= LONGEST_SPELT:
            return Letters(body.sets * least)
        return Loop((body,), least, most)

    def _number(self, expression: tree.Expr, what: str) -> float:
        value = np.asarray(self.constant(expression))
        if value.ndim:
            raise SourceError(f"{what} must be one number, but this is a list", expression.span)
        if np.isnan(value):
            raise SourceError(f"{what} must be a number, but this is NaN", expression.span)
        return float(value)

    def _count(self, expression: tree.Expr, what: str, least: int = 0) -> int:
        value = self._number(expression, what)
        REPEATS.check(value, expression.span)
        if value < least or not value.is_integer():
            raise SourceError(
                f"{what} must be a whole number, {least} or more, but this is {value:.15g}",
                expression.span,
            )
        return int(value)

    def _run_weights(self, expression: tree.Expr) -> tuple[float, ...]:
        weights = np.asarray(self.constant(expression))
        if weights.ndim != 1 or not weights.size:
            raise SourceError(
                "a run's weights must be a flat list, with one for each length from 0",
                expression.span,
            )
        REPEATS.check(weights.size - 1, expression.span)
        return _checked_weights(weights, expression.span)

    def _alphabet_hint(self) -> str:
        return f"The alphabet is {{{listing(list(self.singles))}}}."

    def _unknown(self, value: Symbol, span: Span) -> SourceError:
        text = str(value)
        spells_word = all(letter in self.singles for letter in text)
        hint = f'To spell a word, quote it: "{text}".' if spells_word else None
        if isinstance(value, int):
            message = f"`{text}` is not a symbol of this grammar"
        else:
            message = f"`{text}` is neither a symbol nor a rule of this grammar"
            hint = hint or did_you_mean(text, [*self.singles, *self.rules])
        return SourceError(message, span, hint or self._alphabet_hint())

    def _misspelt(self, spelling: tree.Spelling, letter: str) -> SourceError:
        if spelling.text in self.singles:
            hint = f"A string spells one-character symbols; write {spelling.text} without quotes."
        elif not letter.isalnum():
            hint = f"A symbol is an integer or a name, such as `gap`. {self._alphabet_hint()}"
        else:
            hint = did_you_mean(letter, self.singles) or self._alphabet_hint()
        return SourceError(f"`{letter}` is not a symbol of this grammar", spelling.span, hint)


def _parts(pattern: tree.Pattern) -> tuple[tree.Pattern, ...]:
    if isinstance(pattern, tree.Sequence):
        return pattern.items
    if isinstance(pattern, tree.Choice):
        return pattern.alternatives
    if isinstance(pattern, tree.Weighted | tree.Repeat | tree.WeightedRun):
        return (pattern.body,)
    return ()


def _series(parts: tuple[Term, ...]) -> Term:
    words = [part.sets for part in parts if isinstance(part, Letters)]
    if len(words) == len(parts):
        return Letters(tuple(chain.from_iterable(words)))
    return Series(tuple(part for part in parts if not isinstance(part, Letters) or part.sets))


def _either(parts: tuple[Term, ...]) -> Term:
    sets = [part.sets[0] for part in parts if isinstance(part, Letters) and len(part.sets) == 1]
    union = frozenset[int]().union(*sets)
    # Alternatives that overlap stay apart, so that a weighted grammar's ambiguity is seen.
    if len(sets) == len(parts) and len(union) == sum(map(len, sets)):
        return Letters((union,))
    return Either(parts)


def _checked_weights(weights: NDArray[np.float64], span: Span) -> tuple[float, ...]:
    wrong = weights[~(np.isfinite(weights) & (weights >= 0))]
    if wrong.size:
        raise SourceError(f"a weight must be finite and not negative, unlike {wrong[0]:g}", span)
    return tuple(weights.tolist())
