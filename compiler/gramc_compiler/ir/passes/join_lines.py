"""Lays lines end to end: a program for one line in, and one for many on the same axis out.

Two data tell where each line begins and ends. They stand in for the index and for fixed positions.
"""

from dataclasses import replace

from gramc_compiler.ir.formula import ZERO, Formula, number, read, where
from gramc_compiler.ir.program import Program, Term
from gramc_compiler.ir.reads import Extent, Read, Slot

BEFORE, AFTER = "the sites before", "the sites after"  # within a site's own line


def joinable(program: Program, axis: str) -> bool:
    """Whether the energy reads a line only near each site, or only near one of its ends."""
    operations = program.operations_behind(program.terms)
    summands = [program.lets[each.operand] for each in operations if each.reduces]
    return (
        program.border(axis) == "free"
        and not (program.reals or program.expectations)
        and not any(rule.unless or rule.long_windows for rule in program.rules)
        and all(each.reduces for each in program.operations.values())
        and not any(axis in each.summed_axes for each in operations)
        and all(_anchors(term, axis) <= {"site"} for term in summands)
        and all(len(_anchors(term, axis)) <= 1 for term in program.terms)
    )


def _anchors(term: Term, axis: str) -> set[str]:
    moving = ["site"] * (axis in term.extent.axes)
    return {*moving, *(slot.anchor for slot in term.extent.slots if slot.axis == axis)}


def joined(program: Program, axis: str) -> Program:
    """Its energy alone. A term that moves still reads across the joins, until `within_lines`."""
    operations = {each.name: each for each in program.operations_behind(program.terms)}
    summands = (program.lets[each.operand] for each in operations.values())
    return replace(
        program,
        terms=tuple(_moving(_reindexed(term, axis), axis) for term in program.terms),
        operations=operations,
        lets={each.name: within_lines(_reindexed(each, axis), axis) for each in summands},
        observations=tuple(
            replace(each, arguments=tuple(_counting(f, axis) for f in each.arguments))
            for each in program.observations
        ),
        measures=type(program.measures)(),
    )


def _counting(formula: Formula, axis: str) -> Formula:
    """With the index counted from the start of each line."""

    def index(each: Read) -> Formula | None:
        along = each.kind == "index" and each.placed[0].axis == axis
        return read(Read("data", BEFORE, each.slots)) if along else None

    return formula.substituted(index)


def _reindexed(term: Term, axis: str) -> Term:
    return replace(term, formula=_counting(term.formula, axis))


def _sites(name: str, axis: str) -> Formula:
    return read(Read("data", name, (Slot(axis),)))


def _moving(term: Term, axis: str) -> Term:
    """A term at an end of the line, as one that moves along it and is 0 elsewhere."""
    if not (anchors := _anchors(term, axis) - {"site"}):
        return term

    def shift(slot: Slot) -> Slot:
        return Slot(axis, slot.offset) if slot.axis == axis else slot

    at_end = Formula("==", _sites(BEFORE if anchors == {"first"} else AFTER, axis), ZERO)
    extent = Extent((axis, *term.extent.axes), frozenset(map(shift, term.extent.slots)))
    return replace(term, formula=where(at_end, term.formula.shifted(shift), ZERO), extent=extent)


def within_line(formula: Formula, extent: Extent, axis: str) -> Formula:
    """The formula, but 0 wherever the extent would reach across a join."""
    offsets = [0, *(slot.offset for slot in extent.slots if slot.axis == axis)]
    for name, reach in ((BEFORE, -min(offsets)), (AFTER, max(offsets))):
        if reach:
            formula = where(Formula("<=", number(reach), _sites(name, axis)), formula, ZERO)
    return formula


def within_lines(term: Term, axis: str) -> Term:
    return replace(term, formula=within_line(term.formula, term.extent, axis))
