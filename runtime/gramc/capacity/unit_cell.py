"""A translation-invariant model as one site that repeats: a factor graph in, that site's arcs out.

An arc leads from the state of the bond on a site's left to that on its right. On a plane it also
joins the states of the bonds above and below, which hold the rows that factors still need and the
states of the grammars that run down.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gramc.backend.arrays import Array
from gramc.capacity.endless import at_the_border, not_uniform
from gramc.exact.trellis import (
    Track,
    TrellisFactor,
    TrellisTooLarge,
    Variable,
    build_trellis,
    matches,
)
from gramc.graph.evaluate import box_of, evaluate
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.factors import MOST_ENTRIES, Factor
from gramc.graph.rules import BoundRule
from gramc_compiler.automata.perron import ROUNDING, TOLERANCE, perron
from gramc_compiler.errors import DataError, Infeasible
from gramc_compiler.ir.program import Term

MOST_ARCS = 2**20  # of one site
_ENDLESS = 2**30  # columns


@dataclass(frozen=True)
class SiteArcs:
    states: int  # of a bond along the line
    left: Array
    right: Array
    above: Array
    below: Array
    cost: Array


class UnitCell:
    def __init__(self, graph: FactorGraph, temperature: float, most_arcs: int) -> None:
        self._most_arcs = most_arcs
        self.graph, self.temperature, fields = graph, temperature, graph.with_cuts.program.fields
        self.axes = next(iter(fields.values())).axes
        factors = [f for f in (*graph.factors, *graph.ties) if not at_the_border(f.term, self.axes)]
        joining = {rule.axis for rule in graph.rules}
        for factor in factors:
            slots = {slot for site in factor.sites for slot in site.slots}
            if any(slot.anchor != "site" for slot in slots):
                raise not_uniform(factor.name, "joins every site to a fixed one")
            joining |= {a for a in self.axes if sum(slot.axis == a for slot in slots) > 1}
        # Where nothing joins the lines of a plane, one line tells all.
        *others, self.along = sorted(self.axes, key=joining.__contains__)
        self.down = others[0] if others and others[0] in joining else None
        self._symbols: list[int] = []
        self._above: list[int] = []  # the phases that make up each vertical bond
        self._below: list[int] = []
        self._factors: list[TrellisFactor] = []
        self._tracks: list[Track] = []
        # For each field, the phase of its site in this row, in the row above, and so on.
        self._rows = {name: [self._new_phase(len(each.symbols))] for name, each in fields.items()}
        for factor in factors:
            self._add_factor(factor)
        for rule in graph.rules:
            self._add_rule(rule)

    def _new_phase(self, symbols: int) -> int:
        self._symbols.append(symbols)
        return len(self._symbols) - 1

    def _phase(self, field: str, rows_up: int) -> int:
        rows = self._rows[field]
        while len(rows) <= rows_up:
            self._below.append(rows[-1])
            rows.append(self._new_phase(self._symbols[rows[0]]))
            self._above.append(rows[-1])
        return rows[rows_up]

    def _at_one_site(self, term: Term, values: Array, box: dict[str, range]) -> Array:
        """From values [..., *box], which are summed over any axis that the fields lack."""
        leading = values.ndim - len(box)
        for dimension, axis in reversed(list(enumerate(box, leading))):
            if axis not in self.axes:
                values = values.sum(dimension) * (len(box[axis]) // values.shape[dimension])
            elif (values == values.take([0], dimension)).all():
                values = values.take(0, dimension)
            else:
                raise not_uniform(term.name, f"changes along {axis}")
        return values / self.temperature

    def _add_factor(self, factor: Factor) -> None:
        if factor.choices > MOST_ENTRIES:
            raise DataError(f"`{factor.name}` reads too many sites for `capacity`")
        offsets = [{slot.axis: slot.offset for slot in site.slots} for site in factor.sites]
        last = {axis: max(each[axis] for each in offsets) for axis in self.axes}
        variables = tuple(
            Variable(
                self._phase(site.field, last[self.down] - at[self.down] if self.down else 0),
                last[self.along] - at[self.along],
            )
            for site, at in zip(factor.sites, offsets, strict=True)
        )
        table = self._at_one_site(factor.term, factor.whole_table(), factor.box)
        self._factors.append(TrellisFactor(variables, table))

    def _add_rule(self, rule: BoundRule) -> None:
        automaton, letter = rule.automaton, tuple(self._phase(name, 0) for name in rule.fields)
        automaton = replace(automaton, cost=automaton.cost / self.temperature)
        if rule.axis == self.along:
            self._tracks.append(Track(automaton, letter))
            return
        if automaton.states**2 * automaton.symbols > MOST_ENTRIES:
            raise DataError(f"`{rule.name}` has too many states for `capacity` on a plane")
        above, below = (self._new_phase(max(automaton.states, 1)) for _ in range(2))
        self._above.append(above)
        self._below.append(below)
        table = np.full((self._symbols[above], self._symbols[below], automaton.symbols), np.inf)
        table[automaton.source, automaton.target, automaton.symbol] = automaton.cost
        phases = above, below, *letter
        table = table.reshape([self._symbols[phase] for phase in phases])
        self._factors.append(TrellisFactor(tuple(map(Variable, phases)), table))

    @cached_property
    def constant(self) -> float:
        """What a site pays for the terms that read no field."""
        graph, total = self.graph, 0.0
        for term in graph.program.terms:
            box = box_of(graph, term.extent)
            if box and not graph.unknowns(term) and not at_the_border(term, self.axes):
                total += float(self._at_one_site(term, evaluate(graph, term.formula, box), box))
        return total

    @cached_property
    def arcs(self) -> SiteArcs:
        """Each way through one column of the endless trellis."""
        try:
            trellis = build_trellis(
                self._symbols, self._factors, self._tracks, _ENDLESS, "endless", self._most_arcs
            )
            left = right = np.arange(trellis.layers[0].sources)
            cost, chosen = np.full(len(left), self.constant), np.zeros((len(left), 0), np.int64)
            for layer in trellis.layers:
                order = np.argsort(layer.source, kind="stable")
                kept, arcs = matches(layer.source[order], right, self._most_arcs)
                arcs = order[arcs]
                left, right, cost = left[kept], layer.target[arcs], cost[kept] + layer.cost[arcs]
                chosen = np.column_stack([chosen[kept], layer.symbol[arcs]])
        except TrellisTooLarge as error:
            raise DataError(f"this model reaches too far for `capacity`: {error}") from None
        legal = cost < math.inf
        bonds = np.concatenate([chosen[legal][:, self._above], chosen[legal][:, self._below]])
        above, below = np.unique(bonds, axis=0, return_inverse=True)[1].reshape(2, -1)
        return SiteArcs(
            trellis.layers[0].sources, left[legal], right[legal], above, below, cost[legal]
        )

    def log_root(self) -> tuple[float, float, int]:
        """On a line: the log of the transfer matrix's Perron root, its error, and the states."""
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import connected_components

        arcs = self.arcs
        joined = csr_array((np.ones(len(arcs.cost)), (arcs.left, arcs.right)), (arcs.states,) * 2)
        component = connected_components(joined, connection="strong")[1]
        inside = np.flatnonzero(component[arcs.left] == component[arcs.right])
        if not inside.size:
            raise Infeasible("no endless line obeys the hard rules")
        inside = inside[np.lexsort((arcs.left[inside], component[arcs.left[inside]]))]
        roots, borders = [], np.flatnonzero(np.diff(component[arcs.left[inside]])) + 1
        for own in np.split(inside, borders):
            states, ends = np.unique([arcs.left[own], arcs.right[own]], return_inverse=True)
            source, target = ends.reshape(2, -1).astype(np.int32)
            found = perron(len(states), source, target, -arcs.cost[own])
            size = abs(found.log_root) + np.abs(found.log_vector).max()
            roots.append((found.log_root, TOLERANCE + ROUNDING * float(size)))
        return *max(roots), arcs.states
