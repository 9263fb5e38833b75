"""`components`: the connected regions of a mask, numbered and then grown through another.

In come the masks, and which axes are periodic. Out comes each site's number, or 0.

Sites are joined by their faces. Regions are found as runs along the last axis, so the work for a
site is one vector comparison.
"""

import math
from collections.abc import Sequence

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.jit import inlined
from gramc.backend.kernels import Kernel
from gramc.operators.arguments import Arguments
from gramc_compiler.ir.program import Border

_OPEN, _QUEUED = -1, -2  # of a site that a region may grow into


def numbered(given: Arguments, values: Array, _: int, borders: Sequence[Border]) -> Array:
    """`components` as the language calls it. Each draw is numbered on its own."""
    shape, masks = given.result_shape, [is_set(values)]
    if "within" in given:
        masks.append(is_set(np.asarray(given.values["within"])))
        if masks[1].shape[-len(shape) :] != shape:
            wanted = f"{list(shape)}, not {list(masks[1].shape)}"
            raise given.fault("within", f"must have the shape of the mask, {wanted}")
    masks = list(np.broadcast_arrays(*masks))
    smallest = given.size("smallest", may_be_zero=True)
    periodic = [border == "periodic" for border in borders]
    found = [
        components(*(mask[draw] for mask in masks), smallest=smallest, periodic=periodic)
        for draw in np.ndindex(masks[0].shape[: -len(shape)])
    ]
    return np.reshape(found[0] if len(found) == 1 else found, masks[0].shape)


def is_set(values: Array) -> Array:
    """Neither 0 nor NaN."""
    return (values > 0) | (values < 0)


