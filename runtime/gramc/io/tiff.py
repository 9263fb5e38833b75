"""Reads and writes TIFF, plain or as ImageJ and OME describe it.

A `Request` gives the values that the tags mean, with their calibration. An array and a calibration
give a file's bytes.
"""

from dataclasses import dataclass
from functools import partial
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.io import lazy, pixels, tiff_calibration
from gramc.io.loaded import Calibration, Loaded, Request

if TYPE_CHECKING:
    from tifffile import TiffFile, TiffPage, TiffPageSeries

IMAGEJ_TYPES = (np.uint8, np.int16, np.uint16, np.float32)
HYPERSTACK = "TZCYX"
PREVIEWS = ("thumbnail", "label", "macro", "overview")  # as slide scanners name them
JPEG = (6, 7, 33007, 34892)  # the compressions whose decoder turns YCbCr into RGB
IMAGEJ_POLYNOMIALS = range(4)  # its numbers for calibrations of the first to the fourth degree
IMAGEJ_UNCALIBRATED, IMAGEJ_SIGNED_OFFSET = 20, 2**15


@dataclass(frozen=True)
class TiffImage:
    """The image in an open TIFF, without its thumbnails. No pixel has been read yet."""

    file: "TiffFile"
    series: "list[TiffPageSeries]"  # of one shape; several are a stack
    request: Request

    @staticmethod
    def of(file: "TiffFile", request: Request) -> "TiffImage":
        if not file.series:
            raise request.fault("this TIFF holds no image")
        full = [
            each
            for each in file.series
            if not (each.keyframe.is_reduced or each.keyframe.is_mask)
            and each.name.lower() not in PREVIEWS
        ] or file.series[:1]
        if (number := request.picks.get("I")) is not None:
            if number >= len(full):
                raise request.fault(f"`:i{number}` is not an image from 0 to {len(full) - 1}")
            full = [full[number]]
        if len(shapes := sorted({str(each.shape) for each in full})) > 1:
            raise request.fault(
                f"this TIFF holds images of different shapes, {' and '.join(shapes[:3])}. "
                f"Pick one, as in `{request.path.name}:i0`."
            )
        return TiffImage(file, full, request)

    @property
    def page(self) -> "TiffPage":
        return self.series[0].keyframe

    @property
    def axes(self) -> str:
        """As stored, in tifffile's letters: S is a pixel's samples."""
        return "I" * (len(self.series) > 1) + self.series[0].axes

    @property
    def orientation(self) -> int:
        return int(self.page.tags.valueof(pixels.ORIENTATION, 1))

    @property
    def photometric(self) -> str:
        return str(getattr(self.page.photometric, "name", self.page.photometric))

    @property
    def colours(self) -> int:
        """How many of a pixel's samples are not alpha."""
        if self.photometric in ("RGB", "YCBCR"):
            return 3
        return self.page.samplesperpixel - sum(map(bool, self.page.extrasamples))

    def calibration(self, axes: str) -> Calibration:
        steps = tiff_calibration.steps(self.file, self.series[0])
        if pixels.is_transposed(self.orientation):
            steps = {{"X": "Y", "Y": "X"}.get(axis, axis): step for axis, step in steps.items()}
        return Calibration.of(axes.replace("S", "C"), steps)

    def values(self, stored: Array) -> Array:
        """What stored numbers stand for."""
        page, kind = self.page, self.photometric
        if page.tags.valueof("GDAL_NODATA") is not None and (stored == page.nodata).any():
            stored = np.where(stored == page.nodata, np.nan, stored)
        if self.file.is_imagej:  # whose palettes and inverted greys are only ways to show values
            return self._calibrated(stored)
        if kind == "PALETTE" and page.colormap is not None:
            palette = page.colormap.T >> 8 * (page.colormap.max() > 255)
            return pixels.through_palette(stored, palette, self.request)
        if kind == "MINISWHITE" and stored.dtype.kind == "b":
            # tifffile marks every mask so, and does not mean it.
            return stored if self.file.is_shaped else ~stored
        if kind == "MINISWHITE" and stored.dtype.kind == "u":
            inverted: Array = stored.dtype.type(2**page.bitspersample - 1) - stored
            return inverted
        if kind in ("MINISBLACK", "RGB") or (kind == "YCBCR" and page.compression in JPEG):
            return stored
        cause = "a colour image, in CMYK" if kind == "SEPARATED" else f"{stored.dtype} in {kind}"
        raise self.request.fault(
            f"by its PhotometricInterpretation this is {cause}. Save it as RGB or as grey."
        )

    def _calibrated(self, stored: Array) -> Array:
        """The values that ImageJ measures. It keeps signed ones with an offset, as a function."""
        described = self.file.imagej_metadata or {}
        function = described.get("cf", IMAGEJ_UNCALIBRATED)
        if function == IMAGEJ_UNCALIBRATED or stored.dtype.kind == "f":
            return stored
        if function not in IMAGEJ_POLYNOMIALS:
            raise self.request.fault(
                f"ImageJ's calibration `cf={function}` is not a polynomial. Convert the image to "
                "32-bit in ImageJ, which applies it."
            )
        terms = [described.get(f"c{power}", 0) for power in range(function + 2)]
        if terms == [-IMAGEJ_SIGNED_OFFSET, 1] and stored.itemsize == 2:
            is_signed = stored.dtype.kind == "i"
            return stored if is_signed else (stored ^ IMAGEJ_SIGNED_OFFSET).view(np.int16)
        held = stored + float(IMAGEJ_SIGNED_OFFSET * (stored.dtype.kind == "i"))
        return lazy.by_blocks(partial(np.polynomial.polynomial.polyval, c=terms), held, float)


