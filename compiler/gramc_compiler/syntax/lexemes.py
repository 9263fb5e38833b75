"""Tokens that know their place in the source, and the faults that lie within one token."""

import math
import re
import unicodedata
from collections.abc import Collection, Container, Iterator

from lark.lexer import TerminalDef

from gramc_compiler.errors import Source, SourceError, Span

BYTE_ORDER_MARK = "\ufeff"
LARGEST_INTEGER = 2**63 - 1

STAND_INS = {
    **dict.fromkeys("−–—‐‑", "Type a plain minus sign, `-`."),
    **dict.fromkeys("“”„‘’'`", 'A string goes between plain double quotes, `"`.'),
    **dict.fromkeys("×·⋅∗", "Multiply with `*`."),
    **dict.fromkeys("²³", "Write a power with `^`."),
    **dict.fromkeys("\u00a0\u2009\u202f\u3000", "Type a plain space."),
    **dict.fromkeys("∼˜", "Type `~`."),
    "≤": "Type `<=`.",
    "≥": "Type `>=`.",
    "≠": "Type `!=`.",
    "→": "Type `->`.",
    "…": "Type `..`.",
    "∈": "Type `in`.",
    "÷": "Divide with `/`.",
    "&": "Join conditions with `and`.",
    "!": "Negate a condition with `not`.",
    ";": "A statement ends with its line: put each on a line of its own.",
    "\\": "To continue a line, end it in an operator or leave a bracket open.",
}


class Lexeme(str):
    """A token. Lark's parser asks only for its `type`, and lark's own tokens compare slowly."""

    type: str
    span: Span


def lexeme(kind: str, span: Span) -> Lexeme:
    made = Lexeme(span.text)
    made.type, made.span = kind, span
    return made


class Lexer:
    """One pattern for all the terminals of gram.lark."""

    def __init__(self, terminals: Collection[TerminalDef], ignored: Container[str]) -> None:
        self._ignored = ignored
        self.spelt = {t.pattern.value: t.name for t in terminals if t.pattern.type == "str"}
        groups = [f"(?P<{t.name}>{t.pattern.value})" for t in terminals if t.pattern.type == "re"]
        marks = map(re.escape, sorted(self.spelt, key=len, reverse=True))
        self._pattern = re.compile("|".join([*groups, *marks, "."]))

    def __call__(self, source: Source) -> Iterator[Lexeme]:
        for match in self._pattern.finditer(source.text, source.text.startswith(BYTE_ORDER_MARK)):
            if match.lastgroup in self._ignored:
                continue
            text, (start, end) = match[0], match.span()
            kind = self.spelt.get(text, match.lastgroup)
            if kind is None or (kind == "NAME" and not text.isidentifier()):
                raise stray_character(source, start + _first_stray(text))
            yield lexeme(kind, Span(source, start, start if kind == "NEWLINE" else end))


def _first_stray(name: str) -> int:
    if not name[0].isidentifier():
        return 0
    return next(k for k, character in enumerate(name) if not f"_{character}".isidentifier())


def stray_character(source: Source, position: int) -> SourceError:
    span = Span(source, position, position + 1)
    character = span.text
    if character == '"':
        return SourceError("this string is not closed on its line", span)
    code = f"U+{ord(character):04X} {unicodedata.name(character, '').lower()}".strip()
    if not character.isprintable():
        shown = code
    else:
        shown = f"`{character}`" if character.isascii() else f"`{character}` ({code})"
    return SourceError(f"the character {shown} has no meaning here", span, STAND_INS.get(character))


def number_value(token: Lexeme) -> int | float:
    if token[0] == "0" and token[1:2].isdigit():
        hint = f'Symbols in a row are written with spaces, or as a string: `"{token[:20]}"`.'
        raise SourceError("a number cannot have leading zeros", token.span, hint)
    if not token.isdigit():
        if math.isinf(float(token)):
            raise SourceError("this number is too large", token.span)
        return float(token)
    if len(token) > len(str(LARGEST_INTEGER)) or int(token) > LARGEST_INTEGER:
        hint = "Write a large number with an exponent, such as `1e30`."
        raise SourceError("this integer is too large", token.span, hint)
    return int(token)
