"""Each form that the emitter writes, beside enumeration."""

import ast

import numpy as np
import pytest

import gramc
from gramc.mcmc.gibbs.site_plans import site_plans
from oracle import Oracle, assert_draws_match
from sites.forms import FORMS, LOOSE, PACKED


@pytest.mark.parametrize("name", FORMS)
def test_draws(name, monkeypatch):
    text, data = FORMS[name]
    model, oracle = gramc.compile(text), Oracle(text, data)
    for gain in (0, np.inf):  # chains are interleaved, and then follow one another
        monkeypatch.setattr("gramc.mcmc.gibbs.layout.WORTH_IT", gain)
        result = model.sample(data, draws=40_000, method="gibbs", sweeps=40, seed=1)
        assert result.diagnostics["storage"] == ("bits" if name in PACKED else "lanes")
        assert_draws_match(oracle, result)


@pytest.mark.parametrize("name", ["two fields", "hard"])
def test_the_diffusion_is_exact(name):
    text, data = PACKED[name]
    result = gramc.compile(text).sample(data, draws=20_000, method="langevin", sweeps=200, seed=1)
    assert not result.approximate
    assert_draws_match(Oracle(text, data), result)


@pytest.mark.parametrize("name", LOOSE)
def test_a_coupling_too_large_for_a_matrix_gives_the_same_draws(name, monkeypatch):
    text, data = LOOSE[name]
    model, options = gramc.compile(text), {"draws": 50, "method": "gibbs", "sweeps": 5, "seed": 1}
    expected = model.sample(data, **options)
    monkeypatch.setattr("gramc.mcmc.gibbs.coupling.LARGEST_MATRIX", 0)
    found = model.sample(data, **options)
    assert all(np.array_equal(found[field], expected[field]) for field in expected)


@pytest.mark.parametrize(
    ("name", "ending"),
    [
        *((name, "tally") for name in ("arithmetic", "functions in steps", "long alphabet")),
        ("labels with data", "meanfield"),
        ("odd torus", "langevin"),
    ],
)
def test_a_gpu_kernel_has_no_bare_constant_to_widen_it_to_float64(name, ending):
    text, data = FORMS[name]
    for plan in site_plans(gramc.compile(text).graph(data), ending, "cuda"):
        tree = ast.parse(plan.source)
        spelled = {
            id(inner)
            for node in ast.walk(tree)
            if isinstance(node, ast.Call) and ast.unparse(node.func) == "Real"
            for inner in ast.walk(node)
        }
        reals = [n for n in ast.walk(tree) if isinstance(getattr(n, "value", None), float)]
        assert reals
        assert all(id(node) in spelled for node in reals)


def test_mean_field_multiplies_out_a_wide_polynomial():
    """With E = (Σx − 3)²/20 over one window of 20, q solves logit q = −(2·19q − 5)/20."""
    window = " + ".join(f"x[t+{n}]" for n in range(20))
    model = gramc.compile(f"axis t = 20\nfield x[t] in {{0, 1}}\nenergy ({window} - 3)^2 / 20")
    q = model.mean(method="meanfield").probabilities["x"][:, 1]
    assert np.log(q / (1 - q)) == pytest.approx(-(38 * q - 5) / 20, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "data", "options"),
    [
        ("ising", {"i": 517, "j": 300}, {}),
        ("ising", {"i": 5, "j": 5}, {"draws": 5000}),
        ("ising", {"i": 200, "j": 201}, {"method": "langevin"}),
        ("potts", {"i": 255, "j": 200}, {}),
    ],
)
def test_one_seed_gives_one_result_on_any_number_of_threads(name, data, options):
    model = gramc.load(name)
    first, *others = (
        model.sample(data, sweeps=60, seed=3, threads=n, **options)["s"] for n in (1, 2, 5)
    )
    assert all(np.array_equal(first, other) for other in others)
    assert not np.array_equal(first, model.sample(data, sweeps=60, seed=4, **options)["s"])
