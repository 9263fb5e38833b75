"""The factor graph of the free discrete fields: the one form that every discrete method reads."""

from dataclasses import dataclass
from functools import cached_property

from gramc.graph.couplings import Couplings, survey
from gramc.graph.factors import Factor, factors_of
from gramc.graph.problem import Problem
from gramc.graph.rewrite import for_solvers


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
    def couplings(self) -> Couplings:
        return survey(self._plain)

    @property
    def hard(self) -> bool:
        """Whether a hard rule joins sites, so that legal fields must be searched for."""
        rules = self.program.rules
        return self.couplings.hard or any(r.local is None and r.penalty is None for r in rules)


def factor_graph(problem: Problem) -> FactorGraph:
    if isinstance(problem, FactorGraph):
        return problem
    return for_solvers(problem).as_a(FactorGraph)
