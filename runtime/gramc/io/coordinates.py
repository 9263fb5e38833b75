"""Which columns of a table hold dots' coordinates and frames, as the usual programs name them.

In come a header's names. Out come the coordinates' columns, or none.
"""

import re
from collections.abc import Sequence

# What stands round the letter of an axis, in the order of preference.
AROUND_THE_AXIS = (
    ("", ""),  # also ImageJ, trackpy, Picasso; with a unit, ThunderSTORM and SMAP
    ("position", ""),  # TrackMate, Imaris, ZEN
    ("pos", ""),
    ("", "position"),
    ("", "pos"),
    ("centroid", ""),  # QuPath
    ("", "centroid"),
    ("locationcenter", ""),  # CellProfiler
    ("areashapecenter", ""),
    ("center", ""),
    ("centre", ""),
    ("", "m"),  # ImageJ's centre of mass
)
NUMBERED = ("axis", "centroid")  # napari, scikit-image
PAIRS = (("row", "col"), ("row", "column"), ("lon", "lat"), ("longitude", "latitude"))
FRAMES = ("frame", "framenumber", "frameix")
NO_COORDINATE = re.compile(
    r"|.*(index|id|number|label|frame|time|slice|area|size|intensity|mean|score|track|particle)"
    r"|t|n|no|curve|order|unnamed\d+"
)
UNIT = re.compile(r"[\s_]*[(\[](.*)[)\]]$|[\s_]+(px|pixels?|[nuµμmc]?m)$|(?<=^[xyz])(nm|pix)$")


def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", UNIT.sub("", name.lower()))


def unit_of(name: str) -> str:
    return "".join(filter(None, found.groups())) if (found := UNIT.search(name.lower())) else ""


def coordinate_columns(names: Sequence[str]) -> tuple[str, ...]:
    by_bare = {_bare(name): name for name in reversed(names)}
    lettered = ([f"{before}{axis}{after}" for axis in "xyz"] for before, after in AROUND_THE_AXIS)
    numbered = ([f"{stem}{k}" for k in range(len(names) + 2)] for stem in NUMBERED)
    for wanted in (*lettered, *numbered, *PAIRS):
        if wanted[0] in by_bare and wanted[1] in by_bare:
            return tuple(by_bare[name] for name in wanted if name in by_bare)
    return ()


def in_image_order(names: Sequence[str]) -> list[int]:
    """The places of z, y and x among these coordinates; none if their names do not tell."""
    if all(_bare(name).startswith(NUMBERED) and name[-1].isdigit() for name in names):
        return sorted(range(len(names)), key=lambda at: _bare(names[at]))
    if len(known := coordinate_columns(names)) < len(names):
        return []
    return [
        names.index(name) for name in (known if known and _bare(known[0]) == "row" else known[::-1])
    ]


def may_be_coordinates(names: Sequence[str]) -> bool:
    """Two columns leave no choice, unless a name says that one is something else."""
    return len(names) == 2 and not any(NO_COORDINATE.fullmatch(_bare(name)) for name in names)


def frame_column(names: Sequence[str]) -> str | None:
    return next((name for name in names if _bare(name) in FRAMES), None)
