"""Interfile images and projections: a header, beside a file of raw values.

In comes a `Request` for the header. Out comes the array, with an image's place or a sinogram's
geometry. An image and its place give a header's text.
"""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gramc.backend.arrays import Array
from gramc.io import sinograms
from gramc.io.interfile_header import InterfileHeader, plain
from gramc.io.loaded import Calibration, Loaded, Request

SUFFIXES = (".hv", ".hs", ".h33")
KINDS = {
    "float": "f",
    "shortfloat": "f",
    "longfloat": "f",
    "signedinteger": "i",
    "unsignedinteger": "u",
}
BYTE_ORDERS = {"littleendian": "<", "bigendian": ">"}
BLOCK = 2048  # bytes, in `data starting block`
# Any other value of these changes what the bytes or the axes mean.
ONLY = {
    "data compression": ("none",),
    "data encode": ("none",),
    "%compression": ("off",),
    "number of image data types": ("1",),
    "slice orientation": ("transverse", "unknown"),
    "type of data": ("pet", "tomographic", "static", "dynamic", "other"),
}
SLOPES = ("quantification units", "NUD/rescale slope", "data rescale slope")
INTERCEPTS = ("NUD/rescale intercept", "data rescale offset")
# What STIR reverses of z, y and x to reach the patient's left, back and head.
POSITIONS = {
    ("headin", "supine"): (-1, 1, 1),
    ("headin", "prone"): (-1, -1, -1),
    ("feetin", "supine"): (1, 1, -1),
    ("feetin", "prone"): (1, -1, 1),
}


