"""Expressions and their ranges, written as a reader of the .gram file would write them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import sympy
from sympy.printing.str import StrPrinter

from gramc_compiler import symbolic
from gramc_compiler.factors.form import Energy
from gramc_compiler.program import Extent, Slot
from gramc_compiler.symbolic import Expr

MOST_ROWS = 40
LONGEST = 600  # characters of one expression


class _Notation(StrPrinter):  # type: ignore[misc]
    def _print_Float(self, number: Expr) -> str:
        return f"{float(number):.6g}"

    def _print_Infinity(self, number: Expr) -> str:
        return "∞"

    def _print_Abs(self, node: Expr) -> str:
        return f"|{self._print(node.args[0])}|"


def _with_symbol_names(energy: Energy, expression: Expr) -> Expr:
    """Named symbols are positions inside the compiler; this gives them their names back."""

    def named(node: Any) -> Expr:
        for read, position in (node.args, node.args[::-1]):
            if (
                isinstance(read, symbolic.Ref)
                and read.read.kind == "position"
                and position.is_Integer
            ):
                return node.func(
                    read, sympy.Symbol(str(energy.fields[read.read.name].symbols[position]))
                )
        return node

    return expression.replace(
        lambda node: isinstance(node, symbolic.Equal | symbolic.Unequal), named
    )


def written(energy: Energy, expression: Expr) -> str:
    text = _Notation().doprint(_with_symbol_names(energy, expression))
    text = str(text).replace("**", "^").replace("*", "·")
    return text if len(text) <= LONGEST else f"{text[:LONGEST]} … ({len(text):,} characters in all)"


def summed_over(energy: Energy, extent: Extent) -> str:
    """Such as "Σ(i, j < n_j − 1)"; an axis alone runs over all of its n sites."""
    ranges = []
    for axis in extent.axes:
        offsets = [0, *(s.offset for s in extent.slots if s.axis == axis and s.anchor == "site")]
        if axis in energy.periodic:
            offsets = [0]
        below = f"{-min(offsets)} ≤ " if min(offsets) else ""
        above = f" < n_{axis} − {max(offsets)}" if max(offsets) else ""
        ranges.append(f"{below}{axis}{above}")
    return f"Σ({', '.join(ranges)}) " if ranges else ""


def seen_from(slots: tuple[Slot, ...], extent: Extent) -> tuple[Callable[[Slot], Slot], str]:
    """The move that brings a term's read to the site itself; and where the term then applies, and
    what it is still summed over."""
    shifts = {slot.axis: slot.offset for slot in slots if slot.anchor == "site"}

    def centred(slot: Slot) -> Slot:
        moves = slot.anchor == "site"
        return replace(slot, offset=slot.offset - moves * shifts.get(slot.axis, 0))

    others = ", ".join(axis for axis in extent.axes if axis not in shifts)
    only = ", ".join(f"{slot.axis} = {slot}" for slot in slots if slot.anchor != "site")
    return centred, f"[{only}] " * bool(only) + f"Σ({others}) " * bool(others)


def shortened(rows: list[str]) -> list[str]:
    more = len(rows) - MOST_ROWS
    return rows[:MOST_ROWS] + [f"    … and {more:,} more"] * (more > 0)


def sum_rows(parts: list[str]) -> list[str]:
    return shortened([f"  {'+' if n else ' '} {part}" for n, part in enumerate(parts or ["0"])])
