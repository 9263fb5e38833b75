"""Lists of data sets: each result is that of a run on its own, whether or not lines are joined."""

import dataclasses
import itertools
import pickle
from collections import Counter

import numpy as np
import pytest
from scipy.stats import chisquare

import gramc
from gramc.exact.lines import ragged

HEAD = """
param T = [[0.1, 1.2, 0.4], [0.9, 0.3, 2.1], [1.4, 0.7, 0.2]]
param w = [0.3, 1.1, 0.6]
input g[t]
field x[t] in {0..2}
energy own = (x[t] - g[t])^2
"""
JOINED = {
    "pairs": "energy T[x[t], x[t+1]]",
    "ends": "energy w[x[0]] + 2 * w[x[-1]] + T[x[1], x[0]] + g[-2] * x[-1] + w[0]",
    "constant": "energy w[1]\nenergy g[t] * g[t+1]",
    "second order": "energy T[x[t], x[t+2]] + T[x[t+1], x[t+2]]",
    "varying": "energy g[t-1] * T[x[t], x[t+1]] + w[x[t+1]]",
    "index": "energy 0.1 * (t % 3) * x[t]",
    "finishing": "grammar G over {0..2} { S -> 0 | 1 2 @ 0.3 | 2 (0 | 1 1 @ 2)* 2 }\n"
    "x follows G along t",
    "counted": "grammar G over {0..2} { forbid count(1) > 2, 0 0 }\nx follows G along t",
    "penalty": "grammar G over {0..2} { forbid 1 1 1 }\nx follows G along t penalty w[1]",
    "two fields": "field z[t] in {-1, 1}\nenergy 0.37 * z[t] * x[t-1] + g[t] * z[t]",
    "lets": "energy T[x[t], x[t+1]]\nlet d[t] = x[t+1] - mean(g[t])\nlet n = sum(x[t] == 1)",
}
ALONE = {
    "ring": "axis t periodic\nenergy T[x[t], x[t+1]]",
    "distant": "energy T[x[0], x[t]]",
    "centred": "energy x[t] * mean(g[t])",
}
LENGTHS = [7, 1, 30, 2, 3, 7, 1, 2, 19, 4, 5, 6, 8, 9, 11, 12, 13, 3, 64]


def signals(lengths=LENGTHS):
    random = np.random.default_rng(0)
    return [{"g": random.uniform(0, 2, n)} for n in lengths]


def assert_alike(found, alone):
    assert list(found) == list(alone)
    assert (found.task, found.method, found.params.keys()) == (
        alone.task,
        alone.method,
        alone.params.keys(),
    )
    for name in alone:
        assert found[name].dtype == alone[name].dtype
        np.testing.assert_allclose(found[name], alone[name])
    for name, each in alone.probabilities.items():
        np.testing.assert_allclose(found.probabilities[name], each, atol=1e-10)
    assert found.terms == pytest.approx(alone.terms)
    assert (found.energy, found.bound) == pytest.approx((alone.energy, alone.bound))
    assert found.measures["energy"].value == pytest.approx(alone.measures["energy"].value)


def runs_alone(monkeypatch):
    """The data sets that get a run of their own."""
    seen, run = [], gramc.fields.run
    monkeypatch.setattr(gramc.fields, "run", lambda *a: seen.append(a[2]) or run(*a))
    return seen


@pytest.mark.parametrize("name", JOINED | ALONE)
@pytest.mark.parametrize("task", ["map", "mean"])
def test_each_result_is_that_of_a_run_alone(name, task, monkeypatch):
    model, data_sets = gramc.compile(HEAD + (JOINED | ALONE)[name]), signals()
    alone = [model.run(task, data) for data in data_sets]
    seen = runs_alone(monkeypatch)
    for found, expected in zip(model.run(task, data_sets), alone, strict=True):
        assert_alike(found, expected)
    assert len(seen) == (len(data_sets) if name in ALONE else 0)
    given = [
        data | {n: each[n] for n in each.fields}
        for data, each in zip(data_sets, alone, strict=True)
    ]
    assert [each.energy for each in model.score(given)] == pytest.approx([a.energy for a in alone])


