"""`map` beside graph cuts, on Poisson images under a Potts prior.

    python tests/benchmarks/lowest.py [SEEDS]

Both sides run on one thread, from the counts to the labels, and are timed by the processor's
clock, after a first call has loaded any kernels. Energies count each pixel's least cost as 0.
Memory is the rise in a fresh process's peak, so it is measured on Linux alone.
"""

import ctypes
import multiprocessing
import sys
import time
from pathlib import Path

import maxflow
import numpy as np
from maxflow.fastmin import aexpansion_grid
from scipy.ndimage import gaussian_filter

import gramc

WEIGHT = 1.5
# The shape, the rates, the width of the blobs, and how many times faster `map` is meant to be.
CASES = {
    "binary 1024²": ((1024, 1024), [3, 6], 12, 5),
    "five labels 512²": ((512, 512), [2, 4, 7, 11, 16], 12, 15),
    "binary 128³": ((128, 128, 128), [3, 6], 6, 5),
    "low contrast 1024²": ((1024, 1024), [3, 4], 12, 2),
}


def image(case, seed):
    """The true labels, which are those of the highest of some smooth surfaces; and the counts."""
    shape, rates, width, _ = CASES[case]
    random = np.random.default_rng(seed)
    truth = np.argmax([gaussian_filter(random.normal(size=shape), width) for _ in rates], axis=0)
    return truth, random.poisson(np.take(rates, truth)).astype(np.uint16)


def costs_of(counts, rates):
    return rates - counts[..., None] * np.log(rates)


def energy(labels, counts, rates):
    costs = costs_of(counts, rates)
    own = np.take_along_axis(costs, labels[..., None].astype(int), -1)[..., 0] - costs.min(axis=-1)
    changes = sum(np.count_nonzero(np.diff(labels, axis=n)) for n in range(labels.ndim))
    return own.sum() + WEIGHT * changes


def graph_cut(axes, rates):
    def solve(counts):
        if len(rates) > 2:
            return aexpansion_grid(costs_of(counts, rates), WEIGHT * (1 - np.eye(len(rates))))
        graph = maxflow.Graph[float](counts.size, axes * counts.size)
        nodes = graph.add_grid_nodes(counts.shape)
        onward = maxflow.vonNeumann_structure(axes, directed=True)
        graph.add_grid_edges(nodes, WEIGHT, onward, symmetric=True)
        graph.add_grid_tedges(nodes, *(rate - counts * np.log(rate) for rate in rates[::-1]))
        graph.maxflow()
        return graph.get_grid_segments(nodes)

    return solve


def gramc_map(axes, rates):
    names = "ijk"[:axes]
    here = ", ".join(names)
    changes = " + ".join(f"(C[{here}] != C[{here.replace(a, a + '+1')}])" for a in names)
    model = gramc.compile(f"""
        param mu = {rates}
        field C[{here}] in {{0..{len(rates) - 1}}}
        observe N[{here}] ~ Poisson(mu[C[{here}]])
        energy border = {WEIGHT} * ({changes})
    """)
    return lambda counts: model.map({"N": counts}, threads=1)["C"]


def warmed(method, counts, rates):
    """A corner of the image loads most kernels, and leaves the peak of memory low."""
    solve = method(counts.ndim, rates)
    solve(counts[(slice(300 if counts.ndim == 2 else 44),) * counts.ndim])
    return solve


def kibibytes(name):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(name))


def memory(method, counts, rates):
    """In bytes a pixel."""
    solve = warmed(method, counts, rates)
    ctypes.CDLL(None).malloc_trim(0)  # or the run would reuse what the warm-up freed
    before = kibibytes("VmRSS")
    solve(counts)
    return 1024 * (kibibytes("VmHWM") - before) / counts.size


def main(seeds):
    for case, (_, rates, _, target) in CASES.items():
        print(f"{case}: meant to be {target} times as fast, within 0.1%, in a third of the memory")
        for seed in range(seeds):
            truth, counts = image(case, seed)
            found = []
            for method in (graph_cut, gramc_map):
                solve = warmed(method, counts, rates)
                if seed == 0:
                    solve(counts)  # some kernels are used only on large images
                began = time.process_time()
                labels, seconds = solve(counts), time.process_time() - began
                found.append((seconds, energy(labels, counts, rates), np.mean(labels != truth)))
            (theirs, least, their_error), (ours, reached, error) = found
            print(
                f"  {theirs / ours:5.1f} times as fast ({ours:.3f} s, {theirs:.3f} s), "
                f"energy {reached / least - 1:+.3%}, "
                f"wrong pixels {error:.2%} against {their_error:.2%}"
            )
        if sys.platform == "linux":
            with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
                theirs, ours = (
                    pool.apply(memory, (m, counts, rates)) for m in (graph_cut, gramc_map)
                )
            print(f"  {ours / theirs:5.2f} of the memory ({ours:.0f} bytes a pixel, {theirs:.0f})")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 3)
