"""Decides whether elimination can serve, and whether it is the cheaper way.

A factor graph goes in. Out comes its `EliminationPlan`, or the reason why there is none.

Work is counted in the entries that the buckets span. A forward pass takes about 1 ns for each.
"""

import itertools
import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from gramc.backend.arrays import Array
from gramc.exact.elimination.buckets import Buckets, Incidence, buckets_of, incidence_of
from gramc.exact.elimination.potentials import Potential, TooCostly, potentials_of
from gramc.exact.elimination.variables import NumberedVariables
from gramc.exact.elimination.width import SweptComponent, swept_components
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.factors import Factor
from gramc.graph.rules import BoundRule
from gramc_compiler.errors import DataError

LARGEST_MESSAGE = 2**26  # entries, which take 512 MB
MOST_TABULATED = 2**27  # entries of all the potentials
MOST_WORK = 2**36  # a few minutes
# Up to here it takes tenths of a second, as do the iterative methods on any model that is not easy.
WORK_AT_ONCE = 2**28
WORK_FOR_EVIDENCE = 2**32  # annealing takes seconds for any log Z
# What those cost a site: some hundreds of sweeps, and for probabilities to 0.01 some thousands.
WORK_A_SITE = {"map": 2**11, "sample": 2**11, "mean": 2**13, "evidence": 2**16}
FEW_VARIABLES = 2**16  # with no more, planning takes milliseconds, so several orders are tried
# Free sites scattered more thinly than this fall into small clusters: a plane percolates at 0.59.
SCATTERED = 0.5


@dataclass(frozen=True, eq=False)
class EliminationPlan:
    variables: NumberedVariables
    potentials: dict[Factor | BoundRule, list[Potential]]
    incidence: Incidence
    order: Array
    buckets: Buckets
    work: float

    @property
    def all_potentials(self) -> list[Potential]:
        return [each for own in self.potentials.values() for each in own]

    @property
    def sizes(self) -> dict[str, int]:
        """The diagnostics of a run."""
        return {"states": int(self.buckets.size.max(initial=1)), "entries": int(self.work)}


def _screen(graph: FactorGraph, swept: list[SweptComponent], most_work: float) -> None:
    """Refuses by the estimate of the width, before anything is done for each site."""
    problem = graph.with_cuts
    for each in swept:
        names = [name for name in each.component.fields if name in graph.free]
        sites = sum(math.prod(problem.shape(name)) for name in names)
        pinned = sum(np.count_nonzero(graph.pinned[n] >= 0) for n in names if n in graph.pinned)
        free_share = 1 - pinned / max(sites, 1)
        # The estimate may be twice too high, as where diagonal terms leave two sublattices apart.
        likely = each.bits * free_share / (2 if sites <= FEW_VARIABLES else 1)
        scattered = free_share <= SCATTERED and not each.component.rules
        if not scattered and likely > math.log2(min(most_work / max(sites, 1), LARGEST_MESSAGE)):
            raise TooCostly(f"elimination would carry about 2^{each.bits:,.0f} states")


def _planned(graph: FactorGraph, most_work: float, automata: Collection[str]) -> EliminationPlan:
    swept = swept_components(graph, automata)
    if most_work < MOST_WORK or graph.free_sites > FEW_VARIABLES:
        _screen(graph, swept, most_work)
    variables = NumberedVariables(graph.with_cuts, swept)
    potentials = potentials_of(variables)
    flat = [each for own in potentials.values() for each in own]
    tabulated = sum(each.choices * (len(each.variables) if each.varies else 1) for each in flat)
    if tabulated > MOST_TABULATED:
        raise TooCostly(f"elimination would need tables of {tabulated:,} entries")
    incidence, best = incidence_of(flat), None
    turns = variables.count <= FEW_VARIABLES and any(len(e.frontier_bits) > 1 for e in swept)
    mixed = any(len(each.component.fields) + len(each.component.rules) > 1 for each in swept)
    for turned, states_first in itertools.product(range(1 + turns), range(1 + mixed)):
        order = variables.order(bool(turned), bool(states_first))
        limit = best.work - 1 if best else most_work
        buckets, work = buckets_of(incidence, variables.domains, order, LARGEST_MESSAGE, limit)
        if work <= limit:
            best = EliminationPlan(variables, potentials, incidence, order, buckets, work)
    if best is None:
        raise TooCostly(f"elimination would take more than 2^{math.log2(most_work):.0f} steps")
    return best


def _plan_or_reason(
    graph: FactorGraph, most_work: float, automata: Collection[str] = ()
) -> EliminationPlan | str:
    key = _planned, frozenset(automata)
    found, tried = graph.derived.get(key, ("", 0))
    if isinstance(found, str) and most_work > tried:
        try:
            found = _planned(graph, most_work, automata)
        except TooCostly as reason:
            found = str(reason)
        graph.derived[key] = found, most_work
    if isinstance(found, EliminationPlan) and found.work > most_work:
        return f"elimination would carry {found.sizes['states']:,} states"
    planned: EliminationPlan | str = found
    return planned


def why_not_elimination(graph: FactorGraph, most_work: float = MOST_WORK) -> str | None:
    """None if it takes no more than so much work."""
    found = _plan_or_reason(graph, most_work)
    return found if isinstance(found, str) else None


def why_not_cheaper(graph: FactorGraph, task: str) -> str | None:
    """None if elimination costs less than iterating would."""
    free = graph.free_sites - sum(int((each >= 0).sum()) for each in graph.pinned.values())
    at_once = WORK_FOR_EVIDENCE if task == "evidence" else WORK_AT_ONCE
    return why_not_elimination(graph, min(max(at_once, free * WORK_A_SITE[task]), MOST_WORK))


def elimination_plan(graph: FactorGraph, automata: Collection[str] = ()) -> EliminationPlan:
    """The rules named in `automata` keep their states, even where terms could stand for them."""
    if isinstance(found := _plan_or_reason(graph, MOST_WORK, automata), str):
        raise DataError(f"this model cannot be solved exactly: {found}")
    return found


def describe(graph: FactorGraph) -> str:
    plan = elimination_plan(graph)
    return (
        f"{plan.variables.count:,} variables, eliminated one by one with up to "
        f"{plan.sizes['states']:,} states at a time"
    )
