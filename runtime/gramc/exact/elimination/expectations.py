"""log Z by elimination, and the marginals of factors.

A factor graph and what is needed of it go in, and exact expectations come out.
"""

from gramc.exact.elimination.engine import Elimination
from gramc.exact.elimination.planning import elimination_plan
from gramc.exact.elimination.potentials import FactorPotential
from gramc.graph.expectations import Expectations, Needed
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.score import constant_energy
from gramc.solving import Options
from gramc_compiler.errors import DataError


def expectations(graph: FactorGraph, needed: Needed, options: Options) -> Expectations:
    rules = [*needed.penalties, *needed.weighted]
    plan = elimination_plan(graph, [rule.name for rule in rules])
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
    for rule in rules:
        arcs, own = plan.potentials[rule][0], rule.automaton
        usage = arcs.marginals(elimination.shares(arcs), pooled=True) * arcs.free.size
        usage = usage.reshape(own.states, own.symbols, own.states)
        found.usage[rule.name] = usage[own.source, own.symbol, own.target]
    found.count_violations(needed)
    return found
