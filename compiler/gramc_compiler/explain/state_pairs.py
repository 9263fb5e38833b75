"""The paper's (2.11): any grammar's energy, as a cost for each pair of successive states."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import sympy

from gramc_compiler.automata.grammar import Grammar
from gramc_compiler.automata.spelling import state_labels
from gramc_compiler.derive import symbolic
from gramc_compiler.derive.convert import to_sympy
from gramc_compiler.derive.symbolic import Expr
from gramc_compiler.explain.automaton import compact
from gramc_compiler.ir.automaton import Automaton
from gramc_compiler.ir.program import LineRule, Symbol


@dataclass(frozen=True)
class PairArc:
    source: str
    symbol: Symbol
    target: str
    cost: Expr


def _moves(grammar: Grammar, automaton: Automaton, labels: Sequence[str]) -> Iterator[PairArc]:
    for source, symbol, target, cost in zip(
        automaton.source, automaton.symbol, automaton.target, automaton.cost, strict=True
    ):
        yield PairArc(
            compact(labels[source]),
            grammar.symbols[symbol],
            compact(labels[target]),
            symbolic.number(round(cost, 14)),
        )


def own_moves(line: LineRule, grammar: Grammar) -> Iterator[PairArc]:
    """With the costs that the model charges: −log of the weights, or the penalty."""
    labels = state_labels(line.automaton, grammar.symbols)
    for move in _moves(grammar, line.automaton, labels):
        yield (
            move if line.penalty is None else replace(move, cost=move.cost * to_sympy(line.penalty))
        )


def chain_moves(grammar: Grammar) -> Iterator[PairArc]:
    """With the paper's costs (2.12), which are −log Q."""
    return _moves(grammar, grammar.stationary_chain(), grammar.states)


def state_pair_energy(line: LineRule, grammar: Grammar) -> Expr:
    """In symbols that are 1 where the line takes a move."""
    costs = {
        sympy.Symbol(f"I([{move.source}] –{move.symbol}→ [{move.target}])", real=True): move.cost
        for move in own_moves(line, grammar)
    }
    legal = symbolic.truth(symbolic.total(costs))
    return symbolic.Where(
        legal, symbolic.total(cost * taken for taken, cost in costs.items()), sympy.oo
    )
