"""Checks the statements about a visual grammar: declarations in, the grammar and what observes it
out."""

from typing import NamedTuple

from gramc_compiler.check.declarations import Declarations
from gramc_compiler.errors import SourceError, did_you_mean
from gramc_compiler.syntax import tree

THICK = "dots"  # the terminal `dots(p, width, count)`
_ALLOWED = (
    tree.Param,
    tree.Axis,
    tree.Let,
    tree.Observe,
    tree.Attached,
    tree.VisualGrammar,
    tree.RunLine,
)


class VisualFile(NamedTuple):
    """A visual grammar, and what is observed of it."""

    grammar: tree.VisualGrammar
    observe: tree.Observe
    terminal: tree.Name
    frames: tree.Attached | None
    directions: tree.Attached | None


def visual_file(declarations: Declarations) -> VisualFile:
    grammar, *more = declarations.all(tree.VisualGrammar)
    observations = declarations.all(tree.Observe)
    for statement in declarations.statements:
        if not isinstance(statement, _ALLOWED) or (
            isinstance(statement, tree.Let) and statement.axes
        ):
            hint = (
                "It may hold params, axes, constant `let`s, one `observe` and a `run` line. "
                "For dots on a field, write `scramble(dot, on=FIELD[i, j])`."
            )
            raise SourceError("this has no meaning beside a visual grammar", statement.span, hint)
        if isinstance(statement, tree.Axis) and statement.border != "free":
            raise SourceError("the axes of dots cannot be periodic or mirrored", statement.span)
    for second in (*more, *observations[1:]):
        raise SourceError("a file has one visual grammar, and observes it once", second.span)
    if not grammar.rules:
        raise SourceError(f"`{grammar.name.text}` has no rules", grammar.span)
    hint = "Write `observe dots[n, dim] ~ scramble(dot)`."
    if not observations:
        raise SourceError(f"nothing observes `{grammar.name.text}`", grammar.name.span, hint)
    observe, call = observations[0], observations[0].distribution
    terminal = call.arguments[0] if len(call.arguments) == 1 and not call.settings else None
    if (
        call.name.text != "scramble"
        or not isinstance(terminal, tree.Name)
        or len(observe.axes) != 2
    ):
        raise SourceError("a visual grammar is observed as scrambled dots", observe.span, hint)
    used = {node.name.text for node in grammar.walk() if isinstance(node, tree.Part)}
    terminals = used - {rule.head.name.text for rule in grammar.rules}
    if terminal.text not in terminals and (terminal.text != "dot" or THICK not in terminals):
        message = f"`{terminal.text}` is no terminal of `{grammar.name.text}`"
        raise SourceError(message, terminal.span, did_you_mean(terminal.text, terminals))
    frames, directions = _attached(declarations, observe)
    if frames and grammar.closed:
        raise SourceError("a curve that moves on in time cannot be `closed`", frames.span)
    return VisualFile(grammar, observe, terminal, frames, directions)


def _attached(
    declarations: Declarations, observe: tree.Observe
) -> tuple[tree.Attached | None, tree.Attached | None]:
    """The frames and the directions."""
    found: dict[bool, tree.Attached] = {}
    count, dimension = (axis.text for axis in observe.axes)
    for each in declarations.all(tree.Attached):
        timed, name = each.word == "at", each.name.text
        if found.setdefault(timed, each) is not each:
            raise SourceError(f"a dot has one {'frame' if timed else 'direction'}", each.span)
        if timed and each.axes != observe.axes[:1]:
            raise SourceError(f"each dot has one frame: write `{name}[{count}]`", each.span)
        if each.axes not in (observe.axes[:1], observe.axes):
            message = f"directions are `{name}[{count}, {dimension}]`, or angles `{name}[{count}]`"
            raise SourceError(message, each.span)
    return found.get(True), found.get(False)


def variable_types(grammar: tree.VisualGrammar) -> dict[str, str]:
    types: dict[str, str] = {}
    for group in grammar.variables:
        if group.type.text not in ("point", "direction", "velocity"):
            raise SourceError(
                "a variable is a `point`, a `direction` or a `velocity`", group.type.span
            )
        for name in group.names:
            if name.text in types:
                raise SourceError(f"the variable `{name.text}` is declared twice", name.span)
            types[name.text] = group.type.text
    return types
