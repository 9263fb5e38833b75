"""Periodic and mirrored borders: what an operator reads past the ends of an axis.

In come a kernel or a stack of grids, with a border for each axis. Out come the kernel wrapped to
one period, the grids padded by their continuation, or the adjoint of that padding.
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


def continued(size: int, before: int, after: int, border: Border) -> Array:
    """The site that each place of a longer axis repeats, or −1 where that reads 0."""
    places = np.arange(-before, size + after)
    if border == "free":
        return np.where((places >= 0) & (places < size), places, -1)
    places %= size * (2 if border == "mirrored" else 1)
    return np.minimum(places, 2 * size - 1 - places)


class _PerThread(threading.local):
    workspace: Array | None = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A copy starts empty, so that whatever holds an operator can be pickled."""
        return _PerThread, ()


class Padding:
    """Margins around all but the first axis of a stack. Those of a free axis hold zeros."""

    def __init__(self, sizes: Sequence[int], margins: Sequence[int], borders: Sequence[Border]):
        self._axes = list(zip(margins, sizes, borders, strict=True))
        self.grid = tuple(size + 2 * n for n, size, _ in self._axes)
        self._own = _PerThread()
        self._inside = [slice(n, n + size) for n, size, _ in self._axes]

    def workspace(self, stack: Array) -> Array:
        """Two padded stacks. Each thread keeps its own, as fresh pages cost more than the sums."""
        shape, held = (2, len(stack), *self.grid), self._own.workspace
        if held is None or (held.shape, held.dtype) != (shape, stack.dtype):
            held = self._own.workspace = np.empty(shape, stack.dtype)
        return held

    def __bool__(self) -> bool:
        return any(n for n, _, _ in self._axes)

    def padded(self, stack: Array, adjoint: bool) -> Array:
        """The stack between margins of its continuation; or, as cropping's adjoint, of zeros."""
        if not self:
            return stack
        whole: Array = self.workspace(stack)[0]
        whole[:, *self._inside] = stack
        for margin, source in self._copies(whole):
            margin[:] = 0 if adjoint or source is None else source
        return whole

    def cropped(self, whole: Array, adjoint: bool) -> Array:
        """A view of the inside. As the adjoint of padding, it first adds the margins to that."""
        for margin, source in reversed(self._copies(whole)) if adjoint else ():
            if source is not None:
                source += margin
        return whole[:, *self._inside]

    def _copies(self, whole: Array) -> list[tuple[Array, Array | None]]:
        """Each margin, beside any sites that it repeats. Later axes' copies fill the corners."""
        pairs: list[tuple[Array, Array | None]] = []
        for axis, (n, size, border) in enumerate(self._axes, 1):
            lines = whole[*[slice(None)] * (axis + 1), *self._inside[axis:]].swapaxes(axis, 0)
            first, last = lines[n : 2 * n], lines[size : size + n]
            sources = {"periodic": (last, first), "mirrored": (first[::-1], last[::-1])}
            before, after = sources.get(border, (None, None))
            pairs += [(lines[:n], before), (lines[size + n :], after)] if n else []
        return pairs
