"""A β for each chain on links, and schedules of temperatures."""

import numpy as np
import pytest

from gramc.links import chains, network, solve
from gramc.links.walker import Walker
from gramc.mcmc.chains import Chains
from links.brute_force import BruteForce, neighbours
from links.grammars import CASES, model
from links.test_against_brute_force import DOTS

SCHEDULE = {"temperature": [8, 0.5], "sweeps": 5}
GEOMETRIC = [8, 4, 2, 1, 0.5]


def spy(monkeypatch, owner, name):
    """The arguments of each call."""
    calls, plain = [], getattr(owner, name)

    def noted(*arguments, **named):
        calls.append(arguments)
        return plain(*arguments, **named)

    monkeypatch.setattr(owner, name, noted)
    return calls


def test_each_chain_follows_its_own_beta(monkeypatch):
    calls = spy(monkeypatch, solve, "LinkRun")
    model("walk").sample({"dots": DOTS[:5]}, method="metropolis", sweeps=1, seed=0)
    terrain, mates, options, *_ = calls[0]
    ladder, move = np.tile([0.4, 1.5], 8), chains.LinkMetropolis(terrain, mates, options, range(16))
    both, seen = Chains([move], 16, ladder), np.zeros((16, 5, 6))
    for _ in range(400):
        both.advance(np.ones(1))
        seen[np.arange(16)[:, None, None], np.arange(5)[:, None], both.fields()["mates"]] += 1 / 400
    rows, shares = BruteForce(CASES["walk"], terrain.graph.scene.points[:, :2]).groupings()
    for beta in (0.4, 1.5):
        expected = neighbours(rows, shares**beta / np.sum(shares**beta))
        assert seen[ladder == beta, :, :5].mean(axis=0) == pytest.approx(expected, abs=0.04)


@pytest.mark.parametrize(("task", "method"), [("sample", "metropolis"), ("map", "bp")])
def test_a_schedule_takes_geometric_steps(monkeypatch, task, method):
    calls = spy(monkeypatch, Walker, "wander")
    model("walk").run(task, {"dots": DOTS}, method=method, seed=0, **SCHEDULE)
    last = [temperature for walker, _, temperature, *_ in calls if walker is calls[-1][0]]
    assert last[-5:] == pytest.approx(GEOMETRIC)


def test_the_network_takes_geometric_steps(monkeypatch):
    calls = spy(monkeypatch, network.MeanFieldNetwork, "sweep")
    result = model("walk").mean({"dots": DOTS}, method="meanfield", **SCHEDULE)
    assert [1 / beta for _, beta, _ in calls] == pytest.approx(GEOMETRIC)
    assert "Mean field" in result.notes[0]
