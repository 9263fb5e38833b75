"""`blur` and `convolve`: convolution over any number of last axes, and its adjoint.

In come widths or a kernel, and each axis's border. Out comes an `Operator`, which sums directly,
or takes FFTs where the job is large and their rounding swamps no value.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.operators.arguments import Arguments
from gramc.operators.bands import JoinedPlanes, sum_bands
from gramc.operators.base import Operator, Shape
from gramc.operators.borders import Padding, continued, gaussian_on, wrapped
from gramc.operators.profiles import SIGMA_PER_FWHM
from gramc.operators.separable import LineFilter, filter_into
from gramc.operators.shifts import Terms, whole_blocks
from gramc_compiler.ir.program import Border

# A transform costs about as much as so many taps, and importing it as so many multiplications.
_TAPS_OF_A_TRANSFORM, _WORK_FOR_A_TRANSFORM = 300, 2 * 10**7
_CLEAR_OF_ROUNDING = 1e3
_ALIGNED_FROM = 128  # columns, from which rows begin on cache lines


def blur_sigmas(given: Arguments, axes: int) -> list[float]:
    """For each of the last axes that `blur` works on. One width serves the last two."""
    widths = given.array("fwhm")
    if widths.ndim == 0:
        return [given.size("fwhm", may_be_zero=True) * SIGMA_PER_FWHM] * min(axes, 2)
    if widths.ndim > 1 or len(widths) > axes:
        wanted = f"one number, or a list of at most {axes}: one for each of the last axes"
        raise given.fault("fwhm", f"must be {wanted}; not an array of {list(widths.shape)}")
    if widths.min() < 0:
        raise given.fault("fwhm", f"must be 0 or more, not {widths.min():g}")
    return [float(width) * SIGMA_PER_FWHM for width in widths]


def _kernel(given: Arguments, shape: Shape, borders: Sequence[Border]) -> Array:
    kernel = given.array("kernel")
    if not 1 <= kernel.ndim <= len(shape):
        wanted = {1: "one axis", 2: "one or two axes"}.get(len(shape), f"1 to {len(shape)} axes")
        raise given.fault("kernel", f"must have {wanted}, not {kernel.ndim}")
    for axis in range(-kernel.ndim, 0):
        kernel = wrapped(kernel, axis, shape[axis], borders[axis])
    return kernel


class Convolution(Operator):
    """A convolution. A kernel of n entries is centred at (n − 1) // 2, as in `scipy.signal`."""

    def __init__(
        self, given: Arguments, shape: Shape, threads: int, borders: Sequence[Border]
    ) -> None:
        self._filters: list[LineFilter] = []
        if given.operator == "blur":
            sigmas = blur_sigmas(given, len(shape))
            own = shape[-len(sigmas) :], borders[-len(sigmas) :]
            lines = list(map(gaussian_on, *own, sigmas))
            self._filters, kernels = list(map(LineFilter.of, lines, *own)), np.ix_(*lines)
        else:
            kernels = (_kernel(given, shape, borders),)
        axes = max(kernels[0].ndim, 2)  # a line is a plane of one row
        super().__init__(shape, shape, max(len(shape) - axes, 0))
        continuations: list[Border] = ["free", *borders]
        self._grid, self._borders = (1, *shape)[-axes:], continuations[-axes:]
        free = np.array([border == "free" for border in self._borders])
        # A tap that moves by a whole free axis reads only zeros.
        self._passes = [
            _Taps(np.array(each, ndmin=axes), self._grid - 1 * free) for each in kernels
        ]
        self._reach, self._threads = np.max([each.reach for each in self._passes], axis=0), threads
        # Joined planes have zeros beyond their rows and columns already.
        margins = np.where(free & (np.arange(axes) >= axes - 2), 0, self._reach)
        self._padding = Padding(self._grid, margins.tolist(), self._borders)

    def forward_into(self, out: Array, x: Array) -> None:
        self._convolve(out, x, 1, onto=False)

    def add_adjoint(self, out: Array, y: Array) -> None:
        self._convolve(out, y, -1, onto=True)

    @property
    def row_length(self) -> int:
        return min(math.prod(map(len, self._passes)), math.prod(self._grid))

    def _block(self) -> Any:
        from scipy import sparse

        sites = math.prod(self._grid)
        found: Any = sparse.eye_array(sites, format="csr")
        for taps in self._passes:
            sources = map(continued, self._grid, taps.reach, taps.reach, self._borders)
            numbers = np.pad(
                np.arange(1, sites + 1).reshape(self._grid), (0, 1)
            )  # 0 is off the grid
            windows = np.lib.stride_tricks.sliding_window_view(
                numbers[np.ix_(*sources)], self._grid
            )
            read = windows[*(taps.moves + taps.reach).T].reshape(-1, sites)
            tap, site = np.nonzero(read)
            entries = taps.weights[tap], (site, read[tap, site] - 1)
            found = sparse.csr_array(entries, (sites, sites)) @ found
        return found

    def _forward(self, stack: Array) -> Array:
        return self._convolved(stack, 1)

    def _adjoint(self, stack: Array) -> Array:
        return self._convolved(stack, -1)

    def _convolved(self, stack: Array, sign: int) -> Array:
        self._convolve(found := np.empty(stack.shape, stack.dtype), stack, sign, onto=False)
        return found

    def _convolve(self, out: Array, given: Array, sign: int, onto: bool) -> None:
        """Convolves into `out` or `onto` it. A `sign` of −1 reverses the kernel: the adjoint."""
        stack, taps = given.reshape(-1, *self._grid), sum(map(len, self._passes))
        large = taps > _TAPS_OF_A_TRANSFORM and taps * stack[0].size > _WORK_FOR_A_TRANSFORM
        if (found := self._transformed(stack, sign) if large else None) is None:
            if self._filters:  # a Gaussian is its own adjoint, at any border
                filter_into(out, given, self._filters, onto, self._threads)
                return
            line, terms = self._joined
            if out.flags.c_contiguous and not self._padding:
                sum_bands(out, stack, line, terms[sign], onto, self._threads)
                return
            found = self._padding.workspace(stack)[1]
            stack = self._padding.padded(stack, adjoint=sign < 0)
            sum_bands(found, stack, line, terms[sign], False, self._threads)
            found = self._padding.cropped(found, adjoint=sign < 0)
        if onto:
            out += found.reshape(out.shape)
        else:
            out[:] = found.reshape(out.shape)

    @cached_property
    def _joined(self) -> tuple[JoinedPlanes, dict[int, Terms]]:
        """The layout of the direct sums, and their terms for each sign."""
        (*outer, rows, columns), (*_, above, left) = self._padding.grid, self._reach.tolist()
        width = columns + left
        width += -width % 8 if width >= _ALIGNED_FROM else 0
        strides = np.cumprod([1, width, rows + above, *outer[::-1]])[-2::-1]
        starts, weights = self._passes[0].moves @ strides, self._passes[0].weights
        margin = whole_blocks(int(self._reach @ strides))
        terms = {sign: Terms(sign * starts, 0 * starts, weights) for sign in (1, -1)}
        return JoinedPlanes(rows, columns, rows + above, width, margin), terms

    @cached_property
    def _spectrum(self) -> tuple[Shape, Array]:
        from scipy import fft

        least = np.maximum(self._padding.grid, self._grid + self._reach).tolist()
        shape = tuple(fft.next_fast_len(size, real=True) for size in least)
        spectrum: Array = np.ones(1)
        for taps in self._passes:
            kernel = np.zeros(shape)
            kernel[*-taps.moves.T] = taps.weights
            spectrum = spectrum * fft.rfftn(kernel)
        return shape, spectrum

    def _transformed(self, stack: Array, sign: int) -> Array | None:
        """Convolves by FFT. None if rounding swamps a value, which may then have the wrong sign."""
        from scipy import fft

        (shape, spectrum), axes = self._spectrum, tuple(range(1, stack.ndim))
        padded = self._padding.padded(stack, adjoint=sign < 0).astype(np.float64, copy=False)
        waves = fft.rfftn(padded, shape, workers=self._threads)
        waves *= spectrum if sign > 0 else spectrum.conj()
        found = fft.irfftn(waves, shape, overwrite_x=True, workers=self._threads)
        found = self._padding.cropped(found[:, *map(slice, self._padding.grid)], adjoint=sign < 0)
        gain = math.prod(np.abs(taps.weights).sum() for taps in self._passes)
        rounding = np.finfo(np.float64).eps * gain * np.abs(stack).max(axis=axes)
        sound = np.abs(found).min(axis=axes) > _CLEAR_OF_ROUNDING * rounding
        return found.astype(stack.dtype) if sound.all() else None


class _Taps:
    """A kernel's entries that are not 0 and can reach the grid, each with where it reads."""

    def __init__(self, kernel: Array, farthest: Array) -> None:
        places = np.argwhere(kernel)
        moves = (np.array(kernel.shape) - 1) // 2 - places
        in_reach = (np.abs(moves) <= farthest).all(axis=1)
        self.moves = moves[in_reach]
        self.weights = kernel[tuple(places[in_reach].T)].astype(np.float64)
        self.reach = np.abs(self.moves).max(axis=0, initial=0)

    def __len__(self) -> int:
        return len(self.weights)
