"""The paper's (2.11): any grammar's energy, as a cost for each pair of successive states."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import sympy

from gramc_compiler.automata.spelling import state_labels
from gramc_compiler.derive import symbolic
from gramc_compiler.derive.symbolic import Expr
from gramc_compiler.explain.automaton import compact
from gramc_compiler.ir.automaton import Automaton
from gramc_compiler.ir.program import Symbol
from gramc_compiler.lower.form import LineFactor


@dataclass(frozen=True)
class PairArc:
    source: str
    symbol: Symbol
    target: str
    cost: Expr


def _moves(line: LineFactor, automaton: Automaton, labels: Sequence[str]) -> Iterator[PairArc]:
    for source, symbol, target, cost in zip(
        automaton.source, automaton.symbol, automaton.target, automaton.cost, strict=True
    ):
        yield PairArc(
            compact(labels[source]),
            line.grammar.symbols[symbol],
            compact(labels[target]),
            symbolic.number(round(cost, 14)),
        )


def own_moves(line: LineFactor) -> Iterator[PairArc]:
    """With the costs that the model charges: −log of the weights, or the penalty."""
    labels = state_labels(line.automaton, line.grammar.symbols)
    for move in _moves(line, line.automaton, labels):
        yield move if line.penalty is None else replace(move, cost=move.cost * line.penalty)


def chain_moves(line: LineFactor) -> Iterator[PairArc]:
    """With the paper's costs (2.12), which are −log Q."""
    return _moves(line, line.grammar.stationary_chain(), line.grammar.states)


def state_pair_energy(line: LineFactor) -> Expr:
    """In symbols that are 1 where the line takes a move."""
    costs = {
        sympy.Symbol(f"I([{move.source}] –{move.symbol}→ [{move.target}])", real=True): move.cost
        for move in own_moves(line)
    }
    legal = symbolic.truth(symbolic.total(costs))
    return symbolic.Where(
        legal, symbolic.total(cost * taken for taken, cost in costs.items()), sympy.oo
    )
