"""Multipliers of `expect`, beside closed forms and enumeration."""

import numpy as np
import pytest

import gramc
from gramc.plan import Plan
from oracle import Oracle

BITS = "axis t = 50\nfield x[t] in {0, 1}\n"


def test_one_bit_has_the_log_odds_whatever_was_observed():
    model = gramc.compile(BITS + "expect mean(x[t]) = 0.2\nobserve y[t] ~ Normal(x[t], 0.1)")
    result = model.mean({"y": np.ones(50)})
    assert result.multipliers == pytest.approx({"expect": np.log(4)})
    assert result["x"].all()


def test_two_means_on_a_line():
    """Bits that agree 70% of the time with an even share: the coupling is log(7/3)."""
    model = gramc.compile(BITS + "expect mean(x[t]) = 0.5\nexpect mean(x[t] == x[t+1]) = 0.7")
    assert model.sample().multipliers == pytest.approx(
        {"expect": 0, "expect 2": -np.log(7 / 3)}, abs=1e-6
    )


@pytest.mark.parametrize("exactly", [True, False])
def test_a_grid_has_the_mean_by_enumeration(monkeypatch, exactly):
    if not exactly:
        monkeypatch.setattr("gramc.learn.expect.make_plan", lambda *_: Plan("", None, "gibbs", ""))
    head = "axis i = 3, j = 4\nfield x[i, j] in {0, 1}\n"
    head += "forbid x[i, j] and x[i+1, j] or x[i, j] and x[i, j+1]\n"
    alpha = gramc.compile(head + "expect mean(x[i, j]) = 0.35").sample(seed=0).multipliers["expect"]
    marginals = Oracle(head + f"energy {alpha} * x[i, j]").marginals("x")
    assert marginals[..., 1].mean() == pytest.approx(0.35, abs=1e-8 if exactly else 0.002)


def test_dna_has_its_gc_content():
    result = gramc.load("dna").mean({"gc": 0.3})
    assert result.probabilities["x"][:, 1:3].sum() / 200 == pytest.approx(0.3, abs=1e-8)


@pytest.mark.parametrize(
    ("lines", "task", "error", "message"),
    [
        ("expect mean(x[t]) = 0.3", "map", gramc.SourceError, "`map` refuses"),
        ("expect mean(x[t]) = 1.5", "sample", gramc.Infeasible, "values from 0 to 1"),
        (
            "forbid x[t] and x[t+1]\nexpect mean(x[t]) = 0.6",
            "sample",
            gramc.NotConverged,
            "nearest found is 0.5",
        ),
    ],
)
def test_refusals(lines, task, error, message):
    with pytest.raises(error, match=message):
        gramc.compile(BITS + lines).run(task)
