"""Vectorises over a new axis: a tree or a term in; one that reads some arrays along it out."""

from collections.abc import Container
from dataclasses import replace

from gramc_compiler.ir.formula import Formula, read
from gramc_compiler.ir.program import Term
from gramc_compiler.ir.reads import Extent, Read, Slot


def widened(formula: Formula, names: Container[str], axis: str) -> Formula:
    """The arrays of those names gain a first slot."""

    def along(each: Read) -> Formula | None:
        wider = replace(each, slots=(Slot(axis), *each.slots))
        return read(wider) if each.name in names else None

    return formula.substituted(along)


def widened_term(term: Term, names: Container[str], axis: str) -> Term:
    extent = Extent((axis, *term.extent.axes), term.extent.slots | {Slot(axis)})
    return replace(term, formula=widened(term.formula, names, axis), extent=extent)
