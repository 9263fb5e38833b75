"""The first and second derivatives of a term by each of its reads, for Newton's method.

In comes an expression whose corners are rounded. Out comes an `Expansion`. sympy derives each named
piece by its own inputs alone, and the chain rule joins those as trees, which share their parts.

At a norm u = √(Σ d² + c), one factor d / u of the curvature is replaced by a dual variable, as in
the primal-dual method of Chan, Golub and Mulet. That keeps steps sound however sharp the corner.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import sympy

from gramc_compiler.codegen.stencils.plan import Expansion, RootOfSquares
from gramc_compiler.derive import symbolic
from gramc_compiler.derive.convert import from_sympy
from gramc_compiler.derive.symbolic import Expr, Ref
from gramc_compiler.ir.formula import ONE, ZERO, Formula, call, read, total, where
from gramc_compiler.ir.reads import Extent, Read, Slot


@dataclass(frozen=True, eq=False)
class _Jet:
    """A value, with its derivatives by the pieces that it is made of and its slopes by reads."""

    value: Formula
    firsts: dict["_Jet", Formula]
    seconds: dict[tuple["_Jet", "_Jet"], Formula]
    slopes: dict[Read, Formula]
    is_norm: bool = False


def _times(outer: Formula, inner: Formula) -> Formula:
    """In a branch that is not taken, the inner factor may be no number."""
    return outer * inner if outer.constant or inner.constant else where(outer, outer * inner, ZERO)


class Expander:
    def __init__(self, moves: Callable[[Expr], bool], with_duals: bool = True) -> None:
        self._is_variable, self._with_duals = moves, with_duals
        self.norms: list[RootOfSquares] = []
        self._named: dict[Expr, _Jet] = {}
        self._made: list[_Jet] = []  # each after those that it is made of

    def expansion(self, expression: Expr, pieces: Mapping[Ref, Expr], extent: Extent) -> Expansion:
        self._named, self._made = {}, []
        for name, value in pieces.items():
            self._named[name] = self._piece(self._with_norms_named(value, extent))
        whole = self._piece(self._with_norms_named(expression, extent))
        pulls: defaultdict[_Jet, list[Formula]] = defaultdict(list, {whole: [ONE]})
        curvatures: defaultdict[tuple[Read, Read], list[Formula]] = defaultdict(list)
        for piece in reversed(self._made):
            pull = total(*pulls[piece])
            for inner, first in piece.firsts.items():
                pulls[inner].append(_times(pull, first))
            if piece.is_norm:  # no minimum lies on a corner that is concave
                pull = call("max", pull, 0)
            for (one, other), second in piece.seconds.items():
                if one is other and one.is_norm:  # a concave function of it lies below its tangent
                    second = call("max", second, 0)
                for a, b in itertools.product(one.slopes, other.slopes):
                    if a.order <= b.order:
                        across = _times(second, one.slopes[a] * other.slopes[b])
                        curvatures[a, b].append(_times(pull, across))
        summed = {pair: total(*parts) for pair, parts in curvatures.items()}
        kept = {pair: formula for pair, formula in summed.items() if formula != ZERO}
        return Expansion(whole.value, extent, whole.slopes, kept)

    def _moves(self, expression: Expr) -> bool:
        return self._is_variable(expression) or not self._named.keys().isdisjoint(
            expression.atoms(Ref)
        )

    def _formula(self, expression: Expr) -> Formula:
        values = {from_sympy(name): piece.value for name, piece in self._named.items()}
        return from_sympy(symbolic.with_safe_products(expression)).replaced(values)

    def _piece(self, expression: Expr) -> _Jet:
        refs = list(filter(self._moves, symbolic.refs(expression)))
        for ref in refs:
            self._named.setdefault(ref, _Jet(read(ref.read), {}, {}, {ref.read: ONE}))
        firsts, seconds = {}, {}
        for number, ref in enumerate(refs):
            one, slope = self._named[ref], symbolic.slope(expression, ref)
            firsts[one] = self._formula(slope)
            for later in refs[number:]:
                other = self._named[later]
                if (second := self._formula(symbolic.slope(slope, later))) != ZERO:
                    seconds[one, other] = seconds[other, one] = second
        return self._joined(self._formula(expression), firsts, seconds)

    def _joined(
        self,
        value: Formula,
        firsts: dict[_Jet, Formula],
        seconds: dict[tuple[_Jet, _Jet], Formula],
        is_norm: bool = False,
    ) -> _Jet:
        slopes: dict[Read, Formula] = {}
        for inner, first in firsts.items():
            for variable, slope in inner.slopes.items():
                slopes[variable] = slopes.get(variable, ZERO) + _times(first, slope)
        self._made.append(_Jet(value, firsts, seconds, slopes, is_norm))
        return self._made[-1]

    def _with_norms_named(self, expression: Expr, extent: Extent) -> Expr:
        done: dict[Expr, Expr] = {}

        def visit(node: Expr) -> Expr:
            if not node.args or isinstance(node, symbolic.Condition) or not self._moves(node):
                return node
            if node not in done:
                done[node] = new = node.func(*map(visit, node.args))
                if new.is_Pow and new.exp.is_Number and float(new.exp) == 0.5:
                    done[node] = self._norm(new, extent)
            return done[node]

        return visit(expression) if self._with_duals else expression

    def _norm(self, root: Expr, extent: Extent) -> Expr:
        """A name for a root, if it is that of a sum of squares."""
        squares = self._squares(root.base, sympy.S.One)
        if not squares:
            return root
        name, length = f"norm {len(self.norms)}", self._formula(root)
        components = [self._piece(each) for each in squares]
        names = tuple(f"dual {number} of {name}" for number in range(len(squares)))
        self.norms.append(
            RootOfSquares(length, tuple(each.value for each in components), names, extent)
        )
        duals = [read(Read("data", each, tuple(map(Slot, extent.axes)))) for each in names]
        paired = list(zip(components, duals, strict=True))
        seconds = {
            (one, other): (int(one is other) - (p * other.value + q * one.value) / length / 2)
            / length
            for (one, p), (other, q) in itertools.product(paired, paired)
        }
        firsts = {each: each.value / length for each in components}
        self._named[ref := Ref(Read("data", name))] = self._joined(length, firsts, seconds, True)
        return ref

    def _squares(self, node: Expr, weight: Expr) -> list[Expr] | None:
        """The moving values whose squares, with what stays still, sum to weight · node."""
        if not self._moves(node):
            return []
        if isinstance(node, symbolic.Group) or node.is_Add:
            found = [self._squares(part, weight) for part in node.args]
            return None if None in found else [each for own in found for each in own or ()]
        moving = list(filter(self._moves, node.args))
        if node.is_Mul and len(moving) == 1:
            still = sympy.Mul(*(part for part in node.args if part is not moving[0]))
            return None if still.is_negative else self._squares(moving[0], weight * still)
        return [sympy.sqrt(weight) * node.base] if node.is_Pow and node.exp == 2 else None
