"""A document: sections of headings, prose, equations, matrices, tables, graphs and code.

Strings and mathematics go in, and blocks come out, which each printer takes.

In any string of prose, `backquotes` mark a piece of the user's file.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from gramc_compiler.errors import Span
from gramc_compiler.explain.document import maths
from gramc_compiler.explain.document.maths import Math
from gramc_compiler.explain.document.templates import typeset

MOST_ROWS = 40
MOST_SOURCE_LINES, LONGEST_SOURCE_LINE = 12, 200


@dataclass(frozen=True)
class Heading:
    text: str
    note: str = ""


@dataclass(frozen=True)
class Paragraph:
    parts: tuple[str | Math, ...]


@dataclass(frozen=True)
class EquationLine:
    """One line of an equation, which `sign` joins to the line before."""

    sign: str
    body: Math
    note: str = ""


@dataclass(frozen=True)
class Equation:
    left: Math
    steps: tuple[EquationLine, ...]  # the first one's sign is the relation

    @property
    def whole(self) -> Math:
        signed = (part for step in self.steps for part in (maths.sign(f" {step.sign} "), step.body))
        return maths.row(self.left, *signed)


@dataclass(frozen=True)
class Matrix:
    name: str
    labels: tuple[str, ...]  # of the rows, and of the columns
    values: tuple[tuple[float, ...], ...]
    digits: str  # a format

    @property
    def cells(self) -> list[list[str]]:
        return [[format(v, self.digits) if v else "0" for v in row] for row in self.values]


@dataclass(frozen=True)
class Table:
    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]


@dataclass(frozen=True)
class DiagramState:
    label: str
    initial: bool = False
    final: bool = False


@dataclass(frozen=True)
class Arc:
    source: int
    target: int
    label: str


@dataclass(frozen=True)
class StateDiagram:
    """A drawing, of what a table or a matrix beside it also holds."""

    states: tuple[DiagramState, ...]
    arcs: tuple[Arc, ...]
    caption: str


@dataclass(frozen=True)
class Verbatim:
    text: str
    line: int | None = None  # where it starts, if it is from the user's file

    @property
    def lines(self) -> list[str]:
        lines = self.text.expandtabs(4).rstrip().split("\n")
        if self.line is None:
            return lines
        width = len(str(self.line + len(lines) - 1))
        return [f"{number:>{width}} | {line}" for number, line in enumerate(lines, self.line)]


Block = Heading | Paragraph | Equation | Matrix | Table | StateDiagram | Verbatim


@dataclass(frozen=True)
class Section:
    view: str
    title: str
    blocks: tuple[Block, ...]


@dataclass(frozen=True)
class Document:
    title: str
    sections: tuple[Section, ...]


def prose(template: str, *arguments: str | Math) -> Paragraph:
    """A paragraph. Mathematics stands between dollar signs; each `#` outside takes an argument."""
    parts: list[str | Math] = []
    waiting = iter(arguments)
    for piece in filter(None, re.split(r"(\$[^$]*\$|#)", template)):
        part = next(waiting) if piece == "#" else typeset(piece[1:-1]) if "$" in piece else piece
        if isinstance(part, str) and parts and isinstance(parts[-1], str):
            parts[-1] += part
        else:
            parts.append(part)
    return Paragraph(tuple(parts))


def said(text: str) -> Paragraph:
    """Prose that is no template."""
    return Paragraph((text,))


def quoted_parts(text: str) -> Iterator[tuple[str, bool]]:
    """The pieces of some prose, and whether each is between backquotes."""
    return ((piece, n % 2 == 1) for n, piece in enumerate(re.split("`([^`]*)`", text)) if piece)


def equation(left: Math | str, right: Math | str, note: str = "", relation: str = "=") -> Equation:
    """An equation, from mathematics or from strings that are templates."""
    left, right = (typeset(side) if isinstance(side, str) else side for side in (left, right))
    return Equation(left, (EquationLine(relation, right, note),))


def summed(left: Math, steps: Iterable[EquationLine]) -> Equation:
    """Steps with the signs + and -, as a sum. A long one is cut short, without reading the rest."""
    first, *others = [step for step, _ in zip(steps, range(MOST_ROWS + 1), strict=False)] or [
        EquationLine("+", maths.number(0))
    ]
    if len(others) == MOST_ROWS:
        others[-1] = EquationLine("+", maths.sign("…"), f"the first {MOST_ROWS} terms are shown")
    body = maths.row(maths.sign("-"), first.body) if first.sign == "-" else first.body
    return Equation(left, (EquationLine("=", body, first.note), *others))


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    return Table(tuple(header), tuple(map(tuple, rows)))


def excerpt(span: Span) -> Verbatim:
    before = span.source.text[span.start - span.column + 1 : span.start]
    lines = (("… " if len(before) > LONGEST_SOURCE_LINE // 2 else before) + span.text).split("\n")
    shown = [
        line if len(line) <= LONGEST_SOURCE_LINE else f"{line[:LONGEST_SOURCE_LINE]} …"
        for line in lines[:MOST_SOURCE_LINES]
    ]
    return Verbatim("\n".join(shown) + " …" * (len(lines) > len(shown)), span.line)


def grouped(blocks: Iterable[Block]) -> list[Block | list[Equation]]:
    """Equations that follow each other are aligned together."""
    found: list[Block | list[Equation]] = []
    for block in blocks:
        if not isinstance(block, Equation):
            found.append(block)
        elif found and isinstance(found[-1], list):
            found[-1].append(block)
        else:
            found.append([block])
    return found


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
