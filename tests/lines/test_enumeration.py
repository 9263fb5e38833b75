"""Exact lines against the enumeration of tiny models."""

import numpy as np
import pytest

import gramc
from gramc.exact import lines
from gramc.exact.lines import bundle, passes
from oracle import Oracle, assert_draws_match, random_model

RNG = np.random.default_rng(0)
NO_11 = 'grammar G over {0, 1} { forbid "11" }\n'
EVEN = "grammar G over {0, 1} {\n Out -> 1 Out | 0 In\n In -> 0 Out\n}\n"
BITS = "field x[t] in {0, 1}\ninput g[t]\nenergy g[t] * x[t]\n"
G = {"g": RNG.normal(size=9)}

MODELS = {
    "no coupling": (
        "field x[i, j] in {0..2}\ninput g[i, j]\nenergy g[i, j] * x[i, j]",
        {"g": RNG.normal(size=(2, 3))},
    ),
    "even shift": (EVEN + BITS + "x follows G along t", G),
    "pinned sites": (
        EVEN + BITS + "x follows G along t",
        G | {"x": [np.nan, 0, *[np.nan] * 5, 1, np.nan]},
    ),
    "missing data": (
        NO_11 + "field x[t] in {0, 1}\nx follows G along t\nobserve y[t] ~ Normal(x[t], 0.7)",
        {"y": [0.2, np.nan, 1.1, 0.9, np.nan, np.nan, 0.4]},
    ),
    "no deterministic automaton": (
        "grammar G over {0..2} {\n S -> A | B\n A -> 0 A @ 0.5 | 1\n B -> 0 B @ 0.9 | 2\n}\n"
        "axis t = 5\nfield x[t] in {0..2}\nx follows G along t",
        {},
    ),
    "run lengths": (
        "param w = [0, 1, 3, 0.5]\ngrammar G over {0, 1} { S -> (0{~w} 1)+ }\n"
        + BITS
        + "x follows G along t",
        G,
    ),
    "cut by data": (
        "grammar G over {0, 1} { S -> 0+ 1* }\ninput e[t]\n"
        + BITS
        + "x follows G along t unless e[t+1] > 0",
        G | {"e": [0, 0, 0, 1, 0, 0, 1, 1, 0]},
    ),
    "cut by a free field": (
        "grammar G over {0, 1} { S -> 0+ | 1+ }\nfield e[t] in {0, 1}\nenergy 0.8 * e[t]\n"
        + BITS
        + "x follows G along t unless e[t] == 1",
        {"g": RNG.normal(size=5)},
    ),
    "a known field, cut by a free one": (
        NO_11
        + "field e[t] in {0, 1}\nenergy 0.8 * e[t]\n"
        + BITS
        + "x follows G along t unless e[t] == 1",
        G | {"x": [0, 1, 1, 0, 1, 1, 1, 0, 0]},
    ),
    "penalty": (NO_11 + BITS + "x follows G along t penalty 0.7", G),
    "ring": (
        NO_11
        + "axis t = 9 periodic\n"
        + BITS
        + "x follows G along t\nenergy g[t] * x[t-1] * x[t+2]",
        G,
    ),
    "ring of one": (NO_11 + "axis t = 1 periodic\n" + BITS + "energy x[t] * x[t+1]", {"g": [-0.4]}),
    "cut ring": (
        NO_11 + "axis t = 9 periodic\n" + BITS + "x follows G along t unless g[t] > 0.5",
        G,
    ),
    "fixed positions": (
        BITS + "energy 1.5 * x[0] * x[-1] - 0.4 * x[2] * x[t]\nforbid x[1] == x[3]",
        {"g": RNG.normal(size=11)},
    ),
    "middle axis": (
        NO_11 + "field x[i, j, k] in {0, 1}\ninput g[k, j, i]\n"
        "energy g[k, j, i] * x[i, j, k]\nx follows G along j",
        {"g": RNG.normal(size=(2, 3, 2))},
    ),
    "transposed fields": (
        "field x[i, j] in {0, 1}\nfield z[j, i] in {0, 1}\ninput g[i, j]\n"
        "energy g[i, j] * x[i, j] * z[j+1, i] + z[j, 0]",
        {"g": RNG.normal(size=(2, 3))},
    ),
    "groups on different axes": (
        NO_11
        + BITS
        + "x follows G along t\naxis s = 3\nfield z[s] in {0..2}\nenergy 0.6 * (z[s] != z[s+1])",
        {"g": RNG.normal(size=5)},
    ),
    "gaps of 1,000 nats": (
        "grammar G over {0, 1} { S -> 0+ | 1+ }\n"
        + BITS
        + "x follows G along t\nenergy 900 * x[t] * x[t+1]",
        {"g": [1000, -2000, -2000, -2100, 1500.5]},
    ),
}


