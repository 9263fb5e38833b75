"""Models whose chains can agree and be wrong: default runs beside known answers."""

import itertools
import time

import numpy as np
import pytest
from scipy import special

import gramc
from benchmarks import calibration
from gramc.mcmc import escalation, phases
from gramc.mcmc.symmetry import symmetry_of
from gramc.solving import Options

TORUS = "axis i = {0} periodic, j = {0} periodic\n"
SPINS = "field s[i, j] in {-1, 1}\nenergy -0.8 * (s[i, j] * s[i, j+1] + s[i, j] * s[i+1, j])\n"
SQUARES = "field x[i, j] in {0, 1}\nforbid x[i, j] and x[i+1, j] or x[i, j] and x[i, j+1]\n"
ORDER = (1 - np.sinh(1.6) ** -4) ** 0.125  # Onsager and Yang's, at 0.8
WEAK_FIELD = TORUS.format(24) + SPINS + "energy -5e-4 * s[i, j]\nmeasure m = mean(s[i, j])"


@pytest.mark.parametrize("seed", range(6))
def test_claimed_errors_hold_on_hard_models(seed):
    assert calibration.case(seed).errors(seed, tolerance=0.03) < 5


def test_chains_that_share_their_jumps_stay_independent():
    """Three labels have a cycle, which is not its own inverse."""
    model = calibration.case(165)
    assert np.mean([model.errors(seed) for seed in range(3)]) < 2


def test_a_weak_field_weighs_the_two_phases():
    model, expected = gramc.compile(WEAK_FIELD), ORDER * np.tanh(5e-4 * 24**2 * ORDER)
    result = model.mean(seed=0, tolerance=0.02)
    assert result.measures["m"].value == pytest.approx(expected, abs=4 * result.measures["m"].error)
    assert result.measures["m"].error < 0.02 * result.measures["m"].sd
    assert "disagree" in result.diagnostics["escalation"]
    draws = model.sample(draws=1500, seed=0)["s"]
    assert draws.mean() == pytest.approx(expected, abs=0.1)


@pytest.mark.slow
def test_faint_data_leave_both_labels_likely():
    counts = np.random.default_rng(3).poisson(10.49, (6, 30))
    mu = np.array([10, 11])
    costs, even = mu - counts[..., None] * np.log(mu), np.full(counts.shape, 1.5)
    assert calibration.Cylinder("faint", costs, even, even).errors(0, tolerance=0.02) < 5


def test_a_crystal_of_hard_squares_lies_on_both_sublattices():
    result = gramc.compile(TORUS.format(24) + SQUARES + "energy -1.7 * x[i, j]").mean(seed=0)
    assert result.probabilities["x"][..., 1] == pytest.approx(0.416, abs=0.01)


def test_a_measure_is_averaged_over_the_symmetries():
    text = TORUS.format(24) + SPINS + "measure m = mean(s[i, j])\nmeasure size = abs(mean(s[i, j]))"
    found = gramc.compile(text).mean(seed=0, method="gibbs", tolerance=0.02).measures
    assert abs(found["m"].value) < 4 * found["m"].error < 0.1
    assert found["size"].value == pytest.approx(ORDER, abs=4 * found["size"].error)


def test_the_mean_energy_at_the_critical_point():
    found = gramc.load("ising").mean({"i": 16, "j": 16, "beta": 0.44}, seed=0).measures["energy"]
    assert found.value == pytest.approx(-1.4477435 * 0.44 * 256, abs=4 * found.error)
    assert found.error < 0.05 * found.sd


def test_the_log_z_of_an_ordered_phase_counts_its_copies():
    """Onsager's free energy is that of one of the two."""
    angles = np.cos((np.arange(64) + 0.5) * np.pi / 32)
    terms = np.cosh(1.6) ** 2 - np.sinh(1.6) * np.add.outer(angles, angles)
    expected = 24**2 * (np.log(2) + np.log(terms).mean() / 2) + np.log(2)
    graph = gramc.compile(TORUS.format(24) + SPINS).graph()
    anchor = {"s": np.zeros((1, 24, 24), np.uint8)}
    found = phases.PhaseIntegral(graph, Options(0, 1), symmetry_of(graph), anchor)
    assert found.log_z == pytest.approx(expected, abs=4 * found.error)
    assert found.error < 0.15


def test_phases_that_no_move_joins_are_mixed_by_their_weights(monkeypatch):
    planned = escalation.stages
    monkeypatch.setattr(
        "gramc.mcmc.tasks.stages",
        lambda *given: (each for each in planned(*given) if each.kind in ("local", "phases")),
    )
    result = gramc.compile(WEAK_FIELD).mean(seed=0, tolerance=0.02)
    odds = np.array([1, -1]) * 5e-4 * 24**2 * ORDER
    assert sorted(result.diagnostics["phases"]) == pytest.approx(
        sorted(special.softmax(odds)), abs=4 * result.diagnostics["phases_error"]
    )
    found = result.measures["m"]
    assert found.value == pytest.approx(ORDER * np.tanh(odds[0]), abs=4 * found.error)


def test_the_slow_heights_of_dominoes_are_waited_for():
    """Kasteleyn's matrix gives the variance of the signed count across half of the middle."""
    n, matrix = 24, np.zeros((24**2, 24**2), complex)
    for i, j in itertools.product(range(n), range(n - 1)):
        matrix[i * n + j, i * n + j + 1], matrix[j * n + i, j * n + n + i] = 1, 1j
    inverse, signs = np.linalg.inv(matrix + matrix.T), (-1) ** np.arange(n // 2)
    lefts = np.arange(n // 2) * n + n // 2 - 1
    black, white = lefts + (signs < 0), lefts + (signs > 0)
    kernel = inverse[np.ix_(white, black)]
    expected = (signs @ (np.diag(kernel.diagonal()) - kernel * kernel.T) @ signs).real
    result = gramc.load("dominoes").sample({"i": n, "j": n}, draws=1000, seed=0)
    counts = (result["x"][:, : n // 2, n // 2 - 1] == 0) @ signs
    assert counts.var() == pytest.approx(
        expected, abs=4 * ((counts - counts.mean()) ** 2).std() / 31
    )
    assert result.diagnostics["sweeps"] > 96


def test_seconds_end_a_run_with_its_error():
    model, data = gramc.load("ising"), {"i": 32, "j": 32, "beta": 0.2}
    model.mean(data, seed=0, tolerance=0.1)
    began = time.monotonic()
    found = model.mean(data, seed=0, tolerance=1e-6, seconds=1.5).measures["energy"]
    assert time.monotonic() - began < 30
    assert found.error > 1e-6 * found.sd
    with pytest.raises(gramc.NotConverged, match="give `seconds`"):
        model.mean(data, seed=0, tolerance=1e-6)


def test_a_run_with_no_time_claims_nothing():
    with pytest.raises(gramc.NotConverged, match="more `seconds`"):
        gramc.compile(WEAK_FIELD).mean(seed=0, seconds=1e-9)
