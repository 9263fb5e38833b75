"""The last step of a projection: a view's samples are shared among its bins.

In come a view's samples. Out come its bins; the adjoint goes the other way.

The shares come from the pixel's shadow, the blur and the bin's width, integrated. So there is
neither aliasing nor a hole at any width, and the bins may lie anywhere.
"""

import math
from typing import NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.jit import inlined
from gramc.backend.simd.memory import load, store
from gramc.backend.simd.vector import LANES, cast, total
from gramc.operators.geometry import Geometry
from gramc.operators.profiles import Profile
from gramc.operators.shear import View
from gramc.operators.shifts import BLOCK

# Neighbouring bins share samples, and a load that overlaps a recent store in part must wait for it.
_STRIDE = 16


class Bins(NamedTuple):
    first: Array  # [view, bin]: the first sample that a bin reads
    weights: Array  # by view, bin and tap, end to end, with space for a vector that runs over
    starts: Array  # [view]: where its weights begin
    taps: Array  # [view]: how many weights each bin has
    masks: Array  # [view, lane]: 1 where a bin's last vector of weights is its own, else 0


def plan_bins(views: list[View], geometry: Geometry) -> Bins:
    widths = geometry.widths[:, None]
    firsts, taps, weights = np.empty((len(views), len(widths)), np.uint32), [], []
    for number, view in enumerate(views):
        profile = Profile(abs(view.s_along), abs(view.s_across), geometry.sigma)
        step = view.s_along / 2
        taps.append(min(math.ceil((2 * profile.reach + widths.max()) / abs(step)), view.samples))
        centre = geometry.offsets[:, None] / step + view.middle
        first = np.floor(centre - (profile.reach + widths / 2) / abs(step)) + 1
        first = np.clip(first, 0, view.samples - taps[number])
        shares = profile.share((first + np.arange(taps[number]) - centre) * step, widths)
        firsts[number] = first[:, 0]
        weights.append((shares * geometry.pixel / widths).astype(np.float32).ravel())
    counts = np.array(taps)
    return Bins(
        firsts,
        np.concatenate([*weights, np.zeros(LANES, np.float32)]),
        (counts.cumsum() - counts) * len(widths),
        counts,
        (np.arange(LANES) <= (counts[:, None] - 1) % LANES).astype(np.float32),
    )


@inlined
def slab_to_bins(found: Array, slab: Array, line: Array, count: int, bins: Bins, view: int) -> None:
    """`line` is a workspace for the `count` samples in their order, and for a vector more."""
    for pair in range(count >> 1):
        line[np.uintp(2 * pair)] = slab[0, pair]
        line[np.uintp(2 * pair + 1)] = slab[1, pair]
    store(line, count, 0)
    first, weights, taps = bins.first[view], bins.weights[bins.starts[view] :], bins.taps[view]
    last, mask = (taps - 1) // LANES * LANES, load(bins.masks, view * LANES)
    for number in range(len(found)):
        at, row = np.intp(first[number]), number * taps
        summed = cast(load(weights, row + last) * mask, line.dtype) * load(line, at + last)
        for tap in range(0, last, LANES):
            summed += cast(load(weights, row + tap), line.dtype) * load(line, at + tap)
        found[number] = total(summed)


@inlined
def bins_to_slab(slab: Array, given: Array, line: Array, count: int, bins: Bins, view: int) -> None:
    for at in range(0, count, LANES):
        store(line, at, 0)
    first, weights, taps = bins.first[view], bins.weights[bins.starts[view] :], bins.taps[view]
    for tap in range(0, taps, LANES):
        mask = cast(1, np.float32) if tap + LANES < taps else load(bins.masks, view * LANES)
        for start in range(_STRIDE):
            for number in range(start, len(given), _STRIDE):
                place = np.intp(first[number]) + tap
                weight = cast(load(weights, number * taps + tap) * mask, line.dtype)
                store(line, place, load(line, place) + weight * given[number])
    for pair in range(count >> 1):
        slab[0, pair] = line[np.uintp(2 * pair)]
        slab[1, pair] = line[np.uintp(2 * pair + 1)]


@inlined
def spreads_to_bins(found: Array, spreads: Array, row: Array, bins: Bins, view: int) -> None:
    """As `slab_to_bins`, where each sample is a row of `spreads`. `row` is a spare one."""
    width = len(row)
    for number in range(len(found)):
        weights = bins.weights[bins.starts[view] + number * bins.taps[view] :]
        first = np.intp(bins.first[view, number])
        for at in range(0, width, BLOCK):
            low = high = cast(0, row.dtype)
            for tap in range(bins.taps[view]):
                low += weights[tap] * load(spreads, (first + tap) * width + at)
                high += weights[tap] * load(spreads, (first + tap) * width + at + LANES)
            store(row, at, low)
            store(row, at + LANES, high)
        for at in range(found.shape[1]):
            found[number, at] = row[at]


@inlined
def bins_to_spreads(spreads: Array, given: Array, row: Array, bins: Bins, view: int) -> None:
    width = len(row)
    for at in range(0, spreads.size, LANES):
        store(spreads, at, 0)
    for number in range(len(given)):
        weights = bins.weights[bins.starts[view] + number * bins.taps[view] :]
        first = np.intp(bins.first[view, number])
        for at in range(given.shape[1]):
            row[at] = given[number, at]
        for at in range(0, given.shape[1], LANES):
            values = load(row, at)
            for tap in range(bins.taps[view]):
                place = (first + tap) * width + at
                store(spreads, place, load(spreads, place) + weights[tap] * values)
