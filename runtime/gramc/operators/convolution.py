"""`blur` and `convolve`, by direct sums. A large job takes transforms, where those are sound."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gramc.kernels import Kernel
from gramc.memory import aligned
from gramc.operators.arguments import Arguments
from gramc.operators.base import Operator, Shape
from gramc.operators.profiles import SIGMA_PER_FWHM, gaussian_taps
from gramc.operators.shifts import Terms, sum_terms, team_size, whole_blocks
from gramc.problem import Array
from gramc.simd.jit import inlined
from gramc.simd.memory import load, store
from gramc.simd.team import run_team
from gramc.simd.vector import LANES

# A transform costs about as much as so many taps, and importing it as so many multiplications.
_TAPS_OF_A_TRANSFORM, _WORK_FOR_A_TRANSFORM = 300, 2 * 10**7
_CLEAR_OF_ROUNDING = 1e3
_SHORTEST_BAND, _MARGINS_A_BAND = 2**13, 6
_ALIGNED_FROM = 128  # columns, from which rows begin on cache lines


class _Line(NamedTuple):
    """All planes as one line, so that short rows fill the vectors too.

    Zeros lie between planes and between rows, and serve the sites on both sides of them.
    """

    rows: int
    columns: int
    padded_rows: int
    padded_columns: int
    margin: int  # the reach of both passes
    last_margin: int  # that of the second
    first_taps: int  # the terms of the first pass


class Convolution(Operator):
    """A kernel of n entries has its centre at index (n − 1) // 2, as in `scipy.signal`."""

    def __init__(self, given: Arguments, shape: Shape, threads: int) -> None:
        super().__init__(shape, shape, max(len(shape) - 2, 0))
        self._plane = (1, *shape)[-2:]
        if given.operator == "blur":
            sigma = given.size("fwhm", may_be_zero=True) * SIGMA_PER_FWHM
            kernels = [gaussian_taps(sigma, shape[-1] - 1)[None, :]]
            if len(shape) > 1:
                kernels.insert(0, gaussian_taps(sigma, shape[-2] - 1)[:, None])
        else:
            kernel = given.array("kernel")
            if not 1 <= kernel.ndim <= min(len(shape), 2):
                wanted = "one axis" if len(shape) == 1 else "one or two axes"
                raise given.fault("kernel", f"must have {wanted}, not {kernel.ndim}")
            kernels = [np.atleast_2d(kernel)]
        self._passes, self._threads = [_Taps(kernel, self._plane) for kernel in kernels], threads
        above, left = np.max([each.reach for each in self._passes], axis=0).tolist()
        width = self._plane[1] + left
        width += -width % 8 if width >= _ALIGNED_FROM else 0
        self._padded = self._plane[0] + above, width
        starts = np.concatenate([each.down * width + each.right for each in self._passes])
        weights = np.concatenate([each.weights for each in self._passes])
        self._terms = {sign: Terms(sign * starts, 0 * starts, weights) for sign in (1, -1)}
        last_margin = whole_blocks(left) if len(kernels) > 1 else 0
        margin = whole_blocks(above * width + left) + last_margin
        self._line = _Line(*self._plane, *self._padded, margin, last_margin, len(self._passes[0]))

    def forward_into(self, out: Array, x: Array) -> None:
        self._convolve(out, x, 1, onto=False)

    def add_adjoint(self, out: Array, y: Array) -> None:
        self._convolve(out, y, -1, onto=True)

    def _forward(self, stack: Array) -> Array:
        return self._convolved(stack, 1)

    def _adjoint(self, stack: Array) -> Array:
        return self._convolved(stack, -1)

    def _convolved(self, stack: Array, sign: int) -> Array:
        self._convolve(found := np.empty(stack.shape, stack.dtype), stack, sign, onto=False)
        return found

    def _convolve(self, out: Array, given: Array, sign: int, onto: bool) -> None:
        """With a `sign` of −1 the kernel is mirrored."""
        stack, taps = given.reshape(-1, *self._plane), len(self._terms[sign].weight)
        large = taps > _TAPS_OF_A_TRANSFORM and taps * stack[0].size > _WORK_FOR_A_TRANSFORM
        found = self._transformed(stack, sign) if large else None
        if found is None and out.flags.c_contiguous:
            self._sum(out, stack, sign, onto)
            return
        if found is None:
            self._sum(found := np.empty(out.shape, out.dtype), stack, sign, onto=False)
        if onto:
            out += found.reshape(out.shape)
        else:
            out[:] = found.reshape(out.shape)

    def _sum(self, out: Array, stack: Array, sign: int, onto: bool) -> None:
        line, terms = self._line, self._terms[sign]
        # An array that may not be written has a type of its own, and would need its own kernel.
        source, target = np.require(stack, requirements="CAW").reshape(-1), out.reshape(-1)
        size = len(stack) * math.prod(self._padded)
        members = team_size(self._threads, size * len(terms.weight))
        share = whole_blocks(-(-size // members))
        band = min(max(_SHORTEST_BAND, _MARGINS_A_BAND * line.margin), share)

        def work(member: int, _: Array) -> None:
            room = aligned((2, band + 2 * line.margin), source.dtype)
            begin, end = member * share, (member + 1) * share
            _sum_bands(target, source, onto, line, terms, *room, begin, end)

        run_team(work, members)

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
        """None if a value is lost in the rounding of the whole, and so may have the wrong sign."""
        from scipy import fft

        (shape, spectrum), (rows, columns) = self._spectrum, self._plane
        waves = fft.rfft2(stack.astype(np.float64, copy=False), shape, workers=self._threads)
        waves *= spectrum if sign > 0 else spectrum.conj()
        found = fft.irfft2(waves, shape, overwrite_x=True, workers=self._threads)
        found = found[:, :rows, :columns]
        gain = math.prod(np.abs(taps.weights).sum() for taps in self._passes)
        rounding = np.finfo(np.float64).eps * gain * np.abs(stack).max(axis=(1, 2))
        sound = np.abs(found).min(axis=(1, 2)) > _CLEAR_OF_ROUNDING * rounding
        return found.astype(stack.dtype) if sound.all() else None


class _Taps:
    """A kernel's entries that are not 0 and can reach the plane, each with where it reads."""

    def __init__(self, kernel: Array, plane: Shape) -> None:
        places = np.argwhere(kernel)
        moves = (np.array(kernel.shape) - 1) // 2 - places
        in_reach = (np.abs(moves) < plane).all(axis=1)
        self.down, self.right = moves[in_reach].T
        self.weights = kernel[tuple(places[in_reach].T)].astype(np.float64)
        self.reach = np.abs(moves[in_reach]).max(axis=0, initial=0)

    def __len__(self) -> int:
        return len(self.weights)


@inlined
def _transfer(sites: Array, band: Array, line: _Line, low: int, inward: bool, onto: bool) -> None:
    """Between sites without padding, and the band of their line that begins at `low`."""
    source, target = (sites, band) if inward else (band, sites)
    high, width = low + len(band), line.padded_columns
    for number in range(low // width if low > 0 else 0, (high + width - 1) // width):
        plane = number // line.padded_rows
        row, start = number - plane * line.padded_rows, number * width
        site = (plane * line.rows + row) * line.columns
        if row < line.rows and site < len(sites):
            read, written = (site, start - low) if inward else (start - low, site)
            at = low - start if low > start else 0
            end = line.columns if start + line.columns < high else high - start
            while at + LANES <= end:
                values = load(source, read + at)
                store(target, written + at, values + load(target, written + at) if onto else values)
                at += LANES
            while at < end:
                place, value = np.uintp(written + at), source[np.uintp(read + at)]
                target[place] = value + target[place] if onto else value
                at += 1


@Kernel
def _sum_bands(
    target: Array,
    source: Array,
    onto: bool,
    line: _Line,
    terms: Terms,
    given: Array,
    made: Array,
    begin: int,
    end: int,
) -> None:
    """Of the line's stretch `begin:end`, a band at a time, which stays in the cache."""
    longest, taps = len(given) - 2 * line.margin, len(terms.weight)
    for low in range(begin, end, longest):
        length = longest if low + longest < end else end - low
        for at in range(0, len(given), LANES):
            store(given, at, 0.0)
        _transfer(source, given, line, low - line.margin, np.bool_(True), np.bool_(False))
        read, written, origin, margin = given, made, line.margin, line.last_margin
        first, last = 0, line.first_taps
        for _ in range(1 + (last < taps)):
            size = length + 2 * margin
            sum_terms(written[:size], read, origin - margin, size, terms, first, last, False)
            read, written, origin, margin, first, last = written, read, margin, 0, last, taps
        _transfer(target, read[origin : origin + length], line, low, np.bool_(False), onto)
