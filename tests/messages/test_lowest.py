"""Default `map` on seeds, huge costs, other units and frustration, beside independent solvers."""

import numpy as np
import pytest

import gramc
from gramc.optimise.annealing import cooling
from messages import cuts
from messages.images import POTTS, labelling, noisy_costs
from oracle import Oracle


@pytest.mark.parametrize("seed", range(24))
def test_generated_cuts_reach_the_maximum_flow(seed):
    cut = cuts.generated(seed, 1600)
    least, result = cut.least(), cut.solved()
    assert cut.energy(result["x"]) <= least * 1.001
    assert (result.diagnostics["stopped"], result.notes) == ("gap", [])
    exact = cut.solved(method="min_cut")
    assert cut.energy(exact["x"]) == least
    assert result.bound <= exact.energy == pytest.approx(exact.bound, rel=1e-8)


def test_seeds_alone_go_straight_to_the_cut():
    cut = cuts.generated(0, 128**2, "seeds", "square")
    result = cut.solved()
    assert (result.method, cut.energy(result["x"])) == ("min_cut", cut.least())
    assert cut.energy(cut.solved(method="trw")["x"]) <= cut.least() * 1.001


@pytest.mark.parametrize(
    "terms",
    [
        "axis i = 2 periodic, j = 4 periodic\n"
        "energy abs(g[i, j]) * ((x[i, j] == x[i, j+1]) + (x[i, j] == x[i+1, j]))",
        "axis i mirrored\nenergy 2 * (x[i, j] > x[i+1, j-1]) - x[i, j] * x[i-1, j]",
        "forbid x[i, j] + x[i, j+1] == 2 or x[i, j] < 0\nforbid x[i, j] + x[i+1, j] == 2",
        "field y[i, j] in {0, 1}\nforbid y[i, j] > x[i, j]\nenergy -g[i, j]^2 * y[i, j]",
        'grammar G over {0, 1} { forbid "10" }\nx follows G along j\nenergy (x[i, 0] != x[i, 3])',
    ],
)
def test_a_cut_matches_enumeration(terms):
    text = f"input g[i, j]\nfield x[i, j] in {{0, 1}}\nenergy g[i, j] * x[i, j]\n{terms}"
    for seed in range(4):
        pins = np.full((2, 4), np.nan)
        pins[1, seed] = seed % 2
        data = {"g": np.random.default_rng(seed).normal(size=(2, 4)), "x": pins}
        result = gramc.compile(text).map(data, method="min_cut")
        assert result.energy == pytest.approx(Oracle(text, data).minimum, abs=1e-12)


def test_a_cut_refuses_frustration_and_proves_infeasibility():
    ring = gramc.compile("axis t = 5 periodic\nfield x[t] in {0, 1}\nenergy (x[t] == x[t+1])")
    with pytest.raises(gramc.DataError, match="frustrated"):
        ring.map(method="min_cut")
    pins = np.full((40, 40), np.nan)
    pins[0, 0], pins[-1, -1] = 1, 0
    rising = labelling("forbid C[i, j] > C[i, j+1]\nforbid C[i, j] > C[i+1, j]")
    with pytest.raises(gramc.Infeasible):
        rising.map({"own": np.zeros((40, 40, 2)), "C": pins})


def test_three_labels_are_the_same_in_any_units_and_beside_huge_costs():
    model = labelling(POTTS + "\ninput g[i, j]\nenergy g[i, j] * (C[i, j] != C[i, j+1])", 3)
    random, own = np.random.default_rng(0), noisy_costs((48, 50), 3)
    own[..., 0][random.random((48, 50)) < 0.02] = np.inf
    tied = np.where(random.random((48, 50)) < 0.05, np.inf, 0.1)
    plain = {"own": own, "g": tied, "w": 1}
    best = model.map(plain, seed=0)
    allowed = 1e-3 * (best.energy - own.min(axis=-1).sum())
    for unit, huge in ((1, 1e20), (1e-12, 1e20), (1e12, np.inf), (1e-30, 1e9)):
        data = {name: unit * np.minimum(each, huge) for name, each in plain.items()}
        result = model.map(data, seed=0)
        assert model.score(plain | {"C": result["C"]}).energy < best.energy + allowed
        assert best.bound - 2 * allowed < result.bound / unit <= best.energy


