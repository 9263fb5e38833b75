"""Writes a sympy expression as a paper would, with subscripts, Iverson brackets and no "+ -"."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum

import sympy

from gramc_compiler.derive import symbolic
from gramc_compiler.derive.convert import to_sympy
from gramc_compiler.derive.symbolic import Expr, Ref
from gramc_compiler.explain import ordering
from gramc_compiler.explain.document import maths
from gramc_compiler.explain.document.blocks import EquationLine
from gramc_compiler.explain.document.maths import Math, fenced, row, sign
from gramc_compiler.explain.document.templates import typeset
from gramc_compiler.explain.indices import index, place, summed_over, times
from gramc_compiler.explain.means import Chance, Mean
from gramc_compiler.ir.program import Field, Operation, Term
from gramc_compiler.ir.reads import Extent, Slot, shift_to

MOST_PARTS, DEEPEST = 160, 24  # of one line; the rest becomes "…"
LONGEST_LINE = 105  # characters of text, beyond which a sum takes a line for each term
_RELATIONS = {"==": ("=", "="), "!=": ("≠", "≠"), "<": ("<", ">"), "<=": ("≤", "≥")}
_CONNECTIVES = {"and": "∧", "or": "∨"}
_DOTS = sign("…")


class Binds(IntEnum):
    """How tightly an expression holds together."""

    SUM = 1
    PRODUCT = 2
    POWER = 3
    ATOM = 4


Written = tuple[Math, Binds]


@dataclass(frozen=True)
class WrittenSum:
    """A `sum` or a `mean`, which is written where it is read."""

    operation: Operation
    summand: Term
    periodic: frozenset[str]

    def at(self, places: tuple[Slot, ...]) -> tuple[Math, Expr]:
        """Its Σ, and its summand, where it is read at those places."""
        sigma = summed_over(
            Extent(self.operation.summed_axes, self.summand.extent.slots), self.periodic
        )
        return sigma or maths.NOTHING, to_sympy(self.summand.formula.shifted(shift_to(places)))


class Writer:
    """`letters` are for what is not to go by its own name, and `chance` names mean field's law."""

    def __init__(
        self,
        fields: Mapping[str, Field],
        letters: Mapping[Expr, Math] | None = None,
        chance: str = "q",
        sums: Mapping[str, WrittenSum] | None = None,
        averages: Mapping[str, Term] | None = None,
    ) -> None:
        self.fields, self.letters, self.chance = fields, letters or {}, chance
        self.sums, self.averages = sums or {}, averages or {}
        self._parts = self._depth = 0

    def __call__(self, expression: Expr, within: Binds = Binds.SUM) -> Math:
        self._parts = 0
        return self._within(expression, within)

    def condition(self, expression: Expr) -> Math:
        self._parts = 0
        return self._condition(expression)

    def steps(
        self, expression: Expr, before: Math | None = None, note: str = ""
    ) -> Iterator[EquationLine]:
        """Lines of a sum. `before` is what applies to each, such as a Σ."""
        if expression == 0:
            return
        whole = self._step(expression, before, note)
        if len(whole.body.text) <= LONGEST_LINE or len(parts := ordering.spread(expression)) == 1:
            yield whole
        else:
            for part in parts:
                yield from self.steps(part, before, note)

    def _step(self, expression: Expr, before: Math | None, note: str) -> EquationLine:
        first = ordering.summands(expression)[0] if before is None else expression
        negative = ordering.is_negative(first)
        within = Binds.PRODUCT if before or negative or not expression.is_Add else Binds.SUM
        body = self(-expression if negative else expression, within)
        return EquationLine("-" if negative else "+", row(before, body) if before else body, note)

    def _within(self, expression: Expr, least: Binds = Binds.SUM) -> Math:
        if self._depth >= DEEPEST:
            return _DOTS
        self._parts, self._depth = self._parts + 1, self._depth + 1
        written, binds = self._written(expression)
        self._depth -= 1
        return written if binds >= least else fenced(written)

    def _each(self, write: Callable[[Expr], Math], parts: Iterable[Expr]) -> Iterator[Math]:
        for part in parts:
            if self._parts > MOST_PARTS:
                yield _DOTS
                return
            yield write(part)

    def _written(self, expression: Expr) -> Written:
        while isinstance(expression, symbolic.Group):
            expression = expression.args[0]
        if expression in self.letters:
            return self.letters[expression], Binds.ATOM
        if ordering.is_negative(expression):
            return row(sign("-"), self._within(-expression, Binds.PRODUCT)), Binds.SUM
        if expression.is_Add:
            return self._sum(expression), Binds.SUM
        if expression.is_Mul or ordering.is_divisor(expression) or _is_fraction(expression):
            return self._product(expression), Binds.PRODUCT
        if expression.is_Pow:
            return self._power(*expression.args), Binds.POWER
        if isinstance(expression, Ref) and (summation := self.sums.get(expression.read.name)):
            sigma, summand = summation.at(expression.read.placed)
            if summation.operation.operator == "sum":
                return row(sigma, self._within(summand, Binds.PRODUCT)), Binds.SUM
            axes = maths.joined(map(maths.name, summation.operation.summed_axes), ", ")
            inside = row(axes, sign(": "), self._within(summand))
            return maths.applied(maths.name("mean"), inside), Binds.ATOM
        if isinstance(expression, Ref) and (term := self.averages.get(expression.read.name)):
            inner = to_sympy(term.formula.shifted(shift_to(expression.read.placed)))
            return fenced(self._within(inner), "⟨⟩"), Binds.ATOM
        if isinstance(expression, Ref) and expression.read.kind == "index":
            [slot] = expression.read.placed
            return place(slot), Binds.SUM if slot.offset or slot.anchor == "last" else Binds.ATOM
        if expression.is_Number or expression == sympy.zoo:
            digits = int(expression) if expression.is_Integer else abs(complex(expression))
            written = maths.number(digits)
            return written, Binds.PRODUCT if "e" in written.text else Binds.ATOM
        return self._atom(expression), Binds.ATOM

    def _sum(self, expression: Expr) -> Math:
        def signed(term: Expr) -> Math:
            negative = ordering.is_negative(term)
            size = self._within(-term if negative else term, Binds.PRODUCT)
            return row(sign(" - " if negative else " + "), size)

        first, *others = ordering.summands(expression)
        return row(self._within(first), *self._each(signed, others))

    def _product(self, expression: Expr) -> Math:
        def multiplied(factors: list[Expr]) -> Math:
            ordered = ordering.factors(factors, self.letters)
            return times(self._each(lambda part: self._within(part, Binds.PRODUCT), ordered))

        def whole(factors: list[Expr], least: Binds) -> Math:
            """One side of a fraction, with brackets in the text form alone."""
            alone = len(factors) == 1
            written, binds = (
                self._written(factors[0]) if alone else (multiplied(factors), Binds.PRODUCT)
            )
            return written if binds >= least else written.spelled(f"({written.text})")

        above, below = ordering.quotient(expression)
        if not below:
            return multiplied(above)
        return maths.fraction(whole(above, Binds.PRODUCT), whole(below, Binds.POWER))

    def _power(self, base: Expr, exponent: Expr) -> Math:
        if exponent == sympy.S.Half:
            return maths.root(self._within(base))
        return maths.script(self._within(base, Binds.ATOM), above=self._within(exponent))

    def _atom(self, expression: Expr) -> Math:
        arguments = expression.args
        match expression:
            case Ref():
                placed = list(map(index, expression.read.placed))
                return maths.indexed(maths.name(expression.read.name), placed)
            case symbolic.Lookup():
                read, open_ = arguments[0].read, map(self._within, arguments[1:])
                slots = (next(open_) if slot is None else index(slot) for slot in read.slots)
                return maths.indexed(maths.name(read.name), list(slots))
            case symbolic.Condition():
                return fenced(self._condition(expression), "[]")
            case symbolic.Where():
                then, otherwise = map(self._within, arguments[1:])
                return maths.cases(then, self._condition(arguments[0]), otherwise)
            case symbolic.Modulo():
                parts = (self._within(part, Binds.POWER) for part in arguments)
                return typeset('(#" mod "#)', *parts)
            case _ if (count := ordering.factorial_of(expression)) is not None:
                return typeset("log(#!)", self._within(count, Binds.ATOM))
            case Mean():
                return fenced(self._within(arguments[0]), "⟨⟩")
            case Chance():
                event = self._equality(arguments[0], arguments[1], "=")
                return maths.applied(maths.name(self.chance), event)
        if expression == sympy.E:
            return typeset("exp(1)")
        if not arguments:
            return maths.name(str(expression))
        return _called(symbolic.function_name(expression), list(map(self._within, arguments)))

    def _condition(self, condition: Expr) -> Math:
        def clause(part: Expr) -> Math:
            written = self._condition(part)
            return fenced(written) if isinstance(part, symbolic.Connective) else written

        if isinstance(condition, symbolic.Connective):
            mark = sign(_CONNECTIVES[condition.sign]).spelled(f" {condition.sign} ")
            clauses = self._each(clause, condition.args)
            return row(*[part for each in clauses for part in (mark, each)][1:])
        if isinstance(condition, symbolic.Not):
            return row(sign("¬").spelled("not "), fenced(self._condition(condition.args[0])))
        if not isinstance(condition, symbolic.Condition):
            return self._equality(condition, sympy.S.Zero, "≠")
        (left, right), (relation, mirrored) = condition.args, _RELATIONS[condition.sign]
        if left.is_Number or (left in self.letters and isinstance(right, Ref)):
            return self._equality(right, left, mirrored)
        return self._equality(left, right, relation)

    def _equality(self, left: Expr, right: Expr, relation: str) -> Math:
        """Named symbols are positions inside the compiler; this gives them their names back."""
        other = self._within(right)
        if isinstance(left, Ref) and left.read.kind == "position" and right.is_Integer:
            symbols = self.fields[left.read.name].symbols
            other = symbol(symbols[right]) if 0 <= right < len(symbols) else other
        return row(self._within(left), sign(f" {relation} "), other)


def symbol(value: int | str) -> Math:
    return maths.words(value) if isinstance(value, str) else maths.number(value)


def _is_fraction(expression: Expr) -> bool:
    return bool(expression.is_Rational and not expression.is_Integer)


def _called(function: str, arguments: list[Math]) -> Math:
    plain = maths.applied(maths.name(function), *arguments)
    if function == "abs":
        return fenced(arguments[0], "||")
    if function == "norm":
        return fenced(arguments[0], "‖‖").spelled(plain.text)
    if function == "angle":
        return maths.applied(sign("∠"), *arguments).spelled(plain.text)
    return plain
