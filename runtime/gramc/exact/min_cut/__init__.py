"""Minimum cuts: the exact lowest energy of two labels, and large moves among more.

A factor graph of pairs goes in, and labels come out. Two labels are solved exactly if the model is
submodular, or would be with the labels of some sites swapped.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.exact.min_cut.capacities import add_pairs, first_bounds, in_units, join_by_parity
from gramc.exact.min_cut.flow import sink_side
from gramc.exact.min_cut.pairs import PairModel, pair_model, why_not_pairs
from gramc.graph.cost_levels import POINTS
from gramc.graph.costs import site_costs, whole_box
from gramc.graph.evaluate import pieces
from gramc.graph.factor_graph import FactorGraph, once_per_graph
from gramc.graph.problem import Fields

UNITS = 2.0**54  # in the largest capacity. Those of a node's arcs then add up within 64 bits
PRECISION = 1e-9  # as a share of the cut, which rounding the capacities may cost

GiveUp = Callable[[], bool]


class CutGraph(NamedTuple):
    choices: Array  # [2, node]: symbols
    excess: Array  # the cost of each node's second choice, less that of its first
    capacity: Array  # [node, slot]
    exact: bool  # whether every pair is submodular


class MinCut(NamedTuple):
    fields: Fields
    slack: float | None  # the most by which they miss the lowest energy, unless time ran out


def _cut_graph(model: PairModel, choices: Array, own: Array) -> CutGraph:
    """`own` holds the costs of the choices, and is used up."""
    capacity = np.zeros((choices.shape[1], len(model.steps)))
    raised = sum(add_pairs(pair, choices, model.steps, own, capacity) for pair in model.pairs)
    with np.errstate(invalid="ignore"):  # where neither choice is legal
        excess = own[1] - own[0]
    excess[np.isnan(excess)] = 0
    return CutGraph(choices, excess, capacity, not raised)


def _solved(model: PairModel, graph: CutGraph, give_up: GiveUp) -> MinCut:
    """Flows are whole numbers, so they lose nothing. A capacity above a known cut is as good as
    infinite, and sets the unit. If a far cheaper cut turns up, it starts over in finer units."""
    choices, excess, capacity, _ = graph
    known, least = first_bounds(model.steps, excess, capacity)
    residual, left = np.empty(capacity.size, np.int64), np.empty(len(excess), np.int64)
    while True:
        unit = max(2 * (known or min(least, 1.0)) / UNITS, np.finfo(float).smallest_normal)
        in_units(capacity.ravel(), unit, UNITS, residual)
        in_units(excess, unit, UNITS, left)
        supply = np.maximum(left, 0)
        second, finished = sink_side(model.steps, residual, left, give_up)
        flow = unit * float((supply - np.maximum(left, 0)).sum(dtype=float))
        # Each arc across the cut, and each node, has lost less than a unit.
        lost = unit * (capacity.size + len(excess)) if flow or least < unit else 0.0
        if not finished or lost <= PRECISION * flow or 2 * (flow + lost) >= known:
            fields = model.fields(np.where(second, choices[1], choices[0]))
            return MinCut(fields, lost if finished else None)
        known = flow + lost


def why_not_two_labels(graph: FactorGraph) -> str | None:
    """By the model's form alone."""
    wide = (f"`{name}` has more than two symbols" for name in graph.free if graph.symbols(name) > 2)
    return next(wide, None) or why_not_pairs(graph)


@once_per_graph
def _submodular(graph: FactorGraph) -> tuple[PairModel, CutGraph] | str:
    if isinstance(model := why_not_two_labels(graph) or pair_model(graph), str):
        return model
    # A site with one legal symbol has it for both choices, so that its pairs cannot frustrate.
    own = model.own[[0, -1]]
    choices = np.array([own[0] == np.inf, own[1] < np.inf], np.uint16) * (len(model.own) > 1)
    forced = choices[0] == choices[1]
    own[:, forced], choices[:, forced] = 0, choices[1, forced]
    if not (found := _cut_graph(model, choices, own.copy())).exact:
        parents, flipped = np.arange(len(forced)), np.zeros(len(forced), np.uint8)
        if not all(join_by_parity(pair, choices, parents, flipped) for pair in model.pairs):
            return "its couplings are frustrated, so no swap of labels makes it submodular"
        found = _cut_graph(model, *(np.where(flipped, a[::-1], a) for a in (choices, own)))
    return model, found


def why_not_min_cut(graph: FactorGraph) -> str | None:
    found = _submodular(graph)
    return found if isinstance(found, str) else None


def is_seeded(graph: FactorGraph) -> bool:
    """Whether it is a minimum cut in which most sites have no preference of their own. Messages
    would have to carry the few seeds across the whole grid. A sample of the sites decides."""
    if why_not_two_labels(graph):
        return False
    unary, indifferent = [each for each in graph.factors if len(each.sites) == 1], []
    for name in graph.free:
        whole = whole_box(graph, name)
        middle = next(pieces({axis: at[len(at) // 2 :] for axis, at in whole.items()}, 1, POINTS))
        costs = site_costs(graph, name, unary, middle)
        indifferent.append((costs[0] == costs[-1]).ravel())
    return bool(np.concatenate(indifferent).mean() > 1 / 2) and why_not_min_cut(graph) is None


def min_cut(graph: FactorGraph, give_up: GiveUp) -> MinCut:
    """Of a model that `why_not_min_cut` passes. If the fields are illegal, so are all others."""
    found = _submodular(graph)
    assert not isinstance(found, str)
    return _solved(*found, give_up)


def fused(model: PairModel, fields: Fields, others: Fields, give_up: GiveUp) -> Fields:
    """A fusion move: each site keeps its symbol in the legal `fields`, or takes that in `others`.

    Where those are all one symbol, it is an expansion move (Boykov, Veksler and Zabih, 2001).
    """
    choices = np.stack([model.flat(fields), model.flat(others)])
    own = np.take_along_axis(model.own, choices, 0)
    barred = own[1] == np.inf
    choices[1, barred], own[1, barred] = choices[0, barred], own[0, barred]
    return _solved(model, _cut_graph(model, choices, own), give_up).fields
