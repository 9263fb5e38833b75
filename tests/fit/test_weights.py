"""Weights of priors, beside closed forms, enumeration, hmmlearn and known truths."""

import itertools

import numpy as np
import pytest
from scipy import optimize, special

import gramc

HMM = """
param A = [[0.5, 0.5], [0.5, 0.5]] fit stochastic
param E = [[0.4, 0.3, 0.3], [0.4, 0.3, 0.3]] fit
field x[t] in {0, 1}
energy -log(A[x[t], x[t+1]])
observe y[t] ~ Categorical(E[x[t]])
"""
TRUE_HMM = {"A": [[0.95, 0.05], [0.1, 0.9]], "E": [[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]]}
CRF = """
param W = zeros(2, k) fit PRIOR
param b = zeros(2) fit PRIOR
param pair = 0 fit PRIOR
input X[t, k]
field x[t] in {0, 1}
energy -sum(k: W[x[t], k] * X[t, k]) - b[x[t]]
energy pair * (x[t] != x[t+1])
"""
RUNS = """
param w = [0, 1, 1, 1, 1] fit
param go = 1 fit
grammar G over {0, 1} { S -> ((0 @ go)+ 1{~w})* 0 }
field x[b, t] in {0, 1}
x follows G along t
"""


def within_errors(result, truth, most=3.5):
    for name, value in truth.items():
        off = np.abs(result.params[name] - np.asarray(value))
        assert (off <= most * result.standard_errors[name] + 1e-12).all(), (name, result.params)


def test_transitions_from_labels_are_their_frequencies_with_binomial_errors():
    model = gramc.compile(HMM)
    drawn = model.simulate([{"t": n, **TRUE_HMM} for n in (900, 500, 40, 7)], seed=1)
    result = model.fit([dict(each) for each in drawn])
    counts = np.zeros((2, 2))
    for each in drawn:
        np.add.at(counts, (each["x"][:-1], each["x"][1:]), 1)
    rows = counts.sum(axis=1, keepdims=True)
    assert result.params["A"] == pytest.approx(p := counts / rows, abs=1e-5)
    assert result.standard_errors["A"] == pytest.approx(np.sqrt(p * (1 - p) / rows), rel=1e-2)
    logs = [model.evidence({**each, **result.params}).log_likelihood for each in drawn]
    assert result.log_likelihood == pytest.approx(sum(logs))
    assert (result.method, list(result.timings)) == ("em", ["fit"])


def test_baum_welch_leaves_a_symmetric_start_and_reaches_hmmlearns_likelihood():
    hmm = pytest.importorskip("hmmlearn.hmm")
    model = gramc.compile(HMM)
    y = model.simulate({"t": 4000, **TRUE_HMM}, seed=1)["y"]
    peer = hmm.CategoricalHMM(2, params="te", init_params="", n_iter=500, tol=1e-7)
    peer.startprob_ = np.full(2, 0.5)
    peer.transmat_, peer.emissionprob_ = map(np.array, TRUE_HMM.values())
    result = model.fit([{"y": y}])
    assert result.log_likelihood == pytest.approx(peer.fit(y[:, None]).score(y[:, None]), abs=1e-2)
    assert result.diagnostics["settled"]
    turn = slice(None, None, 1 if result.params["E"][0, 0] > 0.4 else -1)
    A, E = map(np.array, TRUE_HMM.values())
    within_errors(result, {"A": A[turn, turn], "E": E[turn]})


def crf_data(random, lines, length):
    sets = [{"X": random.normal(size=(length, 2))} for _ in range(lines)]
    truth = {"W": [[0, 0], [1, -0.5]], "b": [0, 0.3], "pair": 0.8}
    drawn = gramc.compile(CRF.replace("PRIOR", "")).sample([s | truth for s in sets], seed=0)
    return [
        data | {"x": each["x"][0].astype(float)} for data, each in zip(sets, drawn, strict=True)
    ]


@pytest.mark.parametrize("hidden", [0, 0.4])
def test_a_conditional_random_field_agrees_with_enumeration(hidden):
    random = np.random.default_rng(0)
    sets, words = crf_data(random, 30, 5), np.array([*itertools.product((0, 1), repeat=5)])
    for data in sets:
        data["x"][random.random(5) < hidden] = np.nan

    def cost(p):
        W, b, total = p[:4].reshape(2, 2), p[4:6], p @ p / (2 * 0.7**2)
        for data in sets:
            scores = (data["X"] @ W.T + b)[range(5), words].sum(1)
            scores -= p[6] * (np.diff(words) != 0).sum(1)
            allowed = ((words == data["x"]) | np.isnan(data["x"])).all(1)
            total += special.logsumexp(scores) - special.logsumexp(scores[allowed])
        return total

    found = gramc.compile(CRF.replace("PRIOR", "~ Normal(0, 0.7)")).fit(sets).params
    right = optimize.minimize(cost, np.zeros(7)).x
    assert [*found["W"].flat, *found["b"], found["pair"]] == pytest.approx(right, abs=2e-3)


