"""One entry in the table of distributions serves every task."""

import numpy as np
import pytest
from scipy import optimize, special, stats

import gramc
from oracle import Oracle, assert_draws_match

CLASSES = """
param k = [2, 9] fit
param theta = [1, 1] fit
field c[t] in {low, high}
observe y[t] ~ Gamma(k[c[t]], theta[c[t]])
energy 2 * (c[t] != c[t+1])
"""
PARAMS = {"k": [0.7, 12], "theta": [2, 0.8]}


def test_scores_and_marginals():
    data = PARAMS | {"y": [0.3, 5, np.nan, 9, 4]}
    model, oracle = gramc.compile(CLASSES), Oracle(CLASSES, data)
    assert model.mean(data).probabilities["c"] == pytest.approx(oracle.marginals("c"), abs=1e-5)
    assert model.map(data).energy == pytest.approx(oracle.energies.min())


def test_a_shape_that_reads_neighbours_and_data():
    text = "input g[t]\nfield x[t] in {1..3}\nobserve y[t] ~ Gamma(g[t] * x[t] + x[t+1], 0.5)"
    data = {"g": [0.3, 1, 2, 1], "y": [1.2, np.nan, 2.5, 1]}
    result = gramc.compile(text).sample(data, draws=40_000, method="gibbs", sweeps=30, seed=1)
    assert_draws_match(Oracle(text, data), result)


def test_simulated_data_give_their_params_back():
    model = gramc.compile(CLASSES)
    drawn = model.simulate(PARAMS | {"t": 20_000}, seed=1)
    assert stats.kstest(drawn["y"][drawn["c"] == 0], stats.gamma(0.7, scale=2).cdf).pvalue > 1e-3
    fitted = model.mean({"y": drawn["y"]}).params
    for name, truth in PARAMS.items():
        assert fitted[name] == pytest.approx(truth, rel=0.08)


def test_a_real_shape():
    y = np.array([0.2, 1, 30])
    text = "field k[t] in nonnegative\nobserve y[t] ~ Gamma(k[t], 1)"
    best = [optimize.brentq(lambda k, at=at: special.digamma(k) - at, 0.1, 99) for at in np.log(y)]
    assert gramc.compile(text).map({"y": y})["k"] == pytest.approx(best, rel=1e-3)


def test_data_out_of_range():
    with pytest.raises(gramc.DataError, match=r"holds 0 at .*Gamma data are finite numbers above"):
        gramc.compile(CLASSES).map({"y": [1, 0]})
