"""Runs the recursion over every line of a group, in lanes.

Many lines, or many draws, fill the lanes by themselves. A long line is cut into segments, which
also bounds the memory. Each segment guesses what its neighbours will hand it, from a short run-up
on either side. The guesses are then checked against what they did hand over, and segments are run
again until all agree. So the result is that of one pass from end to end, however bad the guesses.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from gramc.evaluate import PIECE, Box, box_shape, pieces
from gramc.lines.runner import Runner
from gramc.problem import Array
from gramc.simd.team import run_team
from gramc.simd.vector import LANES
from gramc.solving import Options, progress

SEGMENT = 2000  # columns; not a power of two, whose lanes would share cache sets
RUN_UP = 48  # columns, and one more for each state
ROOM = 2**26  # bytes of messages that a thread may use before lines are cut
SHARED_ROOM = 2**29  # the same, where it saves a forward pass for each draw
STEPS_A_CALL = 2**22  # of such draws
COSTS_A_CALL = 2**18
ARCS_A_CALL = 2**25  # a few hundredths of a second, so that Ctrl-C is heard
AGREEMENT = 1e-10
HOPEFUL_ROUNDS = 2  # then a line has proved not to forget, and its segments go one at a time
UNKNOWN = -1.0  # in place of the state in which a stretch ends

Costs = tuple[Box, Array]


def _by_job(borders: Array) -> Array:
    return borders.reshape(-1, borders.shape[2])


@dataclass(frozen=True)
class Cutting:
    borders: Array  # of the segments. All but the first have the same length
    run_up: int
    jobs: int  # segments that one call takes
    shared: bool  # whether all draws of a line come from one forward pass

    @property
    def segments(self) -> int:
        return len(self.borders) - 1


def _cutting(runner: Runner, rows: int) -> Cutting:
    trellis = runner.line.trellis
    shared = runner.share_forward_passes(SHARED_ROOM)
    length, affordable = trellis.length, ROOM // runner.bytes_a_column
    # With fewer columns than this, the borders would take more memory than the segments.
    size = max(min(SEGMENT, affordable), math.isqrt(length) // 2, 1)
    run_up = min(size, RUN_UP + trellis.states)
    later = max(0, length - trellis.head - run_up) // size
    if shared or (length <= affordable and (rows >= LANES or later < 2)):
        later = 0
    borders = np.array([0, *range(length - later * size, length + 1, size)])
    columns = size if later else length
    per_job = max(columns * trellis.labels, trellis.states)
    jobs = min(COSTS_A_CALL // per_job, ARCS_A_CALL // (columns * max(1, trellis.arcs)))
    return Cutting(borders, run_up, max(1, jobs // LANES) * LANES, shared)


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
        self.chunks = [range(1), *(range(n, min(n + step, count)) for n in range(1, count, step))]
        self.entering, self.reached = runner.borders(count, self.rows, states=count > 1)
        self.leaving, self.began = runner.borders(count, self.rows, runner.marginals and count > 1)
        self.least = np.zeros((count, self.rows, 2))
        self.leaving[-1] = UNKNOWN

    def _costs(self, chunk: range) -> Costs:
        borders, run_up = self.cutting.borders, self.cutting.run_up
        first, stop = borders[chunk.start] - run_up, borders[chunk.stop] + run_up
        box = self.lines | {self.runner.line.axis: range(max(0, first), min(stop, borders[-1]))}
        return box, self.runner.costs(box)

    def _sites_at(self, columns: Array) -> Array:
        line = self.runner.line
        along = np.array([False, *(axis == line.axis for axis in line.axes)])
        return np.reshape(self.sites + columns[:, None, None] * along, (-1, len(along)))

    def _run(self, segments: Array, costs: Costs) -> None:
        borders, first = self.cutting.borders, segments[0]
        entering = _by_job(self.entering[segments]) if first else self.runner.start(self.rows)
        jobs = self.runner.run(
            self._sites_at(borders[segments]),
            int(borders[first + 1] - borders[first]),
            costs,
            entering,
            _by_job(self.leaving[segments]),
            draws=self.draws,
        )
        shape = len(segments), self.rows, -1
        self.least[segments] = jobs.least.reshape(shape)
        if self.cutting.segments > 1:
            self.reached[segments, :, : jobs.reached.shape[1]] = jobs.reached.reshape(shape)
        if first:
            self.began[segments, :, : jobs.began.shape[1]] = jobs.began.reshape(shape)

    def guess(self, chunk: range) -> int:
        """Runs some segments for the first time. Returns the sites done."""
        costs, borders, run_up = self._costs(chunk), self.cutting.borders, self.cutting.run_up
        inner = borders[max(1, chunk.start) : min(chunk.stop + 1, self.cutting.segments)]
        if len(inner):
            shape = len(inner), self.rows, -1
            entering = np.zeros((len(inner) * self.rows, self.entering.shape[2]))
            unknown = np.full((len(entering), 1), UNKNOWN)
            before, after = self._sites_at(inner - run_up), self._sites_at(inner)
            entering = self.runner.run(before, run_up, costs, entering, unknown, False).reached
            began = self.runner.run(after, run_up, costs, entering, unknown, False).began
            leaving = began.reshape(shape)[bool(chunk.start) :]
            self.leaving[chunk.start : chunk.start + len(leaving)] = leaving
            if chunk.start:
                self.entering[chunk.start : chunk.stop] = entering.reshape(shape)[: len(chunk)]
        self._run(np.array(chunk), costs)
        return self.rows * self.draws * int(borders[chunk.stop] - borders[chunk.start])

    def repair(self) -> None:
        for chunk in self.chunks[1:]:
            self._settle(chunk, chunk, self.entering, self.reached, -1)
        for chunk in reversed(self.chunks):
            followed = range(chunk.start, min(chunk.stop, self.cutting.segments - 1))
            self._settle(chunk, followed, self.leaving, self.began, +1)

    def _settle(self, chunk: range, segments: range, used: Array, found: Array, side: int) -> None:
        """Runs segments again until each has used what its neighbour on one side found."""
        first, stop, costs = segments.start, segments.stop, None
        for attempt in itertools.count():
            given = found[first + side : stop + side]
            with np.errstate(invalid="ignore"):
                wrong = np.flatnonzero((np.abs(used[first:stop] - given) > AGREEMENT).any((1, 2)))
            if not len(wrong):
                return
            if attempt >= HOPEFUL_ROUNDS:
                wrong = wrong[:1] if side < 0 else wrong[-1:]
            used[first + wrong] = given[wrong]
            costs = costs or self._costs(chunk)
            self._run(first + wrong, costs)

    def total(self) -> float:
        return float(self.least[:-1, :, 0].sum() + self.least[-1, :, 1].sum())


def _share(work: Iterator[Callable[[], int]], threads: int, done: Callable[[int], object]) -> None:
    tasks, stop = list(work), False

    def attend(member: int, barrier: Array) -> None:
        nonlocal stop
        try:
            for task in tasks[member::members]:
                if not stop:
                    done(task())
        except BaseException:
            stop = True
            raise

    members = min(threads, len(tasks))
    run_team(attend, members)


def run_lines(runner: Runner, options: Options) -> float:
    """Fills the runner's output. Under MIN, returns the least cost of all the lines together."""
    line = runner.line
    heads = line.box | {line.axis: range(1)}
    count = math.prod(box_shape(heads))
    cutting = _cutting(runner, count * runner.draws)
    rows = cutting.jobs if cutting.segments == 1 else LANES
    draws = max(1, rows // count)
    if cutting.shared:
        rows, steps = LANES, line.trellis.length * line.trellis.phases
        draws = max(LANES, STEPS_A_CALL // (steps * min(count, LANES)))
    parts = [
        (lines, range(first, min(first + draws, runner.draws)))
        for lines in pieces(heads, max(1, PIECE // rows))
        for first in range(0, runner.draws, draws)
    ]
    runner.reserve(int(np.diff(cutting.borders).max()), cutting.segments, options.threads)
    totals = [0.0] * len(parts)

    def whole_lines(number: int) -> int:
        bundle = Bundle(runner, cutting, *parts[number])
        sites = bundle.guess(range(1))
        totals[number] = bundle.total()
        return sites

    with progress(options, count * runner.draws * line.trellis.length, "site") as bar:
        if cutting.segments == 1:
            _share(
                (partial(whole_lines, n) for n in range(len(parts))), options.threads, bar.update
            )
        else:
            for number, part in enumerate(parts):
                bundle = Bundle(runner, cutting, *part)
                guesses = (partial(bundle.guess, chunk) for chunk in bundle.chunks)
                _share(guesses, options.threads, bar.update)
                bundle.repair()
                totals[number] = bundle.total()
    return math.fsum(totals)