def test_the_units_offsets_and_mixture_of_features_change_nothing():
    model, sets = (
        gramc.compile(CRF.replace("PRIOR", "")),
        crf_data(np.random.default_rng(1), 3, 300),
    )
    mixing = np.array([[1e6, 1e-3], [0.999e6, 0]])
    plain, mixed = (
        model.fit(sets),
        model.fit([s | {"X": s["X"] @ mixing + [3e7, -1]} for s in sets]),
    )
    assert mixed.log_likelihood == pytest.approx(plain.log_likelihood, abs=1e-3)
    assert np.diff(mixed.params["W"] @ mixing.T, axis=0) == pytest.approx(
        np.diff(plain.params["W"], axis=0), abs=2e-3
    )
    assert mixed.diagnostics["steps"] < 25
    within_errors(plain, {"pair": 0.8})


def test_separable_data_leave_weights_finite():
    X = np.random.default_rng(0).normal(size=(200, 2))
    result = gramc.compile(CRF.replace("PRIOR", "")).fit([{"X": X, "x": X[:, 0] > 0}])
    assert result.diagnostics["settled"]
    assert 5 < np.diff(result.params["W"][:, 0]) < 50


@pytest.mark.parametrize("seen", ["labels", "noise"])
def test_run_lengths_are_recovered(seen):
    model = gramc.compile(RUNS + "observe y[b, t] ~ Normal(x[b, t], 0.4)")
    truth = {"w": [0, 0.1, 0.5, 0.05, 0.2], "go": 0.6}
    drawn = model.simulate({"b": 40, "t": 100, **truth}, seed=2)
    data = dict(drawn) if seen == "labels" else {"y": drawn["y"]}
    result = model.fit([data])
    within_errors(result, truth)
    best = model.evidence(data | result.params).log_likelihood
    assert result.log_likelihood == pytest.approx(best)
    assert 0 < best - model.evidence(data | truth).log_likelihood < 8
    assert model.map(data).energy == pytest.approx(model.map(data | result.params).energy)


@pytest.mark.parametrize("method", ["lines", "cuts", "elimination", "given", "source"])
def test_the_gradient_by_a_grammars_weights(method):
    text = RUNS.replace(" fit", "").replace("@ go", "@ go / (1 + go)")
    data = {"b": 2, "t": 9, "w": np.array([0, 0.3, 0, 0.5, 0.2]), "go": 0.7}
    if method == "cuts":
        text = text.replace("along t", "along t unless c[b, t]\nfield c[b, t] in {0, 1}")
    if method == "elimination":
        text += "energy 0.5 * (x[b, t] != x[b+1, t])"
    if method == "given":
        data["x"] = [[0, 1, 1, 1, 0, 0, 0, 1, 0]] * 2
    if method == "source":
        text = text.replace("((0 @ go / (1 + go))+ 1{~w})* 0", "(0 @ go / (1 + go)) 1{~w} S")
        data["w"][0] = 0.4
    model = gramc.compile(text)
    found, step = model.evidence(data, gradient=["w", "go"]).gradient, 1e-6
    change = {"w": data["w"] * [2, 1, 0, -3, 0.5], "go": 1.5}
    ahead, behind = (
        model.evidence(data | {n: data[n] + s * change[n] for n in change}).log_z
        for s in (step, -step)
    )
    slope = found["w"] @ change["w"] + found["go"] * change["go"]
    assert slope == pytest.approx((ahead - behind) / (2 * step), rel=1e-6)


def test_a_penalty_and_a_positive_weight_are_recovered_on_a_strip():
    model = gramc.compile("""
        param cost = 0 fit
        param pull = 1 fit positive
        grammar G over {0, 1} { forbid "11" }
        field x[i, j] in {0, 1}
        x follows G along j penalty cost
        energy pull * (x[i, j] != x[i+1, j])""")
    truth = {"cost": 0.9, "pull": 0.4}
    result = model.fit([dict(model.simulate({"i": 3, "j": 500, **truth}, seed=0))])
    within_errors(result, truth)
    assert max(result.standard_errors.values()) < 0.15


def test_a_far_start_is_not_left_in_a_curved_valley():
    text = "param s = 1 fit positive\nparam m = 0 fit\nfield x[t] in {0..20}\n"
    model, truth = gramc.compile(text + "energy (x[t] - m)^2 / (2 * s^2)"), {"m": 12, "s": 2}
    result = model.fit([dict(model.simulate({"t": 2000, **truth}, seed=0))])
    within_errors(result, truth)
    assert result.standard_errors["m"] == pytest.approx(2 / np.sqrt(2000), rel=0.05)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("energy x[t] * (t > a)", "only moves jumps"),
        ("forbid x[t] > a", "has no slope"),
        ("energy a * x[t]\nexpect mean(x[t] * x[t+1]) = 0.2", "beside `expect`"),
    ],
)
def test_what_has_no_gradient_is_refused(text, message):
    with pytest.raises(gramc.DataError, match=message):
        gramc.compile(f"param a = 1 fit\nfield x[t] in {{0, 1}}\n{text}").fit([{"x": [0, 1, 0]}])
