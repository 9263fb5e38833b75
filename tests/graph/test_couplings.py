"""The survey of couplings, against enumeration: what it calls proved is so."""

import itertools

import numpy as np
import pytest

import gramc
from gramc.graph import couplings

TIED_ROWS = """
    input tied[i, j]
    input h[i, j]
    field x[i, j] in {0..19}
    forbid x[i, j] > 1
    forbid tied[i, j] > 0 and x[i, j] + x[i, j+1] == 1
    energy h[i, j] * x[i, j] + 0.2 * (x[i, j] != x[i+1, j])
"""


def test_a_rule_that_forbids_two_of_400_choices_is_not_missed():
    """It makes each row constant, so single sites cannot move at all."""
    data = {"tied": np.ones((2, 3)), "h": np.array([[0.3] * 3, [-0.1] * 3])}
    model = gramc.compile(TIED_ROWS)
    assert model.graph(data).couplings.connectivity == "failed"
    weights = np.exp([[-0.9 * a + 0.3 * b - 0.6 * (a != b) for b in (0, 1)] for a in (0, 1)])
    exact = np.array([weights[1].sum(), weights[:, 1].sum()]) / weights.sum()
    drawn = model.sample(data, draws=4000, sweeps=20, seed=0)["x"]
    assert drawn.mean(axis=(0, 2)) == pytest.approx(exact, abs=0.03)


@pytest.mark.parametrize("side", [4, 300])
def test_one_strong_bond_among_many_is_seen(side):
    model = gramc.compile("""
        input w[i, j]
        field x[i, j] in {0..7}
        energy w[i, j] * (x[i, j] == x[i, j+1])
    """)
    w = np.full((side, side), 0.5)
    w[2, 1] = -5000
    found = model.graph({"w": w}).couplings
    assert (found.largest, found.swing, found.hard) == (5000, 2 * 5000.5, False)


@pytest.mark.parametrize("piece", [1, 2**18], ids=["by class", "by choice"])
@pytest.mark.parametrize("seed", range(12))
def test_safe_symbols_are_those_that_enumeration_finds(seed, piece, monkeypatch):
    monkeypatch.setattr(couplings, "COSTS_A_PIECE", piece)
    random = np.random.default_rng(seed)
    banned = random.random((40, 5, 5, 5)) < 0.0015
    model = gramc.compile("""
        input banned[t, a, b, c]
        field x[t] in {0..4}
        forbid banned[t, x[t], x[t+1], x[t+2]] > 0
    """)
    found = model.graph({"banned": banned}).couplings
    unsafe = {
        choice[site]
        for t, *choice in np.argwhere(banned[:-2])
        for site, other in itertools.product(range(3), range(5))
        if not banned[t, *choice[:site], other, *choice[site + 1 :]]
    }
    assert found.safe == {"x": set(range(5)) - unsafe}
    assert found.connectivity == ("failed" if len(unsafe) == 5 else "proved")


def window(condition, sites):
    total = " + ".join(f"x[t+{n}]" for n in range(sites))
    text = f"field x[t] in {{0..3}}\n{condition.format(total)}"
    return gramc.compile(text).graph({"t": 20}).couplings


def test_a_million_choices_are_all_tried():
    found = window("forbid {} == 1", 10)
    assert (found.safe, found.connectivity, found.notes) == ({"x": {2, 3}}, "proved", [])


def test_beyond_the_limit_a_rule_is_hard_and_only_tested():
    found = window("forbid {} == 41", 14)
    assert found.hard
    assert found.connectivity == "tested"
    assert "not proved" in found.notes[0]


def test_beyond_the_limit_a_sample_bounds_nothing():
    found = window("energy 3000 * ({} == 41)", 14)
    assert found.largest == found.swing == np.inf
    assert (found.hard, found.connectivity) == (False, "proved")
