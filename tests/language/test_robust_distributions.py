"""Distributions with heavy tails, under every task, against scipy."""

import numpy as np
import pytest
from scipy import optimize, stats

import gramc
from gramc.learn.families import FAMILIES
from oracle import Oracle, assert_draws_match

# How each is written, and its law, by a location and a second param.
LAWS = {
    "StudentT": ("StudentT(3, {m}, s)", lambda m, s: stats.t(3, m, s)),
    "Laplace": ("Laplace({m}, s)", stats.laplace),
    "NegativeBinomial": ("NegativeBinomial({m}, s)", lambda m, s: stats.nbinom(s, s / (s + m))),
}
CAMERA = "Camera({m}, 0.5, -1, 0.2, s)"
TRUTH = {"mu": [4, 15], "s": 2.5}


def chain(written):
    return f"""
        param mu = [1, 2] fit
        param s = 1 fit
        field c[t] in {{low, high}}
        observe y[t] ~ {written.format(m="mu[c[t]]")}
        energy 2 * (c[t] != c[t+1])
    """


@pytest.mark.parametrize("written", [*(each[0] for each in LAWS.values()), CAMERA])
def test_tasks_agree_with_enumeration(written):
    text, data = chain(written), TRUTH | {"y": [0, 7, np.nan, 30, 9]}
    model, oracle = gramc.compile(text), Oracle(text, data)
    assert model.mean(data).probabilities["c"] == pytest.approx(oracle.marginals("c"), abs=1e-5)
    assert model.map(data).energy == pytest.approx(oracle.energies.min())
    assert model.evidence(data).log_z == pytest.approx(np.log(np.exp(-oracle.energies).sum()))
    assert_draws_match(oracle, model.sample(data, draws=5000, seed=1))


@pytest.mark.parametrize("name", LAWS)
def test_simulated_data_follow_the_law_and_give_their_params_back(name):
    model, law = gramc.compile(chain(LAWS[name][0])), LAWS[name][1](4, 2.5)
    drawn = model.simulate(TRUTH | {"t": 8000}, seed=1)
    low, marks = drawn["y"][drawn["c"] == 0], np.arange(-4, 14)
    assert (low[:, None] <= marks).mean(axis=0) == pytest.approx(law.cdf(marks), abs=0.03)
    fitted = model.fit([{"y": drawn["y"]}])
    for param, truth in TRUTH.items():
        assert np.all(abs(fitted.params[param] - truth) < 4 * fitted.standard_errors[param])
        assert np.all(fitted.standard_errors[param] < 0.3)


@pytest.mark.parametrize(("unit", "shift"), [(1, 0), (1e-9, 0), (1e6, 1e9)])
@pytest.mark.parametrize("name", ["StudentT", "Laplace"])
def test_a_fit_is_scipys_in_any_units(name, unit, shift):
    law, random = {"StudentT": stats.t, "Laplace": stats.laplace}[name], np.random.default_rng(0)
    y, labels = 5 + 2 * random.standard_t(3, 2001), np.zeros(2001, int)
    written = "StudentT(dof, {m}, s)\nparam dof = 4 fit" if law is stats.t else LAWS[name][0]
    found = gramc.compile(chain(written)).fit([{"y": shift + unit * y, "c": labels}]).params
    *dof, mean, scale = law.fit(y, *[3] * (law is stats.t), loc=5, scale=2)
    ours = [found["dof"] for _ in dof] + [(found["mu"][0] - shift) / unit, found["s"] / unit]
    assert ours == pytest.approx([*dof, mean, scale], rel=3e-3)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
@pytest.mark.parametrize("name", ["StudentT", "Laplace"])
def test_wild_values_move_no_class_of_an_image(name, unit):
    random, truth = np.random.default_rng(2), np.add.outer(np.arange(40), np.arange(40)) > 50
    y = np.where(random.random(truth.shape) < 0.01, 25, random.normal(3.0 * truth))
    model = gramc.compile(f"""
        param mu = [0, 1] fit
        param s = 1 fit
        field C[i, j] in {{0, 1}}
        observe y[i, j] ~ {LAWS[name][0].format(m="mu[C[i, j]]")}
        energy 1.5 * ((C[i, j] != C[i+1, j]) + (C[i, j] != C[i, j+1]))
    """)
    result = model.map({"y": unit * (y + 100)}, seed=0)
    assert (result["C"] == truth).mean() > 0.99
    assert result.params["mu"] / unit == pytest.approx([100, 103], abs=0.2)


def test_light_tails_end_the_fit():
    y, labels = np.random.default_rng(0).binomial(20, 0.5, 500), np.zeros(500, int)
    counted = gramc.compile(chain("NegativeBinomial({m}, s)")).fit([{"y": y, "c": labels}])
    assert counted.log_likelihood == pytest.approx(
        stats.poisson(y.mean()).logpmf(y).sum() - np.log(2) - 499 * np.log1p(np.exp(-2)), abs=0.5
    )


@pytest.mark.parametrize("name", LAWS)
def test_a_real_location(name):
    written, law = LAWS[name]
    y = np.array([[3.0, 4, 5, 6, 40]])
    text = f"param s = 2\nfield m[t] in nonnegative\nobserve y[t, k] ~ {written.format(m='m[t]')}"

    def energy(m):
        return -getattr(law(m, 2), "logpmf" if name[0] == "N" else "logpdf")(y).sum()

    best = optimize.minimize_scalar(energy, bounds=(1, 20)).x
    assert gramc.compile(text).map({"y": y})["m"] == pytest.approx([best], rel=3e-3)


@pytest.mark.parametrize(("mean", "shape"), [(0.2, 0.5), (8, 2), (300, 0.3), (5, 400)])
def test_the_information_of_a_negative_binomial_is_the_variance_of_its_slopes(mean, shape):
    family, y = FAMILIES["NegativeBinomial"], np.arange(40_000.0)
    chances = LAWS["NegativeBinomial"][1](mean, shape).pmf(y)
    slopes = np.array(family.slopes(y, None, mean, shape))
    assert np.diag(family.information(mean, shape)) == pytest.approx(slopes**2 @ chances, rel=1e-3)
