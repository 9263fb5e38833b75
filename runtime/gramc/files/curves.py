"""The curves that a visual grammar found, as further columns of the dots' own table."""

from collections.abc import Iterable

import numpy as np

from gramc.files import sheets, star
from gramc.files.loaded import Array
from gramc.files.sheets import Row, Sheet

NOT_GROUPED = -2  # the curve of a dot whose scene has no result


def suffix_of(sheet: Sheet | None) -> str:
    return sheet.suffix if sheet else ".csv"


def table_of_curves(sheet: Sheet | None, dots: Array, curve: Array, order: Array) -> str:
    """Dots that came from no table get a new one."""
    sheet = sheet or _new_sheet(dots)
    if sheet.suffix != star.SUFFIX:
        missing = curve == NOT_GROUPED
        columns = {"curve": curve, "order": order}
        texts = {name: np.where(missing, "NA", each.astype(str)) for name, each in columns.items()}
        return sheets.with_columns(sheet, {name: text.tolist() for name, text in texts.items()})
    # RELION counts tubes from 1, and names a length by its unit.
    unit = "Angst" if sheet.picked[0].casefold().endswith("angst") else ""
    return star.with_columns(
        sheet,
        {
            "rlnHelicalTubeID": [str(number + 1) for number in curve.tolist()],
            f"rlnHelicalTrackLength{unit}": [f"{d:.6f}" for d in along(dots, curve, order)],
        },
    )


def along(dots: Array, curve: Array, order: Array) -> Array:
    """Each dot's distance along its curve from the first. Clutter has 0."""
    lengths = np.zeros(len(dots))
    members = np.flatnonzero(curve >= 0)
    members = members[np.lexsort((order[members], curve[members]))]
    for track in np.split(members, np.flatnonzero(np.diff(curve[members])) + 1):
        lengths[track[1:]] = np.linalg.norm(np.diff(dots[track], axis=0), axis=1).cumsum()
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
    cells = [names, *dots.astype(str).tolist()]
    header, *rows = (Row(line, row, ",".join(row)) for line, row in enumerate(cells, 1))
    return Sheet(".csv", ",", (), header, rows, tuple(names))
