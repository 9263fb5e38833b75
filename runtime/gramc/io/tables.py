"""Reads and writes tables of numbers, in CSV and plain text.

A `Request` gives an array of [row, column], with NaN where a value is missing. An array gives CSV.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import dropwhile
from typing import IO

import numpy as np

from gramc.backend.arrays import Array
from gramc.io import coordinates
from gramc.io.bulk import bulk_numbers
from gramc.io.loaded import Loaded, Request, read_text
from gramc.io.rows import BEGINS_AS_NUMBER, LINES_SAMPLED, MISSING, SEPARATORS, is_data, split_rows
from gramc.io.sheets import Row, Sheet, column_number
from gramc.io.words import as_text
from gramc_compiler.errors import DataError

COULD_BE_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2},\d{3}")
SUMMARIES = ("total", "sum", "mean", "average")
SUMMARY_ROWS = 4  # ImageJ adds the mean, sd, minimum and maximum
RUN_OF_DIGITS = re.compile(r"\d{17,}")
OPENING = 2**14  # characters, which show how a longer table is laid out
WHOLE_LINES_OR_CELLS = re.compile(rf".*\n|.*[{SEPARATORS} ]", re.DOTALL)
LATER_COMMENT = re.compile(r"\n\s*#")
NOT_IN_INTEGERS = ".eEnN"  # some numpy versions would round 0.5, 1e-3 or inf, and not refuse
CELLS_A_WRITE, MOST_LEVELS = 2**16, 2**12


def read_table(request: Request) -> Loaded:
    """[rows, columns], without titles, headers, comments or blank rows."""
    text = read_text(request.path)
    array, sheet = _in_bulk(text, request) or _cell_by_cell(text, request)[:2]
    pick = f"`{request.path.name}:NAME`"
    if request.axes == 1 and 1 not in array.shape:
        raise request.fault(
            f"one column is needed, and this table has {array.shape[1]}. Pick one with "
            f"{pick}; or, if its commas are decimal, write them as points."
        )
    if request.dots:
        array = _coordinates(array, sheet, request)
    array = array.squeeze() if request.axes is None else array
    return Loaded(array, "table", sheet=sheet if request.wants_sheet else None)


def _coordinates(array: Array, sheet: Sheet, request: Request) -> Array:
    pick = f"pick them with `{request.path.name}:NAME,NAME`"
    names = sheet.picked or sheet.names
    if array.shape[1] not in (2, 3):
        listed = f": {', '.join(names)}" if names else ""
        raise request.fault(
            f"dots have two or three coordinates, and here are {array.shape[1]} columns{listed}. "
            f"Name them x, y and z in a header, or {pick}."
        )
    if request.part:
        return array
    if len({coordinates.unit_of(name) for name in sheet.picked}) > 1:
        raise request.fault(f"{', '.join(names)} differ in their units. Convert them, or {pick}.")
    # Some programs give every table a z, which is 0 for a flat image.
    is_flat = len(sheet.picked) == 3 and sheet.picked[2].lower() != "z" and not array[:, 2].any()
    return array[:, :2] if is_flat else array


def _in_bulk(text: str, request: Request) -> tuple[Array, Sheet] | None:
    """The fast reading of a long table that goes on as it opens, with one row on each line."""
    if len(text) <= OPENING or not (opening := WHOLE_LINES_OR_CELLS.match(text, 0, OPENING)):
        return None
    try:
        first, sheet, skipped = _cell_by_cell(opening[0], request)
    except DataError:
        return None
    body = text.split("\n", skipped)[-1].rstrip("\n")
    ending = "".join(body.rsplit("\n", SUMMARY_ROWS)[1:]).casefold()
    if any(word in ending for word in SUMMARIES) or ("#" in body and LATER_COMMENT.search(body)):
        return None
    kind = float if any(mark in body for mark in NOT_IN_INTEGERS) else int
    array = bulk_numbers(request.path, sheet, skipped, kind)
    if array is None or len(array) != body.count("\n") + 1:
        return None
    if not np.array_equal(array.flat[: first.size], first.flat, equal_nan=True):
        return None
    # Empty rows and empty columns at the side would have been read as missing values.
    if max(len(sheet.names), array.shape[1]) > 1 and (missing := np.isnan(array)).any():
        has_empty_row = re.search(rf'\n[{sheet.separator} \t"]*(\n|$)', body)
        if has_empty_row or missing[:, -1].all():
            return None
    return array, replace(sheet, rows=body.split("\n") if request.wants_sheet else ())


def _cell_by_cell(text: str, request: Request) -> tuple[Array, Sheet, int]:
    """The numbers, the rows that they came from, and the count of lines above those."""
    rows, comments, separator = split_rows(text)
    names = request.columns or (_coordinate_names(rows) if request.dots else ())
    header: Row | None
    if names:
        header, data = _under_header(rows, names, request)
        array = picked_numbers(header, data, names, request)
    else:
        header, data = _under_headings(rows)
        if request.dots and header:
            _check_only_coordinates(_without_margins([header], rows)[0].cells, request)
        array = _numbers(_without_margins(data, rows), request)
    above = sorted(row for row in rows + comments if row.line < (header or data[0]).line)
    width = max(len(row.cells) for row in [*data, header or data[0]])
    empty = ' ""' if separator == " " else separator

    def padded(row: Row) -> str:
        return row.text + empty * (width - len(row.cells))

    header = header and header._replace(text=padded(header))
    texts = list(map(padded, data)) if request.wants_sheet else []
    sheet = Sheet(request.path.suffix.lower(), separator, above, header, texts, names)
    return array, sheet, data[0].line - 1


def _without_margins(data: list[Row], rows: list[Row]) -> list[Row]:
    """Drops the empty columns with no heading that spreadsheets save round a table."""
    if all(len(row.cells) <= 1 for row in data):
        return data
    filled = {k for row in rows for k, cell in enumerate(row.cells) if cell}
    inside = slice(min(filled), max(filled) + 1)
    return [Row(row.line, row.cells[inside]) for row in data]


def picked_numbers(
    header: Row, rows: Sequence[Row], names: Sequence[str], request: Request
) -> Array:
    columns = _column_numbers(names, header, request)
    last, width = max(columns), len(header.cells)
    for row in rows:
        if row.cells and (len(row.cells) <= last or any(row.cells[width:])):
            raise _ragged(row, header, request)
    _check_no_summary(rows, request)
    picked = [Row(row.line, row.cells and [row.cells[k] for k in columns]) for row in rows]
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
    numbers = [_number(cell, row, request) for row in rows for cell in row.cells]
    return np.reshape(numbers, (len(rows), -1))


def _coordinate_names(rows: list[Row]) -> tuple[str, ...]:
    found = (coordinates.coordinate_columns(row.cells) for row in rows[:LINES_SAMPLED])
    return next(filter(None, found), ())


def _check_only_coordinates(names: list[str], request: Request) -> None:
    if not coordinates.may_be_coordinates(names):
        listed = ", ".join(name or "(no name)" for name in names)
        raise request.fault(
            f"it is not clear which columns are coordinates: {listed}. Name them x, y and z, "
            f"or pick them with `{request.path.name}:NAME,NAME`."
        )


def _under_headings(rows: list[Row]) -> tuple[Row | None, list[Row]]:
    first = next((k for k, row in enumerate(rows) if is_data(row)), len(rows))
    data = _without_blanks(rows[first:])
    last = next((row for row in reversed(rows[:first]) if any(row.cells)), None)
    return last if last and data and len(last.cells) == len(data[0].cells) else None, data


def _under_header(rows: list[Row], names: Sequence[str], request: Request) -> tuple[Row, list[Row]]:
    for k, header in enumerate(rows):
        if set(map(str.casefold, names)) <= set(map(str.casefold, header.cells)):
            below = rows[k + 1 :]
            if request.dots:  # TrackMate's header goes on with longer names, and with units
                below = list(dropwhile(lambda row: not (is_data(row) or _has_number(row)), below))
            return header, _without_blanks(below, len(header.cells))
    headings = [row for row in rows[:LINES_SAMPLED] if any(row.cells) and not is_data(row)]
    if not headings:
        raise request.fault(f"this table has no header in which to find `{request.part}`")
    # The likeliest header lacks a name, and looking it up there says which.
    return max(reversed(headings), key=lambda row: len(list(filter(None, row.cells)))), []


def _has_number(row: Row) -> bool:
    return any(map(BEGINS_AS_NUMBER.match, row.cells))


def _without_blanks(rows: list[Row], width: int = 1) -> list[Row]:
    """Drops blank rows, but within a single column, where one could be a missing value."""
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
    """Refuses a row such as `Total`, whose label in an unpicked column would go unseen."""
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
    """Refuses a comma in a cell that could group thousands as well as mark decimals."""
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
    rows = array.reshape(len(array), -1)
    if array.dtype.kind != "f" and int(array.max()) - int(array.min()) < MOST_LEVELS:
        stream.write(as_text(rows, range(int(array.min()), int(array.max()) + 1), ","))
        return
    line = ",".join(["%s"] * rows.shape[1]) + "\n"
    for piece in np.array_split(rows, 1 + rows.size // CELLS_A_WRITE):
        stream.write((line * len(piece) % tuple(piece.ravel().tolist())).encode())
