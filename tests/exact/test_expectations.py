"""log Z, the mean energy and the marginals of factors, along lines and by elimination."""

import numpy as np
import pytest
from scipy.special import logsumexp

import gramc
from gramc.exact import elimination, forward_backward, lines
from gramc.exact.elimination.expectations import expectations as by_elimination
from gramc.exact.lines import passes
from gramc.exact.lines.expectations import expectations as along_lines
from gramc.graph.expectations import Needed
from gramc.solving import Options
from oracle import Oracle, random_model

HMM = """
param W = [[0.1, 2, 1], [3, 0.2, 1], [1, 2.5, 0.3]]
param spread = 1
grammar G over {0..2} {
  S -> 0 A @ 0.3 | 1 B @ 2
  A -> 0 A @ 0.5 | 1 B | 2 @ 0.1
  B -> 2 A | 1 B @ 0.9 | 0 @ 3
}
field x[b, t] in {0..2}
x follows G along t
energy W[x[b, t], x[b, t+1]] + 0.3 * (x[b, t] == x[b, t+2])
observe y[b, t] ~ Normal(x[b, t], spread)
"""


def assert_engines_agree(graph, options):
    for by_point in ([f for f in graph.factors if f.varies], graph.factors):
        needed = Needed(graph.factors, by_point)
        first, second = along_lines(graph, needed, options), by_elimination(graph, needed, options)
        assert first.log_z == pytest.approx(second.log_z, rel=1e-11, abs=1e-9)
        for factor, expected in second.marginals.items():
            found = first.marginals[factor]
            pooled = tuple(n for n, size in enumerate(expected.shape) if size == 1)
            np.testing.assert_allclose(found.mean(pooled, keepdims=True), expected, atol=1e-8)
    assert along_lines(graph, Needed(), options).log_z == pytest.approx(second.log_z, rel=1e-11)


@pytest.mark.parametrize("seed", range(20))
def test_random_lines(seed):
    rng = np.random.default_rng(seed)
    text, data = random_model(rng, axes=1, hard=seed % 2, grammars=seed % 4 > 1)
    oracle, graph = Oracle(text, data), gramc.compile(text).graph(data)
    options = Options(0, 1, temperature=(1 + seed % 3,))
    legal = oracle.energies[np.isfinite(oracle.energies)]
    log_z = logsumexp(-legal / options.temperature[0])
    assert by_elimination(graph, Needed(), options).log_z == pytest.approx(log_z, abs=1e-10)
    if lines.why_not_exact(graph) is None:
        assert_engines_agree(graph, options)
        energy = forward_backward.mean(graph, options).measures["energy"].value
        assert energy == pytest.approx(np.exp(-legal / options.temperature[0] - log_z) @ legal)


@pytest.mark.parametrize(("shape", "spread"), [((1, 3000), 1), ((3, 900), 0.02), ((40, 30), 1)])
@pytest.mark.parametrize("guessing", [True, False])
def test_lines_in_segments(shape, spread, guessing, monkeypatch):
    monkeypatch.setattr(passes, "SEGMENT", 100 if guessing else 10**9)
    monkeypatch.setattr(passes, "MESSAGE_BYTES", 2**26 if guessing else 1)
    y = np.random.default_rng(0).uniform(0, 2, shape)
    graph, options = gramc.compile(HMM).graph({"y": y, "spread": spread}), Options(0, 2)
    assert_engines_agree(graph, options)
    energies = (
        each.mean(graph, options).measures["energy"] for each in (forward_backward, elimination)
    )
    assert next(energies).value == pytest.approx(next(energies).value, rel=1e-9)
