"""The syntax tree. Sums, products and chains of `and` or `or` are flat, so depth stays small."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, dataclass_transform

from gramc_compiler.errors import Span
from gramc_compiler.ir.program import Border


@dataclass_transform(frozen_default=True)
class _Record:
    """Makes each subclass a dataclass that generates only its `__init__`.

    Every run imports these classes, and the five other methods would take most of that time.
    """

    def __init_subclass__(cls) -> None:
        dataclass(cls, repr=False, eq=False)


class Node(_Record):
    """Nodes are equal if they say the same, wherever they stand."""

    span: Span

    def _parts(self) -> list[object]:
        return [part for name, part in vars(self).items() if name != "span"]

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other._parts() == self._parts()

    def __hash__(self) -> int:
        return hash((type(self), *self._parts()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self._parts()))})"

    def children(self) -> list[Node]:
        found: list[Node] = []
        for part in vars(self).values():
            if isinstance(part, Node):
                found.append(part)
            elif isinstance(part, tuple) and part and not isinstance(part[0], float):
                found += [item for item in part if isinstance(item, Node)]
        return found

    def walk(self) -> Iterator[Node]:
        """This node and all below it, in source order."""
        pending: list[Node] = [self]
        while pending:
            node = pending.pop()
            yield node
            pending += reversed(node.children())


# Expressions


class Expr(Node):
    pass


class Number(Expr):
    value: int | float


class Name(Expr):
    text: str


class Index(Expr):
    name: Name
    slots: tuple[Expr, ...]


class Setting(Node):
    """`name=value`, in a call, an `axis` line or a `run` line."""

    name: Name
    value: Expr


class Call(Expr):
    name: Name
    arguments: tuple[Expr, ...]
    settings: tuple[Setting, ...]


class Reduction(Expr):
    """`sum(k: body)` or `mean(body)`. With no axes, it is over all that the body mentions."""

    name: Name
    axes: tuple[Name, ...]
    body: Expr


class List(Expr):
    items: tuple[Expr, ...]


class LongList(List):
    """A long list of plain numbers, which become nodes only where someone asks for its items."""

    def __init__(self, span: Span) -> None:
        vars(self).update(span=span, values=tuple(map(float, span.text[1:-1].split(","))))

    if TYPE_CHECKING:
        values: tuple[float, ...]
    else:

        @property
        def items(self) -> tuple[Expr, ...]:
            return tuple(Number(self.span, value) for value in self.values)


class Bracket(Expr):
    inner: Expr


class Negative(Expr):
    operand: Expr


class Power(Expr):
    base: Expr
    exponent: Expr


class Product(Expr):
    operators: tuple[str, ...]  # * / or %, one before each operand; the first is *
    operands: tuple[Expr, ...]


class Sum(Expr):
    operators: tuple[str, ...]  # + or -, one before each operand; the first is +
    operands: tuple[Expr, ...]


class Compare(Expr):
    operator: str  # == != < <= > >=
    left: Expr
    right: Expr


class Member(Expr):
    element: Expr
    symbols: Symbols


class LogicalNot(Expr):
    operand: Expr


class Logic(Expr):
    operator: str  # and, or
    operands: tuple[Expr, ...]


class Conditional(Expr):
    then: Expr
    condition: Expr
    otherwise: Expr


class SymbolList(Node):
    items: tuple[Expr, ...]


class SymbolRange(Node):
    first: Expr
    last: Expr


Symbols = Name | SymbolList | SymbolRange  # a Name is a declared alphabet

# Regular grammars


class Pattern(Node):
    pass


class Atom(Pattern):
    """An integer symbol, or a name: a symbol or a rule."""

    value: int | str


class Spelling(Pattern):
    text: str  # without its quotes


class AnySymbol(Pattern):
    pass


class Nothing(Pattern):
    pass


class Sequence(Pattern):
    items: tuple[Pattern, ...]


class Choice(Pattern):
    alternatives: tuple[Pattern, ...]


class Weighted(Pattern):
    """An alternative that ends in `@ weight`."""

    body: Pattern
    weight: Expr


class Repeat(Pattern):
    """`*`, `+`, `?` and every `{…}` count. No `most` means no end."""

    body: Pattern
    least: Expr
    most: Expr | None


class WeightedRun(Pattern):
    """`body{~weights}`."""

    body: Pattern
    weights: Expr


class Window(Node):
    """`count(symbols, width) operator bound`."""

    symbols: Pattern
    width: Expr | None  # without it, the count is over the whole word
    operator: str
    bound: Expr


class Rule(Node):
    name: Name
    body: Pattern


# Visual grammars


class Variables(Node):
    names: tuple[Name, ...]
    type: Name


class Part(Node):
    """A rule or terminal with its arguments: `curve(p, a)`, `dots(p, width, 5)` or `root`."""

    name: Name
    arguments: tuple[Expr, ...]


class Alternative(Node):
    parts: tuple[Part, ...]  # empty for `nothing`
    probability: Expr | None
    energies: tuple[Expr, ...]
    after: Expr | None  # the frames by which its step moves on: `2`, or `k in {1..3}`


class VisualRule(Node):
    head: Part
    alternatives: tuple[Alternative, ...]


# Statements


class Statement(Node):
    pass


class Param(Statement):
    name: Name
    value: Expr
    fit: bool
    constraint: Name | None = None  # the word after `fit`
    prior: Expr | None = None
    choose: bool = False


class Axis(Statement):
    """One entry of an `axis` line."""

    name: Name
    size: Expr | None
    border: Border


class Alphabet(Statement):
    name: Name
    symbols: SymbolList | SymbolRange


class Input(Statement):
    name: Name
    axes: tuple[Name, ...]  # empty for `input A`
    default: Expr | None


class FieldDeclaration(Statement):
    name: Name
    axes: tuple[Name, ...]
    domain: Symbols  # `real` and `nonnegative` are Names


class Let(Statement):
    name: Name
    axes: tuple[Name, ...]  # empty for `let c = …`
    body: Expr


class MeasureDeclaration(Statement):
    name: Name
    axes: tuple[Name, ...]
    body: Expr


class Energy(Statement):
    name: Name | None
    body: Expr


class Observe(Statement):
    name: Name
    axes: tuple[Name, ...]
    distribution: Call
    symbols: Symbols | None  # where the data are symbols


class Attached(Statement):
    """What is observed with each dot: `at frame[n]`, `along axis[n, dim]` or `towards way[n]`."""

    name: Name
    axes: tuple[Name, ...]
    word: str


class Forbid(Statement):
    condition: Expr


class Expect(Statement):
    """`expect mean(body) = target`."""

    body: Expr
    target: Expr


class GrammarDeclaration(Statement):
    name: Name
    symbols: Symbols
    rules: tuple[Rule, ...]
    forbidden: tuple[Pattern | Window, ...]


class Follows(Statement):
    field: Name
    grammar: Name
    axis: Name
    unless: Expr | None
    penalty: Expr | None


class VisualGrammar(Statement):
    name: Name
    variables: tuple[Variables, ...]
    rules: tuple[VisualRule, ...]
    closed: bool  # whether its curves may close


class RunLine(Statement):
    task: Name
    options: tuple[Setting, ...]  # a string value becomes a Name
