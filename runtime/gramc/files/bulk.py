"""The numbers of a long table, by numpy's parser. Any doubt leaves it to be read cell by cell."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gramc.files.rows import MISSING
from gramc.files.sheets import Sheet, column_number
from gramc.problem import Array


def bulk_numbers(source: Path | Sequence[str], sheet: Sheet, skipped: int = 0) -> Array | None:
    """The sheet's picked columns, or else all, from the lines of `source` after `skipped`.

    None unless every row is as wide as the others, and has only numbers and missing values there.
    """
    picked = [column_number(name, sheet.names) for name in sheet.picked]
    # A field for every column makes numpy count them. The unwanted are cut to one character.
    fields = [(str(k), float if k in picked else "U1") for k in range(len(sheet.names))]
    options: dict[str, Any] = {
        "delimiter": sheet.separator.strip(" ") or None,
        "skiprows": skipped,
        "comments": None,
        "quotechar": '"',
        "encoding": "utf-8-sig",
    } | ({"dtype": fields, "ndmin": 1} if picked else {"ndmin": 2})
    with_missing: Any = dict.fromkeys(picked, _number) or _number
    for converters in (None, with_missing):
        try:
            table = np.loadtxt(source, converters=converters, **options)
        except ValueError:
            continue
        return np.column_stack([table[str(k)] for k in picked]) if picked else table
    return None


def _number(cell: str) -> float:
    return math.nan if cell.strip().lower() in MISSING else float(cell)
