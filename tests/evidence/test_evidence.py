"""log Z, the log likelihood and their gradients, against enumeration, closed forms and hmmlearn."""

import json
import math
import re

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.special import logsumexp

import gramc
from gramc.cli import main
from oracle import Oracle, random_model

RNG = np.random.default_rng(5)
GRID = "field x[i, j] in {0..2}\ninput g[i, j]\nenergy g[i, j] * x[i, j]\n"
LINE = "field x[t] in {0..2}\ninput g[t]\nenergy g[t] * x[t]\n"
ON_GRID, ON_LINE = {"g": RNG.normal(size=(2, 3))}, {"g": RNG.normal(size=6)}
APART = 'grammar G over {0..2} { forbid "11", "202" }\n'
CASES = {
    "a table and a weight of 0": (
        GRID + "param W = zeros(3, 3)\nparam w = 0\nenergy W[x[i, j], x[i, j+1]]\n"
        "energy w * (x[i, j] != x[i+1, j])",
        ON_GRID | {"W": RNG.normal(size=(3, 3)), "w": 0.0},
    ),
    "data in slots, and pins": (
        LINE + "param W = zeros(4, 3)\ninput word[t]\nenergy W[word[t], x[t]] * (1 + x[t+1])",
        ON_LINE
        | {"W": RNG.normal(size=(4, 3)), "word": [0, 3, 3, 1, 0, 2], "x": [1, *[np.nan] * 5]},
    ),
    "an input with a default": (
        "param p = 0.4\naxis t = 5 periodic\nfield x[t] in {0, 1}\ninput J[t] = 2 * p\n"
        "energy J[t] * x[t] * x[t+1] - p * x[t]",
        {"p": 0.4},
    ),
    "sums": (
        LINE + "param a = 1\nparam b = 1\ninput X[t, k]\nparam v = [0.2, -0.4]\n"
        "energy a * (mean(x[t]) - b)^2 + x[t] * sum(k: X[t, k] * v[k])^2 + sum(g[t]^2) * x[0]",
        ON_LINE | {"a": 0.7, "b": 1.2, "X": RNG.normal(size=(6, 2)), "v": [0.2, -0.4]},
    ),
    "defaults": (
        LINE + "param a = 1\nparam v = [1, 2]\nparam b = exp(a) / v[1] - max(a, 0.1, v[0])^2\n"
        "param c = [a, -b, a * b] * (b if a > 0 else 1)\nenergy c[x[t]] * x[t+1] + a * b",
        ON_LINE | {"a": 0.6, "v": [0.9, 1.7]},
    ),
    "penalties": (
        APART + GRID + "param w = 1\nparam u = 0\nx follows G along j penalty w^2\n"
        "x follows G along i penalty u",
        ON_GRID | {"w": 0.8, "u": 0.0},
    ),
    "a penalty on a line with cuts": (
        APART + LINE + "param w = 1\nx follows G along t unless g[t] > 1 penalty w",
        ON_LINE | {"w": 0.8},
    ),
    "a given field": (
        APART + LINE + "param w = 1\nx follows G along t penalty w\nfield z[t] in {0, 1}\n"
        "energy w * x[t] * z[t+1]",
        ON_LINE | {"w": 0.8, "x": [1, 1, 2, 0, 2, 1]},
    ),
    "observations with gaps": (
        LINE + "param mu = [0, 1, 2]\nparam s = 1\nobserve y[t] ~ Normal(mu[x[t]], s)",
        ON_LINE | {"mu": [0.1, 0.8, 2.2], "s": 0.7, "y": [0.3, np.nan, 2, 1.1, np.nan, 0]},
    ),
    "a mask": (
        "field x[t] in {0..5}\ninput word[t]\ninput S[t, k]\nparam W = zeros(6, 6)\n"
        "energy word[t] * S[t, x[t]] + word[t+1] * W[x[t], x[t+1]]",
        {"word": [1, 1, 0, 1], "S": RNG.normal(size=(4, 6)), "W": RNG.normal(size=(6, 6))},
    ),
    "mirrors": (
        "axis t mirrored\n" + LINE + "param w = 1\nenergy w * (x[t] == x[t+1])",
        ON_LINE | {"w": 0.5},
    ),
}


