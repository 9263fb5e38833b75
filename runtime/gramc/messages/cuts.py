"""Gives an `unless` that reads off its rule's line a field of its own, which lies on that line."""

from dataclasses import replace

from gramc.graph.factor_graph import FactorGraph
from gramc_compiler.ir.program import Field, Formula, LineRule, Read, Slot, Term

_TIED = """
condition = formula

def formula(cut, *reads):
    return where((condition(*reads) != 0) == (cut != 0), 0.0, inf)
"""


def _reads_off_line(graph: FactorGraph, rule: LineRule, condition: Term) -> bool:
    axes = graph.program.fields[rule.field].axes
    return any(
        {slot.axis for slot in site.slots} != set(axes)
        or any(slot != Slot(slot.axis) for slot in site.slots if slot.axis != rule.axis)
        for site in graph.unknowns(condition)
    )


def with_cut_fields(graph: FactorGraph) -> FactorGraph:
    """The same energy, with a hard term that ties each new field to its condition."""
    program = graph.program
    fields, terms, rules = dict(program.fields), list(program.terms), list(program.rules)
    for number, rule in enumerate(program.rules):
        if (condition := rule.unless) and _reads_off_line(graph, rule, condition):
            name, axes = f"the cuts of rule {number + 1}", fields[rule.field].axes
            fields[name], cut = Field(name, axes, (0, 1)), Read("value", name, (*map(Slot, axes),))
            tie = Formula(condition.formula.source + _TIED, (cut, *condition.formula.reads))
            extent = replace(condition.extent, axes=axes)
            terms.append(Term(rule.name, "forbid", tie, extent, rule.span))
            plain = Formula("def formula(cut):\n    return cut\n", (cut,))
            rules[number] = replace(rule, unless=replace(condition, formula=plain), local=None)
    if len(fields) == len(program.fields):
        return graph
    program = replace(program, fields=fields, terms=tuple(terms), rules=tuple(rules))
    return replace(graph, program=program)
