"""Tables read through data: the kernels against finite differences of an enumeration in numpy."""

import itertools

import numpy as np
import pytest
from scipy.special import logsumexp

import gramc
from gramc.graph import row_sums

T, K, ROWS = 4, 3, 5
SUMMANDS = np.arange(K)
# Each has the shape of W, and its energy for labels x[t, 1], whole numbers f and reals g.
FORMS = {
    "sum(k: W[f[t, k], x[t]])": ((ROWS, 3), lambda W, x, f, g: W[f, x]),
    "sum(k: -2 * g[t, k] * W[x[t], f[t, k]])": ((3, ROWS), lambda W, x, f, g: -2 * g * W[x, f]),
    "sum(k: W[x[t], k] * g[t, k])": ((3, K), lambda W, x, f, g: W[x, SUMMANDS] * g),
    "sum(k: W[k, f[t, k], x[t]])": ((K, ROWS, 3), lambda W, x, f, g: W[SUMMANDS, f, x]),
    "-log(W[x[t], f[t, 0]])": ((3, ROWS), lambda W, x, f, g: -np.log(W[x, f[:, :1]])),
    "sum(k: (g[t, k] > 0) * W[f[t, k], x[t]]^2)": (
        (ROWS, 3),
        lambda W, x, f, g: (g > 0) * W[f, x] ** 2,
    ),
    "W[x[t+1], f[t, 1], x[t]]": ((3, ROWS, 3), lambda W, x, f, g: W[x[1:], f[:-1, 1:2], x[:-1]]),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("labels", [None, [2, 0, 0, 1]])
def test_log_z_and_its_gradient(form, labels, monkeypatch):
    monkeypatch.setattr(row_sums, "FEWEST_PICKED", 0)
    monkeypatch.setattr(row_sums, "POINTS_A_PIECE", 7)
    monkeypatch.setattr(row_sums, "WIDEST_ROW", 3)
    (shape, energy), rng = FORMS[form], np.random.default_rng(1)
    W, f, g = rng.uniform(0.2, 1, shape), rng.integers(ROWS, size=(T, K)), rng.normal(size=(T, K))
    model = gramc.compile(f"""
        param W = ones{shape}
        input f[t, k]
        input g[t, k]
        field x[t] in {{0, 1, 2}}
        energy {form}
    """)
    words = np.array([labels] if labels else list(itertools.product(range(3), repeat=T)))

    def log_z(W):
        return logsumexp([-energy(W, x[:, None], f, g).sum() for x in words])

    given = {"x": labels} if labels else {}
    found = model.evidence({"W": W, "f": f, "g": g} | given, gradient=["W"])
    steps = 1e-6 * np.eye(W.size).reshape(-1, *shape)
    slopes = [(log_z(W + step) - log_z(W - step)) / 2e-6 for step in steps]
    assert found.log_z == pytest.approx(log_z(W))
    assert found.gradient["W"].ravel() == pytest.approx(slopes, abs=1e-6)
