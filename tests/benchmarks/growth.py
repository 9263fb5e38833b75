"""Time and memory at a usual size and at ten times as many sites."""

import numpy as np

import gramc
from benchmarks.measure import Table, least, peak_bytes

RANDOM = np.random.default_rng(0)


def stripes(rows):
    return np.arange(rows)[:, None] // 20 % 2 + np.zeros(256, int)


JOBS = {
    "sample a line": lambda n: ("hdlc", "sample", {"t": 10**6 * n}, {}),
    "decode a line": lambda n: ("decode", "map", {"y": RANDOM.normal(0.3, 0.6, 10**6 * n)}, {}),
    "sample a grid": lambda n: ("potts", "sample", {"i": 512 * n, "j": 512}, {"sweeps": 20}),
    "tile a grid": lambda n: ("dominoes", "sample", {"i": 64 * n, "j": 64}, {"sweeps": 20}),
    "fit and segment": lambda n: (
        "nuclei",
        "map",
        {"N": RANDOM.poisson(3 + 4 * stripes(256 * n))},
        {},
    ),
    "deblur": lambda n: (
        "deblur",
        "map",
        {"N": RANDOM.poisson(9 + 30 * stripes(64 * n))},
        {"sweeps": 30},
    ),
}


def cost(name, task, data, options):
    def run():
        gramc.load(name).run(task, data, seed=0, threads=1, **options)

    run()
    return np.array([least(run, 1), peak_bytes(run) / 1e6])


def row(job):
    usual, large = (cost(*JOBS[job](times)) for times in (1, 10))
    slower, larger = large / usual
    return {
        "Job": job,
        "Seconds": usual[0],
        "MB": usual[1],
        "Time on ten times the sites": slower,
        "Memory on them": larger,
    }


def growth(_):
    yield Table(
        "Processor time on one thread for a second call, and the peak of allocations in a third.",
        map(row, JOBS),
    )
