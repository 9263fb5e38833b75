"""The gradient of log Z, which is minus the expected gradient of the energy.

A factor graph and the names of some data go in. Out come the expectations that the gradient needs,
and once it is given those, the gradient by each entry of those data.
"""

import math
from collections.abc import Callable, Collection, Sequence
from functools import cached_property

import numpy as np

from gramc.backend import compiled
from gramc.backend.arrays import Array
from gramc.evidence.grammar_weights import usage_by, weight_slopes
from gramc.graph.evaluate import (
    COSTS_A_PIECE,
    Box,
    box_of,
    box_shape,
    over,
    pieces,
    tabulate,
    window,
)
from gramc.graph.expectations import Expectations, Needed, counting_violations
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.line_totals import times_counted
from gramc.graph.operations import operator_of
from gramc.graph.problem import Problem
from gramc.graph.row_sums import ENTRY, RowSum, chances_within
from gramc.graph.rules import fields_of, rule_energy
from gramc_compiler.ir.formula import ZERO, Formula, read
from gramc_compiler.ir.program import LineRule
from gramc_compiler.ir.reads import Read, Site
from gramc_compiler.operators import OPERATORS

Gradient = dict[str, Array]


def slopes(formula: Formula, names: Collection[str]) -> list[tuple[str, Formula, Formula]]:
    """For each entry of those data that a formula reads: its array, itself, and the derivative."""
    found = []
    for name in dict.fromkeys(each.name for each in formula.reads if each.name in names):
        derivatives = compiled.stage("derive.differentiate:derivatives", formula, name)
        found += [(name, entry, slope) for entry, slope in derivatives.items() if slope != ZERO]
    return found


def _moves(problem: Problem, *formulas: Formula) -> bool:
    """Whether any of them reads other data at other points."""
    reads = (each for formula in formulas for each in formula.reads)
    given = (each for each in reads if not each.of_field or each.name in problem.known)
    return any(slot.anchor == "site" for each in given for slot in each.placed)


def _varies(rule: LineRule, names: Collection[str]) -> bool:
    return rule.weights is not None and any(name in names for name in rule.weights.lengths)


def needed_for(graph: FactorGraph, names: Collection[str]) -> Needed:
    own = {f: found for f in graph.factors if (found := slopes(f.term.formula, names))}
    by_point = [f for f, found in own.items() if any(_moves(graph, e, s) for _, e, s in found)]
    penalties = [r for r in graph.rules if r.rule.penalty and slopes(r.rule.penalty, names)]
    weighted = [r for r in graph.rules if _varies(r.rule, names)]
    return Needed(list(own), by_point, penalties, weighted)


def add_slopes(
    gradient: Gradient,
    problem: Problem,
    formula: Formula,
    sites: Sequence[Site],
    box: Box,
    weights: Array,
    placed: Callable[[Formula], Formula] | None = None,
    squared: bool = False,
) -> None:
    """Adds a formula's derivatives or their squares over a box, weighted [*symbols, *box].

    `placed` says where in its gradient the derivative by an entry goes.
    """
    choices = math.prod(weights.shape[: len(sites)])
    for name, entry, slope in slopes(formula, gradient):
        rows = None if placed else RowSum.of(problem, formula, sites, box, name)
        if rows and rows.has_finite_weights(box):
            for *_, of_shape in slopes(rows.form.shape, [ENTRY.value.name]):
                rows.add_gradient(gradient[name], of_shape, box, weights, squared)
            continue
        entry, slope = placed(entry) if placed else entry, slope**2 if squared else slope
        steady = weights.size == choices and not _moves(problem, entry, slope)
        entries = ReachedEntries(problem, entry, sites, gradient[name])
        for part in [box] if steady else pieces(box, choices, COSTS_A_PIECE):
            own = chances_within(weights, box, part)
            with np.errstate(invalid="ignore"):
                values = own * tabulate(problem, slope, sites, part)
                if not np.isfinite(values.sum()):  # what never happens adds nothing
                    values = np.where(own == 0, 0, values)
            entries.add(
                part, np.broadcast_to(values, (*values.shape[: len(sites)], *box_shape(part)))
            )


