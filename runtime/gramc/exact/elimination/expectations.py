"""log Z by elimination, and the marginals of factors.

A factor graph and what is needed of it go in, and exact expectations come out.
"""

import numpy as np

from gramc.exact.elimination.engine import Elimination
from gramc.exact.elimination.planning import elimination_plan
from gramc.exact.elimination.potentials import FactorPotential
from gramc.graph.expectations import Expectations, Needed, counting_violations
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.rules import rule_automaton
from gramc.graph.score import constant_energy
from gramc.solving import Options
from gramc_compiler.errors import DataError


def expectations(graph: FactorGraph, needed: Needed, options: Options) -> Expectations:
    plan = elimination_plan(graph, [rule.name for rule in needed.penalties])
    by_point = [plan.potentials[factor][0] for factor in needed.by_point]
    elimination = Elimination(plan, options, by_point)
    if needed:
        elimination.marginals()
    else:
        elimination.sum_out()
    log_z = elimination.log_z - constant_energy(graph) / options.temperature[-1]
    found = Expectations("exact", log_z, diagnostics=dict(plan.sizes))
    for factor in needed.factors:
        if not isinstance(potential := plan.potentials[factor][0], FactorPotential):
            raise DataError(f"`{factor.name}` reads too many sites for its expectation to be held")
        pooled = potential not in by_point
        found.marginals[factor] = potential.marginals(elimination.shares(potential), pooled)
    for rule in needed.penalties:
        arcs = plan.potentials[rule][0]
        unit = rule_automaton(graph, counting_violations(rule.rule))
        usage = arcs.marginals(elimination.shares(arcs), pooled=True) * arcs.free.size
        usage = usage.reshape(unit.states, unit.symbols, unit.states)
        found.violations[rule] = float(
            np.dot(usage[unit.source, unit.symbol, unit.target], unit.cost)
        )
    return found
