"""The factor graph of the free discrete fields: the one form that every discrete method reads.

A bound problem goes in. Its factors and rules come out, each bound to the data once.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import Any, TypeVar

from gramc.graph.couplings import Couplings, survey
from gramc.graph.factors import Factor, factors_of
from gramc.graph.problem import Problem
from gramc.graph.rewrite import for_solvers
from gramc.graph.rules import BoundRule, bind_rules

Derived = TypeVar("Derived")


@dataclass(frozen=True, eq=False)
class FactorGraph(Problem):
    """A problem with the same energy, whose terms have been rewritten for solvers and bound."""

    @cached_property
    def _plain(self) -> Problem:
        """Factors refer to this, since a cycle through the graph would keep its data alive."""
        return self.as_a(Problem)

    @cached_property
    def factors(self) -> tuple[Factor, ...]:
        return tuple(factors_of(self._plain, self.program.terms))

    @cached_property
    def local_factors(self) -> tuple[Factor, ...]:
        """The factors, and those that stand for rules which forbidden words define."""
        terms = (term for rule in self.program.rules for term in rule.local or ())
        return (*self.factors, *factors_of(self._plain, terms))

    @cached_property
    def _lowered(self) -> tuple[Problem, tuple[BoundRule, ...]]:
        return bind_rules(self._plain)

    @property
    def with_cuts(self) -> Problem:
        """The problem that also has the rules' hidden fields, which no result shows."""
        return self._lowered[0]

    @property
    def rules(self) -> tuple[BoundRule, ...]:
        return self._lowered[1]

    @property
    def ties(self) -> tuple[Factor, ...]:
        """The hard factors that decide the hidden fields."""
        return tuple(tie for rule in self.rules for tie in rule.ties)

    @cached_property
    def couplings(self) -> Couplings:
        return survey(self._plain, self.local_factors)

    @cached_property
    def derived(self) -> dict[object, Any]:
        """What `once_per_graph` keeps."""
        return {}

    @property
    def hard(self) -> bool:
        """Whether a hard rule joins sites, so that legal fields must be searched for."""
        return self.couplings.hard or any(r.rule.local is None and r.hard for r in self.rules)


def once_per_graph(derive: Callable[[FactorGraph], Derived]) -> Callable[[FactorGraph], Derived]:
    """Keeps a function's result on the graph. That result may hold factors and bound rules, but
    not the graph itself: the cycle would keep the run's data alive until the next collection."""

    @wraps(derive)
    def kept(graph: FactorGraph) -> Derived:
        if derive not in graph.derived:
            graph.derived[derive] = derive(graph)
        found: Derived = graph.derived[derive]
        return found

    return kept


def factor_graph(problem: Problem) -> FactorGraph:
    if isinstance(problem, FactorGraph):
        return problem
    return for_solvers(problem).as_a(FactorGraph)
