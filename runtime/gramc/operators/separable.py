"""Separable filters: one line of taps along each of an array's last axes.

A filter sums the products of taps and values; or, to erode, takes the least of their sums.

In come the taps, the borders and an array. Out comes the array filtered.

Four rows are summed at once, so that each load serves four sums, and they are filtered along the
last axis while they are in the cache.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.jit import inlined
from gramc.backend.kernels import Kernel
from gramc.backend.memory import aligned
from gramc.backend.simd.memory import load, store
from gramc.backend.simd.pointers import as_entries
from gramc.backend.simd.vector import LANES, Lanes, cast, lane_numbers, where
from gramc.backend.threads import run_team
from gramc.operators.borders import continued, gaussian_on
from gramc.operators.shifts import team_size
from gramc_compiler.ir.program import Border

_ROWS = 4


class LineFilter(NamedTuple):
    """`out[n]` is the sum of `taps[t] * given[sources[n + t]]`, where a source of −1 is 0."""

    taps: Array
    sources: Array

    @staticmethod
    def of(kernel: Array, size: int, border: Border) -> "LineFilter":
        """The convolution with a kernel that is centred at (n − 1) // 2."""
        sources = continued(size, len(kernel) // 2, (len(kernel) - 1) // 2, border)
        return LineFilter(kernel[::-1].astype(np.float64), sources)

    @staticmethod
    def gaussian(sigma: float, size: int, border: Border) -> "LineFilter":
        return LineFilter.of(gaussian_on(size, border, sigma), size, border)

    @property
    def changes(self) -> bool:
        return len(self.taps) > 1 or self.taps[0] not in (0, 1)


def smoothed(
    values: Array, sigmas: Sequence[float], borders: Sequence[Border], threads: int = 1
) -> Array:
    """Under a Gaussian along each of the last axes."""
    sizes = values.shape[values.ndim - len(sigmas) :]
    filters = list(map(LineFilter.gaussian, sigmas, sizes, borders))
    filter_into(out := np.empty(values.shape, values.dtype), values, filters, False, threads)
    return out


def eroded(
    values: Array, costs: Sequence[Array], borders: Sequence[Border], threads: int = 1
) -> Array:
    """The least of the nearby values, each with the costs of its offsets along the last axes."""
    filters = list(map(LineFilter.of, costs, values.shape[values.ndim - len(costs) :], borders))
    filter_into(out := np.empty(values.shape, values.dtype), values, filters, False, threads, True)
    return out


def filter_into(
    out: Array,
    values: Array,
    filters: Sequence[LineFilter],
    onto: bool,
    threads: int,
    least: bool = False,
) -> None:
    """Filters into `out`, or adds that `onto` it. Both have one shape, and share no memory."""
    *outer, along = filters
    shape = values.shape
    down = outer.pop() if outer and outer[-1].changes else None
    for axis, each in enumerate(outer, len(shape) - len(filters)):
        if each.changes:
            stack = values.reshape(-1, shape[axis], math.prod(shape[axis + 1 :]))
            values = np.empty(stack.shape, values.dtype)
            _filter_planes(values, stack, each, _unchanged(1, least), False, threads, least)
    stack = values.reshape(-1, *shape[-2:]) if down else values.reshape(1, -1, shape[-1])
    _filter_planes(
        out, stack, down or _unchanged(stack.shape[1], least), along, onto, threads, least
    )


def _unchanged(size: int, least: bool) -> LineFilter:
    return LineFilter(np.array([0.0 if least else 1.0]), np.arange(size))


def _filter_planes(
    out: Array,
    stack: Array,
    down: LineFilter,
    along: LineFilter,
    onto: bool,
    threads: int,
    least: bool,
) -> None:
    planes, rows, columns = stack.shape
    source = np.require(stack, requirements=["C", "W", "A"])  # one kind of array, so one kernel
    if columns < LANES:
        source = np.zeros((planes, rows, LANES), stack.dtype)
        source[..., :columns] = stack
    direct = columns >= LANES and out.flags.c_contiguous and out.dtype == stack.dtype
    target = out.reshape(stack.shape) if direct else np.empty_like(source)
    taps = np.full(len(down.taps) + 2 * (_ROWS - 1), np.inf if least else 0, stack.dtype)
    taps[_ROWS - 1 : 1 - _ROWS] = down.taps
    filters = LineFilter(taps, down.sources), along._replace(taps=along.taps.astype(stack.dtype))
    blocks = planes * -(-rows // _ROWS)
    members = min(blocks, team_size(threads, stack.size * (len(down.taps) + len(along.taps))))
    margin = -(-len(along.taps) // (2 * LANES)) * LANES

    def work(member: int, _: Array) -> None:
        lines = aligned((_ROWS, -(-columns // LANES) * LANES + 2 * margin), stack.dtype)
        share = blocks * member // members, blocks * (member + 1) // members
        _kernel(least)(target, source, *filters, columns, lines, margin, *share, onto and direct)

    run_team(work, members)
    if not direct:
        found = target[..., :columns].reshape(out.shape)
        out[:] = out + found if onto else found


@inlined
def _put(target: Array, at: int, values: Lanes, written: int, onto: bool) -> None:
    """The first lanes may have been `written` by the vector before, which this one overlaps."""
    if onto:
        values = load(target, at) + where(lane_numbers(np.int32) >= written, values, 0)
    store(target, at, values)


@inlined
def _step(least: bool, so_far: Lanes, tap: float, values: Lanes) -> Lanes:
    return where(values + tap < so_far, values + tap, so_far) if least else so_far + tap * values


@cache
def _kernel(least: bool) -> Kernel:
    nothing = math.inf if least else 0.0

    def filter_rows(
        target: Array,
        source: Array,
        down: LineFilter,
        along: LineFilter,
        columns: int,
        lines: Array,
        margin: int,
        begin: int,
        end: int,
        onto: bool,
    ) -> None:
        """Filters the blocks of rows `begin:end`. Three taps at each end of `down` are idle."""
        rows, width, pitch = source.shape[1], source.shape[2], lines.shape[1]
        blocks, before = (rows + _ROWS - 1) // _ROWS, len(along.taps) // 2
        (weights, sources), (taps, repeated) = as_entries((down, along))
        line = as_entries(lines)
        for block in range(begin, end):
            plane, row = block // blocks, block % blocks * _ROWS
            count = _ROWS if row + _ROWS <= rows else rows - row
            for start in range(0, width, LANES):
                at = start if start + LANES <= width else width - LANES
                a = b = c = d = cast(nothing, source.dtype)
                for tap in range(len(down.taps) - 2 * _ROWS + 1 + count):
                    if sources[row + tap] >= 0:
                        values = load(source, (plane * rows + sources[row + tap]) * width + at)
                        a = _step(least, a, weights[tap + 3], values)
                        b = _step(least, b, weights[tap + 2], values)
                        c = _step(least, c, weights[tap + 1], values)
                        d = _step(least, d, weights[tap], values)
                store(lines, margin + at, a)
                store(lines, margin + at + pitch, b)
                store(lines, margin + at + 2 * pitch, c)
                store(lines, margin + at + 3 * pitch, d)
            for tap in range(len(along.taps) - 1):
                place = tap if tap < before else tap + columns
                if repeated[place] >= 0:
                    for own in range(margin, _ROWS * pitch, pitch):
                        line[own + place - before] = line[own + repeated[place]]
            for start in range(0, width, LANES):
                at = start if start + LANES <= width else width - LANES
                first = margin + at - before
                a = b = c = d = cast(nothing, source.dtype)
                for tap in range(len(along.taps)):
                    a = _step(least, a, taps[tap], load(lines, first + tap))
                    b = _step(least, b, taps[tap], load(lines, first + tap + pitch))
                    c = _step(least, c, taps[tap], load(lines, first + tap + 2 * pitch))
                    d = _step(least, d, taps[tap], load(lines, first + tap + 3 * pitch))
                place = (plane * rows + row) * width + at
                _put(target, place, a, start - at, onto)
                if count > 1:
                    _put(target, place + width, b, start - at, onto)
                if count > 2:
                    _put(target, place + 2 * width, c, start - at, onto)
                if count > 3:
                    _put(target, place + 3 * width, d, start - at, onto)

    return Kernel(filter_rows)
