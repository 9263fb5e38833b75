import math

import numpy as np
import pytest

import gramc
from gramc.links.picture import draw_curves
from gramc.links.scenes import link_f1, three_curves
from links import workloads
from links.grammars import model


def test_figure_one_is_found_whole_where_the_network_breaks_it():
    points, true = three_curves()
    curves = gramc.load("curves")
    for found in (curves.map({"dots": points}), curves.mean({"dots": points})):
        assert link_f1(found["next"], true) == 1
        assert found["curve"].max() == 2
    network = curves.map({"dots": points}, method="meanfield")
    assert 0.69 <= link_f1(network["next"], true) < 1
    assert network.approximate
    left, right = (np.asarray(draw_curves(points, r["next"], size=200)) for r in (network, found))
    assert (left != right).any()


def test_ten_thousand_dots_are_grouped_and_calibrated():
    scenes = [workloads.paper_scene(10_000, seed) for seed in range(10)]
    truths = [drawn["next"] for _, drawn in scenes]
    means, lowest = (
        [gramc.load("curves").run(task, data) for data, _ in scenes] for task in ("mean", "map")
    )
    for results in (means, lowest):
        # Single scenes differ by about 0.01, with how tangled they happen to be.
        assert (
            np.mean([link_f1(r["next"], t) for r, t in zip(results, truths, strict=True)]) >= 0.92
        )
    assert np.abs(workloads.calibration_errors(means, truths)).max() < 0.03
    assert all(low.energy < drawn.energy for low, (_, drawn) in zip(lowest, scenes, strict=True))


def test_clutter():
    cluttered, given = workloads.cluttered_model(), {"spread": math.sqrt(10_000 / 12 / math.pi)}
    drawn = cluttered.simulate({"n": 10_000, **given}, seed=0)
    assert np.mean(drawn["curve"] < 0) == pytest.approx(0.3, abs=0.03)
    found = cluttered.mean({"dots": drawn["dots"], **given})
    assert link_f1(found["next"], drawn["next"]) >= 0.84
    assert np.mean((found["curve"] < 0) == (drawn["curve"] < 0)) > 0.85


def test_map_is_no_higher_than_the_truth():
    scenes = [workloads.paper_scene(count, count) for count in range(20, 260, 30)]
    for data, drawn in scenes:
        assert gramc.load("curves").map(data).energy <= drawn.energy + 1e-6


@pytest.mark.parametrize("name", ["gaps", "ahead"])
def test_other_grammars_in_three_dimensions(name):
    drawn = model(name).simulate({"n": 40, "dim": 3}, seed=0)
    found = model(name).map({"dots": drawn["dots"]})
    assert found.energy <= drawn.energy + 1e-6
    assert link_f1(found["next"], drawn["next"]) > 0.7
    assert draw_curves(drawn["dots"], found["next"], size=300).getextrema()[0][0] < 128


@pytest.mark.parametrize(("name", "least"), [("actin", 0.87), ("storms", 0.85)])
@pytest.mark.slow
def test_real_curves_without_labels(shared, name, least):
    scenes = workloads.labelled_scenes(shared / "data" / "curves" / f"{name}.csv")
    # The benchmark takes all the seasons.
    assert workloads.unlabelled_f1(scenes[::6] if name == "storms" else scenes) >= least
