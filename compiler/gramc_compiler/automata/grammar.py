"""A regular grammar as a language: what `model.grammars["G"]` returns.

Its automaton goes in. Counts, the capacity, chains, forbidden words and codes come out on demand.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gramc_compiler.automata import arcs, forbidden
from gramc_compiler.automata.code import Code, word_length
from gramc_compiler.automata.counting import count_words
from gramc_compiler.automata.dfa import Dfa, TooWide, complement
from gramc_compiler.automata.maxent import Core, find_core
from gramc_compiler.automata.minimise import minimise
from gramc_compiler.automata.nfa import nfa_of_automaton
from gramc_compiler.automata.spelling import state_labels
from gramc_compiler.automata.subsets import determinise
from gramc_compiler.errors import GramError, SourceError, Span
from gramc_compiler.ir.automaton import Automaton, CountWindow
from gramc_compiler.ir.program import Symbol
from gramc_compiler.limits import STATES, Limit

DENSE_STATES = Limit(10_000, "states for a dense matrix")
LISTED_SYMBOLS = Limit(50_000_000, "symbols in a list of forbidden words")


class Grammar:
    """A regular language, perhaps with weights. Each property is computed when first asked for.

    `states`, `B` and `Q` describe the recurrent part: the strongly connected part of `automaton`
    whose eigenvalue is largest. A finite language has none, so they are then empty.
    """

    def __init__(
        self,
        name: str,
        symbols: tuple[Symbol, ...],
        span: Span,
        words: Dfa | Automaton,
        long_windows: tuple[CountWindow, ...] = (),
        word_count: Span | None = None,
    ) -> None:
        """`words` is a minimal Dfa, or the automaton of a grammar with weights. It leaves out the
        `long_windows`. `word_count` is where the grammar counts over a whole word, if it does."""
        self.name, self.symbols = name, symbols
        self.weighted = isinstance(words, Automaton)
        self.long_windows = long_windows
        self._span, self._relaxed, self._word_count = span, words, word_count

    @cached_property
    def relaxed(self) -> "Grammar":
        """Without the `count` windows that are too long for an automaton."""
        if not self.long_windows:
            return self
        return Grammar(self.name, self.symbols, self._span, self._relaxed, (), self._word_count)

    @property
    def _words(self) -> Dfa | Automaton:
        for window in self.long_windows:
            raise SourceError(
                f"`{self.name}` has no automaton, since this window passes {STATES}",
                window.span,
                "A field that follows it can still be sampled. For more, shorten the window.",
            )
        return self._relaxed

    def __repr__(self) -> str:
        size = f"{len(self.symbols)} symbols, {self._relaxed.states} states"
        return f"<Grammar {self.name}: {size}{', weighted' if self.weighted else ''}>"

    @cached_property
    def automaton(self) -> Automaton:
        """Trim, with one path a word; minimal unless there are weights."""
        return self._words.automaton() if isinstance(self._words, Dfa) else self._words

    @cached_property
    def dfa(self) -> Dfa:
        """The minimal automaton of the legal words, whatever their weights."""
        if isinstance(self._words, Dfa):
            return self._words
        nfa = nfa_of_automaton(self._words, self._span)
        return minimise(determinise(nfa, None, len(self.symbols)))

    @cached_property
    def capacity(self) -> float:
        """The growth of the number of legal words, in bits a symbol."""
        if self.weighted:
            core = find_core(replace(self.automaton, cost=np.zeros_like(self.automaton.cost)))
        else:
            core = self.core
        return core.right.log_root / math.log(2) if core else 0.0

    def count(self, n: int) -> int:
        """The number of legal words of length n."""
        return count_words(self.automaton, word_length(n))

    @cached_property
    def core(self) -> Core | None:
        """The recurrent part, with its eigenvalue."""
        return find_core(self.automaton)

    @cached_property
    def states(self) -> tuple[str, ...]:
        """The rows of `B` and `Q`, each named by a shortest word that reaches it."""
        labels = state_labels(self.automaton, self.symbols)
        return tuple(labels[state] for state in self.core.states) if self.core else ()

    @cached_property
    def B(self) -> NDArray[np.int64] | NDArray[np.float64]:
        """How many symbols lead from each state to each; with weights, their total weight."""
        matrix = self._dense(self.core.part) if self.core else np.zeros((0, 0))
        return matrix if self.weighted else matrix.astype(np.int64)

    @cached_property
    def Q(self) -> NDArray[np.float64]:
        """The transition probabilities of the maximum entropy chain."""
        return self._dense(self._chain) if self.core else np.zeros((0, 0))

    def stationary_chain(self) -> Automaton:
        """Costs are -log of the chain's probabilities, and `start` of its stationary law."""
        return self._chain

    @cached_property
    def complement(self) -> "Grammar":
        """The grammar of all other words (Miller, Definition 6)."""
        others = minimise(complement(self.dfa, self._span))
        return Grammar(f"not {self.name}", self.symbols, self._span, others)

    @cached_property
    def forbidden(self) -> list[tuple[Symbol, ...]] | None:
        """The shortest forbidden words, or None unless a finite list defines the legal words."""
        if self.forbidden_dfa is None:
            return None
        LISTED_SYMBOLS.check(forbidden.tally(self.forbidden_dfa)[1], self._span)
        words = forbidden.listed(self.forbidden_dfa)
        return [tuple(self.symbols[position] for position in word) for word in words]

    @cached_property
    def forbidden_dfa(self) -> Dfa | None:
        """`forbidden` as an acyclic automaton, which stays small where the list is vast."""
        return forbidden.forbidden_words(self.dfa, self._span)

    def forbidden_positions(self, most: int) -> list[tuple[int, ...]] | None:
        """`forbidden` as alphabet positions, if at most `most` words can stand for the grammar.

        None can for a grammar with weights, or for one that forbids even the empty word.
        """
        return self._short_list(lambda: self.dfa, most)

    def ring_forbidden_positions(self, most: int) -> list[tuple[int, ...]] | None:
        """The same for the stretches of the words, which are what a periodic axis must obey."""
        return self._short_list(lambda: self._stretches, most)

    def ring_automaton(self, span: Span) -> Automaton:
        """Spells each legal ring by one closed path, and an illegal ring by none."""
        self._refuse_weights("follow it along a periodic axis", span)
        if self._word_count:
            message = "a ring is no whole word, so a field cannot follow this count along it"
            raise SourceError(message, self._word_count, "Give the `count` a window.")
        if (self.forbidden_dfa or forbidden.forbidden_words(self._stretches, span)) is None:
            raise SourceError(
                f"no finite list of forbidden words defines the stretches of `{self.name}`, "
                "so a field cannot follow it along a periodic axis",
                span,
            )
        # With such a list, the last few symbols decide the state, so a ring decides its path.
        return arcs.closed_paths(self._stretches.automaton())

    def penalty_automaton(self, span: Span, ring: bool) -> Automaton:
        """Accepts every word, at a cost of 1 for each shortest forbidden word in it."""
        self._refuse_weights("follow it with a `penalty`", span)
        if not self.dfa.states:
            raise SourceError(f"`{self.name}` has no words, so `penalty` has none to favour", span)
        if self.forbidden_dfa is None:
            raise SourceError(
                f"no finite list of forbidden words defines `{self.name}`, "
                "so `penalty` has nothing to count",
                span,
                "Leave out `penalty` to make the rule hard, or write the grammar with `forbid`.",
            )
        counter = forbidden.occurrence_counter(self.forbidden_dfa, span)
        return arcs.closed_paths(counter) if ring else counter

    def encode(self, data: bytes, n: int) -> NDArray[np.int64]:
        """Any bytes as an array [words, n] of legal words. Weights play no part."""
        return self._code().encode(data, n)

    def decode(self, words: ArrayLike) -> bytes:
        """The bytes that `encode` turned into these words."""
        return self._code().decode(words)

    def _code(self) -> Code:
        return Code(self.name, self.symbols, self.dfa, self.capacity)

    @cached_property
    def _chain(self) -> Automaton:
        if self.core is None:
            raise GramError(
                f"`{self.name}` has only finitely many words, so it has no stationary chain"
            )
        return self.core.chain()

    @cached_property
    def _stretches(self) -> Dfa:
        if self.forbidden_dfa is not None:
            return self.dfa
        return forbidden.stretches(self.dfa, self._span)

    def _short_list(self, language: Callable[[], Dfa], most: int) -> list[tuple[int, ...]] | None:
        if self.weighted or not self.dfa.states:
            return None
        try:
            words = forbidden.forbidden_words(language(), self._span, widest=most)
        except (TooWide, SourceError):  # a list that passes a limit is no short list
            return None
        if words is None or forbidden.tally(words)[0] > most:
            return None
        return forbidden.listed(words)

    def _refuse_weights(self, use: str, span: Span) -> None:
        if self.weighted:
            raise SourceError(f"`{self.name}` has weights, so a field cannot {use}", span)

    def _dense(self, part: Automaton) -> NDArray[np.float64]:
        if part.states > DENSE_STATES.most:
            raise GramError(
                f"`{self.name}` has {part.states:,} recurrent states, which passes {DENSE_STATES}; "
                "`automaton` and `stationary_chain()` hold the same as lists of arcs"
            )
        matrix = np.zeros((part.states, part.states))
        np.add.at(matrix, (part.source, part.target), np.exp(-part.cost))
        return matrix
