"""Splits a model into groups of fields that do not interact, and each group into lines."""

from dataclasses import dataclass, field
from weakref import WeakKeyDictionary, proxy

from gramc.energy.rules import fields_of
from gramc.lines.line import Line, NotLines
from gramc.problem import Problem
from gramc_compiler.program import LineRule, Term


@dataclass
class Group:
    """Free fields that interact, with any known field whose rule they cut."""

    fields: list[str]
    terms: list[Term] = field(default_factory=list)
    rules: list[LineRule] = field(default_factory=list)


def groups(problem: Problem) -> list[Group]:
    order = list(problem.program.fields)
    parts: list[Term | LineRule] = [*problem.program.terms, *problem.program.rules]
    joined = [(part, names) for part in parts if (names := fields_of(problem, part))]
    members = {name: {name} for name in problem.free}
    for _, names in joined:
        merged = set().union(*(members.get(name, {name}) for name in names))
        members |= dict.fromkeys(merged, merged)
    found = {min(names): Group(sorted(names, key=order.index)) for names in members.values()}
    for part, names in joined:
        group = found[min(members[names[0]])]
        if isinstance(part, Term):
            group.terms.append(part)
        else:
            group.rules.append(part)
    return list(found.values())


def _line(problem: Problem, group: Group) -> Line:
    first, *others = (problem.program.fields[name] for name in group.fields)
    for other in others:
        if set(other.axes) != set(first.axes):
            raise NotLines(f"`{first.name}` and `{other.name}` interact, but have different axes")
    # Each axis along which something joins sites, and one such thing.
    joining = {rule.axis: rule.name for rule in group.rules}
    conditions = [rule.unless for rule in group.rules if rule.unless]
    for term in (*group.terms, *conditions):
        slots = {slot for site in problem.unknowns(term) for slot in site.slots}
        for axis in first.axes:
            if sum(slot.axis == axis for slot in slots) > 1:
                joining.setdefault(axis, term.name)
    if len(joining) > 1:
        raise NotLines(" and ".join(f"`{n}` joins sites along {a}" for a, n in joining.items()))
    axis = next(iter(joining), max(reversed(first.axes), key=problem.sizes.__getitem__))
    return Line(problem, axis, group.fields, group.terms, group.rules)


_found: WeakKeyDictionary[Problem, list[Line] | str] = WeakKeyDictionary()


def lines_of(problem: Problem) -> list[Line]:
    """Raises `NotLines` unless every group is independent lines."""
    if problem not in _found:
        try:
            # With the problem itself in them, the lines would keep its data alive for ever.
            _found[problem] = [_line(proxy(problem), group) for group in groups(problem)]
        except NotLines as reason:
            _found[problem] = str(reason)
    if isinstance(found := _found[problem], str):
        raise NotLines(found)
    return found


def why_not_exact(problem: Problem) -> str | None:
    """None if the model is independent lines, with a trellis of workable size."""
    try:
        lines_of(problem)
    except NotLines as reason:
        return str(reason)
    return None


def describe(problem: Problem) -> str:
    return "; ".join(
        f"lines of {', '.join(line.fields)} along {line.axis}, on a trellis of "
        f"{line.trellis.states:,} states and {line.trellis.arcs:,} arcs a site"
        for line in lines_of(problem)
    )
