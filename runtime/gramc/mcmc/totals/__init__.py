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
from gramc.graph.factors import Factor, factors_of
from gramc.graph.problem import Fields
from gramc.graph.rules import fields_of, rule_automaton, rule_energy
from gramc.graph.score import constant_energy, term_total
from gramc.mcmc.states import States, Storage, states_of
from gramc.mcmc.totals.counting import BitCounts, few_tables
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
        self._counts: dict[Storage, BitCounts | None] = {}

    @cached_property
    def _constants(self) -> dict[str, float]:
        settled = {n: term for n, term in self.terms.items() if not self.graph.unknowns(term)}
        found = {name: float(term_total(self.graph, t, {})[0]) for name, t in settled.items()}
        return dict.fromkeys(self.terms, 0.0) | found | {ENERGY: constant_energy(self.graph)}

    @cached_property
    def _factors(self) -> list[tuple[str, Factor]]:
        found = [(ENERGY, factor) for factor in self.graph.factors if factor.term.kind != "forbid"]
        for name, term in self.terms.items():
            found += [(name, factor) for factor in factors_of(self.graph, [term])]
        return found

    @cached_property
    def _parts(self) -> list[tuple[str, Part]]:
        parts = [(name, factor_total(self.graph, factor)) for name, factor in self._factors]
        return parts + [(ENERGY, part) for part in self._rule_parts(self.graph.program.rules)]

    def _bit_counts(self, storage: Storage, row: int) -> BitCounts | None:
        """Only if all terms can be counted: once fields are unpacked, tables cost little more."""
        if self._rule_parts(self.graph.program.rules) or not self._factors:
            return None
        names, tabled = list(self._constants), []
        for name, factor in self._factors:
            if (tables := few_tables(factor)) is None:
                return None
            if name == ENERGY:  # which is infinite only for choices that never occur
                tables = [(np.where(table < math.inf, table, 0), at) for table, at in tables]
            if not all(np.isfinite(table).all() for table, _ in tables):
                return None
            tabled.append((names.index(name), factor, tables))
        counts = BitCounts(storage, row, tabled, len(names))
        return counts if counts.possible else None

    def _rule_parts(self, rules: Iterable[LineRule]) -> list[Part]:
        def part(rule: LineRule) -> Part:
            return lambda fields: rule_energy(self.graph, rule, fields)[0]

        return [part(rule) for rule in rules if _has_costs(self.graph, rule)]

    def __call__(self, states: States) -> dict[str, Array]:
        """Each is [look, chain]."""
        if (storage := states.storage) and states.cells is not None:
            if storage not in self._counts:
                self._counts[storage] = self._bit_counts(storage, states.cells.shape[-1])
            if counts := self._counts[storage]:
                sums = zip(self._constants.items(), counts(states), strict=True)
                return {name: each + constant for (name, constant), each in sums}
        fields = {n: a.reshape(-1, *a.shape[2:]) for n, a in states.fields().items()}
        count = len(next(iter(fields.values())))
        totals = {name: np.full(count, value) for name, value in self._constants.items()}
        for name, part in self._parts:
            totals[name] += part(fields)
        return {name: total.reshape(states.looks, -1) for name, total in totals.items()}

    def energies(self, fields: Fields) -> Array:
        """Of fields [chain, *sites]."""
        return np.asarray(self(states_of(fields))[ENERGY][0])
