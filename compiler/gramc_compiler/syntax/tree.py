"""The syntax tree. Sums, products and chains of `and` or `or` are flat, so depth stays small."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, fields

from gramc_compiler.errors import Span


@dataclass(frozen=True)
class Node:
    span: Span = field(repr=False, compare=False)

    def children(self) -> Iterator[Node]:
        for slot in fields(self):
            value = getattr(self, slot.name)
            for item in value if isinstance(value, tuple) else (value,):
                if isinstance(item, Node):
                    yield item

    def walk(self) -> Iterator[Node]:
        """This node and all below it, in source order."""
        pending: list[Node] = [self]
        while pending:
            node = pending.pop()
            yield node
            pending.extend(reversed(list(node.children())))


# Expressions


class Expr(Node):
    pass


@dataclass(frozen=True)
class Number(Expr):
    value: int | float


@dataclass(frozen=True)
class Name(Expr):
    text: str


@dataclass(frozen=True)
class Index(Expr):
    name: Name
    slots: tuple[Expr, ...]


@dataclass(frozen=True)
class Setting(Node):
    """`name=value`, in a call, an `axis` line or a `run` line."""

    name: Name
    value: Expr


@dataclass(frozen=True)
class Call(Expr):
    name: Name
    arguments: tuple[Expr, ...]
    settings: tuple[Setting, ...]


@dataclass(frozen=True)
class List(Expr):
    items: tuple[Expr, ...]


@dataclass(frozen=True)
class Bracket(Expr):
    inner: Expr


@dataclass(frozen=True)
class Negative(Expr):
    operand: Expr


@dataclass(frozen=True)
class Power(Expr):
    base: Expr
    exponent: Expr


@dataclass(frozen=True)
class Product(Expr):
    operators: tuple[str, ...]  # * / or %, one before each operand; the first is *
    operands: tuple[Expr, ...]


@dataclass(frozen=True)
class Sum(Expr):
    operators: tuple[str, ...]  # + or -, one before each operand; the first is +
    operands: tuple[Expr, ...]


@dataclass(frozen=True)
class Compare(Expr):
    operator: str  # == != < <= > >=
    left: Expr
    right: Expr


@dataclass(frozen=True)
class Member(Expr):
    element: Expr
    symbols: Symbols


@dataclass(frozen=True)
class Not(Expr):
    operand: Expr


@dataclass(frozen=True)
class Logic(Expr):
    operator: str  # and, or
    operands: tuple[Expr, ...]


@dataclass(frozen=True)
class Conditional(Expr):
    then: Expr
    condition: Expr
    otherwise: Expr


@dataclass(frozen=True)
class SymbolList(Node):
    items: tuple[Expr, ...]


@dataclass(frozen=True)
class SymbolRange(Node):
    first: Expr
    last: Expr


Symbols = Name | SymbolList | SymbolRange  # a Name is a declared alphabet

# Regular grammars


class Pattern(Node):
    pass


@dataclass(frozen=True)
class Atom(Pattern):
    """An integer symbol, or a name: a symbol or a rule."""

    value: int | str


@dataclass(frozen=True)
class Spelling(Pattern):
    text: str  # without its quotes


class AnySymbol(Pattern):
    pass


class Nothing(Pattern):
    pass


@dataclass(frozen=True)
class Sequence(Pattern):
    items: tuple[Pattern, ...]


@dataclass(frozen=True)
class Choice(Pattern):
    alternatives: tuple[Pattern, ...]


@dataclass(frozen=True)
class Weighted(Pattern):
    """An alternative that ends in `@ weight`."""

    body: Pattern
    weight: Expr


@dataclass(frozen=True)
class Repeat(Pattern):
    """`*`, `+`, `?` and every `{…}` count. No `most` means no end."""

    body: Pattern
    least: Expr
    most: Expr | None


@dataclass(frozen=True)
class Run(Pattern):
    """`body{~weights}`."""

    body: Pattern
    weights: Expr


@dataclass(frozen=True)
class Window(Node):
    """`count(symbols, width) operator bound`."""

    symbols: Pattern
    width: Expr
    operator: str
    bound: Expr


@dataclass(frozen=True)
class Rule(Node):
    name: Name
    body: Pattern


# Visual grammars


@dataclass(frozen=True)
class Variables(Node):
    names: tuple[Name, ...]
    type: Name


@dataclass(frozen=True)
class Part(Node):
    """A rule or terminal with its variables: `curve(p, a)`, or `root`."""

    name: Name
    variables: tuple[Name, ...]


@dataclass(frozen=True)
class Alternative(Node):
    parts: tuple[Part, ...]  # empty for `nothing`
    probability: Expr | None
    energies: tuple[Expr, ...]


@dataclass(frozen=True)
class VisualRule(Node):
    head: Part
    alternatives: tuple[Alternative, ...]


# Statements


class Statement(Node):
    pass


@dataclass(frozen=True)
class Param(Statement):
    name: Name
    value: Expr
    fit: bool


@dataclass(frozen=True)
class Axis(Statement):
    """One entry of an `axis` line."""

    name: Name
    size: Expr | None
    periodic: bool


@dataclass(frozen=True)
class Alphabet(Statement):
    name: Name
    symbols: SymbolList | SymbolRange


@dataclass(frozen=True)
class Input(Statement):
    name: Name
    axes: tuple[Name, ...]  # empty for `input A`
    default: Expr | None


@dataclass(frozen=True)
class Field(Statement):
    name: Name
    axes: tuple[Name, ...]
    domain: Symbols  # `real` and `nonnegative` are Names


@dataclass(frozen=True)
class Let(Statement):
    name: Name
    axes: tuple[Name, ...]  # empty for `let c = …`
    body: Expr


@dataclass(frozen=True)
class Energy(Statement):
    name: Name | None
    body: Expr


@dataclass(frozen=True)
class Observe(Statement):
    name: Name
    axes: tuple[Name, ...]
    distribution: Call


@dataclass(frozen=True)
class Forbid(Statement):
    condition: Expr


@dataclass(frozen=True)
class Expect(Statement):
    """`expect mean(body) = target`."""

    body: Expr
    target: Expr


@dataclass(frozen=True)
class Grammar(Statement):
    name: Name
    symbols: Symbols
    rules: tuple[Rule, ...]
    forbidden: tuple[Pattern | Window, ...]


@dataclass(frozen=True)
class Follows(Statement):
    field: Name
    grammar: Name
    axis: Name
    unless: Expr | None
    penalty: Expr | None


@dataclass(frozen=True)
class VisualGrammar(Statement):
    name: Name
    variables: tuple[Variables, ...]
    rules: tuple[VisualRule, ...]


@dataclass(frozen=True)
class RunLine(Statement):
    task: Name
    options: tuple[Setting, ...]  # a string value becomes a Name
