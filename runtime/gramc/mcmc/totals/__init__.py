"""Totals of terms over legal chains: states in, a number for each look and chain out.

Each term is added up in the quickest way that its form allows: by counting bits in the move's own
storage, by looking its sites up in a table, or by the general evaluator. All give one value.
"""

import math
from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.factors import factors_of
from gramc.graph.problem import Fields
from gramc.graph.rules import fields_of, rule_automaton, rule_energy
from gramc.graph.score import constant_energy, term_total
from gramc.mcmc.states import States, states_of
from gramc.mcmc.totals.tables import Part, factor_total
from gramc_compiler.ir.program import ENERGY, LineRule, Term


def _has_costs(graph: FactorGraph, rule: LineRule) -> bool:
    automaton = rule_automaton(graph, rule)
    costs = np.concatenate([automaton.cost, automaton.start, automaton.end])
    return bool(fields_of(graph, rule) and costs[costs < math.inf].any())


class Totals:
    """The energy with its constants, and the sum of each of `terms` over its extent."""

    def __init__(self, graph: FactorGraph, terms: Mapping[str, Term] | None = None) -> None:
        self.graph, self.terms = graph, dict(terms or {})

    @cached_property
    def _constants(self) -> dict[str, float]:
        settled = {n: term for n, term in self.terms.items() if not self.graph.unknowns(term)}
        found = {name: float(term_total(self.graph, t, {})[0]) for name, t in settled.items()}
        return dict.fromkeys(self.terms, 0.0) | found | {ENERGY: constant_energy(self.graph)}

    @cached_property
    def _parts(self) -> list[tuple[str, Part]]:
        graph = self.graph
        soft = (factor for factor in graph.factors if factor.term.kind != "forbid")
        parts = [(ENERGY, factor_total(graph, factor)) for factor in soft]
        for name, term in self.terms.items():
            parts += [(name, factor_total(graph, each)) for each in factors_of(graph, [term])]
        return parts + [(ENERGY, part) for part in self._rule_parts(graph.program.rules)]

    def _rule_parts(self, rules: Iterable[LineRule]) -> list[Part]:
        def part(rule: LineRule) -> Part:
            return lambda fields: rule_energy(self.graph, rule, fields)[0]

        return [part(rule) for rule in rules if _has_costs(self.graph, rule)]

    def __call__(self, states: States) -> dict[str, Array]:
        """Each is [look, chain]."""
        fields = {n: a.reshape(-1, *a.shape[2:]) for n, a in states.fields().items()}
        count = len(next(iter(fields.values())))
        totals = {name: np.full(count, value) for name, value in self._constants.items()}
        for name, part in self._parts:
            totals[name] += part(fields)
        return {name: total.reshape(states.looks, -1) for name, total in totals.items()}

    def energies(self, fields: Fields) -> Array:
        """Of fields [chain, *sites]."""
        return np.asarray(self(states_of(fields))[ENERGY][0])