def components(
    mask: Array, within: Array | None = None, *, smallest: float = 0, periodic: Sequence[bool] = ()
) -> Array:
    """Numbers the regions of `mask` in the order of their first sites, as `scipy.ndimage.label`.

    Those of fewer than `smallest` sites are dropped. The others then grow through `within`.
    """
    rows = np.zeros((mask.size // mask.shape[-1], mask.shape[-1] + 1), bool)
    rows[:, :-1] = mask.reshape(len(rows), -1)
    # Each run's first site and the one after its last, in rows that end in a spare site.
    ends = np.flatnonzero(np.diff(rows.ravel(), prepend=False))
    firsts = np.searchsorted(ends[::2], np.arange(len(rows) + 1) * rows.shape[1])
    parents, sizes = np.arange(len(ends) // 2), np.zeros(len(ends) // 2 + 1, np.int64)
    numbers = np.zeros(mask.shape, np.int32 if mask.size < 2**31 else np.int64)
    grid = _grid(mask.shape, periodic)
    _number_runs(numbers.reshape(-1), *grid, ends, firsts, parents, sizes, float(smallest))
    return numbers if within is None else grown(numbers, within | mask, sizes, periodic)


def grown(seeds: Array, within: Array, sizes: Array, periodic: Sequence[bool] = ()) -> Array:
    """Gives each site of `within` to the numbered region that reaches it in the fewest steps.

    A tie goes to the one that set out nearest, then to the larger by `sizes`, then to the earlier.
    """
    numbers, places = seeds.copy(), np.flatnonzero(within & (seeds == 0))
    numbers.reshape(-1)[places] = _OPEN
    work, offsets = np.empty((2, len(places)), np.int64), np.zeros((seeds.size, seeds.ndim), "i2")
    strides = np.array([math.prod(seeds.shape[n + 1 :]) for n in range(seeds.ndim)])
    _grow(
        numbers.reshape(-1), *_grid(seeds.shape, periodic), strides, sizes, places, *work, offsets
    )
    return numbers


def _grid(shape: Sequence[int], periodic: Sequence[bool]) -> tuple[Array, Array]:
    return np.array(shape, np.int64), np.array(periodic or [False] * len(shape), bool)


@inlined
def _root(parents: Array, run: int) -> int:
    while parents[run] != run:
        parents[run] = parents[parents[run]]
        run = parents[run]
    return run


@inlined
def _join(parents: Array, one: int, other: int) -> None:
    """The earlier run stays the root."""
    one, other = _root(parents, one), _root(parents, other)
    parents[one if one > other else other] = other if one > other else one


@Kernel
def _number_runs(
    numbers: Array,
    shape: Array,
    rings: Array,
    ends: Array,
    firsts: Array,
    parents: Array,
    sizes: Array,
    smallest: float,
) -> None:
    """Joins the runs that touch, and paints them. It leaves each number's size in `sizes`."""
    rows, width = len(firsts) - 1, shape[-1] + 1
    for row in range(rows):
        first, last, stride = firsts[row], firsts[row + 1], 1
        if first == last:
            continue
        if rings[-1] and ends[2 * last - 1] - ends[2 * first] == width - 1:
            _join(parents, first, last - 1)
        for axis in range(len(shape) - 2, -1, -1):
            at_start = row // stride % shape[axis] == 0
            before = row + (shape[axis] - 1) * stride if at_start else row - stride
            stride *= shape[axis]
            if at_start and not rings[axis]:
                continue
            own, other, shift = first, firsts[before], (row - before) * width
            while own < last and other < firsts[before + 1]:
                end, other_end = ends[2 * own + 1], ends[2 * other + 1] + shift
                if ends[2 * own] < other_end and ends[2 * other] + shift < end:
                    _join(parents, own, other)
                own, other = own + (end <= other_end), other + (end > other_end)
    for run in range(len(parents)):
        parents[run] = parents[parents[run]]
        sizes[parents[run] + 1] += ends[2 * run + 1] - ends[2 * run]
    count = 0
    for row in range(rows):
        for run in range(firsts[row], firsts[row + 1]):
            if parents[run] != run:
                parents[run] = parents[parents[run]]
            elif sizes[run + 1] >= smallest:
                count += 1
                parents[run], sizes[count] = count, sizes[run + 1]
            else:
                parents[run] = 0
            number = parents[run]
            if number:
                for site in range(ends[2 * run] - row, ends[2 * run + 1] - row):
                    numbers[np.uintp(site)] = number


@inlined
def _neighbour(site: int, place: int, step: int, size: int, stride: int, ring: bool) -> int:
    """Or the site itself, at an end."""
    if 0 <= place + step < size:
        return site + step * stride
    return site - step * (size - 1) * stride if ring else site


@Kernel
def _grow(
    numbers: Array,
    shape: Array,
    rings: Array,
    strides: Array,
    sizes: Array,
    places: Array,
    queue: Array,
    chosen: Array,
    offsets: Array,
) -> None:
    """Fills the open `places` a layer at a time. `offsets` lead back to where a region set out."""
    axes, low, high = len(shape), 0, 0
    for site in places:
        rest, touches = site, False
        for axis in range(axes):
            place, rest = divmod(rest, strides[axis])
            for step in (-1, 1):
                near = _neighbour(site, place, step, shape[axis], strides[axis], rings[axis])
                touches |= numbers[near] > 0
        if touches:
            numbers[site], queue[high], high = _QUEUED, site, high + 1
    while low < high:
        layer = range(low, high)
        low = high
        for entry in layer:
            site = queue[entry]
            rest, best, least = site, 0, np.inf
            for axis in range(axes):
                place, rest = divmod(rest, strides[axis])
                for step in (-1, 1):
                    near = _neighbour(site, place, step, shape[axis], strides[axis], rings[axis])
                    number = numbers[near]
                    if number == _OPEN:
                        numbers[near], queue[high], high = _QUEUED, near, high + 1
                    elif number > 0:
                        square = 0.0
                        for each in range(axes):
                            square += (offsets[near, each] + step * (each == axis)) ** 2
                        larger = sizes[number] - sizes[best] + 0.5 * (number < best) > 0
                        if square < least or (square == least and larger):
                            best, least = number, square
                            for each in range(axes):
                                offsets[site, each] = offsets[near, each] + step * (each == axis)
            chosen[entry] = best
        for entry in layer:
            numbers[queue[entry]] = chosen[entry]
    for site in places:
        if numbers[site] < 0:
            numbers[site] = 0