class ReachedEntries:
    """The places in an array that a read or a lookup reaches, by the symbols at some sites."""

    def __init__(
        self, problem: Problem, entry: Formula, sites: Sequence[Site], array: Array
    ) -> None:
        self._problem, self._sites, self._array = problem, sites, array
        table, *self._indices = entry.operands if entry.op == "lookup" else [entry]
        self._slots = table.value.slots

    @cached_property
    def _numbered(self) -> Problem:
        numbers = np.arange(self._array.size, dtype=np.float64).reshape(self._array.shape)
        return self._problem.with_data({"places": numbers})

    def _view(self, part: Box) -> Array | None:
        """[*symbol at each site, *part], if any indices are just those symbols."""
        reads = [index.value if index.op == "read" else None for index in self._indices]
        if reads and [r and r.kind == "position" and r.site for r in reads] != list(self._sites):
            return None
        view = window(self._problem, self._array, self._slots, part)
        if not np.may_share_memory(view, self._array):  # it wraps, or is mirrored
            return None
        if not reads:
            return view[(None,) * len(self._sites) + (...,)]
        return view[tuple(slice(self._problem.symbols(site.field)) for site in self._sites)]

    def places(self, part: Box) -> Array:
        """Flat indices [*symbol at each site, *part], with length 1 where they are all the same."""
        table = read(Read("data", "places", self._slots))
        place = Formula("lookup", table, *self._indices) if self._indices else table
        places = tabulate(self._numbered, place, self._sites, part)
        places = places[tuple(slice(None if stride else 1) for stride in places.strides)]
        with np.errstate(invalid="ignore"):  # where an index is missing, the value is 0
            return np.asarray(places.astype(np.intp).clip(0, self._array.size - 1))

    def add(self, part: Box, values: Array) -> None:
        """`values` are [*symbol at each site, *part]."""
        if (view := self._view(part)) is not None:
            view += _summed(values, [n for n, size in enumerate(view.shape) if size == 1])
            return
        places = self.places(part)
        same = [n for n, size in enumerate(places.shape) if size == 1]
        np.add.at(self._array.reshape(-1), places.ravel(), _summed(values, same).ravel())


def _summed(values: Array, dimensions: Sequence[int]) -> Array:
    """Along some dimensions, without visiting what is merely broadcast."""
    repeated = [n for n in dimensions if not values.strides[n]]
    once = values[tuple(slice(1 if n in repeated else None) for n in range(values.ndim))]
    total = once.sum(tuple(dimensions), keepdims=True)
    return np.asarray(total * math.prod(values.shape[n] for n in repeated))


def mean_energy_gradient(
    graph: FactorGraph, names: Collection[str], found: Expectations
) -> Gradient:
    """`names` must hold the results of the operators that rest on any of them. Each of the others
    gets its gradient both from the terms that read it and through those operators."""
    gradient = {name: np.zeros(graph.data[name].shape) for name in names if name in graph.data}
    for factor, marginals in found.marginals.items():
        add_slopes(gradient, graph, factor.term.formula, factor.sites, factor.box, marginals)
    for term in graph.program.terms:
        if not graph.unknowns(term) and (box := box_of(graph, term.extent)) is not None:
            add_slopes(
                gradient, graph, term.formula, (), box, times_counted(graph, term.extent, box)
            )
    violations = [(rule.rule, count) for rule, count in found.violations.items()]
    for rule in graph.program.rules:
        if rule.penalty and not fields_of(graph, rule):
            violations.append((rule, float(rule_energy(graph, counting_violations(rule), {})[0])))
    for rule, count in violations:
        add_slopes(gradient, graph, rule.penalty or ZERO, (), {}, np.array(count))
    for rule in (each for each in graph.program.rules if _varies(each, names)):
        if rule.name not in found.usage:
            found.usage[rule.name] = usage_by(graph, rule, {})
        for name, slope in weight_slopes(graph, rule, found.usage[rule.name]).items():
            if name in gradient:
                gradient[name] += slope
    _through_operators(gradient, graph)
    return gradient


def _through_operators(gradient: Gradient, problem: Problem) -> None:
    """By their adjoints, the last first. Edges change only by jumps, so nothing passes them."""
    for name, operation in reversed(problem.program.operations.items()):
        if name not in gradient or not OPERATORS[operation.operator].linear:
            continue
        of_operand = operator_of(problem, operation, 1).adjoint(gradient[name])
        if operation.operand in gradient:
            gradient[operation.operand] += of_operand
        let = problem.program.lets.get(operation.operand)
        if let and (box := box_of(problem, let.extent)) is not None:
            add_slopes(gradient, problem, let.formula, (), box, of_operand[over(box)])
