"""Lowers the energies of visual rules, whose variables are vectors, to sympy."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import sympy

from gramc_compiler.check.constants import Constants
from gramc_compiler.derive import symbolic
from gramc_compiler.derive.symbolic import Expr, Ref
from gramc_compiler.errors import SourceError, Span
from gramc_compiler.ir.reads import Read
from gramc_compiler.lower.expressions import Lowering
from gramc_compiler.lower.labels import Value
from gramc_compiler.lower.scope import Scope
from gramc_compiler.syntax import tree
from gramc_compiler.visual.form import Entry


class Arrow(sympy.Symbol):  # type: ignore[misc]
    """A vector: a variable, a param that is a list, or an axis of space."""


P, A, Q, B = VARIABLES = tuple(Arrow(f"{name}.") for name in "paqb")
AXES = tuple(Arrow(f"e.{axis}") for axis in "xyz")
Counters = Mapping[str, int] | None  # the value of `k` in one case of `after k in {1..3}`


def scalar(name: str) -> Expr:
    return Ref(Read("data", name))


class Measure(sympy.Function):  # type: ignore[misc]
    """A number made from vectors. Its arguments are whole vectors, or all their components."""

    is_real = True

    def _sympystr(self, printer: Any) -> str:
        return f"{symbolic.function_name(self)}({', '.join(map(printer._print, self.args))})"


class Norm(Measure):
    @classmethod
    def eval(cls, *parts: Expr) -> Expr:
        return sympy.S.Zero if parts == (0,) else None

    def fdiff(self, argument: int = 1) -> Expr:
        return self.args[argument - 1] / self


class Angle(Measure):
    @classmethod
    def eval(cls, *parts: Expr) -> Expr:
        return sympy.pi / 2 if len(parts) == 2 and 0 in parts else None

    def fdiff(self, argument: int = 1) -> Expr:
        side, component = divmod(argument - 1, 3)
        own, other = (self.args[3:], self.args[:3]) if side else (self.args[:3], self.args[3:])
        toward = other[component] / Norm(*other) - sympy.cos(self) * own[component] / Norm(*own)
        return -toward / (Norm(*own) * sympy.sin(self))


def component(arrow: Expr, number: int) -> Expr:
    if arrow in AXES:
        return sympy.Integer(AXES.index(arrow) == number)
    return scalar(f"{arrow.name}{number}" if arrow in VARIABLES else f"{arrow.name}[{number}]")


def components(vector: Expr) -> tuple[Expr, ...]:
    vector = by_components(vector)
    arrows = vector.atoms(Arrow)
    return tuple(vector.xreplace({v: component(v, n) for v in arrows}) for n in range(3))


def by_components(expression: Expr) -> Expr:
    """The expression with each measure taking components, as code and derivatives need."""
    return expression.xreplace(
        {
            measure: measure.func(*(part for vector in measure.args for part in components(vector)))
            for measure in expression.atoms(Measure)
        }
    )


class VisualScope:
    """What the alternatives of one grammar share."""

    def __init__(self, scope: Scope, types: Mapping[str, str]) -> None:
        self.scope, self.types = scope, types
        self.entries: dict[str, Entry] = {}
        self.vectors: dict[str, None] = {}
        self.literal_lengths: dict[int, Span] = {}

    def entry(self, name: str, index: tuple[int, ...]) -> Expr:
        label = f"{name}[{', '.join(map(str, index))}]" if index else name
        self.entries[label] = name, index
        return scalar(label)


class VectorLowering(Lowering):
    """`variables` gives the canonical vector for each name that this alternative may use."""

    def __init__(
        self, shared: VisualScope, variables: Mapping[str, Expr], counters: Counters = None
    ) -> None:
        super().__init__(shared.scope)
        self.shared, self.variables, self.counters = shared, variables, counters or {}

    def _value(self, node: tree.Expr) -> Value:
        if isinstance(node, tree.Name) and node.text in self.counters:
            return symbolic.number(self.counters[node.text])
        if isinstance(node, tree.Call) and node.name.text in ("norm", "angle"):
            measure, count = (Norm, 1) if node.name.text == "norm" else (Angle, 2)
            if node.settings or len(node.arguments) != count:
                wanted = "one vector" if count == 1 else "two vectors"
                raise SourceError(f"`{node.name.text}` takes {wanted}", node.span)
            return measure(*map(self.vector, node.arguments))
        name = node.name if isinstance(node, tree.Index) else node
        if isinstance(name, tree.Name) and name.text in self.shared.types:
            message = f"`{name.text}` is a {self.shared.types[name.text]}, not a number"
            raise SourceError(message, node.span, "Measure it with `norm` or `angle`.")
        if isinstance(name, tree.Name) and self.kinds.get(name.text) in ("axis", "observation"):
            raise SourceError(f"a visual rule cannot read `{name.text}`", node.span)
        return super()._value(node)

    def read(self, name: tree.Name, slots: tuple[tree.Expr, ...], last: Expr = None) -> Value:
        if self.kinds.get(name.text) != "param":
            return super().read(name, slots, last)
        constants = self.scope.constants
        counted = {key: np.array(float(value)) for key, value in self.counters.items()}
        constants = Constants({**constants.params, **counted})
        constants.number(tree.Index(name.span, name, slots) if slots else name)
        return self.shared.entry(name.text, tuple(map(constants.integer, slots)))

    def vector(self, node: tree.Expr) -> Expr:
        match node:
            case tree.Name() if node.text in self.variables:
                return self.variables[node.text]
            case tree.Name() if node.text in self.shared.types:
                message = f"`{node.text}` is neither inherited nor introduced by this alternative"
                raise SourceError(message, node.span)
            case tree.Name() if self._is_vector(node):
                self.shared.vectors[node.text] = None
                for number in range(3):
                    self.shared.entry(node.text, (number,))
                return Arrow(node.text)
            case tree.List() if len(node.items) in (2, 3):
                self.shared.literal_lengths[len(node.items)] = node.span
                return symbolic.total(
                    self.number(item) * axis for item, axis in zip(node.items, AXES, strict=False)
                )
            case tree.Bracket():
                return self.vector(node.inner)
            case tree.Negative():
                return -self.vector(node.operand)
            case tree.Sum():
                signed = zip(node.operators, map(self.vector, node.operands), strict=True)
                return symbolic.total(-term if sign == "-" else term for sign, term in signed)
            case tree.Product():
                return self._scaled(node)
        self.number(node)  # names what is not declared
        hint = "A vector is a point, a direction, a list, or a sum of multiples of them."
        raise SourceError(f"`{node.span.text}` is a number, not a vector", node.span, hint)

    def _scaled(self, node: tree.Product) -> Expr:
        pairs = list(zip(node.operators, node.operands, strict=True))
        if [sign for sign, operand in pairs if self._is_vector(operand)] != ["*"] or (
            "%" in node.operators
        ):
            raise SourceError("a vector is needed here: one vector times numbers", node.span)
        product = sympy.S.One
        for sign, operand in pairs:
            value = self.vector(operand) if self._is_vector(operand) else self.number(operand)
            product = product * value if sign == "*" else symbolic.divide(product, value)
        return product

    def _is_vector(self, node: tree.Node) -> bool:
        if isinstance(node, tree.Name):
            value = self.scope.constants.params.get(node.text)
            return node.text in self.shared.types or (value is not None and value.ndim == 1)
        linear = isinstance(node, tree.Bracket | tree.Negative | tree.Sum | tree.Product)
        return isinstance(node, tree.List) or (
            linear and any(map(self._is_vector, node.children()))
        )
