"""Four axes, mirrored axes, reductions, data in slots and `zeros`, beside the enumeration."""

import json

import numpy as np
import pytest

import gramc
from gramc.exact import lines
from gramc_compiler.explain.document import FORMS, VIEWS
from oracle import Oracle, assert_draws_match

RNG = np.random.default_rng(0)
LINE = "field x[t] in {0, 1}\ninput g[t]\nenergy g[t] * x[t]\n"
GRID = "field x[i, j] in {0, 1}\ninput g[i, j]\nenergy g[i, j] * x[i, j]\n"
APART = 'grammar G over {0, 1} { forbid "11" }\n'
NAN = np.nan


def noise(*shape):
    return {"g": RNG.normal(size=shape)}


MODELS = {
    "four axes": (
        "axis k periodic\nfield x[h, k, i, j] in {0, 1}\ninput g[h, k, i, j]\n"
        "energy g[h, k, i, j] * x[h, k, i, j] * x[h+1, k, i, j]\n"
        "energy 0.4 * (x[h, k, i, j] != x[h, k+1, i, j-1]) + 0.3 * x[h, k, i, j]",
        noise(2, 3, 1, 2),
    ),
    "lines along the second of four axes": (
        APART + "field x[h, k, i, j] in {0, 1}\ninput g[j, i, k, h]\nx follows G along k\n"
        "energy g[j, i, k, h] * x[h, k, i, j]",
        noise(2, 1, 3, 2),
    ),
    "mirrored line": (
        "axis t mirrored\n" + LINE + "energy g[t-2] * x[t] * x[t+2] - 0.6 * (x[t-1] != x[t+1])",
        noise(8),
    ),
    "mirrored many times": (
        "axis t mirrored\n" + LINE + "energy g[t+5] * x[t+7] * x[t-4] + x[4] - 0.5 * x[-1] * x[t]",
        noise(3),
    ),
    "mirrored, one site": ("axis t mirrored\n" + LINE + "energy x[t-1] * x[t+2]", noise(1)),
    "mirrored lets": (
        "axis t mirrored\nparam w = [0.1, -0.4, 0.3, 0.8, -0.5]\n" + LINE
        + "let d[t] = w[t+1] * x[t+1] - t * x[t] / 3\nlet e[t] = d[t+2] * d[t-1]\n"
        "energy e[t-2] + d[6]",
        noise(5),
    ),
    "mirrored grid": (
        "axis i mirrored, j periodic\n" + GRID
        + "energy 0.3 * (x[i-1, j] + x[i+1, j] - 2 * x[i, j])^2 - 0.4 * x[i, j] * x[i+1, j+1]",
        noise(3, 3),
    ),
    "mirrored hard rule": (
        "axis i mirrored, j mirrored\n" + GRID + "forbid x[i, j] + x[i+1, j+1] == 2",
        noise(3, 4),
    ),
    "mirrored cuts": (
        APART + "axis t mirrored\n" + LINE + "x follows G along t unless g[t+3] > 0",
        {"g": [-1, -0.5, -1, 0.3, -2, -0.4, 0.2]},
    ),
    "mirrored cuts by a free field": (
        APART + "axis t mirrored\nfield e[t] in {0, 1}\nenergy e[t]\n" + LINE
        + "x follows G along t unless e[t-2] == 1",
        noise(5),
    ),
    "mirrored observation": (
        "axis t mirrored\nfield x[t] in {0..2}\nobserve y[t] ~ Normal(x[t-1] + x[t+1], 1)",
        {"y": [0.3, 2, NAN, 4, 1]},
    ),
    "squared mean": (LINE + "let m = mean(x[t])\nenergy 6 * (m - 0.3)^2", noise(7)),
    "a fixed count": (LINE + "axis t = 7\nforbid sum(x[t]) != 3", noise(7)),
    "linear reductions": (
        "param w = 1.5\n" + GRID + "energy w * mean(x[i, j] * x[i, j+1] - x[i+1, j] + 2)\n"
        "energy g[i, 0] * sum(j: x[i+1, j] + x[i, 0]) / 3 - x[i, j] / 4 + sum(j: x[i, j+9])",
        noise(3, 4),
    ),
    "counts of rows and columns": (
        GRID + "observe r[i] ~ Poisson(0.5 + sum(j: x[i, j]))\nforbid sum(i: x[i, j]) > 2",
        noise(3, 3) | {"r": [3, NAN, 0]},
    ),
    "nested reductions": (
        GRID + "let row[i] = mean(j: x[i, j] * x[i+1, j-1])\n"
        "energy mean(i: (row[i] - mean(g[i, j]))^2) + sum(j: tanh(sum(i: g[i, j] * x[i, j])))",
        noise(3, 3),
    ),
    "a bound axis that is also free": (
        LINE + "energy 0.5 * x[t+1] * sum(t: g[t] * x[t-1]) + x[t] * (g[t] - mean(g[t]))",
        noise(6),
    ),
    "off the grid along another axis": (
        GRID + "let d[i] = sum(j: x[i, j] + x[i+1, j+7])\nenergy sqrt(d[i]) + mean(j: x[i, j+7])",
        noise(3, 2),
    ),
    "a reduction on rings and mirrors": (
        "axis i periodic, j mirrored\n" + GRID
        + "energy abs(mean(j: x[i+1, j+2] * j) - 0.4) + 2 * mean(x[i-1, j-1] * x[i, j])",
        noise(3, 3),
    ),
    "a reduction of a known field": (
        "field z[t, k] in {-1, 2}\n" + LINE + "energy x[t] * max(sum(k: z[t-1, k]), 0)",
        noise(5) | {"z": RNG.choice([-1, 2], (5, 400))},
    ),
    "a reduction of a pinned field": (
        LINE + "energy (sum(x[t]) - 5)^2 / 4",
        noise(9) | {"x": np.where(np.arange(9) % 2, np.arange(9) % 3 > 0, NAN)},
    ),
    "cut by a reduction": (
        APART + GRID + "x follows G along j unless mean(i: g[i, j+1]) > 0",
        {"g": [[-1, -1, 2, -1], [-1, -0.5, -1, -2]]},
    ),
    "features": (
        "alphabet Tag = {a, b, c}\naxis k = 2\nparam W = zeros(5, Tag)\ninput word[t, k]\n"
        "field x[t] in Tag\nenergy -sum(k: W[word[t, k], x[t]]) + 0.5 * (x[t] != x[t+1])",
        {"W": RNG.normal(size=(5, 3)), "word": RNG.integers(5, size=(6, 2))},
    ),
    "the datum before": (
        "param E = [[[0.9, 0.1], [0.4, 0.6]], [[0.2, 0.8], [0.7, 0.3]]]\nfield x[t] in {a, b}\n"
        "observe y[t] ~ Categorical(E[x[t], y[t-1]])\nenergy (x[t] != x[t+1])",
        {"y": [0, 1, 1, 0, 0, 1, 0]},
    ),
    "slots within slots": (
        "input n[t]\ninput u[t, v]\nparam order = [2, 0, 1]\nlet next[t] = (n[t+1] + 1) % 3\n"
        + LINE + "energy u[t, order[next[t]]] * x[t] * x[t-1] + u[t, n[0]] * x[t]",
        noise(6) | {"n": RNG.integers(3, size=6), "u": RNG.normal(size=(6, 3))},
    ),
    "a permutation": (
        "input n[t]\n" + LINE + "energy g[n[t]] * x[t] * x[t+1]",
        noise(6) | {"n": RNG.permutation(6)},
    ),
    "a slot in a branch that is not taken": (
        "input n[t]\nparam w = [[0.5, -1], [2, 0]]\n" + LINE
        + "energy w[n[t], x[t]] if n[t] >= 0 and n[t] < 2 else 0.3 * x[t]",
        noise(6) | {"n": [0, -1, 1, 99, 1, 0]},
    ),
    "data in slots on a grid": (
        "input n[i, j]\nparam J = [0.5, -0.4, 0.1]\n" + GRID
        + "energy J[n[i, j]] * (x[i, j] != x[i+1, j]) + J[n[i, j+1]] * (x[i, j] != x[i, j+1])",
        noise(3, 4) | {"n": RNG.integers(3, size=(3, 4))},
    ),
    "ones, as long as the data": (
        "param w = ones(t)\nparam v = zeros(t, 2)\n" + LINE + "energy w[t] * x[t+1] + v[t, x[t]]",
        noise(5),
    ),
    "new words as names": (
        "param sum = 0.5\nparam mean = [1, -1]\nparam mirrored = 2\nparam zeros = ones(2)\n"
        "param ones = zeros(2)\n" + LINE
        + "energy sum * mean[x[t]] / mirrored + zeros[x[t]] + ones[0] + sum * mean(x[t])",
        noise(4),
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", MODELS)
def test_scores_and_lets(name):
    text, data = MODELS[name]
    model, oracle = gramc.compile(text), Oracle(text, data)
    for row in np.random.default_rng(0).integers(len(oracle.energies), size=6):
        fields = {field: states[row] for field, states in oracle.states.items()}
        result = model.score(data | fields)
        assert result.energy == pytest.approx(oracle.energies[row], abs=1e-9)
        for let, values in oracle.lets(fields).items():
            np.testing.assert_allclose(result[let], values, atol=1e-12, strict=True)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.usefixtures("_with_and_without_elimination")
def test_map_mean_and_sample(name):
    text, data = MODELS[name]
    model, oracle = gramc.compile(text), Oracle(text, data)
    lowest = model.map(data, seed=0)
    assert [lowest.energy, oracle.energy(lowest)] == pytest.approx([oracle.minimum] * 2)
    assert lowest.bound is None or lowest.bound <= oracle.minimum + 1e-9
    mean = model.mean(data, seed=0)
    assert np.isfinite(oracle.energy(mean))
    for field, found in mean.probabilities.items():
        assert found == pytest.approx(oracle.marginals(field), abs=0.015)
    draws = model.sample(data, 20_000, seed=0)
    assert_draws_match(oracle, draws)
    assert draws.energy == pytest.approx(oracle.energies[oracle.index(draws)], abs=1e-9)


@pytest.mark.parametrize("name", MODELS)
def test_every_view_and_form(name):
    text, data = MODELS[name]
    model = gramc.compile(text)
    for form in FORMS:
        assert model.explain(data, form=form)
    shown = {section["view"] for section in json.loads(model.explain(form="json"))["sections"]}
    assert {"energy", "plan", "kernel"} <= shown <= set(VIEWS)


@pytest.mark.parametrize(
    ("term", "weight"),
    [
        ("energy gone = w * (x[i, j] != x[i+1, j])", 0),
        ("energy gone = (x[i, j] * x[i+1, j] - x[i, j] * x[i+1, j+1]) * w / 2", 0.0),
        ("energy gone = (w - 1) * x[i, j] * x[i+1, j]", 1),
        ("let half = w / 2\nenergy gone = half * x[i, j] * x[i+1, j]", 0),
        ("energy gone = w * sum(i: x[i, j])^2", 0),
        ("energy gone = -w * log(x[i, j] + x[i+1, j])", 0),
    ],
)
def test_a_term_of_no_weight_is_gone(term, weight):
    text = APART + GRID + "param w = 3\nx follows G along j\n"
    data = {"g": np.random.default_rng(0).normal(size=(4, 30)), "w": weight}
    model, without = gramc.compile(text + term), gramc.compile(text)
    assert model.explain(data, "plan") == without.explain(data, "plan")
    for task in ("map", "mean", "sample"):
        found, right = (each.run(task, data, seed=1) for each in (model, without))
        assert found.method == right.method == "exact"
        assert np.array_equal(found["x"], right["x"])
        assert found.energy == pytest.approx(right.energy)
        assert found.terms["gone"] == 0
    assert lines.why_not_exact(model.graph(data | {"w": 2}))


def test_a_penalty_of_no_weight_is_gone():
    text = APART + GRID + "param w = 3\nx follows G along j\nx follows G along i penalty w"
    result = gramc.compile(text).map(noise(4, 30) | {"w": 0})
    assert (result.method, result.terms["x follows G along i"]) == ("exact", 0)


def test_a_term_of_no_weight_cannot_go_wrong():
    text = LINE + "param w = 0\nenergy gone = w * log(g[t]) * x[t]"
    assert gramc.compile(text).map({"g": [1, -1]}).terms["gone"] == 0
    text = "param w = 0\nfield f[t] in real\nobserve y[t] ~ Normal(f[t], 1)\n"
    assert gramc.compile(text + "energy gone = -w * log(f[t])").map({"y": [-1]}).terms["gone"] == 0


def test_a_model_that_cannot_be_sampled_can_be_inspected():
    assert "forbid" in gramc.compile(LINE + "forbid sum(x[t]) != 3").explain()
