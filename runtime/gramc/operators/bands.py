"""The direct sums of a convolution, over bands that stay in the cache.

In come a stack of planes and a kernel's taps. Out comes the stack convolved, with zeros beyond it.
"""

import math
from typing import NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.jit import inlined
from gramc.backend.kernels import Kernel
from gramc.backend.memory import aligned
from gramc.backend.simd.memory import load, store
from gramc.backend.simd.vector import LANES
from gramc.backend.threads import run_team
from gramc.operators.shifts import Terms, sum_terms, team_size, whole_blocks

_SHORTEST_BAND, _MARGINS_A_BAND = 2**13, 6
_YES, _NO = np.True_, np.False_  # a helper would be compiled anew for each of Python's


class JoinedPlanes(NamedTuple):
    """All planes as one line, so that short rows fill the vectors too.

    Zeros lie between planes and between rows, and serve the sites on both sides of them.
    """

    rows: int
    columns: int
    padded_rows: int
    padded_columns: int
    margin: int  # how far along the line a tap reaches


def sum_bands(
    out: Array, stack: Array, line: JoinedPlanes, terms: Terms, onto: bool, threads: int
) -> None:
    """Convolves a stack into `out`, which must be contiguous, or adds that `onto` it."""
    source = np.require(stack, requirements=["C", "W", "A"])  # one kind of array, so one kernel
    size = math.prod(stack.shape[:-2]) * line.padded_rows * line.padded_columns
    members = team_size(threads, size * len(terms.weight))
    share = whole_blocks(-(-size // members))
    band = min(max(_SHORTEST_BAND, _MARGINS_A_BAND * line.margin), share)

    def work(member: int, _: Array) -> None:
        workspace = aligned((2, band + 2 * line.margin), source.dtype)
        begin, end = member * share, (member + 1) * share
        _sum_bands(out.reshape(-1), source.reshape(-1), onto, line, terms, *workspace, begin, end)

    run_team(work, members)


@inlined
def _transfer(
    sites: Array, band: Array, line: JoinedPlanes, low: int, inward: np.bool_, onto: bool | np.bool_
) -> None:
    """Copies between unpadded sites, and the band of their line that begins at `low`."""
    source, target = (sites, band) if inward else (band, sites)
    high, width = low + len(band), line.padded_columns
    for number in range(low // width if low > 0 else 0, (high + width - 1) // width):
        plane = number // line.padded_rows
        row, start = number - plane * line.padded_rows, number * width
        site = (plane * line.rows + row) * line.columns
        if row < line.rows and site < len(sites):
            read, written = (site, start - low) if inward else (start - low, site)
            at = low - start if low > start else 0
            end = line.columns if start + line.columns < high else high - start
            while at + LANES <= end:
                values = load(source, read + at)
                store(target, written + at, values + load(target, written + at) if onto else values)
                at += LANES
            while at < end:
                place, value = np.uintp(written + at), source[np.uintp(read + at)]
                target[place] = value + target[place] if onto else value
                at += 1


@Kernel
def _sum_bands(
    target: Array,
    source: Array,
    onto: bool,
    line: JoinedPlanes,
    terms: Terms,
    given: Array,
    made: Array,
    begin: int,
    end: int,
) -> None:
    """Convolves the line's stretch `begin:end`. `given` and `made` are one band's workspace."""
    longest, taps = len(given) - 2 * line.margin, len(terms.weight)
    for low in range(begin, end, longest):
        length = longest if low + longest < end else end - low
        for at in range(0, len(given), LANES):
            store(given, at, 0.0)
        _transfer(source, given, line, low - line.margin, _YES, _NO)
        sum_terms(made[:length], given, line.margin, length, terms, 0, taps, False)
        _transfer(target, made[:length], line, low, _NO, onto)
