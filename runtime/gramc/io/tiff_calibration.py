"""Where each kind of TIFF keeps the length of a step along an axis.

An open file gives those lengths with their units. A `Calibration` gives tifffile's options.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any
from xml.etree import ElementTree

from gramc.io.loaded import Calibration, Steps

if TYPE_CHECKING:
    from tifffile import TiffFile, TiffPageSeries

ORIGIN = ("xorigin", "yorigin", "zorigin")
SCREENS = (72, 96)  # dots an inch that programs write when they know no better
RESOLUTION_UNITS = {2: "in", 3: "cm", 4: "mm", 5: "µm"}
SPELLINGS = {
    **dict.fromkeys(("um", "micron", "microns", "μm"), "µm"),
    **dict.fromkeys(("pixel", "pixels"), ""),
    "inch": "in",
    "sec": "s",
}
OME_STEPS = {"X": "PhysicalSizeX", "Y": "PhysicalSizeY", "Z": "PhysicalSizeZ", "T": "TimeIncrement"}


def steps(file: "TiffFile", series: "TiffPageSeries") -> Steps:
    if file.is_ome:
        return _of_ome(file, series) or _of_tags(series, None)
    if lsm := file.lsm_metadata:
        lengths = {axis: (lsm[f"VoxelSize{axis}"] * 1e6, "µm") for axis in "XYZ"}
        return {**lengths, "T": (lsm["TimeIntervall"], "s")}
    return _of_imagej(file.imagej_metadata or {}, series)


def _of_tags(series: "TiffPageSeries", unit: str | None) -> Steps:
    page = series.keyframe
    across, down = page.resolution
    if not (across and down and "XResolution" in page.tags):
        return {}
    named = RESOLUTION_UNITS.get(page.resolutionunit, "")
    if unit is None and named == "in" and round(across) in SCREENS:
        return {}
    return {"X": (1 / across, named or unit or ""), "Y": (1 / down, named or unit or "")}


def _of_imagej(described: Mapping[str, Any], series: "TiffPageSeries") -> Steps:
    def unit(key: str, default: str | None) -> Any:
        text = str(described.get(key, "")).encode("latin-1", "backslashreplace")
        spelled = text.decode("unicode_escape")  # as Java's properties are
        return SPELLINGS.get(spelled, spelled) if text else default

    found = dict(_of_tags(series, length := unit("unit", None)))
    if "Y" in found:
        found["Y"] = found["Y"][0], unit("yunit", found["Y"][1])
    if length or "spacing" in described:
        found["Z"] = abs(described.get("spacing", 1)), unit("zunit", length or "")
    if "finterval" in described:
        found["T"] = described["finterval"], unit("tunit", "s")
    return found


def _of_ome(file: "TiffFile", series: "TiffPageSeries") -> Steps:
    images = ElementTree.fromstring(file.ome_metadata or "").findall("{*}Image/{*}Pixels")
    described = images[min(file.series.index(series), len(images) - 1)].attrib if images else {}
    return {
        axis: (float(described[key]), described.get(f"{key}Unit", "s" if axis == "T" else "µm"))
        for axis, key in OME_STEPS.items()
        if key in described
    }


def for_imagej(calibration: Calibration, origin: Mapping[str, float]) -> dict[str, Any]:
    steps = {
        axis: (length, unit.replace("µ", "u").encode("unicode_escape").decode())
        for axis, (length, unit) in calibration.steps.items()
    }
    described: dict[str, Any] = {"axes": calibration.axes, **origin}
    (width, unit), (height, _) = steps["X"], steps["Y"]
    if unit:
        described["unit"] = unit
    for axis, key in (("Y", None), ("Z", "spacing"), ("T", "finterval")):
        length, own = steps.get(axis, (1, ""))
        if key and (own or length != 1):
            described[key] = length
        if own and own != ("s" if axis == "T" else unit):
            described[f"{axis.lower()}unit"] = own
    return {"resolution": (1 / width, 1 / height), "metadata": described}


def for_ome(calibration: Calibration) -> dict[str, Any]:
    described: dict[str, Any] = {"axes": calibration.axes}
    for axis, (length, unit) in calibration.steps.items():
        if unit and axis in OME_STEPS:
            described |= {OME_STEPS[axis]: length, f"{OME_STEPS[axis]}Unit": unit}
    return {"metadata": described}
