"""Splits a factor graph into connected components, and each component into parallel lines.

A factor graph goes in. Out comes a `Line` for each component, or the reason why there is none.
"""

from dataclasses import dataclass, field

from gramc.exact.lines.line import Line, NotLines
from gramc.graph.factor_graph import FactorGraph, once_per_graph
from gramc.graph.factors import Factor
from gramc.graph.problem import Fields, Problem
from gramc.graph.rules import BoundRule
from gramc.solving import Answer
from gramc_compiler.errors import DataError


@dataclass
class Component:
    """Free fields that interact, with any known field whose rule they cut."""

    fields: list[str]
    factors: list[Factor] = field(default_factory=list)
    rules: list[BoundRule] = field(default_factory=list)


def components(graph: FactorGraph) -> list[Component]:
    order = list(graph.with_cuts.program.fields)
    parts: list[Factor | BoundRule] = [*graph.factors, *graph.ties, *graph.rules]
    members = {name: {name} for name in graph.free}
    for part in parts:
        merged = set().union(*(members.get(name, {name}) for name in part.fields))
        members |= dict.fromkeys(merged, merged)
    found = {min(names): Component(sorted(names, key=order.index)) for names in members.values()}
    for part in parts:
        component = found[min(members[part.fields[0]])]
        if isinstance(part, Factor):
            component.factors.append(part)
        else:
            component.rules.append(part)
    return list(found.values())


def _line(problem: Problem, component: Component) -> Line:
    first, *others = (problem.program.fields[name] for name in component.fields)
    for other in others:
        if set(other.axes) != set(first.axes):
            raise NotLines(f"`{first.name}` and `{other.name}` interact, but have different axes")
    # Each axis along which something joins sites, and one such thing.
    joining = {rule.axis: rule.name for rule in component.rules}
    for factor in component.factors:
        slots = {slot for site in factor.sites for slot in site.slots}
        for axis in first.axes:
            if sum(slot.axis == axis for slot in slots) > 1:
                joining.setdefault(axis, factor.name)
    if len(joining) > 1:
        raise NotLines(" and ".join(f"`{n}` joins sites along {a}" for a, n in joining.items()))
    axis = next(iter(joining), max(reversed(first.axes), key=problem.sizes.__getitem__))
    return Line(problem, axis, component.fields, component.factors, component.rules)


@once_per_graph
def _lines_or_reason(graph: FactorGraph) -> list[Line] | str:
    try:
        return [_line(graph.with_cuts, component) for component in components(graph)]
    except NotLines as reason:
        return str(reason)


def why_not_exact(graph: FactorGraph) -> str | None:
    """None if the model is independent lines, with a trellis of workable size."""
    found = _lines_or_reason(graph)
    return found if isinstance(found, str) else None


def describe(graph: FactorGraph) -> str:
    return "; ".join(
        f"lines of {', '.join(line.shown or line.fields[:1])} along {line.axis}, on a trellis of "
        f"{line.trellis.states:,} states and {line.trellis.arcs:,} arcs a site"
        for line in lines_of(graph)
    )


def lines_of(graph: FactorGraph) -> list[Line]:
    if isinstance(found := _lines_or_reason(graph), str):
        raise DataError(f"this model cannot be solved exactly: {found}")
    return found


def exact_answer(lines: list[Line], fields: Fields) -> Answer:
    """With the size of the largest trellis as its diagnostics."""
    sizes = {
        "states": [li.trellis.states for li in lines],
        "arcs": [li.trellis.arcs for li in lines],
    }
    return Answer(
        "exact", fields, diagnostics={n: int(max(v, default=0)) for n, v in sizes.items()}
    )
