"""Numbers in CSV and plain text."""

import csv
import math
import re
from typing import IO, NamedTuple

import numpy as np

from gramc.files.loaded import Array, Loaded, Request, read_text
from gramc_compiler.errors import did_you_mean

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "?"})
SEPARATORS = "\t;,|"
LINES_SAMPLED = 50
QUOTED = re.compile(r'"[^"]*"')
SPREADSHEET_ERROR = r"#(N/A|[A-Z/0]+[!?])"
COMMENT = re.compile(rf"\s*(?!{SPREADSHEET_ERROR})#")
BEGINS_AS_NUMBER = re.compile(rf"[-+−]?([.,]?\d|inf$)|{SPREADSHEET_ERROR}", re.IGNORECASE)
COULD_BE_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2},\d{3}")
RUN_OF_DIGITS = re.compile(r"\d{17,}")


class Row(NamedTuple):
    line: int
    cells: list[str]


def read_table(request: Request) -> Loaded:
    """[rows, columns], without titles, headers, comments or blank rows."""
    text = read_text(request.path)
    array = _bare_numbers(text) if request.part is None else None
    if array is None:
        array = _cell_by_cell(text, request)
    if request.axes == 1 and 1 not in array.shape:
        raise request.fault(
            f"one column is needed, and this table has {array.shape[1]}. Pick one with "
            f"`{request.path.name}:NAME`; or, if its commas are decimal, write them as points."
        )
    return Loaded(array.squeeze() if request.axes is None else array, "table")


def _bare_numbers(text: str) -> Array | None:
    """Long signals are written by programs, with nothing in them that needs a closer look."""
    lines = text.strip().split("\n")
    if not all(map(str.strip, lines)) or any(map(RUN_OF_DIGITS.fullmatch, lines[0].split())):
        return None
    try:
        return np.loadtxt(lines, delimiter="," if "," in lines[0] else None, comments=None, ndmin=2)
    except ValueError:
        return None


def _cell_by_cell(text: str, request: Request) -> Array:
    rows = _rows(text)
    rows = _below_headings(rows) if request.part is None else _picked(rows, request)
    if not rows:
        raise request.fault("this file holds no numbers")
    _check_rectangle(rows, request)
    _check_decimal_marks(rows, request)
    return np.array([[_number(cell, row, request) for cell in row.cells] for row in rows])


