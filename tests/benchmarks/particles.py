"""The bundled `tracks` against laptrack and trackpy: links found, and time on one thread."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import trackpy
from laptrack import LapTrack

import gramc
from benchmarks.measure import Figure, Table, least, timed
from gramc.links.scenes import link_f1
from links.films import film, successors

REACHES = (
    0.85,
    1.15,
    1.5,
    2.0,
)  # tried for a peer, in the lengths that 90% of true steps are within


def _table(data):
    return pd.DataFrame(data["dots"], columns=list("xyz")[: data["dots"].shape[1]]).assign(
        frame=np.asarray(data["frame"], int), row=np.arange(len(data["frame"]))
    )


def _next(table, column):
    table = table.sort_values("row")
    return successors(table[column].to_numpy(), table["frame"].to_numpy())


def by_laptrack(data, reach, memory):
    table = _table(data)
    closing = {"gap_closing_cutoff": 2 * reach**2 if memory else False}
    tracker = LapTrack(cutoff=reach**2, gap_closing_max_frame_count=memory + 1, **closing)
    with warnings.catch_warnings(action="ignore"):
        found = tracker.predict_dataframe(
            table, list(table.columns[:-2]), only_coordinate_cols=False
        )
    return _next(found[0].reset_index(drop=True), "track_id")


def by_trackpy(data, reach, memory):
    trackpy.quiet()
    adaptive = {"adaptive_stop": reach / 10, "adaptive_step": 0.9}
    return _next(trackpy.link(_table(data), reach, memory=memory, **adaptive), "particle")


def _usual_step(data, truth):
    tails = np.flatnonzero(truth >= 0)
    lengths = np.linalg.norm(data["dots"][truth[tails]] - data["dots"][tails], axis=1)
    return np.quantile(lengths, 0.9), bool(
        (data["frame"][truth[tails]] > data["frame"][tails] + 1).any()
    )


def _tuned(peer, data, truth):
    """The best F1 by the truth, and the seconds of that run."""
    step, gaps = _usual_step(data, truth)
    settings = [(step * times, memory) for times in REACHES for memory in range(1 + gaps)]
    runs = (timed(partial(peer, data, *each)) for each in settings)
    return max((link_f1(found, truth), seconds) for seconds, found in runs)


def _linked(name, data, truth, target=0.0):
    run = partial(gramc.load("tracks").mean, data, threads=1)
    own, seconds = link_f1(run()["next"], truth), least(run, 2)
    (lap, lap_seconds), (pys, _) = (_tuned(peer, data, truth) for peer in (by_laptrack, by_trackpy))
    return {
        "Film": name,
        "Spots": len(truth),
        "`tracks`": Figure(own, ".3f", least=max(lap, pys, target)),
        "laptrack": Figure(lap, ".3f"),
        "trackpy": Figure(pys, ".3f"),
        "`tracks` with its fit, s": seconds,
        "laptrack's time over that": Figure(lap_seconds / seconds, least=2),
    }


def _films(folder):
    if folder and (path := folder / "curves" / "cells.csv").is_file():
        cells = pd.read_csv(path)
        data = {"dots": cells[["x", "y"]].to_numpy(), "frame": cells["frame"].to_numpy()}
        yield "C2C12 cells", data, successors(cells["track"].to_numpy(), data["frame"])
    yield "Diffusion", *film(200, 20, step=0.2, seed=11)
    yield (
        "Diffusion in 3-D, misses, clutter",
        *film(100, 20, 0.12, miss=0.1, clutter=0.1, dim=3, seed=12),
    )
    yield "Directed", *film(200, 20, step=0.01, speed=0.3, turn=0.1, seed=13), 0.98


def _large():
    data, truth = film(2000, 50, step=0.1, seed=14)
    model, reach = gramc.load("tracks"), 1.5 * _usual_step(data, truth)[0]
    fitting, found = timed(partial(model.mean, data, threads=1))
    given = least(partial(model.mean, data | found.params, threads=1), 2)
    (lap, by_lap), (pys, by_py) = (
        timed(partial(each, data, reach, 0)) for each in (by_laptrack, by_trackpy)
    )
    yield {
        "Spots": len(truth),
        "With the fit, s": fitting,
        "laptrack's time over that": Figure(lap / fitting, least=2),
        "With params given, s": given,
        "trackpy's time over that": Figure(pys / given, least=1),
        "F1: `tracks`, laptrack, trackpy": ", ".join(
            f"{link_f1(each, truth):.3f}" for each in (found["next"], by_lap, by_py)
        ),
    }


def particles(asked):
    yield Table(
        "Link F1. `tracks` is given nothing; each peer has the search range and the memory that "
        "suit the truth best. Times are the processor's, on one thread.",
        (_linked(*each) for each in _films(asked.data)),
    )
    yield Table("A long film of diffusion.", _large())
