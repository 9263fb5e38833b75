"""Point spread functions on one axis: Gaussians, boxes, and their convolution.

In come widths. Out come taps, or the share of a point that falls into a bin.
"""

import math

import numpy as np

from gramc.backend.arrays import Array

SIGMA_PER_FWHM = 1 / math.sqrt(8 * math.log(2))
_TAIL = 4  # sigmas that are kept on each side
_CELLS = 256  # in which a profile is tabulated


def gaussian_taps(sigma: float, farthest: int) -> Array:
    """Samples of a Gaussian that sum to 1, less those over `farthest` from the centre."""
    radius = int(min(_TAIL * sigma + 0.5, farthest + 2**20))
    if radius == 0:
        return np.ones(1)
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    kept = min(radius, farthest)
    return np.asarray(taps[radius - kept : radius + kept + 1] / taps.sum())


class Profile:
    """Two boxes and a Gaussian, convolved. It is centred, and its area is 1."""

    def __init__(self, wide: float, narrow: float, sigma: float) -> None:
        step = (wide + narrow + 2 * _TAIL * sigma) / _CELLS
        if step < wide:
            step = wide / (math.ceil(wide / step) | 1)  # a box alone is then exact
        masses = gaussian_taps(sigma / step, 2 * _CELLS)
        for box in (wide / step, narrow / step):
            if box > 1:
                half = math.ceil(box / 2 - 0.5 - 1e-9)
                cells = np.minimum(box / 2 + 0.5 - np.abs(np.arange(-half, half + 1)), 1)
                masses = np.convolve(masses, cells)
        below = np.concatenate(([0], np.cumsum(masses)))
        self._below = below / below[-1]
        self.reach = step * len(masses) / 2
        self._edges = np.linspace(-self.reach, self.reach, len(below))

    def share(self, distance: Array, width: Array | float) -> Array:
        """The part within a bin of this width, whose middle is this far from the centre."""
        upper, lower = (
            np.interp(distance + side * width, self._edges, self._below) for side in (0.5, -0.5)
        )
        # Rounding must leave no weight negative, and none in a bin that is only touched.
        return np.where(upper - lower > 1e-12, upper - lower, 0.0)
