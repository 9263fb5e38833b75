"""Chains whose sites recur are fitted through an excerpt, which must change nothing."""

import numpy as np
import pytest
from scipy.special import logsumexp

import gramc
from gramc.exact.lines.products import RecurringProduct
from gramc.learn.excerpts import Excerpt

HIDDEN = """
    param first = [0.5, 0.5] fit stochastic
    param A = [[0.9, 0.1], [0.2, 0.8]] fit stochastic
    field x[t] in {0, 1}
    energy -log(first[x[0]]) - log(A[x[t], x[t+1]])
"""
MODELS = {
    "letters": HIDDEN
    + """param E = [[0.6, 0.3, 0.1], [0.1, 0.2, 0.7]] fit
    observe y[t] in {0..2} ~ Categorical(E[x[t]])""",
    "counts": HIDDEN + "param mu = [1, 5] fit\nobserve y[t] ~ Poisson(mu[x[t]])",
    "inputs": """
    param stay = [1, 0.2] fit
    param pull = 0.5 fit
    param mu = [1, 5] fit
    input gap[t]
    field x[t] in {0, 1}
    energy stay[gap[t+1]] * (x[t-1] < x[t]) + pull * gap[t-1] * x[t+1] + 0.3 * x[-1]
    observe y[t] ~ Poisson(mu[x[t]])""",
}


@pytest.mark.parametrize("length", [1, 2, 777])
def test_a_recurring_product_is_the_plain_recursion(length):
    rng = np.random.default_rng(length)
    costs = rng.normal(0, 30, (3, 2, 2)) + rng.normal(0, 500, (3, 1, 2))
    costs[0, 1] = costs[0, 0]
    sequence = np.append(0, 1 + (np.arange(length - 1) % 7 == rng.integers(2, size=length - 1)))
    costs = costs[: sequence.max() + 1]

    def log_z(costs):
        reached = -costs[0, 0]
        for number in sequence[1:]:
            reached = logsumexp(reached[:, None] - costs[number], axis=0)
        return logsumexp(reached)

    found, steps = RecurringProduct(sequence, 2).sums(costs)
    assert found == pytest.approx(log_z(costs), rel=1e-12)
    change = rng.normal(size=costs.shape)
    change[0, 1] = change[0, 0]
    slope = (log_z(costs - 1e-4 * change) - log_z(costs + 1e-4 * change)) / 2e-4
    assert np.vdot(steps, change) == pytest.approx(slope, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "lengths"), [("letters", [5000]), ("counts", [90, 7] * 200), ("inputs", [30_000])]
)
def test_an_excerpt_gives_the_fit_of_the_whole_chain(name, lengths, monkeypatch):
    model, rng = gramc.compile(MODELS[name]), np.random.default_rng(0)
    given = {"gap": rng.integers(2, size=lengths[0])} if name == "inputs" else {}
    drawn = model.simulate({"t": sum(lengths)} | given, seed=0)
    y, x = (
        np.where(rng.random(sum(lengths)) < p, drawn[n], np.nan)
        for n, p in (("y", 0.95), ("x", 0.1))
    )
    parts = (np.split(each, np.cumsum(lengths)[:-1]) for each in (y, x))
    sets = [
        given | {"y": y} | ({"x": x} if name == "letters" else {})
        for y, x in zip(*parts, strict=True)
    ]
    served, expectations = [], Excerpt.expectations
    monkeypatch.setattr(
        Excerpt, "expectations", lambda *a: served.append(found := expectations(*a)) or found
    )
    quick = model.fit(sets)
    assert len(served) > quick.diagnostics["steps"]
    assert all(served)
    monkeypatch.setattr("gramc.learn.excerpts.FEWEST_SITES", 2**40)
    plain = model.fit(sets)
    assert quick.log_likelihood == pytest.approx(plain.log_likelihood, abs=1e-4)
    for param, error in plain.standard_errors.items():
        assert quick.params[param] == pytest.approx(np.array(plain.params[param]), abs=1e-3)
        assert quick.standard_errors[param] == pytest.approx(np.array(error), rel=0.01)
