"""log Z with the expectations of a graph's factors: what its gradient, and so learning, rests on.

A method is told what is `Needed`, and gives back `Expectations`.
"""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from gramc.backend.arrays import Array
from gramc.graph.factors import Factor
from gramc.graph.rules import BoundRule, rule_automaton
from gramc_compiler.ir.formula import ONE
from gramc_compiler.ir.program import LineRule


@dataclass(frozen=True)
class Needed:
    """With nothing in it, log Z alone is worked out."""

    factors: Collection[Factor] = ()
    by_point: Collection[Factor] = ()  # those of them whose mean over their points will not do
    penalties: Collection[BoundRule] = ()
    weighted: Collection[BoundRule] = ()  # those whose grammars' weights vary

    def __bool__(self) -> bool:
        return bool(self.factors or self.penalties or self.weighted)


@dataclass
class Expectations:
    method: str
    log_z: float
    error: float = 0.0  # the standard error of `log_z`
    # [*symbol at each site, *box]: the probability of each choice. Along an axis of length 1, it is
    # the mean over the points of the box.
    marginals: dict[Factor, Array] = field(default_factory=dict)
    violations: dict[BoundRule, float] = field(default_factory=dict)  # what each penalty multiplies
    usage: dict[str, Array] = field(default_factory=dict)  # of each arc, by the name of its rule
    diagnostics: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def count_violations(self, needed: Needed) -> None:
        """From the usage of the arcs."""
        for rule in needed.penalties:
            unit = rule_automaton(rule.problem, counting_violations(rule.rule))
            self.violations[rule] = float(self.usage[rule.name] @ unit.cost)


def counting_violations(rule: LineRule) -> LineRule:
    """The rule whose energy is what its penalty multiplies."""
    return replace(rule, penalty=ONE)
