"""An image's local jet: at each site its value, its slope, and its greatest and least curvature.

In comes a smoothed image. Out come those four maps, none of which changes when the image turns.
"""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.jit import inlined
from gramc.backend.kernels import Kernel
from gramc.backend.simd.functions import maximum, minimum, polynomial, sqrt
from gramc.backend.simd.memory import load, store
from gramc.backend.simd.vector import LANES, Lanes, cast
from gramc.backend.threads import run_team
from gramc.operators.borders import continued
from gramc.operators.neighbourhoods import Neighbourhoods
from gramc.operators.shifts import team_size

MAPS = 4
# cos(acos(r) / 3) as a polynomial in √(1 + r), in which it is smooth. It is right to 10⁻¹⁰.
_THIRD_OF_AN_ANGLE = tuple(
    np.polynomial.Chebyshev.interpolate(
        lambda u: np.cos(np.arccos(u * u - 1) / 3), 10, (0, math.sqrt(2))
    )
    .convert(kind=np.polynomial.Polynomial)
    .coef.tolist()
)


class Maps:
    """A stack of images, filled in turn. Each has room after it for a last, partial vector."""

    def __init__(self, count: int, shape: Sequence[int], dtype: type) -> None:
        self._shape, self._filled = tuple(shape), 0
        self._rows: Array = np.empty((count, math.prod(shape) + LANES), dtype)

    @property
    def images(self) -> Array:
        return self._rows[:, :-LANES].reshape(-1, *self._shape)

    def add(self, image: Array) -> None:
        self.images[self._filled] = image
        self._filled += 1

    def add_jet(self, image: Array, unit: float, near: Neighbourhoods) -> Array:
        """By central differences, in that unit of length."""
        padded = np.empty(math.prod(size + 2 for size in image.shape) + LANES, image.dtype)
        grid = padded[:-LANES].reshape([size + 2 for size in image.shape])
        grid[(slice(1, -1),) * image.ndim], padded[-LANES:] = image, 0
        for axis, (size, border) in enumerate(zip(image.shape, near.borders, strict=True)):
            lines, sources = grid.swapaxes(0, axis), continued(size, 1, 1, border) + 1
            lines[0], lines[-1] = lines[sources[0]], lines[sources[-1]]
        strides = np.array(grid.strides) // grid.itemsize
        corners = np.indices((*image.shape[:-1], 1), sparse=True)
        starts = np.ravel(sum((n + 1) * stride for n, stride in zip(corners, strides, strict=True)))
        own, self._filled = slice(self._filled, self._filled + MAPS), self._filled + MAPS
        steps, width = np.array(near.steps(unit), image.dtype), image.shape[-1]
        # A row that is shorter than a vector spills into the next, so such rows go in order.
        members = (
            min(team_size(near.threads, 16 * image.size), len(starts)) if width >= LANES else 1
        )

        def work(member: int, _: Array) -> None:
            share = len(starts) * member // members, len(starts) * (member + 1) // members
            _kernel(image.ndim)(self._rows[own], padded, starts, width, strides, steps, *share)

        run_team(work, members)
        return self.images[own]


def jet(image: Array, unit: float, near: Neighbourhoods) -> Array:
    return Maps(MAPS, image.shape, image.dtype.type).add_jet(image, unit, near)


@inlined
def _curvature(grid: Array, at: int, strides: Array, steps: Array, a: int, b: int) -> Lanes:
    one, other = strides[a], strides[b]
    if a == b:
        here = load(grid, at)
        return ((load(grid, at + one) - here) + (load(grid, at - one) - here)) * steps[a] * steps[a]
    ahead = load(grid, at + one + other) - load(grid, at + one - other)
    behind = load(grid, at - one + other) - load(grid, at - one - other)
    return (ahead - behind) * (0.25 * steps[a] * steps[b])


@cache
def _kernel(axes: int) -> Kernel:
    def jets(
        out: Array,
        grid: Array,
        starts: Array,
        width: int,
        strides: Array,
        steps: Array,
        begin: int,
        end: int,
    ) -> None:
        """The curvatures are the Hessian's outer eigenvalues; on four axes, bounds on them."""
        pitch = out.shape[1]
        for row in range(begin, end):
            for start in range(0, width, LANES):
                column = width - LANES if 0 < start > width - LANES else start
                at, place = starts[row] + column, row * width + column
                slope = mean = spread = cast(0, grid.dtype)
                for a in range(axes):
                    rise = load(grid, at + strides[a]) - load(grid, at - strides[a])
                    slope += rise * rise * (0.25 * steps[a] * steps[a])
                    mean += _curvature(grid, at, strides, steps, a, a) * (1 / axes)
                for a in range(axes):
                    for b in range(a + 1):
                        entry = _curvature(grid, at, strides, steps, a, b) - mean * (a == b)
                        spread += entry * entry * (1 if a == b else 2)
                above = below = sqrt(spread * ((axes - 1) / axes))
                if axes == 3:  # by the trigonometric solution of the cubic
                    unit = 2 / maximum(above, cast(1e-18, grid.dtype))
                    xx = (_curvature(grid, at, strides, steps, 0, 0) - mean) * unit
                    yy = (_curvature(grid, at, strides, steps, 1, 1) - mean) * unit
                    xy = _curvature(grid, at, strides, steps, 0, 1) * unit
                    xz = _curvature(grid, at, strides, steps, 0, 2) * unit
                    yz = _curvature(grid, at, strides, steps, 1, 2) * unit
                    twice = (xy * xy - xx * yy) * (xx + yy) - xx * yz * yz - yy * xz * xz
                    cosine = twice * 0.5 + xy * xz * yz
                    cosine = minimum(maximum(cosine, cast(-1, grid.dtype)), cast(1, grid.dtype))
                    above = above * polynomial(sqrt(1 + cosine), _THIRD_OF_AN_ANGLE)
                    below = below * polynomial(sqrt(1 - cosine), _THIRD_OF_AN_ANGLE)
                store(out, place, load(grid, at))
                store(out, place + pitch, sqrt(slope))
                store(out, place + 2 * pitch, mean + above)
                store(out, place + 3 * pitch, mean - below)

    return Kernel(jets)
