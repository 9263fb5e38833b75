"""`map` beside graph cuts, on Poisson images under a Potts prior."""

import ctypes
import sys
from functools import partial
from pathlib import Path

import numpy as np

import gramc
from benchmarks import peers
from benchmarks.jobs import regions
from benchmarks.measure import Figure, Table, apart, installed, missing, timed

WEIGHT, SEEDS = 1.5, 3
# The shape, the rates, the width of the blobs, and how many times faster `map` is meant to be.
CASES = {
    "binary 1024²": ((1024, 1024), [3, 6], 12, 5),
    "five labels 512²": ((512, 512), [2, 4, 7, 11, 16], 12, 15),
    "binary 128³": ((128, 128, 128), [3, 6], 6, 5),
    "low contrast 1024²": ((1024, 1024), [3, 4], 12, 2),
}


def image(case, seed):
    """The true labels, and the counts."""
    shape, rates, width, _ = CASES[case]
    random = np.random.default_rng(seed)
    truth = regions(shape, len(rates), random, width)
    return truth, random.poisson(np.take(rates, truth)).astype(np.uint16)


def costs_of(counts, rates):
    return rates - counts[..., None] * np.log(rates)


def energy(labels, counts, rates):
    costs = costs_of(counts, rates)
    own = np.take_along_axis(costs, labels[..., None].astype(int), -1)[..., 0] - costs.min(axis=-1)
    changes = sum(np.count_nonzero(np.diff(labels, axis=n)) for n in range(labels.ndim))
    return own.sum() + WEIGHT * changes


def graph_cut(_, rates):
    def solve(counts):
        if len(rates) > 2:
            return peers.expansion(costs_of(counts, rates), WEIGHT)
        return peers.graph_cut(counts.shape, lambda n: rates[n] - counts * np.log(rates[n]), WEIGHT)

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


def solved(method, case, seed):
    """Its seconds, its energy and its share of wrong pixels."""
    (truth, counts), rates = image(case, seed), CASES[case][1]
    solve = warmed(method, counts, rates)
    if seed == 0:
        solve(counts)  # some kernels are used only on large images
    seconds, labels = timed(partial(solve, counts))
    return seconds, energy(labels, counts, rates), np.mean(labels != truth)


def speed(case, seed):
    ours, reached, error = solved(gramc_map, case, seed)
    row = {"Case": f"{case}, seed {seed}", "Seconds": ours, "Wrong pixels": Figure(error, ".2%")}
    if installed("maxflow"):
        theirs, least, their_error = solved(graph_cut, case, seed)
        row["PyMaxflow, seconds"], row["Its wrong pixels"] = theirs, Figure(their_error, ".2%")
        row["Times as fast"] = Figure(theirs / ours, least=CASES[case][3])
        row["Energy above theirs"] = Figure(reached / least - 1, "+.3%", most=0.001)
    return row


def room(case):
    given = image(case, SEEDS - 1)[1], CASES[case][1]
    ours = apart(memory, gramc_map, *given)
    row = {"Case": case, "Bytes a pixel": ours}
    if installed("maxflow"):
        theirs = apart(memory, graph_cut, *given)
        row |= {"PyMaxflow": theirs, "Share of theirs": Figure(ours / theirs, ".2f", most=1 / 3)}
    return row


def lowest(_):
    yield from missing("maxflow")
    yield Table(
        "Processor time on one thread, from the counts to the labels, after a first call. "
        "Energies count each pixel's least cost as 0.",
        (speed(case, seed) for case in CASES for seed in range(SEEDS)),
    )
    if sys.platform == "linux":
        yield Table("Memory, as the rise in a new process's peak.", map(room, CASES))
