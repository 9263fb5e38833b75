"""The partition function: a factor graph and what is needed in, log Z and expectations out.

It is exact along lines and by elimination. Elsewhere it comes from annealed importance sampling.
"""

from gramc.exact.elimination import expectations as by_elimination
from gramc.exact.lines import expectations as along_lines
from gramc.graph.expectations import Expectations, Needed
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.line_totals import all_constant_energy
from gramc.plan import make_plan
from gramc.solving import Options


def expectations(graph: FactorGraph, needed: Needed, options: Options) -> Expectations:
    """Under exp(−energy / temperature), over the free fields, which are all discrete."""
    if not graph.free:
        return Expectations("exact", -all_constant_energy(graph) / options.temperature[-1])
    plan = make_plan("evidence", graph, options.method, options.device, options.iterative)
    if plan.method == "ais":
        from gramc.evidence.importance import annealed_expectations  # which loads the samplers

        return annealed_expectations(graph, needed, options)
    engine = by_elimination if plan.eliminates else along_lines
    found: Expectations = engine.expectations(graph, needed, options)
    return found
