"""The bundled priors: free of units, with weights that they choose, and a region's uptake."""

import numpy as np
import pytest

import gramc
from gramc.demos.tomography import heart_scan, nrmse
from gramc.learn.held_out import _fold_numbers

SCAN = heart_scan(1e5, 0, side=32)
CM = {"size": 1.0, "blur_across": 1.0, "blur_along": 7.5, "tof_bin": 2.0}
SMALL = {"M": SCAN.counts, "y": 32, "x": 32} | CM


@pytest.mark.parametrize("name", ["pet", "pet_good", "pet_rdp", "pet_marr", "pet_edges"])
def test_no_unit_or_seed_changes_the_image(name):
    model = gramc.load(name)
    plain = model.map(SMALL, seed=1)
    other = model.map(SMALL | {n: 10 * cm for n, cm in CM.items()} | {"efficiency": 1e3}, seed=2)
    assert nrmse(other["activity"] * 1e4, plain["activity"]) < 0.01
    assert model.map(SMALL, seed=3).params == plain.params


def test_a_given_weight_is_that_of_plain_total_variation():
    image = np.random.default_rng(0).uniform(1, 9, (128, 128))
    root = np.pad(np.sqrt(image), (0, 1), "edge")
    steps = np.diff(root, axis=0)[:, :-1] ** 2 + np.diff(root, axis=1)[:-1] ** 2
    data = {"activity": image, "M": np.zeros((2, 3, 2)), "weight": 0.7}
    found = gramc.load("pet").score(data).terms["variation"]
    assert found == pytest.approx(0.7 * np.sqrt(steps + 1e-4).sum())


@pytest.mark.parametrize("total", [2e4, 1e6])
def test_the_chosen_weight_is_nearly_the_best(total):
    scan, model = heart_scan(total, 1, side=64), gramc.load("pet")
    data = {"y": 64, "x": 64, "size": 0.5, "bin": 66}
    data["M"] = model.simulate(data | {"activity": scan.truth}, seed=0)["M"]
    tried = (model.map(data | {"weight": w})["activity"] for w in 2.0 ** np.arange(-3, 2))
    best = min(nrmse(image, scan.truth) for image in tried)
    assert nrmse(model.map(data)["activity"], scan.truth) < 1.05 * best


def test_em_chooses_no_weight():
    assert not gramc.load("pet").map(SMALL, method="em", sweeps=2).diagnostics["choose"]


def test_deblur_keeps_a_level_crop_level():
    assert gramc.load("deblur").map({"N": np.full((20, 30), 100)})["light"] == pytest.approx(100)


def test_folds_are_even_and_keep_to_flips_and_swaps():
    folds = _fold_numbers((40, 23), 4)
    assert (folds == folds[::-1, ::-1]).all()
    assert (folds == _fold_numbers((23, 40), 4).T).all()
    assert np.bincount(folds.ravel()).tolist() == [230] * 4


@pytest.mark.parametrize(("start", "unit"), [(1e-4, 1), (1e4, 1), (2, 1e-3)])
def test_a_walk_gets_its_own_weight_from_any_start_and_in_any_unit(start, unit):
    model = gramc.compile(f"""
        param w = {start} choose
        field x[t] in real
        observe y[t] ~ Normal(x[t], 1)
        energy w * (x[t+1] - x[t])^2 / 2
    """)
    random = np.random.default_rng(0)
    y = np.cumsum(random.normal(0, 0.2, 6000)) + random.normal(size=6000)
    # Within a factor of 2 of the true 25, the error is within 2% of the least.
    assert 12.5 < model.map({"y": unit * y}).params["w"] < 50
