"""Reads PNG, JPEG, BMP and TIFF, and writes PNG and TIFF.

A `Request` gives the values as stored, with any calibration. An array gives a file's bytes.
"""

from collections.abc import Sequence
from typing import IO, Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.io.loaded import Loaded, Request

# Pillow stretches grey levels of 2 and 4 bits over 0 to 255, and cuts 16-bit channels to 8.
STRETCHES = {"L;2": 85, "L;4": 17}
DEEP_CHANNELS = ("LA;16B", "RGB;16B", "RGBA;16B")
IMAGEJ_TYPES = (np.uint8, np.int16, np.uint16, np.float32)


def read_picture(request: Request) -> Loaded:
    from PIL import Image

    with Image.open(request.path, formats=("PNG", "JPEG", "BMP")) as image:
        if image.format == "PNG" and getattr(image, "is_animated", False):
            raise request.fault("this PNG has several frames. Save a stack as TIFF.")
        stored_as = image.tile[0][3] if image.format == "PNG" else None
        if stored_as in DEEP_CHANNELS:
            import imagecodecs

            array = np.asarray(imagecodecs.png_decode(request.path.read_bytes()))
        else:
            array = np.asarray(image)
        if image.mode == "P":
            array = _through_palette(array, np.reshape(image.getpalette() or [], (-1, 3)))
        elif image.mode == "1":
            array = (array != 0).astype(np.uint8)
        elif stored_as in STRETCHES:
            array = array // STRETCHES[stored_as]
    return Loaded(_without_channels(array, 2, request) if array.ndim == 3 else array, "png")


def read_tiff(request: Request) -> Loaded:
    import tifffile

    with tifffile.TiffFile(request.path) as tiff:
        if not tiff.series:
            raise request.fault("this TIFF holds no image")
        if len({series.shape for series in tiff.series}) > 1:
            shapes = " and ".join(sorted({str(series.shape) for series in tiff.series})[:3])
            raise request.fault(f"this TIFF holds images of different shapes, {shapes}")
        first, page = tiff.series[0], tiff.pages.first
        array, axes = first.asarray(), first.axes
        if len(tiff.series) > 1:
            array, axes = np.stack([series.asarray() for series in tiff.series]), f"I{axes}"
        # ImageJ drops every axis of length 1, as from a series with a single frame.
        wanted = "TZYX"[-(request.axes or 1) :]
        if tiff.is_imagej and set(axes) < set(wanted):
            array = np.expand_dims(array, [n for n, axis in enumerate(wanted) if axis not in axes])
            axes = wanted
        # ImageJ's palette is only a way to show the values.
        is_paletted = page.photometric == tifffile.PHOTOMETRIC.PALETTE and not tiff.is_imagej
        if is_paletted and page.colormap is not None:
            array = _through_palette(array, page.colormap.T >> 8 * (page.colormap.max() > 255))
        described = tiff.imagej_metadata or {}
        geometry = {
            "resolution": page.resolution,
            "resolutionunit": page.resolutionunit,
            "metadata": {key: described[key] for key in ("spacing", "unit") if key in described},
        }
    if "S" in axes:
        array = _without_channels(array, axes.index("S"), request)
    return Loaded(array, "tiff", geometry)


def _through_palette(indices: Array, palette: Array) -> Array:
    """Grey levels where the palette is grey; otherwise the indices, which are labels."""
    used = palette[np.unique(indices)]
    return palette[:, 0].astype(np.uint8)[indices] if (used == used[:, :1]).all() else indices


def _without_channels(array: Array, axis: int, request: Request) -> Array:
    """One channel of a grey image saved in colour, unless the channels were asked for."""
    if array.ndim == request.axes:
        return array
    channels = np.moveaxis(array, axis, 0)
    colours = channels[:-1] if len(channels) in (2, 4) else channels
    if not all(np.array_equal(colour, colours[0], equal_nan=True) for colour in colours[1:]):
        raise request.fault(
            f"this is a colour image of shape {array.shape}, and one value a pixel is needed. "
            "Save one channel of it, or declare an axis for the channels."
        )
    return np.ascontiguousarray(colours[0])


def write_png(stream: IO[bytes], array: Array) -> None:
    from PIL import Image

    Image.fromarray(array).save(stream, "PNG", compress_level=3)


def calibration(spacing: Sequence[float]) -> dict[str, Any]:
    """The geometry for `write_tiff`, from a voxel's size along z, y and x in millimetres."""
    depth, height, width = spacing
    return {"resolution": (1 / width, 1 / height), "metadata": {"spacing": depth, "unit": "mm"}}


def write_tiff(stream: IO[bytes], array: Array, draws: bool, geometry: Any = None) -> None:
    """An ImageJ hyperstack, in which draws are frames.

    Four axes are frames, slices, rows and columns; beside draws, the first two become slices and
    channels.
    """
    import tifffile

    options = dict(geometry or {})
    axes = "T" * draws + "ZYX"[draws - array.ndim :]
    if array.ndim - draws == 4:
        axes = "TZCYX" if draws else "TZYX"
    options["metadata"] = {**options.get("metadata", {}), "axes": axes}
    imagej = array.dtype in IMAGEJ_TYPES
    tifffile.imwrite(stream, array, imagej=imagej, photometric="minisblack", **options)
