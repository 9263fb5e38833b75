"""RELION's STAR files. Rows stay as text, since a library's round trip would respell numbers.

In comes a `Request`. Out come coordinates, with the loop that they can be written back into.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Self

import numpy as np

from gramc.backend.arrays import Array
from gramc.io import relion
from gramc.io.bulk import bulk_numbers
from gramc.io.loaded import Loaded, Request, read_text
from gramc.io.sheets import Row, Sheet, column_number
from gramc.io.tables import picked_numbers

SUFFIX = ".star"
VALUE = re.compile(r"""(["']).*?\1(?=\s|$)|\S+""")
# A row may begin with a name such as data_01.mrc, but then it has more values.
KEYWORD = re.compile(r"\s*(?:(loop_)|data_\S*)(?:\s+#.*|\s*)$", re.IGNORECASE)
COORDINATES = (
    ("rlnCoordinateX", "rlnCoordinateY", "rlnCoordinateZ"),
    ("rlnCenteredCoordinateXAngst", "rlnCenteredCoordinateYAngst", "rlnCenteredCoordinateZAngst"),
)
PIXEL_SIZE = re.compile(r"(?=.*[1-9])\d*\.?\d+")
NO_PICKS = "data_\n\nloop_\n_rlnCoordinateX\n_rlnCoordinateY"  # RELION leaves such a file blank
IMAGE_COLUMNS = ("rlnTomoName", "rlnMicrographName")


@dataclass(frozen=True)
class StarLoop(Sheet):
    """A STAR file's loop. `above` ends with the line `loop_`."""

    below: Sequence[str] = ()
    line_numbers: Sequence[int] = ()  # of the rows, until they have been read
    pixel_sizes: Array | None = None  # for each row, the ångströms in one unit of its coordinates

    def cells(self, rows: Iterable[str]) -> Iterator[list[str]]:
        return map(_values, rows)

    def only(self, numbers: Sequence[int]) -> Self:
        sizes = None if self.pixel_sizes is None else self.pixel_sizes[list(numbers)]
        return replace(super().only(numbers), pixel_sizes=sizes)

    def without(self, names: Iterable[str]) -> Self:
        assert self.header is not None
        rows, kept = self.rows, list(self.names)
        for name in filter(self.has, names):
            at = column_number(name, kept)
            rows = [_replaced(at, row, "").rstrip() for row in rows]
            del kept[at]
        return replace(self, rows=rows, header=self.header._replace(cells=kept))

    def image_column(self) -> str | None:
        held = filter(self.has, IMAGE_COLUMNS)
        return next((name for name in held if len(set(self.column(name))) > 1), None)

    def with_columns(self, columns: Mapping[str, Sequence[str]]) -> str:
        """The file's text, with these columns set. A loop cannot hold two of one name."""
        rows: Iterable[str] = self.rows
        new = [name for name in columns if not self.has(name)]
        for name in filter(self.has, columns):
            rows = map(partial(_replaced, column_number(name, self.names)), rows, columns[name])
        if new:
            added = map(self.separator.join, zip(*map(columns.__getitem__, new), strict=True))
            rows = map(self._extended, rows, added)
        lines = [row.text for row in self.above]
        lines += [f"_{name} #{number}" for number, name in enumerate([*self.names, *new], 1)]
        return "\n".join([*lines, *rows, *(self.below or [""])])

    def _extended(self, row: str, values: str) -> str:
        end = [*_matches(row)][-1].end() if "#" in row else len(row.rstrip())
        return row[:end] + self.separator + values + row[end:]


def read_star(request: Request) -> Loaded:
    """The columns asked for, or else the picks' refined places, from the one loop that has them."""
    lines = read_text(request.path).split("\n")
    if request.dots and all(line.strip()[:5] == "data_" or not _values(line) for line in lines):
        lines = NO_PICKS.split("\n")
    loops = list(_loops(lines))
    loop = _chosen(loops, request)
    is_regular = loop.rows and all(map(loop.has, loop.picked)) and _is_plain("".join(loop.rows))
    array = bulk_numbers(loop.rows, replace(loop, separator=" ")) if is_regular else None
    if request.dots and not loop.rows and all(map(loop.has, loop.picked)):
        array = np.zeros((0, len(loop.picked)))
    elif array is None:
        array = _cell_by_cell(loop, request)
    loop = replace(loop, line_numbers=())
    return (
        _as_picks(array, loop, loops, request)
        if request.dots
        else Loaded(array, "table", sheet=loop)
    )


def _as_picks(array: Array, loop: StarLoop, loops: list[StarLoop], request: Request) -> Loaded:
    given = [float(piece) for piece in request.columns if PIXEL_SIZE.fullmatch(piece)]
    optics = (each for each in loops if each.header != loop.header and each.has(relion.GROUP))
    sizes = np.full(len(array), given[0]) if given else relion.pixel_sizes(loop, next(optics, None))
    if sizes is not None and not (sizes > 0).all():
        raise request.fault("a pick's optics group has no pixel size above 0")
    loop = replace(loop, pixel_sizes=sizes)
    hint = f"gives no pixel size. Give it in ångströms, as in `{request.path.name}:1.35`"
    if len(given) == len(request.columns):  # columns that were picked are taken as they are
        if (shifts := relion.shifts(loop, sizes, array.shape[1])) is None:
            raise request.fault(f"this file has origin shifts in ångströms, and {hint}.")
        array = array - shifts
    note = f"{request.path.name} {hint}, for the track lengths that RELION 3.1 and later read."
    notes = (note,) * (sizes is None) if len(array) else (f"{request.path.name} has no picks.",)
    return Loaded(array, "table", sheet=loop, notes=notes)


def _chosen(loops: list[StarLoop], request: Request) -> StarLoop:
    if not loops:
        raise request.fault("this STAR file has no `loop_`")
    asked = tuple(name.lstrip("_") for name in request.columns if not PIXEL_SIZE.fullmatch(name))
    for wanted in [asked] if asked else COORDINATES:
        holders = [loop for loop in loops if loop.has(wanted[0])]
        if len(holders) > 1:
            raise request.fault(f"{len(holders)} loops have `{wanted[0]}`. Keep one in a file.")
        if holders:
            return replace(holders[0], picked=asked or wanted[: 2 + holders[0].has(wanted[2])])
    return replace(loops[-1], picked=asked or COORDINATES[0])  # reading them names what is there


def _cell_by_cell(loop: StarLoop, request: Request) -> Array:
    assert loop.header is not None
    rows = list(map(Row, loop.line_numbers, loop.cells(loop.rows)))
    for row in rows:
        if len(row.cells) != len(loop.names):
            raise request.fault(
                f"line {row.line} has {len(row.cells)} values, and its loop has "
                f"{len(loop.names)} columns"
            )
    return picked_numbers(loop.header, rows, loop.picked, request)


def _loops(lines: list[str]) -> Iterator[StarLoop]:
    initials = [line.lstrip()[:1] for line in lines]
    keywords = {k: word for k, word in enumerate(map(KEYWORD.match, lines)) if word}
    for start in (k for k, word in keywords.items() if word[1]):
        names: list[str] = []
        numbers: list[int] = []
        end = start + 1
        for k in range(start + 1, len(lines)):
            if initials[k] in ("", "#"):
                continue
            if not numbers and initials[k] == "_":
                names.append(lines[k].split()[0][1:])
            elif initials[k] == "_" or k in keywords:
                break
            else:
                numbers.append(k + 1)
            end = k + 1
        rows = [lines[number - 1] for number in numbers]
        above = [Row(number, [], line) for number, line in enumerate(lines[: start + 1], 1)]
        separator = "\t" if rows and "\t" in rows[0] else " "
        header = Row(start + 1, names)
        yield StarLoop(
            SUFFIX, separator, above, header, rows, below=lines[end:], line_numbers=numbers
        )


def _matches(line: str) -> Iterator[re.Match[str]]:
    for match in VALUE.finditer(line):
        if match[0].startswith("#"):
            return
        yield match


def _is_plain(text: str) -> bool:
    return not ("#" in text or '"' in text or "'" in text)


def _values(line: str) -> list[str]:
    return line.split() if _is_plain(line) else [_unquoted(match[0]) for match in _matches(line)]


def _unquoted(value: str) -> str:
    return value[1:-1] if value[0] in "\"'" and value[0] == value[-1] else value


def _replaced(place: int, row: str, value: str) -> str:
    old = next(islice(_matches(row), place, None))
    return row[: old.start()] + value + row[old.end() :]
