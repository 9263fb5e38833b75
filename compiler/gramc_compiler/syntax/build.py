"""One method for each rule of gram.lark. Lark calls them as it reduces, so nothing recurses."""

from dataclasses import replace
from typing import Any, TypeVar

from lark import Transformer

from gramc_compiler import limits
from gramc_compiler.errors import SourceError, Span
from gramc_compiler.ir.program import REDUCTIONS, Border
from gramc_compiler.syntax import tree
from gramc_compiler.syntax.lexemes import Lexeme, number_value

Parts = list[Any]  # what a rule matched, in order: lexemes, nodes and tuples of nodes
T = TypeVar("T")


def _span(parts: Parts) -> Span:
    first: Span = parts[0].span
    return first.to(parts[-1].span)


def _all(parts: Parts, kind: type[T]) -> tuple[T, ...]:
    return tuple(part for part in parts if isinstance(part, kind))


def _after(parts: Parts, word: str) -> Any:
    """What follows an optional word, or None."""
    return parts[parts.index(word) + 1] if word in parts else None


def _name(token: Lexeme) -> tree.Name:
    return tree.Name(token.span, token.strip('"'))


def _axes(parts: Parts) -> tuple[tree.Name, ...]:
    bracketed = parts[2] if len(parts) > 2 else None
    return _all(list(bracketed.items), tree.Name) if isinstance(bracketed, tree.List) else ()


def _settings(parts: Parts, word: str) -> tuple[tree.Expr, ...]:
    return tuple(s.value for s in _all(parts, tree.Setting) if s.name.text == word)


