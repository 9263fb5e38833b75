"""A grammar's state graph, its complement and its forbidden words (Miller et al., section 2)."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from gramc_compiler.automata import forbidden
from gramc_compiler.automata.dfa import NO_ARC
from gramc_compiler.automata.grammar import Grammar
from gramc_compiler.automata.spelling import listing, spell, state_labels
from gramc_compiler.errors import SourceError
from gramc_compiler.explain.document.blocks import (
    MOST_ROWS,
    Arc,
    Block,
    DiagramState,
    Heading,
    StateDiagram,
    counted,
    prose,
    said,
    table,
)
from gramc_compiler.ir.automaton import Automaton

MOST_DRAWN_STATES, MOST_DRAWN_ARCS = 16, 30
ARCS_OF_A_PART = 18  # where the whole graph cannot be drawn
Outgoing = list[tuple[int, int, float]]  # the symbol, target and cost of each arc of a state


def heading(grammar: Grammar) -> Heading:
    return Heading(f"grammar {grammar.name} over {{{listing(grammar.symbols)}}}")


def compact(label: str) -> str:
    """A word or a state's name, with its long runs written as the language writes them."""
    if " " in label:
        run = r"(?<!\S)(\S+)(?: \1(?![^\s#]))+"
        return re.sub(run, lambda found: f"{found[1]}{{{len(found[0].split())}}}", label)
    word, mark, number = label.partition("#")
    return re.sub(r"(.)\1{5,}", lambda run: f"{run[1]}{{{len(run[0])}}}", word) + mark + number


def first_arcs(automaton: Automaton) -> list[Outgoing]:
    """For the states that are shown."""
    arcs: list[Outgoing] = [[] for _ in range(min(automaton.states, MOST_ROWS))]
    shown = automaton.source < MOST_ROWS
    columns = (automaton.source, automaton.symbol, automaton.target, automaton.cost)
    for source, symbol, target, cost in zip(*(c[shown].tolist() for c in columns), strict=True):
        arcs[source].append((symbol, target, cost))
    return arcs


def state_table(header: Sequence[str], rows: Sequence[Sequence[str]], total: int) -> list[Block]:
    """A row for each state that is shown, and a count of those that are not."""
    more = total - len(rows)
    return [table(header, rows), *[said(f"… and {counted(more, 'more state')}.")] * (more > 0)]


def _graph(grammar: Grammar, labels: list[str]) -> StateDiagram:
    """Of the first states, as many as can be read."""
    automaton = grammar.automaton
    joins: dict[tuple[int, int], list[str]] = defaultdict(list)
    for source, arcs in enumerate(first_arcs(automaton)):
        for symbol, target, cost in arcs:
            joins[source, target].append(f"{grammar.symbols[symbol]}{_weight(cost, 3)}")
    count = min(automaton.states, MOST_DRAWN_STATES)
    fits = count == automaton.states and len(joins) <= MOST_DRAWN_ARCS
    while not fits and sum(max(pair) < count for pair in joins) > ARCS_OF_A_PART:
        count -= 1
    caption = "A word may stop in a state with a double ring."
    if count < automaton.states:
        caption += f" These are the first {count} of {automaton.states:,} states."
    initial, final = (np.isfinite(c[:count]).tolist() for c in (automaton.start, automaton.end))
    return StateDiagram(
        tuple(map(DiagramState, map(compact, labels), initial, final)),
        tuple(Arc(*pair, listing(each)) for pair, each in joins.items() if max(pair) < count),
        caption,
    )


def automaton_blocks(grammar: Grammar) -> Iterator[Block]:
    automaton = grammar.automaton
    yield heading(grammar)
    if not automaton.states:
        yield said("The language is empty: no word is legal.")
        return
    labels, anywhere = state_labels(automaton, grammar.symbols), not automaton.end.any()
    yield prose(
        "The state graph (#) has # and #. Each state is named by a shortest word that reaches it. "
        "A word starts in the first, and may stop #.",
        "weighted, with one path a word" if grammar.weighted else "minimal",
        counted(automaton.states, "state"),
        counted(len(automaton.source), "arc"),
        "anywhere" if anywhere else "where `nothing` is offered",
    )
    yield _graph(grammar, labels)
    yield from _productions(grammar, labels, anywhere)
    try:
        yield from _complement(grammar)
        yield _forbidden_words(grammar)
    except SourceError as error:
        yield said(f"The rest is left out, since {error.message}.")


def _any_of(positions: Sequence[int], grammar: Grammar) -> str:
    if len(positions) == 1:
        return str(grammar.symbols[positions[0]])
    if len(positions) == len(grammar.symbols):
        return "."
    return f"({listing([grammar.symbols[at] for at in positions], ' | ')})"


def _weight(cost: float, digits: int = 6) -> str:
    return f" @ {np.exp(-cost):.{digits}g}" if abs(cost) > 1e-12 else ""


def _productions(grammar: Grammar, labels: list[str], stops_anywhere: bool) -> list[Block]:
    automaton, rows = grammar.automaton, []
    for state, arcs in enumerate(first_arcs(automaton)):
        alike = defaultdict(list)
        for symbol, target, cost in arcs:
            alike[target, cost].append(symbol)
        alternatives = [
            f"{_any_of(symbols, grammar)} [{compact(labels[target])}]{_weight(cost)}"
            for (target, cost), symbols in alike.items()
        ]
        if automaton.end[state] < math.inf and not (stops_anywhere and arcs):
            alternatives.append(f"nothing{_weight(automaton.end[state])}")
        rows.append((f"[{compact(labels[state])}]", f"→ {listing(alternatives, ' | ')}"))
    return state_table(("state", "productions"), rows, automaton.states)


def _complement(grammar: Grammar) -> list[Block]:
    dfa = grammar.dfa
    blocked = np.flatnonzero((dfa.table == NO_ARC).any(axis=1))
    if not blocked.size and dfa.accepting.all():
        return [said("The complement grammar has no words, since every word is legal.")]
    start = "The complement grammar is "
    start += "the minimal graph without weights" if grammar.weighted else "the same graph"
    if not blocked.size:
        return [said(f"{start}, stopping just where this one may not.")]
    labels = state_labels(dfa.automaton(), grammar.symbols)
    rows = [("φ", "→ . φ")]
    for state in blocked[:MOST_ROWS]:
        symbols = np.flatnonzero(dfa.table[state] == NO_ARC).tolist()
        rows.append((f"[{compact(labels[state])}]", f"→ {_any_of(symbols, grammar)} φ"))
    stops = "in φ" if dfa.accepting.all() else "in φ, or where this grammar may not"
    return [
        said(f"{start}, with these arcs to a new state φ. Its words stop {stops}."),
        *state_table(("state", "productions"), rows, len(blocked) + 1),
    ]


def _forbidden_words(grammar: Grammar) -> Block:
    words = grammar.forbidden_dfa
    if words is None:
        return said("No finite list of forbidden words defines this language.")
    count = forbidden.tally(words)[0]
    if not count:
        return said("No word is forbidden.")
    first = sorted(islice(forbidden.each_word(words), MOST_ROWS), key=len)
    shown = [f"`{compact(spell(word, grammar.symbols))}`" for word in first] + ["…"] * (
        count > len(first)
    )
    total = f"{count:,}" if count < 10**15 else f"about 10^{math.log10(count):.0f}"
    return said(f"Shortest forbidden words ({total}): {', '.join(shown)}")
