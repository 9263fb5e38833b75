"""A preconditioner by cosine and Fourier transforms, for a Hessian that is alike at every site.

In comes its response to an impulse at the grid's centre. Out comes a function that solves with it
roughly: waves are its eigenvectors, so the finest detail under a blur costs no more than the rest.
"""

from collections.abc import Sequence

import numpy as np
from scipy import fft

from gramc.backend.arrays import Array
from gramc.optimise.linear.factors import Solve

WEAKEST = 1e-10  # of the stiffest wave's curvature, which leaves the weakest six digits


def centre_of(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(size // 2 for size in shape)


def by_waves(response: Array, periodic: Sequence[bool]) -> Solve | None:
    """None unless every wave's curvature is clear of rounding, and of what a border cuts off."""
    symbol, shape = response, response.shape
    cut_off = sum(np.abs(response.take([0, -1], axis)).sum() for axis in range(len(shape)))
    for axis, (size, centre) in enumerate(zip(shape, centre_of(shape), strict=True)):
        # A line and its reflection make a period. The real part is that of the even part.
        period = size if periodic[axis] else 2 * size
        lines = np.moveaxis(symbol, axis, -1)
        turns = np.exp(2j * np.pi * np.arange(size) * centre / period)
        symbol = np.moveaxis((fft.fft(lines, period)[..., :size] * turns).real, -1, axis)
    if not symbol.min() > cut_off + WEAKEST * symbol.max():
        return None
    around = [axis for axis in range(len(shape)) if periodic[axis]]
    across = [axis for axis in range(len(shape)) if not periodic[axis]]

    def solve(right: Array) -> Array:
        waves = fft.fftn(fft.dctn(right.reshape(shape), axes=across), axes=around) / symbol
        return np.asarray(fft.idctn(fft.ifftn(waves, axes=around).real, axes=across).ravel())

    return solve
