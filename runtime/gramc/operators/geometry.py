"""The parallel-beam geometry of a projection: its angles, bins and time-of-flight bins.

In come the operator's arguments and shapes. Out comes a `Geometry`, with lengths in pixels.
"""

from dataclasses import dataclass

import numpy as np

from gramc.backend.arrays import Array
from gramc.operators.arguments import Arguments
from gramc.operators.base import Shape
from gramc.operators.profiles import SIGMA_PER_FWHM

_NARROWEST_BIN = 1e-4  # a narrower one would give the same line integral, less accurately
_LONGEST = 1e12


def centred(count: int) -> Array:
    return np.arange(count) - (count - 1) / 2


@dataclass(frozen=True)
class Timing:
    """The time-of-flight bins along each ray."""

    count: int
    width: float
    sigma: float


@dataclass(frozen=True)
class Geometry:
    rows: int
    columns: int
    pixel: float  # in the user's units
    angles: Array
    offsets: Array
    widths: Array  # a bin holds the mean of the line integrals across its width
    sigma: float
    timing: Timing | None

    @staticmethod
    def of(given: Arguments, operand_shape: Shape, result_shape: Shape) -> "Geometry":
        rows, columns = operand_shape[-2:]
        views, bins, *tof = result_shape[len(operand_shape) - 2 :]
        pixel = given.size("pixel", 1)

        def in_pixels(name: str, value: float) -> float:
            if value / pixel > _LONGEST:
                raise given.fault(name, f"is {value:g}, past the limit of {_LONGEST:g} pixels")
            return value / pixel

        def length(name: str, default: float = 0, may_be_zero: bool = False) -> float:
            return in_pixels(name, given.size(name, default, may_be_zero=may_be_zero))

        def sigma(name: str) -> float:
            return length(name, may_be_zero=True) * SIGMA_PER_FWHM

        angles = np.pi * np.arange(views) / views
        if "angles" in given:
            angles = given.list_of("angles", views, "views")
        widths = np.full(bins, length("width", pixel))
        offsets = centred(bins) * widths
        if "offsets" in given:
            offsets = given.list_of("offsets", bins, "bins")
            in_pixels("offsets", float(np.abs(offsets).max()))
            offsets = offsets / pixel
            if "width" not in given:
                widths = _spacing(offsets)
        widths = np.maximum(widths, _NARROWEST_BIN)
        timing = Timing(tof[0], length("tof_width"), sigma("tof_fwhm")) if tof else None
        return Geometry(rows, columns, pixel, angles, offsets, widths, sigma("fwhm"), timing)

    @property
    def result_shape(self) -> Shape:
        along = (self.timing.count,) if self.timing else ()
        return len(self.angles), len(self.offsets), *along


def _spacing(offsets: Array) -> Array:
    """The distance to the nearest other bin, so that bins leave no holes, yet gaps stay gaps."""
    distinct, which = np.unique(offsets, return_inverse=True)
    if len(distinct) == 1:
        return np.ones(len(offsets))
    gaps = np.diff(distinct, prepend=-np.inf, append=np.inf)
    return np.asarray(np.minimum(gaps[:-1], gaps[1:])[which])
