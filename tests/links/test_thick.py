"""Thick curves: `filaments` with nothing given, on drawn tubes and on real picks."""

from functools import cache

import numpy as np
import pytest

import gramc
from gramc.links.scenes import link_f1, three_curves
from links import workloads
from links.tubes import adjusted_rand, crossing, rotation

MODEL = gramc.load("filaments")


@cache
def solved(dimensions):
    drawn = crossing(0, dimensions=dimensions)
    return drawn, MODEL.mean({"dots": drawn.dots})


@pytest.mark.parametrize("dimensions", [2, 3])
def test_crossing_tubes_among_stray_dots(dimensions):
    drawn, found = solved(dimensions)
    ideal = adjusted_rand(drawn.ideal, drawn.curve)
    assert adjusted_rand(found["curve"], drawn.curve) > 0.85 * ideal
    assert found.params["width"] == pytest.approx(15, rel=0.1)
    own = found["curve"] == 0
    own &= drawn.curve == np.bincount(drawn.curve[own] + 1).argmax() - 1
    assert abs(np.corrcoef(found["order"][own], drawn.along[own])[0, 1]) > 0.99
    axis = found["axis"][found["axis_curve"] == 0]
    assert np.linalg.norm(np.diff(axis, axis=0), axis=1).sum() == pytest.approx(3000, rel=0.1)


def test_units_rotation_and_the_order_of_rows_change_nothing():
    (drawn, first), order = solved(2), np.random.default_rng(0).permutation(4000)
    found = MODEL.mean({"dots": drawn.dots[order] @ rotation(1, 2) * 1e-4 + 7})
    assert adjusted_rand(found["curve"], first["curve"][order]) > 0.97
    assert found.params["width"] == pytest.approx(1e-4 * first.params["width"], rel=0.02)


def test_drawn_tubes_give_their_params_back():
    model = gramc.compile(f"param box = 400\n{MODEL.source.text}")
    given = {"width": 1.5, "step": 12, "count": 15, "bend": 0.1, "more": 0.03, "stray": 0.96}
    drawn = model.simulate(given | {"n": 3000, "dim": 3}, seed=0)
    found = MODEL.mean({"dots": drawn["dots"]})
    assert adjusted_rand(found["curve"], drawn["curve"]) > 0.9
    assert found.params["width"] == pytest.approx(1.5, rel=0.1)


def test_thin_curves_are_left_thin():
    points, true = three_curves()
    found = MODEL.mean({"dots": points})
    assert (found.params["width"], link_f1(found["next"], true)) == (0, 1)


@pytest.mark.parametrize("turn", [0, 0.05, np.pi / 4])
def test_a_straight_line_is_one_curve_at_any_angle(turn):
    line = np.outer(np.arange(40), [np.cos(turn), np.sin(turn)])
    assert not MODEL.mean({"dots": line})["curve"].any()


def test_a_lone_dot_is_clutter():
    points = np.vstack([three_curves()[0], [[500, 500]]])
    assert MODEL.mean({"dots": points})["curve"][-1] == -1


@pytest.mark.parametrize(("name", "fewest", "most"), workloads.CLOUDS)
def test_real_picks(shared, name, fewest, most):
    found = MODEL.mean({"dots": workloads.cloud(shared / "data" / "curves" / name)})
    assert fewest <= found["curve"].max() + 1 <= most