@dataclass(frozen=True)
class Placement:
    """Where a volume lies in the scanner. All is along z, y and x, in millimetres."""

    spacing: tuple[float, ...]
    first: tuple[float, ...]  # the middle of the first voxel
    patient: tuple[str, str]  # `patient orientation` and `patient rotation`

    @staticmethod
    def centred(
        header: InterfileHeader, shape: tuple[int, ...], spacing: tuple[float, ...]
    ) -> "Placement":
        """STIR's own, unless the header says otherwise: z from 0, and y and x about the axis."""
        usual = (0, *(-(shape[k] // 2) * spacing[k] for k in (1, 2)))
        first = [header.number(f"first pixel offset (mm) [{3 - k}]", usual[k]) for k in range(3)]
        return Placement(spacing, tuple(first), header.patient)

    @property
    def affine(self) -> Array:
        """From [z, y, x] to the patient's right, front and head, as NIfTI has it."""
        way = (plain(self.patient[0]), plain(self.patient[1]))
        signs = np.multiply(POSITIONS.get(way, POSITIONS["headin", "supine"]), (1, -1, -1))
        rows = np.column_stack([np.diag(self.spacing), self.first]) * signs[:, None]
        return np.vstack([rows[::-1], (0, 0, 0, 1)])


def read_interfile(request: Request) -> Loaded:
    """An image as [z, y, x], or a sinogram as [plane, view, bin]. A part picks one plane."""
    header = InterfileHeader(request)
    header.require(ONLY)
    data_file = request.path.parent / header.text("name of data file")
    if not data_file.is_file():
        raise request.fault(f"its data file, {data_file}, is missing")
    slowest_first = range(header.count("number of dimensions", 2), 0, -1)
    sizes = [header.counts(f"matrix size [{k}]") for k in slowest_first]
    labels = [plain(header.text(f"matrix axis label [{k}]", "")) for k in slowest_first]
    geometry: Placement | sinograms.SinogramGeometry
    steps = {"T": _frame_duration(header)}
    if layout := sinograms.layout_of(header, sizes, labels):
        array = np.stack([layout.sinogram(f) for f in _frames(header, data_file, layout.size)])
        geometry, axes = layout.geometry(), "TZQQQ"[: array.ndim]
    else:
        array, geometry = _image(header, data_file, [size[0] for size in sizes], labels)
        axes = "TZYX"
        steps |= {axis: (step, "mm") for axis, step in zip("ZYX", geometry.spacing, strict=True)}
    if request.part is not None:
        if not request.part.isdecimal() or int(request.part) >= array.shape[1]:
            raise request.fault(f"`:{request.part}` is not a plane from 0 to {array.shape[1] - 1}")
        array, axes = array[:, int(request.part)], axes.replace("Z", "")
        geometry = _one_plane(geometry, int(request.part))
    elif layout and request.axis_names[:1] == ("view",):
        array, axes = array.swapaxes(1, 2), "TQZQQ"[: array.ndim]
    if len(array) == 1:
        array, axes = array[0], axes[1:]
    calibration = Calibration.of(axes, steps)
    return Loaded(array, "interfile", geometry, beside=(data_file,), calibration=calibration)


def _one_plane(
    geometry: Placement | sinograms.SinogramGeometry, plane: int
) -> Placement | sinograms.SinogramGeometry:
    if not isinstance(geometry, Placement):
        return geometry.of_plane(plane)
    height = geometry.first[0] + plane * geometry.spacing[0]
    return Placement(geometry.spacing, (height, *geometry.first[1:]), geometry.patient)


def _image(
    header: InterfileHeader, data_file: Path, shape: list[int], labels: list[str]
) -> tuple[Array, Placement]:
    """[frame, z, y, x]."""
    if len(shape) == 2:  # version 3.3 counts its planes apart
        planes = header.given("total number of images", "number of slices") or "number of slices"
        shape, labels = [header.count(planes, 1), *shape], ["z", *labels]
        if header.count("number of slices", shape[0]) != shape[0]:
            raise header.request.fault("`total number of images` is not the `number of slices`")
    named = [label or usual for label, usual in zip(labels, "zyx", strict=False)]
    if len(shape) != 3 or sorted(named) != list("xyz"):
        raise header.request.fault(
            f"`matrix axis label` names {', '.join(label or '?' for label in labels)}. "
            "An image has x, y and z, and a sinogram has STIR's axes."
        )
    order = [named.index(axis) for axis in "zyx"]
    array = _frames(header, data_file, math.prod(shape)).reshape(-1, *shape)
    array = array.transpose(0, *(k + 1 for k in order))
    width = sinograms.pixel_size(header, 1) or 1
    apart = ("centre-centre slice separation (pixels)", "slice thickness (pixels)")
    depth = width * header.number(key) if (key := header.given(*apart)) else 1
    stored = [sinograms.pixel_size(header, 3) or depth, sinograms.pixel_size(header, 2) or 1, width]
    return array, Placement.centred(header, array.shape[1:], tuple(stored[k] for k in order))


def _frame_duration(header: InterfileHeader) -> tuple[float, str]:
    """The time from frame to frame, where it is always the same."""
    count = header.count("number of time frames", 1)
    starts = [header.number(f"image relative start time (sec) [{k + 1}]", 0) for k in range(count)]
    gaps = set(np.diff(starts).tolist())
    return (gaps.pop(), "s") if len(gaps) == 1 else (1, "")


def _frames(header: InterfileHeader, data_file: Path, size: int) -> Array:
    """[frame, value], with each frame's scale applied."""
    order = header.choice("imagedata byte order", BYTE_ORDERS, "bigendian")
    width = header.count("number of bytes per pixel")
    kind = np.dtype(f"{order}{header.choice('number format', KINDS, 'unsigned integer')}{width}")
    count = header.count("number of time frames", 1)
    offset = BLOCK * header.count("data starting block", 0, least=0)
    offset, frames = header.count("data offset in bytes", offset, least=0), []
    slope, intercept = _first_number(header, SLOPES, 1), _first_number(header, INTERCEPTS, 0)
    for frame in range(1, count + 1):
        offset = header.count(f"data offset in bytes [{frame}]", offset, least=0)
        end, held = offset + size * width, data_file.stat().st_size
        if end > held or (frame == count and end < held):
            raise header.request.fault(
                f"the header describes {end:,} bytes, and {data_file.name} holds {held:,}"
            )
        values = np.fromfile(data_file, kind, size, offset=offset)
        scales = header.numbers(f"image scaling factor [{frame}]", 1)  # one, or one a plane
        scales = [slope] if set(scales) == {1} else scales  # where both are given, they agree
        if set(scales) != {1} or intercept:
            values = values.reshape(len(scales), -1) * np.array(scales)[:, None] + intercept
        frames.append(values.ravel())
        offset = end
    return np.stack(frames)


def _first_number(header: InterfileHeader, keys: tuple[str, ...], default: float) -> float:
    """The first that differs from the default. `quantification units` may be words instead."""
    numeric = (key for key in keys if header.text(key, "").lstrip("+-.")[:1].isdigit())
    return next((n for n in map(header.number, numeric) if n != default), default)


def header_text(data_file: str, shape: tuple[int, ...], place: Placement) -> str:
    """Of a volume of little-endian 32-bit floats, as STIR reads it."""
    keys: dict[str, object] = {
        "!INTERFILE": "",
        "!imaging modality": "PT",
        "name of data file": data_file,
        "!type of data": "PET",
        "patient orientation": place.patient[0],
        "patient rotation": place.patient[1],
        "imagedata byte order": "LITTLEENDIAN",
        "!PET data type": "Image",
        "!number format": "float",
        "!number of bytes per pixel": 4,
        "number of dimensions": 3,
    }
    for k, axis in enumerate("xyz", 1):
        keys[f"matrix axis label [{k}]"] = axis
        keys[f"!matrix size [{k}]"] = shape[-k]
        keys[f"scaling factor (mm/pixel) [{k}]"] = f"{place.spacing[-k]:.8g}"
        keys[f"first pixel offset (mm) [{k}]"] = f"{place.first[-k]:.8g}"
    keys |= {"number of time frames": 1, "!END OF INTERFILE": ""}
    return "".join(f"{key} := {value}\n" for key, value in keys.items())
