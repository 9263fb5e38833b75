"""Traces the weights of a grammar into its automaton, so that they can change without a rebuild.

A grammar block goes in. Out come its `ArcWeights`, and the expression of each weight.
"""

import math
import random
from dataclasses import replace

import numpy as np

from gramc_compiler.automata.build import build_grammar
from gramc_compiler.automata.resolve import Constant
from gramc_compiler.automata.terms import Lengths
from gramc_compiler.ir.automaton import ArcWeights, run_costs
from gramc_compiler.ir.program import Symbol
from gramc_compiler.syntax import tree

CODE_BITS = 44  # so that sums of hundreds are exact in a float, and two sums almost never agree


def traced_weights(
    declaration: tree.GrammarDeclaration, symbols: tuple[Symbol, ...], constant: Constant
) -> tuple[ArcWeights, dict[str, tree.Expr]]:
    """Builds the grammar with a random code for each piece of a cost. States then merge only if
    they would at any weights, and each arc's sum of codes tells which pieces it pays."""
    pieces_of: dict[float, tuple[int, ...]] = {0.0: (), math.inf: ()}
    codes, lengths, expressions = random.Random(0), {}, {}

    class TracedCost(float):
        def __add__(self, other: float) -> "TracedCost":
            total = TracedCost(float(self) + float(other))
            pieces_of.setdefault(total, pieces_of[self] + pieces_of[other])
            return total

        __radd__ = __add__

    def coded(cost: float) -> float:
        code = TracedCost(1 + codes.getrandbits(CODE_BITS))
        pieces_of[code] = (len(pieces_of) - 2,)
        return code if cost < math.inf else math.inf

    def mark(run: Lengths, weight: tree.Expr) -> Lengths:
        stop, go = run_costs(np.array(run.weights))
        name = f"the weight at {weight.span}"
        lengths[name], expressions[name] = len(stop), weight
        return replace(run, costs=([*map(coded, stop)], [*map(coded, go)]))

    automaton = build_grammar(declaration, symbols, constant, mark).relaxed.automaton
    costs = [*automaton.cost.tolist(), *automaton.end.tolist()]
    pairs = [(payer, piece) for payer, cost in enumerate(costs) for piece in pieces_of[cost]]
    payer, piece = np.array(pairs, np.intp).reshape(-1, 2).T
    return ArcWeights(automaton, lengths, payer, piece), expressions
