"""Reconstructions: plain EM, subsets, awkward sinograms, the bundled models and a measured scan."""

import numpy as np
import pytest
from scipy import ndimage

import gramc
from gramc.demos import demos
from gramc.demos.tomography import heart_scan, nrmse
from gramc.operators import make_operator

SCANNER = """
    axis y = 32, x = 32
    input efficiency[view, bin] = 1
    input randoms[view, bin] = 0
    field activity[y, x] in nonnegative
    let lines[view, bin] = radon(activity)
    observe M[view, bin] ~ Poisson(efficiency[view, bin] * lines[view, bin] + randoms[view, bin])
"""
GOOD = """
    let root[y, x] = sqrt(activity[y, x])
    energy 10 * ((root[y, x+1] - root[y, x])^2 + (root[y+1, x] - root[y, x])^2)
"""
PLAIN, SMOOTHED = gramc.compile(SCANNER), gramc.compile(SCANNER + GOOD)
COUNTS = heart_scan(1e5, 0, views=96, timed=False, side=32).counts


def test_em_is_the_textbook_update():
    radon = make_operator("radon", {}, (32, 32), COUNTS.shape)
    efficiency, image = np.random.default_rng(0).uniform(0.5, 1, COUNTS.shape), np.ones((32, 32))
    data = {"M": COUNTS, "efficiency": efficiency, "randoms": 0.5}
    result = SMOOTHED.map(data, method="em", sweeps=7, start={"activity": image})
    for _ in range(7):
        ratio = COUNTS / (efficiency * radon.forward(image) + 0.5)
        image = image * radon.adjoint(efficiency * ratio) / radon.adjoint(efficiency)
    assert result["activity"] == pytest.approx(image, rel=1e-9)
    assert result.approximate  # it left the prior out


def test_em_refuses_other_models():
    model = gramc.compile("field x[t] in nonnegative\nobserve n[t] ~ Poisson(x[t]^2)")
    with pytest.raises(gramc.DataError, match="linear in the field"):
        model.map({"n": [1, 2]}, method="em")


@pytest.mark.parametrize("options", [{}, {"method": "em", "sweeps": 30}])
@pytest.mark.parametrize("model", [PLAIN, SMOOTHED], ids=["plain", "smoothed"])
def test_no_counts_one_count_and_dead_bins_give_finite_images(model, options):
    none = np.zeros((48, 33))
    one, live = none.copy(), np.random.default_rng(0).random(none.shape) > 0.3
    one[3, 16] = 1
    for data in ({"M": none}, {"M": one}, {"M": COUNTS[::2] * live, "efficiency": live}):
        result = model.map(data, **options)
        expected = (result["lines"] * data.get("efficiency", 1)).sum()
        assert expected == pytest.approx(data["M"].sum(), rel=0.5, abs=1e-3)
        assert np.isfinite(result["activity"]).all()


@pytest.mark.parametrize("options", [{}, {"method": "em", "sweeps": 30}])
@pytest.mark.parametrize("factor", [1e8, 1e-8])
def test_a_scaled_sensitivity_scales_the_image(factor, options):
    plain, scaled = (
        PLAIN.map({"M": COUNTS, "efficiency": each}, **options)["activity"] for each in (1, factor)
    )
    assert nrmse(scaled * factor, plain) < 5e-3  # two solves of an ill-posed problem


@pytest.mark.parametrize(
    ("count", "bins", "message"),
    [
        (-1, 33, r"holds -1 at \[2, 0\].*give the raw counts"),
        (np.inf, 33, r"holds inf at \[2, 0\].*Use NaN"),
        (1, 99, "at view = 2, bin = 0.*mark it NaN"),
    ],
)
def test_impossible_counts_are_named(count, bins, message):
    counts = np.zeros((48, bins))
    counts[2, 0] = count
    with pytest.raises(gramc.DataError, match=message):
        SMOOTHED.map({"M": counts})


@pytest.mark.parametrize(("name", "most"), [("pet_good", 1.02), ("pet_edges", 0.88), ("pet", 0.82)])
def test_bundled_priors_beside_filtered_em(name, most):
    scan, model = heart_scan(3e5, 1), gramc.load(name)
    plain = (model.map({"M": scan.counts}, method="em", sweeps=n)["activity"] for n in (30, 50, 80))
    filtered = (ndimage.gaussian_filter(image, s) for image in plain for s in (0.6, 0.8, 1, 1.2))
    image = model.map({"M": scan.counts})["activity"]
    assert nrmse(image, scan.truth) < most * min(nrmse(each, scan.truth) for each in filtered)
    assert image.max() < 1.4 * scan.truth.max()  # no spike


@pytest.mark.parametrize("name", ["pet_marr", "pet_rdp", "pet_tv", "deblur"])
def test_demos_improve_on_the_plain_image(name):
    plain, improved = demos()[name](0).measured.values()
    assert improved < 0.85 * plain


def test_the_measured_scan_is_a_head(shared):
    scan = np.load(shared / "data" / "pet" / "mmr_2d.npz")
    data = {"M": scan["prompts"], "delayeds": scan["delayeds"], "efficiency": scan["live"]}
    result = gramc.load("pet_tv").map(data | {"theta": scan["angles"], "s": scan["s_cm"]})
    expected = (scan["live"] * result["lines"] + result["background"]).sum()
    assert expected == pytest.approx(scan["prompts"].sum(), rel=0.01)
    regions, _ = ndimage.label(result["activity"] > result["activity"].max() / 3)
    rows, columns = np.nonzero(regions == regions[64, 64])
    assert 10 < np.ptp(columns) / 4 < np.ptp(rows) / 4 < 24  # cm


@pytest.mark.parametrize("task", ["map", "sample", "mean"])
def test_real_fields_refuse_the_gpu(task):
    with pytest.raises(gramc.DataError, match="CPU only"):
        getattr(SMOOTHED, task)({"M": COUNTS}, device="cuda")
