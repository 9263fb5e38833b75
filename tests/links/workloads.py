"""Scenes on which the solvers are measured, by the tests and by the benchmark."""

import csv
import itertools
import math

import numpy as np
import starfile

import gramc
from gramc.links.scenes import link_counts, shuffled


def paper_scene(count, seed):
    """Data for the bundled `curves`, at one density whatever the count; and the truth."""
    spread = math.sqrt(count / 12 / math.pi)
    drawn = gramc.load("curves").simulate({"n": count, "spread": spread}, seed=seed)
    return {"dots": drawn["dots"], "spread": spread}, drawn


def cluttered_model():
    """`curves`, with lone dots spread as the starts of curves are, which make 30% of all dots."""
    text = gramc.load("curves").source.text
    clutter = "| root dot(p) @ 0.89 energy norm(p)^2 / (2 * spread^2)\n        | nothing"
    return gramc.compile(text.replace("| nothing", clutter).replace("more = 0.75", "more = 0.104"))


def are_true(successors, true):
    """The dots that have a successor, and whether each of those links is true."""
    tails = np.flatnonzero(successors >= 0)
    return tails, (true[tails] == successors[tails]) | (true[successors[tails]] == tails)


def calibration_errors(results, truths):
    """The share of links that are true, less their mean probability, in four bands of it."""
    marked = [are_true(result["next"], true) for result, true in zip(results, truths, strict=True)]
    link = np.concatenate([r["link"][tails] for r, (tails, _) in zip(results, marked, strict=True)])
    bands = np.digitize(link, [0.6, 0.8, 0.95])
    return np.bincount(bands, np.concatenate([true for _, true in marked]) - link) / np.bincount(
        bands
    )


def labelled_scenes(path):
    """Each scene's dots, shuffled, and its true `next`."""
    rng, scenes = np.random.default_rng(0), []
    with path.open() as file:
        for _, group in itertools.groupby(csv.DictReader(file), lambda row: row["scene"]):
            rows = list(group)
            points = np.array([[float(row[axis]) for axis in "xyz" if axis in row] for row in rows])
            onward = [a["curve"] == b["curve"] for a, b in itertools.pairwise(rows)]
            true = np.where([*onward, False], np.arange(1, len(rows) + 1), -1)
            scenes.append(shuffled(points, true, rng))
    return scenes


def unlabelled_f1(scenes):
    """Of `filaments`, with params fitted to all scenes together and every link counted once."""
    model = gramc.load("filaments")
    params = model.fit([{"dots": points} for points, _ in scenes]).params
    counts = [link_counts(model.mean({"dots": p, **params})["next"], true) for p, true in scenes]
    both, found, true = np.sum(counts, axis=0)
    return 2 * both / (found + true)


# Real dots with no labels, and the fewest and most curves that each holds.
CLOUDS = (
    ("microtubules.star", 9, 9),
    ("synthetic-clean.dat", 4, 4),
    ("synthetic-noise.dat", 4, 4),
    ("attpc.dat", 3, 4),
)


def cloud(path):
    if path.suffix == ".star":
        return starfile.read(path)[[f"rlnCoordinate{axis}" for axis in "XYZ"]].to_numpy(float)
    return np.loadtxt(path)
