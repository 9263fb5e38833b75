"""The post-lexer: matches brackets, and keeps only the line ends that end a statement."""

from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

from gramc_compiler import limits
from gramc_compiler.errors import SourceError, Span
from gramc_compiler.syntax.lexemes import Lexeme, lexeme

CLOSERS = {"(": ")", "[": "]", "{": "}"}
COMPARATORS = frozenset({"==", "!=", "<", "<=", ">", ">="})
BINARY = COMPARATORS | {"+", "-", "*", "/", "%", "^", "in", "and", "or", "if", "else"}
# The tokens that `_marked` looks at, besides strings.
_MARKED = frozenset("{ .. count measure energy mirrored choose at towards after closed".split())  # noqa: SIM905


class PostLexer:
    """Filters one source's tokens. `brackets` holds those open at the last token handed on."""

    def __init__(self) -> None:
        self.brackets: list[Lexeme] = []
        self.body: Lexeme | None = None  # the opening brace of the grammar that is being read
        self.statement = ""  # the first word of the statement that is being read
        self._last: Lexeme | None = None
        self._weight_depth: int | None = None  # where a pattern gave way to a weight or a bound

    def filter(self, tokens: Iterable[Lexeme]) -> Iterator[Lexeme]:
        line_end: Lexeme | None = None
        for token, following in pairwise(chain(tokens, [None])):
            assert token is not None
            if token.type == "NEWLINE":
                line_end = line_end or token
                continue
            if line_end is not None and self._ends_before(token, following):
                yield from self._end_line()
            line_end = None
            for marked in (
                self._marked(token, following)
                if token in _MARKED or token.type == "STRING"
                else (token,)
            ):
                yield marked
                self._advance(marked)
        unclosed = self.brackets[-1] if self.brackets else self.body
        if unclosed is not None:
            raise never_closed(unclosed)
        yield from self._end_line()

    @property
    def in_pattern(self) -> bool:
        inside = self.body is not None and self.statement == "grammar"
        return inside and self._weight_depth is None and "{" not in self.brackets

    @property
    def _in_visual(self) -> bool:
        return self.statement == "visual" and self.body is not None and not self.brackets

    def _begins_after(self, token: Lexeme, following: Lexeme | None) -> bool:
        """Whether this is the word of `after 2`, and no name of the user's."""
        if token != "after" or following is None or following.type not in ("NAME", "NUMBER"):
            return False
        return self._last not in ("->", "|", "@", "energy", "not", *BINARY)

    def _ends_before(self, token: Lexeme, following: Lexeme | None) -> bool:
        if self.brackets or self._last in (",", "=", "->", "|") or token in ("|", "@"):
            return False
        if self.statement in ("grammar", "visual") and self.body is None and token == "{":
            return False
        if self._in_visual and (token == "energy" or self._begins_after(token, following)):
            return False
        return self.in_pattern or not (self._last in BINARY or token in BINARY)

    def _end_line(self) -> Iterator[Lexeme]:
        last = self._last
        if last is not None and last.type != "BODY":
            yield lexeme("NEWLINE", Span(last.span.source, last.span.end, last.span.end))
        self._last = self._weight_depth = None
        if self.body is None:
            self.statement = ""

    def _marked(self, token: Lexeme, following: Lexeme | None) -> Iterator[Lexeme]:
        """The token as the parser should see it in this place."""
        outermost = not self.brackets
        if token == "{" and self.statement in ("grammar", "visual"):
            if outermost and self.body is None and self._last != "over":
                token.type = "BODY"
        elif token == "count" and following == "(":
            if outermost and self.in_pattern and self._last in ("forbid", ","):
                token.type = "COUNT"
        elif token == "measure" and not self.statement:
            if following is not None and following != "follows" and following.isidentifier():
                token.type = "MEASURE"
        elif token == "energy" and self.statement == "measure" != self._last:
            token.type = "NAME"
        elif token == "mirrored" and self.statement == "axis":
            if outermost and self._last not in ("axis", ",", "=", *BINARY):
                token.type = "MIRRORED"
        elif token == "choose" and self.statement == "param":
            if outermost and self._last not in ("param", "=", "not", *BINARY):
                token.type = "CHOOSE"
        elif token in ("at", "towards") and self.statement == "observe":
            if outermost and self._last in (")", "]"):
                token.type = "ATTACH"
        elif self._begins_after(token, following) and self._in_visual:
            token.type = "AFTER"
        elif token == "closed" and self._in_visual and self._last in (None, "{"):
            if following is not None and (following.type == "NEWLINE" or following == "}"):
                token.type = "CLOSED"
        elif token.type == "STRING" and self.statement == "run":
            token.type = "NAME"
        elif token == ".." and self.in_pattern:
            source, start = token.span.source, token.span.start
            yield lexeme("DOT", Span(source, start, start + 1))
            token = lexeme("DOT", Span(source, start + 1, start + 2))
        yield token

    def _advance(self, token: Lexeme) -> None:
        self.statement = self.statement or token
        self._last = token
        if token.type == "BODY":
            self.body = token
        elif token in CLOSERS:
            # An array read at the heart of the deepest round brackets is no further level.
            limits.NESTING.check(len(self.brackets) + (token == "("), token.span)
            self.brackets.append(token)
        elif token in (")", "]", "}"):
            if self._weight_depth == len(self.brackets):
                self._weight_depth = None
            if self.brackets:
                self.brackets.pop()
            else:
                self.body = None
        elif self.in_pattern and (token == "@" or token in COMPARATORS):
            self._weight_depth = len(self.brackets)
        elif token in ("|", ",") and self._weight_depth == len(self.brackets):
            self._weight_depth = None


def never_closed(opening: Lexeme) -> SourceError:
    return SourceError(f"this `{opening}` is never closed", opening.span)
