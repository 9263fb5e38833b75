"""Named symbols in expressions: each stands for its position in an alphabet."""

from dataclasses import dataclass

import sympy

from gramc_compiler.derive import symbolic
from gramc_compiler.derive.symbolic import Expr
from gramc_compiler.errors import SourceError, Span, did_you_mean
from gramc_compiler.ir.program import Symbol

Alphabets = list[tuple[Symbol, ...]]


@dataclass(frozen=True)
class Label:
    """A named symbol, as a position among `symbols`. A bare name has itself alone."""

    position: Expr
    symbols: tuple[Symbol, ...]
    bare: bool = False


Value = Expr | Label


def symbol_at(position: Expr, symbols: tuple[Symbol, ...]) -> Value:
    """What a position in an alphabet stands for. Of integers, it is NaN where the position is."""
    if isinstance(symbols[0], str):
        return Label(position, symbols)
    gaps = (int(symbol) - symbols[0] - at for at, symbol in enumerate(symbols))
    beyond = (gap * symbolic.Equal(position, at) for at, gap in enumerate(gaps) if gap)
    return symbolic.total([position + symbols[0], *beyond])


def equal(left: Value, right: Value, operator: str, alphabets: Alphabets, span: Span) -> Expr:
    relation = symbolic.Equal if operator == "==" else symbolic.Unequal
    if not isinstance(left, Label) and not isinstance(right, Label):
        return relation(left, right)
    if not (isinstance(left, Label) and isinstance(right, Label)):
        hint = "Compare it with a symbol's name, or with a field of named symbols."
        raise SourceError("this compares a named symbol with a number", span, hint)
    if left.bare or right.bare or left.symbols == right.symbols:
        left, right = alike(left, right, alphabets, span)
        return relation(left.position, right.position)
    shared = [symbol for symbol in left.symbols if symbol in right.symbols]
    if not shared:
        raise SourceError("these two alphabets share no symbol", span)
    same = symbolic.Or(
        *(
            symbolic.And(
                *(symbolic.Equal(s.position, s.symbols.index(name)) for s in (left, right))
            )
            for name in shared
        )
    )
    return same if operator == "==" else symbolic.Not(same)


def alike(left: Label, right: Label, alphabets: Alphabets, span: Span) -> tuple[Label, Label]:
    """Both as positions in one alphabet."""
    fixed = [label.symbols for label in (left, right) if not label.bare]
    names = {label.symbols[0] for label in (left, right) if label.bare}
    for symbols in fixed or alphabets:
        if names <= set(symbols) and all(symbols == other for other in fixed):
            first, second = (
                Label(sympy.Integer(symbols.index(label.symbols[0])), symbols)
                if label.bare
                else label
                for label in (left, right)
            )
            return first, second
    if len(fixed) == 1:
        name, listed = str(names.pop()), list(map(str, fixed[0]))
        message = f"`{name}` is not in the alphabet {{{', '.join(listed[:12])}}}"
        raise SourceError(message, span, did_you_mean(name, listed))
    raise SourceError("these symbols are of different alphabets", span)


def home_of(
    bare: Label, alphabets: Alphabets, entries: int | None, span: Span
) -> tuple[int, int, bool]:
    """A name that indexes so many entries: its position, its alphabet's length, and whether
    no longer alphabet has it too."""
    name = bare.symbols[0]
    homes = {(symbols.index(name), len(symbols)) for symbols in alphabets if name in symbols}
    homes = {home for home in homes if home[1] == entries} or homes
    if len({position for position, _ in homes}) > 1:
        hint = "Give the position as a number."
        raise SourceError(f"`{name}` has different positions in two alphabets", span, hint)
    return *min(homes), len(homes) == 1
