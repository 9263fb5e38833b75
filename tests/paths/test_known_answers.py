"""Each task on a few models whose answers are known. `test_thresholds` runs these again, forced."""

import importlib
from functools import cache

import numpy as np
import pytest
from scipy import ndimage, stats

import gramc
from oracle import Oracle, assert_draws_match, random_model
from paths.forcing import SIDES
from paths.strips import Strips
from paths.thresholds import THRESHOLDS

OPTIONS = {"seed": 1, "threads": 2}
SHEATHED = "grammar G over {0..2} { forbid 0 2, 2 0 }\nx follows G along j\n"
COSTS = "input g[i, j, label]\nenergy -log(g[i, j, x[i, j]])\nenergy 0.5 * (x[i, j] != x[i, j+1])\n"
COUNTS = "param mu = [1, 3]\nobserve N[i, j] ~ Poisson(mu[x[i, j]])\n"
LINKED = "input link[i]\nenergy 0.5 * link[i] * (x[i, j] != x[i+1, j])\n"
THREE = "field x[i, j] in {0..2}\n" + COSTS
# Text, shape, and the height of a strip.
GRIDS = {
    "a long line": (THREE + SHEATHED, (1, 700), 1),
    "many lines": (THREE + SHEATHED, (19, 45), 1),
    "counts": (
        "field x[i, j] in {0, 1}\nenergy 0.5 * (x[i, j] != x[i, j+1])\n" + COUNTS + LINKED,
        (33, 70),
        3,
    ),
    "grammars, cut": (
        THREE + SHEATHED + LINKED + "x follows G along i unless link[i] == 0",
        (18, 37),
        2,
    ),
    "forbidden pairs": (
        THREE + LINKED + "forbid abs(x[i, j] - x[i, j+1]) == 2\n"
        "forbid link[i] * abs(x[i, j] - x[i+1, j]) == 2",
        (34, 35),
        2,
    ),
}


@cache
def grid(name):
    (text, shape, height), rng = GRIDS[name], np.random.default_rng(0)
    if "observe" in text:
        data, pair = {"N": rng.poisson(2, shape)}, 0.5 * (1 - np.eye(2))
        own = -stats.poisson.logpmf(data["N"][..., None], [1, 3])
    else:
        data = {"g": rng.dirichlet([1, 1, 1], shape).clip(0.15)}
        own, pair = -np.log(data["g"]), 0.5 * (1 - np.eye(3))
        pair[0, 2] = pair[2, 0] = np.inf
    if height > 1:
        data["link"] = np.arange(shape[0]) % height < height - 1
    return gramc.compile(text), data, Strips(own, pair, height)


@pytest.mark.parametrize("name", GRIDS)
def test_scores_of_grids(name):
    model, data, known = grid(name)
    field = np.random.default_rng(1).integers(2, size=known.own.shape[:2])
    assert model.score(data | {"x": field}).energy == pytest.approx(known.energy(field), rel=1e-12)
    if len(known.pair) == 3:
        field[-1, -2:] = 0, 2
        assert model.score(data | {"x": field}).broken


@pytest.mark.parametrize("name", GRIDS)
def test_minima_of_grids(name):
    model, data, known = grid(name)
    result, minimum = model.map(data, **OPTIONS), known.minimum()
    assert result.energy == pytest.approx(known.energy(result["x"]), rel=1e-12)
    assert result.energy == pytest.approx(minimum, rel=1e-3 if known.height > 1 else 1e-12)
    assert 0.995 * minimum <= result.bound <= minimum * (1 + 1e-12)


@pytest.mark.parametrize("name", GRIDS)
def test_means_of_grids(name):
    model, data, known = grid(name)
    result = model.mean(data, sweeps=800, **OPTIONS)
    found = result.probabilities["x"]
    error = np.sqrt(np.mean((found - known.marginals()) ** 2))
    assert error < (0.02 if known.height > 1 else 1e-10)
    assert np.isfinite(known.energy(result["x"]))
    wrong = (1 - np.take_along_axis(found, result["x"][..., None], -1)).sum()
    assert wrong == pytest.approx(known.fewest_errors(found), rel=2e-3)


@pytest.mark.parametrize("name", GRIDS)
def test_draws_of_grids(name):
    model, data, known = grid(name)
    draws, right = 100, known.marginals()
    result = model.sample(data, draws, sweeps=200, **OPTIONS)
    assert result.energy == pytest.approx([known.energy(each) for each in result["x"]], rel=1e-12)
    assert np.isfinite(result.energy).all()
    seen = (result["x"][..., None] == np.arange(len(known.pair))).mean(0)
    assert ((seen - right) ** 2).sum() / (right * (1 - right) / draws).sum() < 1.25
    rises = np.mean(result["x"][..., 1:] != result["x"][..., :-1])
    assert rises < (1 - (right[:, 1:] * right[:, :-1]).sum(-1)).mean()


