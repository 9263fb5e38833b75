"""Time and memory at a usual size and at ten times as many sites. Run it as a script.

Time is the processor's, on one thread, for a second call. Memory is the peak of Python's and
numpy's allocations in a third.
"""

import time
import tracemalloc

import numpy as np

import gramc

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
    began = time.process_time()
    run()
    seconds = time.process_time() - began
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array([seconds, peak / 1e6])


if __name__ == "__main__":
    for job, made in JOBS.items():
        usual, large = cost(*made(1)), cost(*made(10))
        slower, larger = large / usual
        print(
            f"{job}: {usual[0]:.3f} s, {usual[1]:.1f} MB; {slower:.1f} and {larger:.1f} times that"
        )
