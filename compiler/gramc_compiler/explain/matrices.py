"""B, the capacity, and the maximum entropy chain Q (Miller et al., sections 2 and 3)."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from gramc_compiler.automata.grammar import Grammar
from gramc_compiler.automata.spelling import listing
from gramc_compiler.explain.automaton import compact, first_arcs, heading, state_table
from gramc_compiler.explain.document import maths
from gramc_compiler.explain.document.blocks import (
    MOST_ROWS,
    Block,
    Matrix,
    counted,
    equation,
    prose,
    said,
)
from gramc_compiler.explain.document.templates import typeset
from gramc_compiler.ir.automaton import Automaton

MOST_COLUMNS = 16
COUNTS_SHOWN = 12
NO_RECURRENCE = "The language is finite, so no state recurs"


def _bits(value: float) -> maths.Math:
    return typeset('#" bits a symbol"', maths.number(f"{value:.6f}"))


def matrix_blocks(grammar: Grammar) -> Iterator[Block]:
    yield heading(grammar)
    if grammar.core is None:
        yield said(f"{NO_RECURRENCE} and B is empty.")
    else:
        entry = "total weight of the arcs" if grammar.weighted else "number of symbols leading"
        yield prose(
            "$B(i, k)$ is the # from state $i$ to state $k$, over the #.", entry, _over(grammar)
        )
        yield from _matrix("B", grammar, grammar.core.part, ".6g")
        root = np.exp(grammar.core.right.log_root)
        digits = f"{root:.6f}" if 1e-3 < root < 1e9 else f"{root:.6e}"
        yield equation("λ", maths.number(digits), "the largest eigenvalue")
    capacity = _bits(grammar.capacity)
    if grammar.core and not grammar.weighted:
        capacity = typeset("log_2 λ = #", capacity)
    scope = "of the legal words, whatever their weights" if grammar.weighted else ""
    yield equation('"capacity"', capacity, scope)
    counts = ", ".join(str(grammar.count(n)) for n in range(1, COUNTS_SHOWN + 1))
    yield said(f"Words of length 1 to {COUNTS_SHOWN}: {counts}.")


def chain_blocks(grammar: Grammar) -> Iterator[Block]:
    yield heading(grammar)
    if grammar.core is None:
        yield said(f"{NO_RECURRENCE} and there is no chain.")
        return
    chain = grammar.stationary_chain()
    yield prose("With $B e = λ e$ over the #, the chain of greatest entropy is", _over(grammar))
    below = typeset("λ e(i)")
    yield equation(
        "Q(i, k)", maths.fraction(typeset("B(i, k) e(k)"), below.spelled(f"({below.text})"))
    )
    yield from _matrix("Q", grammar, chain, ".4f")
    yield prose("Its stationary distribution $q$, and its entropy (2.6):")
    shares = zip(grammar.states[:MOST_ROWS], np.exp(-chain.start), strict=False)
    rows = [(f"[{compact(label)}]", f"{share:.4f}") for label, share in shares]
    yield from state_table(("state", "q"), rows, chain.states)
    flow = np.exp(-chain.start[chain.source] - chain.cost)
    yield equation("H", _bits(float(flow @ chain.cost) / math.log(2)))


def _over(grammar: Grammar) -> str:
    return counted(len(grammar.states), "recurrent state")


def _matrix(name: str, grammar: Grammar, part: Automaton, digits: str) -> list[Block]:
    """In full where it fits a page, and else the entries that are not 0, row by row."""

    def label(state: int) -> str:
        return f"[{compact(grammar.states[state])}]"

    entries = []
    for arcs in first_arcs(part):
        sums: dict[int, float] = defaultdict(float)
        for _, target, cost in arcs:
            sums[target] += float(np.exp(-cost))
        entries.append(sums)
    if part.states <= MOST_COLUMNS:
        values = tuple(tuple(row[k] for k in range(part.states)) for row in entries)
        return [Matrix(name, tuple(map(label, range(part.states))), values, digits)]
    rows = [
        (label(i), listing([f"{row[k]:{digits}} to {label(k)}" for k in sorted(row)]))
        for i, row in enumerate(entries)
    ]
    return state_table(("state", f"entries of {name} that are not 0"), rows, part.states)
