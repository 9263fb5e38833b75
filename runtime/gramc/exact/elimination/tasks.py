"""`map`, `sample` and `mean` by elimination: a factor graph and options in, an answer out."""

import numpy as np

from gramc.backend.arrays import Array
from gramc.exact.elimination.engine import Elimination
from gramc.exact.elimination.planning import EliminationPlan, elimination_plan
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.problem import Fields, position_type
from gramc.graph.score import constant_energy
from gramc.measurement import Measurement
from gramc.solving import Answer, Options
from gramc_compiler.ir.program import ENERGY

_DRAWS = 22  # the purpose of a random key
# Size alone decides whether a grid is solved here, so a caller finds the same keys at any size.
_AS_A_SEARCH = {"stopped": "gap"}
_AS_CHAINS = {"block": "the whole grid", "connectivity": "proved", "sweeps": 1, "r_hat": 1.0}


def _fields(graph: FactorGraph, plan: EliminationPlan, symbols: Array) -> Fields:
    """From the symbols [variable, *draws], with the pinned sites filled in."""
    fields = {}
    for name in graph.free:
        array = plan.variables.arrays[name]
        own = np.moveaxis(symbols[array.span], 0, -1)
        field = np.empty((*own.shape[:-1], array.numbers.size), position_type(array.symbols))
        if array.all_free:
            field[...] = own
        else:
            field[...] = ~array.numbers.ravel()
            field[..., array.numbers.ravel() >= 0] = own
        fields[name] = field.reshape(*own.shape[:-1], *array.numbers.shape)
    return fields


def probabilities_of(graph: FactorGraph, plan: EliminationPlan, beliefs: Array) -> Fields:
    """[*sites, symbol] for each free field, from what `Elimination.marginals` gives."""
    found = {}
    for name in graph.free:
        array, domains = plan.variables.arrays[name], plan.variables.domains
        first = domains[: array.span.start].sum()
        own = beliefs[first : first + domains[array.span].sum()].reshape(-1, array.symbols)
        if not array.all_free:
            own, of_free = np.equal.outer(~array.numbers, range(array.symbols)).astype(float), own
            own[array.numbers >= 0] = of_free
        found[name] = own.reshape(*array.numbers.shape, array.symbols)
    return found


def lowest(graph: FactorGraph, options: Options) -> Answer:
    """The fields of lowest energy, with that energy as the bound."""
    plan = elimination_plan(graph)
    symbols, cost = Elimination(plan, options).argmin()
    bound = constant_energy(graph) + cost
    return Answer(
        "exact", _fields(graph, plan, symbols), bound=bound, diagnostics=plan.sizes | _AS_A_SEARCH
    )


def sample(graph: FactorGraph, options: Options) -> Answer:
    """Independent exact draws, all from one forward pass."""
    plan = elimination_plan(graph)
    symbols = Elimination(plan, options).draws(options.draws, options.key(_DRAWS))
    return Answer("exact", _fields(graph, plan, symbols), diagnostics=plan.sizes | _AS_CHAINS)


def mean(graph: FactorGraph, options: Options) -> Answer:
    """The marginals and the mean energy. The labels are left to the caller."""
    elimination = Elimination(plan := elimination_plan(graph), options)
    probabilities = probabilities_of(graph, plan, elimination.marginals())
    measures = {ENERGY: Measurement(constant_energy(graph) + elimination.mean_cost)}
    diagnostics = plan.sizes | _AS_CHAINS | {"error": 0.0}
    return Answer("exact", {}, probabilities, diagnostics=diagnostics, measures=measures)
