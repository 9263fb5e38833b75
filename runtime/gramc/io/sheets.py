"""A table's rows as they were written, so that they can be given back with further columns.

In come the rows and new columns. Out comes text in which no cell runs as a formula.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from gramc.backend.arrays import Array
from gramc.io.coordinates import frame_column
from gramc_compiler.errors import DataError, did_you_mean

# What a spreadsheet would evaluate. A sign alone, or one before a number, is harmless.
FORMULA = re.compile(r"\s*([=@]|[-+](?!([\d.,]*(e[-+]?\d+)?%?|inf(inity)?|nan)\s*$)).", re.I | re.S)


class Row(NamedTuple):
    line: int
    cells: list[str]
    text: str = ""


@dataclass(frozen=True)
class Sheet:
    suffix: str
    separator: str
    above: Sequence[Row]  # titles and comments
    header: Row | None
    rows: Sequence[str]  # each with as many cells as the others and the header
    picked: tuple[str, ...] = ()  # the columns that the array came from

    @property
    def names(self) -> list[str]:
        return self.header.cells if self.header else []

    def has(self, name: str) -> bool:
        return name.casefold() in map(str.casefold, self.names)

    def cells(self, rows: Iterable[str]) -> Iterator[list[str]]:
        return (cells for cells, _ in read_cells(rows, self.separator))

    def column(self, name: str) -> list[str]:
        at = column_number(name, self.names)
        return [cells[at] for cells in self.cells(self.rows)]

    def numbers(self, name: str, absent: float | None = None) -> Array:
        if absent is not None and not self.has(name):
            return np.full(len(self.rows), absent)
        return np.array(self.column(name), float)

    @property
    def frame_column(self) -> str | None:
        return frame_column(self.names)

    def image_column(self) -> str | None:
        """The column that shows these to be picks from several images."""
        return None

    def only(self, numbers: Sequence[int]) -> Self:
        return replace(self, rows=[self.rows[number] for number in numbers])

    def with_columns(self, columns: Mapping[str, Sequence[str]]) -> str:
        """The table's text, with new columns on its right. None replaces one that it has."""
        names = list(columns)
        while any(map(self.has, names)):
            names = [f"found_{name}" for name in names]
        lines = [self._inert(row.text, row.cells) for row in self.above]
        if self.header:
            lines.append(self.separator.join([self._inert(self.header.text, self.names), *names]))
        rows = list(self.rows)
        # Few rows hold more than a signed number, and only those need to be cut into cells.
        number = rf"[\d.]+(e[-+]?\d+)?([{self.separator}]|$)"
        is_doubtful = re.compile(rf'[=@]|"\s*[-+]|[-+](?!{number})').search
        doubtful = [k for k, row in enumerate(rows) if is_doubtful(row)]
        for k, cells in zip(doubtful, self.cells(self.only(doubtful).rows), strict=True):
            rows[k] = self._inert(rows[k], cells)
        lines += map(self.separator.join, zip(rows, *columns.values(), strict=True))
        return "\n".join([*lines, ""])

    def _inert(self, text: str, cells: Sequence[str]) -> str:
        """A row's own text, but for an apostrophe before any cell that would run as a formula."""
        if not any(map(FORMULA.match, cells)):
            return text
        writer = csv.writer(stream := io.StringIO(), delimiter=self.separator, lineterminator="\n")
        writer.writerow(["'" * bool(FORMULA.match(cell)) + cell for cell in cells])
        return stream.getvalue().removesuffix("\n")


def read_cells(lines: Iterable[str], separator: str) -> Iterator[tuple[list[str], int]]:
    """Each row's cells, and the number of its last line. A quoted cell may span lines."""
    if separator == " ":
        lines = ("NaN" if line == '""' else line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True)
    return ((list(map(str.strip, cells)), reader.line_num) for cells in reader)


def column_number(name: str, names: Sequence[str]) -> int:
    """The position of a named column. Letter case is ignored, unless it tells two apart."""
    found = [k for k, other in enumerate(names) if other == name]
    found = found or [k for k, other in enumerate(names) if other.casefold() == name.casefold()]
    if len(found) > 1:
        raise DataError(f"there are {len(found)} columns named `{name}`")
    if not found:
        held = ", ".join(filter(None, names)) or "no header"
        hint = did_you_mean(name, names) or ""
        raise DataError(f"there is no column `{name}`. The table has {held}. {hint}".strip())
    return found[0]
