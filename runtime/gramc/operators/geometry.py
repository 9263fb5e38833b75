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
_ROUNDED = 1e-4  # angles are often saved with five digits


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
            if not _could_be_radians(angles):
                raise given.fault(
                    "angles",
                    f"are in radians, but run from {angles.min():g} to {angles.max():g}, which "
                    "looks like degrees. Multiply them by π/180; or if they are radians over "
                    "many turns, take them modulo 2π",
                )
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


def _could_be_radians(angles: Array) -> bool:
    """Whether they lie within one turn, or go round in even steps as scanners do: by whole half
    turns in all, or by a golden angle."""
    if np.ptp(angles) <= 2 * np.pi * (1 + _ROUNDED):
        return True
    step = np.ptp(angles) / (len(angles) - 1) / np.pi  # in half turns
    golden = (1 + 5**0.5) / 2
    wholes = step * np.array([len(angles) - 1, len(angles)]), np.array([1, 2]) / step - golden
    is_even = np.allclose(np.abs(np.diff(angles)), step * np.pi, rtol=100 * _ROUNDED)
    return is_even and any(abs(each - round(each)) < _ROUNDED for each in np.ravel(wholes))


def _spacing(offsets: Array) -> Array:
    """The distance to the nearest other bin, so that bins leave no holes, yet gaps stay gaps."""
    distinct, which = np.unique(offsets, return_inverse=True)
    if len(distinct) == 1:
        return np.ones(len(offsets))
    gaps = np.diff(distinct, prepend=-np.inf, append=np.inf)
    return np.asarray(np.minimum(gaps[:-1], gaps[1:])[which])
