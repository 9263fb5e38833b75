"""The last step of a projection: a view's samples are shared among its bins.

The shares come from the pixel's shadow, the blur and the bin's width, integrated. So there is
neither aliasing nor a hole at any width, and the bins may lie anywhere.
"""

import math
from typing import NamedTuple

import numpy as np

from gramc.operators.base import Array
from gramc.operators.geometry import Geometry
from gramc.operators.profiles import Profile
from gramc.operators.shear import View
from gramc.operators.shifts import BLOCK, aligned
from gramc.simd.memory import load, store
from gramc.simd.vector import LANES, cast, inlined, total

# Neighbouring bins share samples, and a load that overlaps a recent store in part must wait for it.
_STRIDE = 16


class Bins(NamedTuple):
    first: Array  # [view, bin]: the first sample that a bin reads
    weights: Array  # [view, bin, tap], in whole vectors
    taps: Array  # [view]: how many of those are used


def plan_bins(views: list[View], geometry: Geometry) -> Bins:
    profiles = [Profile(abs(v.s_along), abs(v.s_across), geometry.sigma) for v in views]
    widths = geometry.widths[:, None]
    taps = [
        min(math.ceil((2 * profile.reach + widths.max()) / abs(view.s_along / 2)), view.samples)
        for view, profile in zip(views, profiles, strict=True)
    ]
    shape = len(views), len(widths), -(-max(taps) // LANES) * LANES
    bins = Bins(np.empty(shape[:2], np.uint32), aligned(shape, np.float32), np.array(taps))
    for number, (view, profile) in enumerate(zip(views, profiles, strict=True)):
        step = view.s_along / 2
        centre = geometry.offsets[:, None] / step + view.middle
        first = np.floor(centre - (profile.reach + widths / 2) / abs(step)) + 1
        first = np.clip(first, 0, view.samples - taps[number])
        shares = profile.share((first + np.arange(taps[number]) - centre) * step, widths)
        bins.first[number] = first[:, 0]
        bins.weights[number, :, : taps[number]] = shares * geometry.pixel / widths
    return bins


@inlined
def slab_to_bins(found: Array, slab: Array, line: Array, count: int, bins: Bins, view: int) -> None:
    """`line` is room for the `count` samples in their order, and for a vector more."""
    for pair in range(count >> 1):
        line[np.uintp(2 * pair)] = slab[0, pair]
        line[np.uintp(2 * pair + 1)] = slab[1, pair]
    store(line, count, 0)
    first, weights, taps = bins.first[view], bins.weights[view], bins.taps[view]
    for number in range(len(found)):
        at, row = np.intp(first[number]), number * weights.shape[1]
        summed = cast(load(weights, row), line.dtype) * load(line, at)
        for tap in range(LANES, taps, LANES):
            summed += cast(load(weights, row + tap), line.dtype) * load(line, at + tap)
        found[number] = total(summed)


@inlined
def bins_to_slab(slab: Array, given: Array, line: Array, count: int, bins: Bins, view: int) -> None:
    for at in range(0, count, LANES):
        store(line, at, 0)
    first, weights = bins.first[view], bins.weights[view]
    for tap in range(0, bins.taps[view], LANES):
        for start in range(_STRIDE):
            for number in range(start, len(given), _STRIDE):
                place = np.intp(first[number]) + tap
                weight = cast(load(weights, number * weights.shape[1] + tap), line.dtype)
                store(line, place, load(line, place) + weight * given[number])
    for pair in range(count >> 1):
        slab[0, pair] = line[np.uintp(2 * pair)]
        slab[1, pair] = line[np.uintp(2 * pair + 1)]


@inlined
def spreads_to_bins(found: Array, spreads: Array, row: Array, bins: Bins, view: int) -> None:
    """As `slab_to_bins`, where each sample is a row of `spreads`. `row` is room for another."""
    width = len(row)
    for number in range(len(found)):
        weights, first = bins.weights[view, number], np.intp(bins.first[view, number])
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
        weights, first = bins.weights[view, number], np.intp(bins.first[view, number])
        for at in range(given.shape[1]):
            row[at] = given[number, at]
        for at in range(0, given.shape[1], LANES):
            values = load(row, at)
            for tap in range(bins.taps[view]):
                place = (first + tap) * width + at
                store(spreads, place, load(spreads, place) + weights[tap] * values)
