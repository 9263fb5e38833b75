"""The sympy form of the language's expressions.

Conditions and branches are functions of our own. They count as numbers, fold when their arguments
are numbers, and otherwise stay as written, where sympy's own would be slow and rearrange them.
"""

import math
import operator
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any, ClassVar, TypeAlias

import numpy as np
import sympy

from gramc_compiler.ir.formula import LARGEST_EXACT_POWER
from gramc_compiler.ir.functions import FUNCTIONS
from gramc_compiler.ir.program import Field
from gramc_compiler.ir.reads import Read, Site, Slot

Expr: TypeAlias = Any
pi = sympy.pi


class Ref(sympy.Symbol):  # type: ignore[misc]
    """A symbol that stands for a read of an array."""

    read: Read

    def __new__(cls, read: Read) -> "Ref":
        made: Ref = sympy.Symbol.__xnew__(cls, str(read), real=True)
        made.read = read
        return made

    def __getnewargs_ex__(self) -> tuple[tuple[Read], dict[str, Any]]:
        return (self.read,), {}

    def _hashable_content(self) -> tuple[Any, ...]:
        return self.name, self.read.kind, repr(self.read.slots)

    def _eval_subs(self, old: Expr, new: Expr) -> Expr:
        """Lets users substitute by name, with symbols of their own making."""
        return new if old.is_Symbol and old.name == self.name else None


def refs(expression: Expr) -> list[Ref]:
    return sorted(expression.atoms(Ref), key=lambda ref: ref.read.order)


def sites(expression: Expr) -> tuple[Site, ...]:
    return tuple(sorted({ref.read.site for ref in expression.atoms(Ref) if ref.read.of_field}))


def moved(expression: Expr, move: Callable[[Slot], Slot]) -> Expr:
    """The expression with every slot of every read moved."""
    return expression.xreplace({ref: Ref(ref.read.shifted(move)) for ref in expression.atoms(Ref)})


def with_symbols(expression: Expr, fields: Mapping[str, Field], at: Mapping[Site, int]) -> Expr:
    """The expression with the symbols at those positions written into some sites."""
    return expression.xreplace(
        {
            ref: sympy.Integer(fields[read.name].symbols[n] if read.kind == "value" else n)
            for ref in expression.atoms(Ref)
            if (read := ref.read).of_field and (n := at.get(read.site)) is not None
        }
    )


def number(value: float) -> Expr:
    whole = abs(value) < 2**53 and float(value).is_integer()
    return sympy.Integer(int(value)) if whole else sympy.Float(value)


def _fold(function: Callable[..., Any], *arguments: Expr) -> Expr:
    """A function of constants in floating point, where sympy would give complex numbers."""
    with np.errstate(all="ignore"):
        return number(float(function(*(np.float64(float(argument)) for argument in arguments))))


class Folding(sympy.Function):  # type: ignore[misc]
    numeric: ClassVar[Callable[..., Any]]
    is_real = True

    @classmethod
    def eval(cls, *arguments: Expr) -> Expr:
        constant = all(a.is_Number or (a.is_number and not a.has(Lookup)) for a in arguments)
        return _fold(cls.numeric, *arguments) if constant else None


class Condition(Folding):
    """1 where it holds, else 0."""

    sign: ClassVar[str]

    def _eval_derivative(self, symbol: Expr) -> Expr:
        return sympy.S.Zero

    def _sympystr(self, printer: Any) -> str:
        return f"({f' {self.sign} '.join(map(printer._print, self.args))})"


class Equal(Condition):
    numeric, sign = operator.eq, "=="


class Unequal(Condition):
    numeric, sign = operator.ne, "!="


class Less(Condition):
    numeric, sign = operator.lt, "<"


class AtMost(Condition):
    numeric, sign = operator.le, "<="


class Connective(Condition):
    decisive: ClassVar[int]

    @classmethod
    def eval(cls, *conditions: Expr) -> Expr:
        if cls.decisive in conditions:
            return sympy.Integer(cls.decisive)
        open_ = [condition for condition in conditions if not condition.is_Number]
        if len(open_) < 2:
            return open_[0] if open_ else sympy.Integer(1 - cls.decisive)
        return cls(*open_) if len(open_) < len(conditions) else None


class And(Connective):
    decisive, sign = 0, "and"


class Or(Connective):
    decisive, sign = 1, "or"


class Not(Condition):
    numeric = operator.not_

    def _sympystr(self, printer: Any) -> str:
        return f"(not {printer._print(self.args[0])})"


class Observed(Condition):
    """Whether a datum is not NaN."""

    numeric = staticmethod(lambda value: not math.isnan(value))

    def _sympystr(self, printer: Any) -> str:
        return f"{printer._print(self.args[0])} is observed"


class Where(Folding):
    @classmethod
    def eval(cls, condition: Expr, then: Expr, otherwise: Expr) -> Expr:
        return (then if condition else otherwise) if condition.is_Number else None

    def _eval_derivative(self, symbol: Expr) -> Expr:
        condition, then, otherwise = self.args
        return Where(condition, then.diff(symbol), otherwise.diff(symbol))

    def _sympystr(self, printer: Any) -> str:
        condition, then, otherwise = map(printer._print, self.args)
        return f"({then} if {condition} else {otherwise})"


