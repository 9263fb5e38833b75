"""The paper's experiment: 4-0,1 sampled by the diffusion, from the complement energy."""

import numpy as np
import pytest

import gramc

SOFT = """
param w = 1
grammar HDLC over {0, 1} { forbid "0000", "1111" }
axis t = 20000
field x[t] in {0, 1}
x follows HDLC along t penalty w
"""
# The chance that a run of one, two and three equal bits goes on, from (3.3).
PAPER = [0.4563, 0.3522, 0.0]


def going_on(bits):
    same = bits[:, 1:] == bits[:, :-1]
    run = [
        ~same[:, 2:-1],
        ~same[:, 1:-2] & same[:, 2:-1],
        ~same[:, :-3] & same[:, 1:-2] & same[:, 2:-1],
    ]
    return [same[:, 3:][state].mean() for state in run]


def test_draws_give_the_papers_q_from_a_start_that_does_not():
    start = {"x": np.arange(50_000) % 2}
    result = gramc.load("hdlc").sample(
        {"t": 50_000}, draws=4, method="langevin", sweeps=300, start=start, seed=1
    )
    assert going_on(result["x"]) == pytest.approx(PAPER, abs=0.01)


def test_a_penalty_of_one_leaves_the_exact_share_of_bad_windows():
    result = gramc.compile(SOFT).sample(draws=16, method="langevin", seed=1)
    assert result.energy.mean() / (20_000 - 3) == pytest.approx(0.0266, rel=0.05)


def test_it_needs_bits():
    with pytest.raises(gramc.DataError, match="needs binary fields"):
        gramc.load("potts").sample(method="langevin")
