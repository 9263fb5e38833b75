"""A long chain whose sites see the same few data again and again, as on letters or counts.

Its factor graph goes in. Out comes a short excerpt that has each kind of site once, and for any
params the marginals of each kind, added up over the whole chain. Gradients and sufficient
statistics are linear in those, so a fit takes them from the excerpt and never reads the rest again.
"""

import math
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from gramc.backend.arrays import Array
from gramc.exact.lines.dense_chain import MOST_STATES, WIDEST_SPREAD
from gramc.exact.lines.products import RecurringProduct, numbered
from gramc.graph.evaluate import evaluate, tabulate
from gramc.graph.expectations import Expectations
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.factors import Factor
from gramc.graph.line_totals import times_counted
from gramc_compiler.ir.formula import Formula
from gramc_compiler.ir.passes.join_lines import within_lines

FEWEST_SITES = 2**12  # fewer do not repay the finding of their kinds
RECURRENCES = 8  # times that the chain must be longer than its excerpt
GLANCE = 2**10  # sites, of which most differ if the data are continuous


def _formula(factor: Factor, axis: str) -> Formula:
    joined = factor.problem.borders is not None
    return (within_lines(factor.term, axis) if joined else factor.term).formula


def _last_site(factor: Factor) -> int:
    """At its first point."""
    (axis, size), slots = *factor.problem.sizes.items(), (site.slots[0] for site in factor.sites)
    return int(max(slot.index(factor.box.get(axis, range(1)).start, size) for slot in slots))


def _is_first_order(factor: Factor) -> bool:
    first, last = factor.sites[0].slots[0], factor.sites[-1].slots[0]
    steps = first.anchor == last.anchor and last.offset - first.offset == len(factor.sites) - 1 <= 1
    return steps and bool(factor.box) == (first.anchor == "site")


def _seen(formula: Formula, varied: Collection[str]) -> Iterator[Formula]:
    """Its largest parts that change from site to site, but not with the params or the field."""
    if any(each.of_field or each.name in varied for each in formula.reads):
        for operand in formula.operands:
            yield from _seen(operand, varied)
    elif any(slot.anchor == "site" for each in formula.reads for slot in each.placed):
        yield formula


def _whole_numbers(values: Array) -> Array:
    """From 0 and small, and equal where the values are."""
    least = values.min()
    if values.max() < least + len(values) and (values == np.rint(values)).all():
        return np.asarray(values - least).astype(np.intp)
    return np.unique(values, return_inverse=True)[1]


def _kinds(graph: FactorGraph, varied: Collection[str], ends: int) -> Array | None:
    """A number for each site but those at the `ends`, if they recur."""
    (axis, size), columns = *graph.sizes.items(), dict[tuple[Formula, int], None]()
    for factor in (each for each in graph.factors if each.box):
        shift = _last_site(factor) - factor.box[axis].start
        columns |= dict.fromkeys((part, shift) for part in _seen(_formula(factor, axis), varied))
    kinds = np.zeros(size - 2 * ends, np.intp)
    for pins in graph.pinned.values():
        kinds = numbered(pins[ends:-ends].astype(np.intp) + 1)[1]
    for part, shift in columns:
        values = evaluate(graph, part, {axis: range(ends - shift, size - ends - shift)})
        if len(np.unique(values[:GLANCE])) > GLANCE / 2:
            return None
        own = _whole_numbers(values)
        kinds = numbered(kinds * (own.max() + 1) + own)[1]
    return kinds


