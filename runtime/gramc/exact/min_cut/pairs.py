"""A factor graph whose terms read two sites at most, as costs on numbered nodes.

A factor graph goes in. Out come each node's own costs, the pairs, and the few steps between nodes.
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.memory import memory_limit
from gramc.graph.costs import site_costs
from gramc.graph.evaluate import box_shape, window
from gramc.graph.factor_graph import FactorGraph, once_per_graph
from gramc.graph.factors import Factor, factors_of, joint_classes
from gramc.graph.problem import Fields, position_type
from gramc_compiler.ir.formula import Formula, product

MOST_SLOTS = 128  # arcs a node, so that their capacities add up within 64 bits


class PairTable(NamedTuple):
    """The sum of the factors that have the same two sites, at each point of their box."""

    first: Array  # nodes
    second: Array
    classes: Array  # [symbol, symbol]
    costs: Array  # [class, point], with one point if all are alike


@dataclass(frozen=True)
class PairModel:
    """The nodes are the sites of all free fields, one field after another."""

    shapes: dict[str, tuple[int, ...]]
    symbols: dict[str, int]
    own: Array  # [symbol, node]; infinite for a symbol that a pin or the alphabet rules out
    pairs: list[PairTable]
    steps: Array  # from a node to its neighbours; each is followed by its opposite

    def flat(self, fields: Fields) -> Array:
        return np.concatenate([fields[name].ravel() for name in self.shapes], dtype=np.uint16)

    def fields(self, flat: Array) -> Fields:
        parts = np.split(flat, np.cumsum([math.prod(shape) for shape in self.shapes.values()]))
        return {
            name: part.astype(position_type(self.symbols[name])).reshape(shape)
            for (name, shape), part in zip(self.shapes.items(), parts, strict=False)
        }


def _summands(formula: Formula) -> list[Formula]:
    """Multiplied out, as far as it reads more than two sites and is linear in one sum."""
    if len(formula.sites) > 2 and formula.op == "+":
        return [part for operand in formula.operands for part in _summands(operand)]
    reading = [operand for operand in formula.operands if operand.sites]
    if len(formula.sites) > 2 and formula.op == "*" and len(reading) == 1:
        weights = [operand for operand in formula.operands if not operand.sites]
        return [product(*weights, part) for part in _summands(reading[0])]
    return [formula]


@once_per_graph
def _factors(graph: FactorGraph) -> list[Factor]:
    """A finite weight on a sum of pairs becomes a factor for each pair, on the same box."""
    found: list[Factor] = []
    for factor in graph.local_factors:
        if len(factor.sites) > 2 and factor.finite:
            terms = (replace(factor.term, formula=each) for each in _summands(factor.term.formula))
            found += factors_of(factor.problem, terms)
        else:
            found.append(factor)
    return found


def why_not_pairs(graph: FactorGraph) -> str | None:
    """By the model's form alone."""
    for rule in graph.program.rules:
        if rule.local is None:
            return f"`{rule.name}` is not a short list of forbidden words"
    wide = (each.name for each in _factors(graph) if len(each.sites) > 2)
    return next((f"`{name}` reads more than two sites" for name in wide), None)


def _own_costs(graph: FactorGraph, nodes: dict[str, Array]) -> Array:
    unary = [factor for factor in _factors(graph) if len(factor.sites) == 1]
    most, parts = max(map(graph.symbols, nodes)), []
    for name in nodes:
        costs = site_costs(graph, name, unary)
        if (pins := graph.pinned.get(name)) is not None:
            for symbol, plane in enumerate(costs):
                plane[(pins >= 0) & (pins != symbol)] = math.inf
        costs, spare = costs.reshape(len(costs), -1), most - len(costs)
        parts.append(
            np.pad(costs, [(0, spare), (0, 0)], constant_values=np.inf) if spare else costs
        )
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)


def _ends(graph: FactorGraph, factor: Factor, nodes: dict[str, Array]) -> list[Array]:
    ends = (window(graph, nodes[site.field], site.slots, factor.box) for site in factor.sites)
    return [np.broadcast_to(end, box_shape(factor.box)).flatten() for end in ends]


@once_per_graph
def pair_model(graph: FactorGraph) -> PairModel | str:
    """Or else the reason why there is none."""
    if reason := why_not_pairs(graph):
        return reason
    shapes, sites = {name: graph.shape(name) for name in graph.free}, graph.free_sites
    groups: dict[Hashable, list[Factor]] = {}
    for factor in _factors(graph):
        if len(factor.sites) == 2:
            groups.setdefault((factor.sites, *factor.box.items()), []).append(factor)
    entries = sum(joint_classes(factors).entries for factors in groups.values())
    # Each pair has two arcs, with a real and a whole capacity, and two ends.
    needed = 8 * entries + sites * (40 * len(groups) + 8 * max(map(graph.symbols, shapes)) + 48)
    if sites > np.iinfo(np.int32).max or 2 * needed > memory_limit():
        return "its graph would fill more than half of the memory"
    nodes, first = {}, 0
    for name, shape in shapes.items():
        nodes[name] = np.arange(first, first + math.prod(shape), dtype=np.int32).reshape(shape)
        first += nodes[name].size
    pairs, distances = [], set()
    for factors in groups.values():
        one, other = _ends(graph, factors[0], nodes)
        apart = np.abs(other - one)
        distances |= {int(apart[0]), *np.unique(apart[1:][apart[1:] != apart[:-1]]).tolist()}
        if 2 * len(distances - {0}) > MOST_SLOTS:
            return f"`{factors[0].name}` joins sites at too many different offsets"
        classes = joint_classes(factors)
        pairs.append(
            PairTable(one, other, classes.of_choice.reshape(factors[0].counts), classes.table())
        )
    steps = np.outer(np.array(sorted(distances - {0}), np.intp), [1, -1]).ravel()
    symbols = {name: graph.symbols(name) for name in shapes}
    return PairModel(shapes, symbols, _own_costs(graph, nodes), pairs, steps)
