"""The cache, as other processes meet it."""

import gc
import os
import subprocess
import sys
import time

import numpy as np
import pytest
from numba.core import event

import gramc

RUN = """
import sys, gramc
result = gramc.load("potts").sample({"i": 9, "j": 8}, sweeps=3, seed=5)
print(result["s"].tolist(), bool({"sympy", "lark", "scipy.linalg"} & set(sys.modules)))
"""


def start(cache, hash_seed=0):
    environment = os.environ | {"GRAMC_CACHE": str(cache), "PYTHONHASHSEED": str(hash_seed)}
    return subprocess.Popen(
        [sys.executable, "-c", RUN], env=environment, stdout=subprocess.PIPE, text=True
    )


def finish(process):
    draw, compiled = process.communicate()[0].rsplit(maxsplit=1)
    assert process.returncode == 0
    assert draw == str(gramc.load("potts").sample({"i": 9, "j": 8}, sweeps=3, seed=5)["s"].tolist())
    return compiled == "True"


@pytest.fixture(scope="module")
def warm(tmp_path_factory):
    """Made by eight cold starts at once."""
    cache = tmp_path_factory.mktemp("cache")
    assert any([finish(process) for process in [start(cache, n) for n in range(8)]])  # noqa: C419
    return cache


def files(cache):
    return {path: path.read_bytes() for path in cache.glob("*.pickle")}


def test_a_warm_run_compiles_nothing(warm):
    before = files(warm)
    assert before
    assert not finish(start(warm, hash_seed=7))
    assert files(warm) == before


def test_damaged_entries_are_built_again(warm):
    for number, path in enumerate(files(warm)):
        stored = path.read_bytes()
        path.write_bytes(stored[: len(stored) // 2] if number % 2 else stored[:-50] + bytes(50))
    assert finish(start(warm))
    assert not finish(start(warm))


def test_a_killed_compile_leaves_nothing_wrong(tmp_path):
    victim = start(tmp_path)
    while victim.poll() is None and not list(tmp_path.glob("locks/kernel-*")):
        time.sleep(0.005)
    victim.kill()
    assert not victim.communicate()[0]
    finish(start(tmp_path))


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    (tmp_path / "file").write_text("")
    assert finish(start(tmp_path / "file" / "cache"))


def test_clearing_spares_other_files(tmp_path, monkeypatch):
    monkeypatch.setenv("GRAMC_CACHE", str(tmp_path))
    (tmp_path / "kernel-notes").mkdir()
    gramc.compile("param only_here = 1")
    assert gramc.backend.cache.entries()
    gramc.backend.cache.clear()
    assert not gramc.backend.cache.entries()
    assert (tmp_path / "kernel-notes").is_dir()


def test_new_sizes_weights_and_temperatures_compile_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("GRAMC_CACHE", str(tmp_path))
    model = gramc.compile(
        "param w = 0.5\ninput h[i, j]\nfield s[i, j] in {0..2}\n"
        "energy w * (s[i, j] != s[i+1, j]) + h[i, j] * s[i, j]"
    )
    random = np.random.default_rng(0)
    model.sample({"h": random.normal(size=(5, 6))}, sweeps=2)
    compiles = event.RecordingListener()
    with event.install_listener("numba:compile", compiles):
        model.sample({"h": random.integers(3, size=(301, 200)), "w": 50}, sweeps=2)
        model.sample({"h": random.normal(size=(2, 3))}, temperature=[3, 1], draws=500)
        model.sample({"h": random.integers(3, size=(900, 800))}, sweeps=2)
    assert not compiles.buffer


@pytest.mark.parametrize("enabled", [True, False])
def test_a_failed_build_leaves_the_garbage_collector_as_it_was(enabled):
    (gc.enable if enabled else gc.disable)()
    try:
        with pytest.raises(ZeroDivisionError):
            gramc.backend.cache.remembered("program", "never built", lambda: 1 / 0)
        assert gc.isenabled() == enabled
    finally:
        gc.enable()
