"""Grammars from text, and what automata do to single words, worked out the plain way."""

import itertools
import math
from collections import defaultdict

import numpy as np

from gramc_compiler.errors import Source, Span
from gramc_compiler.regular.build import build_grammar
from gramc_compiler.syntax.parse import parse

BITS = (0, 1)
BASES = ("A", "C", "G", "T")
USE = Span(Source("use.gram", "x follows G along t"), 0, 19)

CLEAN_DNA = 'forbid A{4}, C{4}, G{4}, T{4}\nforbid "GAATTC", "GGATCC"'


def declaration(body):
    return parse(Source("test.gram", f"grammar G over Alphabet {{\n{body}\n}}"))[0]


def grammar(body, symbols=BITS, **params):
    """Counts and weights are numbers, or the names of `params`."""

    def constant(expression):
        value = params[expression.text] if hasattr(expression, "text") else expression.value
        return np.array(value, float)

    return build_grammar(declaration(body), tuple(symbols), constant)


def all_words(symbols, longest):
    for length in range(longest + 1):
        yield from itertools.product(range(symbols), repeat=length)


def paths(automaton, word, first):
    """The last state and the cost of each path that spells `word` from the state `first`."""
    arcs = defaultdict(list)
    columns = (automaton.source, automaton.symbol, automaton.target, automaton.cost)
    for source, symbol, target, cost in zip(*(column.tolist() for column in columns), strict=True):
        arcs[source, symbol].append((target, cost))
    found = [(first, 0.0)]
    for symbol in word:
        found = [(to, paid + cost) for state, paid in found for to, cost in arcs[state, symbol]]
    return found


def line_costs(automaton, word):
    """The cost of each complete path that spells `word`."""
    costs = [
        automaton.start[first] + paid + automaton.end[last]
        for first in np.flatnonzero(np.isfinite(automaton.start)).tolist()
        for last, paid in paths(automaton, word, first)
    ]
    return [cost for cost in costs if cost < math.inf]


def ring_costs(automaton, word):
    """The cost of each closed path that spells `word`."""
    return [
        paid
        for first in range(automaton.states)
        for last, paid in paths(automaton, word, first)
        if last == first
    ]
