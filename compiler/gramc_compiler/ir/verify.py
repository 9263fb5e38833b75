"""The verifier: checks that trees are well typed, and that a program reads only what it has.

A failure is a fault of the compiler or of a pass, never of the user's file.
"""

import math

from gramc_compiler.ir.formula import COMPARISONS, Formula
from gramc_compiler.ir.functions import FUNCTIONS, MEASURES
from gramc_compiler.ir.program import Program, Term

_ARITY: dict[str, tuple[int, float]] = {
    **dict.fromkeys(("number", "read", "variable"), (0, 0)),
    **dict.fromkeys(("group", "not", "observed"), (1, 1)),
    **dict.fromkeys(("^", "%", *COMPARISONS), (2, 2)),
    **dict.fromkeys(("+", "*", "and", "or", "lookup", "vector"), (2, math.inf)),
    "where": (3, 3),
    "call": (1, math.inf),
}


class MalformedError(AssertionError):
    pass


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise MalformedError(fault)


def verify_formula(formula: Formula) -> None:
    _require(formula.type != "table", "a table must be looked up")
    for node in formula.nodes():
        (least, most), operands = _ARITY[node.op], node.operands
        _require(least <= len(operands) <= most, f"`{node.op}` has {len(operands)} operands")
        if node.op == "lookup":
            table, operands = operands[0], operands[1:]
            fits = table.type == "table" and table.value.slots.count(None) == len(operands)
            _require(fits, "a lookup needs a table, and an index for each of its open slots")
        elif node.op == "call":
            own = FUNCTIONS.get(node.value)
            arity = 1 + own.folds if own else MEASURES.get(node.value)
            _require(len(operands) == arity, f"no function `{node.value}` takes those arguments")
        scalars = all(each.type in ("number", "condition") for each in operands)
        _require(scalars, f"`{node.op}` needs numbers or conditions")


def _verify_term(program: Program, term: Term) -> None:
    verify_formula(term.formula)
    for read in term.formula.reads:
        if read.of_field:
            field = program.fields.get(read.name)
            on_axes = field and tuple(slot and slot.axis for slot in read.slots) == field.axes
            _require(on_axes, f"`{term.name}` reads `{read}`, which is no site of a field")
        for slot in read.placed:
            moving = (s for s in term.extent.slots if (s.axis, s.anchor) == (slot.axis, "site"))
            reach = [0, *(each.offset for each in moving)]
            within = slot.axis in term.extent.axes and min(reach) <= slot.offset <= max(reach)
            _require(
                within or slot.anchor != "site", f"`{term.name}` reads `{read}` off its extent"
            )


def verified(program: Program) -> Program:
    in_rules = (t for rule in program.rules for t in (rule.unless, *(rule.local or ())) if t)
    for term in (*program.terms, *program.lets.values(), *in_rules, *program.measures.terms):
        _verify_term(program, term)
    for rule in program.rules:
        field = program.fields[rule.field]
        suits = rule.axis in field.axes and rule.automaton.symbols == len(field.symbols)
        _require(suits, f"`{rule.name}` does not suit its field")
    return program
