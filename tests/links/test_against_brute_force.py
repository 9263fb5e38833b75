import numpy as np
import pytest

from links.brute_force import BruteForce, neighbours, paths_of
from links.grammars import CASES, model

# Two rough rows of dots, so close that many groupings are likely.
DOTS = np.array(
    [[0, 0.05], [0.45, 0], [0.9, 0.12], [1.3, 0.05], [0.5, 0.2], [0.85, -0.1], [0.1, 0.3]]
)


def _assert_links(result, expected, tolerance):
    tails = np.flatnonzero(result["next"] >= 0)
    assert len(tails)
    assert result["link"][tails] == pytest.approx(
        expected[tails, result["next"][tails]], abs=tolerance
    )


@pytest.mark.parametrize("name", CASES)
def test_scores_and_enumeration(name):
    drawn = model(name).simulate({"n": 12}, seed=3)
    expected = BruteForce(CASES[name], drawn["dots"]).energy(paths_of(drawn["next"]))
    scored = model(name).score({"dots": drawn["dots"], "next": drawn["next"]})
    assert scored.energy == pytest.approx(expected, abs=0.03)
    assert drawn.energy == pytest.approx(scored.energy)

    count = 7 if name == "smooth" else 5
    brute = BruteForce(CASES[name], DOTS[:count])
    rows, shares = brute.groupings()
    _assert_links(model(name).mean({"dots": DOTS[:count]}), neighbours(rows, shares), 0.003)
    lowest = brute.energy(paths_of(rows[shares.argmax()]))
    for method in ("exact", "bp"):
        found = model(name).map({"dots": DOTS[:count]}, method=method)
        assert found.energy == pytest.approx(lowest, abs=0.02)


@pytest.mark.parametrize("name", ["smooth", "walk", "switching", "rays"])
def test_metropolis_finds_the_exact_probabilities(name):
    expected = neighbours(*BruteForce(CASES[name], DOTS[:6]).groupings())
    found = model(name).mean({"dots": DOTS[:6]}, method="metropolis", sweeps=800, seed=0)
    _assert_links(found, expected, 0.04)


@pytest.mark.parametrize("method", ["exact", "metropolis"])
def test_draws_have_the_right_links_and_ways(method):
    rows, shares = BruteForce(CASES["walk"], DOTS[:5]).groupings()
    drawn = model("walk").sample({"dots": DOTS[:5]}, draws=600, seed=1, method=method)
    for dot in range(5):
        seen = np.bincount(drawn["next"][:, dot] + 1, minlength=6) / 600
        assert seen == pytest.approx(np.bincount(rows[:, dot] + 1, shares, 6), abs=0.07)
    assert not drawn.approximate
    first = model("walk").score({"dots": DOTS[:5], "next": drawn["next"][0]})
    assert drawn.energy[0] == pytest.approx(first.energy)
