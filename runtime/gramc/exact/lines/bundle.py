"""Speculative segments of long lines, which let one line fill all the lanes.

A runner and some lines go in. The runner's output is filled, and their least cost comes out.

Segments can run side by side if each guesses that, from a short run-up on either side. The guesses
are then checked against what the neighbours did hand over, and segments are run again until all
agree. So the result is that of one pass from end to end, however bad the guesses.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gramc.backend.arrays import Array
from gramc.exact.lines.runner import ANYWHERE, Runner, Stretches
from gramc.graph.evaluate import Box

AGREEMENT = 1e-10
HOPEFUL_ROUNDS = 2  # then what is still wrong is mended one segment at a time
SHARE_ALONE = 1 / 8  # of the segments; if more than that need it, guessing does not pay
FEW_WRONG = 4  # segments, which are always worth mending
BEFORE, AFTER = -1, +1

Costs = tuple[Box, Array]


class NeverForgets(Exception):
    """What a line hands on depends on its distant past, so its segments must run in turn."""


@dataclass(frozen=True)
class Cutting:
    borders: Array  # of the segments. All but the first have the same length
    run_up: int  # 0 if the segments guess nothing, and run in turn
    width: int  # lanes
    jobs: int  # segments that one call takes
    shared: bool = False  # whether all draws of a line come from one forward pass

    @property
    def segments(self) -> int:
        return len(self.borders) - 1


def _by_job(borders: Array) -> Array:
    return borders.reshape(-1, borders.shape[2])


class Bundle:
    """Some draws of some lines: a row for each pair, and a job for each segment of each row.

    Where draws share their forward pass, a line has one row for all of them.
    """

    def __init__(self, runner: Runner, cutting: Cutting, lines: Box, draws: range) -> None:
        self.runner, self.cutting, self.lines = runner, cutting, lines
        self.draws = len(draws) if cutting.shared else 1
        ranges = [draws[:: self.draws], *lines.values()]
        grids = np.indices(list(map(len, ranges))).reshape(len(ranges), -1)
        self.sites = grids.T + [sites.start for sites in ranges]
        self.rows, count = len(self.sites), cutting.segments
        step = max(1, cutting.jobs // self.rows)
        firsts = [0, *range(1 + step, count, step)]  # the short first segment is thrown in
        self.chunks = list(map(range, firsts, [*firsts[1:], count]))
        # What each segment is given on either side, and what it finds there.
        states = len(runner.trellis.end) if count > 1 else 0
        last = states if runner.gives_marginals else min(1, states)
        self._goes_back = runner.ending != "total"
        self.entering, self.reached = np.zeros((2, count, self.rows, states))
        self.leaving, self.began = np.zeros((2, count, self.rows, last))
        self.leaving[-1] = ANYWHERE
        self.least, self.expected = np.zeros(count), np.zeros((count, 1 + runner.used_arcs))
        self._alone = 0  # segments that have been mended one at a time
        if cutting.run_up:
            # A periodic grammar never forgets its phase, so a run-up must begin in the right one.
            self._possible = runner.trellis.reachable(cutting.borders[1:-1] - cutting.run_up)

    def _costs(self, chunk: range) -> Costs:
        borders, run_up = self.cutting.borders, self.cutting.run_up
        first, stop = borders[chunk.start] - run_up, borders[chunk.stop] + run_up
        box = self.lines | {self.runner.line.axis: range(max(0, first), min(stop, borders[-1]))}
        return box, self.runner.costs(box)

    def _stretches(self, firsts: Array, columns: int, costs: Costs) -> Stretches:
        return Stretches(self.runner.sites_at(self.sites, firsts), columns, *costs, self.draws)

    def _run(self, segments: Array, costs: Costs, back: bool = True) -> None:
        borders, first, count = self.cutting.borders, segments[0], self.cutting.segments
        if first == 0 and len(segments) > 1:  # the first has a length and a start of its own
            self._run(segments[:1], costs)
            self._run(segments[1:], costs)
            return
        back = back and self._goes_back
        leaving = _by_job(self.leaving[segments]) if count > 1 else ANYWHERE
        ran = self.runner.run(
            self._stretches(borders[segments], int(borders[first + 1] - borders[first]), costs),
            _by_job(self.entering[segments]) if first else None,
            leaving if back else None,
        )
        shape = len(segments), self.rows, -1
        last = np.repeat(segments == count - 1, self.rows)
        if self.runner.ending in ("argmin", "total", "expectations"):
            self.least[segments] = ran.least(last).reshape(shape).sum(axis=(1, 2))
        if self.runner.gives_marginals and back:
            expected = self.runner.expected_of(ran, not first, last)
            self.expected[segments] = expected.reshape(shape).sum(axis=1)
        if count > 1:
            self.reached[segments] = ran.reached().reshape(shape)
        if first and back:
            self.began[segments] = ran.began().reshape(shape)

    def _sites(self, chunk: range) -> int:
        borders = self.cutting.borders
        return self.rows * self.draws * int(borders[chunk.stop] - borders[chunk.start])

    def in_turn(self) -> Iterator[int]:
        """Goes forward to each border, and then runs the segments from the last to the first.

        After each step it yields the sites that this has finished.
        """
        chunks = [range(number, number + 1) for number in range(self.cutting.segments)]
        for chunk in chunks[:-1]:
            self._run(np.array(chunk), self._costs(chunk), back=False)
            self.entering[chunk.stop] = self.reached[chunk.start]
            yield 0
        for chunk in reversed(chunks if self._goes_back else chunks[-1:]):
            if chunk.stop < len(chunks):
                self.leaving[chunk.start] = self.began[chunk.stop]
            self._run(np.array(chunk), self._costs(chunk))
            yield self._sites(chunk)

    def guess(self, chunk: range) -> int:
        """Runs some segments for the first time. Returns the sites done."""
        costs, borders, run_up = self._costs(chunk), self.cutting.borders, self.cutting.run_up
        inner = borders[max(1, chunk.start) : min(chunk.stop + 1, self.cutting.segments)]
        shape = len(inner), self.rows, -1
        before, after = (self._stretches(inner - n, run_up, costs) for n in (run_up, 0))
        possible = self._possible[np.searchsorted(borders, inner) - 1].repeat(self.rows, 0)
        anywhere = np.where(possible, 0.0, np.inf)
        entering = self.runner.run(before, anywhere, None, final=False).reached()
        if self._goes_back:
            began = self.runner.run(after, entering, ANYWHERE, final=False).began()
            leaving = began.reshape(shape)[bool(chunk.start) :]
            self.leaving[chunk.start : chunk.start + len(leaving)] = leaving
        later = range(max(1, chunk.start), chunk.stop)
        self.entering[later.start : later.stop] = entering.reshape(shape)[: len(later)]
        self._run(np.array(chunk), costs)
        # Most bad guesses can be mended within the chunk, while its costs are at hand.
        if len(chunk) > 1:
            for segments, side in ((chunk[1:], BEFORE), (chunk[:-1], AFTER)):
                if len(wrong := self._wrong(segments, side)):
                    self._mend(wrong, side, costs)
                    if len(self._wrong(segments, side)) > max(FEW_WRONG, len(segments) / 2):
                        raise NeverForgets
        return self._sites(chunk)

    def _handed(self, side: int) -> tuple[Array, Array]:
        """What segments used from one side, and what their neighbours there found."""
        return (self.entering, self.reached) if side == BEFORE else (self.leaving, self.began)

    def _wrong(self, segments: range, side: int) -> Array:
        (used, found), first, stop = self._handed(side), segments.start, segments.stop
        with np.errstate(invalid="ignore"):
            apart = np.abs(used[first:stop] - found[first + side : stop + side]) > AGREEMENT
        if not apart.any():  # as is usual, and far quicker to tell than for each segment
            return np.zeros(0, int)
        return first + np.flatnonzero(apart.any(axis=(1, 2)))

    def _mend(self, segments: Array, side: int, costs: Costs) -> None:
        used, found = self._handed(side)
        used[segments] = found[segments + side]
        self._run(segments, costs)

    def repair(self) -> None:
        """Runs segments again until each has used what its neighbours found."""
        for chunk in self.chunks:
            self._settle(chunk, range(max(1, chunk.start), chunk.stop), BEFORE)
        for chunk in reversed(self.chunks):
            self._settle(chunk, range(chunk.start, min(chunk.stop, len(self.least) - 1)), AFTER)

    def _settle(self, chunk: range, segments: range, side: int) -> None:
        costs, rounds = None, 0
        while len(wrong := self._wrong(segments, side)):
            if rounds >= HOPEFUL_ROUNDS:
                self._alone += 1
                if self._alone + len(wrong) > max(FEW_WRONG, SHARE_ALONE * self.cutting.segments):
                    raise NeverForgets
                wrong = wrong[:1] if side == BEFORE else wrong[-1:]
            costs, rounds = costs or self._costs(chunk), rounds + 1
            self._mend(wrong, side, costs)
