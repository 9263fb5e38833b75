"""What `gramc inspect` prints about a grammar, in the terms of Miller et al., sections 2 and 3."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np

from gramc_compiler.errors import SourceError
from gramc_compiler.regular import forbidden
from gramc_compiler.regular.automaton import Automaton
from gramc_compiler.regular.dfa import NO_ARC
from gramc_compiler.regular.grammar import Grammar
from gramc_compiler.regular.spelling import listing, spell, state_labels

MOST_ROWS = 40
MOST_COLUMNS = 16
MOST_WORDS = 40
COUNTS_SHOWN = 12
NO_RECURRENCE = "The language is finite, so no state recurs"


def automaton_text(grammar: Grammar) -> str:
    """The state graph as productions, the complement grammar and the shortest forbidden words."""
    automaton = grammar.automaton
    if not automaton.states:
        return f"{_title(grammar)}\n\nThe language is empty: no word is legal."
    kind = "weighted, with one path a word" if grammar.weighted else "minimal"
    size = f"{_some(automaton.states, 'state')} and {_some(len(automaton.source), 'arc')}"
    anywhere = not automaton.end.any()
    lines = [
        _title(grammar),
        "",
        f"State graph ({kind}): {size}.",
        "Each state is named by a shortest word that reaches it. A word starts in the first,",
        "and may stop anywhere." if anywhere else "and may stop where `nothing` is offered.",
        *_productions(grammar, anywhere),
    ]
    for part in (_complement, _forbidden_words):
        try:
            lines += ["", *part(grammar)]
        except SourceError as error:
            lines += ["", f"The rest is left out, since {error.message}."]
            break
    return "\n".join(lines)


def matrix_text(grammar: Grammar) -> str:
    """B, its largest eigenvalue, the capacity and the first counts."""
    lines = [_title(grammar), ""]
    if grammar.core is None:
        lines.append(f"{NO_RECURRENCE} and B is empty.")
    else:
        entry = "total weight of the arcs" if grammar.weighted else "number of symbols leading"
        lines.append(f"B(i, k), the {entry} from state i to state k, {_over(grammar)}:")
        lines += _matrix(grammar, grammar.core.part, lambda value: f"{value:.6g}")
        root = np.exp(grammar.core.right.log_root)
        lines += ["", f"λ = {root:.6f}" if 1e-3 < root < 1e9 else f"λ = {root:.6e}"]
    formula = "log₂ λ = " if grammar.core and not grammar.weighted else ""
    scope = ", of the legal words whatever their weights" if grammar.weighted else ""
    counts = ", ".join(str(grammar.count(n)) for n in range(1, COUNTS_SHOWN + 1))
    lines.append(f"capacity = {formula}{grammar.capacity:.6f} bits a symbol{scope}")
    lines.append(f"words of length 1 to {COUNTS_SHOWN}: {counts}")
    return "\n".join(lines)


def chain_text(grammar: Grammar) -> str:
    """The maximum entropy chain Q, its stationary distribution and its entropy."""
    if grammar.core is None:
        return f"{_title(grammar)}\n\n{NO_RECURRENCE} and there is no chain."
    chain = grammar.stationary_chain()
    flow = np.exp(-chain.start[chain.source] - chain.cost)
    shares = zip(grammar.states[:MOST_ROWS], np.exp(-chain.start), strict=False)
    return "\n".join(
        [
            _title(grammar),
            "",
            f"Q(i, k) = B(i, k) e(k) / (λ e(i)), where B e = λ e, {_over(grammar)}:",
            *_matrix(grammar, chain, lambda value: f"{value:.4f}"),
            "",
            "Stationary distribution q:",
            *_aligned([(f"[{label}]", f"{share:.4f}") for label, share in shares], chain.states),
            "",
            f"entropy H = {flow @ chain.cost / math.log(2):.6f} bits a symbol",
        ]
    )


def _title(grammar: Grammar) -> str:
    return f"grammar {grammar.name} over {{{listing(grammar.symbols)}}}"


def _over(grammar: Grammar) -> str:
    return f"over the {_some(len(grammar.states), 'recurrent state')}"


def _some(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _aligned(rows: Sequence[tuple[str, str]], total: int) -> list[str]:
    """A line for each state that is shown, and one for those that are not."""
    width = max((len(head) for head, _ in rows), default=0)
    lines = [f"  {head:<{width}} {body}" for head, body in rows]
    if total > len(rows):
        lines.append(f"  … and {_some(total - len(rows), 'more state')}")
    return lines


def _first_arcs(automaton: Automaton) -> list[list[tuple[int, int, float]]]:
    """The symbol, target and cost of each arc, for the states that are shown."""
    arcs: list[list[tuple[int, int, float]]] = [[] for _ in range(min(automaton.states, MOST_ROWS))]
    shown = automaton.source < MOST_ROWS
    columns = (automaton.source, automaton.symbol, automaton.target, automaton.cost)
    for source, symbol, target, cost in zip(*(c[shown].tolist() for c in columns), strict=True):
        arcs[source].append((symbol, target, cost))
    return arcs


def _any_of(positions: Sequence[int], grammar: Grammar) -> str:
    if len(positions) == 1:
        return str(grammar.symbols[positions[0]])
    if len(positions) == len(grammar.symbols):
        return "."
    return f"({listing([grammar.symbols[at] for at in positions], ' | ')})"


def _weight(cost: float) -> str:
    return f" @ {np.exp(-cost):.6g}" if abs(cost) > 1e-12 else ""


def _productions(grammar: Grammar, stops_anywhere: bool) -> list[str]:
    automaton = grammar.automaton
    labels = state_labels(automaton, grammar.symbols)
    rows = []
    for state, arcs in enumerate(_first_arcs(automaton)):
        alike = defaultdict(list)
        for symbol, target, cost in arcs:
            alike[target, cost].append(symbol)
        alternatives = [
            f"{_any_of(symbols, grammar)} [{labels[target]}]{_weight(cost)}"
            for (target, cost), symbols in alike.items()
        ]
        if automaton.end[state] < math.inf and not (stops_anywhere and arcs):
            alternatives.append(f"nothing{_weight(automaton.end[state])}")
        rows.append((f"[{labels[state]}]", f"-> {listing(alternatives, ' | ')}"))
    return _aligned(rows, automaton.states)


def _complement(grammar: Grammar) -> list[str]:
    dfa = grammar.dfa
    blocked = np.flatnonzero((dfa.table == NO_ARC).any(axis=1))
    if not blocked.size and dfa.accepting.all():
        return ["Complement grammar: it has no words, since every word is legal."]
    graph = "the minimal graph without weights" if grammar.weighted else "the same graph"
    if not blocked.size:
        return [f"Complement grammar: {graph}, stopping just where this one may not."]
    labels = state_labels(dfa.automaton(), grammar.symbols)
    rows = []
    for state in blocked[:MOST_ROWS]:
        symbols = np.flatnonzero(dfa.table[state] == NO_ARC).tolist()
        rows.append((f"[{labels[state]}]", f"-> {_any_of(symbols, grammar)} φ"))
    stops = "in φ" if dfa.accepting.all() else "in φ, or where this grammar may not"
    return [
        f"Complement grammar: {graph}, and these arcs to a new state φ.",
        f"A word stops {stops}.",
        *_aligned([("φ", "-> . φ"), *rows], len(blocked) + 1),
    ]


def _forbidden_words(grammar: Grammar) -> list[str]:
    words = grammar.forbidden_dfa
    if words is None:
        return ["No finite list of forbidden words defines this language."]
    count = forbidden.tally(words)[0]
    if not count:
        return ["No word is forbidden."]
    shown = sorted(islice(forbidden.each_word(words), MOST_WORDS), key=len)
    total = f"{count:,}" if count < 10**15 else f"about 10^{math.log10(count):.0f}"
    lines = [f"Shortest forbidden words ({total}):"]
    lines += [f"  {spell(word, grammar.symbols)}" for word in shown]
    return lines + (["  …"] if count > len(shown) else [])


def _matrix(grammar: Grammar, part: Automaton, show: Callable[[float], str]) -> list[str]:
    """A full table where it fits a screen, and else the entries that are not 0, row by row."""
    labels = [f"[{label}]" for label in grammar.states]
    entries: list[dict[int, str]] = []
    for arcs in _first_arcs(part):
        sums: dict[int, float] = defaultdict(float)
        for _, target, cost in arcs:
            sums[target] += np.exp(-cost)
        entries.append({target: show(sums[target]) for target in sorted(sums)})
    if part.states > MOST_COLUMNS:
        texts = [listing([f"{labels[k]} {text}" for k, text in row.items()]) for row in entries]
        rows = [(label, f"to {text}") for label, text in zip(labels, texts, strict=False)]
        return _aligned(rows, part.states)
    cells = [labels, *([row.get(k, "0") for k in range(part.states)] for row in entries)]
    widths = [max(map(len, column)) + 1 for column in zip(*cells, strict=True)]
    texts = [" ".join(map(str.rjust, row, widths)) for row in cells]
    return _aligned(list(zip(["", *labels], texts, strict=True)), 0)
