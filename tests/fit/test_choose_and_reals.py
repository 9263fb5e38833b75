"""`choose` with no grid, params beside real fields, and what `inspect` shows of a fit."""

import numpy as np
import pytest
from scipy import optimize, stats

import gramc
from fit.test_weights import CRF, crf_data, within_errors

WALK = """
param sd = 9 fit
param stiff = 40 fit positive
field f[t] in real
observe y[t] ~ Normal(f[t], sd)
energy stiff * (f[t+1] - f[t])^2 / 2
"""


@pytest.mark.parametrize("start", ["1e-3", "1e3"])
def test_choose_finds_the_weight_from_any_start(start):
    text = f"param jump = {start} choose\nfield x[t] in {{0, 1}}\n"
    model = gramc.compile(text + "energy jump * (x[t] != x[t+1])\nobserve y[t] ~ Normal(x[t], 0.6)")
    y = model.simulate({"t": 32_000, "jump": 3}, seed=0)["y"]
    assert 1.9 < model.map({"y": y}, seed=0).params["jump"] < 4.5
    assert "choose" not in model.map({"y": y, "jump": 3}).diagnostics


def test_fit_chooses_a_prior_by_held_out_data_sets():
    model = gramc.compile("param sd = 0.05 choose" + CRF.replace("PRIOR", "~ Normal(0, sd)"))
    sets = crf_data(np.random.default_rng(0), 12, 30)
    assert model.fit(sets).params["sd"] > 0.15
    with pytest.raises(gramc.DataError, match="two or more"):
        model.fit(sets[:1])


def test_choose_is_still_a_name():
    model = gramc.compile("param choose = 2\nparam positive = choose choose\nparam b = 1 + choose")
    assert list(model.names) == ["choose", "positive", "b"]


def test_the_noise_beside_an_unknown_real_field_has_the_gaussian_likelihood():
    steps = np.diff(np.eye(200), axis=0)
    signal = np.linalg.inv(40 * steps.T @ steps + np.eye(200) / 4)
    y = np.random.default_rng(0).multivariate_normal(np.zeros(200), signal + np.eye(200) / 4)

    def cost(sd):
        return -stats.multivariate_normal(cov=signal + sd**2 * np.eye(200)).logpdf(y)

    result = gramc.compile(WALK + "energy f[t]^2 / 8").fit([{"y": y, "stiff": 40}])
    within_errors(result, {"sd": optimize.minimize_scalar(cost, bounds=(0.3, 0.8)).x}, most=0.3)
    assert result.standard_errors["sd"] == pytest.approx(0.5 / np.sqrt(2 * 200), rel=0.3)
    with pytest.raises(gramc.DataError, match="no normalising constant"):
        gramc.compile(WALK).fit([{"y": y}])
    with pytest.raises(gramc.DataError, match="fit positive"):
        gramc.compile(WALK.replace(" positive", "")).fit([{"y": y}])


def test_inspect_prints_the_slopes_by_fitted_params():
    shown = gramc.compile(CRF.replace("PRIOR", "")).explain(show="gradient")
    assert "∂e/∂W[x[t], k] = -X[t, k]" in shown
