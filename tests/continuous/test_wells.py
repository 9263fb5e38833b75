"""Real and mixed models with far wells, against closed forms; and the measures of real models."""

import numpy as np
import pytest
from scipy import integrate, special, stats

import gramc
from benchmarks.real_models import cases
from gramc.solvers import real_chains, real_sampling

CASES = list(cases(40))


def assert_within_errors(found, truth, most=np.inf):
    assert np.all(np.abs(found.value - truth) < 5 * found.error)
    assert np.all(found.error < most)


@pytest.mark.parametrize("number", [2, 5, 8, 15, 18])
def test_hard_models_are_within_their_errors(number):
    assert CASES[number].errors(number, tolerance=0.04) < 5


LABELLED = gramc.compile("""
    param unit = 1
    field z[t] in {0, 1}
    field x[t] in real
    energy ((x[t] / unit - 20 * z[t]))^2 / 2
    observe y[t] ~ Normal(x[t], 10 * unit)
""")


@pytest.mark.parametrize(("unit", "sites"), [(1, 1), (1e-9, 1), (1e9, 40)])
def test_a_label_moves_with_its_value(unit, sites):
    result = LABELLED.mean({"y": np.full(sites, 9 * unit), "unit": unit}, seed=0, tolerance=0.02)
    assert result.probabilities["z"][:, 1] == pytest.approx(special.expit(-20 / 101), abs=0.08)
    assert result.probabilities["z"][:, 1].mean() == pytest.approx(0.451, abs=0.015)


def test_given_sites_stay_while_their_cells_jump():
    given = {"y": np.full(3, 9.0), "z": [1, np.nan, np.nan], "x": [np.nan, 10.1, np.nan]}
    result = LABELLED.mean(given, seed=0)
    assert result["x"][:2] == pytest.approx([20 - 11 / 101, 10.1], abs=0.03)
    assert result.probabilities["z"][:, 1] == pytest.approx([1, special.expit(2), 0.451], abs=0.015)


def test_labels_under_a_grammar_move_with_their_values():
    model = gramc.compile("""
        field z[t] in {0, 1}
        field x[t] in real
        grammar Sparse over {0, 1} { forbid "11" }
        z follows Sparse along t
        energy (x[t] - 20 * z[t])^2 / 2
    """)
    chances = model.mean({"t": 3}, seed=0, tolerance=0.02).probabilities["z"][:, 1]
    assert chances == pytest.approx([0.4, 0.2, 0.4], abs=0.02)


def test_a_forbidden_gap_is_crossed():
    model = gramc.compile("field x[t] in real\nenergy (x[t] - 0.1)^2 / 2\nforbid abs(x[t]) < 3")
    share = stats.norm.sf(2.9) / (stats.norm.sf(2.9) + stats.norm.sf(3.1))
    draws = model.sample({"t": 1}, draws=1000, seed=0)["x"]
    assert (draws > 0).mean() == pytest.approx(share, abs=0.06)


TILTED = gramc.compile("""
    field x[t] in real
    energy 30 * (x[t]^2 - 1)^2 + x[t] / 2
    measure place = mean(x[t])
""")


def tilted_mean():
    grid = np.linspace(-2, 2, 4001)
    return np.average(grid, weights=np.exp(-30 * (grid**2 - 1) ** 2 - grid / 2))


@pytest.fixture
def without_jumps(monkeypatch):
    monkeypatch.setattr(real_chains.Crossings, "make", lambda *arguments: [])


def test_tempering_takes_over_and_says_why(without_jumps):
    result = TILTED.mean({"t": 2}, seed=0, tolerance=0.03)
    assert result.method == "tempering"
    assert "still disagreed" in result.notes[0]
    assert_within_errors(result.measures["place"], tilted_mean(), 0.03)


def test_chains_in_different_wells_do_not_agree(without_jumps, monkeypatch):
    monkeypatch.setattr(real_sampling, "MOST_SWEEPS", 200)
    with pytest.raises(gramc.NotConverged, match="still disagree"):
        TILTED.sample({"t": 2}, method="hamiltonian", seed=0)


def test_tempering_moves_labels_too(without_jumps):
    result = LABELLED.mean({"y": [9]}, method="tempering", seed=0, tolerance=0.03)
    assert result.probabilities["z"][0, 1] == pytest.approx(0.451, abs=0.05)


def test_tempering_keeps_heavy_tails_proper():
    model = gramc.compile(
        "field x[t] in real\nenergy 3 * log(1 + x[t]^2)\nmeasure bulk = mean(exp(-x[t]^2))"
    )
    result = model.mean({"t": 2}, method="tempering", seed=0, tolerance=0.03)
    assert result.diagnostics["hottest"] < 6
    bulk = integrate.quad(lambda x: np.exp(-x * x) / (1 + x * x) ** 3, -9, 9)[0] / (3 * np.pi / 8)
    assert_within_errors(result.measures["bulk"], bulk)


UPTAKE = gramc.compile("""
    field x[t] in real
    input lesion[t]
    observe y[t] ~ Normal(x[t], 1)
    energy (x[t+1] - x[t])^2
    measure uptake = sum(lesion[t] * x[t])
    measure heat = average(energy^2) - average(energy)^2
""")
DATA = {"y": np.array([0, 1, 4, 3, 3, -2.0]), "lesion": np.array([0, 0, 1, 1, 1, 0.0])}


def test_measures_of_a_gaussian():
    differences, lesion = np.diff(np.eye(6), axis=0), DATA["lesion"]
    covariance = np.linalg.inv(np.eye(6) + 2 * differences.T @ differences)
    mean, found = covariance @ DATA["y"], UPTAKE.mean(DATA, seed=0).measures
    assert_within_errors(found["uptake"], lesion @ mean, 0.02)
    assert found["uptake"].sd == pytest.approx(np.sqrt(lesion @ covariance @ lesion), rel=0.03)
    assert_within_errors(found["energy"], UPTAKE.score(DATA | {"x": mean}).energy + 3, 0.05)
    assert_within_errors(found["heat"], 3, 0.2)


def test_the_measured_energy_has_no_jacobian_and_has_the_labels():
    model = gramc.compile(
        "field x[t] in nonnegative\nfield z[t] in {0, 1}\nenergy x[t] / 50 + z[t] + 7"
    )
    found = model.mean({"t": 2}, seed=0, tolerance=0.02).measures["energy"]
    assert_within_errors(found, 2 * (1 + special.expit(-1) + 7), 0.04)


def test_tolerance_sets_the_error():
    found = UPTAKE.mean(DATA, seed=0, tolerance=0.004).measures["uptake"]
    assert 0.001 < found.error / found.sd < 0.004


def test_seconds_end_a_run_with_its_error():
    UPTAKE.mean(DATA, sweeps=4)  # so that compiling takes none of them
    found = UPTAKE.mean(DATA, seed=0, tolerance=1e-9, seconds=2).measures["uptake"]
    assert 1e-5 < found.error < 0.1
