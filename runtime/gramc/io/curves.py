"""The curves that a visual grammar found, as further columns of the dots' own table.

In come the table, and each dot's curve and order. Out comes the new table's text.
"""

import io
from collections.abc import Iterable

import numpy as np

from gramc.backend.arrays import Array
from gramc.io import star, tables
from gramc.io.sheets import Row, Sheet

NOT_GROUPED = -2  # the curve of a dot whose scene has no result


def suffix_of(sheet: Sheet | None) -> str:
    return sheet.suffix if sheet else ".csv"


def table_of_curves(sheet: Sheet | None, dots: Array, curve: Array, order: Array) -> str:
    """The dots' table with their curves. Dots that came from no table get a new one."""
    sheet = sheet or _new_sheet(dots)
    if not isinstance(sheet, star.StarLoop):
        missing = curve == NOT_GROUPED
        return sheet.with_columns(
            {"curve": _texts(curve, missing), "order": _texts(order, missing)}
        )
    # RELION counts tubes from 1, and names a length by its unit.
    unit = "Angst" if sheet.picked[0].casefold().endswith("angst") else ""
    return sheet.with_columns(
        {
            "rlnHelicalTubeID": [str(number + 1) for number in curve.tolist()],
            f"rlnHelicalTrackLength{unit}": [
                f"{d:.6f}" for d in _along(dots, curve, order).tolist()
            ],
        }
    )


def _texts(numbers: Array, missing: Array) -> list[str]:
    held = numbers.astype(object)
    held[missing] = "NA"
    return list(map(str, held))


def _along(dots: Array, curve: Array, order: Array) -> Array:
    """Each dot's distance along its curve from the first. Clutter has 0."""
    lengths = np.zeros(len(dots))
    members = np.flatnonzero(curve >= 0)
    members = members[np.lexsort((order[members], curve[members]))]
    walked = np.linalg.norm(np.diff(dots[members], axis=0, prepend=0), axis=1).cumsum()
    lengths[members] = walked - walked[np.searchsorted(curve[members], curve[members])]
    return lengths


def joined(count: int, scenes: Iterable[tuple[Array, Array, Array]]) -> tuple[Array, Array]:
    """`curve` and `order` of a whole table, from each scene's rows, curve and order.

    Curves are numbered on from scene to scene, so that a number means one curve in the table.
    """
    curve, order, first = np.full(count, NOT_GROUPED), np.full(count, -1), 0
    for rows, own_curve, own_order in scenes:
        own = own_curve.astype(np.int64)
        curve[rows], order[rows] = np.where(own < 0, own, own + first), own_order
        first += int(own.max(initial=-1)) + 1
    return curve, order


def _new_sheet(dots: Array) -> Sheet:
    names = list("xyz"[: dots.shape[1]])
    tables.write_table(stream := io.BytesIO(), dots)
    rows = stream.getvalue().decode().splitlines()
    return Sheet(".csv", ",", (), Row(1, names, ",".join(names)), rows, tuple(names))
