import numpy as np
import pytest

import gramc
from gramc.graph import dense_layers
from gramc_compiler.errors import DataError

HEAD = """
alphabet Part = {a, b, c}
axis h = 5, g = 2
param W = [[0]]
param U = [[0]]
param V = [[0]]
param shift = [0]
input f[i, j, k]
field C[i, j] in Part
"""
HIDDEN = "max(0, shift[h] + sum(k: W[h, k] * f[i, j, k]))"


def data(shape=(5, 7), inputs=6):
    sizes = {"W": (5, inputs), "U": (2, 5), "V": (3, 5), "shift": 5, "f": (*shape, inputs)}
    random = np.random.default_rng(0)
    return {name: random.normal(size=size) for name, size in sizes.items()}


def hidden(given):
    return np.maximum(0, given["shift"] + given["f"] @ given["W"].T)


@pytest.fixture
def tables(monkeypatch):
    made, table = [], dense_layers._table
    monkeypatch.setattr(dense_layers, "FEWEST_PRODUCTS", 0)
    monkeypatch.setattr(dense_layers, "VALUES_A_PIECE", 100)
    monkeypatch.setattr(dense_layers, "_table", lambda *a: made.append(table(*a)) or made[-1])
    return made


@pytest.mark.parametrize(
    ("energy", "changes", "costs"),
    [
        (f"sum(h: V[C[i, j], h] * {HIDDEN})", {}, lambda d: hidden(d) @ d["V"].T),
        (
            f"mean(g: V[C[i, j], g] * exp(-mean(h: U[g, h] * {HIDDEN})))^2",
            {"V": np.arange(6.0).reshape(3, 2) - 2},
            lambda d: (np.exp(-hidden(d) @ d["U"].T / 5) @ d["V"].T / 2) ** 2,
        ),
        (
            "sum(k: 2 * W[C[i, j], k] * abs(f[i, j, k]))",
            {"W": data()["W"][:3]},
            lambda d: 2 * np.abs(d["f"]) @ d["W"].T,
        ),
    ],
)
def test_a_networks_table_is_numpys(tables, energy, changes, costs):
    given = data() | changes
    result = gramc.compile(f"{HEAD}energy {energy}").map(given)
    assert len(tables) == 1
    np.testing.assert_array_equal(result["C"], costs(given).argmin(axis=-1))
    assert result.energy == pytest.approx(costs(given).min(axis=-1).sum(), rel=1e-12)


def test_a_network_beside_a_coupling_has_the_energy_that_score_gives(tables):
    model = gramc.compile(
        f"{HEAD}input w[i, j]\nenergy w[i, j] * sum(h: V[C[i, j], h] * {HIDDEN})\n"
        "energy (C[i, j] != C[i, j+1])"
    )
    given = data() | {"w": np.linspace(0, 2, 35).reshape(5, 7)}
    result = model.map(given)
    assert tables
    assert result.energy == pytest.approx(model.score(given | {"C": result["C"]}).energy)


def test_a_missing_input_is_not_hidden_by_the_function_after_it(tables):
    (given := data())["f"][3, 2, 1] = np.nan
    with pytest.raises(DataError, match="NaN at i = 3, j = 2"):
        gramc.compile(f"{HEAD}energy sum(h: V[C[i, j], h] * {HIDDEN})").map(given)
    assert tables == [None]
