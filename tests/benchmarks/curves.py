"""Speed, memory and accuracy of grouping dots."""

import math
import resource
from functools import partial

import numpy as np
from scipy.spatial import cKDTree

import gramc
from benchmarks.measure import Figure, Table, least, timed
from gramc.links.scenes import link_f1
from links import workloads

ROUNDS = 5


def radius_for(points, pairs):
    """The radius within which there are that many pairs."""
    tree, radii = cKDTree(points), np.linspace(0.3, 0.8, 51)
    return radii[np.searchsorted((tree.count_neighbors(tree, radii) - len(points)) // 2, pairs)]


def curves(_):
    model = gramc.load("curves")
    small, large = (workloads.paper_scene(count, 0)[0] for count in (10_000, 100_000))
    points, pairs = large["dots"], model.mean(large).diagnostics["candidate_pairs"]
    radius = radius_for(points, pairs)
    search = least(lambda: cKDTree(points).query_pairs(radius, output_type="ndarray"), ROUNDS)

    def row(task):
        short, long = (least(partial(model.run, task, data), ROUNDS) for data in (small, large))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
        return {
            "Task": task,
            "10,000 dots, s": short,
            "100,000 dots, s": long,
            "Ratio": Figure(long / short, most=15),
            "Over the k-d tree": Figure(long / search, most=20),
            "The process's peak so far, MB": Figure(peak, most=500),
        }

    yield Table(
        f"The least processor time of five runs. A k-d tree finds the {pairs:,} candidate pairs "
        f"of 100,000 dots, within {radius:.2f}, in {search:.3f} s.",
        map(row, ("mean", "map")),
    )


def accuracy(name, model, target):
    given = {"spread": math.sqrt(10_000 / 12 / math.pi)}
    scenes = [model.simulate({"n": 10_000, **given}, seed=seed) for seed in range(10)]
    truths = [scene["next"] for scene in scenes]
    row = {"Scenes": name}
    for task in ("map", "mean"):
        results = [model.run(task, {"dots": scene["dots"], **given}) for scene in scenes]
        scores = list(map(link_f1, (result["next"] for result in results), truths))
        row[f"`{task}`"] = Figure(np.mean(scores), ".4f", least=target)
        row[f"`{task}`, least"] = Figure(min(scores), ".4f")
    worst = np.abs(workloads.calibration_errors(results, truths)).max()
    return row | {"Worst error of calibration": Figure(worst, ".3f", most=0.03)}


def depth(count):
    scenes = [workloads.paper_scene(count, seed) for seed in range(25)]
    below = [gramc.load("curves").map(data).energy <= true.energy + 1e-6 for data, true in scenes]
    return {"Dots": count, "Of 25 scenes": Figure(np.mean(below), ".0%", least=0.95)}


def grouping(_):
    cases = ("Plain", gramc.load("curves"), 0.92), ("Clutter", workloads.cluttered_model(), 0.84)
    yield Table("Link F1 over ten scenes of 10,000 dots.", (accuracy(*case) for case in cases))
    yield Table("`map` at or below the true grouping's energy.", map(depth, (30, 100, 300, 1000)))


def tracks(asked):
    def row(name, target):
        scenes = workloads.labelled_scenes(asked.data / "curves" / f"{name}.csv")
        seconds, score = timed(partial(workloads.unlabelled_f1, scenes))
        return {"Data": name, "Link F1": Figure(score, ".4f", least=target), "Seconds": seconds}

    yield Table(
        "`filaments` on real data, with shuffled rows and no labels.",
        map(row, ("actin", "storms", "strokes"), (0.87, 0.85, 0.95)),
    )
