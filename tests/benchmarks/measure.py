"""What the sections share: clocks, memory, processes, and tables that hold figures to targets."""

import importlib.util
import math
import multiprocessing
import os
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import NamedTuple

CPU, WALL = time.process_time, time.perf_counter


def timed(job, clock=CPU):
    """The seconds of one call, and its result."""
    began = clock()
    result = job()
    return clock() - began, result


def race(jobs, rounds, clock=CPU, enough=math.inf):
    """Each job's least seconds. They take turns, so that a change of load falls on all of them.

    No round begins after `enough` seconds.
    """
    best, began = [math.inf] * len(jobs), clock()
    for _ in range(rounds):
        best = [min(least, timed(job, clock)[0]) for least, job in zip(best, jobs, strict=True)]
        if clock() - began > enough:
            break
    return best


def least(job, rounds, clock=CPU, enough=math.inf):
    return race([job], rounds, clock, enough)[0]


def peak_bytes(job):
    """Of Python's and numpy's allocations during a call."""
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@contextmanager
def one_core():
    """Threads that begin inside, such as JAX's, stay on that core."""
    if not hasattr(os, "sched_setaffinity"):
        yield
        return
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def apart(function, *arguments):
    """Calls it in a new process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


class Ran(NamedTuple):
    seconds: float
    cpu_seconds: float
    stdout: str
    stderr: str


class CommandFailed(Exception):
    pass


def python(*arguments, folder=None, **environment):
    def used():
        return os.times().children_user + os.times().children_system

    command, before = [sys.executable, *map(str, arguments)], used()
    seconds, done = timed(
        lambda: subprocess.run(
            command, cwd=folder, env=os.environ | environment, capture_output=True, text=True
        ),
        WALL,
    )
    if done.returncode:
        raise CommandFailed(f"exit status {done.returncode}: {done.stderr[-200:]}")
    return Ran(seconds, used() - before, done.stdout, done.stderr)


def command_line(*arguments, **where):
    return python("-m", "gramc.cli", *arguments, **where)


def installed(module):
    return importlib.util.find_spec(module) is not None


def missing(*modules):
    """A line for each peer that is not there."""
    return [
        f"`{module}` is not installed, so what needs it is left out."
        for module in modules
        if not installed(module)
    ]


def plain(value):
    """Three digits, and no exponent."""
    if isinstance(value, str) or value is None:
        return " ".join((value or "").split()).replace("|", "/")
    if isinstance(value, int) or not 0 < abs(value) < 100:
        return f"{value:,.0f}"
    return f"{value:.{2 - math.floor(math.log10(abs(value)))}f}"


@dataclass(frozen=True)
class Figure:
    """A number with a format of its own, or with a target."""

    value: float
    form: str = ""
    least: float | None = None
    most: float | None = None

    @property
    def missed(self):
        too_low = self.least is not None and not self.value >= self.least
        return too_low or (self.most is not None and not self.value <= self.most)

    def __str__(self):
        text = format(self.value, self.form) if self.form else plain(self.value)
        for sign, target in (("≥", self.least), ("≤", self.most)):
            if target is not None:
                text += f" ({sign} {target:{self.form or ',.4g'}})"
        return f"**{text} MISSED**" if self.missed else text


@dataclass(frozen=True)
class Table:
    """Rows are dicts from heading to cell; one with a new heading begins the table anew."""

    title: str
    rows: Iterable[dict]


def failure(error):
    return f"**FAILED** {type(error).__name__}: {error}"


def show(table):
    """Prints each row once it is measured. Gives the rows as plain data, and a list of misses."""
    headings, rows, misses = [], [], []
    for row in table.rows:
        if not row.keys() <= set(headings):
            headings = list(row)
            print(f"\n{table.title}\n")
            print("|", " | ".join(headings), "|\n" + "|---" * len(headings) + "|")
        texts = {h: str(c) if isinstance(c, Figure) else plain(c) for h, c in row.items()}
        print("|", " | ".join(texts.get(heading, "") for heading in headings), "|", flush=True)
        misses += [
            f"{texts[headings[0]]}; {heading}: {text}"
            for heading, text in texts.items()
            if text.startswith("**")
        ]
        rows.append(
            {
                heading: asdict(cell) | {"missed": cell.missed}
                if isinstance(cell, Figure)
                else cell
                for heading, cell in row.items()
            }
        )
    return rows, misses
