"""The paper's (2.11): any grammar's energy, as a cost for each pair of successive states."""

from collections.abc import Iterator, Sequence

import sympy

from gramc_compiler import symbolic
from gramc_compiler.factors.form import LineFactor
from gramc_compiler.regular.automaton import Automaton
from gramc_compiler.regular.spelling import state_labels
from gramc_compiler.symbolic import Expr


def _steps(
    line: LineFactor, automaton: Automaton, labels: Sequence[str]
) -> Iterator[tuple[Expr, Expr]]:
    """Each arc's cost, and the indicator that the line takes that arc at a site."""
    for source, symbol, target, cost in zip(
        automaton.source, automaton.symbol, automaton.target, automaton.cost, strict=True
    ):
        name = f"I([{labels[source]}] –{line.grammar.symbols[symbol]}→ [{labels[target]}])"
        yield symbolic.number(round(cost, 14)), sympy.Symbol(name, real=True)


def own_steps(line: LineFactor) -> Iterator[tuple[Expr, Expr]]:
    """With the costs that the model charges: −log of the weights, or the penalty."""
    labels = state_labels(line.automaton, line.grammar.symbols)
    for cost, indicator in _steps(line, line.automaton, labels):
        yield cost * (1 if line.penalty is None else line.penalty), indicator


def chain_steps(line: LineFactor) -> Iterator[tuple[Expr, Expr]]:
    """With the paper's costs (2.12), which are −log Q."""
    return _steps(line, line.grammar.stationary_chain(), line.grammar.states)


def state_pair_energy(line: LineFactor) -> Expr:
    steps = list(own_steps(line))
    legal = symbolic.truth(symbolic.total(indicator for _, indicator in steps))
    return symbolic.Where(
        legal, symbolic.total(cost * indicator for cost, indicator in steps), sympy.oo
    )
