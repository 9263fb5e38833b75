"""Fields on a circle, against Bessel functions and quadrature."""

import numpy as np
import pytest
from scipy import special

import gramc
from benchmarks.real_models import RING, compiled, ring_truth

AIMED = gramc.compile(
    "field a[t] in angle\ninput aim[t]\nparam k = 2\nenergy -k * cos(a[t] - aim[t])"
)
AIMS = np.array([np.pi - 0.01, -3, 0.5, 7])
INSIDE = np.angle(np.exp(1j * AIMS))


def assert_within_errors(measures, truth):
    for name, value in truth.items():
        assert abs(measures[name].value - value) < 5 * measures[name].error < 0.3, name


@pytest.mark.parametrize("k", [2, 1e6])
def test_the_circular_mean_and_sd_of_von_mises(k):
    result = AIMED.mean({"aim": AIMS, "k": k}, seed=0)
    sd = np.sqrt(-2 * np.log(special.ive(1, k) / special.ive(0, k)))
    assert np.abs(np.angle(np.exp(1j * (result["a"] - AIMS)))).max() < 0.05 * sd
    assert result.sd["a"] == pytest.approx(sd, rel=0.03)
    assert not result.notes


def test_every_task_returns_angles_in_range():
    assert AIMED.map({"aim": AIMS})["a"] == pytest.approx(INSIDE, abs=1e-3)
    assert AIMED.score({"aim": AIMS, "a": AIMS})["a"] == pytest.approx(INSIDE)
    assert AIMED.score({"aim": [0], "a": [-np.pi]})["a"] == np.pi
    for task in (AIMED.sample, AIMED.simulate):
        assert np.abs(task({"aim": AIMS}, draws=50, seed=0)["a"]).max() <= np.pi


@pytest.mark.parametrize(
    "energy", ["(a[t] - 1)^2", "cos(a[t] / 2)", "1e-12 * a[t]", "cos(a[t] - a[t+1] * 1.5)"]
)
def test_an_energy_that_is_not_periodic_is_refused(energy):
    with pytest.raises(gramc.SourceError, match="gains 2π"):
        gramc.compile(f"field a[t] in angle\nenergy {energy}").sample({"t": 3})


def test_an_operator_on_an_angle_is_refused():
    model = gramc.compile("field a[t] in angle\nlet b[t] = blur(a, 1)\nenergy cos(b[t])")
    with pytest.raises(gramc.SourceError, match="gains 2π"):
        model.map({"t": 8})


def test_an_alphabet_called_angle_keeps_its_meaning():
    model = gramc.compile("alphabet angle = {N, S}\nfield a[t] in angle\nenergy (a[t] == N)")
    assert model.map({"t": 2})["a"].tolist() == [1, 1]


def test_a_free_chain_is_spread_over_its_rotations():
    model = gramc.compile(
        "field a[t] in angle\nenergy -9 * cos(a[t+1] - a[t])\nmeasure ends = cos(a[0] - a[-1])"
    )
    result = model.mean({"t": 10}, seed=0, tolerance=0.02)
    bond = special.iv(1, 9) / special.iv(0, 9)
    assert_within_errors(result.measures, {"ends": bond**9, "energy": -81 * bond})
    assert result.sd["a"].min() > 2.5
    assert "spread over the whole circle" in result.notes[0]


def test_winding_sectors_are_weighed():
    data = {"t": 100, "beta": 12, "flux": 0.02}
    result = compiled(RING).mean(data, seed=0, tolerance=0.03)
    assert_within_errors(result.measures, ring_truth(100, 12, 0.02))


def test_a_small_torus_by_quadrature():
    beta, grid = 0.7, np.arange(14) * 2 * np.pi / 14
    free = np.meshgrid(*[grid] * 5, indexing="ij")
    a = np.stack([0 * free[0], *free], axis=-1).reshape(-1, 2, 3)
    across, down = a - np.roll(a, -1, 2), a - np.roll(a, -1, 1)
    energy = -beta * (np.cos(across) + np.cos(down)).sum(axis=(1, 2))
    values = {
        "energy": energy,
        "square": np.abs(np.exp(1j * a).mean(axis=(1, 2))) ** 2,
        "helicity": np.cos(across).mean((1, 2)) - beta * np.sin(across).sum((1, 2)) ** 2 / 6,
    }
    result = gramc.load("xy").mean({"i": 2, "j": 3, "beta": beta}, seed=0)
    truth = {name: np.average(each, weights=np.exp(-energy)) for name, each in values.items()}
    assert_within_errors(result.measures, truth)
