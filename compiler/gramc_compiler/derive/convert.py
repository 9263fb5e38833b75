"""The boundary of sympy: trees become expressions for it to derive from, and come back."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

import sympy

from gramc_compiler.derive import symbolic
from gramc_compiler.derive.symbolic import Expr, Ref
from gramc_compiler.errors import Span
from gramc_compiler.ir import formula as trees
from gramc_compiler.ir.formula import Formula, Op
from gramc_compiler.ir.program import Kind, Term
from gramc_compiler.ir.reads import Extent

_CLASSES: dict[Op, Expr] = {
    "+": sympy.Add,
    "*": sympy.Mul,
    "^": sympy.Pow,
    "%": symbolic.Modulo,
    "group": symbolic.Group,
    "where": symbolic.Where,
    "lookup": symbolic.Lookup,
    "==": symbolic.Equal,
    "!=": symbolic.Unequal,
    "<": symbolic.Less,
    "<=": symbolic.AtMost,
    "and": symbolic.And,
    "or": symbolic.Or,
    "not": symbolic.Not,
    "observed": symbolic.Observed,
}
_OPS = {kind: op for op, kind in _CLASSES.items()}
_NAMED_NUMBERS = {math.pi: sympy.pi, math.e: sympy.E}


@lru_cache(maxsize=2**14)
def from_sympy(expression: Expr) -> Formula:
    if isinstance(expression, Ref):
        return trees.read(expression.read)
    if expression.is_Symbol:
        return trees.variable(expression.name)
    if not expression.args:
        value = math.nan if expression == sympy.zoo else float(expression)
        if not (expression.is_Rational and math.isfinite(value)):
            return trees.number(value)
        exact = Fraction(int(expression.p), int(expression.q))
        return trees.number(exact.numerator if expression.is_Integer else exact)
    operands = map(from_sympy, expression.args)
    if op := _OPS.get(type(expression)):
        return Formula(op, *operands)
    return trees.call(symbolic.function_name(expression), *operands)


@lru_cache(maxsize=2**14)
def to_sympy(formula: Formula) -> Expr:
    operands, value = map(to_sympy, formula.operands), formula.value
    match formula.op:
        case "number":
            return _NAMED_NUMBERS.get(value) or sympy.sympify(value, strict=True)
        case "read":
            return Ref(value)
        case "variable":
            return sympy.Symbol(value, real=True)
        case "call":
            return symbolic.call(value, *operands)
        case "group":  # around a number, it keeps sympy from arithmetic that is not the language's
            return symbolic.Group(*operands, evaluate=False)
    return _CLASSES[formula.op](*operands)


@dataclass(frozen=True)
class SymbolicTerm:
    """A `Term` while sympy works on it."""

    name: str
    kind: Kind
    expression: Expr
    extent: Extent
    span: Span

    @classmethod
    def of(cls, term: Term) -> "SymbolicTerm":
        return cls(term.name, term.kind, to_sympy(term.formula), term.extent, term.span)

    @property
    def term(self) -> Term:
        return Term(self.name, self.kind, from_sympy(self.expression), self.extent, self.span)
