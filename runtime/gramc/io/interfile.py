"""Interfile images and sinograms: a header of `key := value` lines, beside a file of raw values.

In comes a `Request` for the header. Out comes the array, with an image's voxel sizes.
"""

import math
import re
from pathlib import Path

import numpy as np

from gramc.backend.arrays import Array
from gramc.io.loaded import Loaded, Request, read_text

SUFFIXES = (".hv", ".hs", ".h33")
KINDS = {
    "float": "f",
    "shortfloat": "f",
    "longfloat": "f",
    "signedinteger": "i",
    "unsignedinteger": "u",
}
BYTE_ORDERS = {"littleendian": "<", "bigendian": ">"}
# A sinogram's axes, in the order in which `radon` and `tof_radon` give them.
SINOGRAM_AXES = ("axialcoordinate", "view", "tangentialcoordinate", "timingpositions")


def _plain(text: str) -> str:
    return re.sub(r"[\s!_]", "", text).lower()


class _Header:
    def __init__(self, request: Request) -> None:
        self.request = request
        lines = (line.partition(";")[0] for line in read_text(request.path).split("\n"))
        pairs = (line.split(":=", 1) for line in lines if ":=" in line)
        self._values = {_plain(key): value.strip() for key, value in pairs}
        if "interfile" not in self._values:
            raise request.fault("this is not an Interfile header, which begins `!INTERFILE :=`")

    def text(self, key: str, default: str | None = None) -> str:
        if (value := self._values.get(_plain(key)) or default) is None:
            raise self.request.fault(f"the header gives no `{key}`")
        return value

    def numbers(self, key: str, default: str | None = None) -> list[float]:
        text = self.text(key, default)
        try:
            listed = text[1:-1].split(",") if text[0] + text[-1] == "{}" else [text]
            return [float(item) for item in listed]
        except ValueError:
            raise self.request.fault(f"`{key} := {text}` is not a number") from None

    def counts(self, key: str, default: str | None = None, least: int = 1) -> list[int]:
        found = self.numbers(key, default)
        if not all(number.is_integer() and number >= least for number in found):
            raise self.request.fault(f"`{key}` must be a whole number from {least}")
        return [int(number) for number in found]

    def choice(self, key: str, choices: dict[str, str], default: str | None = None) -> str:
        if (value := _plain(self.text(key, default))) not in choices:
            raise self.request.fault(f"`{key} := {self.text(key)}` is not supported")
        return choices[value]


def read_interfile(request: Request) -> Loaded:
    """An image as [z, y, x], or a sinogram as [plane, view, bin]. A part picks one plane."""
    header = _Header(request)
    data_file = request.path.parent / header.text("name of data file")
    if not data_file.is_file():
        raise request.fault(f"its data file, {data_file}, is missing")
    rank = header.counts("number of dimensions", "2")[0]
    slowest_first = range(rank, 0, -1)
    sizes = [header.counts(f"matrix size [{k}]") for k in slowest_first]
    labels = [_plain(header.text(f"matrix axis label [{k}]", "")) for k in slowest_first]
    if rank == 2:  # version 3.3 counts its planes apart
        sizes, labels = [header.counts("total number of images", "1"), *sizes], ["z", *labels]
    count = header.counts("number of time frames", "1")[0]
    if "segment" in labels:
        shapes = _segment_shapes(sizes, labels, request)
        frames = _frames(header, data_file, sum(map(math.prod, shapes)), count)
        array = np.stack([_sinogram(frame, shapes, labels, sizes[0][0]) for frame in frames])
        spacing = None
        if request.axis_names[:1] == ("view",) and request.part is None:
            array = array.swapaxes(1, 2)
    else:
        shape = [size[0] for size in sizes]
        array = _frames(header, data_file, math.prod(shape), count).reshape(count, *shape)
        spacing = [header.numbers(f"scaling factor (mm/pixel) [{k}]", "1")[0] for k in (3, 2, 1)]
    if request.part is not None:
        if not request.part.isdecimal() or int(request.part) >= array.shape[1]:
            raise request.fault(f"`:{request.part}` is not a plane from 0 to {array.shape[1] - 1}")
        array = array[:, int(request.part)]
    return Loaded(array[0] if count == 1 else array, "interfile", spacing, beside=(data_file,))


def _frames(header: _Header, data_file: Path, size: int, count: int) -> Array:
    """[frame, value], with each frame's scale applied."""
    order = header.choice("imagedata byte order", BYTE_ORDERS, "bigendian")
    width = header.counts("number of bytes per pixel")[0]
    kind = np.dtype(f"{order}{header.choice('number format', KINDS)}{width}")
    offset, frames = header.counts("data offset in bytes", "0", least=0)[0], []
    for frame in range(1, count + 1):
        offset = header.counts(f"data offset in bytes [{frame}]", str(offset), least=0)[0]
        end, held = offset + size * width, data_file.stat().st_size
        if end > held or (frame == count and end < held):
            raise header.request.fault(
                f"the header describes {end:,} bytes, and {data_file.name} holds {held:,}"
            )
        values = np.fromfile(data_file, kind, size, offset=offset)
        scales = header.numbers(f"image scaling factor [{frame}]", "1")  # one, or one a plane
        if set(scales) != {1}:
            values = (values.reshape(len(scales), -1) * np.array(scales)[:, None]).ravel()
        frames.append(values)
        offset = end
    return np.stack(frames)


def _segment_shapes(sizes: list[list[int]], labels: list[str], request: Request) -> list[list[int]]:
    """The blocks of a sinogram as they are stored: each segment, for each time of flight."""
    at = labels.index("segment")
    segments = sizes[at][0]
    known = sorted(labels[at + 1 :]) == sorted(SINOGRAM_AXES[:3])
    if not known or labels[:at] not in ([], [SINOGRAM_AXES[3]]):
        raise request.fault(f"a sinogram on the axes {', '.join(labels)} is not supported")
    if any(len(size) not in (1, segments) for size in sizes):
        raise request.fault(f"a `matrix size` must list one size for each of {segments} segments")
    shapes = [[size[k % len(size)] for size in sizes[at + 1 :]] for k in range(segments)]
    return shapes * (sizes[0][0] if at else 1)


def _sinogram(values: Array, shapes: list[list[int]], labels: list[str], times: int) -> Array:
    """The planes of all segments follow one another, in the file's order."""
    order = [labels[-3:].index(label) for label in SINOGRAM_AXES[:3]]
    blocks = np.split(values, np.cumsum([math.prod(shape) for shape in shapes])[:-1])
    planes = np.concatenate(
        [block.reshape(shape).transpose(order) for block, shape in zip(blocks, shapes, strict=True)]
    )
    if labels[0] != SINOGRAM_AXES[3]:
        return planes
    return np.moveaxis(planes.reshape(times, -1, *planes.shape[1:]), 0, -1)
