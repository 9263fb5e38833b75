"""Lines of unequal length, side by side in the lanes.

A runner over lines that lie end to end goes in. Its output is filled, and each line has its sums.

A call of the kernel takes stretches of one length. So each line is cut into its head, a length that
all share, and powers of two for the rest; then a few calls serve any lengths, with full lanes.
"""

from collections.abc import Iterator

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.simd.vector import LANES
from gramc.exact.lines.line import COSTS_A_PIECE
from gramc.exact.lines.runner import Runner, Stretches

CROWDED = 8  # times `COSTS_A_PIECE`, which is allowed where fewer would leave lanes empty


class ShortLines(Exception):
    """Some lines stop within the head of the trellis, and so need a shorter one."""

    def __init__(self, others: int) -> None:
        self.others = others  # how many come before those


def parts_of(borders: Array, a_site: int, a_line: int) -> Iterator[range]:
    """Runs of lines whose values can be held at once, at so many for each site and each line."""
    sizes = borders * a_site + np.arange(len(borders)) * a_line
    first = 0
    while first < len(borders) - 1:
        room = sizes[first] + np.array([1, CROWDED]) * COSTS_A_PIECE
        easy, crowded = (np.searchsorted(sizes, room, "right") - 1).tolist()
        stop = max(easy, min(crowded, first + LANES), first + 1)
        yield range(first, stop)
        first = stop


def _rounds(lengths: Array, head: int, longest: int) -> list[tuple[int, Array]]:
    """Each stretch's columns, and the lines that have one. The longest come last, since a line's
    last stretch is the only one that is not passed twice."""
    left, rounds = lengths - head, []
    while most := int(left.max()):
        columns = min(int(left.min()) or 1 << most.bit_length() - 1, longest)
        rounds.append((columns, members := np.flatnonzero(left >= columns)))
        left[members] -= columns
    return [(head, np.arange(len(lengths))), *reversed(rounds)]


def run_part(runner: Runner, borders: Array, longest: int, sums: Array) -> Iterator[None]:
    """Runs all draws of the lines between some borders, in stretches of at most `longest` columns,
    and yields after each. Its part of −log Z and its expectations are added to a line's `sums`."""
    trellis, lines = runner.trellis, len(borders) - 1
    box = {runner.line.axis: range(borders[0], borders[-1])}
    costs, only_forward = runner.costs(box), runner.ending == "total"
    firsts, stops = (np.tile(ends, runner.draws) for ends in (borders[:-1], borders[1:]))
    sites = np.column_stack([np.arange(runner.draws).repeat(lines), firsts])
    reached, passed = np.empty((len(sites), len(trellis.end))), []

    def stretches(jobs: Array, columns: int) -> Stretches:
        return Stretches(sites[jobs], columns, box, costs, 1, firsts[jobs])

    for number, (columns, jobs) in enumerate(_rounds(stops - firsts, trellis.head, longest)):
        last = sites[jobs, 1] + columns == stops[jobs]
        if not only_forward:
            passed.append((jobs, last, stretches(jobs, columns), reached[jobs] if number else None))
        if len(own := jobs if only_forward else jobs[~last]):
            ran = runner.run(stretches(own, columns), reached[own] if number else None, None)
            reached[own] = ran.reached()
            if only_forward:
                sums[jobs, 0] += ran.least(last)
            yield None
        sites[jobs, 1] += columns
    leaving = np.full((len(sites), len(trellis.end) if runner.gives_marginals else 1), -1.0)
    for jobs, last, stretch, entering in reversed(passed):
        ran = runner.run(stretch, entering, leaving[jobs])
        if runner.ending == "expectations":
            sums[jobs, 0] += ran.least(last)
        if runner.gives_marginals:
            sums[jobs, 1:] += runner.expected_of(ran, entering is None, last)
        if entering is not None:
            leaving[jobs] = ran.began()
        yield None
