"""The Ising model beside Onsager's solution and the exact energies of small tori."""

import numpy as np
import pytest

import gramc


def bond_energy(beta, side, **options):
    result = gramc.load("ising").sample({"beta": beta, "i": side, "j": side}, seed=1, **options)
    energies = result.energy / beta / side**2
    return result, energies.mean(), energies.std(ddof=1) / np.sqrt(len(energies))


@pytest.mark.parametrize(
    ("beta", "side", "draws", "sweeps", "expected"),
    [
        (0.3, 256, 32, 100, -0.7044991),
        (0.4, 255, 32, 600, -1.1060792),
        (0.5, 256, 32, 400, -1.7455646),
        (0.44, 4, 200_000, 100, -1.562847),
        (0.44, 16, 10_000, 400, -1.4477435),
    ],
)
def test_energies(beta, side, draws, sweeps, expected):
    _, mean, error = bond_energy(beta, side, draws=draws, sweeps=sweeps)
    assert error < 0.003
    assert mean == pytest.approx(expected, abs=4 * error)


def test_the_energy_of_a_large_torus_at_the_critical_point():
    options = {"sweeps": 30_000, "seed": 1, "draws": 4}
    result = gramc.load("ising").sample({"beta": 0.44}, **options)
    assert result.energy.mean() / 0.44 / 512**2 == pytest.approx(-1.4038905, abs=0.012)


def test_an_ordered_phase_converges_and_takes_both_signs():
    result, mean, error = bond_energy(0.5, 128, draws=40)
    magnetisations = result["s"].mean(axis=(1, 2))
    assert result.diagnostics["r_hat"] < 1.05
    assert mean == pytest.approx(-1.7455646, abs=4 * error)
    assert np.abs(magnetisations).mean() == pytest.approx(0.9113194, abs=0.005)
    assert 8 < (magnetisations > 0).sum() < 32


def test_probabilities_have_the_symmetry_of_the_model():
    found = gramc.load("ising").mean({"beta": 0.6, "i": 32, "j": 32}, seed=1).probabilities["s"]
    assert found == pytest.approx(0.5)


def test_mean_field_finds_the_root_of_curie_and_weiss():
    found = gramc.load("ising").mean({"i": 6, "j": 7}, method="meanfield", seed=1)
    m = found.probabilities["s"] @ [-1, 1]
    assert found.approximate
    assert np.abs(m).min() > 0.5
    assert m == pytest.approx(np.tanh(4 * 0.4 * m), abs=1e-4)
