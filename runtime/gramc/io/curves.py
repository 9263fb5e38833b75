"""The curves that a visual grammar found, as further columns of the dots' own table.

In come the table, and each dot's curve and order. Out comes the new table's text, and for dots in
frames a table of their tracks.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from gramc.backend.arrays import Array
from gramc.io import relion, star
from gramc.io.coordinates import in_image_order
from gramc.io.sheets import Row, Sheet

NOT_GROUPED = -2  # the curve of a dot whose scene has no result
CLUTTER = f".clutter{star.SUFFIX}"
TRACKS = ".tracks.csv"
ON_AXIS = ("along", "tangent")  # what the result of thick curves says of each dot


def tables_of_curves(
    sheet: Sheet | None,
    dots: Array,
    curve: Array,
    order: Array,
    kind: Array | None = None,
    frames: Array | None = None,
    along: Array | None = None,
    tangent: Array | None = None,
    on_image: bool = False,
) -> dict[str, str]:
    """By the end of its name, each file's text. Dots that came from no table get a new one."""
    sheet = sheet or _new_sheet(dots, frames, on_image)
    tracks = {} if frames is None else {TRACKS: _tracks(sheet, dots, curve, frames)}
    if isinstance(sheet, star.StarLoop):
        if along is None or tangent is None:
            along, tangent = _along(dots, curve, order)
        return _tubes(sheet, curve, along, tangent) | tracks
    found = {"curve": curve, "order": order} | ({} if kind is None else {"kind": kind})
    columns = {name: _texts(numbers, curve == NOT_GROUPED) for name, numbers in found.items()}
    return {sheet.suffix: sheet.with_columns(columns)} | tracks


def _tubes(sheet: star.StarLoop, curve: Array, along: Array, tangent: Array) -> dict[str, str]:
    # RELION would take the picks that are on no tube for one more tube.
    members, others = np.flatnonzero(curve >= 0), np.flatnonzero(curve < 0)
    tubes, curve = sheet.only(members.tolist()), curve[members]
    firsts = np.full(curve.max(initial=0) + 1, np.inf)
    np.minimum.at(firsts, curve, along[members])
    lengths = along[members] - firsts[curve]
    columns = relion.helical_columns(tubes, tubes.pixel_sizes, curve, lengths, tangent[members])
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
    steps = np.diff(dots[ranked], axis=0, prepend=dots[ranked[:1]])
    steps[np.diff(curve[ranked], prepend=-1) != 0] = 0
    walked = np.linalg.norm(steps, axis=1).cumsum()
    lengths, tangents = np.zeros(len(dots)), np.zeros(dots.shape)
    lengths[ranked] = walked - walked[np.searchsorted(curve[ranked], curve[ranked])]
    tangents[ranked] = steps + np.roll(steps, -1, axis=0)
    return lengths, tangents


def joined(count: int, scenes: Iterable[Sequence[Array]], width: int = 2) -> list[Array]:
    """`curve` and the further arrays of a whole table, from each scene's rows and its own.

    Curves are numbered on from scene to scene, so that a number means one curve in the table.
    """
    whole, first = np.full((width, count), -1), 0
    whole[0] = NOT_GROUPED
    for rows, curve, *others in scenes:
        own = curve.astype(np.int64)
        whole[:, rows] = np.where(own < 0, own, own + first), *others
        first += int(own.max(initial=-1)) + 1
    return list(whole)


def placed(count: int, scenes: Sequence[tuple[Array, Array]]) -> Array:
    """One of `ON_AXIS` for a whole table, from each scene's rows and its own."""
    whole = np.zeros((count, *scenes[0][1].shape[1:]))
    for rows, own in scenes:
        whole[rows] = own
    return whole


def _lines(columns: Iterable[Array]) -> list[str]:
    return list(map(",".join, zip(*(map(str, each.tolist()) for each in columns), strict=True)))


def _new_sheet(dots: Array, frames: Array | None, on_image: bool) -> Sheet:
    """An image's rows are y, and its columns x."""
    names = "zyx"[-dots.shape[1] :] if on_image else "xyz"
    columns = dict(zip(names, dots.T, strict=False))
    picked = tuple(columns)
    columns |= {} if frames is None else {"frame": frames}
    header = Row(1, list(columns), ",".join(columns))
    return Sheet(".csv", ",", (), header, _lines(columns.values()), picked)


def _tracks(sheet: Sheet, dots: Array, curve: Array, frames: Array) -> str:
    """Under trackpy's names, and in the order of napari's Tracks layer. Clutter is left out."""
    rows = np.lexsort((frames, curve))[np.count_nonzero(curve < 0) :]
    names = ["particle", "frame", *"zyx"[-dots.shape[1] :]]
    axes = in_image_order(sheet.picked[: dots.shape[1]]) or range(dots.shape[1])[::-1]
    columns = curve[rows], frames[rows], *(dots[rows, axis] for axis in axes)
    return "\n".join([",".join(names), *_lines(columns), ""])
