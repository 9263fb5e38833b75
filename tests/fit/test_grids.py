"""Fits on grids that are too wide to sum, against the params that drew the data."""

import numpy as np
import pytest
from scipy import ndimage

import gramc
from fit.test_weights import within_errors
from gramc.learn import tiles

POTTS = """
param J = 0.1 fit
param mu = [1, 2, 3] fit
param sd = 1 fit
field C[i, j] in {0..2}
energy J * ((C[i, j] != C[i+1, j]) + (C[i, j] != C[i, j+1]))
observe y[i, j] ~ Normal(mu[C[i, j]], sd)
"""
STACK = """
param mu = [1, 2] fit
grammar G over {0, 1} { Column -> 0+ 1+ }
field C[i, j] in {0, 1}
C follows G along i
observe N[i, j] ~ Poisson(mu[C[i, j]])
"""


def blobs(side, width=5, above=0.0):
    smooth = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(side, side)), width)
    return smooth > above * smooth.std()


def test_ising_couplings_are_recovered_near_the_critical_point():
    truth = {"J": 0.42, "h": 0}
    model = gramc.compile("""
        param J = 0 fit
        param h = 0 fit
        axis i periodic, j periodic
        field s[i, j] in {-1, 1}
        energy -J * s[i, j] * (s[i+1, j] + s[i, j+1]) - h * s[i, j]""")
    result = model.fit([dict(model.simulate({"i": 64, "j": 64, **truth}, seed=1, sweeps=600))])
    within_errors(result, truth)
    assert result.diagnostics["settled"]
    assert 0.004 < result.standard_errors["J"] < 0.015


def test_a_wide_fit_reports_onsagers_likelihood():
    model = gramc.compile("""
        param J = 0 fit
        axis i periodic, j periodic
        field s[i, j] in {-1, 1}
        energy -J * s[i, j] * (s[i+1, j] + s[i, j+1])""")
    s = model.simulate({"i": 48, "j": 48, "J": 0.3}, seed=1)["s"].astype(int)
    result = model.fit([{"s": s}])
    J, waves = result.params["J"], np.cos(np.linspace(0, 2 * np.pi, 48, endpoint=False))
    inner = np.cosh(2 * J) ** 2 - np.sinh(2 * J) * np.add.outer(waves, waves)
    log_z = s.size * (np.log(2) + np.log(inner).mean() / 2)
    right = J * np.sum(s * (np.roll(s, 1, 0) + np.roll(s, 1, 1))) - log_z
    assert abs(result.log_likelihood - right) < result.diagnostics["error_of_log_likelihood"] < 10


def test_a_hidden_potts_coupling_from_draws_agrees_with_the_exact_fit(monkeypatch):
    model, truth = gramc.compile(POTTS), {"J": 0.7, "mu": [0, 1, 2], "sd": 0.4}
    y = model.simulate({"i": 3, "j": 400, **truth}, seed=1)["y"]
    exact = model.fit([{"y": y}])
    monkeypatch.setattr("gramc.learn.expectations.ModelSide.exact", False)
    drawn = model.fit([{"y": y}])
    assert (exact.method, drawn.method) == ("lbfgs", "stochastic")
    within_errors(exact, truth)
    within_errors(exact, {name: drawn.params[name] for name in truth}, most=0.5)
    for name in truth:
        assert drawn.standard_errors[name] == pytest.approx(exact.standard_errors[name], rel=0.4)


def test_weak_contrast_has_no_bias():
    model, truth = gramc.load("nuclei"), {"smooth": 0.7, "mu": [3, 4]}
    counts = model.simulate({"i": 256, "j": 256, **truth}, seed=1, sweeps=200)["N"]
    result = model.fit([{"N": counts, "smooth": 0.7}])
    within_errors(result, {"mu": [3, 4]}, most=3)
    assert result.standard_errors["mu"].max() < 0.04


TWO = POTTS.replace("{0..2}", "{0, 1}").replace("0.1 fit", "1").replace("[1, 2, 3]", "[0, 1]")


@pytest.mark.parametrize("change", ["tiny", "offset", "relabelled", "transposed"])
def test_a_change_of_the_data_changes_the_fit_only_as_it_should(change):
    mask, text = blobs(48), TWO.replace("sd = 1", "sd = [1, 1]").replace(", sd)", ", sd[C[i, j]])")
    y = np.random.default_rng(1).normal(np.where(mask, 0.35, 0.2), np.where(mask, 0.06, 0.04))
    plain = gramc.compile(text).map({"y": y}, seed=0)
    scale, shift = {"tiny": (1e-9, 0), "offset": (1, 1e12)}.get(change, (1, 0))
    flip, turn = change == "relabelled", np.transpose if change == "transposed" else np.asarray
    model = gramc.compile(text.replace("mu = [0, 1]", "mu = [1, 0]") if flip else text)
    found, order = model.map({"y": turn(y) * scale + shift}, seed=0), [1, 0] if flip else [0, 1]
    assert (plain["C"] == mask).mean() > 0.97
    assert (turn(found["C"]) ^ flip == plain["C"]).mean() > 0.997
    back = {"mu": (found.params["mu"] - shift) / scale, "sd": found.params["sd"] / scale}
    within_errors(plain, {name: each[order] for name, each in back.items()}, most=0.5)


