"""Lowers `unless`: a condition in; a binary field of cuts, and a hard term to tie the two, out."""

from dataclasses import replace

from gramc_compiler.ir.formula import INFINITY, ZERO, Formula, read, where
from gramc_compiler.ir.program import Field, LineRule, Term
from gramc_compiler.ir.reads import Read, Slot


def with_cut_field(rule: LineRule, field: Field) -> tuple[Field, Term, Term]:
    """For a rule on `field`: its field of cuts, the tie, and a condition that reads the cut."""
    assert rule.unless
    cuts = Field(f"the cuts of {rule.name}", field.axes, (0, 1))
    cut = read(Read("value", cuts.name, tuple(map(Slot, field.axes))))
    agree = Formula("==", Formula("!=", rule.unless.formula, ZERO), cut)
    extent = replace(rule.unless.extent, axes=field.axes)
    tie = Term(rule.name, "forbid", where(agree, ZERO, INFINITY), extent, rule.span)
    return cuts, tie, replace(rule.unless, formula=cut)