def enumerated(text, data):
    return logsumexp(-Oracle(text, data).energies)


def assert_gradient(log_z, data, name, found):
    """Along a random direction, by central differences."""
    value = np.asarray(data[name], float)
    direction, step = np.random.default_rng(0).normal(size=value.shape), 1e-5
    above, below = (log_z(data | {name: value + s * direction}) for s in (step, -step))
    slope = np.sum(found * direction)
    assert slope == pytest.approx((above - below) / (2 * step), rel=1e-6, abs=1e-7), name


@pytest.mark.parametrize("case", CASES)
def test_gradients(case):
    text, data = CASES[case]
    names = [name for name in data if name not in ("word", "x", "y")]
    result = gramc.compile(text).evidence(data, gradient=names)
    assert (result.method, result.error) == ("exact", 0)
    assert result.log_z == pytest.approx(enumerated(text, data), abs=1e-10)

    def log_likelihood(data):
        prior = {name: each for name, each in data.items() if name not in ("x", "y")}
        return enumerated(text, data) - enumerated(re.sub("observe.*", "", text), prior)

    assert result.log_likelihood == pytest.approx(log_likelihood(data), abs=1e-10)
    for name in names:
        assert_gradient(lambda data: enumerated(text, data), data, name, result.gradient[name])
        assert_gradient(log_likelihood, data, name, result.likelihood_gradient[name])


@pytest.mark.parametrize("seed", range(16))
def test_random_models(seed):
    rng = np.random.default_rng(100 + seed)
    text, data = random_model(rng, hard=seed % 2, grammars=seed % 4 > 1)
    model = gramc.compile(text)
    assert model.evidence(data).log_z == pytest.approx(enumerated(text, data), abs=1e-10)
    assert model.count(data) == np.isfinite(Oracle(text, data).energies).sum()
    smooth = (n for n, kind in model.names.items() if kind in ("param", "input"))
    values = dict(model.graph(data).data)
    for name in [n for n in smooth if n not in model._declarations.structural][:3]:
        given = data | {name: np.array(values[name], float)}
        if (given[name] != np.rint(given[name])).all() and "Categorical" not in text:
            found = model.evidence(given, gradient=name).gradient[name]
            assert_gradient(lambda data: enumerated(text, data), given, name, found)


def test_a_gradient_through_operators_of_data():
    text = """
        param a = 0.5
        input g[i, j]
        let raised[i, j] = exp(a * g[i, j])
        let smooth[i, j] = blur(raised, 1.2)
        let again[i, j] = blur(smooth, 0.7)
        field x[i, j] in {0, 1}
        energy (smooth[i, j] - again[i, j]^2) * x[i, j] + a * x[i, j] * x[i+1, j]
    """
    model, data = gramc.compile(text), {"g": RNG.normal(size=(6, 7)), "a": 0.5}
    for name, found in model.evidence(data, gradient=["a", "g"]).gradient.items():
        assert_gradient(lambda data: model.evidence(data).log_z, data, name, found)


def test_temperature_divides_the_energy():
    text, data = CASES["a table and a weight of 0"]
    result = gramc.compile(text).evidence(data, gradient="W", temperature=2)

    def log_z(data):
        return logsumexp(-Oracle(text, data).energies / 2)

    assert result.log_z == pytest.approx(log_z(data))
    assert_gradient(log_z, data, "W", result.gradient["W"])


def test_a_weight_of_0_leaves_a_wide_grid_exact():
    text, g = (
        GRID + "param w = 0\nenergy w * x[i, j] * x[i+1, j] + w * x[i, j] * x[i, j+1]",
        RNG.normal(size=(40, 40)),
    )
    result = gramc.compile(text).evidence({"g": g}, gradient="w", seed=0)
    costs = -g[..., None] * np.arange(3)
    mean = np.exp(costs - logsumexp(costs, -1, keepdims=True)) @ np.arange(3)
    pairs = np.sum(mean[:-1] * mean[1:]) + np.sum(mean[:, :-1] * mean[:, 1:])
    assert (result.log_z, result.error) == (pytest.approx(logsumexp(costs, -1).sum()), 0)
    assert result.gradient["w"] == pytest.approx(-pairs, rel=1e-3)
    assert "estimate" in result.notes[0]


