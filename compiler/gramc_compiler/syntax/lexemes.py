"""Tokens that know their place in the source, and the faults that lie within one token."""

import math
import unicodedata
from collections.abc import Iterable, Iterator

from lark import Token, UnexpectedCharacters

from gramc_compiler.errors import Source, SourceError, Span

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


class Lexeme(Token):
    __slots__ = ("span",)
    span: Span


def lexeme(kind: str, span: Span) -> Lexeme:
    made = Lexeme(kind, span.text)
    made.span = span
    return made


def placed(tokens: Iterable[Token], source: Source, offset: int) -> Iterator[Lexeme]:
    """Lark's tokens with their spans. The lexed text began at `offset` in the source."""
    try:
        for token in tokens:
            start = offset + (token.start_pos or 0)
            if token.type == "NAME" and not token.isidentifier():
                raise stray_character(source, start + _first_stray(token))
            if token.type == "NEWLINE":
                yield lexeme("NEWLINE", Span(source, start, start))
            else:
                yield lexeme(token.type, Span(source, start, start + len(token)))
    except UnexpectedCharacters as error:
        raise stray_character(source, offset + (error.pos_in_stream or 0)) from None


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
