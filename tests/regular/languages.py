"""Grammars from text, and what automata do to single words, worked out the plain way."""

import itertools
import math
from collections import defaultdict

import numpy as np

from gramc_compiler.automata.build import build_grammar
from gramc_compiler.errors import Source, Span
from gramc_compiler.syntax.parse import parse

BITS = (0, 1)
BASES = ("A", "C", "G", "T")
USE = Span(Source("use.gram", "x follows G along t"), 0, 19)

HDLC = 'forbid "0000", "1111"'
HDLC_RULES = """
    Start -> 0 Z1 | 1 O1
    Z3 -> 1 O1
    Z2 -> 0 Z3 | 1 O1
    Z1 -> 0 Z2 | 1 O1
    O1 -> 0 Z1 | 1 O2
    O2 -> 0 Z1 | 1 O3
    O3 -> 0 Z1
"""
HDLC_SPELLINGS = [
    HDLC,
    HDLC_RULES,
    "forbid 0{4,} | 1{4}",
    "forbid count(1, 4) == 4, count(1, 4) < 1",
    "S -> 1{0,3} (0{1,3} 1{1,3})* 0{0,3}",
]
EVEN_SHIFT = "Out -> 1 Out | 0 In\nIn -> 0 Out"
CLEAN_DNA = 'forbid A{4}, C{4}, G{4}, T{4}\nforbid "GAATTC", "GGATCC"'


def declaration(body):
    return parse(Source("test.gram", f"grammar G over Alphabet {{\n{body}\n}}"))[0]


def grammar(body, symbols=BITS, **params):
    """Counts and weights are numbers, or the names of `params`."""

    def constant(expression):
        value = params[expression.text] if hasattr(expression, "text") else expression.value
        return np.array(value, float)

    return build_grammar(declaration(body), tuple(symbols), constant)


def all_words(letters, longest):
    for length in range(longest + 1):
        yield from map("".join, itertools.product(letters, repeat=length))


class Paths:
    """Follows every path of an automaton whose symbols are these letters."""

    def __init__(self, automaton, letters):
        self.automaton = automaton
        self.arcs = defaultdict(list)
        columns = (automaton.source, automaton.symbol, automaton.target, automaton.cost)
        for source, symbol, target, cost in zip(*(c.tolist() for c in columns), strict=True):
            self.arcs[source, letters[symbol]].append((target, cost))

    def ends(self, word, first):
        found = [(first, 0.0)]
        for letter in word:
            found = [(to, paid + cost) for at, paid in found for to, cost in self.arcs[at, letter]]
        return found

    def line_costs(self, word):
        """The cost of each path that spells the word from a start to an end."""
        start, end = self.automaton.start, self.automaton.end
        costs = [
            start[first] + paid + end[last]
            for first in np.flatnonzero(np.isfinite(start)).tolist()
            for last, paid in self.ends(word, first)
        ]
        return [cost for cost in costs if cost < math.inf]

    def ring_costs(self, word):
        """The cost of each closed path that spells the word."""
        return [
            paid
            for first in range(self.automaton.states)
            for last, paid in self.ends(word, first)
            if last == first
        ]


def words_of(language, longest):
    """The legal words, where each symbol is one character. One with two paths appears twice."""
    letters = "".join(map(str, language.symbols))
    paths = Paths(language.automaton, letters)
    return [word for word in all_words(letters, longest) for _ in paths.line_costs(word)]


def running_sum(values):
    """A source whose count of ones less zeros stays within a range of so many values."""
    return "\n".join(
        f"S{at} -> "
        + " | ".join(f"{bit} S{to}" for bit, to in enumerate([at - 1, at + 1]) if 0 <= to < values)
        for at in range(values)
    )
