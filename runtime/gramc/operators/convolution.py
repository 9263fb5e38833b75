"""`blur` and `convolve`: convolution over the last one or two axes, and its adjoint.

In come a width or a kernel, and each axis's border. Out comes an `Operator`, which sums directly,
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
from gramc.operators.borders import PAD_MODES, Padding, gaussian_on, wrapped
from gramc.operators.profiles import SIGMA_PER_FWHM
from gramc.operators.shifts import Terms, whole_blocks
from gramc_compiler.ir.program import Border

# A transform costs about as much as so many taps, and importing it as so many multiplications.
_TAPS_OF_A_TRANSFORM, _WORK_FOR_A_TRANSFORM = 300, 2 * 10**7
_CLEAR_OF_ROUNDING = 1e3
_ALIGNED_FROM = 128  # columns, from which rows begin on cache lines


class Convolution(Operator):
    """A convolution. A kernel of n entries is centred at (n − 1) // 2, as in `scipy.signal`."""

    def __init__(
        self, given: Arguments, shape: Shape, threads: int, borders: Sequence[Border]
    ) -> None:
        super().__init__(shape, shape, max(len(shape) - 2, 0))
        self._plane = (1, *shape)[-2:]
        down: Border = borders[-2] if len(shape) > 1 else "free"
        across = borders[-1]
        self._borders = down, across
        if given.operator == "blur":
            sigma = given.size("fwhm", may_be_zero=True) * SIGMA_PER_FWHM
            kernels = [gaussian_on(shape[-1], across, sigma)[None, :]]
            if len(shape) > 1:
                kernels.insert(0, gaussian_on(shape[-2], down, sigma)[:, None])
        else:
            kernel = given.array("kernel")
            if not 1 <= kernel.ndim <= min(len(shape), 2):
                wanted = "one axis" if len(shape) == 1 else "one or two axes"
                raise given.fault("kernel", f"must have {wanted}, not {kernel.ndim}")
            kernel = wrapped(np.atleast_2d(kernel), 0, self._plane[0], down)
            kernels = [wrapped(kernel, 1, self._plane[1], across)]
        # A tap that moves by a whole free axis reads only zeros.
        farthest = np.subtract(self._plane, [down == "free", across == "free"])
        self._passes, self._threads = [_Taps(kernel, farthest) for kernel in kernels], threads
        above, left = np.max([each.reach for each in self._passes], axis=0).tolist()
        self._padding = Padding(self._plane, (above, left), (down, across))
        rows, columns = self._padding.plane
        width = columns + left
        width += -width % 8 if width >= _ALIGNED_FROM else 0
        self._padded = rows + above, width
        starts = np.concatenate([each.down * width + each.right for each in self._passes])
        weights = np.concatenate([each.weights for each in self._passes])
        self._terms = {sign: Terms(sign * starts, 0 * starts, weights) for sign in (1, -1)}
        last_margin = whole_blocks(left) if len(kernels) > 1 else 0
        margin = whole_blocks(above * width + left) + last_margin
        self._line = JoinedPlanes(
            rows, columns, *self._padded, margin, last_margin, len(self._passes[0])
        )

    def forward_into(self, out: Array, x: Array) -> None:
        self._convolve(out, x, 1, onto=False)

    def add_adjoint(self, out: Array, y: Array) -> None:
        self._convolve(out, y, -1, onto=True)

    @property
    def row_length(self) -> int:
        return min(math.prod(map(len, self._passes)), math.prod(self._plane))

    def _block(self) -> Any:
        from scipy import sparse

        sites = math.prod(self._plane)
        found: Any = sparse.eye_array(sites, format="csr")
        for taps in self._passes:
            numbers = np.arange(1, sites + 1).reshape(self._plane)  # 0 is off the grid
            for axis, (reach, border) in enumerate(zip(taps.reach, self._borders, strict=True)):
                margins = [(reach * (axis == each),) * 2 for each in (0, 1)]
                numbers = np.pad(numbers, margins, PAD_MODES[border])
            windows = np.lib.stride_tricks.sliding_window_view(numbers, self._plane)
            read = windows[taps.down + taps.reach[0], taps.right + taps.reach[1]].reshape(-1, sites)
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
        stack, terms = given.reshape(-1, *self._plane), self._terms[sign]
        taps = len(terms.weight)
        large = taps > _TAPS_OF_A_TRANSFORM and taps * stack[0].size > _WORK_FOR_A_TRANSFORM
        stack = self._padding.padded(stack, adjoint=sign < 0)
        if (found := self._transformed(stack, sign) if large else None) is None:
            if out.flags.c_contiguous and not self._padding:
                sum_bands(out, stack, self._line, terms, onto, self._threads)
                return
            found = (
                self._padding.workspace(stack)[1]
                if self._padding
                else np.empty(stack.shape, out.dtype)
            )
            sum_bands(found, stack, self._line, terms, False, self._threads)
            found = self._padding.cropped(found, adjoint=sign < 0)
        if onto:
            out += found.reshape(out.shape)
        else:
            out[:] = found.reshape(out.shape)

    @cached_property
    def _spectrum(self) -> tuple[Shape, Array]:
        from scipy import fft

        shape = tuple(fft.next_fast_len(size, real=True) for size in self._padded)
        spectrum: Array = np.ones(1)
        for taps in self._passes:
            kernel = np.zeros(shape)
            kernel[-taps.down, -taps.right] = taps.weights
            spectrum = spectrum * fft.rfft2(kernel)
        return shape, spectrum

    def _transformed(self, stack: Array, sign: int) -> Array | None:
        """Convolves by FFT. None if rounding swamps a value, which may then have the wrong sign."""
        from scipy import fft

        (shape, spectrum), (rows, columns) = self._spectrum, self._padding.plane
        waves = fft.rfft2(stack.astype(np.float64, copy=False), shape, workers=self._threads)
        waves *= spectrum if sign > 0 else spectrum.conj()
        found = fft.irfft2(waves, shape, overwrite_x=True, workers=self._threads)
        found = self._padding.cropped(found[:, :rows, :columns], adjoint=sign < 0)
        gain = math.prod(np.abs(taps.weights).sum() for taps in self._passes)
        rounding = np.finfo(np.float64).eps * gain * np.abs(stack).max(axis=(1, 2))
        sound = np.abs(found).min(axis=(1, 2)) > _CLEAR_OF_ROUNDING * rounding
        return found.astype(stack.dtype) if sound.all() else None


class _Taps:
    """A kernel's entries that are not 0 and can reach the plane, each with where it reads."""

    def __init__(self, kernel: Array, farthest: Array) -> None:
        places = np.argwhere(kernel)
        moves = (np.array(kernel.shape) - 1) // 2 - places
        in_reach = (np.abs(moves) <= farthest).all(axis=1)
        self.down, self.right = moves[in_reach].T
        self.weights = kernel[tuple(places[in_reach].T)].astype(np.float64)
        self.reach = np.abs(moves[in_reach]).max(axis=0, initial=0)

    def __len__(self) -> int:
        return len(self.weights)
