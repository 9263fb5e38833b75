"""Vector functions beside numpy's, and the instructions that kernels come to."""

import platform
import re

import numpy as np
import pytest
from scipy import stats

import gramc
from gramc.backend.kernels import Kernel
from gramc.backend.random import new_stream, normal, random_words, start_stream, uniform
from gramc.backend.simd import functions as f
from gramc.backend.simd.memory import for_lookups, load, lookup, store
from gramc.mcmc.gibbs.move import SiteUpdates
from gramc.solving import Options

EDGES = [0, -0.0, 1, -1, 2, -2, 3, 0.5, np.inf, -np.inf, np.nan, 1e-20, 80, -80, 1e4, -1e4]


@Kernel
def apply_each(x, y, out):
    for at in range(0, len(x), 16):
        a, b = load(x, at), load(y, at)
        for row, value in enumerate((f.exp(a), f.log(a), f.sin(a), f.cos(a), f.power(a, b))):
            store(out[row], at, value)


@pytest.mark.parametrize(("real", "tolerance"), [(np.float32, 2e-5), (np.float64, 1e-12)])
def test_functions(real, tolerance):
    x = np.concatenate([EDGES, np.linspace(-30, 30, 1600)]).astype(real)
    y = np.resize([2, 0.5, 0, -1, 3], len(x)).astype(real)
    found = np.zeros((5, len(x)), real)
    apply_each(x, y, found)
    with np.errstate(all="ignore"):
        expected = np.array([np.exp(x), np.log(x), np.sin(x), np.cos(x), x**y])
    slack = tolerance * np.where(np.abs(x) == 1e4, 100, 1)
    assert np.isclose(found, expected, rtol=slack, atol=slack, equal_nan=True).all()


@pytest.mark.parametrize("real", [np.float32, np.float64])
def test_sines_of_huge_angles_stay_within_one(real):
    x = np.geomspace(1e5, 1e38, 160).astype(real)
    apply_each(x, x, found := np.zeros((5, len(x)), real))
    assert np.abs(found[2:4]).max() <= 1 + 1e-6


@Kernel
def look_up(table, indices, out):
    at = load(indices, 0)
    store(out[0], 0, lookup(table, 1, at & 3, 4))
    store(out[1], 0, lookup(table, 1, at & 7, 8))
    store(out[2], 0, lookup(table, 1, at & 63, 64))
    store(out[3], 0, lookup(table, 1, at, 200))


def test_lookups_of_every_size():
    random = np.random.default_rng(0)
    table, found = random.random(201, np.float32), np.zeros((4, 16), np.float32)
    table[3] = np.inf
    for indices in random.integers(200, size=(50, 16), dtype=np.uint8):
        look_up(for_lookups(table), indices, found)
        assert np.array_equal(found, [table[1 + (indices & mask)] for mask in (3, 7, 63, 255)])


@Kernel
def draw(state, words, reals):
    stream = new_stream()
    start_stream(stream, np.uint64(7))
    for part in range(4):
        store(state[part], 0, stream[part])
    for row in range(len(words)):
        store(words[row], 0, random_words(stream))
    for at in range(0, reals.shape[1], 16):
        store(reals[0], at, uniform(stream))
        store(reals[1], at, normal(stream))


def test_streams_are_sfc64():
    state, words, reals = (
        np.zeros((4, 8), np.uint64),
        np.zeros((50, 8), np.uint64),
        np.zeros((2, 2**17)),
    )
    draw(state, words, reals)
    for lane in range(8):
        generator = np.random.SFC64()
        generator.state = generator.state | {"state": {"state": state[:, lane].copy()}}
        assert np.array_equal(words[:, lane], generator.random_raw(50))
    assert stats.kstest(reals[0], "uniform").pvalue > 1e-4
    assert stats.kstest(reals[1], "norm").pvalue > 1e-4


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 instructions")
@pytest.mark.parametrize(
    ("name", "ending"), [("ising", "draw"), ("potts", "tally"), ("potts", "meanfield")]
)
def test_site_kernels_are_vectorised(name, ending):
    problem, options = gramc.load(name).graph({"i": 8, "j": 8}), Options(0, 1)
    lattice = SiteUpdates(problem, options, ending, 1).lattices[0]
    shared = lattice.arguments(lattice.schedule.passes, np.ones(1), np.uint64(0), 0)
    assembly = lattice.kernel.assembly(*shared, 0, 1, 0, 1, *np.zeros((2, 8), np.int64))
    # AVX-512 has forms with a suffix; AVX without AVX2 does wide logic in its real-number units.
    logic = r"p(?:and|or)[dq]?|pternlog[dq]|(?:and|or)p[sd]"
    packed = re.findall(rf"\tv?(?:{logic}|mulps|fmadd\d+ps)\t", assembly)
    scalar = re.findall(r"\tv?(?:mul|add|fmadd\d+)ss\t", assembly)
    assert len(packed) > 20
    assert not scalar
