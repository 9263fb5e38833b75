"""Gathers the terms that read variables into stencils, and parts them from their coefficients."""

import itertools
import math
from dataclasses import replace

import sympy

from gramc_compiler.codegen.stencils import emit
from gramc_compiler.codegen.stencils.hessian import Expander
from gramc_compiler.codegen.stencils.inequalities import excesses
from gramc_compiler.codegen.stencils.kinks import Softening
from gramc_compiler.codegen.stencils.plan import (
    Coefficient,
    HessianPlan,
    SmoothPlan,
    SmoothSignature,
    Stencil,
    chance_of,
    root_of,
)
from gramc_compiler.derive import symbolic
from gramc_compiler.derive.convert import SymbolicTerm, from_sympy
from gramc_compiler.derive.symbolic import Expr, Ref
from gramc_compiler.errors import SourceError
from gramc_compiler.ir.energy import LocalEnergy
from gramc_compiler.ir.reads import Extent, Read

MOST_FACTORS = 12  # in one kernel: compile time grows faster than its length
MOST_AVERAGED = 16  # choices of symbols in a term; with more, the fields are held
MOST_IN_A_COEFFICIENT = 64  # the same, where they add nothing to the kernel


class Planner:
    def __init__(self, energy: LocalEnergy, signature: SmoothSignature) -> None:
        self.energy, self.signature = energy, signature
        self.fields = {each.name: each for each in energy.fields}
        reals = [each for each in energy.fields if not each.symbols]
        self.rooted = {each.name for each in reals if each.nonnegative}
        variables = {each.name for each in reals} | {each.name for each in energy.maps}
        self.softening = Softening(variables | set(map(root_of, self.rooted)))
        self.moves = self.softening.moves
        self.curved = bool(self.rooted)
        self.inequalities: list[SymbolicTerm] = []
        self.groups: dict[object, list[SymbolicTerm]] = {}
        for factor in map(SymbolicTerm.of, energy.terms):
            if not self.moves(factor.expression):
                continue
            self._refuse_equality(factor)
            if factor.kind == "forbid" and signature.soft_inequalities:
                found = excesses(factor.expression.args[0], self.moves)
                self.inequalities += (replace(factor, expression=each) for each in found)
            else:
                self.groups.setdefault((factor.extent.axes, factor.kind), []).append(factor)

    def plan(self) -> SmoothPlan:
        terms = [
            self._stencil(alike[first : first + MOST_FACTORS])
            for alike in self.groups.values()
            for first in range(0, len(alike), MOST_FACTORS)
        ]
        steps: dict[str, Stencil | str] = {}
        for each in self.energy.maps:
            if each.let and each.operand not in steps:
                steps[each.operand] = self._stencil([SymbolicTerm.of(each.let)], each.operand)
            steps[each.name] = each.name
        kinks = tuple(self.softening.kinks)
        inequalities = tuple(Coefficient(f.term.formula, f.extent) for f in self.inequalities)
        return SmoothPlan(tuple(steps.values()), tuple(terms), kinks, inequalities, self.curved)

    def hessian_plan(self) -> HessianPlan:
        """It meets the corners in the order that `plan` does, so their radii keep their names."""
        expander = Expander(self.moves)
        terms = tuple(
            expander.expansion(*self._smoothed(factor, is_let=False), factor.extent)
            for alike in self.groups.values()
            for factor in alike
        )
        operands = {
            each.operand: SymbolicTerm.of(each.let) for each in self.energy.maps if each.let
        }
        lets = {
            name: expander.expansion(*self._smoothed(let, is_let=True), let.extent)
            for name, let in operands.items()
        }
        norms = tuple(expander.norms)
        plain = Expander(self.moves, with_duals=False)
        inequalities = tuple(plain.expansion(f.expression, {}, f.extent) for f in self.inequalities)
        return HessianPlan(terms, lets, inequalities, norms)

    def _smoothed(self, factor: SymbolicTerm, is_let: bool) -> tuple[Expr, dict[Ref, Expr]]:
        """With corners rounded and symbols averaged over; and the pieces that it then reads."""
        pieces: dict[Ref, Expr] = {}
        expression = self.softening.rounded(factor.expression, factor.extent, pieces)
        if not is_let and not any(map(symbolic.sites, pieces.values())):
            expression = self._averaged(expression)
        return expression, pieces

    def _refuse_equality(self, factor: SymbolicTerm) -> None:
        for test in factor.expression.atoms(symbolic.Equal, symbolic.Unequal):
            if self.moves(test) and factor.kind != "observe":
                raise SourceError(
                    "this tests an unknown real value for equality, which no slope can follow",
                    factor.span,
                    "Charge for the distance, or give the values that are fixed as data.",
                )

    def _stencil(self, factors: list[SymbolicTerm], let: str | None = None) -> Stencil:
        coefficients: dict[tuple[Expr, Extent], Expr] = {}
        parts, pieces = [], {}
        for factor in factors:
            (expression, own), extent = self._smoothed(factor, bool(let)), factor.extent
            for piece, value in own.items():
                pieces[piece] = self._hoisted(self._in_roots(value), extent, coefficients)
            hoisted = self._hoisted(self._in_roots(expression), extent, coefficients)
            parts.append((_symbol(coefficients, sympy.S.One, extent), _bracketed(hoisted)))
        values = [*pieces.values(), *(part for _, part in parts)]
        reads = sorted({ref for each in values for ref in each.atoms(Ref)} - {*pieces}, key=str)
        self.curved |= any(_degree(part, pieces) > (1 if let else 2) for _, part in parts)
        return Stencil(
            tuple(dict.fromkeys(factor.name for factor in factors)),
            factors[0].extent.axes,
            tuple(ref.read for ref in reads),
            tuple(Coefficient(from_sympy(value), extent) for value, extent in coefficients),
            emit.module(parts, pieces, reads, list(coefficients.values()), is_let=bool(let)),
            let,
            bool(let) and not pieces and all(self._is_proportional(part) for _, part in parts),
        )

    def _is_proportional(self, part: Expr) -> bool:
        reads = part.atoms(Ref)
        of_roots = any(ref.read.name in map(root_of, self.rooted) for ref in reads)
        at_zero = part.xreplace(dict.fromkeys(reads, sympy.S.Zero))
        at_zero = at_zero.replace(symbolic.Where, lambda _, a, b: a if a == b else sympy.S.One)
        return _degree(part, {}) == 1 and not of_roots and bool(at_zero == 0)

    def _averaged(self, expression: Expr) -> Expr:
        """The mean over the discrete sites that it reads, each with its own probabilities."""
        sites = symbolic.sites(expression) if self.signature.averaged else ()
        counts = [len(self.fields[site.field].symbols) for site in sites]
        if not sites:
            return expression
        # What no symbol changes stays outside, so that a weight's mean is one coefficient.
        factors = sympy.Mul.make_args(expression)
        outside = sympy.Mul(*(f for f in factors if self.moves(f) and not symbolic.sites(f)))
        inside = sympy.Mul(*(f for f in factors if not self.moves(f) or symbolic.sites(f)))
        if self.moves(inside):
            outside, inside = sympy.S.One, expression
        if math.prod(counts) > (MOST_AVERAGED if self.moves(inside) else MOST_IN_A_COEFFICIENT):
            return expression
        summands = []
        for positions in itertools.product(*map(range, counts)):
            chosen = dict(zip(sites, positions, strict=True))
            chance = sympy.Mul(
                *(Ref(Read("data", chance_of(s.field, n), s.slots)) for s, n in chosen.items())
            )
            value = symbolic.with_symbols(inside, self.fields, chosen)
            if value != 0:
                summands.append(symbolic.Where(chance, chance * value, 0))
        mean = symbolic.total(summands)
        return mean if outside == 1 else symbolic.Where(mean, mean * outside, 0)

    def _in_roots(self, expression: Expr) -> Expr:
        """Fractional powers of a nonnegative field read its root, whose slope at 0 is finite."""
        found = {}
        for node in expression.atoms(sympy.Pow):
            base, exponent = node.args
            fractional = exponent.is_Number and not exponent.is_Integer
            if fractional and isinstance(base, Ref) and base.read.name in self.rooted:
                root = Ref(replace(base.read, name=root_of(base.read.name)))
                found[node] = root ** symbolic.number(2 * float(exponent))
        return expression.xreplace(found)

    def _hoisted(self, node: Expr, extent: Extent, found: dict[tuple[Expr, Extent], Expr]) -> Expr:
        """Each largest part that reads no variable becomes one coefficient."""
        if not self.moves(node):
            return node if node.is_number and not node.has(Ref) else _symbol(found, node, extent)
        arguments = list(node.args)
        if node.is_Add or node.is_Mul:
            still = node.func(*(part for part in arguments if not self.moves(part)))
            arguments = [still, *filter(self.moves, arguments)]
        return (
            node.func(*(self._hoisted(a, extent, found) for a in arguments)) if arguments else node
        )