def read_tiff(request: Request) -> Loaded:
    import tifffile

    with tifffile.TiffFile(request.path) as file:
        image = TiffImage.of(file, request)
        stack, axes = [_stored(request, file, each) for each in image.series], image.axes
        array = image.values(np.stack(stack) if len(stack) > 1 else stack[0])
        array = pixels.upright(array, axes, image.orientation)
        if "S" in axes:
            array, axes = np.moveaxis(array, axes.index("S"), -1), axes.replace("S", "") + "S"
            array = pixels.grey_or_channels(array, image.colours, request)
            axes = axes[: array.ndim]
        # ImageJ drops every axis of length 1, as from a series with a single frame.
        wanted = "TZYX"[-(request.axes or 1) :]
        if file.is_imagej and set(axes) < set(wanted) and len(axes) < len(wanted):
            array = np.expand_dims(array, [n for n, axis in enumerate(wanted) if axis not in axes])
            axes = wanted
        described = file.imagej_metadata or {}
        origin = {key: described[key] for key in tiff_calibration.ORIGIN if key in described}
        return Loaded(array, "tiff", origin, calibration=image.calibration(axes))


def _stored(request: Request, file: "TiffFile", series: "TiffPageSeries") -> Any:
    return lazy.tiff_series(request, file, series) if request.lazy else series.asarray()


def write_tiff(
    stream: IO[bytes], array: Array, draws: bool, source: Calibration | None, origin: Any = None
) -> None:
    """An ImageJ hyperstack, or OME-TIFF for a type that ImageJ lacks."""
    import tifffile

    calibration = _as_hyperstack(source, array.ndim - draws, draws)
    options: dict[str, Any]
    if array.dtype in IMAGEJ_TYPES:
        options = {"imagej": True, **tiff_calibration.for_imagej(calibration, origin or {})}
    else:
        options = {"ome": True, **tiff_calibration.for_ome(calibration)}
    tifffile.imwrite(stream, array, photometric="minisblack", **options)


def _as_hyperstack(source: Calibration | None, rank: int, draws: bool) -> Calibration:
    """Axes keep their meaning where a hyperstack has room for it. Draws are frames."""
    own = source.of_axes(range(rank)) if source and len(source.axes) >= rank else None
    axes = "T" * draws + (own.axes if own else "")
    if not axes.endswith("YX") or axes != "".join(axis for axis in HYPERSTACK if axis in axes):
        axes = HYPERSTACK if draws + rank == 5 else "T" * draws + "TZYX"[-rank:]
    steps = {
        axis: (own.spacing[k], own.units[k])
        for k, axis in enumerate(axes[draws:])
        if own and (own.axes[k] in (axis, "Q") or {axis, own.axes[k]} <= set("XYZ"))
    }
    return Calibration.of(axes, steps)
