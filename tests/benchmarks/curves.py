"""Speed, memory and accuracy of grouping dots: `python tests/benchmarks/curves.py [part …]`.

The parts are speed, accuracy and real. Times are the least process CPU time of five runs.
"""

import math
import resource
import sys
import time
from pathlib import Path

import numpy as np
from scipy.spatial import cKDTree

import gramc
from gramc.links.scenes import link_f1

sys.path.insert(0, str(Path(__file__).parents[1]))
from links import workloads

SHARED = Path(__file__).parents[3] / "shared" / "data" / "curves"


def seconds(function, *arguments):
    times = []
    for _ in range(5):
        began = time.process_time()
        function(*arguments)
        times.append(time.process_time() - began)
    return min(times)


def radius_for(points, pairs):
    """The radius within which there are that many pairs."""
    tree, radii = cKDTree(points), np.linspace(0.3, 0.8, 51)
    return radii[np.searchsorted((tree.count_neighbors(tree, radii) - len(points)) // 2, pairs)]


def speed():
    model = gramc.load("curves")
    small, large = (workloads.paper_scene(count, 0)[0] for count in (10_000, 100_000))
    points, pairs = large["dots"], model.mean(large).diagnostics["candidate_pairs"]
    radius = radius_for(points, pairs)
    search = seconds(lambda: cKDTree(points).query_pairs(radius, output_type="ndarray"))
    print(f"k-d tree, {pairs:,} pairs of 100,000 dots within {radius:.2f}: {search:.3f} s")
    for task in ("mean", "map"):
        short, long = (seconds(model.run, task, data) for data in (small, large))
        print(
            f"{task}: 10,000 dots {short:.3f} s; 100,000 dots {long:.3f} s, which is "
            f"{long / short:.1f} times that and {long / search:.1f} times the k-d tree"
        )
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MiB")


def accuracy():
    given = {"spread": math.sqrt(10_000 / 12 / math.pi)}
    for name, model in (("plain", gramc.load("curves")), ("clutter", workloads.cluttered_model())):
        scenes = [model.simulate({"n": 10_000, **given}, seed=seed) for seed in range(10)]
        truths = [scene["next"] for scene in scenes]
        for task in ("map", "mean"):
            results = [model.run(task, {"dots": scene["dots"], **given}) for scene in scenes]
            scores = list(map(link_f1, (result["next"] for result in results), truths))
            print(f"{name}, {task}: link F1 {np.mean(scores):.4f}, least of ten {min(scores):.4f}")
        print(f"{name}, calibration: {workloads.calibration_errors(results, truths).round(3)}")
    for count in (30, 100, 300, 1000):
        scenes = [workloads.paper_scene(count, seed) for seed in range(25)]
        below = sum(
            gramc.load("curves").map(data).energy <= true.energy + 1e-6 for data, true in scenes
        )
        print(f"{count} dots: map is at or below the truth in {below} of 25 scenes")


def real():
    for name in ("actin", "storms"):
        began = time.process_time()
        score = workloads.unlabelled_f1(workloads.labelled_scenes(SHARED / f"{name}.csv"))
        print(f"{name}: link F1 {score:.4f} without labels, in {time.process_time() - began:.1f} s")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, accuracy, real)}
    for name in sys.argv[1:] or parts:
        parts[name]()
