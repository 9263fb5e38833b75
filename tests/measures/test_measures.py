"""`measure` and `average`, beside enumeration and closed forms."""

import numpy as np
import pytest
from scipy.signal import lfilter

import gramc
from gramc.mcmc import estimates
from oracle import Oracle

LINE = """
axis t = 7
field s[t] in {-1, 1}
input g[t] = 0.2
energy -0.5 * s[t] * s[t+1] - g[t] * s[t]
"""
MEASURES = """
let m = mean(s[t])
measure square = m^2
measure binder = 1 - average(m^4) / (3 * average(square)^2)
measure heat = average(energy^2) - average(energy)^2
measure bond[t] = s[t] * s[t+1]
measure connected[t] = average(s[0] * s[t]) - average(s[0]) * average(s[t])
measure frozen = mean(average(s[t])^2)
"""


def exact_measures():
    oracle = Oracle(LINE)
    s, p, energy = oracle.states["s"], oracle.probabilities, oracle.energies
    m = s.mean(axis=1)
    return {
        "energy": p @ energy,
        "square": p @ m**2,
        "binder": 1 - p @ m**4 / (3 * (p @ m**2) ** 2),
        "heat": p @ energy**2 - (p @ energy) ** 2,
        "bond": np.append(p @ (s[:, :-1] * s[:, 1:]), np.nan),
        "connected": p @ (s[:, :1] * s) - (p @ s[:, 0]) * (p @ s),
        "frozen": np.mean((p @ s) ** 2),
    }


@pytest.mark.parametrize("method", ["exact", "gibbs"])
def test_errors_are_as_large_as_they_claim(method):
    model, expected = gramc.compile(LINE + MEASURES), exact_measures()
    results = [model.mean(seed=n, method=method, tolerance=0.03).measures for n in range(40)]
    for name, truth in expected.items():
        values, errors = (
            np.array([getattr(r[name], k) for r in results]) for k in ("value", "error")
        )
        assert np.array_equal(np.isnan(values[0]), np.isnan(truth))
        scores = ((values - truth) / np.maximum(errors, 1e-9))[..., ~np.isnan(truth)]
        assert np.abs(scores).max() < 5, name
        assert not errors.any() or 0.6 < np.sqrt(np.mean(scores**2)) < 1.4, name


def test_a_plain_measure_has_its_spread_and_trace():
    found = gramc.compile(LINE + MEASURES).mean(seed=0).measures
    oracle = Oracle(LINE)
    squares = oracle.states["s"].mean(axis=1) ** 2
    variance = oracle.probabilities @ squares**2 - (oracle.probabilities @ squares) ** 2
    assert found["square"].sd == pytest.approx(np.sqrt(variance), rel=0.03)
    assert found["square"].error < 0.012 * found["square"].sd
    assert found["square"].trace.mean() == pytest.approx(found["square"].value)
    assert found["bond"].trace.shape == (*found["square"].trace.shape, 7)
    assert found["binder"].trace is None


def test_under_other_tasks_a_plain_measure_is_that_of_the_fields():
    model = gramc.compile(LINE + MEASURES + "measure doubled = 2 * energy")
    drawn, lowest = model.sample(draws=5, seed=0), model.map()
    assert drawn.measures["square"].value == pytest.approx(drawn["s"].mean(axis=1) ** 2)
    assert drawn.measures["doubled"].value == pytest.approx(2 * drawn.energy)
    assert lowest.measures["square"].value == 1
    assert "binder" not in lowest.measures
    assert "square" not in lowest


@pytest.mark.parametrize("memory", [0, 0.9, 0.99])
def test_the_error_of_an_autoregression(memory):
    noise = np.random.default_rng(0).normal(size=(21_000, 4, 50))
    series = lfilter([1], [1, -memory], noise, axis=0)[1000:]
    found = estimates.standard_error(series).mean()
    assert found == pytest.approx(1 / (1 - memory) / np.sqrt(80_000), rel=0.08)


def test_a_long_series_is_merged_in_bounded_memory(monkeypatch):
    monkeypatch.setattr(estimates, "MOST_KEPT", 400)
    looks = 1e9 + np.random.default_rng(0).normal(size=(4096, 4))
    series = estimates.ObservedSeries(looks[0, 0])
    for some in np.array_split(looks, 100):
        series.add(some)
    found = series.measurement()
    assert found.trace.size <= 400
    assert found.value == pytest.approx(looks.mean(), abs=found.error / 2)
    assert (found.sd, found.error) == pytest.approx((1, 1 / 128), rel=0.2)


def test_the_new_words_are_not_reserved():
    text = "param measure = 2\nparam average = 3\nfield x[t] in {0, 1}\nenergy measure * x[t]"
    model = gramc.compile(f"{text}\nmeasure size = average * sum(x[t]) + measure")
    assert model.score({"x": [1, 1, 0]}).measures["size"].value == 8


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("energy average(s[t])", "only stand in a `measure`"),
        ("measure a = average(s[0] - average(s[0]))", "holds another"),
        ("measure a = s[0] - average(s[0])", "outside an `average`"),
        ("measure a = s[t]", "no axis of `a`"),
        ("measure a = s[0]\nenergy a", "is a measure"),
        ("measure a = b\nmeasure b = a", "in terms of itself"),
    ],
)
def test_mistakes(line, message):
    with pytest.raises(gramc.SourceError, match=message):
        gramc.compile(LINE + line)
