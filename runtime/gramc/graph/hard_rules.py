"""What a model forbids: a factor graph goes in, and one with the same legal fields comes out, in
which they all cost nothing."""

import math
from dataclasses import replace

from gramc.backend.arrays import Array
from gramc.graph.evaluate import constant
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.factors import MOST_ENTRIES
from gramc.graph.tabulate import forbids
from gramc_compiler.errors import Span
from gramc_compiler.ir.formula import Formula, read
from gramc_compiler.ir.passes.keep_hard_part import hard_part
from gramc_compiler.ir.program import Term
from gramc_compiler.ir.reads import Extent, Read, Slot


def only_hard_rules(graph: FactorGraph) -> FactorGraph:
    factors = (each for each in graph.factors if not each.finite)
    terms = (hard_part(f.term) for f in factors if f.choices > MOST_ENTRIES or forbids(f))
    rules = tuple(
        rule if rule.penalty else replace(rule, automaton=rule.automaton.unweighted())
        for rule in graph.program.rules
        if rule.penalty is None or constant(graph, rule.penalty) == math.inf
    )
    return replace(graph, program=replace(graph.program, terms=tuple(terms), rules=rules))


def hard_rules_with_costs(graph: FactorGraph, costs: dict[str, Array]) -> FactorGraph:
    """Its energy is the sum of each field's `costs` [*sites, symbol]."""
    return with_costs(
        only_hard_rules(graph), costs, (graph.program.terms or graph.program.rules)[0].span
    )


def with_costs(
    graph: FactorGraph, costs: dict[str, Array], span: Span | None = None
) -> FactorGraph:
    """With each field's `costs` [*sites, symbol] added to its energy."""
    terms, span = (
        list(graph.program.terms),
        span or (graph.program.terms or graph.program.rules)[0].span,
    )
    for name in costs:
        axes = graph.program.fields[name].axes
        slots = tuple(map(Slot, axes))
        table = read(Read("data", f"costs of {name}", (*slots, None)))
        looked_up = Formula("lookup", table, read(Read("position", name, slots)))
        terms.append(Term(f"costs of {name}", "energy", looked_up, Extent(axes), span))
    return graph.with_terms(terms).with_data({f"costs of {n}": each for n, each in costs.items()})
