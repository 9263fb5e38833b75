"""Estimates how wide a factor graph is, from its terms' offsets and its axes' sizes alone.

A factor graph goes in. Out come its components, each with the order of axes in which to sweep it,
and the size of the frontier that this sweep would carry.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass

from gramc.exact.lines.groups import Component, components
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.problem import Problem
from gramc.graph.rules import BoundRule


@dataclass(frozen=True)
class SweptComponent:
    component: Component
    parallel: tuple[str, ...]  # the axes along which nothing joins sites
    frontier_bits: dict[str, float]  # by each other axis, were it the slowest; the best is first

    @property
    def bits(self) -> float:
        """log₂ of the states of the frontier."""
        return min(self.frontier_bits.values(), default=0.0)


def swept_components(graph: FactorGraph, automata: Collection[str] = ()) -> list[SweptComponent]:
    """The rules named in `automata` keep their states, even where terms could stand for them."""
    found = []
    for whole in components(graph):
        component = _with_short_rules_as_factors(whole, automata)
        problem = graph.with_cuts
        axes = dict.fromkeys(a for n in component.fields for a in problem.program.fields[n].axes)
        joined = [axis for axis in axes if _joins(component, axis)]
        bits = {axis: _frontier_bits(problem, component, axis, joined) for axis in joined}
        parallel = tuple(axis for axis in axes if axis not in joined)
        best_first = dict(sorted(bits.items(), key=lambda item: item[1]))
        found.append(SweptComponent(component, parallel, best_first))
    return found


def _is_short(rule: BoundRule) -> bool:
    """Whether remembering the last few symbols takes no more states than the automaton has."""
    if rule.local is None:
        return False
    symbols = rule.problem.symbols(rule.fields[0])
    return all(each.choices <= symbols * rule.automaton.states for each in rule.local)


def _with_short_rules_as_factors(component: Component, automata: Collection[str]) -> Component:
    short = [rule for rule in component.rules if rule.name not in automata and _is_short(rule)]
    cuts, ties = {rule.cut for rule in short}, [tie for rule in short for tie in rule.ties]
    return Component(
        [name for name in component.fields if name not in cuts],
        [factor for factor in component.factors if factor not in ties]
        + [factor for rule in short for factor in rule.local or ()],
        [rule for rule in component.rules if rule not in short],
    )


def _joins(component: Component, axis: str) -> bool:
    for factor in component.factors:
        slots = {next((s for s in site.slots if s.axis == axis), None) for site in factor.sites}
        if len(slots) > 1:
            return True
    return any(rule.axis == axis for rule in component.rules)


def _frontier_bits(problem: Problem, component: Component, axis: str, joined: list[str]) -> float:
    """Of all that a sweep along an axis must remember: some slices of each field, and states."""
    ends = 2 if axis in problem.program.periodic else 1

    def slice_size(name: str) -> int:
        axes = problem.program.fields[name].axes
        return math.prod(problem.sizes[a] for a in axes if a != axis and a in joined)

    reach = dict.fromkeys(component.fields, 0)
    fixed: dict[str, set[object]] = {name: set() for name in component.fields}
    for factor in component.factors:
        along = [(site.field, s) for site in factor.sites for s in site.slots if s.axis == axis]
        first = min((slot.offset for _, slot in along if slot.anchor == "site"), default=0)
        for name, slot in along if len(factor.sites) > 1 else ():
            if slot.anchor == "site":
                reach[name] = max(reach[name], slot.offset - first)
            else:
                fixed[name].add(slot)
    bits = 0.0
    for name in component.fields:
        slices = min(ends * reach[name] + len(fixed[name]), problem.sizes[axis])
        if axis not in problem.program.fields[name].axes:
            slices = 1
        bits += slices * slice_size(name) * math.log2(problem.symbols(name))
    for rule in component.rules:
        states = math.log2(max(rule.automaton.states, 1))
        bits += states * (ends * slice_size(rule.fields[0]) if rule.axis == axis else 1)
    return bits
