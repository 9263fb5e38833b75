"""Small jobs on the command line: how soon they end, and what makes them compile."""

import re
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks import jobs
from benchmarks.jobs import Job, counted, dots, noisy, scattered, sizes
from benchmarks.measure import CommandFailed, Figure, Table, command_line, failure, python

COLD, WARM = 25, 4
IMAGE, LINE = (37, 53), (997,)


def sinogram(shape, random):
    return {"M": random.poisson(3, (8, shape[0], 5)), "y": shape[0], "x": shape[1]}


def bare_dots(shape, random):
    return {"dots": dots(shape, random)["dots"]}


# Each job, with another value for one of its weights. The bundled models come first.
JOBS = [
    (Job("ising", "sample", sizes, (32, 32), {"sweeps": 100}), {"beta": 0.3}),
    (Job("hdlc", "sample", sizes, LINE), {}),
    (Job("dominoes", "sample", sizes, (8, 8)), {}),
    (Job("decode", "map", noisy(2, 0.4, 1), LINE), {"noise": 0.6}),
    (Job("nuclei", "map", counted([3, 9]), IMAGE), {"smooth": 0.9}),
    (Job("pet", "map", sinogram, (24, 24)), {"weight": 1.1}),
    (Job("filaments", "mean", bare_dots, (100,)), {"aim": 0.03}),
    (Job("plaquette", "sample", scattered("h", 0.3), (24, 24)), {"square": 0.3}),
    (Job("land_cover", "map", noisy(12, 0.7), IMAGE), {"smooth": 2.5}),
    (Job("ink", "mean", noisy(2, 0.8), (19, 23)), {"smooth": 0.3}),
    (Job("kings", "map", scattered("reward"), (19, 23)), {"greed": 2.5}),
    (Job("pulses", "mean", jobs.pulsed, LINE), {"noise": 0.7}),
    (Job("smear", "sample", noisy(4, 0.3), (19, 23), {"sweeps": 40}), {"smooth": 3.5}),
    (Job("footprints", "map", dots, (100,)), {"stride": 1.1}),
]


def row(job, weight, folder):
    cache = folder / "cache"
    cache.mkdir()

    def run(job, data, **environment):
        """What ran, and the number of entries that it added to the cache."""
        before, words = len(list(cache.iterdir())), job.arguments(data, folder)
        ran = command_line(*words, GRAMC_CACHE=str(cache), **environment)
        return ran, len(list(cache.iterdir())) - before

    def added(job, data):
        return Figure(run(job, data)[1], most=0)

    data, larger = job.data(), replace(job, shape=tuple(n + 6 for n in job.shape))
    stretch = round(16 ** (1 / len(job.shape)))
    much_larger = replace(job, shape=tuple(n * stretch for n in job.shape))
    cold, _ = run(job, data)
    traced, compiled = run(job, data, PYTHONPROFILEIMPORTTIME="1")
    turns = [(python("-c", "import numba"), run(job, data)[0]) for _ in range(2)]
    bare, warm = (min(each) for each in zip(*turns, strict=True))
    return {
        "`import numba`, s": bare.seconds,
        "Cold": Figure(cold.seconds / bare.seconds, most=COLD),
        "Warm": Figure(warm.seconds / bare.seconds, most=WARM),
        "Cold, by processor time": cold.cpu_seconds / bare.cpu_seconds,
        "Warm, by processor time": warm.cpu_seconds / bare.cpu_seconds,
        "Warm imports of sympy": Figure(len(re.findall(r"(?m)\| +sympy$", traced.stderr)), most=0),
        "Entries added: warm": Figure(compiled, most=0),
        "New data": None if job.make is sizes else added(job, job.data(seed=1)),
        "Another size": added(larger, larger.data()),
        "16 times the sites": run(much_larger, much_larger.data())[1],
        "Another weight": added(job, data | weight) if weight else None,
    }


def rows(only):
    for job, weight in JOBS:
        if str(job).startswith(only):
            with tempfile.TemporaryDirectory() as folder:
                try:
                    found = row(job, weight, Path(folder))
                except CommandFailed as error:
                    found = {"Cold": failure(error)}
            yield {"Job": f"{job}, {job.size}", **found}


def startup(asked):
    yield Table(
        '`gramc run` over `python -c "import numba"`, which takes turns with the warm runs. A cold '
        "run has an empty cache.",
        rows(asked.only),
    )