@pytest.mark.parametrize(
    ("name", "given"), list(zip(JOINED, itertools.cycle(["some", "all", "nothing"])))
)
def test_evidence_and_its_gradients_are_those_of_a_run_alone(name, given, monkeypatch):
    model, data_sets = gramc.compile(HEAD + JOINED[name]), signals([7, 1, 19, 2, 3, 7, 1, 2])
    for data, drawn in zip(data_sets, model.sample(data_sets, seed=0), strict=True):
        hidden = (data["g"] > 1) & (given == "some")
        data |= {} if given == "nothing" else {"x": np.where(hidden, np.nan, drawn["x"][0])}
    options = {"gradient": ["T", "g"] + ["w"] * (name != "penalty"), "temperature": 1.5}
    alone = [model.evidence(data, **options) for data in data_sets]
    seen = runs_alone(monkeypatch)
    for found, expected in zip(model.evidence(data_sets, **options), alone, strict=True):
        for number in ("log_z", "log_likelihood", "error", "seed"):
            assert getattr(found, number) == pytest.approx(getattr(expected, number))
        for part, by in itertools.product(("gradient", "likelihood_gradient"), options["gradient"]):
            np.testing.assert_allclose(
                getattr(found, part)[by], getattr(expected, part)[by], atol=1e-9
            )
    assert not seen


def test_counts_and_copies():
    assert gramc.load("hdlc").count([{"t": n} for n in range(1, 9)]) == [
        2,
        4,
        8,
        14,
        26,
        48,
        88,
        162,
    ]
    result = gramc.compile(HEAD).map(signals())[2]
    for copied in (pickle.loads(pickle.dumps(result)), dataclasses.replace(result)):
        assert_alike(copied, result)
    assert result._repr_png_().startswith(b"\x89PNG")


def test_parts_threads_and_pins_change_nothing(monkeypatch):
    model, data_sets = gramc.compile(HEAD + JOINED["pairs"]), signals()
    for data in data_sets:
        data["x"] = np.ma.masked_array(np.ones(len(data["g"])), data["g"] > 0.5)
    drawn = model.sample(data_sets, draws=3, seed=1, threads=1)
    monkeypatch.setattr(ragged, "COSTS_A_PIECE", 16)
    for data, found in zip(data_sets, model.map(data_sets, threads=2), strict=True):
        assert_alike(found, model.map(data))
    for one, other in zip(drawn, model.sample(data_sets, draws=3, seed=1, threads=2), strict=True):
        assert np.array_equal(one["x"], other["x"])


@pytest.mark.parametrize("name", ["varying", "finishing", "ring"])
def test_draws_follow_the_law_and_are_independent(name):
    model, draws = gramc.compile(HEAD + (JOINED | ALONE)[name]), 4000
    data_sets = signals([4, 2, 2]) + [{"g": np.ones(2)}] * 2
    results = model.sample(data_sets, draws=draws, seed=0)
    for data, result in zip(data_sets, results, strict=True):
        words = list(itertools.product(range(3), repeat=len(data["g"])))
        energies = {word: model.score(data | {"x": word}).energy for word in words}
        drawn = list(map(tuple, result["x"].tolist()))
        assert result.energy == pytest.approx([energies[word] for word in drawn])
        weights, met = np.exp(-np.array(list(energies.values()))), Counter(drawn)
        expected, counts = draws * weights / weights.sum(), np.array([met[w] for w in words])
        often = expected > 5
        scale = counts[often].sum() / expected[often].sum()
        assert chisquare(counts[often], expected[often] * scale).pvalue > 1e-4
    for first, second in itertools.combinations(results, 2):
        for a, b in itertools.product(first["x"].T, second["x"].T):
            assert not (a.std() and b.std()) or abs(np.corrcoef(a, b)[0, 1]) < 5 / draws**0.5