RNG = np.random.default_rng(0)
TINY = {
    "a ring of bits": (
        "axis i = 3 periodic, j = 4 periodic\nfield s[i, j] in {-1, 1}\n"
        "energy -0.3 * (s[i, j] * s[i, j+1] + s[i, j] * s[i+1, j])",
        {},
    ),
    "two fields, loosely coupled": (
        "field x[i, j] in {0, 1}\nfield z[i] in {a, b, c}\n"
        "input g[i, j]\nparam w = [0.2, -0.6, 0.5]\n"
        "energy g[i, j] * x[i, j] * w[z[i]] + 0.4 * x[i, 0] * x[i, j]\n"
        "energy 0.3 * tanh(x[i, j] + x[i+1, j-1] - x[i+1, j]) + 0.5 * (z[i] == z[i+1])",
        {"g": RNG.normal(size=(2, 4))},
    ),
    "no symbol is safe": (
        'grammar G over {0, 1} { forbid "000", "111" }\nfield x[i, j] in {0, 1}\ninput g[i, j]\n'
        "x follows G along i\nx follows G along j\nenergy g[i, j] * x[i, j]",
        {"g": RNG.normal(size=(3, 4)) / 2 - 0.5},
    ),
    "layers, which are rounded line by line": (
        "grammar G over {0..2} { S -> 0+ 1+ 2+ }\nfield x[i, j] in {0..2}\ninput g[i, j]\n"
        "x follows G along j\nenergy g[i, j] * x[i, j] + 0.4 * (x[i, j] == x[i+1, j])",
        {"g": RNG.normal(size=(2, 5))},
    ),
    "cut by a free field": (
        'grammar G over {0, 1} { forbid "11" }\nfield x[i, j] in {0, 1}\nfield e[i, j] in {0, 1}\n'
        "input g[i, j]\nx follows G along i unless e[i, j] == 1\n"
        "x follows G along j penalty 0.7\n"
        "energy 0.7 * e[i, j] + g[i, j] * x[i, j]",
        {"g": RNG.normal(size=(3, 2)) - 1},
    ),
    "a line with run lengths and far terms": (
        "param w = [0, 1, 3, 0.5]\ngrammar G over {0, 1} { S -> (0{~w} 1 | 1{2})+ 0? }\n"
        "field x[t] in {0, 1}\ninput g[t]\nx follows G along t\n"
        "energy g[t] * x[t] + x[0] * x[-1] - 0.4 * x[2] * x[t]",
        {"g": RNG.normal(size=12)},
    ),
}


@pytest.mark.parametrize("name", TINY)
@pytest.mark.usefixtures("_with_and_without_elimination")
def test_tiny_models(name):
    text, data = TINY[name]
    model, oracle = gramc.compile(text), Oracle(text, data)
    lowest = model.map(data, **OPTIONS)
    assert [lowest.energy, oracle.energy(lowest)] == pytest.approx([oracle.minimum] * 2)
    assert lowest.bound <= oracle.minimum + 1e-12
    mean = model.mean(data, **OPTIONS)
    assert np.isfinite(oracle.energy(mean))
    for field, found in mean.probabilities.items():
        assert found == pytest.approx(oracle.marginals(field), abs=0.02)
    assert_draws_match(oracle, model.sample(data, 20_000, **OPTIONS))


@pytest.mark.parametrize("seed", range(12))
def test_scores_and_minima_of_random_models(seed):
    text, data = random_model(np.random.default_rng(seed), hard=seed % 2, grammars=seed % 3 == 0)
    print(text, data)
    model, oracle = gramc.compile(text), Oracle(text, data)
    for row in np.random.default_rng(seed).integers(len(oracle.energies), size=3):
        fields = {name: states[row] for name, states in oracle.states.items()}
        assert model.score(data | fields).energy == pytest.approx(oracle.energies[row], abs=1e-9)
    lowest = model.map(data, sweeps=30, **OPTIONS)
    assert lowest.energy == pytest.approx(oracle.energy(lowest), abs=1e-9)
    assert lowest.bound <= oracle.minimum + 1e-12
    assert np.isfinite(lowest.energy)


def test_a_real_field_behind_an_operator():
    text = """
        input kernel[u, v]
        field f[i, j] in real
        let seen[i, j] = convolve(f, kernel)
        observe y[i, j] ~ Normal(seen[i, j], 1)
        energy f[i, j]^2 / 2 + (f[i, j+1] - f[i, j])^2 / 2
    """
    rng, (rows, columns) = np.random.default_rng(0), (18, 37)
    data = {"kernel": rng.uniform(size=(3, 3)) / 3, "y": rng.normal(size=(rows, columns))}
    units = np.eye(rows * columns).reshape(-1, rows, columns)
    blurred = ndimage.convolve(units, data["kernel"][None], mode="constant")
    a, d = (each.reshape(len(units), -1) for each in (blurred, np.diff(units)))
    right = np.linalg.solve(a @ a.T + d @ d.T + np.eye(len(a)), a @ data["y"].ravel())
    found = gramc.compile(text).map(data, **OPTIONS)["f"]
    assert found.ravel() == pytest.approx(right, abs=2e-3)


def test_forced_values_are_in_place(request):
    if not (side := request.config.getoption("thresholds", None)):
        pytest.skip("nothing is forced")
    for module, pairs in THRESHOLDS.items():
        scope = vars(importlib.import_module(module))
        for name, pair in pairs.items():
            holders = [scope, *(vars(each) for each in scope.values() if isinstance(each, type))]
            assert next(h[name] for h in holders if name in h) == pair[SIDES.index(side)], name
