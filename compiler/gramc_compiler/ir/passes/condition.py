"""Conditions on known fields: a tree in; the same tree, reading those fields as data, out."""

from collections.abc import Container

from gramc_compiler.ir.formula import Formula, read
from gramc_compiler.ir.reads import Read


def positions_name(field: str) -> str:
    return f"the positions in {field}"


def symbols_name(field: str) -> str:
    return f"the symbols of {field}"


def conditioned(formula: Formula, known: Container[str]) -> Formula:
    def as_data(each: Read) -> Formula | None:
        if not (each.of_field and each.name in known):
            return None
        position = read(Read("data", positions_name(each.name), each.slots))
        symbols = read(Read("data", symbols_name(each.name), (None,)))
        return position if each.kind == "position" else Formula("lookup", symbols, position)

    return formula.substituted(as_data) if any(s.field in known for s in formula.sites) else formula