class Excerpt:
    """Both ends of the chain, and between them one site of each kind, with its surroundings."""

    def __init__(self, whole: FactorGraph, kinds: Array, ends: int) -> None:
        (self._axis, size), count = *whole.sizes.items(), int(kinds.max()) + 1
        examples, head, width = np.empty(count, np.intp), np.arange(ends), 2 * ends + 1
        examples[kinds] = np.arange(ends, size - ends)
        around = examples[:, None] + np.arange(-ends, ends + 1)
        sites = np.r_[: 2 * ends, around.ravel(), size - 2 * ends : size]
        self._places = np.r_[3 * ends + width * np.arange(count), head, len(sites) - ends + head]
        formulas = [_formula(each, self._axis) for each in whole.factors]
        formulas += [one for each in whole.program.observations for one in each.arguments]
        names = {each.name for one in formulas for each in one.reads if each.placed}
        self.graph = replace(
            whole,
            sizes={self._axis: len(sites)},
            data={n: each[sites] if n in names else each for n, each in whole.data.items()},
            pinned={name: each[sites] for name, each in whole.pinned.items()},
        )
        states = whole.symbols(whole.free[0])
        self._product = RecurringProduct(np.r_[count + head, kinds, count + ends + head], states)
        self._pins = np.zeros((1, states, len(self._places)))
        for pins in (each[self._places] for each in self.graph.pinned.values()):
            self._pins[:, (pins >= 0) & (pins != np.arange(states)[:, None])] = math.inf
        self._parts = list(map(self._placed, self.graph.factors))

    @staticmethod
    def of(graph: FactorGraph, varied: Collection[str]) -> "Excerpt | None":
        """If it is a first-order chain, and its sites recur."""
        program = graph.program
        if not (len(graph.sizes) == len(program.fields) == len(graph.free) == 1):
            return None
        (axis, size), factors = *graph.sizes.items(), graph.factors
        plain = not (program.rules or program.reals) and program.border(axis) == "free"
        if not plain or size < FEWEST_SITES or graph.symbols(graph.free[0]) > MOST_STATES:
            return None
        if len(factors) < len(program.terms) or not all(map(_is_first_order, factors)):
            return None
        for each in (one for term in program.terms for one in term.formula.reads if one.placed):
            if each.kind == "index" or each.name in varied or len(each.slots) > 1:
                return None
        ends = 1 + 2 * max(
            (abs(s.offset) for t in program.terms for s in t.extent.slots), default=0
        )
        if size < 4 * ends or (kinds := _kinds(graph, varied, ends)) is None:
            return None
        short = (kinds.max() + 3) * (2 * ends + 1) * RECURRENCES <= size
        return Excerpt(graph, kinds, ends) if short else None

    def _placed(self, factor: Factor) -> tuple[Formula, Array, Array, Array]:
        """Its formula; the kinds where it applies, its points there, and how often each counts."""
        points, count = self._places - _last_site(factor), len(factor.box.get(self._axis, [0]))
        kinds = np.flatnonzero((points >= 0) & (points < count))
        times = np.broadcast_to(times_counted(self.graph, factor.term.extent, factor.box), count)
        return _formula(factor, self._axis), kinds, points[kinds], times

    def expectations(self, graph: FactorGraph) -> Expectations | None:
        """`graph` is this one's, with any params. None where the general recursion must serve."""
        states, count = self._pins.shape[1:]
        costs = [self._pins.copy(), np.zeros((states, states, count))]  # by the number of sites
        for factor, (formula, kinds, points, _) in zip(graph.factors, self._parts, strict=True):
            table = tabulate(graph, formula, factor.sites, factor.box)
            table = table.reshape(*factor.counts, -1)
            costs[len(factor.sites) - 1][..., kinds] += table.take(points, -1, mode="clip")
        if not (np.isfinite(costs[1]).all() and np.ptp(costs[1]) <= WIDEST_SPREAD):
            return None
        log_z, steps = self._product.sums(np.moveaxis(costs[0] + costs[1], -1, 0))
        if not math.isfinite(log_z):
            return None
        found, steps = Expectations("exact", log_z), np.moveaxis(steps, 0, -1)
        for factor, (_, kinds, points, times) in zip(graph.factors, self._parts, strict=True):
            own = np.zeros((*factor.counts, len(times)))
            own[..., points] = (steps if len(factor.sites) > 1 else steps.sum(axis=0))[..., kinds]
            found.marginals[factor] = own * times if factor.box else own[..., 0]
        return found