def _symbol(found: dict[tuple[Expr, Extent], Expr], value: Expr, extent: Extent) -> Expr:
    return found.setdefault((value, extent), sympy.Symbol(f"c{len(found)}", real=True))


def _bracketed(expression: Expr) -> Expr:
    """Keeps each sum under a power whole, so that all its slopes share one rounding of it. Opened,
    the pulls of a difference on its sites would not cancel, and across a gap that would add up."""
    return expression.replace(
        lambda node: node.is_Pow and node.base.is_Add and node.exp.is_Integer and node.exp > 1,
        lambda node: symbolic.Group(node.base) ** node.exp,
    )


def _degree(node: Expr, pieces: dict[Ref, Expr]) -> float:
    """As a polynomial in the variables, which are all that it still reads."""
    if not node.has(Ref):
        return 0
    if isinstance(node, Ref):
        return _degree(pieces[node], pieces) if node in pieces else 1
    linear = node.is_Add or isinstance(node, symbolic.Group)
    linear |= isinstance(node, symbolic.Where) and not node.args[0].has(Ref)
    if node.is_Pow and node.exp.is_Integer and node.exp > 0:
        return _degree(node.base, pieces) * int(node.exp)
    if linear or node.is_Mul:
        degrees = [_degree(argument, pieces) for argument in node.args]
        return max(degrees) if linear else sum(degrees)
    return math.inf