def test_rows_that_start_equal_become_two_classes_on_a_grid():
    text = "param E = ones(2, 3) / 3 fit\nfield C[i, j] in {0, 1}\n"
    text += "energy (C[i, j] != C[i+1, j]) + (C[i, j] != C[i, j+1])\n"
    model, mask = gramc.compile(text + "observe y[i, j] ~ Categorical(E[C[i, j]])"), blobs(48)
    y = model.simulate({"C": mask, "E": [[0.8, 0.1, 0.1], [0.1, 0.2, 0.7]]}, seed=0)["y"]
    assert abs((model.map({"y": y}, seed=0)["C"] == mask).mean() - 0.5) > 0.45


def test_classes_keep_the_files_order_when_its_start_would_swap_them():
    y = np.random.default_rng(1).normal(np.where(blobs(32), 0.35, 0.2), 0.02).ravel()
    text = "param mu = [0.27, 0.28] fit\nparam sd = [0.01, 1] fit\nfield z[t] in {0, 1}\n"
    model = gramc.compile(text + "observe y[t] ~ Normal(mu[z[t]], sd[z[t]])")
    for shift in (-0.08, 0, 0.08):
        found = model.fit([{"y": y + shift}]).params["mu"]
        assert found - shift == pytest.approx([0.2, 0.35], abs=0.005)


def test_a_large_image_is_fitted_on_tiles_that_include_its_one_object(monkeypatch):
    monkeypatch.setattr(tiles, "MOST_SITES", 2**14)
    monkeypatch.setattr(tiles, "SITES_A_TILE", 2**9)
    rates = np.full((300, 300), 4.0)
    rates[200:215, 40:55] = 30
    result = gramc.load("nuclei").map({"N": np.random.default_rng(0).poisson(rates)}, seed=0)
    within_errors(result, {"mu": [4, 30]})
    assert "tiles" in result.notes[0]
    assert result.timings["fit"] > 0


@pytest.mark.parametrize("scribbles", [False, True])
def test_labels_are_left_out_only_where_they_break_a_rule(scribbles):
    labels = np.repeat(np.arange(20)[:, None] >= 8, 6, axis=1).astype(float)
    counts, broken = np.random.default_rng(0).poisson(3 + 9 * labels), labels.copy()
    broken[2, 4] = 1
    broken[0] = np.nan if scribbles else 0
    sets = [{"N": counts, "C": labels}, {"N": counts, "C": broken}]
    result = gramc.compile(STACK).fit(sets)
    assert result.params["mu"] == pytest.approx([counts[:8].mean(), counts[8:].mean()])
    (note,) = result.notes
    assert note.startswith(f"In data set 1, 1 of {114 if scribbles else 120} labels were left out")
    with pytest.raises(gramc.Infeasible):
        gramc.compile(STACK).map(sets[1])


def test_the_loss_errors_weighs_classes_equally():
    model = gramc.compile("""
        param gain = 0 fit
        param bias = 0 fit
        param smooth = 0.1 fit positive
        input f[i, j]
        field C[i, j] in {0, 1}
        energy -(gain * f[i, j] + bias) * C[i, j]
        energy smooth * ((C[i, j] != C[i+1, j]) + (C[i, j] != C[i, j+1]))""")
    mask = blobs(64, 4, above=1.0)
    seen, fresh = 1000 + 50 * (mask + np.random.default_rng(1).normal(size=(2, 64, 64)))

    def errors(params, f):
        found = model.map({"f": f, **params})["C"]
        return ((found[mask] == 0).mean() + (found[~mask] == 1).mean()) / 2

    result = model.fit([{"f": seen, "C": mask}], loss="errors")
    assert result.diagnostics["errors"] == pytest.approx(errors(result.params, seen), abs=0.005)
    assert errors(result.params, fresh) < 0.14  # the best threshold has 0.31
    with pytest.raises(gramc.DataError, match="no loss"):
        model.fit([{"f": seen, "C": mask}], loss="dice")


@pytest.mark.parametrize("share", [1, 0.05])
def test_a_wide_classifier_that_runs_map_is_fitted_by_its_errors(share):
    model = gramc.compile("""
        param gain = 0 fit
        param bias = 0 fit
        param smooth = 0.1 fit
        input f[i, j]
        field C[i, j] in {0, 1}
        energy -(gain * f[i, j] + bias) * C[i, j]
        energy smooth * ((C[i, j] != C[i+1, j]) + (C[i, j] != C[i, j+1]))
        run map""")
    rng, mask = np.random.default_rng(1), blobs(96, 4)
    seen, fresh = 1e-3 * (mask + rng.normal(size=(2, 96, 96))) - 7
    fit = model.fit(
        [data := {"f": seen, "C": np.where(rng.random(mask.shape) < share, mask, np.nan)}]
    )
    if share < 1:
        assert model.map(data).params == fit.params
    assert (fit.method, len(fit.notes)) == ("margins", 1)
    assert np.mean(model.map({"f": fresh} | fit.params)["C"] != mask) < 0.15  # alone, 0.31
