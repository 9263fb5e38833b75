"""Loop fusion: a tree in; the vector arithmetic that varies along a row, and its operands, out.

The statements are those that numpy would run, in their order, so both give the same bits.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Literal

from gramc_compiler.codegen.printer import Printer, multiplies_out
from gramc_compiler.ir.formula import Formula

_FUSED_CALLS = ("sqrt", "abs", "min", "max")  # vectors round the others differently from numpy

# How an argument or an operand varies along a row: not at all, with a field's symbol, or freely.
Variation = Literal["steady", "symbolic", "free"]


@dataclass(frozen=True)
class RowOperand:
    """A part of the formula that is left to numpy."""

    formula: Formula
    variation: Variation
    varying: tuple[int, ...]  # the arguments of the whole formula that make it vary


@dataclass(frozen=True, eq=False)
class FusedRow:
    operands: tuple[RowOperand, ...]
    statements: tuple[str, ...]  # from vectors `operand0`, `operand1`, … to `value`


def _fuses(node: Formula) -> bool:
    if node.op == "call":
        return node.value in _FUSED_CALLS
    return node.op not in ("read", "lookup", "%")


class _RowPrinter(Printer):
    def __init__(self, formula: Formula, variations: tuple[Variation, ...]) -> None:
        super().__init__({}, infinite_leaves=True, for_numpy=True)
        self._variations = variations
        self._numbers = {read: n for n, read in enumerate(formula.reads)}
        self.operands: dict[RowOperand, int] = {}

    def _varying(self, node: Formula) -> tuple[int, ...]:
        numbers = map(self._numbers.__getitem__, node.reads)
        return tuple(n for n in numbers if self._variations[n] != "steady")

    def _operand(self, node: Formula, variation: Variation) -> str:
        operand = RowOperand(node, variation, self._varying(node))
        name = f"operand{self.operands.setdefault(operand, len(self.operands))}"
        return f"({name} != 0.0)" if node.type == "condition" else name

    def _code(self, node: Formula) -> str:
        if node.op == "number":
            return f"cast({super()._code(node)}, Real)"
        match [self._variations[n] for n in self._varying(node)]:
            case []:
                return self._operand(node, "steady")
            case ["symbolic"]:
                return self._operand(node, "symbolic")
        return super()._code(node) if _fuses(node) else self._operand(node, "free")

    def _power(self, base: Formula, exponent: Formula) -> str:
        if multiplies_out(exponent):
            return super()._power(base, exponent)
        return self._operand(node := base**exponent, "free" if self._varying(node) else "steady")

    def _chain(self, operator: str, parts: Sequence[str]) -> str:
        if operator != "*":
            return super()._chain(operator, parts)
        return reduce(lambda left, right: self._named(f"product({left}, {right})"), parts)


@lru_cache(maxsize=256)
def fused_row(formula: Formula, variations: tuple[Variation, ...]) -> FusedRow | None:
    """With a variation for each of the formula's reads. None if no arithmetic is left to fuse."""
    printer = _RowPrinter(formula, variations)
    value = printer.print(formula)
    if len(printer.operands) < 2:
        return None
    return FusedRow(tuple(printer.operands), (*printer.lines, f"value = {value}"))
