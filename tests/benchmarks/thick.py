"""`filaments` with nothing given, on curves that are thick, or that lie on pixels."""

from functools import partial

import numpy as np

import gramc
from benchmarks.measure import Figure, Table, timed
from links import tubes, workloads

SEEDS = 8
SIZES = (10_000, 100_000, 1_000_000)


def _crossing(dimensions):
    model, scores = gramc.load("filaments"), []
    for seed in range(SEEDS):
        drawn = tubes.crossing(seed, dimensions=dimensions)
        seconds, found = timed(partial(model.mean, {"dots": drawn.dots}, threads=1))
        own, ideal = (tubes.adjusted_rand(c, drawn.curve) for c in (found["curve"], drawn.ideal))
        scores.append((own, own / ideal, found.params["width"], seconds))
    own, share, width, seconds = np.transpose(scores)
    return {
        "Dimensions": dimensions,
        "Adjusted Rand index": own.mean(),
        "Over that of the true axes": share.mean(),
        "Least": Figure(share.min(), least=0.85),
        "Width, of 15": width.mean(),
        "Seconds": np.median(seconds),
    }


def _growth():
    model, first = gramc.load("filaments"), None
    for size in SIZES:
        count = size // 667
        drawn = tubes.crossing(0, count, strays=67 * count)
        seconds, found = timed(partial(model.mean, {"dots": drawn.dots}, threads=1))
        first = first or seconds / size
        own, ideal = (tubes.adjusted_rand(c, drawn.curve) for c in (found["curve"], drawn.ideal))
        yield {
            "Dots": len(drawn.dots),
            "Seconds": seconds,
            "A dot's time, over that of the first": Figure(seconds / size / first, most=1.5),
            "Adjusted Rand index, over that of the true axes": own / ideal,
        }


def thick(_):
    yield Table(
        f"Six crossing tubes of 600 dots, among 400 stray ones; {SEEDS} scenes.",
        map(_crossing, (2, 3)),
    )
    yield Table("More tubes at the same density, on one thread, with the fit.", _growth())


def point_clouds(asked):
    def row(name, fewest, most):
        dots = workloads.cloud(asked.data / "curves" / name)
        found = gramc.load("filaments").mean({"dots": dots})
        return {
            "Data": name,
            "Curves": Figure(int(found["curve"].max()) + 1, least=fewest, most=most),
            "Clutter": Figure(np.mean(found["curve"] < 0), ".0%"),
            "Width": float(found.params["width"]),
        }

    yield Table("Real picks and tracks.", (row(*each) for each in workloads.CLOUDS))
