"""The kernel of a stencil: its value, its slopes and its curvature, 16 sites at a time.

Every variable lies in one flat array, so a neighbour is a constant offset away. Where a term would
read off the grid, its first coefficient is 0, and what was read there is dropped.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager

import sympy

from gramc_compiler.codegen.code import CodeWriter
from gramc_compiler.codegen.printer import BUILT_IN, Printer
from gramc_compiler.codegen.stencils.plan import Wanted
from gramc_compiler.derive import symbolic
from gramc_compiler.derive.convert import from_sympy
from gramc_compiler.derive.symbolic import Expr, Ref

Part = tuple[Expr, Expr]  # where it applies, and its value

_HEAD = f'''\
"""A kernel of real fields, emitted by gramc."""

from math import inf, nan

import numpy as np

from gramc.backend.kernels import Kernel
from gramc.backend.simd.functions import {BUILT_IN}
from gramc.backend.simd.memory import load, scratch, store
from gramc.backend.simd.vector import cast, lane_numbers, total, where

Real = np.float64
'''
_ABOVE = sympy.Symbol("above", real=True)  # what the operator over a let has sent back to it
_HEADER = "def stencil(values, out, coefficients, places, totals, wanted, first, last, begin, end):"
# LLVM moves what only the sum needs, such as a logarithm, under this test.
_SUM = f"if wanted == {Wanted.SLOPES_AND_SUM.value}: summed += {{}}"
# Vectors of sites whose outputs wait in `found`. Added at once, those of neighbours would overlap,
# and each load would have to wait for the store before it.
_LONGEST_STRETCH, _MOST_WAITING = 16, 256
# Curvature only scales steps, and is most of the code. So past this many pieces it leaves them out.
_MOST_PIECES_CURVED = 16


class _Derivatives:
    """Along one read, by the chain rule through named pieces."""

    def __init__(self, read: Ref, name: str) -> None:
        self.read, self.name, self.rates = read, name, dict[Expr, Expr]()

    def follow(self, piece: Expr, value: Expr, number: int) -> Iterator[tuple[Expr, Expr]]:
        """Names a piece's first and second derivatives, and gives each with its value."""
        for prefix in ("d", "dd"):
            if (value := self.of(value)) == 0:
                break
            self.rates[piece] = rate = sympy.Symbol(f"{prefix}s{number}_{self.name}", real=True)
            piece = rate
            yield rate, symbolic.with_safe_products(value)

    def of(self, expression: Expr) -> Expr:
        found = [symbolic.slope(expression, self.read)]
        for piece in sorted(expression.free_symbols & self.rates.keys(), key=str):
            # In a branch that is not taken, a piece's own slope may be no number.
            outer = symbolic.slope(expression, piece)
            found.append(symbolic.Where(outer, symbolic.multiply(outer, self.rates[piece]), 0))
        return symbolic.total(found)


def module(
    parts: Sequence[Part],
    pieces: Mapping[Ref, Expr],
    reads: Sequence[Ref],
    coefficients: Sequence[Expr],
    is_let: bool,
) -> str:
    """The parts may read `pieces`, of which each may read those before it."""

    def summed(values: Sequence[Expr]) -> Expr:
        kept = [(part[0], value) for part, value in zip(parts, values, strict=True) if value != 0]
        return symbolic.total(
            symbolic.Where(applies, symbolic.with_safe_products(v), 0) for applies, v in kept
        )

    derivatives = [_Derivatives(read, f"v{number}") for number, read in enumerate(reads)]
    steps = {}
    for number, (piece, value) in enumerate(pieces.items()):
        steps[piece] = symbolic.with_safe_products(value)
        for along in derivatives:
            steps.update(along.follow(piece, value, number))
    value, slopes, curvatures = summed([part for _, part in parts]), [], []
    flat = pieces.keys() if len(pieces) > _MOST_PIECES_CURVED else set()
    for along in derivatives:
        firsts = [along.of(part) for _, part in parts]
        slope = summed(firsts)
        if is_let:
            slopes.append(symbolic.multiply(_ABOVE, slope))
            curvatures.append(symbolic.multiply(_ABOVE, symbolic.Group(slope**2)))
        else:
            slopes.append(slope)
            seconds = [
                sympy.S.Zero if part.free_symbols & flat else along.of(first)
                for (_, part), first in zip(parts, firsts, strict=True)
            ]
            curvatures.append(symbolic.with_safe_products(symbolic.call("abs", summed(seconds))))
    writer = _StencilWriter(reads, coefficients, {part[0] for part in parts}, list(pieces), steps)
    with writer.stretches():
        if is_let:
            writer.branch(Wanted.VALUE, value, "store(out, row + places[-1] + at, {})", [])
        writer.branch(Wanted.SLOPES, None if is_let else value, _SUM, slopes)
        writer.branch(Wanted.CURVATURE, None, "", curvatures)
    return _HEAD + str(writer.code)


