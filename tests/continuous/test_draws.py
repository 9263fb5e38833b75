"""`sample`, `mean` and `simulate` of real fields, against closed forms."""

import itertools

import numpy as np
import pytest
from scipy import stats

import gramc

LINE = "field x[t] in real\nobserve y[t] ~ Normal(x[t], 1)\n"
SMOOTH = gramc.compile(LINE + "energy (x[t+1] - x[t])^2")
Y = np.array([0, 1, 4, 3, 3, -2, 0.5, 1])
DIFFERENCES = np.diff(np.eye(8), axis=0)
COVARIANCE = np.linalg.inv(np.eye(8) + 2 * DIFFERENCES.T @ DIFFERENCES)


@pytest.mark.parametrize("method", ["hamiltonian", "langevin"])
def test_a_gaussian_posterior(method):
    result = SMOOTH.mean({"y": Y}, method=method, seed=0)
    assert (result.method, result.approximate) == (method, False)
    assert result["x"] == pytest.approx(COVARIANCE @ Y, abs=0.03)
    assert result.sd["x"] == pytest.approx(np.sqrt(np.diag(COVARIANCE)), rel=0.03)


def test_draws_at_a_temperature():
    result = SMOOTH.sample({"y": Y}, draws=3000, sweeps=60, temperature=4, seed=0)
    assert result.energy.shape == (3000,)
    assert np.cov(result["x"].T) == pytest.approx(4 * COVARIANCE, abs=0.2)


def test_one_seed_gives_one_result_on_any_number_of_threads():
    y = np.random.default_rng(0).normal(size=70_000)
    first, second = (SMOOTH.sample({"y": y}, 4, sweeps=2, seed=1, threads=n) for n in (1, 2))
    assert (first["x"] == second["x"]).all()


def test_nonnegative_fields_carry_their_jacobian():
    model = gramc.compile(
        "field x[t] in nonnegative\nobserve n[t] ~ Poisson(x[t])\nenergy x[t] + log(x[t]) / 2"
    )
    counts = np.array([0, 1, 5, 1000])
    draws = model.sample({"n": counts}, draws=1500, seed=0)["x"]
    for count, column in zip(counts, draws.T, strict=True):
        assert stats.kstest(column, stats.gamma(count + 0.5, scale=0.5).cdf).pvalue > 1e-3


def test_a_hard_rule_truncates():
    draws = gramc.compile(LINE + "forbid x[t] > 1").sample({"y": [1.5]}, draws=1000, seed=0)["x"]
    assert stats.kstest(draws[:, 0], stats.truncnorm(-np.inf, -0.5, 1.5).cdf).pvalue > 1e-3


def test_edge_sites_and_values_are_drawn_together():
    model = gramc.compile(
        LINE + "field e[t] in {0, 1}\nenergy (x[t+1] - x[t])^2 * (1 - e[t]) + e[t]\nforbid e[-1]"
    )
    y, differences = Y[:3], DIFFERENCES[:2, :3]
    weights, means, choices = [], [], np.array(list(itertools.product((0, 1), repeat=2)))
    for edges in choices:
        precision = np.eye(3) + 2 * (differences.T * (1 - edges)) @ differences
        means.append(np.linalg.solve(precision, y))
        weights.append(np.exp(y @ means[-1] / 2 - edges.sum()) / np.linalg.det(precision) ** 0.5)
    result = model.mean({"y": y}, sweeps=200, seed=0)
    assert result["x"] == pytest.approx(np.average(means, 0, weights), abs=0.04)
    chances = result.probabilities["e"][:2, 1]
    assert chances == pytest.approx(np.average(choices, 0, weights), abs=0.03)


def test_simulate_draws_the_prior_and_then_the_data():
    model = gramc.compile(LINE + "energy (x[t+1] - x[t])^2 / 2 + x[0]^2 / 2")
    drawn = model.simulate({"t": 6}, draws=2000, seed=0)
    assert drawn["y"].var(axis=0) == pytest.approx(np.arange(6) + 2, rel=0.12)


@pytest.mark.parametrize(
    "prior", ["", "energy (x[t+1] - x[t])^2", "energy (x[t+1] - 2 * x[t] + x[t-1])^2 + x[0]^2"]
)
def test_an_improper_prior_is_refused(prior):
    with pytest.raises(gramc.DataError, match="the prior is improper"):
        gramc.compile(LINE + prior).simulate({"t": 12}, sweeps=10)