@pytest.mark.parametrize(
    "term",
    [
        "W[word[t, k], x[t]]",
        "value[t, k] * W[word[t-1, k], x[t]]",
        "P[x[t+1], word[t, k], x[t]] if word[t, k] > 0 else 0",
        "W[word[t, k], x[t]]^2",
    ],
)
def test_sums_of_features_agree_with_enumeration(term):
    model = gramc.compile(
        "param W = zeros(5, 3)\nparam P = zeros(3, 5, 3)\ninput word[t, k]\ninput value[t, k]\n"
        f"field x[t] in {{a, b, c}}\nenergy -sum(k: {term})"
    )
    random = np.random.default_rng(0)
    params = {"W": random.normal(size=(5, 3)), "P": random.normal(size=(3, 5, 3))}
    shapes = [(3, 4), (1, 4), (2, 4), (3, 2), (2, 2), (3, 4)]
    data_sets = [
        {"word": random.integers(5, size=shape), "value": random.normal(size=shape), **params}
        for shape in shapes
    ]
    for data, result in zip(data_sets, model.map(data_sets), strict=True):
        data["x"] = result["x"]
        words = itertools.product(range(3), repeat=len(data["word"]))
        assert result.energy == pytest.approx(
            min(model.score(data | {"x": w}).energy for w in words)
        )
    for data, found in zip(data_sets, model.evidence(data_sets, gradient=["W", "P"]), strict=True):
        for name, each in model.evidence(data, gradient=["W", "P"]).likelihood_gradient.items():
            np.testing.assert_allclose(found.likelihood_gradient[name], each, atol=1e-9)


def test_params_may_differ_and_sizes_may_be_given():
    model = gramc.compile(HEAD + JOINED["pairs"])
    data_sets = [
        {"t": 3 + n, "g": n % 2, "T": (np.eye(3) * (n % 3) + np.arange(3) / 7).tolist()}
        for n in range(12)
    ]
    for data, found in zip(data_sets, model.map(data_sets), strict=True):
        assert found.energy == pytest.approx(model.map(data).energy)
        assert found.params["T"].tolist() == data["T"]
    assert model.map([]) == []


def test_an_error_names_its_data_set_and_costs_no_other():
    model, data_sets = gramc.compile(HEAD + JOINED["counted"]), signals()
    data_sets[5] = {"g": np.array([0, np.nan, 1])}
    with pytest.raises(gramc.DataError, match=r"^data set 5: the term `own`.* at t = 1"):
        model.map(data_sets)
    pinned = [{"g": 1, "x": word} for word in ("1?2", "0?", "?00?", "2222")]
    with pytest.raises(gramc.Infeasible, match=r"^data set 2: .* t = 2"):
        model.sample(pinned)
    failed = [n for n, each in model.outcomes("map", data_sets) if isinstance(each, Exception)]
    assert failed == [5]
    broken = [
        each.broken for each in model.score([{"g": 1, "x": w} for w in ("120", "1002", "02")])
    ]
    assert [bool(each) for each in broken] == [False, True, False]
    with pytest.raises(gramc.DataError, match=r"^data set 1: data are a mapping"):
        model.map([{"g": [1]}, [1]])


def test_other_kinds_of_model_take_lists():
    model = gramc.compile("input g[i, j]\nfield f[i, j] in real\nenergy (f[i, j] - g[i, j])^2")
    images = [np.arange(6.0).reshape(shape) for shape in ((2, 3), (1, 6))]
    for image, result in zip(images, model.map([{"g": each} for each in images]), strict=True):
        np.testing.assert_allclose(result["f"], image, atol=1e-4)


def test_simulations_differ_and_have_their_own_lengths():
    made = gramc.load("decode").simulate([{"t": 40}, {"t": 40}, {"t": 9}], seed=0)
    assert [each["y"].shape for each in made] == [(40,), (40,), (9,)]
    assert not np.array_equal(made[0]["x"], made[1]["x"])
    scores = gramc.load("decode").score([{"x": each["x"], "y": each["y"]} for each in made])
    assert [each.energy for each in scores] == pytest.approx([each.energy for each in made])
