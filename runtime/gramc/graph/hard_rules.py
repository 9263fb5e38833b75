"""What a model forbids: a factor graph goes in, and one with the same legal fields comes out, in
which they all cost nothing."""

import math
from dataclasses import replace

from gramc.graph.evaluate import constant
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.factors import MOST_ENTRIES
from gramc.graph.tabulate import forbids
from gramc_compiler.ir.passes.keep_hard_part import hard_part


def only_hard_rules(graph: FactorGraph) -> FactorGraph:
    factors = (each for each in graph.factors if not each.finite)
    terms = (hard_part(f.term) for f in factors if f.choices > MOST_ENTRIES or forbids(f))
    rules = tuple(
        rule if rule.penalty else replace(rule, automaton=rule.automaton.unweighted())
        for rule in graph.program.rules
        if rule.penalty is None or constant(graph, rule.penalty) == math.inf
    )
    return replace(graph, program=replace(graph.program, terms=tuple(terms), rules=rules))
