"""A table's rows as they were written, so that they can be given back with further columns."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from gramc_compiler.errors import DataError, did_you_mean

# What a spreadsheet would evaluate. A sign alone, or one before a number, is harmless.
FORMULA = re.compile(r"\s*([=@]|[-+](?!([\d.,]*(e[-+]?\d+)?%?|inf(inity)?|nan)\s*$)).", re.I | re.S)
IMAGE_COLUMNS = ("rlnTomoName", "rlnMicrographName")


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
    rows: Sequence[Row]
    picked: tuple[str, ...] = ()  # the columns that the array came from
    below: Sequence[Row] = ()

    @property
    def names(self) -> list[str]:
        return self.header.cells if self.header else []

    def has(self, name: str) -> bool:
        return name.casefold() in map(str.casefold, self.names)

    def column(self, name: str) -> list[str]:
        at = column_number(name, self.names)
        return [row.cells[at] if at < len(row.cells) else "" for row in self.rows]

    def image_column(self) -> str | None:
        """The column that shows these to be picks from several images."""
        held = filter(self.has, IMAGE_COLUMNS)
        return next((name for name in held if len(set(self.column(name))) > 1), None)

    def only(self, numbers: Sequence[int]) -> "Sheet":
        return replace(self, rows=[self.rows[number] for number in numbers])


def column_number(name: str, names: Sequence[str]) -> int:
    """Letter case is ignored, unless it tells two columns apart."""
    found = [k for k, other in enumerate(names) if other == name]
    found = found or [k for k, other in enumerate(names) if other.casefold() == name.casefold()]
    if len(found) > 1:
        raise DataError(f"there are {len(found)} columns named `{name}`")
    if not found:
        held = ", ".join(filter(None, names)) or "no header"
        hint = did_you_mean(name, names) or ""
        raise DataError(f"there is no column `{name}`. The table has {held}. {hint}".strip())
    return found[0]


def with_columns(sheet: Sheet, columns: Mapping[str, Sequence[str]]) -> str:
    """The table's text, with new columns on its right. None replaces one that it has."""
    names = list(columns)
    while any(map(sheet.has, names)):
        names = [f"found_{name}" for name in names]
    rows, added = list(sheet.rows), list(zip(*columns.values(), strict=True))
    if sheet.header:
        rows, added = [sheet.header, *rows], [tuple(names), *added]
    width = max((len(row.cells) for row in rows), default=0)
    empty = '""' if sheet.separator == " " else ""
    lines = [_inert(row, sheet.separator) for row in sheet.above]
    for row, cells in zip(rows, added, strict=True):
        padding = [empty] * (width - len(row.cells))
        lines.append(sheet.separator.join([_inert(row, sheet.separator), *padding, *cells]))
    return "".join(f"{line}\n" for line in lines)


def _inert(row: Row, separator: str) -> str:
    """The row's own text, but for an apostrophe before any cell that would run as a formula."""
    if not any(map(FORMULA.match, row.cells)):
        return row.text
    text = io.StringIO()
    cells = ["'" * bool(FORMULA.match(cell)) + cell for cell in row.cells]
    csv.writer(text, delimiter=separator, lineterminator="\n").writerow(cells)
    return text.getvalue().removesuffix("\n")
