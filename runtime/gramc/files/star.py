"""RELION's STAR files. Rows stay as text, since a library's round trip would respell numbers."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from gramc.files.loaded import Loaded, Request, read_text
from gramc.files.sheets import Row, Sheet
from gramc.files.tables import picked_numbers

SUFFIX = ".star"
VALUE = re.compile(r"""(["']).*?\1(?=\s|$)|\S+""")
ENDS_A_LOOP = ("data_", "loop_", "_")
COORDINATES = (
    ("rlnCoordinateX", "rlnCoordinateY", "rlnCoordinateZ"),
    ("rlnCenteredCoordinateXAngst", "rlnCenteredCoordinateYAngst", "rlnCenteredCoordinateZAngst"),
)


def read_star(request: Request) -> Loaded:
    """From the one loop that holds the columns asked for, or else coordinates."""
    lines = [Row(n, [], line) for n, line in enumerate(read_text(request.path).split("\n"), 1)]
    loops = list(_loops(lines))
    if not loops:
        raise request.fault("this STAR file has no `loop_`")
    asked = tuple(name.lstrip("_") for name in request.columns)
    for wanted in [asked] if asked else COORDINATES:
        holders = [loop for loop in loops if loop.has(wanted[0])]
        if len(holders) > 1:
            raise request.fault(f"{len(holders)} loops have `{wanted[0]}`. Keep one in a file.")
        if holders:
            names = asked or wanted[: 2 + holders[0].has(wanted[2])]
            break
    else:
        holders, names = loops[-1:], asked or COORDINATES[0]  # reading them names what is there
    sheet = replace(holders[0], picked=names)
    for row in sheet.rows:
        if len(row.cells) != len(sheet.names):
            raise request.fault(
                f"line {row.line} has {len(row.cells)} values, and its loop has "
                f"{len(sheet.names)} columns"
            )
    return Loaded(picked_numbers(sheet, request), "table", sheet=sheet)


def _loops(lines: list[Row]) -> Iterator[Sheet]:
    words = [_values(line.text) for line in lines]
    for start in (k for k, cells in enumerate(words) if cells and cells[0].lower() == "loop_"):
        names: list[str] = []
        rows: list[Row] = []
        end = start + 1
        for k in (k for k in range(start + 1, len(lines)) if words[k]):
            if not rows and words[k][0].startswith("_"):
                names.append(words[k][0][1:])
            elif words[k][0].lower().startswith(ENDS_A_LOOP):
                break
            else:
                rows.append(lines[k]._replace(cells=list(map(_unquoted, words[k]))))
            end = k + 1
        separator = "\t" if rows and "\t" in rows[0].text else " "
        header = Row(start + 1, names)
        yield Sheet(SUFFIX, separator, lines[: start + 1], header, rows, below=lines[end:])


def _matches(line: str) -> Iterator[re.Match[str]]:
    for match in VALUE.finditer(line):
        if match[0].startswith("#"):
            return
        yield match


def _values(line: str) -> list[str]:
    is_plain = not ("#" in line or '"' in line or "'" in line)
    return line.split() if is_plain else [match[0] for match in _matches(line)]


def _unquoted(value: str) -> str:
    return value[1:-1] if value[0] in "\"'" and value[0] == value[-1] else value


def with_columns(sheet: Sheet, columns: Mapping[str, Sequence[str]]) -> str:
    """The file's text, with these columns set. A loop cannot hold two of one name."""
    names = [*sheet.names, *(name for name in columns if not sheet.has(name))]
    folded = [name.casefold() for name in names]
    places = [folded.index(name.casefold()) for name in columns]
    lines = [row.text for row in sheet.above]
    lines += [f"_{name} #{number}" for number, name in enumerate(names, 1)]
    for row, *cells in zip(sheet.rows, *columns.values(), strict=True):
        text, spans = row.text, [match.span() for match in _matches(row.text)]
        # From the right, so that no change moves the values that are still to be changed.
        for place, cell in sorted(zip(places, cells, strict=True), reverse=True):
            if place < len(spans):
                text = text[: spans[place][0]] + cell + text[spans[place][1] :]
            else:
                text = text[: spans[-1][1]] + sheet.separator + cell + text[spans[-1][1] :]
        lines.append(text)
    return "\n".join([*lines, *([row.text for row in sheet.below] or [""])])
