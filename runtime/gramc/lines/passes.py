"""Runs the recursion over every line of a group, in lanes.

Many lines, or many draws, fill the lanes by themselves. A long line is cut into segments, which
also bounds the memory. Each segment guesses what its neighbours will hand it, from a short run-up
on either side. The guesses are then checked against what they did hand over, and segments are run
again until all agree. So the result is that of one pass from end to end, however bad the guesses.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from gramc.evaluate import PIECE, Box, box_shape, pieces
from gramc.lines.runner import Runner
from gramc.lines.sharing import share
from gramc.problem import Array
from gramc.simd.vector import LANES
from gramc.solving import Options, progress

SEGMENT = 2000  # columns, roughly
RUN_UP = 48  # columns, and one more for each state
ROOM = 2**26  # bytes of messages that a thread may use before lines are cut
SHARED_ROOM = 2**29  # the same, where it saves a forward pass for each draw
STEPS_A_CALL = 2**22  # of such draws
COSTS_A_CALL = 2**20
ARCS_A_CALL = 2**25  # a few hundredths of a second, so that Ctrl-C is heard
AGREEMENT = 1e-10
HOPEFUL_ROUNDS = 2  # then a line has proved not to forget, and its segments go one at a time
UNKNOWN = np.full((1, 1), -1.0)  # in place of the state in which a stretch ends
BEFORE, AFTER = -1, +1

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
    body = max(0, length - trellis.head - run_up)
    later = body // size
    if shared or (length <= affordable and (rows >= LANES or later < 2)):
        later = 0
    elif later:
        # The first segment runs alone, so it should be short, and the rest should fill the lanes.
        later += -later % LANES if later > LANES else 0
        size = body // later
        run_up = min(run_up, size)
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
        firsts = [0, *range(1 + step, count, step)]  # the short first segment is thrown in
        self.chunks = list(map(range, firsts, [*firsts[1:], count]))
        self.entering, self.reached = runner.borders(count, self.rows, states=count > 1)
        self.leaving, self.began = runner.borders(count, self.rows, runner.marginals and count > 1)
        self.least = np.zeros(count)
        self.leaving[-1] = UNKNOWN
        if count > 1:
            # A periodic grammar never forgets its phase, so a run-up must begin in the right one.
            self._possible = runner.trellis.reachable(cutting.borders[1:-1] - cutting.run_up)

    def _costs(self, chunk: range) -> Costs:
        borders, run_up = self.cutting.borders, self.cutting.run_up
        first, stop = borders[chunk.start] - run_up, borders[chunk.stop] + run_up
        box = self.lines | {self.runner.line.axis: range(max(0, first), min(stop, borders[-1]))}
        return box, self.runner.costs(box)

    def _run(self, segments: Array, costs: Costs) -> None:
        borders, first, count = self.cutting.borders, segments[0], self.cutting.segments
        if first == 0 and len(segments) > 1:  # the first has a length and a start of its own
            self._run(segments[:1], costs)
            self._run(segments[1:], costs)
            return
        ran = self.runner.run(
            self.runner.sites_at(self.sites, borders[segments]),
            int(borders[first + 1] - borders[first]),
            costs,
            _by_job(self.entering[segments]) if first else None,
            _by_job(self.leaving[segments]) if count > 1 else UNKNOWN,
            draws=self.draws,
        )
        shape = len(segments), self.rows, -1
        last = np.repeat(segments == count - 1, self.rows)
        self.least[segments] = ran.least(last).reshape(shape).sum(axis=(1, 2))
        if count > 1:
            self.reached[segments] = ran.reached().reshape(shape)
        if first:
            self.began[segments] = ran.began().reshape(shape)

    def guess(self, chunk: range) -> int:
        """Runs some segments for the first time. Returns the sites done."""
        costs, borders, run_up = self._costs(chunk), self.cutting.borders, self.cutting.run_up
        inner = borders[max(1, chunk.start) : min(chunk.stop + 1, self.cutting.segments)]
        if len(inner):
            shape = len(inner), self.rows, -1
            before, after = (self.runner.sites_at(self.sites, inner - n) for n in (run_up, 0))
            possible = self._possible[np.searchsorted(borders, inner) - 1].repeat(self.rows, 0)
            anywhere = np.where(possible, 0.0, np.inf)
            entering = self.runner.run(before, run_up, costs, anywhere, UNKNOWN, False).reached()
            began = self.runner.run(after, run_up, costs, entering, UNKNOWN, False).began()
            leaving = began.reshape(shape)[bool(chunk.start) :]
            self.leaving[chunk.start : chunk.start + len(leaving)] = leaving
            later = range(max(1, chunk.start), chunk.stop)
            self.entering[later.start : later.stop] = entering.reshape(shape)[: len(later)]
        self._run(np.arange(chunk.start, chunk.stop), costs)
        # Most bad guesses can be mended within the chunk, while its costs are at hand.
        if len(chunk) > 1:
            for segments, side in ((chunk[1:], BEFORE), (chunk[:-1], AFTER)):
                if len(wrong := self._wrong(segments, side)):
                    self._mend(wrong, side, costs)
        return self.rows * self.draws * int(borders[chunk.stop] - borders[chunk.start])

    def _handed(self, side: int) -> tuple[Array, Array]:
        """What segments used from one side, and what their neighbours there found."""
        return (self.entering, self.reached) if side == BEFORE else (self.leaving, self.began)

    def _wrong(self, segments: range, side: int) -> Array:
        (used, found), first, stop = self._handed(side), segments.start, segments.stop
        with np.errstate(invalid="ignore"):
            apart = np.abs(used[first:stop] - found[first + side : stop + side]) > AGREEMENT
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
                wrong = wrong[:1] if side == BEFORE else wrong[-1:]
            costs, rounds = costs or self._costs(chunk), rounds + 1
            self._mend(wrong, side, costs)


def _dealt(tasks: list[Callable[[], None]], threads: int) -> list[list[Callable[[], None]]]:
    members = min(threads, len(tasks))
    return [tasks[member::members] for member in range(members)]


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

    def guess(bundle: Bundle, chunk: range) -> None:
        bar.update(bundle.guess(chunk))

    def finish(number: int, threads: int) -> None:
        bundle = Bundle(runner, cutting, *parts[number])
        share(_dealt([partial(guess, bundle, chunk) for chunk in bundle.chunks], threads))
        bundle.repair()
        totals[number] = bundle.least.sum()

    # Threads take either whole bundles, or the chunks of one.
    outer, inner = (options.threads, 1) if cutting.segments == 1 else (1, options.threads)
    with progress(options, count * runner.draws * line.trellis.length, "site") as bar:
        share(_dealt([partial(finish, number, inner) for number in range(len(parts))], outer))
    return math.fsum(totals)
