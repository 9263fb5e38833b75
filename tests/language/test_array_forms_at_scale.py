"""The array forms on large grids, on real fields and in learning, beside numpy."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import ndimage, optimize, special

import gramc
from gramc.cli import main
from paths.strips import Strips

TAGGER = """
alphabet Tag = {a, b, c}
param W = zeros(50, Tag)
input word[t, k]
field x[t] in Tag
energy -sum(k: W[word[t, k], x[t]]) + 0.5 * (x[t] != x[t+1])
"""
REGRESSION = """
param ridge = 2
input X[t, k]
field w[k] in real
observe y[t] ~ Normal(sum(k: X[t, k] * w[k]), 0.5)
energy ridge * w[k]^2 / 2
"""


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def matrix_of(linear_map, shape):
    return np.array([np.ravel(linear_map(u.reshape(shape))) for u in np.eye(np.prod(shape))]).T


def assert_gaussian(model, data, name, precision, pull):
    covariance = np.linalg.inv(precision)
    mean, sd = covariance @ pull, np.sqrt(np.diag(covariance))
    assert np.abs((model.map(data)[name].ravel() - mean) / sd).max() < 0.01
    result = model.mean(data, seed=0)
    assert np.abs((result[name].ravel() - mean) / sd).max() < 0.1
    assert result.sd[name].ravel() == pytest.approx(sd, rel=0.1)


def test_a_long_tagger(rng):
    data = {"W": rng.normal(size=(50, 3)), "word": rng.integers(50, size=(5000, 20))}
    known = Strips(-data["W"][data["word"]].sum(1)[None], 0.5 * (1 - np.eye(3)), 1)
    model = gramc.compile(TAGGER)
    lowest = model.map(data)
    assert (lowest.method, lowest.energy) == ("exact", pytest.approx(known.minimum()))
    np.testing.assert_allclose(model.mean(data).probabilities["x"], known.marginals()[0], atol=1e-9)


def test_a_linear_mean_of_a_large_grid(rng):
    text = """
        input g[i, j]
        field x[i, j] in {0, 1}
        let m = mean(x[i, j])
        energy 9000 * m + sum(j: g[i, j] * x[i, j]) + 5970 * mean(x[i, j] != x[i, j+1])
    """
    g = rng.normal(size=(60, 200))
    known = Strips((g[..., None] + 0.75) * [0, 1], 0.5 * (1 - np.eye(2)), 1)
    result = gramc.compile(text).map({"g": g})
    assert (result.method, result.energy) == ("exact", pytest.approx(known.minimum()))
    assert result["m"] == pytest.approx(result["x"].mean())
    draws = gramc.compile(text).sample({"g": g}, 3)
    np.testing.assert_allclose(draws["m"], draws["x"].mean((1, 2)), strict=True)


def test_a_let_may_be_any_function_of_a_large_reduction():
    text = "axis i = 40, j = 50\nfield x[i, j] in {0, 1}\nenergy (x[i, j] != x[i, j+1])\n"
    text += "let m = mean(x[i, j])\nlet spread[i] = sqrt(mean(j: (x[i, j] - m)^2))"
    result = gramc.compile(text).sample(draws=2, seed=0)
    centred = result["x"] - result["x"].mean((1, 2), keepdims=True)
    np.testing.assert_allclose(result["spread"], np.sqrt((centred**2).mean(2)))


@pytest.mark.parametrize("shape", [(70, 90), (760, 750)])
def test_the_score_of_a_large_mirrored_grid(rng, shape):
    text = "axis i mirrored, j mirrored\ninput g[i, j]\nfield x[i, j] in {0..2}\n"
    text += "energy g[i-2, j+1] * (x[i+1, j] - x[i, j-2])^2"
    data = {"g": rng.normal(size=shape), "x": rng.integers(3, size=shape)}
    g, x = (np.pad(array, 2, "symmetric") for array in data.values())
    right = (g[:-4, 3:-1] * (x[3:-1, 2:-2] - x[2:-2, :-4]) ** 2).sum()
    assert gramc.compile(text).score(data).energy == pytest.approx(right)


def test_gibbs_on_a_large_mirrored_grid(rng):
    """In the last row and column the reflected pair is one site twice, and so a cost of its own."""
    text = "axis i mirrored, j mirrored\ninput g[i, j]\ninput link[i]\nfield x[i, j] in {0, 1}\n"
    text += "energy g[i, j] * x[i, j] - 0.6 * x[i, j] * x[i, j+1]\n"
    text += "energy -0.6 * link[i] * x[i, j] * x[i+1, j]"
    data = {"g": rng.normal(1, size=(36, 70)), "link": np.arange(36) % 3 < 2}
    data["link"][-1] = True
    own = data["g"].copy()
    own[-1] -= 0.6
    own[:, -1] -= 0.6
    known = Strips(own[..., None] * [0, 1], np.diag([0, -0.6]), 3)
    model = gramc.compile(text)
    assert model.map(data, seed=0).energy == pytest.approx(known.minimum(), rel=1e-3)
    found = model.mean(data, seed=0, sweeps=1000).probabilities["x"]
    assert found == pytest.approx(known.marginals(), abs=0.03)


def test_a_large_grid_on_four_axes(rng):
    text = "input g[h, k, i, j]\ninput link[h]\nfield x[h, k, i, j] in {0, 1}\n"
    text += "energy g[h, k, i, j] * x[h, k, i, j] + 0.5 * (x[h, k, i, j] != x[h, k, i, j+1])\n"
    text += "energy 0.5 * link[h] * (x[h, k, i, j] != x[h+1, k, i, j])"
    data = {"g": rng.normal(size=(4, 5, 6, 37)), "link": [1, 0, 1, 0]}

    def rows(array):
        return np.moveaxis(array, 0, 2).reshape(120, 37, *array.shape[4:])

    known = Strips(rows(data["g"])[..., None] * [0, 1], 0.5 * (1 - np.eye(2)), 2)
    model = gramc.compile(text)
    assert model.map(data, seed=0).energy == pytest.approx(known.minimum(), rel=1e-3)
    found = model.mean(data, seed=0, sweeps=1000).probabilities["x"]
    assert rows(found) == pytest.approx(known.marginals(), abs=0.03)


def test_labels_under_hard_rules_on_a_large_image(rng):
    """Where the likeliest labels around a site are legal, it has no reason to leave its own."""
    p = special.softmax(30 * ndimage.gaussian_filter(rng.normal(size=(768, 768, 3)), (6, 6, 0)), -1)
    result = gramc.load("axons").mean({"p": p}, method="bp", seed=0)
    likeliest = result.probabilities["C"].argmax(-1)
    touching = (ndimage.maximum_filter(likeliest, 5) - ndimage.minimum_filter(likeliest, 5)) == 2
    assert np.isfinite(result.energy)
    assert np.mean((result["C"] != likeliest)[~touching]) < 1e-4


@pytest.mark.parametrize("shape", [(1, 2), (5, 21)])
def test_a_mirrored_prior(rng, shape):
    text = """
        axis i mirrored, j mirrored
        field f[i, j] in real
        observe y[i, j] ~ Normal(f[i, j], 1)
        let curve[i, j] = f[i+1, j] + f[i-1, j] + f[i, j+1] + f[i, j-1] - 4 * f[i, j]
        energy curve[i, j+1]^2 / 2
    """
    a = matrix_of(lambda f: ndimage.laplace(f, mode="reflect")[:, [*range(1, shape[1]), -1]], shape)
    y = rng.normal(size=shape)
    assert_gaussian(gramc.compile(text), {"y": y}, "f", a.T @ a + np.eye(y.size), y.ravel())


@pytest.mark.parametrize("shape", [(30, 3), (200, 40)])
def test_regression(rng, shape):
    x, y = rng.normal(size=shape), rng.normal(size=shape[0])
    precision = 4 * x.T @ x + 2 * np.eye(shape[1])
    assert_gaussian(gramc.compile(REGRESSION), {"X": x, "y": y}, "w", precision, 4 * x.T @ y)


def test_a_pull_on_the_mean_of_a_real_field(rng):
    text = "field f[i, j] in real\nobserve y[i, j] ~ Normal(f[i, j], 1)\n"
    text += "energy 2000 * (mean(f[i, j]) - 3)^2 + (sum(j: f[i+1, j] - f[i, j]) / 5)^2 / 2"
    y = rng.normal(size=(20, 25))
    a, mean = matrix_of(lambda f: np.diff(f.sum(1)) / 5, y.shape), np.full(y.size, 1 / y.size)
    precision = np.eye(y.size) + a.T @ a + 4000 * np.outer(mean, mean)
    assert_gaussian(gramc.compile(text), {"y": y}, "f", precision, y.ravel() + 12000 * mean)


def test_a_bound_on_the_mean_of_a_real_field(rng):
    text = "field f[i, j] in real\nobserve y[i, j] ~ Normal(f[i, j], 1)\nforbid mean(f[i, j]) < 1"
    y = rng.normal(size=(20, 25))
    assert gramc.compile(text).map({"y": y})["f"] == pytest.approx(y - y.mean() + 1, abs=2e-3)


def test_a_real_field_on_four_axes_with_data_in_slots(rng):
    text = """
        param sd = [0.5, 1, 2]
        input kind[k, j]
        field f[h, k, i, j] in real
        observe y[h, k, i, j] ~ Normal(f[h, k, i, j], sd[kind[k, j]])
        energy (f[h+1, k, i, j] - f[h, k, i, j])^2 / 2
    """
    data = {"y": rng.normal(size=(3, 2, 2, 5)), "kind": rng.integers(3, size=(2, 5))}
    weights = (np.array([4, 1, 0.25])[data["kind"]][:, None] + 0 * data["y"]).ravel()
    a = matrix_of(lambda f: np.diff(f, axis=0), data["y"].shape)
    precision = np.diag(weights) + a.T @ a
    assert_gaussian(gramc.compile(text), data, "f", precision, weights * data["y"].ravel())


def test_a_real_term_of_no_weight_is_gone(rng):
    text = "param w = 1\nfield f[t] in real\nobserve y[t] ~ Normal(f[t], 1)\n"
    model = gramc.compile(text + "energy gone = w * abs(f[t+1] - f[t]) - w * f[t]^3")
    data = {"y": rng.normal(size=50), "w": 0}
    assert model.explain(data, "plan") == gramc.compile(text).explain(data, "plan")
    result = model.map(data)
    assert (result["f"], result.terms["gone"]) == (pytest.approx(data["y"], abs=1e-4), 0)


def test_choose_a_ridge(rng):
    x = rng.normal(size=(60, 40))
    data = {"X": x, "y": x @ rng.normal(0, 0.2, 40) + rng.normal(0, 0.5, 60)}
    result = gramc.compile(REGRESSION).map(data, choose={"ridge": [0, 25, 1e6]}, seed=0)
    assert result.params["ridge"] == 25


def test_choose_between_a_weight_and_none(rng):
    text = "axis i mirrored\nparam w = 1\nfield x[i, j] in {0, 1}\n"
    text += "observe y[i, j] ~ Normal(x[i, j], 0.7)\nenergy w * (x[i, j] != x[i+1, j])"
    y = np.repeat(rng.integers(2, size=(4, 30)), 25, 0) + rng.normal(0, 0.7, (100, 30))
    result = gramc.compile(text).map({"y": y}, choose={"w": [0, 3]}, seed=0)
    assert result.params["w"] == 3


def test_simulate(rng):
    text = """
        axis t mirrored
        param gain = [1, -2, 5]
        input kind[t]
        field x[t, k] in {0, 1}
        energy sum(k: x[t, k])
        observe y[t] ~ Normal(gain[kind[t+1]] * sum(k: x[t-1, k]), 0.001)
    """
    kind = rng.integers(3, size=2000)
    result = gramc.compile(text).simulate({"kind": kind, "k": 4}, seed=0)
    x, y = result["x"].reshape(2000, 4), result["y"].ravel()
    right = np.array([1, -2, 5])[[*kind[1:], kind[-1]]] * x.sum(1)[[0, *range(1999)]]
    assert y == pytest.approx(right, abs=0.01)
    assert x.mean() == pytest.approx(special.expit(-1), abs=0.02)


def test_fit_inside_a_sum(rng):
    text = """
        param w = zeros(k) fit
        input X[t, k]
        field x[t] in {0, 1}
        observe y[t] ~ Normal(sum(k: X[t, k] * w[k]) + 3 * x[t], 1)
    """
    x, labels = rng.normal(size=(500, 4)), rng.integers(2, size=500)
    y = x @ [1, -2, 0.5, 0] + 3 * labels + rng.normal(size=500)
    model = gramc.compile(text)
    found = model.fit([{"X": x, "y": y, "x": labels}]).params["w"]
    assert found == pytest.approx(np.linalg.lstsq(x, y - 3 * labels)[0], abs=1e-3)

    def surprise(w):
        return -np.logaddexp(-((y - x @ w) ** 2) / 2, -((y - x @ w - 3) ** 2) / 2).sum()

    right = optimize.minimize(surprise, found).x
    assert model.map({"X": x, "y": y}).params["w"] == pytest.approx(right, abs=5e-3)


def test_fit_through_data_in_slots(rng):
    text = "param mu = ones(4, 2) fit\ninput kind[t]\nfield x[t] in {0, 1}\n"
    text += "observe y[t] ~ Poisson(mu[kind[t], x[t]])"
    kind, x = rng.integers(4, size=3000), rng.integers(2, size=3000)
    y = rng.poisson(1 + kind + 10 * x)
    right = [[y[(kind == k) & (x == c)].mean() for c in range(2)] for k in range(4)]
    found = gramc.compile(text).fit([{"kind": kind, "x": x, "y": y}]).params["mu"]
    np.testing.assert_allclose(found, right, rtol=1e-3)


def test_fit_rows_chosen_by_the_datum_before(rng):
    text = "param E = [[[0.5, 0.5], [0.5, 0.5]], [[0.5, 0.5], [0.5, 0.5]]] fit\n"
    text += "field x[t] in {0, 1}\nobserve y[t] ~ Categorical(E[x[t], y[t-1]])"
    x, y = rng.integers(2, size=(2, 300))
    counts = np.zeros((2, 2, 2))
    np.add.at(counts, (x[1:], y[:-1], y[1:]), 1)
    found = gramc.compile(text).fit([{"x": x, "y": y}]).params["E"]
    np.testing.assert_allclose(found, counts / counts.sum(-1, keepdims=True), atol=1e-3)


def test_the_command_line(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = {"W": rng.normal(size=(50, 3)), "word": rng.integers(50, size=(300, 4))}
    for name, array in data.items():
        np.save(name, array)
    (tmp_path / "tagger.gram").write_text(TAGGER + "let share = mean(x[t] == a)\nrun map")
    bindings = ["tagger.gram", "W=W.npy", "word=word.npy"]
    outcome = CliRunner().invoke(main, ["run", *bindings, "-o", "out"], catch_exceptions=False)
    assert outcome.exit_code == 0, outcome.output
    assert "share" in outcome.output
    known = Strips(-data["W"][data["word"]].sum(1)[None], 0.5 * (1 - np.eye(3)), 1)
    report = json.loads(CliRunner().invoke(main, ["run", *bindings, "--json"]).stdout)
    assert report["energy"] == pytest.approx(known.minimum())
    for arguments in (["check", "tagger.gram"], ["inspect", *bindings]):
        assert CliRunner().invoke(main, arguments, catch_exceptions=False).exit_code == 0
