"""`blur` and `convolve`, by direct sums. A large job takes transforms, where those are sound."""

import math
from functools import cached_property

import numpy as np

from gramc.kernels import Kernel
from gramc.memory import aligned
from gramc.operators.arguments import Arguments
from gramc.operators.base import Operator, Shape
from gramc.operators.profiles import SIGMA_PER_FWHM, gaussian_taps
from gramc.operators.shifts import BLOCK, Terms, sum_terms, team_size, whole_blocks
from gramc.problem import Array
from gramc.simd.team import run_team

# A transform costs about as much as so many taps, and importing it as so many multiplications.
_TAPS_OF_A_TRANSFORM, _WORK_FOR_A_TRANSFORM = 300, 2 * 10**7
_CLEAR_OF_ROUNDING = 1e3


class Convolution(Operator):
    """A kernel of n entries has its centre at index (n − 1) // 2, as in `scipy.signal`."""

    def __init__(self, given: Arguments, shape: Shape, threads: int) -> None:
        super().__init__(shape, shape, max(len(shape) - 2, 0))
        self._plane = (1, *shape)[-2:]
        if given.operator == "blur":
            sigma = given.size("fwhm", may_be_zero=True) * SIGMA_PER_FWHM
            kernels = [gaussian_taps(sigma, shape[-1] - 1)[None, :]]
            if len(shape) > 1:
                kernels.append(gaussian_taps(sigma, shape[-2] - 1)[:, None])
        else:
            kernel = given.array("kernel")
            if not 1 <= kernel.ndim <= min(len(shape), 2):
                wanted = "one axis" if len(shape) == 1 else "one or two axes"
                raise given.fault("kernel", f"must have {wanted}, not {kernel.ndim}")
            kernels = [np.atleast_2d(kernel)]
        self._passes, self._threads = [_Taps(kernel, self._plane) for kernel in kernels], threads
        # Zeros between planes and between rows, which serve the sites on both sides of them.
        above, left = np.max([each.reach for each in self._passes], axis=0).tolist()
        self._padded = self._plane[0] + above, self._plane[1] + left
        self._margin = whole_blocks(above * self._padded[1] + left) + BLOCK

    def _forward(self, stack: Array) -> Array:
        return self._convolved(stack, 1)

    def _adjoint(self, stack: Array) -> Array:
        return self._convolved(stack, -1)

    def _convolved(self, stack: Array, sign: int) -> Array:
        """With a `sign` of −1 the kernel is mirrored."""
        stack, taps = stack.reshape(-1, *self._plane), sum(map(len, self._passes))
        large = taps > _TAPS_OF_A_TRANSFORM and taps * stack[0].size > _WORK_FOR_A_TRANSFORM
        found = self._transformed(stack, sign) if large else None
        return self._summed(stack, sign) if found is None else found

    def _summed(self, stack: Array, sign: int) -> Array:
        """All planes are one line, so that short rows fill the vectors too."""
        shape, margin, (rows, columns) = (len(stack), *self._padded), self._margin, self._plane
        size = math.prod(shape)
        source, target = aligned((2, whole_blocks(size) + 2 * margin), stack.dtype)
        source[margin:][:size].reshape(shape)[:, :rows, :columns] = stack
        for taps in self._passes:
            starts = sign * (taps.down * shape[2] + taps.right)
            terms = Terms(starts, np.zeros_like(starts), taps.weights.astype(stack.dtype))
            _sum_in_threads(target[margin:-margin], source, margin, terms, self._threads)
            source, target = target, source
        return np.asarray(source[margin:][:size].reshape(shape)[:, :rows, :columns])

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


def _sum_in_threads(target: Array, source: Array, origin: int, terms: Terms, threads: int) -> None:
    members = team_size(threads, len(target) * len(terms.weight))
    share = whole_blocks(-(-len(target) // members))

    def work(member: int, _: Array) -> None:
        _sum(target[member * share :][:share], source, origin + member * share, terms)

    run_team(work, members)


@Kernel
def _sum(target: Array, source: Array, origin: int, terms: Terms) -> None:
    sum_terms(target, source, origin, len(target), terms, 0, len(terms.weight), False)