class Lookup(sympy.Function):  # type: ignore[misc]
    """A param or input with its open slots filled in."""

    is_real = True

    def _sympystr(self, printer: Any) -> str:
        read, indices = self.args[0].read, iter(self.args[1:])
        slots = (
            printer._print(next(indices)) if slot is None else str(slot) for slot in read.slots
        )
        return f"{read.name}[{', '.join(slots)}]"


class Group(Folding):
    """Brackets that sympy may not open."""

    numeric = operator.pos

    def fdiff(self, argument: int = 1) -> Expr:
        return sympy.S.One

    def _sympystr(self, printer: Any) -> str:
        return f"({printer._print(self.args[0])})"


class Modulo(Folding):
    numeric = np.mod

    def fdiff(self, argument: int = 1) -> Expr:
        return sympy.S.One if argument == 1 else (self - self.args[0]) / self.args[1]

    def _sympystr(self, printer: Any) -> str:
        return "(({}) % ({}))".format(*map(printer._print, self.args))


class Extreme(Folding):
    def _eval_derivative(self, symbol: Expr) -> Expr:
        first, second = self.args
        return Where(Equal(self, first), first.diff(symbol), second.diff(symbol))


class Stepwise(Folding):
    """A function that sympy does not know. Its slope is that of its steps."""

    def fdiff(self, argument: int = 1) -> Expr:
        x = sympy.Dummy(real=True)
        return steps_of(self.func(x)).diff(x).xreplace({x: self.args[0]})


@cache
def _sympy_function(name: str) -> Any:
    function = FUNCTIONS[name]
    known = sympy.Abs if name == "abs" else getattr(sympy, name, None)
    own = Extreme if function.folds else Stepwise
    return known or sympy.FunctionClass(name, (own,), {"numeric": staticmethod(function.numeric)})


def function_name(expression: Expr) -> str:
    """The language's name for the function at the top of an expression."""
    return str(type(expression).__name__).lower()


def call(name: str, *arguments: Expr) -> Expr:
    function = _sympy_function(name)
    if FUNCTIONS[name].folds:
        return _balanced(function, arguments)
    if name == "abs" and not arguments[0].is_real:  # or sympy would take it for complex
        arguments = (Group(arguments[0]),)
    if name == "abs" and arguments[0].has(function):  # simplifying would take ever longer
        return function(*arguments, evaluate=False)
    if arguments[0].free_symbols or (name == "log" and arguments[0] == 2 * pi):
        return function(*arguments)
    return _fold(FUNCTIONS[name].numeric, *arguments)


def steps_of(node: Expr) -> Expr:
    """A call in simpler functions, or None if it has no steps."""
    function = FUNCTIONS.get(function_name(node))
    return function.steps(call, *node.args) if function and function.steps else None


def _balanced(function: Any, arguments: tuple[Expr, ...]) -> Expr:
    half = len(arguments) // 2
    if not half:
        return arguments[0]
    return function(_balanced(function, arguments[:half]), _balanced(function, arguments[half:]))


def truth(value: Expr) -> Expr:
    return value if isinstance(value, Condition) else Unequal(value, 0)


def multiply(*factors: Expr) -> Expr:
    """A product in which 0·∞ is 0."""
    if any(factor.is_Number and factor.is_zero for factor in factors):
        return sympy.S.Zero
    # A quotient is kept whole: opened, 0·(a/0) would become 0/0.
    return sympy.Mul(*(Group(factor) if _divides(factor) else factor for factor in factors))


def with_safe_products(expression: Expr) -> Expr:
    """Quotients as products, so that 0 · (1/0) is 0, as it is in a bin with no counts."""
    return expression.replace(lambda node: node.is_Mul, lambda node: multiply(*node.args))


def _divides(value: Expr) -> bool:
    return any(part.is_Pow and part.exp.is_negative for part in sympy.Mul.make_args(value))


def divide(numerator: Expr, denominator: Expr) -> Expr:
    if not (numerator.free_symbols or denominator.free_symbols):
        exact = numerator.is_Rational and denominator.is_Rational and denominator != 0
        return numerator / denominator if exact else _fold(np.divide, numerator, denominator)
    return numerator / (Group(denominator, evaluate=False) if denominator == 0 else denominator)


def power(base: Expr, exponent: Expr) -> Expr:
    if not (base.free_symbols or exponent.free_symbols):
        return _fold(np.power, base, exponent)
    plain = exponent.is_Integer and abs(exponent) <= LARGEST_EXACT_POWER
    # sympy would raise a coefficient to the power exactly, however long that took, and
    # would turn roots of negative coefficients into complex numbers.
    coefficient = base.as_coeff_Mul()[0]
    small = coefficient.is_Float or (
        coefficient.is_Rational and max(abs(coefficient.p), coefficient.q) < 2**32
    )
    if base.is_number or not (base.is_Symbol or base.is_Add or (plain and small)):
        base = Group(base, evaluate=False)
    return base**exponent


def slope(expression: Expr, ref: Expr) -> Expr:
    """The derivative, in the language's own functions."""
    return expression.diff(ref).replace(sympy.sign, lambda value: Less(0, value) - Less(value, 0))


def total(summands: Iterable[Expr]) -> Expr:
    return sympy.Add(*summands)
