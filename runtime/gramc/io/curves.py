"""The curves that a visual grammar found, as further columns of the dots' own table.

In come the table, and each dot's curve and order. Out comes the new table's text.
"""

import io
from collections.abc import Iterable

import numpy as np

from gramc.backend.arrays import Array
from gramc.io import relion, star, tables
from gramc.io.sheets import Row, Sheet

NOT_GROUPED = -2  # the curve of a dot whose scene has no result
CLUTTER = f".clutter{star.SUFFIX}"


def tables_of_curves(
    sheet: Sheet | None, dots: Array, curve: Array, order: Array
) -> dict[str, str]:
    """By the end of its name, each file's text. Dots that came from no table get a new one."""
    sheet = sheet or _new_sheet(dots)
    if not isinstance(sheet, star.StarLoop):
        missing = curve == NOT_GROUPED
        columns = {"curve": _texts(curve, missing), "order": _texts(order, missing)}
        return {sheet.suffix: sheet.with_columns(columns)}
    # RELION would take the picks that are on no tube for one more tube.
    members, others = np.flatnonzero(curve >= 0), np.flatnonzero(curve < 0)
    tubes, along = (
        sheet.only(members.tolist()),
        _along(dots[members], curve[members], order[members]),
    )
    columns = relion.helical_columns(tubes, tubes.pixel_sizes, curve[members], *along)
    stale = {relion.LENGTH, f"{relion.LENGTH}Angst"} - set(columns)
    texts = {star.SUFFIX: tubes.without(stale).with_columns(columns)}
    if len(others):
        texts[CLUTTER] = sheet.only(others.tolist()).with_columns({})
    return texts


def _texts(numbers: Array, missing: Array) -> list[str]:
    held = numbers.astype(object)
    held[missing] = "NA"
    return list(map(str, held))


def _along(dots: Array, curve: Array, order: Array) -> tuple[Array, Array]:
    """Each dot's distance along its curve from the first, and the curve's direction there."""
    ranked = np.lexsort((order, curve))
    steps = np.diff(dots[ranked], axis=0, prepend=0)
    steps[np.diff(curve[ranked], prepend=-1) != 0] = 0
    walked = np.linalg.norm(steps, axis=1).cumsum()
    lengths, tangents = np.zeros(len(dots)), np.zeros(dots.shape)
    lengths[ranked] = walked - walked[np.searchsorted(curve[ranked], curve[ranked])]
    tangents[ranked] = steps + np.roll(steps, -1, axis=0)
    return lengths, tangents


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
