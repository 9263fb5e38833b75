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


def test_noise_and_stiffness_beside_an_unknown_real_field_have_the_gaussian_likelihood():
    text = WALK.replace("1 choose", "1 fit positive").replace("0.5", "sd") + "param sd = 1 fit\n"
    model, steps = gramc.compile(text + "energy f[t]^2 / 8"), np.diff(np.eye(300), axis=0)

    def law(stiff, sd):
        return np.linalg.inv(stiff * steps.T @ steps + np.eye(300) / 4) + sd**2 * np.eye(300)

    y = np.random.default_rng(0).multivariate_normal(np.zeros(300), law(4, 0.5))

    def cost(logs):
        return -stats.multivariate_normal(cov=law(*np.exp(logs))).logpdf(y)

    stiff, sd = np.exp(optimize.minimize(cost, np.log([4, 0.5]), tol=1e-2).x)
    result = model.fit([{"y": y}])
    within_errors(result, {"stiff": stiff, "sd": sd}, most=0.8)
    with pytest.raises(gramc.DataError, match="no normalising constant"):
        gramc.compile(text).fit([{"y": y}])
    with pytest.raises(gramc.DataError, match="fit positive"):
        gramc.compile(text.replace(" positive", "")).fit([{"y": y}])


def test_inspect_prints_the_slopes_by_fitted_params():
    shown = gramc.compile(CRF.replace("PRIOR", "")).explain(show="gradient")
    assert "∂e/∂W[x[t], k] = -X[t, k]" in shown
