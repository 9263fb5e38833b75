"""The kernels of a stencil: its value, its slopes and its curvature, 16 sites at a time.

Every variable lies in one flat array, so a neighbour is a constant offset away. Where a term would
read off the grid, its first coefficient is 0, and what was read there is dropped.
"""

from collections.abc import Sequence

import sympy

from gramc_compiler import symbolic
from gramc_compiler.emit.code import Code
from gramc_compiler.emit.printer import Printer
from gramc_compiler.functions import FUNCTIONS, code_name
from gramc_compiler.symbolic import Expr, Ref

Part = tuple[Expr, Expr]  # where it applies, and its value

_FUNCTIONS = ", ".join(sorted([*map(code_name, FUNCTIONS), "modulo", "power", "times"]))
_HEAD = f'''\
"""Kernels of real fields, emitted by gramc."""

from math import inf, nan

import numpy as np

from gramc.kernels import Kernel
from gramc.simd.functions import {_FUNCTIONS}
from gramc.simd.memory import load, store
from gramc.simd.vector import cast, lane_numbers, total, where

Real = np.float64
'''
_ABOVE = sympy.Symbol("above", real=True)  # what the operator over a let has sent back to it


def module(
    parts: Sequence[Part], reads: Sequence[Ref], coefficients: Sequence[Expr], is_let: bool
) -> str:
    def summed(values: Sequence[Expr]) -> Expr:
        kept = [(part[0], value) for part, value in zip(parts, values, strict=True) if value != 0]
        return symbolic.total(symbolic.Where(applies, _guarded(v), 0) for applies, v in kept)

    value = summed([part for _, part in parts])
    firsts = [[symbolic.slope(part, read) for _, part in parts] for read in reads]
    slopes = list(map(summed, firsts))
    writer = _Writer(reads, coefficients)
    if is_let:
        writer.kernel("value", value, [], is_let)
        writer.kernel("slopes", None, [symbolic.multiply(_ABOVE, each) for each in slopes], is_let)
        bends = [symbolic.multiply(_ABOVE, symbolic.Group(each**2)) for each in slopes]
    else:
        writer.kernel("slopes", value, slopes, is_let)
        bends = [
            symbolic.call("abs", summed([symbolic.slope(first, read) for first in each]))
            for read, each in zip(reads, firsts, strict=True)
        ]
        bends = [_guarded(bend) for bend in bends]
    writer.kernel("curvature", None, bends, is_let)
    return _HEAD + str(writer.code)


def _guarded(expression: Expr) -> Expr:
    """Quotients as products, so that 0 · (1/0) is 0, as it is in a bin with no counts."""
    return expression.replace(lambda node: node.is_Mul, lambda node: symbolic.multiply(*node.args))


class _Writer:
    def __init__(self, reads: Sequence[Ref], coefficients: Sequence[Expr]) -> None:
        self.reads, self.coefficients, self.code = reads, coefficients, Code()

    def kernel(self, name: str, value: Expr, outputs: Sequence[Expr], is_let: bool) -> None:
        """Adds each output at its read's place. A let's value is stored, and a term's summed."""
        used = set().union(*(each.free_symbols for each in (value, *outputs) if each is not None))
        leaves = {read: f"v{n}" for n, read in enumerate(self.reads)}
        leaves |= {symbol: symbol.name for symbol in (*self.coefficients, _ABOVE)}
        printer = Printer(leaves, infinite_leaves=False)
        printed = printer.print_all([*([] if value is None else [value]), *outputs])
        code, own = self.code, len(self.reads) + 3 * len(self.coefficients)
        code.add("", "", "@Kernel")
        header = f"def {name}(values, out, coefficients, places, sites, totals, first, last):"
        with code.inside(header, "for chain in range(first, last):"):
            code.add("row, summed = chain * values.shape[1], cast(0, Real)")
            code.add(*(f"p{n} = row + places[{n}]" for n in range(len(self.reads))))
            loads = [f"v{n} = load(values, p{n} + at)" for n in range(len(self.reads))]
            for n, symbol in enumerate(self.coefficients):
                if symbol in used:
                    at = len(self.reads) + 3 * n
                    code.add(f"q{n} = places[{at}] + chain * places[{at + 1}]")
                    code.add(f"step{n} = places[{at + 2}]")
                    loads.append(f"{symbol} = load(coefficients, q{n} + at * step{n})")
            if is_let:
                code.add(f"own = row + places[{own}]")
                loads += ["above = load(out, own + at)"] * (_ABOVE in used)
            with code.inside("for at in range(0, sites, 16):"):
                code.add("live = lane_numbers(Real) < sites - at", *loads, *printer.lines)
                if value is not None:
                    kept = f"where(live, {printed.pop(0)}, 0.0)"
                    code.add(f"store(out, own + at, {kept})" if is_let else f"summed += {kept}")
                for n, (output, text) in enumerate(zip(outputs, printed, strict=True)):
                    if output != 0:
                        sum_ = f"load(out, p{n} + at) + where(live, {text}, 0.0)"
                        code.add(f"store(out, p{n} + at, {sum_})")
            code.add("totals[chain] += total(summed)")
