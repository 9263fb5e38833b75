"""From images to curves: `outlines` and `ridges` on drawn scenes."""

from functools import partial

import numpy as np
from sklearn.metrics import adjusted_rand_score

import gramc
from benchmarks.measure import Figure, Table, timed
from gramc.demos.shapes import nearest_strands, right_kinds, squares_and_discs, strands


def outline_rows():
    solve = partial(gramc.load("outlines").map, threads=1)
    solve({"N": squares_and_discs(1, 20, np.random.default_rng(0))[0]})
    for radius in (12, 18, 27, 40, 60):
        counts, kinds = squares_and_discs(4, radius, np.random.default_rng(100 + radius))
        seconds, found = timed(partial(solve, {"N": counts}))
        yield {
            "Radius, pixels": radius,
            "Dots": len(found["dots"]),
            "Curves, of 16": int(found["curve"].max()) + 1,
            "Right kind": Figure(right_kinds(found, kinds), ".1%", least=0.9),
            "Seconds": seconds,
        }


def ridge_rows():
    solve = partial(gramc.load("ridges").map, threads=1)
    for peak in (16, 30, 100):
        scores = []
        for seed in range(100, 105):
            counts, axes = strands(256, 6, np.random.default_rng(seed), (10, peak))
            seconds, found = timed(partial(solve, {"N": counts}))
            scores.append(adjusted_rand_score(nearest_strands(found, axes), found["curve"]))
        yield {"Peak counts": peak, "Adjusted Rand index": np.mean(scores), "Seconds": seconds}


def outlines(asked):
    yield Table("Squares and discs at rates 5 and 20, at any rotation", outline_rows())
    yield Table("Six crossing filaments on 256² pixels of 10 counts", ridge_rows())
