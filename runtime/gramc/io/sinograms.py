"""Projection data in Interfile, as STIR lays them out for PET and for SPECT.

In comes a header. Out come the order of its values, and the line that each bin stands for.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gramc.backend.arrays import Array
from gramc.io.interfile_header import InterfileHeader, plain

# A sinogram's axes, in the order in which `radon` and `tof_radon` give them.
AXES = ("axialcoordinate", "view", "tangentialcoordinate")
TIMING = "timingpositions"
MM_A_PICOSECOND = 0.299792458 / 2  # the point moves half as far as the light
TOF_BIN = ("Size of unmashed TOF time bins (ps)", "Size of timing bin (ps)")
TOF_RESOLUTION = ("TOF timing resolution (ps)", "timing resolution (ps)")
SCANNER_SHAPE = "Scanner geometry (BlocksOnCylindrical/Cylindrical/Generic)"
ONE_SET_OF_VIEWS = ("number of detector heads", "number of energy windows")


@dataclass(frozen=True)
class SinogramGeometry:
    """In `radon`'s terms. Lengths are in millimetres, or None where the header lacks them."""

    angles: Array  # [view]
    offsets: Array  # [bin], in widths of the central bin
    bin_width: float | None
    heights: Array | None  # [plane], along the axis, from the first ring
    rises: Array | None  # [plane], from one end of a line to the other
    radius: float | None
    tof_width: float | None
    tof_fwhm: float | None
    slice_spacing: float | None  # of the image that STIR would make
    patient: tuple[str, str]
    timings: int = 1  # time-of-flight bins
    unusable: str = ""  # why these are not the lines' true places

    @property
    def lines(self) -> int:
        planes = 1 if self.heights is None else len(self.heights)
        return planes * len(self.angles) * len(self.offsets)

    def ends(self) -> tuple[Array, Array]:
        """Each line's start and end as `rays` takes them: [line, zyx], about the middle."""
        assert self.heights is not None
        assert self.rises is not None
        offsets = self.offsets * (self.bin_width or 1)
        reach = np.sqrt((self.radius or 2 * np.abs(offsets).max()) ** 2 - offsets**2)
        cos, sin = np.cos(self.angles)[:, None], -np.sin(self.angles)[:, None]
        heights = self.heights - (self.heights.min() + self.heights.max()) / 2
        found = np.empty((2, len(heights), len(cos), len(offsets), 3), np.float32)
        for points, way in zip(found, (-1, 1), strict=True):
            points[..., 0] = (heights - way * self.rises / 2)[:, None, None]
            points[..., 1] = offsets * sin - way * reach * cos
            points[..., 2] = offsets * cos + way * reach * sin
        return found[0].reshape(-1, 3), found[1].reshape(-1, 3)

    def of_plane(self, plane: int) -> Self:
        if self.heights is None or self.rises is None:
            return self
        return replace(self, heights=self.heights[[plane]], rises=self.rises[[plane]])


@dataclass(frozen=True)
class SinogramLayout:
    header: InterfileHeader
    blocks: list[list[int]]  # the shape of each segment, as stored
    order: list[int]  # which of a block's axes are plane, view and bin
    timings: list[int] | None  # for each time of flight in turn, its place in the file
    is_spect: bool = False

    @property
    def size(self) -> int:
        return sum(map(math.prod, self.blocks)) * len(self.timings or [0])

    def sinogram(self, values: Array) -> Array:
        """The planes of all segments follow one another, in the file's order."""
        ends = np.cumsum([math.prod(shape) for shape in self.blocks])
        stored = np.split(values.reshape(-1, ends[-1]), ends[:-1], axis=1)
        planes = np.concatenate(
            [
                block.reshape(-1, *shape).transpose(*(k + 1 for k in self.order), 0)
                for block, shape in zip(stored, self.blocks, strict=True)
            ]
        )
        return planes[..., self.timings or 0]

    def geometry(self) -> SinogramGeometry:
        header = self.header
        planes = [shape[self.order[0]] for shape in self.blocks]
        views, bins = (self.blocks[0][k] for k in self.order[1:])
        found = (_spect if self.is_spect else _pet)(header, planes, views, bins)
        # STIR's y runs down the rows and `radon`'s up, so the same views turn the other way.
        return replace(found, angles=-found.angles, timings=len(self.timings or [0]))


def layout_of(
    header: InterfileHeader, sizes: list[list[int]], labels: list[str]
) -> SinogramLayout | None:
    """None for an image. `sizes` and `labels` are by axis, the slowest first."""
    if "segment" in labels:
        return _segments(header, sizes, labels)
    is_image = plain(header.text("process status", "")) == "reconstructed"
    if len(sizes) != 2 or is_image or not header.given("number of projections"):
        return None
    header.require(dict.fromkeys(ONE_SET_OF_VIEWS, ("1",)))
    shape = [header.count("number of projections"), sizes[0][0], sizes[1][0]]
    return SinogramLayout(header, [shape], [1, 0, 2], None, is_spect=True)


