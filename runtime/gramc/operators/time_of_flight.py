"""Time of tof: each sample of each slab is spread over the bins along its ray.

In come a view's slabs. Out comes a row of time-of-flight bins for each sample; the adjoint goes the
other way.

The spread depends on t alone, so one table serves every view. A row of it fills the lanes.
"""

import math
from typing import NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.jit import inlined
from gramc.backend.memory import aligned, require_memory
from gramc.backend.simd.memory import load, store
from gramc.backend.simd.vector import LANES, cast, total
from gramc.operators.geometry import Timing, centred
from gramc.operators.profiles import Profile
from gramc.operators.shear import View
from gramc.operators.shifts import BLOCK, whole_blocks

# Each of these two misplaces about 1% of a point's peak, and far less of anything wider.
_SLABS_A_SIGMA = 2.5
_ROWS_A_SIGMA = 40
_ROWS_A_PIXEL = 16
_FRACTION = 16  # bits of a place in the table that lie after the point


class TofTables(NamedTuple):
    table: Array  # [place, bin along the ray], in whole blocks
    place: Array  # [view, sample]: where in the table its first slab lies
    step: Array  # [view]: from one slab to the next
    reached: Array  # [view, sample, 2]: the range of slabs in which it can hold anything


def slab_spacing(timing: Timing) -> float:
    spacing = timing.sigma / _SLABS_A_SIGMA
    return spacing if spacing > math.sqrt(2) else 0.0  # lines may be that far apart themselves


def plan_time_of_flight(views: list[View], timing: Timing) -> TofTables:
    # Sharing between two slabs has already added this much variance, on average.
    profile = Profile(1, 0, math.sqrt(timing.sigma**2 - slab_spacing(timing) ** 2 / 6))
    row_step = max(timing.sigma / _ROWS_A_SIGMA, 1 / _ROWS_A_PIXEL)
    samples = np.arange(max(view.samples for view in views))
    reached = np.array([_reached(view, samples) for view in views], np.int32)
    first_t = np.array(
        [
            (samples - view.middle) * view.t_per_sample
            + (reached[number, :, 0] - (view.slabs - 1) / 2) * view.t_per_slab
            for number, view in enumerate(views)
        ]
    )
    t_step = np.array([view.t_per_slab for view in views])
    counts = reached[..., 1] - reached[..., 0]
    last_t = first_t + (counts - 1) * t_step[:, None]
    # The kernels check no bounds: the table reaches past every slab that they visit.
    middle = math.ceil(np.abs([first_t, last_t])[:, counts > 0].max() / row_step) + 2
    shape = 2 * middle + 1, whole_blocks(timing.count)
    require_memory(40 * math.prod(shape), "the table of a time-of-tof spread")
    table = aligned(shape, np.float32)
    distance = centred(timing.count) * timing.width - centred(len(table))[:, None] * row_step
    table[:, : timing.count] = profile.share(distance, timing.width)
    place, step = (
        np.rint(rows * 2**_FRACTION).astype(np.int64)
        for rows in (first_t / row_step + middle + 0.5, t_step / row_step)
    )
    return TofTables(table, place, step, reached)


def _reached(view: View, samples: Array) -> Array:
    least, most = np.full(view.slabs, view.samples), np.full(view.slabs, -1)
    slabs = view.slab.astype(np.intp)
    np.minimum.at(least, slabs, view.shift)
    np.maximum.at(most, slabs, view.shift + 2 * (view.length - 1))
    inside = (least <= samples[:, None]) & (samples[:, None] <= most)
    ends = inside.argmax(axis=1), view.slabs - inside[:, ::-1].argmax(axis=1)
    return np.asarray(np.stack(ends, axis=1) * inside.any(axis=1, keepdims=True))


@inlined
def slabs_to_spreads(spreads: Array, slabs: Array, tof: TofTables, view: int) -> None:
    table, step, width = tof.table, tof.step[view], spreads.shape[1]
    for sample in range(len(spreads)):
        first, last = tof.reached[view, sample, 0], tof.reached[view, sample, 1]
        for at in range(0, width, BLOCK):
            low = high = cast(0, spreads.dtype)
            place = tof.place[view, sample]
            for slab in range(np.uintp(first), np.uintp(last)):
                value = slabs[slab, sample & 1, np.uintp(sample >> 1)]
                row = (place >> _FRACTION) * width + at
                low += value * cast(load(table, row), spreads.dtype)
                high += value * cast(load(table, row + LANES), spreads.dtype)
                place += step
            store(spreads, sample * width + at, low)
            store(spreads, sample * width + at + LANES, high)


@inlined
def spreads_to_slabs(slabs: Array, spreads: Array, tof: TofTables, view: int) -> None:
    table, step, width = tof.table, tof.step[view], spreads.shape[1]
    for sample in range(len(spreads)):
        first, last = tof.reached[view, sample, 0], tof.reached[view, sample, 1]
        for at in range(0, width, BLOCK):
            low, high = (
                load(spreads, sample * width + at),
                load(spreads, sample * width + at + LANES),
            )
            place = tof.place[view, sample]
            for slab in range(np.uintp(first), np.uintp(last)):
                row = (place >> _FRACTION) * width + at
                value = total(
                    low * cast(load(table, row), spreads.dtype)
                    + high * cast(load(table, row + LANES), spreads.dtype)
                )
                entry = slab, sample & 1, np.uintp(sample >> 1)
                slabs[entry] = slabs[entry] + value if at else value
                place += step
