"""The kernel of dense chains, against the general recursion, which enumeration checks."""

import numpy as np
import pytest

import gramc
from gramc.exact.lines import dense_chain

MODEL = """
param W = zeros(3, 3)
param V = zeros(3, 3)
param b = zeros(3)
input s[t, k]
field x[t] in {0, 1, 2}
energy W[x[t], x[t+1]] + V[x[t+1], x[t]]^2 + b[x[t]] + s[t, x[t]]
"""


@pytest.mark.parametrize(("scale", "temperature"), [(1, 1), (900, 0.7)])
def test_it_agrees_with_the_general_recursion(scale, temperature, monkeypatch):
    rng, model, served = np.random.default_rng(0), gramc.compile(MODEL), []
    data = {name: 3 * rng.normal(size=(3, 3)) for name in "WV"} | {"b": rng.normal(size=3)}
    data["s"] = scale * rng.normal(size=(1500, 3))
    data["s"][::7, 1], data["x"] = np.inf, np.where(np.arange(1500) % 5, np.nan, 2)
    kernel = dense_chain._kernel
    monkeypatch.setattr(dense_chain, "_kernel", lambda n: served.append(n) or kernel(n))
    dense = model.evidence(data, gradient=[*"WVbs"], temperature=temperature)
    monkeypatch.setattr(dense_chain, "MOST_STATES", 0)
    general = model.evidence(data, gradient=[*"WVbs"], temperature=temperature)
    assert served == [3, 3]
    assert dense.log_z == pytest.approx(general.log_z, rel=1e-12)
    assert dense.log_likelihood == pytest.approx(general.log_likelihood, rel=1e-9)
    for name, slope in general.likelihood_gradient.items():
        assert dense.likelihood_gradient[name] == pytest.approx(slope, abs=1e-7)
