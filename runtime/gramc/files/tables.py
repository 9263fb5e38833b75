"""Numbers in CSV and plain text."""

import math
import re
from collections.abc import Sequence
from typing import IO

import numpy as np

from gramc.files.loaded import Array, Loaded, Request, read_text
from gramc.files.rows import LINES_SAMPLED, MISSING, is_data, split_rows
from gramc.files.sheets import Row, Sheet, column_number
from gramc_compiler.errors import DataError

COULD_BE_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2},\d{3}")
SUMMARIES = ("total", "sum", "mean", "average")
SUMMARY_ROWS = 4  # ImageJ adds the mean, sd, minimum and maximum
RUN_OF_DIGITS = re.compile(r"\d{17,}")


def read_table(request: Request) -> Loaded:
    """[rows, columns], without titles, headers, comments or blank rows."""
    text, sheet = read_text(request.path), None
    wants_sheet = request.dots or request.with_sheet
    array = None if request.columns or wants_sheet else _bare_numbers(text)
    if array is None:
        array, sheet = _cell_by_cell(text, request)
    pick = f"`{request.path.name}:NAME`"
    if request.axes == 1 and 1 not in array.shape:
        raise request.fault(
            f"one column is needed, and this table has {array.shape[1]}. Pick one with "
            f"{pick}; or, if its commas are decimal, write them as points."
        )
    if request.dots and array.shape[1] not in (2, 3):
        raise request.fault(
            f"dots have two or three coordinates, and here are {array.shape[1]} columns. Name them "
            f"x, y and z in a header, or pick them with `{request.path.name}:NAME,NAME`."
        )
    array = array.squeeze() if request.axes is None else array
    return Loaded(array, "table", sheet=sheet if wants_sheet else None)


def _bare_numbers(text: str) -> Array | None:
    """Long signals are written by programs, with nothing in them that needs a closer look."""
    lines = text.strip().split("\n")
    if not all(map(str.strip, lines)) or any(map(RUN_OF_DIGITS.fullmatch, lines[0].split())):
        return None
    try:
        return np.loadtxt(lines, delimiter="," if "," in lines[0] else None, comments=None, ndmin=2)
    except ValueError:
        return None


def _cell_by_cell(text: str, request: Request) -> tuple[Array, Sheet]:
    rows, comments, separator = split_rows(text)
    names = request.columns or (_coordinate_names(rows) if request.dots else ())
    header, data = _under_header(rows, names, request) if names else _under_headings(rows)
    top = header.line if header else data[0].line if data else 0
    above = sorted(row for row in rows + comments if row.line < top)
    sheet = Sheet(request.path.suffix.lower(), separator, above, header, data, names)
    if names:
        return picked_numbers(sheet, request), sheet
    if any(len(row.cells) > 1 for row in data):
        # Spreadsheets save empty columns round a table, which have no heading.
        filled = {k for row in rows for k, cell in enumerate(row.cells) if cell}
        data = [Row(row.line, row.cells[min(filled) : max(filled) + 1]) for row in data]
    return _numbers(data, request), sheet


def picked_numbers(sheet: Sheet, request: Request) -> Array:
    assert sheet.header is not None
    columns = _column_numbers(sheet.picked, sheet.header, request)
    for row in filter(lambda row: row.cells, sheet.rows):
        if len(row.cells) <= max(columns) or any(row.cells[len(sheet.names) :]):
            raise _ragged(row, sheet.header, request)
    _check_no_summary(sheet.rows, request)
    picked = [Row(row.line, row.cells and [row.cells[k] for k in columns]) for row in sheet.rows]
    return _numbers(picked, request)


def _column_numbers(names: Sequence[str], header: Row, request: Request) -> list[int]:
    try:
        return [column_number(name, header.cells) for name in names]
    except DataError as error:
        raise request.fault(str(error)) from None


def _numbers(rows: list[Row], request: Request) -> Array:
    if not rows:
        raise request.fault("this file holds no numbers")
    _check_rectangle(rows, request)
    _check_decimal_marks(rows, request)
    return np.array([[_number(cell, row, request) for cell in row.cells] for row in rows])


def _coordinate_names(rows: list[Row]) -> tuple[str, ...]:
    for row in rows[:LINES_SAMPLED]:
        if {"x", "y"} <= (names := set(map(str.casefold, row.cells))):
            return ("x", "y", "z") if "z" in names else ("x", "y")
    return ()


def _under_headings(rows: list[Row]) -> tuple[Row | None, list[Row]]:
    first = next((k for k, row in enumerate(rows) if is_data(row)), len(rows))
    data = _without_blanks(rows[first:])
    last = next((row for row in reversed(rows[:first]) if any(row.cells)), None)
    return last if last and data and len(last.cells) == len(data[0].cells) else None, data


def _under_header(rows: list[Row], names: Sequence[str], request: Request) -> tuple[Row, list[Row]]:
    for k, header in enumerate(rows):
        if set(map(str.casefold, names)) <= set(map(str.casefold, header.cells)):
            return header, _without_blanks(rows[k + 1 :], len(header.cells))
    headings = [row for row in rows[:LINES_SAMPLED] if any(row.cells) and not is_data(row)]
    if not headings:
        raise request.fault(f"this table has no header in which to find `{request.part}`")
    # The likeliest header lacks a name, and looking it up there says which.
    return max(reversed(headings), key=lambda row: len(list(filter(None, row.cells)))), []


def _without_blanks(rows: list[Row], width: int = 1) -> list[Row]:
    """Within a single column a blank is kept, since it could be a missing value."""
    if width > 1 or any(len(row.cells) > 1 for row in rows):
        return [row for row in rows if any(row.cells)]
    while rows and not any(rows[-1].cells):
        rows.pop()
    return rows


def _ragged(row: Row, model: Row, request: Request) -> Exception:
    return request.fault(
        f"line {row.line} has {len(row.cells)} values, and line {model.line} has "
        f"{len(model.cells)}. Write NaN for a missing value, and a point for a decimal mark."
    )


def _check_no_summary(rows: Sequence[Row], request: Request) -> None:
    """Its label stands in a column that was not picked, so it would pass for data."""
    for row in rows[-SUMMARY_ROWS:]:
        for label in (cell for cell in row.cells[:2] if cell.casefold().rstrip(":") in SUMMARIES):
            if sum(label in other.cells[:2] for other in rows) == 1:
                raise request.fault(
                    f"line {row.line}, `{label}`, looks like a summary. Remove it, or rename it."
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
