"""Periodic and mirrored borders: what an operator reads past the ends of an axis.

In come a kernel or a stack of planes, with a border for each axis. Out come the kernel wrapped to
one period, the planes padded by their continuation, or the adjoint of that padding.
"""

import threading
from collections.abc import Sequence
from typing import Literal

import numpy as np

from gramc.backend.arrays import Array
from gramc.operators.profiles import gaussian_taps
from gramc_compiler.ir.program import Border

PAD_MODES: dict[Border, Literal["constant", "wrap", "symmetric"]] = {
    "free": "constant",
    "periodic": "wrap",
    "mirrored": "symmetric",
}
_WHOLE_GAUSSIAN = 2**20  # taps on each side; a wider Gaussian is level over any period that fits


def wrapped(kernel: Array, axis: int, size: int, border: Border) -> Array:
    """The kernel with taps that read the same site summed, so that none reaches past `size`.

    A mirrored axis repeats after twice its size. The centre stays at index (n − 1) // 2.
    """
    period, count = size * (2 if border == "mirrored" else 1), kernel.shape[axis]
    if border == "free" or count <= period:
        return kernel
    taps = np.moveaxis(kernel, axis, 0)
    summed = np.zeros((period, *taps.shape[1:]))
    np.add.at(summed, (np.arange(count) - (count - 1) // 2 + (period - 1) // 2) % period, taps)
    return np.moveaxis(summed, 0, axis)


def gaussian_on(size: int, border: Border, sigma: float) -> Array:
    """The taps of a Gaussian that can reach a site of such an axis."""
    farthest = size - 1 if border == "free" else _WHOLE_GAUSSIAN
    return wrapped(gaussian_taps(sigma, farthest), 0, size, border)


class _PerThread(threading.local):
    workspace: Array | None = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A copy starts empty, so that whatever holds an operator can be pickled."""
        return _PerThread, ()


class Padding:
    """Margins around the last two axes of a stack. A free axis gets none, as it reads zeros."""

    def __init__(self, plane: Sequence[int], reach: Sequence[int], borders: Sequence[Border]):
        self._sizes, self._borders = tuple(plane), tuple(borders)
        self._margins = [0 if b == "free" else n for n, b in zip(reach, borders, strict=True)]
        self.plane = tuple(size + 2 * n for size, n in zip(plane, self._margins, strict=True))
        self._own = _PerThread()
        self._inside = [slice(n, n + size) for n, size in zip(self._margins, plane, strict=True)]

    def workspace(self, stack: Array) -> Array:
        """Two padded stacks. Each thread keeps its own, as fresh pages cost more than the sums."""
        shape, held = (2, len(stack), *self.plane), self._own.workspace
        if held is None or (held.shape, held.dtype) != (shape, stack.dtype):
            held = self._own.workspace = np.empty(shape, stack.dtype)
        return held

    def __bool__(self) -> bool:
        return any(self._margins)

    def padded(self, stack: Array, adjoint: bool) -> Array:
        """The stack between margins of its continuation; or, as cropping's adjoint, of zeros."""
        if not self:
            return stack
        whole: Array = self.workspace(stack)[0]
        whole[:, *self._inside] = stack
        for margin, source in self._copies(whole):
            margin[:] = 0 if adjoint else source
        return whole

    def cropped(self, whole: Array, adjoint: bool) -> Array:
        """A view of the inside. As the adjoint of padding, it first adds the margins to that."""
        if adjoint:
            for margin, source in reversed(self._copies(whole)):
                source += margin
        return whole[:, *self._inside]

    def _copies(self, whole: Array) -> list[tuple[Array, Array]]:
        """Each margin, beside the sites that it repeats. The columns' copies fill the corners."""
        pairs = []
        left, columns = self._margins[1], self._sizes[1]
        by_axis = whole[..., left : left + columns].swapaxes(-1, -2), whole
        for lines, n, size, border in zip(
            by_axis, self._margins, self._sizes, self._borders, strict=True
        ):
            first, last = lines[..., n : 2 * n], lines[..., size : size + n]
            before, after = (
                (last, first) if border == "periodic" else (first[..., ::-1], last[..., ::-1])
            )
            pairs += [(lines[..., :n], before), (lines[..., size + n :], after)]
        return pairs
