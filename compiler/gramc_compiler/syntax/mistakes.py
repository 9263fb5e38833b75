"""Plain words for a token that the parser cannot take."""

import re

from gramc_compiler.errors import SourceError, did_you_mean
from gramc_compiler.syntax.lexemes import Lexeme
from gramc_compiler.syntax.lines import BINARY, CLOSERS, COMPARATORS, PostLexer, never_closed

STATEMENT_WORDS = frozenset(
    "param axis alphabet input field let energy observe forbid expect grammar visual run".split()  # noqa: SIM905
)
DESCRIPTIONS = {
    "NAME": "a name",
    "NUMBER": "a number",
    "STRING": "a string",
    "BODY": "`{`",
    "MIRRORED": "`mirrored`",
    "CHOOSE": "`choose`",
    "NEWLINE": "the end of the line",
    "$END": "the end of the file",
}
NO_SYMBOL = "a symbol is an integer or a name"
NAME_IT = "Write it without quotes, and give a mark such as `-` a name, such as `gap`."
BARE_POINT = re.compile(r"(?<=[0-9])\.|\.(?=[0-9])")


def unexpected(
    token: Lexeme, before: Lexeme | None, accepted: set[str], lines: PostLexer
) -> SourceError:
    """`accepted` holds what could have stood here: spellings, or keys of DESCRIPTIONS."""
    return (
        _bracket_fault(token, before, lines)
        or _misspelt_statement(token, before, accepted, lines)
        or _reserved_word(token, before, accepted)
        or _known_slip(token, before, accepted, lines)
        or SourceError(
            f"expected {_expectation(accepted)}, but found {_described(token)}",
            token.span,
            _hint(token, before, accepted),
        )
    )


def _bracket_fault(token: Lexeme, before: Lexeme | None, lines: PostLexer) -> SourceError | None:
    opening = lines.brackets[-1] if lines.brackets else lines.body
    if token in CLOSERS.values():
        if opening is None or (opening.type == "BODY" and token != "}"):
            return SourceError(f"this `{token}` closes nothing", token.span)
        if CLOSERS[opening] != token:
            message = f"this `{opening}` is closed by a `{token}` on line {token.span.line}"
            return SourceError(message, opening.span, f"Close it with `{CLOSERS[opening]}`.")
    elif opening is not None and before is not None and token.type != "NEWLINE":
        begins_line = before.span.line < token.span.line
        continued = before in BINARY or before == ","
        if begins_line and token in STATEMENT_WORDS:
            return never_closed(opening)
        if begins_line and lines.brackets and token.type == "NAME" and not continued:
            return never_closed(opening)
    return None


def _misspelt_statement(
    token: Lexeme, before: Lexeme | None, accepted: set[str], lines: PostLexer
) -> SourceError | None:
    """A line that begins with a name is read as `follows` or as a rule, and fails a token later."""
    if before is None or did_you_mean(token, ["follows"]):
        return None
    if accepted == {"follows"}:
        hint = did_you_mean(before[:40], STATEMENT_WORDS)
        if token == "=":
            hint = f"Begin it with `param {before} =`, `let {before} =` or `energy {before} =`."
        elif token == "->":
            hint = "A rule goes inside `grammar NAME over ALPHABET { … }`."
        return SourceError(f"a statement cannot begin with {_described(before)}", before.span, hint)
    if accepted == {"->"} and lines.statement == "grammar":
        if token == "follows" and lines.body is not None:
            return never_closed(lines.body)
        if hint := did_you_mean(before, ["forbid"]):
            return SourceError(f"`{before}` is followed by no `->`", before.span, hint)
    return None


def _reserved_word(token: Lexeme, before: Lexeme | None, accepted: set[str]) -> SourceError | None:
    if token.type == "NAME" or not token.isidentifier() or "NAME" not in accepted:
        return None
    if before is not None and before.span.line < token.span.line and token in STATEMENT_WORDS:
        return SourceError(f"nothing follows this `{before}`", before.span)
    if "NUMBER" in accepted and (token in BINARY or token in ("not", "fit")):
        return None
    return SourceError(f"`{token}` is a reserved word, and cannot be used as a name", token.span)


def _known_slip(
    token: Lexeme, before: Lexeme | None, accepted: set[str], lines: PostLexer
) -> SourceError | None:
    span = token.span
    if token == "." and BARE_POINT.match(span.source.text, span.start):
        hint = "Write `0.5` or `1.0`."
        return SourceError("a decimal point has digits on both sides", span, hint)
    if (token in COMPARATORS or token == "in") and "and" in accepted:
        hint = "Join two comparisons with `and`, or put one in brackets."
        return SourceError("comparisons cannot be chained", span, hint)
    if token in ("*", "+", "?") and lines.in_pattern:
        hint = "It goes straight after what it repeats, on the same line."
        return SourceError(f"this `{token}` has nothing to repeat", span, hint)
    if token == "[" and lines.in_pattern:
        hint = "Write the choice `(a | b)`; for `[^a]`, list the other symbols. `.` is any symbol."
        return SourceError("a pattern has no classes in square brackets", span, hint)
    if token == "^" and lines.in_pattern:
        hint = "A rule describes whole words, and `forbid` looks everywhere in them."
        return SourceError("a pattern has no anchors", span, hint)
    in_alphabet = "{" in lines.brackets and before in ("{", ",") and "NAME" in accepted
    if in_alphabet and (token.type == "STRING" or token in (".", "*")):
        return SourceError(NO_SYMBOL, span, NAME_IT)
    if before == "-" and (lines.in_pattern or ("{" in lines.brackets and token in (",", "}"))):
        return SourceError(NO_SYMBOL, before.span, NAME_IT)
    return None


def _described(token: Lexeme) -> str:
    return DESCRIPTIONS["NEWLINE"] if token.type == "NEWLINE" else f"`{token[:40]}`"


def _expectation(accepted: set[str]) -> str:
    if "param" in accepted:
        return "a statement"
    if {"NAME", "nothing", "."} <= accepted:
        return "a symbol, a string or a rule's name"
    if {"NUMBER", "["} <= accepted:
        return "an expression"
    choices = []
    if "ATTACH" in accepted:
        accepted = accepted - {"along"}  # which only dots can take
    if "or" in accepted:
        choices.append("an operator")
        accepted = accepted - (BINARY - {"else"}) - {"(", "["}
    ordered = sorted(
        accepted - {"COUNT", "MEASURE", "ATTACH", "AFTER", "CLOSED", "ROW"},
        key=lambda kind: (kind == "NEWLINE", kind),
    )
    *most, last = choices + [DESCRIPTIONS.get(kind, f"`{kind}`") for kind in ordered]
    return f"{', '.join(most)} or {last}" if most else last


def _hint(token: Lexeme, before: Lexeme | None, accepted: set[str]) -> str | None:
    if token == "*" and before == "*":
        return "Write a power with `^`."
    if token == "=" and "==" in accepted:
        return "Test for equality with `==`."
    if token == "|" and "or" in accepted:
        return "Join conditions with `or`."
    if token == "not" and "in" in accepted:
        return "Write `not a in {…}`."
    if token == "/" and before in (None, "/"):
        return "A comment begins with `#`."
    words = [kind for kind in accepted if kind.islower()]
    if token.type == "NAME" and len(token) > 1 and (hint := did_you_mean(token[:40], words)):
        return hint
    if "*" in accepted and (token.type in ("NAME", "NUMBER") or token == "("):
        return "To multiply, write `*`."
    return None
