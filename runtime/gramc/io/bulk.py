"""The numbers of a long table, by numpy's parser. Any doubt leaves it to be read cell by cell.

In come a table's text and its columns. Out comes an array, or None.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.io.rows import MISSING
from gramc.io.sheets import Sheet, column_number


def bulk_numbers(
    source: Path | Sequence[str], sheet: Sheet, skipped: int = 0, kind: type = float
) -> Array | None:
    """The sheet's picked columns, or else all, from the lines of `source` after `skipped`.

    None unless every row is as wide as the others, and has only numbers and missing values there.
    The array is of floats. If the text can hold only integers, a `kind` of int is much quicker.
    """
    picked = [column_number(name, sheet.names) for name in sheet.picked]

    def load(kind: type, converters: Any) -> Array:
        # A field for every column makes numpy count them. The unwanted are cut to one character.
        fields = [(str(k), kind if k in picked else "U1") for k in range(len(sheet.names))]
        table = np.loadtxt(
            source,
            np.dtype(fields if picked else kind),
            comments=None,
            delimiter=sheet.separator.strip(" ") or None,
            converters=converters,
            skiprows=skipped,
            ndmin=1 if picked else 2,
            encoding="utf-8-sig",
            quotechar='"',
        )
        return np.column_stack([table[str(k)] for k in picked]) if picked else table

    with suppress(ValueError):
        return load(kind, None).astype(float, copy=False)
    with suppress(ValueError):
        return load(float, dict.fromkeys(picked, _number) or _number)
    return None


def _number(cell: str) -> float:
    return math.nan if cell.strip().lower() in MISSING else float(cell)