def _by_roots(expression: Expr) -> Expr:
    """Odd powers of a square root as such, since a general power takes a log and an exp."""
    return expression.replace(
        lambda node: node.is_Pow and node.exp.is_Rational and node.exp.q == 2 < abs(node.exp.p),
        lambda node: symbolic.Group(sympy.sqrt(node.base)) ** node.exp.p,
    )


class _StencilWriter:
    def __init__(
        self,
        reads: Sequence[Ref],
        coefficients: Sequence[Expr],
        masks: Collection[Expr],
        pieces: Sequence[Ref],
        steps: Mapping[Expr, Expr],
    ) -> None:
        """`masks` are the coefficients that say where a part applies."""
        self.reads, self.steps, self.code = reads, steps, CodeWriter()
        self.loads = {_ABOVE: "load(out, row + places[-1] + at)"}
        self.loads |= {read: f"load(values, p{n} + at)" for n, read in enumerate(reads)}
        for n, symbol in enumerate(coefficients):
            load = f"load(coefficients, q{n} + at * step{n})"
            live = f"where(lane_numbers(Real) < end - at, {load}, 0.0)"
            self.loads[symbol] = live if symbol in masks else load
        self.count = len(coefficients)
        self.stretch = min(max(_MOST_WAITING // (len(reads) or 1), 1), _LONGEST_STRETCH)
        self.leaves = {symbol: symbol.name for symbol in (*coefficients, *steps, _ABOVE)}
        self.leaves |= {read: f"v{n}" for n, read in enumerate(reads)}
        self.leaves |= {piece: f"s{n}" for n, piece in enumerate(pieces)}

    @contextmanager
    def stretches(self) -> Iterator[None]:
        """Of the chains `first:last` and the sites `begin:end`. Then outputs are added to `out`."""
        code, reads = self.code, len(self.reads)
        code.add("", "", "@Kernel")
        with code.inside(_HEADER):
            code.add(f"found = scratch(cast(0, Real), {max(reads, 1) * self.stretch})")
            with code.inside("for chain in range(first, last):"):
                code.add("row, summed = chain * values.shape[1], cast(0, Real)")
                code.add(*(f"p{n} = row + places[{n}]" for n in range(reads)))
                for n in range(self.count):
                    at = reads + 3 * n
                    code.add(f"q{n} = places[{at}] + chain * places[{at + 1}]")
                    code.add(f"step{n} = places[{at + 2}]")
                with code.inside(f"for start in range(begin, end, {16 * self.stretch}):"):
                    code.add(f"vectors = min((end - start + 15) >> 4, {self.stretch})")
                    yield
                    with code.inside(f"for read in range({reads} * (wanted > 0)):"):
                        code.add("place = row + places[read] + start")
                        with code.inside("for n in range(vectors):"):
                            code.add(f"added = found[{self.stretch} * read + n]")
                            code.add(
                                "store(out, place + 16 * n, load(out, place + 16 * n) + added)"
                            )
                code.add("totals[chain] += total(summed)")

    def branch(self, wanted: Wanted, value: Expr, use: str, outputs: Sequence[Expr]) -> None:
        """Puts the value, if there is one, to its `use`."""
        results = [*outputs, *([] if value is None else [value])]
        needed = set().union(*(each.free_symbols for each in results))
        for symbol in reversed(list(self.steps)):
            needed |= self.steps[symbol].free_symbols if symbol in needed else set()
        leaves = {from_sympy(leaf): name for leaf, name in self.leaves.items()}
        printer = Printer(leaves, bool(self.steps), prefix=wanted.name[0].lower() + "t")
        for symbol, step in self.steps.items():
            if symbol in needed:
                text = printer.print(from_sympy(_by_roots(step)))
                printer.lines.append(f"{self.leaves[symbol]} = {text}")
        printed = printer.print_all([from_sympy(_by_roots(each)) for each in results])
        served = [wanted, *[Wanted.SLOPES_AND_SUM] * (use == _SUM and value is not None)]
        test = " or ".join(f"wanted == {each.value}" for each in served)
        test = f"if {test}:  # {wanted.name.lower()}"
        with self.code.inside(test, "for n in range(vectors):"):
            self.code.add("at = start + 16 * n")
            self.code.add(
                *(f"{self.leaves[s]} = {x}" for s, x in self.loads.items() if s in needed)
            )
            self.code.add(*printer.lines, *([] if value is None else [use.format(printed.pop())]))
            self.code.add(
                *(f"found[{self.stretch * n} + n] = {text}" for n, text in enumerate(printed))
            )
