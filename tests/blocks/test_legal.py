"""Legal starts, proofs that there are none, and counts of all legal fields."""

import numpy as np
import pytest

import gramc
from blocks import grids
from gramc.constraints import legal
from gramc.constraints.legal import legal_starts
from gramc.graph.score import score
from gramc.solving import Options
from oracle import Oracle, random_model

OPTIONS = Options(seed=0, threads=1)


def square(text, n, **data):
    return gramc.compile(text).graph({"i": n, "j": n, **data})


@pytest.mark.parametrize(
    ("text", "counts"),
    [
        (grids.HARD_SQUARES, {1: 2, 2: 7, 3: 63, 4: 1234, 5: 55447}),
        (grids.HARD_SQUARES_ON_A_TORUS, {2: 7, 3: 34, 4: 743, 5: 25531}),
        (grids.DOMINOES, {2: 2, 4: 36, 6: 6728}),
        (grids.colouring(3), {1: 3, 2: 18, 3: 246, 4: 7812}),
    ],
    ids=["hard squares", "hard squares on a torus", "dominoes", "three colours"],
)
def test_known_counts(text, counts):
    for n, count in counts.items():
        found = legal.solver_of(square(text, n)).solutions(60_000)
        assert len(found) == len(np.unique(found, axis=0)) == count


@pytest.mark.parametrize("seed", range(30))
def test_the_solutions_are_the_oracles(seed):
    text, data = random_model(np.random.default_rng(seed), hard=True, grammars=seed % 3 > 0)
    problem = gramc.compile(text).graph(data)
    solver = legal.solver_of(problem)
    found = solver.solutions(5000)
    assert len(found) == np.isfinite(Oracle(text, data).energies).sum()
    assert score(problem, solver.grid.unflattened(found, problem.free)).broken is None


@pytest.mark.parametrize(
    "text",
    [grids.colouring(3), grids.DOMINOES, grids.run_length(2, 7)],
    ids=["three colours", "dominoes", "run lengths"],
)
def test_large_grids_get_legal_and_different_starts(text):
    problem = square(text, 256)
    starts = legal_starts(problem, OPTIONS, 4)
    assert score(problem, starts).broken is None
    assert len({start.tobytes() for start in starts["x"]}) > 1


@pytest.mark.parametrize(
    "text", [grids.colouring(2, grids.TORUS), grids.DOMINOES], ids=["torus", "dominoes"]
)
def test_an_odd_grid_is_infeasible(text):
    with pytest.raises(gramc.Infeasible):
        legal_starts(square(text, 5), OPTIONS, 4)


def test_giving_up_is_not_called_a_proof(monkeypatch):
    monkeypatch.setattr(legal, "MOST_DECISIONS", 2**12)
    with pytest.raises(gramc.NotConverged, match="start"):
        legal_starts(square(grids.DOMINOES, 15), OPTIONS, 4)


def test_pins_are_kept_and_a_clash_is_placed():
    given = np.full((6, 6), np.nan)
    given[2, 3] = 1
    assert (
        legal_starts(square(grids.HARD_SQUARES, 6, x=given), OPTIONS, 8)["x"][:, 2, 3] == 1
    ).all()
    given[3, 3] = 1
    with pytest.raises(gramc.Infeasible, match=r"along i.*j = 3"):
        legal_starts(square(grids.HARD_SQUARES, 6, x=given), OPTIONS, 8)


def test_a_start_is_kept_completed_or_refused():
    text = grids.HARD_SQUARES + "field z[i, j] in {0, 1}\nforbid z[i, j] < x[i, j]"
    problem, legal_x = square(text, 4), np.eye(4, dtype=np.uint8)

    def started(**start):
        return legal_starts(problem, Options(seed=0, threads=1, start=start), 3)

    assert (started(x=legal_x, z=legal_x)["z"] == legal_x).all()
    completed = started(x=legal_x)
    assert (completed["x"] == legal_x).all()
    assert (completed["z"] >= legal_x).all()
    with pytest.raises(gramc.DataError, match="x follows G along"):
        started(x=1 - legal_x, z=1 - legal_x)
    with pytest.raises(gramc.DataError, match="no legal fields agree"):
        started(x=1 - legal_x)


def test_rounding_changes_little_of_what_is_preferred():
    problem = square(grids.HARD_SQUARES, 40)
    wanted = np.random.default_rng(0).random((40, 40)) < 0.1
    costs = np.stack([wanted, ~wanted], axis=-1).astype(float)
    rounded = legal_starts(problem, OPTIONS, 1, {"x": costs})
    assert score(problem, rounded).broken is None
    assert (rounded["x"] <= wanted).all()
    assert rounded["x"].sum() > 0.75 * wanted.sum()


COLUMNS = """
grammar G over {0..2} { S -> (0{2, 9} 2 @ 2 | 1 0 2 | 1 1 1 2)* }
field x[i, j] in {0..2}
field z[j] in {0, 1}
x follows G along i
energy z[j] * x[i, j]
"""


def test_lines_are_rounded_as_a_search_would_round_them(monkeypatch):
    random, given = np.random.default_rng(0), np.full((17, 5), np.nan)
    given[8, 1:4] = 0, 1, 2
    problem = gramc.compile(COLUMNS).graph({"x": given})
    costs = {"x": random.normal(size=(17, 5, 3)), "z": random.normal(size=(5, 2))}
    with monkeypatch.context() as patch:
        patch.delattr(legal, "solver_of")
        walked = legal_starts(problem, OPTIONS, 4000, costs)
    monkeypatch.setattr(legal, "rounded", lambda *_: None)
    searched = legal_starts(problem, OPTIONS, 4000, costs)
    assert score(problem, walked).broken is None
    assert (walked["x"][:, 8, 1:4] == (0, 1, 2)).all()
    for name in costs:
        np.testing.assert_array_equal(walked[name][0], searched[name][0])
        np.testing.assert_allclose(walked[name].mean(0), searched[name].mean(0), atol=0.07)


def test_lines_that_cannot_be_rounded_are_still_named():
    given = np.full((6, 2), np.nan)
    given[0, 1] = 2
    problem = gramc.compile(COLUMNS).graph({"x": given})
    with pytest.raises(gramc.Infeasible, match="j = 1"):
        legal_starts(problem, OPTIONS, 2, {"x": np.zeros(3)})


def test_a_rule_too_wide_to_tabulate_is_still_obeyed():
    window = " + ".join(f"x[i+{a}, j+{b}]" for a in range(5) for b in range(5))
    problem = square(f"field x[i, j] in {{0, 1}}\nforbid {window} > 2", 8)
    assert score(problem, legal_starts(problem, OPTIONS, 3)).broken is None
