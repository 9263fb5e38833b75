"""Rounds off corners, at which a gradient method would stall."""

import sympy

from gramc_compiler.codegen.stencils.plan import Coefficient, Kink
from gramc_compiler.derive import symbolic
from gramc_compiler.derive.convert import from_sympy
from gramc_compiler.derive.symbolic import Expr, Less, Ref, Where
from gramc_compiler.ir.reads import Extent, Read

# Nodes in an argument. A larger one is named, or each level of nesting would multiply the size of
# rounded corners and of derivatives. A deep expression is cut more finely, and not examined whole.
LARGEST_ARGUMENT, LARGEST_IF_DEEP, DEEP = 50, 8, 20


class Softening:
    def __init__(self, variables: set[str]) -> None:
        self.variables = variables
        self.kinks: list[Kink] = []

    def moves(self, expression: Expr) -> bool:
        return any(ref.read.name in self.variables for ref in expression.atoms(Ref))

    def rounded(self, expression: Expr, extent: Extent, pieces: dict[Ref, Expr]) -> Expr:
        """Each corner |d| becomes the hyperbola √(d² + radius²). A radius of 0 changes nothing.

        Large arguments become variables of their own, and are added to `pieces`.
        """
        done: dict[Expr, Expr] = {}
        deep = _depth(expression) > DEEP

        def named(argument: Expr) -> Expr:
            small = _size(argument) <= (LARGEST_IF_DEEP if deep else LARGEST_ARGUMENT)
            if small or isinstance(argument, symbolic.Condition) or not self.moves(argument):
                return argument
            piece = Ref(Read("data", f"piece {len(self.variables)}"))
            self.variables.add(piece.read.name)
            pieces[piece] = argument
            return piece

        def visit(node: Expr) -> Expr:
            if node not in done:
                if not node.args or isinstance(node, symbolic.Condition) or not self.moves(node):
                    return node
                arguments = [visit(argument) for argument in node.args]
                if not node.is_Add:
                    arguments = list(map(named, arguments))
                done[node] = node if tuple(arguments) == node.args else node.func(*arguments)
                if isinstance(node, sympy.Abs) and (
                    deep or not _is_smoothed_over(node, expression)
                ):
                    done[node] = self._corner(node.args[0], arguments[0], done[node], extent)
                elif isinstance(node, symbolic.Extreme):
                    done[node] = self._extreme(node, arguments, done[node], extent)
                elif node.is_Pow and node.exp.is_Number and 0 < node.exp < 1:
                    done[node] = self._norm(node, arguments[0], done[node], extent)
            return done[node]

        return visit(expression)

    def _radius(self, distance: Expr, extent: Extent, floor: Expr = None) -> Expr:
        name = f"radius {len(self.kinks) + 1}"
        lowest = None if floor is None else Coefficient(from_sympy(floor), extent)
        self.kinks.append(Kink(name, Coefficient(from_sympy(distance), extent), lowest))
        return Ref(Read("data", name))

    def _corner(self, written: Expr, inner: Expr, exact: Expr, extent: Extent) -> Expr:
        radius = self._radius(written, extent)
        return Where(Less(0, radius), _hyperbola(inner, radius), exact)

    def _extreme(self, node: Expr, arguments: list[Expr], exact: Expr, extent: Extent) -> Expr:
        first, second = arguments
        radius = self._radius(node.args[0] - node.args[1], extent)
        sign = 1 if symbolic.function_name(node) == "max" else -1
        rounded = (first + second + sign * _hyperbola(first - second, radius)) / 2
        # `max(x, -inf)` has no corner.
        reached = symbolic.And(Less(0, radius), Less((first - second) ** 2, sympy.oo))
        return Where(reached, rounded, exact)

    def _norm(self, node: Expr, base: Expr, exact: Expr, extent: Extent) -> Expr:
        """The root of a sum of squares has a corner where all of them are 0."""
        written = node.base.replace(symbolic.Group, lambda inner: inner)
        squares = (p for p in written.atoms(sympy.Pow) if p.exp.is_even and p.exp.is_positive)
        floor = symbolic.total(p for p in sympy.Add.make_args(written) if not self.moves(p))
        if floor.is_positive or not any(map(self.moves, squares)):
            return exact
        radius = self._radius(sympy.sqrt(node.base), extent, floor)
        return (base + radius**2) ** node.exp


def _size(node: Expr) -> int:
    return 1 + sum(map(_size, node.args))


def _depth(node: Expr) -> int:
    return 1 + max(map(_depth, node.args), default=0)


def _hyperbola(distance: Expr, radius: Expr) -> Expr:
    return sympy.sqrt(symbolic.Group(distance) ** 2 + radius**2)


def _is_smoothed_over(corner: Expr, expression: Expr) -> bool:
    """Whether the slope has no jump there, as in d² / (1 + |d|)."""
    size, inner = sympy.Dummy(positive=True), corner.args[0]
    inner = inner.args[0] if isinstance(inner, symbolic.Group) else inner
    jump = expression.xreplace({corner: size}).diff(size)
    vanishing = (factor.as_base_exp() for factor in sympy.Mul.make_args(jump))
    return any(base in (inner, -inner, size) and power.is_positive for base, power in vanishing)
