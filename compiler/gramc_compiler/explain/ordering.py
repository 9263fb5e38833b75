"""The order in which a reader expects the parts of a sum or a product: sites as they lie."""

from collections.abc import Iterable, Mapping

import sympy

from gramc_compiler.derive import symbolic
from gramc_compiler.derive.symbolic import Expr, Ref
from gramc_compiler.explain.document.maths import Math
from gramc_compiler.ir.functions import FUNCTIONS

_MOST_AXES = 4
INFINITY = sympy.Symbol("∞", real=True)  # a hard rule's weight; sympy's own would swallow others


def is_negative(expression: Expr) -> bool:
    first = expression.args[0] if expression.is_Mul else expression
    return bool(first.is_Number and first.is_extended_negative)


def is_divisor(expression: Expr) -> bool:
    return bool(expression.is_Pow and expression.exp.is_Number and expression.exp.is_negative)


def quotient(expression: Expr) -> tuple[list[Expr], list[Expr]]:
    """The factors above the line, and below it."""
    above, below = [], []
    for factor in sympy.Mul.make_args(expression):
        if factor.is_Rational:
            above += [sympy.Integer(factor.p)] * (factor.p != 1)
            below += [sympy.Integer(factor.q)] * (factor.q != 1)
        elif is_divisor(factor):
            power = -factor.exp
            below.append(factor.base if power == 1 else sympy.Pow(factor.base, power, False))
        else:
            above.append(factor)
    return above or [sympy.S.One], below


def _place(expression: Expr) -> list[tuple[int, ...]]:
    """The offsets at which it reads."""
    offsets = ([slot.offset for slot in ref.read.placed] for ref in expression.atoms(Ref))
    return sorted({(*each, *[0] * (_MOST_AXES - len(each))) for each in offsets if each})


def factorial_of(expression: Expr) -> Expr:
    """The n of an expression that is log n!, or else None."""
    is_lgamma = symbolic.function_name(expression) == "lgamma"
    return count if is_lgamma and isinstance(count := expression.args[0] - 1, Ref) else None


def summands(expression: Expr) -> list[Expr]:
    """Constants come last, but a positive term leads, as in 1 − x."""

    def rank(term: Expr) -> tuple[object, ...]:
        place = _place(term)
        constant = factorial_of(term) is not None or not place
        return term.is_number, constant, place, is_negative(term), len(term.atoms(sympy.Add))

    terms = sorted(sympy.Add.make_args(expression), key=rank)
    first = next((n for n, term in enumerate(terms) if not is_negative(term)), 0)
    return [terms.pop(first), *terms]


def factors(parts: Iterable[Expr], letters: Mapping[Expr, Math]) -> list[Expr]:
    """Numbers, weights, what varies from site to site, and then functions."""

    def rank(factor: Expr) -> tuple[object, ...]:
        place = _place(factor)
        called = symbolic.function_name(factor) in FUNCTIONS or isinstance(factor, symbolic.Where)
        subscripted = factor in letters and "_" in letters[factor].text
        weight = factor.is_Number or factor == INFINITY
        return not weight, called, len(place), place, not factor.is_Atom, subscripted

    return sorted(parts, key=rank)


def spread(expression: Expr) -> list[Expr]:
    """The summands; of a product, those of a sum that is most of it, each times the rest."""

    def size(part: Expr) -> int:
        return sum(1 for _ in sympy.preorder_traversal(part))

    *others, largest = sorted(sympy.Mul.make_args(expression), key=size)
    inner = largest.args[0] if isinstance(largest, symbolic.Group) else largest
    if not inner.is_Add or size(inner) < sum(map(size, others)):
        return [expression]
    return [sympy.Mul(*others, term) for term in summands(inner)]
