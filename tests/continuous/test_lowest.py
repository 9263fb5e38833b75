"""`map` of real fields, against linear algebra and scipy's own solvers."""

import itertools

import numpy as np
import pytest
from scipy import optimize, special, stats
from scipy.sparse.linalg import aslinearoperator

import gramc

LINE = "param w = 2\nfield x[t] in real\nobserve y[t] ~ Normal(x[t], 1)\n"
SMOOTH = LINE + "energy rough = w * (x[t+1] - x[t])^2\n"
Y = np.cumsum(np.random.default_rng(0).normal(size=40))
DIFFERENCES = np.diff(np.eye(40), axis=0)


def smoothed(y, weights):
    differences = np.diff(np.eye(len(y)), axis=0)
    return np.linalg.solve(np.eye(len(y)) + 2 * (differences.T * weights) @ differences, y)


@pytest.mark.parametrize(
    ("w", "level", "scale"), [(2, 0, 1), (0, 0, 1), (1e6, 0, 1), (2, 1e9, 1e6)]
)
def test_a_smooth_line(w, level, scale):
    found = gramc.compile(SMOOTH).map({"y": level + scale * Y, "w": w})["x"]
    assert (found - level) / scale == pytest.approx(smoothed(Y, w), abs=1e-5)


def test_given_sites_stay_and_missing_data_are_bridged():
    given = np.full(9, np.nan)
    given[[0, -1]] = 0.1, 8.1
    found = gramc.compile(SMOOTH).map({"y": np.full(9, np.nan), "x": given})["x"]
    assert found[0] == 0.1
    assert found == pytest.approx(np.arange(9) + 0.1, abs=1e-6)


def test_a_gaussian_field_on_a_torus_in_three_dimensions():
    model = gramc.compile("""
        axis i periodic, j periodic, k periodic
        field x[i, j, k] in real
        observe y[i, j, k] ~ Normal(x[i, j, k], 1)
        energy (x[i+1, j, k] - x[i, j, k])^2 + (x[i, j+1, k] - x[i, j, k])^2
             + (x[i, j, k+1] - x[i, j, k])^2
    """)
    y = np.random.default_rng(0).normal(size=(5, 2, 6))
    waves = np.ix_(*(4 - 4 * np.cos(2 * np.pi * np.arange(n) / n) for n in y.shape))
    wanted = np.fft.ifftn(np.fft.fftn(y) / (1 + sum(waves))).real
    assert model.map({"y": y})["x"] == pytest.approx(wanted, abs=1e-6)


def test_corners_are_reached():
    dual = optimize.lsq_linear(DIFFERENCES.T, Y, (-2, 2), method="bvls").x
    found = gramc.compile(LINE + "energy w * abs(x[t+1] - x[t])").map({"y": Y})["x"]
    assert found == pytest.approx(Y - DIFFERENCES.T @ dual, abs=1e-3)


def test_hard_rules_on_real_values_hold():
    found = gramc.compile(LINE + "forbid x[t+1] < x[t]").map({"y": Y})["x"]
    assert (np.diff(found) >= 0).all()
    assert found == pytest.approx(optimize.isotonic_regression(Y).x, abs=1e-3)


def test_nonnegative_least_squares_through_a_linear_operator():
    random = np.random.default_rng(0)
    matrix, y = random.normal(size=(60, 30)), random.normal(size=60)
    model = gramc.compile("""
        input A
        field x[t] in nonnegative
        let m[k] = linear(A, x)
        observe y[k] ~ Normal(m[k], 1)
    """)
    data, wanted = {"A": aslinearoperator(matrix), "y": y}, optimize.nnls(matrix, y)[0]
    assert model.map(data)["x"] == pytest.approx(wanted, abs=1e-5)
    start = {"x": 1.0 * (wanted == 0)}
    assert model.map(data, start=start)["x"] == pytest.approx(wanted, abs=1e-5)


def test_edge_sites_reach_the_lowest_legal_energy():
    model = gramc.compile(
        LINE
        + """
        grammar Thin over {0, 1} { forbid "11" }
        field e[t] in {0, 1}
        e follows Thin along t
        energy w * (x[t+1] - x[t])^2 * (1 - e[t]) + e[t]
        """
    )
    y = np.array([0.1, -0.2, 0, 5.2, 4.9, 5, 12, 5.1, 4.8])

    def energy(edges):
        weights = 2 * (1 - np.array(edges))
        x = smoothed(y, weights)
        return np.sum((x - y) ** 2) / 2 + weights @ np.diff(x) ** 2 + sum(edges)

    legal = (e for e in itertools.product((0, 1), repeat=8) if (1, 1) not in itertools.pairwise(e))
    result = model.map({"y": y})
    assert result.energy - 4.5 * np.log(2 * np.pi) == pytest.approx(min(map(energy, legal)))
    assert model.score({"y": y, "x": result["x"], "e": result["e"]}).energy == result.energy


