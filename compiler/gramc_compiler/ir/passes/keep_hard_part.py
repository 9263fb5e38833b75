"""A term in; one out that forbids the same symbols, and charges nothing for the others."""

from dataclasses import replace

from gramc_compiler.ir.formula import INFINITY, ZERO, Formula, where
from gramc_compiler.ir.program import Term


def hard_part(term: Term) -> Term:
    if term.kind == "forbid":
        return term
    return replace(term, formula=where(Formula("==", term.formula, INFINITY), INFINITY, ZERO))
