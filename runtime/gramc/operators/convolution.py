"""`blur` and `convolve`, by direct sums. Unlike transforms, those never round to below zero."""

import numpy as np

from gramc.kernels import Kernel
from gramc.operators.arguments import Arguments
from gramc.operators.base import Array, Operator, Shape
from gramc.operators.profiles import SIGMA_PER_FWHM, gaussian_taps
from gramc.operators.shifts import Terms, sum_terms, team_size, whole_blocks
from gramc.simd.team import run_team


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
        self._passes = [_Pass(kernel, self._plane, threads) for kernel in kernels]

    def _forward(self, stack: Array) -> Array:
        return self._convolved(stack, mirrored=False)

    def _adjoint(self, stack: Array) -> Array:
        return self._convolved(stack, mirrored=True)

    def _convolved(self, stack: Array, mirrored: bool) -> Array:
        stack = stack.reshape(-1, *self._plane)
        for each in self._passes:
            stack = each.apply(stack, mirrored)
        return stack


class _Pass:
    def __init__(self, kernel: Array, plane: Shape, threads: int) -> None:
        places = np.argwhere(kernel)
        moves = (np.array(kernel.shape) - 1) // 2 - places
        in_reach = (np.abs(moves) < plane).all(axis=1)
        self._down, self._right = moves[in_reach].T
        self._weights = kernel[tuple(places[in_reach].T)]
        self._margins = np.abs(moves[in_reach]).max(axis=0, initial=0).tolist()
        self._threads = threads

    def apply(self, stack: Array, mirrored: bool) -> Array:
        planes, rows, columns = stack.shape
        above, left = self._margins
        width = whole_blocks(columns)
        padded = np.zeros((planes, rows + 2 * above, width + 2 * left), stack.dtype)
        padded[:, above : above + rows, left : left + columns] = stack
        sign = -1 if mirrored else 1
        terms = Terms.of(
            (above + sign * self._down) * padded.shape[2],
            left + sign * self._right,
            self._weights.astype(stack.dtype),
        )
        found = np.empty((planes, rows, width), stack.dtype)
        members = team_size(self._threads, found.size * len(self._weights))
        run_team(lambda member, _: _convolve(found, padded, terms, member, members), members)
        return found[..., :columns]


@Kernel
def _convolve(found: Array, padded: Array, terms: Terms, member: int, members: int) -> None:
    planes, rows, _ = found.shape
    _, height, width = padded.shape
    for line in range(planes * rows * member // members, planes * rows * (member + 1) // members):
        plane, row = divmod(line, rows)
        origin = (plane * height + row) * width
        sum_terms(found[plane, row], padded, origin, width, terms, 0, len(terms.weight), False)