def test_three_labels_spread_from_seeds():
    own = np.zeros((60, 90, 3))
    for label, column in enumerate((0, 45, 89)):
        own[:, column] = 1e6 * (np.arange(3) != label)
    g = np.random.default_rng(0).uniform(1, 2, (60, 90))
    g[:, 20] = g[:, 70] = 0.9
    terms = "input g[i, j]\nenergy g[i, j] * (C[i, j] != C[i, j+1]) + (C[i, j] != C[i+1, j])"
    assert labelling(terms, 3).map({"own": own, "g": g}).energy == pytest.approx(2 * 60 * 0.9)


GLASS = """
    axis i = 2 periodic, j = 2 periodic
    input J[i, j]
    input K[i, j]
    field s[i, j] in {-1, 1}
    energy -J[i, j] * s[i, j] * s[i+1, j] - K[i, j] * s[i, j] * s[i, j+1]
"""


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_a_spin_glass_is_searched_to_its_optimum_and_says_that_it_is_unproved(unit):
    J, K = unit * np.random.default_rng(0).choice([-1, 1], (2, 40, 8))
    model, data = gramc.compile(GLASS), {"J": J, "K": K}
    exact, found = model.map(data), model.map(data, method="trw", seed=0)
    assert exact.bound == pytest.approx(exact.energy, rel=1e-9, abs=0)
    assert found.energy == pytest.approx(exact.energy, rel=1e-9, abs=0)
    assert found.diagnostics["stopped"] == "stall"
    assert "a lower energy may exist" in found.notes[0]
    annealed = model.map(data, method="anneal", seed=0)
    assert annealed.energy == pytest.approx(exact.energy, rel=0.01, abs=0)


@pytest.mark.parametrize("tolerance", [0.05, 1e-7])
def test_tolerance_is_the_relative_gap(tolerance):
    own = noisy_costs((64, 70), 4)
    ordered = labelling("energy abs(C[i, j] - C[i, j+1]) + abs(C[i, j] - C[i+1, j])", 4)
    result = ordered.map({"own": own}, tolerance=tolerance)
    assert result.diagnostics["stopped"] == "gap"
    assert result.energy - result.bound <= tolerance * (result.energy - own.min(axis=-1).sum())


@pytest.mark.parametrize("method", [None, "anneal", "min_cut"])
def test_a_run_out_of_time_gives_legal_fields_and_says_so(method):
    result = cuts.generated(1, 64**2, "faint", "square").solved(method=method, seconds=1e-9)
    assert result.diagnostics["stopped"] == "seconds"
    assert result.notes
    assert np.isfinite(result.energy)


def test_a_count_over_all_sites_is_met():
    text = "input g[t]\nfield x[t] in {0, 1}\nenergy g[t] * x[t] + (sum(x[t]) - 20)^2 / 4"
    g = np.random.default_rng(0).normal(size=40)
    least = min(np.sort(g)[:n].sum() + 40 * (n - 20) ** 2 / 4 for n in range(41))
    assert gramc.compile(text).map({"g": g}, seed=0).energy == pytest.approx(least)


def test_cooling_skips_the_decades_in_which_nothing_moves():
    temperatures = cooling([1e20, 1, 2], 100)
    assert (np.diff(temperatures) < 0).all()
    assert not ((temperatures > 2.001) & (temperatures < 1e19)).any()
    assert cooling([1e8, 1e-12, 2e-12], 100) == pytest.approx(1e-12 * temperatures, rel=1e-9, abs=0)


def test_a_sideways_weight_of_zero_leaves_exact_columns():
    rules = "param n = [0, 1, 3, 2]\ngrammar S over {0..2} { Column -> 0+ 1{~n} 2+ }\n"
    rules += "C follows S along i\n"
    data = {"own": noisy_costs((30, 200), 3), "w": 0}
    model = labelling(rules + "energy w * (C[i, j] != C[i, j+1])", 3)
    result = model.map(data)
    assert (result.method, result.energy) == ("exact", labelling(rules, 3).map(data).energy)