def assert_exact(text, data):
    model, oracle = gramc.compile(text), Oracle(text, data)
    lowest = model.map(data, method="exact")
    assert lowest.energy == pytest.approx(oracle.minimum)
    assert lowest.bound == pytest.approx(oracle.minimum)
    assert oracle.energy(lowest) == pytest.approx(oracle.minimum)

    mean, right = model.mean(data, method="exact"), 0
    for name, symbols in oracle.alphabets.items():
        np.testing.assert_allclose(mean.probabilities[name], oracle.marginals(name), atol=1e-9)
        values = [n if isinstance(symbol, str) else symbol for n, symbol in enumerate(symbols)]
        chances = (oracle.states[name][..., None] == values) * oracle.marginals(name)
        right = right + chances.reshape(len(chances), -1).sum(1)
    assert right[oracle.index(mean)] == pytest.approx(right[np.isfinite(oracle.energies)].max())
    assert_draws_match(oracle, model.sample(data, 40_000, seed=1, method="exact"))


@pytest.mark.parametrize("name", MODELS)
def test_each_feature(name):
    assert_exact(*MODELS[name])


@pytest.mark.parametrize("name", ["even shift", "run lengths", "ring", "gaps of 1,000 nats"])
def test_segments_agree_however_bad_their_guesses(name, monkeypatch):
    monkeypatch.setattr(
        passes,
        "_cutting",
        lambda runner, rows: bundle.Cutting(
            np.array([0, *range(3, runner.trellis.length + 1, 2)]), 1, 16, 2**14
        ),
    )
    assert_exact(*MODELS[name])


@pytest.mark.parametrize("name", ["fixed positions", "ring"])
def test_segments_that_run_in_turn(name, monkeypatch):
    """Each is a column, so some terms are charged in none of its sites."""

    def cutting(runner, rows):
        borders = [0, *range(runner.trellis.head or 1, runner.trellis.length + 1)]
        return bundle.Cutting(np.array(borders), 0, 16, 2**14)

    monkeypatch.setattr(passes, "_cutting", cutting)
    assert_exact(*MODELS[name])


@pytest.mark.parametrize("name", ["run lengths", "ring", "fixed positions", "gaps of 1,000 nats"])
def test_draws_that_share_a_forward_pass(name, monkeypatch):
    monkeypatch.setattr("gramc.exact.lines.runner.ARCS_WORTH_SHARING", -np.inf)
    text, data = MODELS[name]
    assert_draws_match(Oracle(text, data), gramc.compile(text).sample(data, 40_000, seed=1))


@pytest.mark.parametrize("seed", range(24))
def test_random_models(seed):
    rng, axes = np.random.default_rng(seed), 2 if seed % 4 == 3 else 1
    while True:
        text, data = random_model(rng, axes=axes, hard=seed % 2 == 0, grammars=seed % 5 > 0)
        if lines.why_not_exact(gramc.compile(text).graph(data)) is None:
            return assert_exact(text, data)


def test_temperature_scales_the_energy():
    text, data = MODELS["run lengths"]
    oracle = Oracle(text, data)
    oracle.energies = oracle.energies / 2.5
    model = gramc.compile(text)
    assert_draws_match(oracle, model.sample(data, 40_000, seed=2, temperature=2.5))
    np.testing.assert_allclose(
        model.mean(data, temperature=2.5).probabilities["x"], oracle.marginals("x")
    )
