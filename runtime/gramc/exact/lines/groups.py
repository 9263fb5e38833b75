"""Splits a model into groups of fields that do not interact, and each group into lines."""

from dataclasses import dataclass, field
from weakref import WeakKeyDictionary, proxy

from gramc.exact.lines.line import Line, NotLines
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.problem import Fields
from gramc.graph.rules import fields_of
from gramc.solving import Answer
from gramc_compiler.errors import DataError
from gramc_compiler.ir.program import LineRule, Term


@dataclass
class Component:
    """Free fields that interact, with any known field whose rule they cut."""

    fields: list[str]
    terms: list[Term] = field(default_factory=list)
    rules: list[LineRule] = field(default_factory=list)


def groups(graph: FactorGraph) -> list[Component]:
    order = list(graph.program.fields)
    parts: list[Term | LineRule] = [*graph.program.terms, *graph.program.rules]
    joined = [(part, names) for part in parts if (names := fields_of(graph, part))]
    members = {name: {name} for name in graph.free}
    for _, names in joined:
        merged = set().union(*(members.get(name, {name}) for name in names))
        members |= dict.fromkeys(merged, merged)
    found = {min(names): Component(sorted(names, key=order.index)) for names in members.values()}
    for part, names in joined:
        group = found[min(members[names[0]])]
        if isinstance(part, Term):
            group.terms.append(part)
        else:
            group.rules.append(part)
    return list(found.values())


def _line(graph: FactorGraph, group: Component) -> Line:
    first, *others = (graph.program.fields[name] for name in group.fields)
    for other in others:
        if set(other.axes) != set(first.axes):
            raise NotLines(f"`{first.name}` and `{other.name}` interact, but have different axes")
    # Each axis along which something joins sites, and one such thing.
    joining = {rule.axis: rule.name for rule in group.rules}
    conditions = [rule.unless for rule in group.rules if rule.unless]
    for term in (*group.terms, *conditions):
        slots = {slot for site in graph.unknowns(term) for slot in site.slots}
        for axis in first.axes:
            if sum(slot.axis == axis for slot in slots) > 1:
                joining.setdefault(axis, term.name)
    if len(joining) > 1:
        raise NotLines(" and ".join(f"`{n}` joins sites along {a}" for a, n in joining.items()))
    axis = next(iter(joining), max(reversed(first.axes), key=graph.sizes.__getitem__))
    return Line(graph, axis, group.fields, group.terms, group.rules)


_found: WeakKeyDictionary[FactorGraph, list[Line] | str] = WeakKeyDictionary()


def lines_of(graph: FactorGraph) -> list[Line]:
    """Raises `NotLines` unless every group is independent lines."""
    if graph not in _found:
        try:
            # With the graph itself in them, the lines would keep its data alive for ever.
            _found[graph] = [_line(proxy(graph), group) for group in groups(graph)]
        except NotLines as reason:
            _found[graph] = str(reason)
    if isinstance(found := _found[graph], str):
        raise NotLines(found)
    return found


def why_not_exact(graph: FactorGraph) -> str | None:
    """None if the model is independent lines, with a trellis of workable size."""
    try:
        lines_of(graph)
    except NotLines as reason:
        return str(reason)
    return None


def describe(graph: FactorGraph) -> str:
    return "; ".join(
        f"lines of {', '.join(line.fields)} along {line.axis}, on a trellis of "
        f"{line.trellis.states:,} states and {line.trellis.arcs:,} arcs a site"
        for line in lines_of(graph)
    )


def required_lines(graph: FactorGraph) -> list[Line]:
    """As `lines_of`, with an error for the user."""
    try:
        return lines_of(graph)
    except NotLines as reason:
        raise DataError(f"this model cannot be solved exactly: {reason}") from None


def exact_answer(lines: list[Line], fields: Fields) -> Answer:
    """With the size of the largest trellis as its diagnostics."""
    sizes = {
        "states": [li.trellis.states for li in lines],
        "arcs": [li.trellis.arcs for li in lines],
    }
    return Answer(
        "exact", fields, diagnostics={n: int(max(v, default=0)) for n, v in sizes.items()}
    )