def test_likelihoods_agree_with_hmmlearn():
    hmm = pytest.importorskip("hmmlearn.hmm").GaussianHMM(3, init_params="")
    hmm.startprob_, hmm.transmat_ = RNG.dirichlet([1] * 3), RNG.dirichlet([1] * 3, 3)
    hmm.means_, hmm.covars_ = np.array([[0.0], [1], [3]]), np.full((3, 1), 0.49)
    y = hmm.sample(20_000, random_state=0)[0]
    model = gramc.compile("""
        param first = zeros(3)
        param A = zeros(3, 3)
        param mu = [0, 1, 3]
        field x[t] in {0..2}
        energy -log(first[x[0]])
        energy -log(A[x[t], x[t+1]])
        observe y[t] ~ Normal(mu[x[t]], 0.7)
    """)
    result = model.evidence({"y": y[:, 0], "first": hmm.startprob_, "A": hmm.transmat_})
    assert [result.log_z, result.log_likelihood] == pytest.approx([hmm.score(y)] * 2, rel=1e-11)


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        (
            "param w = 2\ngrammar G over {0..2} { S -> 0{w} 1* }\nx follows G along t",
            "w",
            "`w` is compiled",
        ),
        ("param s = 1\nlet b[t] = blur(g, s)\nenergy b[t] * x[t]", "s", "sets the operator `blur`"),
        ("", "x", "`x` is a field"),
        ("", "h", "`h` is no name"),
        ("field f[t] in real\nenergy f[t]^2", "g", "but not both"),
    ],
)
def test_refusals(text, name, message):
    with pytest.raises(gramc.DataError, match=message):
        gramc.compile(LINE + text).evidence(ON_LINE, gradient=[name])


def test_nothing_legal_and_no_prior():
    model = gramc.compile(LINE + "forbid x[t] >= x[t+1]")
    with pytest.raises(gramc.Infeasible):
        model.evidence(ON_LINE)
    result = gramc.compile(LINE + "field f[t] in real").evidence(ON_LINE | {"f": np.zeros(6)})
    assert result.log_likelihood is None


def kaufman(size, beta):
    """log Z of the Ising model on a square torus."""
    angles = np.pi * np.arange(2 * size) / size
    gamma = np.arccosh(np.maximum(np.cosh(2 * beta) / np.tanh(2 * beta) - np.cos(angles), 1))
    gamma[0] = 2 * beta + np.log(np.tanh(beta))
    parts = [f(size * gamma[n::2] / 2) * 2 for n in (0, 1) for f in (np.cosh, np.sinh)]
    return np.log(np.sum(np.prod(parts, axis=1)) / 2) + size**2 / 2 * np.log(2 * np.sinh(2 * beta))


def test_a_torus_against_kaufman():
    assert kaufman(32, math.log(1 + math.sqrt(2)) / 2) == pytest.approx(952.648080, abs=1e-6)
    result = gramc.load("ising").evidence({"i": 7, "j": 7, "beta": 0.5})
    assert result.log_z == pytest.approx(kaufman(7, 0.5), abs=1e-10)


@pytest.mark.parametrize("beta", [0.3, 0.44, 0.9])
def test_annealing_against_kaufman(beta):
    data = {"i": 16, "j": 16, "beta": beta}
    result = gramc.load("ising").evidence(data, gradient="beta", tolerance=0.06, seed=0)
    assert (result.method, 0 < result.error <= 0.06) == ("ais", True)
    assert result.log_z == pytest.approx(kaufman(16, beta), abs=4 * result.error)
    slope = (kaufman(16, beta + 1e-5) - kaufman(16, beta - 1e-5)) / 2e-5
    assert result.gradient["beta"] == pytest.approx(slope, rel=0.02)