def test_edges_of_the_field_itself_follow_it_and_define_no_distribution():
    model = gramc.compile(
        LINE
        + """
        let e[t] = zero_crossing(x, along=t, threshold=0.1)
        energy w * (x[t+1] - x[t])^2 * (1 - e[t])
        """
    )
    y = np.repeat([0.0, 8], 15) + np.random.default_rng(0).normal(0, 0.2, 30)
    result = model.map({"y": y})
    assert np.flatnonzero(result["e"]).tolist() == [14]
    assert result["x"] == pytest.approx(smoothed(y, 2 * (np.arange(29) != 14)), abs=1e-5)
    with pytest.raises(gramc.SourceError, match="defines no distribution"):
        model.sample({"y": y})


def test_sweeps_are_recorded():
    result = gramc.compile(SMOOTH).map({"y": Y}, sweeps=500, record=["rough"])
    assert len(result.trace["rough"]) == result.diagnostics["sweeps"]
    assert result.trace["rough"][-1] * len(Y) == pytest.approx(result.terms["rough"])


def test_choose_finds_the_weight_that_made_the_data():
    random = np.random.default_rng(0)
    y = np.cumsum(random.normal(0, 0.5, 1500)) + random.normal(size=1500)
    result = gramc.compile(SMOOTH).map({"y": y}, choose={"w": [0.05, 2, 80]}, seed=0)
    assert result.params["w"] == 2
    assert result["x"] == pytest.approx(smoothed(y, 2), abs=1e-3)


def test_choose_serves_discrete_fields():
    model = gramc.compile("""
        param w = 1
        field c[t] in {0, 1}
        observe y[t] ~ Normal(c[t], 0.7)
        energy w * (c[t] != c[t+1])
    """)
    random = np.random.default_rng(0)
    y = np.cumsum(random.random(3000) < 0.05) % 2 + random.normal(0, 0.7, 3000)
    for task in ("map", "mean"):
        assert model.run(task, {"y": y}, choose={"w": [0.2, 3, 40]}, seed=0).params["w"] == 3


def test_fit_beside_a_given_real_field():
    model = gramc.compile("param s = 1 fit\nfield x[t] in real\nobserve y[t] ~ Normal(x[t], s)")
    assert model.fit([{"x": 0, "y": Y}]).params["s"] == pytest.approx(np.mean(Y**2) ** 0.5, 1e-3)


@pytest.mark.parametrize(
    ("line", "error", "message"),
    [
        ("energy -x[t]^2", gramc.DataError, "no lowest value"),
        ("energy 100 * (x[t] > -1)", gramc.NotConverged, "a jump"),
        ("energy w * (x[t] != x[t+1])", gramc.SourceError, "for equality"),
        ("param p = [1, 2]\nenergy p[x[t]]", gramc.SourceError, "cannot be an index"),
        ("grammar G over {0} { S -> 0* }\nx follows G along t", gramc.SourceError, "is real"),
    ],
)
def test_what_cannot_be_solved_is_refused(line, error, message):
    with pytest.raises(error, match=message):
        gramc.compile(LINE + line).map({"y": [1, 2, -5]})


def test_special_functions_through_an_operator():
    model = gramc.compile("""
        field f[t] in real
        let bounded[t] = tanh(f[t])
        let seen[t] = convolve(bounded, [1, 1, 1])
        observe y[t] ~ Gamma(2 + erf(seen[t]), 1.5)
        energy f[t]^2
    """)
    y = np.random.default_rng(0).gamma(2, 1.5, 9)

    def energy(f):
        shapes = 2 + special.erf(np.convolve(np.tanh(f), [1, 1, 1], "same"))
        return f @ f - stats.gamma.logpdf(y, shapes, scale=1.5).sum()

    found, expected = model.map({"y": y}), optimize.minimize(energy, 0 * y, tol=1e-9)
    assert found.energy == pytest.approx(expected.fun, abs=1e-9)
    np.testing.assert_allclose(found["f"], expected.x, atol=1e-5)


def test_a_descent_that_stops_early_reports_the_steps_that_ran():
    model = gramc.compile(SMOOTH)
    ample, short = (model.map({"y": Y}, sweeps=n, record=["rough"]) for n in (20_000, 3))
    steps = ample.diagnostics["sweeps"]
    assert 3 < steps <= ample.diagnostics["gradients"] < 200
    assert len(ample.trace["rough"]) == steps
    assert np.array_equal(model.map({"y": Y}, sweeps=steps)["x"], ample["x"])
    assert short.diagnostics["sweeps"] == len(short.trace["rough"]) == 3
    assert ample.notes == short.notes == []


def test_edges_that_never_rest_are_noted():
    model = gramc.compile(
        LINE + "let edge[t] = zero_crossing(x, t, sigma=0)\nenergy w * edge[t] * (x[t] - 50)^2"
    )
    assert "`edge` did not come to rest" in model.map({"y": Y}).notes[0]
    assert not model.map({"y": Y, "w": 0}).notes
    assert not model.map({"y": Y}, sweeps=8).notes
