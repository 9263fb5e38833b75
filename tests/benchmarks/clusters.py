"""Independent samples a second of m² at critical points, beside peapods, and the cost of `record`.

On both sides the number of independent samples is the variance of m² over the squared standard
error of its mean, and that error comes from the trace, by Geyer's initial positive sequence.
"""

import math
import os

import numpy as np

import gramc
from benchmarks.measure import WALL, Figure, Table, installed, missing, race, timed
from gramc.mcmc.estimates import standard_error

CRITICAL = {2: math.log(1 + math.sqrt(2)) / 2, 3: 0.2216546}
# Its cluster algorithm, and its Metropolis sweeps for each cluster update.
SETTINGS = ("sw", 1), ("sw", 2), ("sw", 4), ("wolff", 1)
ISING = """
axis {axes}
field s[{site}] in {{-1, 1}}
energy bonds = -{beta} * ({bonds})
let m = mean(s[{site}])
measure square = m^2
"""
POTTS = """
axis i = {side} periodic, j = {side} periodic
field s[i, j] in {{0..2}}
energy -log(1 + sqrt(3)) * ((s[i, j] == s[i, j+1]) + (s[i, j] == s[i+1, j]))
let first = mean(s[i, j] == 0)
let second = mean(s[i, j] == 1)
measure square = (3 * (first^2 + second^2 + (1 - first - second)^2) - 1) / 2
"""


def ising(side, dimensions):
    names = "ijk"[:dimensions]
    site = ", ".join(names)
    bonds = " + ".join(f"s[{site}] * s[{site.replace(n, n + '+1')}]" for n in names)
    axes = ", ".join(f"{name} = {side} periodic" for name in names)
    return gramc.compile(ISING.format(axes=axes, site=site, beta=CRITICAL[dimensions], bonds=bonds))


def ours(model, tolerance, threads=1):
    """Samples a second over the whole call, with its set-up and burn-in; and the mean of m²."""
    model.mean(sweeps=8, seed=0, threads=threads)
    options = {"tolerance": tolerance, "seed": 1, "threads": threads}
    seconds, result = timed(lambda: model.mean(**options), *[WALL] * (threads > 1))
    square = result.measures["square"]
    return (square.sd / standard_error(square.trace.T)) ** 2 / seconds, square.value


def theirs(side, dimensions, seconds):
    """The same at its best setting, but with no charge for set-up, burn-in or keeping a trace."""
    from peapods import Ising

    found = []
    for mode, interval in SETTINGS:
        model = Ising((side,) * dimensions, temperatures=np.array([1 / CRITICAL[dimensions]]))
        setting = {"cluster_mode": mode, "cluster_update_interval": interval, "warmup_ratio": 0}
        model.sample(100, cluster_update_interval=1)
        probe = 4 * max(10, 2**20 // side**dimensions)
        a_sweep = timed(lambda: model.sample(probe, **setting))[0] / probe  # noqa: B023
        runs = [model.sample(4, **setting) for _ in range(int(seconds / a_sweep / 4))]
        squares, fourths = (np.array([run[n] for run in runs]) for n in ("mags2", "mags4"))
        samples = (fourths.mean() - squares.mean() ** 2) / standard_error(squares) ** 2
        found.append((samples / (4 * len(runs) * a_sweep), squares.mean(), f"{mode}, {interval}"))
    return max(found)


def sample_rows():
    cases = [
        ("Ising 32²", ising(32, 2), 0.004, (32, 2, 0.7), 4),
        ("Ising 256²", ising(256, 2), 0.025, (256, 2, 5), 4),
        ("Ising 32³", ising(32, 3), 0.04, (32, 3, 2), None),
        ("Potts 64², three states", gramc.compile(POTTS.format(side=64)), 0.025, None, None),
    ]
    for name, model, tolerance, peer, target in cases:
        rate, square = ours(model, tolerance)
        row = {"model": name, "gramc": rate, "m²": square}
        row["two threads, times"] = ours(model, tolerance, 2)[0] / rate
        if peer and installed("peapods"):
            best, square, setting = theirs(*peer)
            row |= {"peapods": best, "its m²": square, "its setting": setting}
            row["ratio"] = Figure(rate / best, least=target)
        yield row


def record_rows():
    model, sweeps = ising(32, 2), 50_000
    for method in ("gibbs", "cluster"):
        options = {"method": method, "sweeps": sweeps, "seed": 0, "threads": 1}
        jobs = [
            lambda names=names, options=options: model.sample(record=names, **options)
            for names in ((), ("m", "bonds"))
        ]
        plain, recorded = (1e6 * each / sweeps for each in race(jobs, 3))
        yield {"method": method, "plain": plain, "recorded": recorded, "ratio": recorded / plain}


def clusters(asked):
    os.environ["RAYON_NUM_THREADS"] = "1"
    yield from missing("peapods")
    yield Table("Independent samples of m² a second at the critical point", sample_rows())
    yield Table("Microseconds a sweep of 32², with `record` of m and the energy", record_rows())
