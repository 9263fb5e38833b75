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
from functools import cached_property, partial

import numpy as np

from gramc.evaluate import PIECE, Box, box_shape, pieces
from gramc.lines.runner import Runner
from gramc.lines.stretch import Jobs
from gramc.problem import Array
from gramc.simd.team import run_team
from gramc.simd.vector import LANES
from gramc.solving import Options, progress

SEGMENT = 2000  # columns; not a power of two, whose lanes would share cache sets
RUN_UP = 48  # columns, and one more for each state
ROOM = 2**26  # bytes of messages that a thread may use before lines are cut
COSTS_A_CALL = 2**18
ARCS_A_CALL = 2**25  # a few hundredths of a second, so that Ctrl-C is heard
AGREEMENT = 1e-10
HOPEFUL_ROUNDS = 2  # then a line has proved not to forget, and its segments go one at a time


@dataclass(frozen=True)
class Cutting:
    borders: Array  # of the segments. All but the first have the same length
    run_up: int
    jobs: int  # segments that one call takes

    @property
    def segments(self) -> int:
        return len(self.borders) - 1


def _cutting(runner: Runner, rows: int) -> Cutting:
    trellis = runner.line.trellis
    length, affordable = trellis.length, ROOM // runner.bytes_a_column
    # With fewer columns than this, the borders would take more memory than the segments.
    size = max(min(SEGMENT, affordable), math.isqrt(length) // 2, 1)
    run_up = min(size, RUN_UP + trellis.states)
    later = max(0, length - trellis.head - run_up) // size
    if length <= affordable and (rows >= LANES or later < 2):
        later = 0
    borders = np.array([0, *range(length - later * size, length + 1, size)])
    columns = size if later else length
    per_job = max(columns * trellis.labels, trellis.states)
    jobs = min(COSTS_A_CALL // per_job, ARCS_A_CALL // (columns * max(1, trellis.arcs)))
    return Cutting(borders, run_up, max(1, jobs // LANES) * LANES)


class Bundle:
    """Some draws of some lines: a row for each pair, and a job for each segment of each row."""

    def __init__(self, runner: Runner, cutting: Cutting, lines: Box, draws: range) -> None:
        self.runner, self.cutting, self.lines, self.draws = runner, cutting, lines, draws
        self.rows = len(draws) * math.prod(box_shape(lines))
        step, count = max(1, cutting.jobs // self.rows), cutting.segments
        self.chunks = [range(1), *(range(n, min(n + step, count)) for n in range(1, count, step))]
        self.entering, self.reached = runner.borders(count, self.rows, states=True)
        self.leaving, self.began = runner.borders(count, self.rows, states=runner.marginals)
        self.least = np.zeros((count, self.rows, 2))
        self.leaving[-1] = -1

    @cached_property
    def _sites(self) -> dict[str, Array]:
        """The draw and the first site of each row."""
        ranges = {"": self.draws, **self.lines}
        grids = np.indices(box_shape(ranges)).reshape(len(ranges), -1)
        return {name: grid + r.start for (name, r), grid in zip(ranges.items(), grids, strict=True)}

    def _costs(self, chunk: range) -> tuple[Box, Array]:
        borders, run_up = self.cutting.borders, self.cutting.run_up
        first, stop = borders[chunk.start] - run_up, borders[chunk.stop] + run_up
        box = self.lines | {self.runner.line.axis: range(max(0, first), min(stop, borders[-1]))}
        return box, self.runner.costs(box)

    def _run(self, segments: range, costs: tuple[Box, Array]) -> None:
        borders, these = self.cutting.borders, slice(segments.start, segments.stop)
        columns = int(borders[segments.start + 1] - borders[segments.start])
        entering = self.entering[these] if segments.start else self.runner.start(self.rows)
        begins = borders[these]
        jobs = self.runner.jobs(
            self._sites, begins, columns, costs[0], entering, self.leaving[these]
        )
        self.runner.run(jobs, costs[1], final=True)
        for kept, found in zip(
            (self.reached, self.began, self.least),
            (jobs.reached, jobs.began, jobs.least),
            strict=True,
        ):
            kept[these, :, : found.shape[1]] = found.reshape(len(segments), self.rows, -1)

    def _run_up(self, begins: Array, entering: Array, costs: tuple[Box, Array]) -> Jobs:
        unknown = np.full((len(begins), *self.leaving.shape[1:]), -1.0)
        columns = self.cutting.run_up
        jobs = self.runner.jobs(self._sites, begins, columns, costs[0], entering, unknown)
        self.runner.run(jobs, costs[1], final=False)
        return jobs

    def guess(self, chunk: range) -> int:
        """Runs some segments for the first time. Returns the sites done."""
        costs, borders = self._costs(chunk), self.cutting.borders
        inner = borders[max(1, chunk.start) : min(chunk.stop + 1, self.cutting.segments)]
        if len(inner):
            anywhere = np.zeros((len(inner), *self.entering.shape[1:]))
            before = self._run_up(inner - self.cutting.run_up, anywhere, costs)
            entering = before.reached.reshape(anywhere.shape)
            after = self._run_up(inner, entering, costs).began.reshape(len(inner), self.rows, -1)
            if chunk.start:
                self.entering[chunk.start : chunk.stop], after = entering[: len(chunk)], after[1:]
            self.leaving[chunk.start : chunk.start + len(after)] = after
        self._run(chunk, costs)
        return self.rows * int(borders[chunk.stop] - borders[chunk.start])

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
            self._run(range(first + wrong[0], first + wrong[-1] + 1), costs)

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
