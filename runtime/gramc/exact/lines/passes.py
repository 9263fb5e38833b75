"""The schedule of a pass over parallel lines: how they are cut, and which thread runs which.

A runner goes in, and its output is filled.

Many lines, or many draws, fill the lanes by themselves. A long line is cut into segments, which
fill them instead, and also bound the memory. A line that never forgets its past runs in one lane.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.simd.vector import LANES
from gramc.exact.lines import ragged
from gramc.exact.lines.bundle import Bundle, Cutting, NeverForgets
from gramc.exact.lines.line import COSTS_A_PIECE
from gramc.exact.lines.runner import Runner
from gramc.exact.lines.sharing import share
from gramc.exact.lines.tables import width_for
from gramc.exact.trellis import Trellis
from gramc.graph.evaluate import box_shape, pieces
from gramc.solving import Options, progress

SEGMENT = 2000  # columns, roughly
RUN_UP = 48  # columns, and one more for each state
DEPTHS = 8  # but no more than so many times the columns that it takes to reach every state
MESSAGE_BYTES = 2**26  # bytes of messages that a thread may use before lines are cut
GUESSING_BYTES = 2**28  # the same, where a short segment would be mostly run-up
SHARED_BYTES = 2**29  # or where it saves a forward pass for each draw
STEPS_A_CALL = 2**22  # of such draws
ARCS_A_CALL = 2**25  # a few hundredths of a second, so that Ctrl-C is heard

Task = TypeVar("Task")


def _cut(runner: Runner, later: int, size: int, width: int, run_up: int = 0) -> Cutting:
    """Cuts lines into some segments of one size, after a first that takes the rest."""
    trellis = runner.trellis
    borders = np.array([0, *range(trellis.length - later * size, trellis.length + 1, size)])
    columns = size if later else trellis.length
    per_job = max(columns * trellis.labels, trellis.states)
    jobs = min(COSTS_A_PIECE // per_job, ARCS_A_CALL // (columns * max(1, trellis.arcs)))
    return Cutting(borders, run_up if later else 0, width, max(1, jobs // width) * width)


def _shortest(runner: Runner) -> int:
    """The fewest columns in a segment. With fewer, its borders would take most of the memory."""
    return max(1, math.isqrt(runner.trellis.length) // 2)


def _longest(runner: Runner, width: int, most_bytes: int) -> int:
    return max(most_bytes // runner.bytes_a_column(width), _shortest(runner))


def _in_turn(runner: Runner, rows: int) -> Cutting:
    trellis = runner.trellis
    width = width_for(trellis, rows)
    size = _longest(runner, width, MESSAGE_BYTES)
    return _cut(runner, max(0, trellis.length - trellis.head - 1) // size, size, width)


def _run_up(trellis: Trellis, size: int) -> int:
    """The run-up for segments of some size; or 0 if the line has a past that no run-up sees."""
    most = min(RUN_UP + trellis.states, max(RUN_UP, size // 4), size)
    if trellis.states <= min(RUN_UP, most):
        return most
    depth = trellis.depth(most + 1)
    return 0 if depth > most else min(most, RUN_UP + DEPTHS * (trellis.head + depth))


def _cutting(runner: Runner, rows: int) -> Cutting:
    trellis = runner.trellis
    if runner.share_forward_passes(SHARED_BYTES):
        return Cutting(np.array([0, trellis.length]), 0, LANES, LANES, shared=True)
    size = min(_longest(runner, LANES, GUESSING_BYTES), max(SEGMENT, _shortest(runner)))
    whole_lines = rows >= LANES and trellis.length <= _longest(runner, LANES, MESSAGE_BYTES)
    run_up = 0 if whole_lines or trellis.length < 2 * size else _run_up(trellis, size)
    body = max(0, trellis.length - trellis.head - run_up)
    later = body // size
    if later < 2 or not run_up:
        return _in_turn(runner, rows)
    # The first segment runs alone, so it should be short, and the rest should fill the lanes.
    later += -later % LANES if later > LANES else 0
    return _cut(runner, later, body // later, LANES, min(run_up, body // later))


def _run(runner: Runner, options: Options, cutting: Cutting) -> float:
    line, length = runner.line, runner.trellis.length
    heads = line.box | {line.axis: range(1)}
    count = math.prod(box_shape(heads))
    rows = max(1, cutting.jobs // cutting.segments // cutting.width) * cutting.width
    draws = max(1, rows // count)
    if cutting.shared:
        draws = max(LANES, STEPS_A_CALL // (length * line.trellis.phases * min(count, LANES)))
    parts = [
        (lines, range(first, min(first + draws, runner.draws)))
        for lines in pieces(heads, values=rows)
        for first in range(0, runner.draws, draws)
    ]
    borders = cutting.segments * min(rows, count * runner.draws, LANES)
    runner.reserve(cutting.width, int(np.diff(cutting.borders).max()), borders, options.threads)
    totals, runner.expected = [0.0] * len(parts), {}

    def in_turn(numbers: Iterable[int]) -> Iterator[object]:
        for number in numbers:
            bundle = Bundle(runner, cutting, *parts[number])
            yield from map(bar.update, bundle.in_turn())
            totals[number], runner.expected[number] = bundle.least.sum(), bundle.expected.sum(0)

    # Threads take either whole bundles, or the chunks of one.
    with progress(options, count * runner.draws * length, "site") as bar:
        if not cutting.run_up:
            share([in_turn(own) for own in _dealt(range(len(parts)), options.threads)])
            return math.fsum(totals)
        for number, part in enumerate(parts):
            bundle = Bundle(runner, cutting, *part)
            dealt = _dealt(bundle.chunks, options.threads)
            share([map(bar.update, map(bundle.guess, own)) for own in dealt])
            bundle.repair()
            totals[number], runner.expected[number] = bundle.least.sum(), bundle.expected.sum(0)
    return math.fsum(totals)


def _dealt(tasks: Sequence[Task], threads: int) -> list[Sequence[Task]]:
    members = min(threads, len(tasks))
    return [tasks[member::members] for member in range(members)]


def run_ragged(runner: Runner, options: Options) -> Array:
    """`run_lines` for lines that lie end to end. Each has a row: −log Z, then `Ran.expected`."""
    trellis, borders = runner.trellis, runner.line.problem.borders
    assert borders is not None
    if not (served := np.diff(borders) >= trellis.head).all():
        raise ragged.ShortLines(int(served.sum()))
    longest = min(_longest(runner, LANES, MESSAGE_BYTES), trellis.length)
    runner.reserve(LANES, max(longest, trellis.head), 0, options.threads)
    sums = np.zeros((len(borders) - 1, 2 + runner.used_arcs))
    held = (trellis.states + runner.used_arcs) * runner.draws
    parts = list(ragged.parts_of(borders, trellis.labels, held))

    def in_turn(own: Iterable[range]) -> Iterator[object]:
        for part in own:
            lines = slice(part.start, part.stop)
            yield from ragged.run_part(
                runner, borders[part.start : part.stop + 1], longest, sums[lines]
            )

    share([in_turn(own) for own in _dealt(parts, options.threads)])
    return sums


def run_lines(runner: Runner, options: Options) -> float:
    """Fills the runner's output. Returns the least cost of all the lines together, or −log Z."""
    if runner.line.problem.borders is not None:
        run_ragged(runner, options)
        return math.nan  # since data sets have no cost together
    rows = runner.draws * math.prod(box_shape(runner.line.box)) // runner.trellis.length
    try:
        return _run(runner, options, _cutting(runner, rows))
    except NeverForgets:
        return _run(runner, options, _in_turn(runner, rows))
