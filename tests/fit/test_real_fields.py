"""Params beside unknown real fields, against a dense Gaussian and against quadrature."""

import numpy as np
import pytest
from scipy import optimize, stats

import gramc
from gramc.learn import laplace, stochastic

WALK = """
param sd = 9 fit
param stiff = 40 fit positive
param mu = 0 fit
field f[t] in real
observe y[t] ~ Normal(f[t] + mu, sd)
energy stiff * ((f[t+1] - f[t])^2 + f[t]^2 / 100) / 2
"""
COUNTS = """
param stiff = 2 fit positive
param rate = 1 fit
field f[t] in real
observe y[t] ~ Poisson(rate * exp(f[t]))
energy stiff * (f[t+1] - 0.7 * f[t])^2 / 2 + f[0]^2
"""


def within(result, values, errors, unit=(1, 1, 1)):
    for name, value, own in zip(result.standard_errors, values, unit, strict=False):
        assert abs(result.params[name] - value * own) < errors * result.standard_errors[name]


def test_a_gaussian_model_is_fitted_exactly_in_any_unit():
    steps = np.diff(np.eye(150), axis=0)
    shape = np.linalg.inv(steps.T @ steps + np.eye(150) / 100)
    y = np.random.default_rng(0).multivariate_normal(np.full(150, 3), shape / 10 + np.eye(150) / 4)

    def cost(sd, stiff, mu):
        spread = shape / stiff + sd**2 * np.eye(150)
        return -stats.multivariate_normal(np.full(150, mu), spread).logpdf(y)

    best = optimize.minimize(lambda each: cost(*each), [0.5, 10, 3], tol=1e-2).x
    result = gramc.compile(WALK).fit([{"y": y}])
    assert result.log_likelihood == pytest.approx(-cost(**result.params), abs=1e-6)
    within(result, best, 0.05)
    within(gramc.compile(WALK).fit([{"y": 1e-3 * y}]), best, 0.3, (1e-3, 1e6, 1e-3))


@pytest.mark.parametrize(("method", "errors"), [("laplace", 0.15), ("stochastic", 0.7)])
def test_counts_of_a_hidden_walk_against_quadrature(method, errors, monkeypatch):
    monkeypatch.setattr(laplace, "MOST_ENTRIES", 16 * (method == "laplace"))
    monkeypatch.setattr(stochastic, "REAL_STEPS", 112)
    model, grid = gramc.compile(COUNTS), np.linspace(-4, 4, 101)
    y = model.simulate({"t": 120, "stiff": 4, "rate": 3}, seed=0)["y"]

    def cost(logs):
        stiff, rate = np.exp(logs)
        moves = stats.norm.pdf(grid, 0.7 * grid[:, None], stiff**-0.5) * 0.08
        chances = np.exp(-(grid**2))
        for likelihoods in stats.poisson.pmf(y[:, None], rate * np.exp(grid)):
            chances = (chances * likelihoods) @ moves
        return -np.log(chances.sum())

    result = model.fit([{"y": y}])
    assert result.method == method
    within(result, np.exp(optimize.minimize(cost, [1, 1]).x), errors)