def _segments(header: InterfileHeader, sizes: list[list[int]], labels: list[str]) -> SinogramLayout:
    at, fault = labels.index("segment"), header.request.fault
    segments = sizes[at][0]
    if sorted(labels[at + 1 :]) != sorted(AXES) or labels[:at] not in ([], [TIMING]):
        raise fault(f"a sinogram on the axes {', '.join(labels)} is not supported")
    if any(len(size) not in (1, segments) for size in sizes):
        raise fault(f"a `matrix size` must list one size for each of {segments} segments")
    blocks = [[size[k % len(size)] for size in sizes[at + 1 :]] for k in range(segments)]
    timings = list(range(sizes[0][0])) if at else None
    if timings and header.given("TOF bin order"):
        listed = header.numbers("TOF bin order")
        if sorted(listed) != [k - len(timings) // 2 for k in timings]:
            raise fault(f"`TOF bin order` must list each of {len(timings)} bins about 0, once")
        timings = np.argsort(listed).tolist()
    return SinogramLayout(header, blocks, [labels[-3:].index(axis) for axis in AXES], timings)


def pixel_size(header: InterfileHeader, axis: int) -> float | None:
    keys = f"scaling factor (mm/pixel) [{axis}]", f"scale factor (mm/pixel) [{axis}]"
    return _length(header, 1, *keys)


def _length(header: InterfileHeader, scale: float, *keys: str) -> float | None:
    """The first of these that is above 0. STIR writes 0 or -1 for what it does not know."""
    return next((scale * n for n in (header.number(key, 0) for key in keys) if n > 0), None)


def _pet(header: InterfileHeader, planes: list[int], views: int, bins: int) -> SinogramGeometry:
    detectors = _length(header, 1, "Number of detectors per ring") or 2 * views
    # A view that joins several lies at their mean.
    mashed = (
        (detectors / 2 / views - 1) / 2 * 2 * np.pi / detectors * (detectors % (2 * views) == 0)
    )
    first = np.radians(header.number("View offset (degrees)", 0)) + mashed
    radius = _length(header, 5, "Inner ring diameter (cm)")
    radius = radius and radius + 10 * header.number("Average depth of interaction (cm)", 0)
    offsets: Array = np.arange(bins, dtype=float) - bins // 2
    width = _length(header, 10, "effective central bin size (cm)", "Default bin size (cm)")
    unusable = ""
    if "arccorrect" not in plain(header.text("applied corrections", "arc correction")):
        turn = np.pi / detectors  # bins are evenly spaced round the ring
        offsets, width = np.sin(offsets * turn) / np.sin(turn), radius and radius * np.sin(turn)
        if not header.given("Number of detectors per ring"):
            unusable = "it is not arc-corrected, and gives no `Number of detectors per ring`"
    if plain(header.text(SCANNER_SHAPE, "cylindrical")) != "cylindrical":
        unusable = f"its `Scanner geometry` is {header.text(SCANNER_SHAPE)}, not a cylinder"
    heights, rises, spacing = _planes(header, planes)
    tof_width = _length(header, MM_A_PICOSECOND * header.number("TOF mashing factor", 1), *TOF_BIN)
    return SinogramGeometry(
        first + np.pi * np.arange(views) / views,
        offsets,
        width,
        heights,
        rises,
        radius,
        tof_width,
        _length(header, MM_A_PICOSECOND, *TOF_RESOLUTION),
        spacing,
        header.patient,
        unusable=unusable,
    )


def _planes(
    header: InterfileHeader, planes: list[int]
) -> tuple[Array | None, Array | None, float | None]:
    """Each plane's height and rise, and the distance between the image's slices."""
    pitch = _length(header, 10, "Distance between rings (cm)")
    keys = [f"{end} ring difference per segment" for end in ("minimum", "maximum")]
    if not (pitch and all(map(header.given, [*keys, "Number of rings"]))):
        return None, None, None
    least, most = map(header.numbers, keys)
    if not len(least) == len(most) == len(planes):
        raise header.request.fault(f"`{keys[0]}` and its maximum must list {len(planes)} segments")
    middle = (header.count("Number of rings") - 1) * pitch / 2
    heights = [
        middle + (np.arange(count) - (count - 1) / 2) * pitch / (1 if low == high else 2)
        for count, low, high in zip(planes, least, most, strict=True)
    ]
    rises = np.repeat(np.add(least, most) / 2 * pitch, planes)
    return np.concatenate(heights), rises, pitch / 2


def _spect(header: InterfileHeader, planes: list[int], views: int, bins: int) -> SinogramGeometry:
    way = header.choice("direction of rotation", {"cw": -1, "ccw": 1}, "cw")
    degrees = way * header.number("extent of rotation", 360) * np.arange(views) / views
    spacing = pixel_size(header, 2)
    return SinogramGeometry(
        np.radians(180 - header.number("start angle", 0) - degrees),  # as STIR's SPECT projector
        np.arange(bins) - (bins - 1) / 2,
        pixel_size(header, 1),
        np.arange(planes[0]) * spacing if spacing else None,
        np.zeros(planes[0]),
        None,
        None,
        None,
        spacing,
        header.patient,
    )
