"""Reads and writes Zarr and OME-Zarr, which are folders.

A `Request` gives the array, at full resolution and with its calibration. An array that was written
chunk by chunk is given its calibration, and then its name.
"""

import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from gramc.io import lazy
from gramc.io.loaded import Calibration, Loaded, Request

SUFFIX = ".zarr"
MARKS = ("zarr.json", ".zarray", ".zgroup")  # one of which each array or group has
FIXED_AXES = "tczyx"  # of OME-Zarr before 0.3
LETTERS = {"time": "T", "channel": "C"}
TYPES = {"T": "time", "C": "channel", "X": "space", "Y": "space", "Z": "space"}
PREFIXES = {"": "", "pico": "p", "nano": "n", "micro": "µ", "milli": "m", "centi": "c", "kilo": "k"}
UNITS = {
    **{f"{word}meter": f"{letter}m" for word, letter in PREFIXES.items()},
    **{f"{word}second": f"{letter}s" for word, letter in PREFIXES.items()},
    **{"angstrom": "Å", "inch": "in", "minute": "min", "hour": "h"},
}


def is_zarr(path: Path) -> bool:
    return any((path / mark).is_file() for mark in MARKS)


def read_zarr(request: Request) -> Loaded:
    """`geometry` is None for a plain array, and for OME-Zarr has each axis's origin, by letter."""
    zarr = request.library("zarr")
    node, origin = zarr.open(request.path.absolute(), mode="r"), None
    if not isinstance(node, zarr.Array):
        node = _image_in(node, request)
    if isinstance(node, zarr.Array):
        calibration = _of_attributes(node.attrs, node.ndim)
    else:
        pyramid = _ome(node)["multiscales"][0]
        node = node[pyramid["datasets"][0]["path"]]
        calibration, origin = _of_pyramid(pyramid, request)
    if len(calibration.axes) != node.ndim:
        raise request.fault(f"it describes the axes {calibration.axes}, but has shape {node.shape}")
    # Picks come later, so a large stack is never read whole for one of its planes.
    deferred = request.lazy or request.picks
    array = lazy.deferred(request, node.__getitem__, node) if deferred else node[...]
    return Loaded(array, "zarr", origin, calibration=calibration)


def _ome(group: Any) -> Mapping[str, Any]:
    found: Mapping[str, Any] = group.attrs.get("ome", group.attrs)
    return found


def _image_in(group: Any, request: Request) -> Any:
    """An array, or a group that holds one image at several resolutions."""
    if "multiscales" in _ome(group):
        return group
    members = sorted(set(group) - {"OME"})
    if (number := request.picks.get("I")) is not None and str(number) in members:
        members = [str(number)]
    if len(members) != 1:
        hint = f"Give one, as in `{request.path / members[0]}`." if members else ""
        raise request.fault(f"this group holds {', '.join(members[:8]) or 'no array'}. {hint}")
    member = group[members[0]]
    return member if hasattr(member, "shape") else _image_in(member, request)


def _of_attributes(attributes: Mapping[str, Any], rank: int) -> Calibration:
    if not (saved := attributes.get("calibration")):
        return Calibration.of("Q" * rank)
    return Calibration(tuple(saved["spacing"]), tuple(saved["units"]), saved["axes"])


def _of_pyramid(pyramid: Any, request: Request) -> tuple[Calibration, dict[str, float]]:
    axes = [{"name": a} if isinstance(a, str) else a for a in pyramid.get("axes", FIXED_AXES)]
    letters = (LETTERS.get(each.get("type", "")) or each["name"].upper() for each in axes)
    named = "".join(letter if letter in TYPES else "Q" for letter in letters)
    spacing, origin = [1.0] * len(axes), [0.0] * len(axes)
    for owner in (pyramid["datasets"][0], pyramid):
        for change in owner.get("coordinateTransformations", ()):
            if "scale" in change:
                spacing = [step * by for step, by in zip(spacing, change["scale"], strict=True)]
                origin = [at * by for at, by in zip(origin, change["scale"], strict=True)]
            elif "translation" in change:
                origin = [at + by for at, by in zip(origin, change["translation"], strict=True)]
            elif change["type"] != "identity":
                raise request.fault(f"its coordinate transformation {change} is not supported")
    units = tuple(UNITS.get(unit := each.get("unit") or "", unit) for each in axes)
    return Calibration(tuple(spacing), units, named), dict(zip(named, origin, strict=True))


def opened_to_write(path: Path, shape: Sequence[int], chunks: Sequence[int], dtype: Any) -> Any:
    """The array that is there, or else a new one of zeros."""
    import zarr

    return zarr.open_array(path, mode="a", shape=tuple(shape), chunks=tuple(chunks), dtype=dtype)


def publish(
    made: Path, path: Path, described: Mapping[str, Any], source: Loaded | None, rank: int
) -> None:
    """Moves an array to its name, as OME-Zarr if its source was. Its first `rank` axes are the
    source's, and `described` goes in its attributes."""
    import zarr

    array = zarr.open_array(made, mode="r+")
    for partial in made.rglob("*.partial"):  # which zarr leaves where it is killed
        partial.unlink()
    calibration = source.calibration if source else None
    if calibration := calibration and calibration.of_axes(range(rank)):
        more = array.ndim - rank
        spacing, units = [*calibration.spacing, *[1.0] * more], [*calibration.units, *[""] * more]
        described = {
            **described,
            "calibration": {
                "spacing": spacing,
                "units": units,
                "axes": calibration.axes + "C" * more,
            },
        }
    array.update_attributes(dict(described))
    # OME-Zarr puts channels first, so probabilities, which have them last, stay a plain array.
    if source and source.format == "zarr" and source.geometry and calibration and not more:
        group = made.with_suffix(".group")
        zarr.create_group(group, attributes=_as_pyramid(calibration, source.geometry))
        # OME-Zarr wants the array to name its axes as the group does, and zarr cannot rename them.
        metadata = json.loads((made / MARKS[0]).read_bytes())
        metadata["dimension_names"] = list(calibration.axes.lower())
        (made / MARKS[0]).write_text(json.dumps(metadata))
        made = made.rename(group / "0").parent
    remove(path)
    made.rename(path)


def _as_pyramid(calibration: Calibration, origin: Mapping[str, float]) -> dict[str, Any]:
    words = {letters: word for word, letters in UNITS.items()}
    axes = [
        {"name": axis.lower()}
        | ({"type": TYPES[axis]} if axis in TYPES else {})
        | ({"unit": words.get(unit, unit)} if unit else {})
        for axis, unit in zip(calibration.axes, calibration.units, strict=True)
    ]
    changes = [
        {"type": "scale", "scale": list(calibration.spacing)},
        {"type": "translation", "translation": [origin.get(a, 0.0) for a in calibration.axes]},
    ]
    pyramid = {"axes": axes, "datasets": [{"path": "0", "coordinateTransformations": changes}]}
    return {"ome": {"version": "0.5", "multiscales": [pyramid]}}


def remove(path: Path) -> None:
    """A link goes, and what it leads to stays."""
    if path.is_symlink():
        path.unlink()
    elif is_zarr(path):
        shutil.rmtree(path)
