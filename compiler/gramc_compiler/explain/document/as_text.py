"""Prints a document as text for a terminal. A graph is left out, since its table says the same."""

import textwrap
from collections.abc import Sequence

from gramc_compiler.explain.document.blocks import (
    Block,
    Document,
    Equation,
    Heading,
    Matrix,
    Paragraph,
    Table,
    Verbatim,
    grouped,
)

WIDTH = 100
INDENT = "  "
_NARROWEST_COLUMN = 40
_UNBROKEN = "\u00a0"


def as_text(document: Document) -> str:
    parts = []
    for section in document.sections:
        if len(document.sections) > 1:
            parts.append(f"── {section.view} ".ljust(WIDTH, "─"))
        parts += ["\n".join(map(str.rstrip, _lines(block))) for block in grouped(section.blocks)]
    return "\n\n".join(filter(None, parts))


def _lines(block: Block | list[Equation]) -> list[str]:
    match block:
        case Heading(text, note):
            title = f"{text} ({note})" if note else text
            return [title, "-" * min(len(title), WIDTH)]
        case Paragraph(parts):
            whole = (p if isinstance(p, str) else p.text.replace(" ", _UNBROKEN) for p in parts)
            return [line.replace(_UNBROKEN, " ") for line in _wrapped("".join(whole), WIDTH)]
        case list():
            return _equations(block)
        case Matrix(_, labels):
            rows = [("", *labels), *((n, *row) for n, row in zip(labels, block.cells, strict=True))]
            first, *widths = _widths(rows)
            return [
                INDENT + "  ".join([label.ljust(first), *map(str.rjust, cells, widths)])
                for label, *cells in rows
            ]
        case Table(header, cells):
            return _table([header, *cells])
        case Verbatim():
            return [INDENT * (block.line is not None) + line for line in block.lines]
    return []


def _wrapped(text: str, width: int) -> list[str]:
    return textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)


def _widths(rows: Sequence[Sequence[str]]) -> list[int]:
    return [max(map(len, column)) for column in zip(*rows, strict=True)]


def _table(rows: Sequence[Sequence[str]]) -> list[str]:
    """A table in aligned columns, of which the last is wrapped."""
    widths, lines = _widths(rows)[:-1], []
    for row in rows:
        start = INDENT + "".join(f"{cell}  " for cell in map(str.ljust, row, widths))
        first, *others = _wrapped(row[-1], max(WIDTH - len(start), _NARROWEST_COLUMN)) or [""]
        lines += [start + first, *(" " * len(start) + line for line in others)]
    return lines


def _equations(equations: list[Equation]) -> list[str]:
    width = max(len(each.left.text) for each in equations)
    rows = [
        (f"{INDENT}{'' if n else each.left.text:<{width}} {step.sign} {step.body.text}", step.note)
        for each in equations
        for n, step in enumerate(each.steps)
    ]
    margin = max((len(line) for line, note in rows if note and len(line) < WIDTH), default=0)
    return [f"{line:<{margin}}    # {note}" if note else line for line, note in rows]
