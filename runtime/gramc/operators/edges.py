"""Marr-Hildreth edge sites: where the Laplacian of a smoothed image changes sign.

In comes an image, with its borders. Out comes a 0 or 1 for each site and its next along an axis.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from gramc.backend.arrays import Array
from gramc.operators.arguments import Arguments
from gramc.operators.base import floats
from gramc.operators.borders import PAD_MODES, gaussian_on
from gramc.operators.gaps import with_gaps_filled
from gramc.operators.profiles import gaussian_taps
from gramc_compiler.ir.program import Border

_ROUNDING = 16  # units in the last place of a plane's largest value, below which a Laplacian is 0


def edge_sites(given: Arguments, values: Array, _: int, borders: Sequence[Border]) -> Array:
    """`zero_crossing` as the language calls it."""
    settings, values = dict(given.values), with_gaps_filled(values, len(borders))
    along = settings.pop("along")

    def find(image: Array) -> Array:
        return zero_crossing(image, along, borders=borders, **settings)

    # The leading axes of a line are draws, and no part of an image.
    return np.apply_along_axis(find, -1, values) if len(borders) == 1 else find(values)


def zero_crossing(
    image: ArrayLike,
    axis: int,
    sigma: float = 1.0,
    threshold: float = 0.0,
    borders: Sequence[Border] = ("free", "free"),
) -> Array:
    """1 where an edge lies between an index and the next along `axis`, as int8.

    The Laplacian is over the last two axes, or over the only one. `borders` ends with theirs. On a
    periodic axis the first index follows the last; on any other, the last has no edge.
    """
    given = Arguments("zero_crossing", {"along": axis, "sigma": sigma, "threshold": threshold})
    sigma, threshold = (given.size(name, may_be_zero=True) for name in ("sigma", "threshold"))
    values = floats(image)
    if not np.isfinite(values).all():
        raise given.fault("f", "must be finite")
    plane = (-2, -1)[-values.ndim :]
    noise = _ROUNDING * np.finfo(values.dtype).eps * np.abs(values).max(plane, keepdims=True)

    # Differences come before smoothing, so that the border cannot bend a ramp.
    laplacian = np.zeros(values.shape)
    for along in plane:
        curvature = _second_difference(values.astype(np.float64), along, borders[along])
        for other in plane:
            curvature = _smooth(curvature, other, sigma, borders[other], other != along)
        laplacian += curvature
    laplacian[np.abs(laplacian) <= noise] = 0

    ring = borders[axis % values.ndim - values.ndim] == "periodic"
    lines = _padded(np.moveaxis(laplacian, axis, 0), 0, 2, "periodic" if ring else "free")
    sign = np.sign(lines)
    here, following, after = sign[:-2], sign[1:-1], sign[2:]
    # A crossing exactly on a pixel is put before that pixel.
    crossing = (here * following < 0) | ((following == 0) & (here * after < 0))
    crossing &= np.abs(lines[1:-1] - lines[:-2]) > threshold
    return np.ascontiguousarray(np.moveaxis(crossing, 0, axis), np.int8)


def _padded(lines: Array, before: int, after: int, border: Border) -> Array:
    return np.pad(lines, [(before, after)] + [(0, 0)] * (lines.ndim - 1), PAD_MODES[border])


def _second_difference(values: Array, axis: int, border: Border) -> Array:
    if border != "free":
        lines = _padded(np.moveaxis(values, axis, 0), 1, 1, border)
        return np.moveaxis(np.diff(lines, 2, axis=0), 0, axis)
    found = np.zeros_like(values)
    curvature = np.moveaxis(found, axis, 0)
    if len(curvature) > 2:
        curvature[1:-1] = np.diff(np.moveaxis(values, axis, 0), 2, axis=0)
        # A step bends the line twice. Beside the border, one of the two bends cannot be seen.
        curvature[0], curvature[-1] = (
            -np.sign(curvature[near])
            * np.maximum(np.abs(curvature[near]) - np.abs(curvature[far]), 0)
            for near, far in ((1, 2), (-2, -3))
        )
    return found


def _smooth(values: Array, axis: int, sigma: float, border: Border, mirror: bool) -> Array:
    """A Gaussian filter. Beyond a free border lies the reflection if `mirror`, else 0."""
    lines = np.moveaxis(values, axis, 0)
    if border == "free":
        taps, border = gaussian_taps(sigma, len(lines)), "mirrored" if mirror else "free"
    else:
        taps = gaussian_on(len(lines), border, sigma)
    padded = _padded(lines, (len(taps) - 1) // 2, len(taps) // 2, border)
    smooth = np.zeros(lines.shape)
    for first, tap in enumerate(taps):
        smooth += tap * padded[first : first + len(lines)]
    return np.moveaxis(smooth, 0, axis)
