"""Cuts a table's text into rows and cells, and tells its headings from its data.

In come lines of text. Out come rows of cells, the comments and the separator.
"""

import re
from itertools import islice

from gramc.io.sheets import Row, read_cells

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "?"})
SEPARATORS = "\t;,|"
LINES_SAMPLED = 50
QUOTED = re.compile(r'"[^"]*"')
SPREADSHEET_ERROR = r"#(N/A|[A-Z/0]+[!?])"
COMMENT = re.compile(rf"\s*(?!{SPREADSHEET_ERROR})#")
BEGINS_AS_NUMBER = re.compile(rf"[-+−]?([.,]?\d|inf$)|{SPREADSHEET_ERROR}", re.IGNORECASE)


def split_rows(text: str) -> tuple[list[Row], list[Row], str]:
    """The rows, the comments and the separator. A blank line is a row with no cells."""
    written = text.split("\n")
    is_comment = [bool(COMMENT.match(line)) for line in written]
    lines = ["" if comment else line for line, comment in zip(written, is_comment, strict=True)]
    separator = _separator(lines)
    rows: list[Row] = []
    comments: list[Row] = []
    start = 0
    for cells, end in read_cells(lines, separator):
        row = Row(start + 1, cells, "\n".join(written[start:end]))
        (comments if is_comment[start] else rows).append(row)
        start = end
    if header := _commented_header(rows, comments, separator):
        rows = sorted([header, *rows])
        comments = [comment for comment in comments if comment.line != header.line]
    return rows, comments, separator


def _separator(lines: list[str]) -> str:
    """The first separator that most lines hold, so that a title has no say; else a space."""
    filled = (line for line in reversed(lines) if line.strip(f'{SEPARATORS} "'))
    sample = [QUOTED.sub("", line) for line in islice(filled, LINES_SAMPLED)]
    common = (m for m in SEPARATORS if 2 * sum(m in line for line in sample) > len(sample))
    return next(common, " ")


def _commented_header(rows: list[Row], comments: list[Row], separator: str) -> Row | None:
    """The header in the comment just above the numbers, where NumPy and gnuplot put it."""
    first = next((row for row in rows if any(row.cells)), None)
    if first is None or not is_data(first):
        return None
    for comment in comments:
        if comment.line == first.line - 1:
            names = comment.text.lstrip("# ").split(separator.strip(" ") or None)
            header = comment._replace(cells=[name.strip() for name in names])
            return header if len(names) == len(first.cells) and not is_data(header) else None
    return None


def is_data(row: Row) -> bool:
    """Whether a row is at least half numbers. A faulty one is then refused, and never dropped."""
    filled = [cell.lower() for cell in row.cells if cell]
    numbers = sum(cell in MISSING or bool(BEGINS_AS_NUMBER.match(cell)) for cell in filled)
    return bool(filled) and 2 * numbers >= len(filled)