class Expressions(Transformer[Lexeme, Any]):
    def name(self, parts: Parts) -> tree.Name:
        return _name(parts[0])

    def number(self, parts: Parts) -> tree.Number:
        return tree.Number(parts[0].span, number_value(parts[0]))

    def index(self, parts: Parts) -> tree.Index:
        return tree.Index(_span(parts), parts[0], _all(parts[1:], tree.Expr))

    def setting(self, parts: Parts) -> tree.Setting:
        name = _name(parts[0]) if isinstance(parts[0], Lexeme) else parts[0]
        return tree.Setting(_span(parts), name, parts[-1])

    def call(self, parts: Parts) -> tree.Call | tree.Reduction:
        arguments, settings = _all(parts[1:], tree.Expr), _all(parts, tree.Setting)
        if arguments and settings and arguments[-1].span.start > settings[0].span.start:
            raise SourceError("a plain argument cannot follow a named one", arguments[-1].span)
        if parts[0].text not in REDUCTIONS:
            return tree.Call(_span(parts), parts[0], arguments, settings)
        if settings or len(arguments) != 1:
            hint = f"To name its axes, write `{parts[0].text}(i, j: EXPR)`."
            raise SourceError(f"`{parts[0].text}` takes one expression", _span(parts), hint)
        return tree.Reduction(_span(parts), parts[0], (), arguments[0])

    def reduction(self, parts: Parts) -> tree.Reduction:
        name, axes = parts[0], list(_all(parts[1:-2], tree.Node))
        if name.text not in REDUCTIONS:
            raise SourceError("only `sum` and `mean` take axes before a colon", name.span)
        for axis in axes:
            if not isinstance(axis, tree.Name):
                raise SourceError("only names of axes stand before the colon", axis.span)
        return tree.Reduction(_span(parts), name, _all(axes, tree.Name), parts[-2])

    def listing(self, parts: Parts) -> tree.List:
        return tree.List(_span(parts), _all(parts, tree.Expr))

    def row(self, parts: Parts) -> tree.LongList:
        return tree.LongList(parts[0].span)

    def bracket(self, parts: Parts) -> tree.Bracket:
        return tree.Bracket(_span(parts), parts[1])

    def positive(self, parts: Parts) -> Any:
        return parts[1]

    def negative(self, parts: Parts) -> tree.Negative:
        return tree.Negative(_span(parts), parts[1])

    def power(self, parts: Parts) -> tree.Power:
        return tree.Power(_span(parts), parts[0], parts[2])

    def flat_product(self, parts: Parts) -> tree.Product:
        return tree.Product(_span(parts), ("*", *map(str, parts[1::2])), tuple(parts[::2]))

    def summands(self, parts: Parts) -> Parts:
        if not isinstance(parts[0], list):
            return parts
        gathered = parts[0]
        gathered += parts[1:]
        limits.SUMMANDS.check(len(gathered) // 2 + 1, parts[-1].span)
        return gathered

    def flat_sum(self, matched: Parts) -> tree.Sum:
        parts = matched[0]
        return tree.Sum(_span(parts), ("+", *map(str, parts[1::2])), tuple(parts[::2]))

    def compare(self, parts: Parts) -> tree.Compare:
        return tree.Compare(_span(parts), str(parts[1]), parts[0], parts[2])

    def member(self, parts: Parts) -> tree.Member:
        return tree.Member(_span(parts), parts[0], parts[2])

    def logical_not(self, parts: Parts) -> tree.LogicalNot:
        return tree.LogicalNot(_span(parts), parts[1])

    def logic(self, parts: Parts) -> tree.Logic:
        return tree.Logic(_span(parts), str(parts[1]), tuple(parts[::2]))

    def conditional(self, parts: Parts) -> tree.Conditional:
        return tree.Conditional(_span(parts), parts[0], parts[2], parts[4])

    def symbol_list(self, parts: Parts) -> tree.SymbolList:
        return tree.SymbolList(_span(parts), _all(parts, tree.Expr))

    def symbol_range(self, parts: Parts) -> tree.SymbolRange:
        return tree.SymbolRange(_span(parts), parts[1], parts[3])


class Grammars(Expressions):
    def symbol(self, parts: Parts) -> tree.Atom:
        token = parts[-1]
        if token.type == "NAME":
            return tree.Atom(token.span, str(token))
        value = number_value(token)
        if not isinstance(value, int):
            hint = "To put any symbol between two others, leave spaces: `1 . 1`."
            raise SourceError("a symbol is an integer or a name", token.span, hint)
        return tree.Atom(_span(parts), -value if parts[0] == "-" else value)

    def spelling(self, parts: Parts) -> tree.Spelling:
        return tree.Spelling(parts[0].span, parts[0][1:-1])

    def any_symbol(self, parts: Parts) -> tree.AnySymbol:
        return tree.AnySymbol(parts[0].span)

    def nothing(self, parts: Parts) -> tree.Nothing:
        return tree.Nothing(parts[0].span)

    def group(self, parts: Parts) -> Any:
        return replace(parts[1], span=_span(parts))

    def repeat(self, parts: Parts) -> tree.Repeat:
        body, mark = parts[:2]
        _check_postfix_chain(body, mark.span)
        if mark == "{":
            most = None if parts[-2] == "," else parts[-2]
            return tree.Repeat(_span(parts), body, parts[2], most)
        least = tree.Number(mark.span, int(mark == "+"))
        most = tree.Number(mark.span, 1) if mark == "?" else None
        return tree.Repeat(_span(parts), body, least, most)

    def run(self, parts: Parts) -> tree.WeightedRun:
        _check_postfix_chain(parts[0], parts[1].span)
        return tree.WeightedRun(_span(parts), parts[0], parts[3])

    def sequence(self, parts: Parts) -> tree.Sequence:
        return tree.Sequence(_span(parts), tuple(parts))

    def weighted(self, parts: Parts) -> tree.Weighted:
        return tree.Weighted(_span(parts), parts[0], parts[2])

    def choice(self, parts: Parts) -> tree.Choice:
        return tree.Choice(_span(parts), tuple(parts[::2]))

    def window(self, parts: Parts) -> tree.Window:
        width = parts[4] if parts[3] == "," else None
        return tree.Window(_span(parts), parts[2], width, str(parts[-2]), parts[-1])

    def rule(self, parts: Parts) -> tree.Rule:
        return tree.Rule(_span(parts), parts[0], parts[2])

    def grammar(self, parts: Parts) -> tree.GrammarDeclaration:
        forbidden = tuple(part for part in parts if isinstance(part, tree.Pattern | tree.Window))
        return tree.GrammarDeclaration(
            _span(parts), parts[1], parts[3], _all(parts, tree.Rule), forbidden
        )

    def variables(self, parts: Parts) -> tree.Variables:
        return tree.Variables(_span(parts), _all(parts[:-1], tree.Name), parts[-1])

    def part(self, parts: Parts) -> tree.Part:
        return tree.Part(_span(parts), parts[0], _all(parts[1:], tree.Expr))

    def alternative(self, parts: Parts) -> tree.Alternative:
        first, *others = _settings(parts, "@") or (None,)
        for second in filter(None, others):
            raise SourceError("this alternative already has a probability", second.span)
        energies = _settings(parts, "energy")
        after, *later = _settings(parts, "after") or (None,)
        for second in filter(None, later):
            raise SourceError("this alternative already has an `after`", second.span)
        return tree.Alternative(_span(parts), _all(parts, tree.Part), first, energies, after)

    def visual_rule(self, parts: Parts) -> tree.VisualRule:
        return tree.VisualRule(_span(parts), parts[0], _all(parts, tree.Alternative))

    def visual(self, parts: Parts) -> tree.VisualGrammar:
        variables, rules = _all(parts, tree.Variables), _all(parts, tree.VisualRule)
        return tree.VisualGrammar(_span(parts), parts[2], variables, rules, "closed" in parts)


def _check_postfix_chain(body: tree.Pattern, mark: Span) -> None:
    """Stops a chain of repeats as it grows, since the parser's stack does not grow with it."""
    length = 1
    while isinstance(body, tree.Repeat | tree.WeightedRun):
        body, length = body.body, length + 1
    limits.NESTING.check(length, mark)


class Statements(Grammars):
    names = Expressions.listing
    continuum = Expressions.name

    def start(self, parts: Parts) -> tuple[tree.Statement, ...]:
        lines = parts[::2]
        return tuple(s for line in lines for s in (line if isinstance(line, tuple) else (line,)))

    def param(self, parts: Parts) -> tree.Param:
        word = next(iter(_all(parts[4:6], tree.Name)), None)
        marks = word, _after(parts, "~"), "choose" in parts
        return tree.Param(_span(parts), parts[1], parts[3], "fit" in parts, *marks)

    def axis(self, parts: Parts) -> tree.Axis:
        border: Border = "free"
        if isinstance(parts[-1], Lexeme):
            border = "periodic" if parts[-1] == "periodic" else "mirrored"
        return tree.Axis(_span(parts), parts[0], _after(parts, "="), border)

    def axes(self, parts: Parts) -> tuple[tree.Axis, ...]:
        return _all(parts, tree.Axis)

    def alphabet(self, parts: Parts) -> tree.Alphabet:
        return tree.Alphabet(_span(parts), parts[1], parts[3])

    def input(self, parts: Parts) -> tree.Input:
        return tree.Input(_span(parts), parts[1], _axes(parts), _after(parts, "="))

    def field(self, parts: Parts) -> tree.FieldDeclaration:
        return tree.FieldDeclaration(_span(parts), parts[1], _axes(parts), parts[-1])

    def let(self, parts: Parts) -> tree.Let:
        return tree.Let(_span(parts), parts[1], _axes(parts), parts[-1])

    def measure(self, parts: Parts) -> tree.MeasureDeclaration:
        return tree.MeasureDeclaration(_span(parts), parts[1], _axes(parts), parts[-1])

    def energy(self, parts: Parts) -> tree.Energy:
        return tree.Energy(_span(parts), parts[1] if "=" in parts else None, parts[-1])

    def attached(self, parts: Parts) -> tree.Attached:
        return tree.Attached(_span(parts), parts[1], _axes(parts), str(parts[0]))

    def observe(self, parts: Parts) -> tuple[tree.Statement, ...]:
        attached = _all(parts, tree.Attached)
        parts = parts[: len(parts) - len(attached)]
        if attached and parts[-1].name.text != "scramble":
            message = f"`{attached[0].word}` is for dots, and follows only `scramble(…)`"
            raise SourceError(message, attached[0].span)
        symbols = parts[-3] if "in" in parts else None
        return tree.Observe(_span(parts), parts[1], _axes(parts), parts[-1], symbols), *attached

    def forbid(self, parts: Parts) -> tree.Forbid:
        return tree.Forbid(_span(parts), parts[1])

    def expect(self, parts: Parts) -> tree.Expect:
        if parts[1].text != "mean":
            hint = "Write `expect mean(EXPR) = VALUE`."
            raise SourceError("`expect` is followed by `mean`", parts[1].span, hint)
        return tree.Expect(_span(parts), parts[3], parts[-1])

    def follows(self, parts: Parts) -> tree.Follows:
        (unless,) = _settings(parts, "unless") or (None,)
        (penalty,) = _settings(parts, "penalty") or (None,)
        return tree.Follows(_span(parts), parts[0], parts[2], parts[4], unless, penalty)

    def run_line(self, parts: Parts) -> tree.RunLine:
        return tree.RunLine(_span(parts), parts[1], _all(parts, tree.Setting))
