"""The enumeration tests in full, on a real GPU; and what is said where there is none."""

import importlib.util
import sys
from types import SimpleNamespace

import numba
import numpy as np
import pytest

import gramc
from gramc.mcmc.gibbs.cuda import SIMULATED, require_gpu
from oracle import Oracle, assert_draws_match, draws_needed, random_model
from sites.forms import FORMS, PACKED
from sites.short_runs import call

GIBBS = {"method": "gibbs", "seed": 1, "device": "cuda"}
pytestmark = pytest.mark.skipif(SIMULATED, reason="far too long for the simulator")


@pytest.fixture
def gpu():
    try:
        require_gpu()
    except gramc.DataError as missing:
        pytest.skip(str(missing))


@pytest.mark.parametrize("name", FORMS)
def test_draws(gpu, name):
    result = call("sample", *FORMS[name], draws=40_000, sweeps=40, **GIBBS)
    assert_draws_match(Oracle(*FORMS[name]), result)


@pytest.mark.parametrize("seed", range(12))
def test_random_models(gpu, seed):
    model = random_model(np.random.default_rng(seed))
    oracle = Oracle(*model)
    assert_draws_match(
        oracle, call("sample", *model, draws=draws_needed(oracle), sweeps=40, **GIBBS)
    )
    for name, found in call("mean", *model, **GIBBS).probabilities.items():
        assert found == pytest.approx(oracle.marginals(name), abs=0.015)


@pytest.mark.parametrize("name", ["free", "odd torus", "two fields", "hard"])
def test_the_diffusion_is_exact(gpu, name):
    options = GIBBS | {"method": "langevin", "draws": 20_000, "sweeps": 200}
    assert_draws_match(Oracle(*PACKED[name]), call("sample", *PACKED[name], **options))


@pytest.mark.parametrize("name", FORMS)
def test_mean_field_is_the_cpus(gpu, name):
    options = {"method": "meanfield", "sweeps": 5, "seed": 1}
    found = call("mean", *FORMS[name], device="cuda", **options).probabilities
    for field, expected in call("mean", *FORMS[name], **options).probabilities.items():
        assert found[field] == pytest.approx(expected, abs=1e-4)


def test_many_blocks_give_onsagers_energy_and_one_result(gpu):
    """A race between blocks would show as two results from one seed."""
    model, data = gramc.load("ising"), {"i": 4097, "j": 4096, "beta": 0.35}
    first, second = (model.sample(data, sweeps=300, **GIBBS) for _ in range(2))
    assert first.energy[0] / (0.35 * 4097 * 4096) == pytest.approx(-0.87981, abs=0.002)
    assert np.array_equal(first["s"], second["s"])


def test_a_missing_package_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "numba_cuda", None)
    with pytest.raises(gramc.DataError, match=r"numba-cuda, which is not installed.*pip install"):
        call("sample", *FORMS["free"], sweeps=1, **GIBBS)


def test_a_missing_gpu_is_named(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: True)
    monkeypatch.setattr(numba, "cuda", SimpleNamespace(is_available=lambda: False), raising=False)
    with pytest.raises(gramc.DataError, match="needs an NVIDIA GPU"):
        require_gpu()
