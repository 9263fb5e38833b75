"""Marr-Hildreth edge sites: where the Laplacian of a smoothed image changes sign."""

import numpy as np
from numpy.typing import ArrayLike

from gramc.backend.arrays import Array
from gramc.operators.arguments import Arguments
from gramc.operators.base import floats
from gramc.operators.profiles import gaussian_taps

_ROUNDING = 16  # units in the last place of a plane's largest value, below which a Laplacian is 0


def zero_crossing(image: ArrayLike, axis: int, sigma: float = 1.0, threshold: float = 0.0) -> Array:
    """1 where an edge lies between an index and the next along `axis`, as int8.

    The Laplacian is over the last two axes, or over the only one.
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
        bend = _second_difference(values.astype(np.float64), along)
        for other in plane:
            bend = _smooth(bend, other, sigma, mirror=other != along)
        laplacian += bend
    laplacian[np.abs(laplacian) <= noise] = 0

    laplacian = np.moveaxis(laplacian, axis, 0)
    sign = np.sign(laplacian)
    crossing = sign[:-1] * sign[1:] < 0
    # A crossing exactly on a pixel is put before that pixel.
    crossing[:-1] |= (sign[1:-1] == 0) & (sign[:-2] * sign[2:] < 0)
    edges = np.zeros(values.shape, np.int8)
    np.moveaxis(edges, axis, 0)[:-1] = crossing & (np.abs(np.diff(laplacian, axis=0)) > threshold)
    return edges


def _second_difference(values: Array, axis: int) -> Array:
    found = np.zeros_like(values)
    bend = np.moveaxis(found, axis, 0)
    if len(bend) > 2:
        bend[1:-1] = np.diff(np.moveaxis(values, axis, 0), 2, axis=0)
        # A step bends the line twice. Beside the border, one of the two bends cannot be seen.
        bend[0], bend[-1] = (
            -np.sign(bend[near]) * np.maximum(np.abs(bend[near]) - np.abs(bend[far]), 0)
            for near, far in ((1, 2), (-2, -3))
        )
    return found


def _smooth(values: Array, axis: int, sigma: float, mirror: bool) -> Array:
    """Beyond the border lies the reflection if `mirror`, else 0."""
    lines = np.moveaxis(values, axis, 0)
    taps = gaussian_taps(sigma, len(lines))
    margins = [(len(taps) // 2,) * 2] + [(0, 0)] * (lines.ndim - 1)
    padded = np.pad(lines, margins, "symmetric" if mirror else "constant")
    smooth = np.zeros(lines.shape)
    for first, tap in enumerate(taps):
        smooth += tap * padded[first : first + len(lines)]
    return np.moveaxis(smooth, 0, axis)