def _rows(text: str) -> list[Row]:
    """A blank line is a row with no cells. Comments are left out."""
    lines = text.split("\n")
    is_comment = [bool(COMMENT.match(line)) for line in lines]
    lines = ["" if comment else line for line, comment in zip(lines, is_comment, strict=True)]
    separator = _separator(lines)
    if separator == " ":
        lines = ["NaN" if line == '""' else line.strip() for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = [Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    return [row for row in rows if not is_comment[row.line - 1]]


def _separator(lines: list[str]) -> str:
    """The first that most lines hold, so that a title has no say; failing all, a space."""
    filled = [line for line in lines if line.strip(f'{SEPARATORS} "')]
    sample = [QUOTED.sub("", line) for line in filled[-LINES_SAMPLED:]]
    common = (m for m in SEPARATORS if 2 * sum(m in line for line in sample) > len(sample))
    return next(common, " ")


def _below_headings(rows: list[Row]) -> list[Row]:
    first = next((k for k, row in enumerate(rows) if _is_data(row)), len(rows))
    data = _without_blank_end(rows[first:])
    if any(len(row.cells) > 1 for row in data):
        data = [row for row in data if any(row.cells)]
        # Spreadsheets save empty columns round a table, which have no heading.
        filled = {k for row in rows for k, cell in enumerate(row.cells) if cell}
        data = [Row(row.line, row.cells[min(filled) : max(filled) + 1]) for row in data]
    return data


def _without_blank_end(rows: list[Row]) -> list[Row]:
    while rows and not any(rows[-1].cells):
        rows.pop()
    return rows


def _is_data(row: Row) -> bool:
    """A row that is half numbers is data even if it is faulty, so that it is never dropped."""
    filled = [cell.lower() for cell in row.cells if cell]
    numbers = sum(cell in MISSING or bool(BEGINS_AS_NUMBER.match(cell)) for cell in filled)
    return bool(filled) and 2 * numbers >= len(filled)


def _picked(rows: list[Row], request: Request) -> list[Row]:
    names = [name.strip() for name in (request.part or "").split(",")]
    for k, header in enumerate(rows):
        if {n.casefold() for n in names} <= {cell.casefold() for cell in header.cells}:
            if len(header.cells) == 1 and not any(row.cells[1:] for row in rows[k:]):
                return _without_blank_end(rows[k + 1 :])
            columns = [_column(name, header, request) for name in names]
            data = [row for row in rows[k + 1 :] if any(row.cells)]
            for row in data:
                if len(row.cells) <= max(columns) or any(row.cells[len(header.cells) :]):
                    raise _ragged(row, header, request)
            return [Row(row.line, [row.cells[c] for c in columns]) for row in data]
    headings = [row.cells for row in rows[:LINES_SAMPLED] if any(row.cells) and not _is_data(row)]
    if not headings:
        raise request.fault(f"this table has no header in which to find `{request.part}`")
    held = max(reversed(headings), key=lambda cells: len(list(filter(None, cells))))
    absent = next(n for n in names if n.casefold() not in map(str.casefold, held))
    hint = did_you_mean(absent, held) or ""
    raise request.fault(f"there is no column `{absent}`. It has {', '.join(held)}. {hint}".strip())


def _column(name: str, header: Row, request: Request) -> int:
    found = [k for k, cell in enumerate(header.cells) if cell == name]
    found = found or [
        k for k, cell in enumerate(header.cells) if cell.casefold() == name.casefold()
    ]
    if len(found) > 1:
        raise request.fault(f"line {header.line} has {len(found)} columns named `{name}`")
    return found[0]


def _ragged(row: Row, model: Row, request: Request) -> Exception:
    return request.fault(
        f"line {row.line} has {len(row.cells)} values, and line {model.line} has "
        f"{len(model.cells)}. Write NaN for a missing value, and a point for a decimal mark."
    )


def _check_rectangle(rows: list[Row], request: Request) -> None:
    for row in rows:
        if not row.cells:
            raise request.fault(
                f"line {row.line} is blank, and in a single column that could be a missing value. "
                "Remove it, or write NaN."
            )
        if len(row.cells) != len(rows[0].cells):
            raise _ragged(row, rows[0], request)


def _check_decimal_marks(rows: list[Row], request: Request) -> None:
    """A comma within a cell is a decimal mark, unless it could as well group thousands."""
    commas = [(row.line, cell) for row in rows for cell in row.cells if "," in cell]
    if not commas:
        return
    points = [(row.line, cell) for row in rows for cell in row.cells if "." in cell]
    if points or all(COULD_BE_THOUSANDS.fullmatch(cell) for _, cell in commas):
        line, cell = commas[0]
        beside = " (line {} has `{}`)".format(*points[0]) if points else ""
        raise request.fault(
            f"line {line}: the comma in `{cell}` could be a decimal mark or could group thousands"
            f"{beside}. Write numbers with a decimal point, and no other marks."
        )


def _number(cell: str, row: Row, request: Request) -> float:
    if cell.lower() in MISSING:
        return math.nan
    if RUN_OF_DIGITS.fullmatch(cell):
        raise request.fault(f"line {row.line}: put spaces between the values of `{cell[:20]}…`")
    try:
        return float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        raise request.fault(f"line {row.line}: `{cell[:40]}` is not a number") from None


def write_table(stream: IO[bytes], array: Array) -> None:
    np.savetxt(stream, array, fmt="%s", delimiter=",")
