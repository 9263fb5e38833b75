"""The errors that users see, and the places in a source text that they point to."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

EXCERPT_WIDTH = 100


@dataclass(frozen=True)
class Source:
    name: str
    text: str
    stored: str = ""  # in JSON, the values of params from the file that the `run` line names
    part: str = ""  # "fields" or "dots", of a file whose dots lie on its fields


@dataclass(frozen=True, repr=False)
class Span:
    """The characters `start:end` of a source."""

    source: Source
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.source.text.rfind("\n", 0, self.start)

    def to(self, last: "Span") -> "Span":
        return Span(self.source, self.start, last.end)

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"

    __repr__ = __str__

    def excerpt(self) -> str:
        """The span's first line, with carets under the span."""
        before = self.column - 1
        line = self.source.text[self.start - before :].partition("\n")[0].replace("\t", " ")
        skipped = max(0, before - EXCERPT_WIDTH * 3 // 4)
        shown = line[skipped : skipped + EXCERPT_WIDTH].rstrip()
        before -= skipped
        carets = "^" * max(1, min(self.end - self.start, len(shown) - before))
        margin = " " * len(str(self.line))
        return f" {self.line} | {shown}\n {margin} | {' ' * before}{carets}"


class GramError(Exception):
    """Anything that gramc refuses, or cannot finish."""

    exit_status = 2

    def within(self, place: str) -> Self:
        """The same error, which now begins by saying where it arose."""
        self.args = (f"{place}: {self.args[0]}", *self.args[1:])
        return self


class SourceError(GramError):
    """A fault in a .gram text."""

    def __init__(self, message: str, span: Span, hint: str | None = None) -> None:
        super().__init__(message, span, hint)
        self.span, self.hint = span, hint

    @property
    def message(self) -> str:
        return str(self.args[0])

    def __str__(self) -> str:
        hint = f"\n{self.hint}" if self.hint else ""
        return f"{self.span}: {self.message}\n{self.span.excerpt()}{hint}"


class DataError(GramError):
    """A fault in what a run was given: data, params or options."""


class Infeasible(GramError):
    """Proof that no configuration obeys the hard rules."""

    exit_status = 3


class NotConverged(GramError):
    """A method reached its cap with no answer that it can stand by."""

    exit_status = 3


def did_you_mean(name: str, known: Iterable[str]) -> str | None:
    """A hint that names the known name nearest to a wrong one, if any is near."""
    by_lower_case = {candidate.lower(): candidate for candidate in sorted(known)}
    close = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.5)
    return f"Did you mean `{by_lower_case[close[0]]}`?" if close else None
