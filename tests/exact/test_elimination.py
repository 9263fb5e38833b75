"""Variable elimination against enumeration, closed forms and a plain transfer matrix."""

import itertools

import numpy as np
import pytest

import gramc
from gramc.exact import elimination
from gramc.exact.elimination import buckets, engine, planning
from gramc.solving import Options
from oracle import Oracle, assert_draws_match, draws_needed, random_model

GLASS = """
axis i periodic, j periodic
field s[i, j] in {-1, 1}
input across[i, j]
input down[i, j]
energy across[i, j] * s[i, j] * s[i, j+1] + down[i, j] * s[i, j] * s[i+1, j]
"""
POTTS = """
field x[i, j] in {0..2}
input g[i, j]
param w = 0.7
energy g[i, j] * x[i, j] + w * (x[i, j] != x[i, j+1]) + w * (x[i, j] != x[i+1, j])
"""
RNG = np.random.default_rng(3)


def assert_exact(text, data, draws=True):
    """Calls the engine itself, which a model of lines would not reach."""
    oracle, graph = Oracle(text, data), gramc.compile(text).graph(data)
    if not graph.free:
        return
    options = Options(seed=1, threads=1, draws=draws_needed(oracle) if draws else 1)

    def held(fields):
        symbols = {name: graph.program.fields[name].symbols for name in graph.program.fields}
        return {
            name: each if isinstance(symbols[name][0], str) else np.array(symbols[name])[each]
            for name, each in (graph.known | fields).items()
        }

    lowest = elimination.lowest(graph, options)
    assert lowest.bound == pytest.approx(oracle.minimum, abs=1e-9)
    assert oracle.energy(held(lowest.fields)) == pytest.approx(oracle.minimum, abs=1e-9)
    mean = elimination.mean(graph, options)
    for name in graph.free:
        np.testing.assert_allclose(mean.probabilities[name], oracle.marginals(name), atol=1e-11)
    legal = np.isfinite(oracle.energies)
    expected = oracle.probabilities[legal] @ oracle.energies[legal]
    assert mean.measures["energy"].value == pytest.approx(expected, abs=1e-9)
    if draws:
        assert_draws_match(oracle, held(elimination.sample(graph, options).fields))


@pytest.mark.parametrize("seed", range(24))
def test_random_models(seed, monkeypatch):
    if seed % 2:
        monkeypatch.setattr(engine, "KEPT_BYTES", 0)
        monkeypatch.setattr(buckets, "SMALLEST_SEGMENT", 1)
    rng = np.random.default_rng(seed)
    assert_exact(*random_model(rng, hard=seed % 3 > 0, grammars=seed % 4 > 1))


@pytest.mark.parametrize("scale", [1e-12, 1, 40, 1e4, 1e15])
def test_any_scale(scale):
    across, down = scale * RNG.choice([-1.0, 1.0], (2, 3, 4))
    data = {"across": across, "down": down}
    oracle, model = Oracle(GLASS, data), gramc.compile(GLASS)
    assert model.map(data).energy == pytest.approx(oracle.minimum, rel=1e-12)
    mean = model.mean(data | {"s": np.where(np.arange(12).reshape(3, 4), np.nan, 1)})
    given = oracle.probabilities * (oracle.states["s"][:, 0, 0] == 1)
    expected = np.tensordot(given / given.sum(), oracle.states["s"] == 1, 1)
    np.testing.assert_allclose(mean.probabilities["s"][..., 1], expected, atol=1e-9)


def test_a_huge_cost_that_all_must_pay_swallows_nothing():
    data = {"g": RNG.normal(size=(3, 3))}
    plain = gramc.compile(POTTS).mean(data)
    raised = gramc.compile(POTTS + "energy 1e20 * (x[i, j] + x[i+1, j] >= 0)").mean(data)
    np.testing.assert_allclose(raised.probabilities["x"], plain.probabilities["x"], atol=1e-12)


def test_a_long_torus_against_its_transfer_matrix():
    across, down = RNG.choice([-1.0, 1.0], (2, 60, 5))
    rows = np.array(list(itertools.product([-1, 1], repeat=5)))
    best = np.where(np.eye(32), 0, np.inf)
    for within, between in zip(across, down, strict=True):
        step = (rows * np.roll(rows, -1, 1) @ within)[:, None] + (rows * between) @ rows.T
        best = (best[:, :, None] + step).min(axis=1)
    for data in ({"across": across, "down": down}, {"across": down.T, "down": across.T}):
        result = gramc.compile(GLASS).map(data)
        assert (result.method, result.energy, result.bound) == (
            "exact",
            *[best.diagonal().min()] * 2,
        )


def test_the_mean_energy_of_a_torus():
    result = gramc.load("ising").mean({"i": 4, "j": 4, "beta": 0.44})
    energy = result.measures["energy"]
    assert (result.method, energy.error) == ("exact", 0)
    assert energy.value / 0.44 / 16 == pytest.approx(-1.562847, abs=1e-6)


def test_a_large_grid_with_few_free_sites():
    g, x = RNG.normal(size=(200, 200)), RNG.integers(3, size=(200, 200)).astype(float)
    x[50:52, 70:73] = x[150:156, 10:16] = np.nan
    whole = gramc.compile(POTTS).mean({"g": g, "x": x})
    part = Oracle(POTTS, {"g": g[49:53, 69:74], "x": x[49:53, 69:74]})
    assert whole.method == "exact"
    np.testing.assert_allclose(whole.probabilities["x"][49:53, 69:74], part.marginals("x"))


def test_pins_make_a_wide_term_small():
    text = "field x[t] in {0, 1}\ninput g[t]\nenergy g[t] * x[t] + (sum(x[t]) - 20)^2 / 4"
    x = np.where(np.arange(40) % 7, np.arange(40) % 2, np.nan)
    assert_exact(text, {"g": RNG.normal(size=40), "x": x}, draws=False)


def test_a_site_that_all_others_read():
    text = POTTS + "energy 0.3 * (x[i, j] == x[0, 0])"
    assert_exact(text, {"g": RNG.normal(size=(3, 3))}, draws=False)
    graph = gramc.compile(text).graph({"g": RNG.normal(size=(300, 3))})
    assert planning.elimination_plan(graph).sizes["states"] <= 3**4


def test_the_labels_of_mean_are_the_best_legal_ones():
    text = gramc.model.bundled()["dominoes"].read_text()
    data = {"i": 2, "j": 4}
    oracle, result = Oracle(text, data), gramc.compile(text).mean(data)
    marginals, legal = oracle.marginals("x"), oracle.states["x"][np.isfinite(oracle.energies)]

    def right(x):
        return np.take_along_axis(marginals, x[..., None].astype(int), -1).sum()

    assert right(result["x"]) == pytest.approx(max(map(right, legal)))


def test_nothing_legal():
    with pytest.raises(gramc.Infeasible, match="every choice has failed by i = "):
        gramc.load("dominoes").sample({"i": 3, "j": 3})


def test_the_default_is_the_cheaper_way(monkeypatch):
    ising, small = gramc.load("ising"), {"i": 4, "j": 4}
    assert ising.sample(small).method == "exact"
    for steering in ({"sweeps": 3}, {"temperature": [2, 1]}):
        assert ising.sample(small, **steering).method == "gibbs"
    assert ising.sample(small, sweeps=3, method="exact").method == "exact"
    monkeypatch.setattr(
        planning, "NumberedVariables", None
    )  # a large image is refused by its estimate
    with pytest.raises(gramc.DataError, match=r"about 2\^1,024 states"):
        ising.sample(method="exact")