def test_annealing_under_hard_rules(monkeypatch):
    model, data = gramc.load("hard_squares"), {"i": 12, "j": 12}
    exact = math.log(model.count(data))
    monkeypatch.setattr(gramc.exact.elimination, "why_not_cheaper", lambda *_: "it is turned off")
    result = model.evidence(data, tolerance=0.06, seed=0)
    assert (result.method, 0 < result.error <= 0.06) == ("ais", True)
    assert result.log_z == pytest.approx(exact, abs=4 * result.error)


def test_a_phase_that_annealing_misses_widens_the_error():
    """Only a whole row of ones is rewarded, which nothing leads up to."""
    text = "axis i = 1, j = 16\nfield x[i, j] in {0, 1}\nenergy 3 * x[i, j]\n"
    model = gramc.compile(text + "energy -60 * (sum(j: x[i, j]) == 16)")
    result = model.evidence(method="ais", sweeps=256, seed=0)
    assert abs(result.log_z - model.evidence().log_z) < 2 * result.error
    assert "did not meet" in result.notes[0]


def assert_within_error(result, log_z, most=0.05):
    assert (result.method, 0 < result.error < most) == ("ais", True)
    assert result.log_z == pytest.approx(log_z, abs=4 * result.error)


def test_a_real_line_against_its_determinant():
    text = """
        param w = 2
        field f[t] in real
        observe y[t] ~ Normal(f[t], 0.5)
        energy w * (f[t+1] - f[t])^2
    """
    y, steps = RNG.normal(size=12), np.diff(np.eye(12), axis=0)

    def log_z(w):
        precision = 4 * np.eye(12) + 2 * w * steps.T @ steps
        quadratic = 8 * y @ np.linalg.solve(precision, y) - 2 * y @ y
        return quadratic - np.linalg.slogdet(precision)[1] / 2 + 12 * math.log(2)

    result = gramc.compile(text).evidence({"y": y}, gradient="w", seed=0)
    assert_within_error(result, log_z(2))
    assert result.gradient["w"] == pytest.approx((log_z(2.001) - log_z(1.999)) / 0.002, rel=0.1)
    assert result.log_likelihood is None  # nothing holds the prior's level


@pytest.mark.parametrize(
    ("text", "log_z"),
    [
        ("field f[t] in nonnegative\nenergy 1e3 * f[t]", -2 * math.log(1e3)),
        (
            "field f[t] in real\nenergy (f[t] - 0.5)^2\nforbid f[t] < 0",
            2 * math.log(math.sqrt(math.pi) / 2 * (1 + math.erf(0.5))),
        ),
        (
            "field f[t] in angle\nenergy -2 * cos(f[t] - f[t+1])",
            2 * math.log(2 * math.pi) + math.log(np.i0(2)),
        ),
    ],
    ids=["nonnegative", "a wall", "angles"],
)
def test_other_real_fields(text, log_z):
    assert_within_error(gramc.compile(text).evidence({"t": 2}, tolerance=0.04, seed=0), log_z)


def test_the_command_line(tmp_path):
    file = tmp_path / "line.gram"
    file.write_text(
        "param w = 0\naxis t = 3\nfield x[t] in {0, 1}\nenergy w * x[t]\n"
        "run evidence gradient = [w]\n"
    )
    printed = CliRunner().invoke(main, ["run", str(file), "-o", str(tmp_path / "out")]).output
    assert "log Z: 2.0794415" in printed
    assert "gradient: w = -1.5" in printed
    saved = json.loads((tmp_path / "out" / "result.json").read_text())
    assert (saved["log_z"], saved["gradient"]) == (pytest.approx(math.log(8)), {"w": -1.5})
    asked = ["run", "ising", "i=3", "j=3", "--task", "evidence", "--gradient", "beta", "--json"]
    assert json.loads(CliRunner().invoke(main, asked).output)["gradient"]["beta"] > 0
