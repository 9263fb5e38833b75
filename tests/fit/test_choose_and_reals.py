"""`choose` with no grid, params beside real fields, and what `inspect` shows of a fit."""

import numpy as np
import pytest
from scipy import optimize, stats

import gramc
from fit.test_weights import CRF, crf_data, within_errors

WALK = """
param stiff = 1 choose
field f[t] in real
observe y[t] ~ Normal(f[t], 0.5)
energy stiff * (f[t+1] - f[t])^2 / 2
"""


@pytest.mark.parametrize("start", ["1e-4", "1e6"])
def test_choose_finds_the_weight_from_any_start(start):
    random = np.random.default_rng(0)
    y = np.cumsum(random.normal(0, 0.1, 4000)) + random.normal(0, 0.5, 4000)
    model = gramc.compile(WALK.replace("1 choose", f"{start} choose"))
    assert 40 < model.map({"y": y}, seed=0).params["stiff"] < 250  # 100 drew it
    assert "choose" not in model.map({"y": y, "stiff": 3}).diagnostics


def test_fit_chooses_a_prior_by_held_out_data_sets():
    model = gramc.compile("param sd = 0.001 choose" + CRF.replace("PRIOR", "~ Normal(0, sd)"))
    sets = crf_data(np.random.default_rng(0), 40, 10)
    assert model.fit(sets).params["sd"] > 0.1
    with pytest.raises(gramc.DataError, match="two or more"):
        model.fit(sets[:1])


def test_choose_is_still_a_name():
    model = gramc.compile("param choose = 2\nparam positive = choose choose\nparam b = 1 + choose")
    assert list(model.names) == ["choose", "positive", "b"]


def test_the_noise_beside_an_unknown_real_field_has_the_gaussian_likelihood():
    text = WALK.replace("1 choose", "40 fit positive").replace("0.5", "sd") + "param sd = 9 fit\n"
    steps = np.diff(np.eye(200), axis=0)
    signal = np.linalg.inv(40 * steps.T @ steps + np.eye(200) / 4)
    y = np.random.default_rng(0).multivariate_normal(np.zeros(200), signal + np.eye(200) / 4)

    def cost(sd):
        return -stats.multivariate_normal(cov=signal + sd**2 * np.eye(200)).logpdf(y)

    result = gramc.compile(text + "energy f[t]^2 / 8").fit([{"y": y, "stiff": 40}])
    within_errors(result, {"sd": optimize.minimize_scalar(cost, bounds=(0.3, 0.8)).x}, most=0.3)
    assert result.standard_errors["sd"] == pytest.approx(0.5 / np.sqrt(2 * 200), rel=0.3)
    with pytest.raises(gramc.DataError, match="no normalising constant"):
        gramc.compile(text).fit([{"y": y}])
    with pytest.raises(gramc.DataError, match="fit positive"):
        gramc.compile(text.replace(" positive", "")).fit([{"y": y}])


def test_inspect_prints_the_slopes_by_fitted_params():
    shown = gramc.compile(CRF.replace("PRIOR", "")).explain(show="gradient")
    assert "∂e/∂W[x[t], k] = -X[t, k]" in shown
