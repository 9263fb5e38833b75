"""The weights within grammars, as data that a run can vary.

A problem and some names go in. Out come the problem with each weight's value among its data and in
its automata, and the gradient by those weights from how often each arc is used.
"""

import math
from collections.abc import Collection
from dataclasses import replace
from typing import TypeVar

import numpy as np

from gramc.backend import compiled
from gramc.backend.arrays import Array
from gramc.exact.lines.expectations import of_line
from gramc.exact.lines.groups import lines_of
from gramc.graph.expectations import Needed
from gramc.graph.factor_graph import FactorGraph, factor_graph
from gramc.graph.problem import Fields, Problem
from gramc.solving import Options
from gramc_compiler.automata.cuts import with_cuts
from gramc_compiler.check.constants import Constants
from gramc_compiler.check.declarations import Declarations, names_in, weights_in
from gramc_compiler.errors import DataError
from gramc_compiler.ir.automaton import ArcWeights, only_infinities
from gramc_compiler.ir.program import LineRule
from gramc_compiler.syntax import tree

Kind = TypeVar("Kind", bound=Problem)


class GrammarWeights:
    """Those of the grammars that are followed, and that have a weight that reads one of `names`."""

    def __init__(
        self, declarations: Declarations, problem: Problem, names: Collection[str]
    ) -> None:
        self.expressions: dict[str, tree.Expr] = {}
        self._traced: dict[str, ArcWeights] = {}
        for grammar in dict.fromkeys(rule.grammar for rule in problem.program.rules):
            weights = weights_in(declarations.declared[grammar])
            if any(name in names for weight in weights for name in names_in(weight)):
                traced, own = compiled.stage("pipeline:arc_weights", problem.origin, grammar)
                self._traced[grammar] = traced
                self.expressions |= own

    def applied(self, problem: Kind) -> Kind:
        """With the weights that its params give."""
        if not self._traced:
            return problem
        constants = Constants(problem.data)
        values = {name: constants(each) for name, each in self.expressions.items()}
        for name, value in values.items():
            if not (np.isfinite(value) & (value >= 0)).all():
                raise DataError(f"{name} must be finite and not negative")
        rules = tuple(
            replace(rule, automaton=traced.weighed(values), weights=traced)
            if (traced := self._traced.get(rule.grammar))
            else rule
            for rule in problem.program.rules
        )
        return replace(problem.with_data(values), program=replace(problem.program, rules=rules))


def usage_by(problem: Problem, rule: LineRule, fields: Fields) -> Array:
    """How often given fields take each arc. A word has one path, which pinned lines find."""
    program = replace(problem.program, terms=(), rules=(rule,))
    given = replace(problem.as_a(Problem), program=program, known=problem.known | fields)
    graph = factor_graph(given)
    known = dict(graph.known)
    graph = replace(graph, pinned={rule.field: known.pop(rule.field).astype(np.int16)}, known=known)
    (line,) = (each for each in lines_of(graph) if each.rules)
    return of_line(line, Needed(weighted=graph.rules), Options(0, 1)).usage[rule.name]


def weight_slopes(graph: FactorGraph, rule: LineRule, usage: Array) -> dict[str, Array]:
    """Of the rule's mean energy. `usage` is of the arcs that `rule_automaton` has."""
    assert rule.weights is not None
    plain = rule.automaton
    arcs, states = len(plain.cost), plain.states
    # Each arc and each end gets a digit of its own, which any cuts then carry along.
    ends = only_infinities(plain.end) + (arcs + 1) * np.arange(1, states + 1)
    coded = replace(plain, cost=np.arange(1.0, arcs + 1), end=ends)
    coded = with_cuts(coded) if rule.unless else coded
    lines = math.prod(graph.shape(rule.field)) // graph.sizes[rule.axis]
    lines = lines if graph.borders is None else len(graph.borders) - 1
    inflow, outflow = (np.bincount(at, usage, coded.states) for at in (coded.target, coded.source))
    stopping = (lines * np.isfinite(coded.start) + inflow - outflow)[:states]
    end, arc = np.divmod(coded.cost.astype(np.int64), arcs + 1)
    paid = np.bincount(arc - 1, usage, arcs), np.bincount(end, usage, states + 1)[1:] + stopping
    return rule.weights.slopes(graph.data, np.concatenate(paid))
