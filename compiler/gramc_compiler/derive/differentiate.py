"""Derivatives by a param or an input: a tree in; one for each entry that it reads, out."""

from gramc_compiler.derive import symbolic
from gramc_compiler.derive.convert import from_sympy, to_sympy
from gramc_compiler.ir.formula import Formula, variable
from gramc_compiler.ir.verify import verify_formula


def derivatives(formula: Formula, name: str) -> dict[Formula, Formula]:
    """By each entry of the array `name`. An entry is a read of it, or a lookup in it.

    The gradient of the energy adds each derivative, over its term's extent, into that entry.
    """
    entries = [node for node in formula.nodes() if _is_entry(node, name)]
    stand_ins = {entry: variable(f"entry{number}") for number, entry in enumerate(entries)}
    expression = to_sympy(formula.replaced(stand_ins))
    back, found = {stand_in: entry for entry, stand_in in stand_ins.items()}, {}
    for entry, stand_in in stand_ins.items():
        slope = symbolic.with_safe_products(symbolic.slope(expression, to_sympy(stand_in)))
        verify_formula(derivative := from_sympy(slope).replaced(back))
        found[entry] = derivative
    return found


def _is_entry(node: Formula, name: str) -> bool:
    array = node.operands[0] if node.op == "lookup" else node
    return node.type == "number" and array.op == "read" and array.value.name == name
