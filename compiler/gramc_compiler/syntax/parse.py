"""A source text to its statements."""

from functools import cache
from importlib.resources import files
from typing import Any

from lark import Lark, Token, UnexpectedToken

from gramc_compiler import limits
from gramc_compiler.errors import Source, Span
from gramc_compiler.syntax import tree
from gramc_compiler.syntax.build import Statements
from gramc_compiler.syntax.lexemes import Lexeme, Lexer
from gramc_compiler.syntax.lines import PostLexer
from gramc_compiler.syntax.mistakes import unexpected

# No level of nesting puts this many entries on the parser's stack. Watching the stack stops an
# endless chain of prefix operators long before its first node is built.
STACK_PER_LEVEL = 30
CHAINING = (
    tree.Negative,
    tree.LogicalNot,
    tree.Power,
    tree.Conditional,
    tree.Repeat,
    tree.WeightedRun,
)


def parse(source: Source) -> tuple[tree.Statement, ...]:
    """Raises SourceError, and nothing else, for any text that is not in the language."""
    limits.FILE_BYTES.check(len(source.text.encode(errors="replace")), Span(source, 0, 0))
    state: Any = _lark().parse_interactive("").parser_state
    lines = PostLexer()
    taken: list[Lexeme] = []  # the statement so far
    for token in lines.filter(_lexer()(source)):
        try:
            state.feed_token(token)
        except UnexpectedToken:
            before = taken[-1] if taken else None
            raise unexpected(token, before, _accepted_after(taken), lines) from None
        limits.NESTING.check(len(state.state_stack) / STACK_PER_LEVEL, token.span)
        taken.append(token)
        if token.type == "NEWLINE" and lines.body is None:
            taken.clear()
    statements: tuple[tree.Statement, ...] = state.feed_token(Token("$END", ""), is_end=True)
    _check_chains(statements)
    return statements


@cache
def _lark() -> Lark:
    return Lark(
        (files("gramc_compiler.syntax") / "gram.lark").read_text(encoding="utf-8"),
        parser="lalr",
        lexer="basic",
        transformer=Statements(),
        keep_all_tokens=True,
        maybe_placeholders=False,
    )


@cache
def _lexer() -> Lexer:
    return Lexer(_lark().terminals, _lark().ignore_tokens)


def _accepted_after(tokens: list[Lexeme]) -> set[str]:
    """Parses afresh, since an LALR parser may reduce, and so lose choices, before it fails."""
    parser: Any = _lark().parse_interactive("")
    for token in tokens:
        parser.feed_token(token)
    spellings = {kind: spelling for spelling, kind in _lexer().spelt.items()}
    return {spellings.get(kind, kind) for kind in parser.accepts()}


def _check_chains(statements: tuple[tree.Statement, ...]) -> None:
    """Bounds the nesting that needs no brackets, such as `- - - x`."""
    pending: list[tuple[tree.Node, int]] = [(statement, 0) for statement in statements]
    while pending:
        node, depth = pending.pop()
        if isinstance(node, CHAINING):
            depth += 1
            limits.NESTING.check(depth, node.span)
        pending.extend((child, depth) for child in node.children())
