"""Each form that the emitter writes, beside enumeration."""

import numpy as np
import pytest

import gramc
from oracle import Oracle, assert_draws_match

RANDOM = np.random.default_rng(0)
SPINS = "field s[i, j] in {-1, 1}\n"
BONDS = "energy -0.35 * (s[i, j] * s[i, j+1] + s[i, j] * s[i+1, j])\n"
PATCH = " + ".join(f"x[i+{a}, j+{b}]" for a in range(3) for b in range(4))

PACKED = {
    "free": ("axis i = 3, j = 4\n" + SPINS + BONDS + "energy 0.2 * s[i, j]", {}),
    "odd torus": ("axis i = 3 periodic, j = 5 periodic\n" + SPINS + BONDS, {}),
    "tiny torus": ("axis i = 1 periodic, j = 2 periodic\n" + SPINS + BONDS, {}),
    "pinned": (
        "axis i periodic\n" + SPINS + BONDS,
        {"s": [[1, np.nan, np.nan], [np.nan] * 3, [np.nan, -1, np.nan]]},
    ),
    "plaquettes": (
        "axis i = 3, j = 4 periodic\n"
        + SPINS
        + "energy 0.6 * s[i, j] * s[i+1, j] * s[i, j+1] * s[i+1, j+1]",
        {},
    ),
    "cube": (
        "axis i = 2, j = 3 periodic, k = 2\nfield x[i, j, k] in {a, b}\nenergy 0.5 * ((x[i, j, k] != x[i+1, j, k]) + (x[i, j, k] != x[i, j+1, k]) + (x[i, j, k] == x[i, j, k+1]))",
        {},
    ),
    "two fields": (
        "axis i = 2, j = 3\n"
        + SPINS
        + "field u[j, i] in {0, 1}\n"
        + BONDS
        + "energy 0.7 * u[j, i] * s[i, j+1]",
        {},
    ),
    "hard": (
        "axis i = 4, j = 3\nfield x[i, j] in {0, 1}\nforbid x[i, j] and x[i+1, j] or x[i, j] and x[i, j+1]\nenergy -0.4 * x[i, j]",
        {},
    ),
}
IN_LANES = {
    "couplings from data": ("axis j periodic\ninput g[i, j]\n" + SPINS + "energy g[i, j] * s[i, j] * s[i, j+1] + g[i+1, j] * s[i, j] * s[i+1, j-1]", {"g": RANDOM.normal(0, 0.5, (3, 3))}),
    "tables from data": ("input w[t, a, b]\nfield x[t] in {p, q, r}\nenergy w[t, x[t], x[t+2]]", {"w": RANDOM.normal(size=(6, 3, 3))}),
    "arithmetic": ("input g[t]\nfield x[t] in {1..3}\nenergy log(g[t] + x[t] * x[t+1])^2 + sin(g[t] * x[t] - x[t+1]) + (x[t] + x[t+1])^g[t] / 9", {"g": RANDOM.random(5) + 0.5}),
    "steps in data": ("input g[t]\nfield x[t] in {0..2}\nenergy (0.1 * x[t] + 0.2 * x[t+1] > g[t])", {"g": [0.3, 0.1 + 0.2, 0.2, 0.5, 0]}),
    "long alphabet": ("axis t = 2\nfield x[t] in {0..299}\nenergy abs(x[t] - x[t+1]) / 60 + x[t] / 90", {}),
    "wide footprint": (f"axis i = 3, j = 5\nfield x[i, j] in {{0, 1}}\nenergy 0.3 * ({PATCH} - 4)^2", {}),
    "far neighbour": ("axis t = 9\nfield x[t] in {0..2}\nenergy 0.4 * x[t] * x[t+7] + x[t] * x[t+1000]", {}),
    "two layers": ("input w[a, b]\nfield u[a] in {0, 1}\nfield v[b] in {0..2}\nenergy w[a, b] * u[a] * v[b]", {"w": RANDOM.normal(0, 0.5, (4, 3))}),
    "fixed sites": ("axis t = 5\nfield x[t] in {0..2}\nenergy 0.3 * x[0] * x[t] - 0.4 * x[-1] * x[1] - 0.2 * x[t] * x[t+1]", {}),
    "huge ties": ("input g[t]\nfield x[t] in {0..2}\nfield y[t] in {0, 1}\nenergy 1e7 * ((x[t] == 2) + y[t] * (x[t] + 1) + (1 - y[t]) * (x[t] + 1) - x[t]) + g[t] * x[t] * y[t]", {"g": [0.3, -0.6, 0.9]}),
    "infinite data": ("input g[t]\nfield x[t] in {0..2}\nenergy g[t] * (x[t] * x[t+1]) - 0.3 * x[t]", {"g": [np.inf, 0.5, np.inf, 0, 1]}),
}  # fmt: skip


@pytest.mark.parametrize("name", [*PACKED, *IN_LANES])
def test_draws(name):
    text, data = (PACKED | IN_LANES)[name]
    result = gramc.compile(text).sample(data, draws=40_000, method="gibbs", sweeps=40, seed=1)
    assert result.diagnostics["storage"] == ("bits" if name in PACKED else "lanes")
    assert_draws_match(Oracle(text, data), result)


@pytest.mark.parametrize("name", ["free", "odd torus", "two fields", "hard"])
def test_the_diffusion_is_exact(name):
    text, data = PACKED[name]
    result = gramc.compile(text).sample(data, draws=20_000, method="langevin", sweeps=200, seed=1)
    assert not result.approximate
    assert_draws_match(Oracle(text, data), result)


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
