"""Fits, operators, measures, tiles and films in models that nothing was tuned to."""

import tempfile
from functools import partial

import numpy as np

from benchmarks import answers, scenes
from benchmarks.fresh import command_seconds, gain_from_threads, rows, solved
from benchmarks.jobs import pair
from benchmarks.measure import Table, command_line


def _data(model, *given):
    return getattr(scenes, model)(*given)[0]


JOBS = [
    pair(model, task, partial(_data, model), shapes)
    for model, task, *shapes in [
        ("crosswell", "map", (20, 14), (110, 70)),
        ("lifetimes", "fit", (2000,), (300_000,)),
        ("baseline", "map", (500,), (30_000,)),
        ("alloy", "fit", (30, 34), (150, 170)),
        ("textures", "map", (90, 110), (400, 500)),
        ("voids", "map", (12, 30, 34), (40, 150, 170)),
        ("drifters", "map", (400,), (20_000,)),
        ("cables", "map", (400,), (8000,)),
        ("floes", "map", (60, 70), (900, 1100)),
        ("thin_film", "mean", (2, 6, 8), (2, 64, 96)),
    ]
]


def checked(job):
    data, truth = getattr(scenes, job.model)(job.shape, np.random.default_rng(0))
    return getattr(answers, job.model)(data, truth, solved(job)[1])


def in_python(small, large):
    (what, first), (_, second) = checked(small), checked(large)
    return {
        "Method": solved(large)[1].method,
        "Small": small.size,
        "Small, ms": solved(small)[2] * 1e3,
        "Large": large.size,
        "Large, ms": solved(large)[2] * 1e3,
        "Two threads against one": gain_from_threads(large),
        "Check": what,
        "On the small": first,
        "On the large": second,
    }


def on_the_command_line(small, large):
    with tempfile.TemporaryDirectory() as folder:
        words = small.arguments(solved(small)[0], folder)
        cold, warm = (command_line(*words, GRAMC_CACHE=f"{folder}/cache") for _ in range(2))
    return {
        "Small, cold": cold.seconds,
        "Warm": warm.seconds,
        "Large": command_seconds(large, 1),
        "On two threads": command_seconds(large, 2),
    }


def untuned(asked):
    pairs = [each for each in JOBS if str(each[1]).startswith(asked.only)]
    yield Table(
        "Through Python with default options, after a first call. Times are the processor's on one "
        "thread, and threads are compared by the clock.",
        rows(in_python, pairs),
    )
    yield Table("Seconds for the same jobs as whole commands.", rows(on_the_command_line, pairs))
