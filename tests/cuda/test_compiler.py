"""Each emitted form goes through NVIDIA's compiler. That takes numba-cuda, but no GPU."""

import re
from types import SimpleNamespace

import numba
import numpy as np
import pytest

from gramc.backend.kernels import emitted_module
from sites.forms import PACKED, STENCILS
from sites.short_runs import site_updates

pytest.importorskip("numba_cuda")

H100 = (9, 0)
CASES = [
    *((name, "draw") for name in ("free", "odd torus", "two fields", *STENCILS)),
    *((name, "tally") for name in ("free", "labels")),
    *((name, "meanfield") for name in ("plaquettes", "arithmetic", "labels with data")),
    ("odd torus", "langevin"),
]


@pytest.fixture
def without_a_driver(monkeypatch):
    """Leaves arrays on the host, where they have the same types."""
    device = SimpleNamespace(compute_capability=H100)
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: device)
    monkeypatch.setattr("numba.cuda.to_device", lambda array: array)
    monkeypatch.setattr("gramc.mcmc.gibbs.cuda.require_gpu", lambda: None)
    monkeypatch.setattr("gramc.mcmc.gibbs.cuda.lattice._require_room", lambda arrays: None)


@pytest.mark.usefixtures("without_a_driver")
@pytest.mark.parametrize(("name", "ending"), CASES)
def test_it_compiles_with_nothing_that_a_gpu_is_slow_at(name, ending):
    from numba import cuda

    (lattice,) = site_updates(*(PACKED | STENCILS)[name], ending, "cuda").lattices
    types = tuple(map(numba.typeof, next(lattice.launches(range(1), np.ones((1, 1)), 0))))
    ptx, _ = cuda.compile_ptx(emitted_module(lattice.plan.source).sweep, types, cc=H100)
    assert ".target sm_90" in ptx
    assert not re.search(r"(div|rem)\.[su]64", ptx)
    if lattice.plan.packed or not lattice.plan.precise:
        assert not re.search(r"cvt\.f64\.f32|(add|fma|div|setp)\S*\.f64", ptx)
