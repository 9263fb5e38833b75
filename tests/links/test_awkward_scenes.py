import numpy as np
import pytest

import gramc
from gramc.links.picture import draw_curves
from gramc.links.scenes import link_f1, three_curves
from links import workloads
from links.brute_force import paths_of
from links.grammars import source

LINE = np.column_stack([np.arange(-6, 7) * 0.22, np.zeros(13)])
SCENES = {
    "none": np.zeros((0, 2)),
    "one": np.ones((1, 3)),
    "two": LINE[:2],
    "all alike": np.ones((60, 2)),
    "each twice": np.repeat(LINE, 2, axis=0),
    "five distant": np.array([[0, 0], [1e3, 0], [0, 1e3], [-1e3, 5], [7, -1e4]]),
    "nine distant": np.random.default_rng(0).normal(0, 1e4, (9, 2)),
}


def _assert_is_grouping(result, count):
    successors = np.reshape(result["next"], count)
    paths = paths_of(successors)
    assert sorted(dot for path in paths for dot in path) == list(range(count))
    for path in paths:
        assert list(result["order"].reshape(count)[path]) == list(range(len(path)))
        assert len(set(result["curve"].reshape(count)[path])) == 1
    assert np.isfinite(result.energy).all()


@pytest.mark.parametrize("name", SCENES)
def test_every_scene_has_an_answer(name):
    data = {"dots": SCENES[name]}
    for task in ("map", "mean", "sample"):
        _assert_is_grouping(gramc.load("curves").run(task, data, seed=0), len(SCENES[name]))
    found = gramc.load("filaments").mean(data)
    _assert_is_grouping(found, len(SCENES[name]))
    assert ((found["link"] >= 0) & (found["link"] <= 1)).all()


def test_a_lattice_has_few_candidates_and_the_same_answer_every_time():
    data = {"dots": np.indices((100, 100)).reshape(2, -1).T * 0.22, "spread": 20}
    first, second = (gramc.load("curves").map(data) for _ in range(2))
    _assert_is_grouping(first, 10_000)
    assert first.diagnostics["candidate_pairs"] <= 24 * 10_000
    assert (first["next"] == second["next"]).all()
    assert np.mean(first["next"] >= 0) > 0.9


def test_two_curves_that_cross_at_one_dot():
    data = {"dots": np.concatenate([LINE, np.delete(LINE, 6, axis=0)[:, ::-1]])}
    for task in ("map", "mean"):
        first, second = (gramc.load("curves").run(task, data) for _ in range(2))
        _assert_is_grouping(first, 25)
        assert (first["next"] == second["next"]).all()
        assert np.sum(first["next"] >= 0) >= 22


def test_a_ring_is_opened():
    turns = np.arange(30) * 2 * np.pi / 30
    found = gramc.load("curves").mean({"dots": np.column_stack([np.cos(turns), np.sin(turns)])})
    assert sorted(found["order"]) == list(range(30))


def test_array_layout_does_not_matter():
    points, true = three_curves()
    for dots in (np.asfortranarray(points), points.astype(">f4"), points.tolist()):
        assert link_f1(gramc.load("curves").mean({"dots": dots})["next"], true) == 1


def test_one_seed_gives_one_draw_on_any_number_of_threads():
    data, _ = workloads.paper_scene(150, 0)
    one, two, other = (
        gramc.load("curves").sample(data, draws=5, sweeps=4, seed=seed, threads=threads)["next"]
        for seed, threads in ((1, 1), (1, 2), (2, 1))
    )
    assert (one == two).all()
    assert (one != other).any()


def test_illegal_groupings_score_infinity_with_their_place():
    for successors, reason in (([1, 2, 0], "loop"), ([2, 2, -1], "dot 2"), ([0, -1, -1], "dot 0")):
        scored = gramc.load("curves").score({"dots": LINE[:3], "next": successors})
        assert scored.energy == np.inf
        assert reason in scored.broken


def test_hard_rules_are_kept():
    boxed = gramc.compile(
        source(
            """root -> root w(p) @ 0.5 | nothing
            w(p) -> dot(p) w(q) @ 0.1 energy -log(norm(q - p) < 0.3) | dot(p)""",
            "param box = 1",
        )
    )
    # Only the first of these dots is in the box, so all the others must follow it.
    chain = np.column_stack([0.9 + 0.25 * np.arange(10), np.full(10, 0.5)])
    for task in ("map", "mean"):
        assert list(boxed.run(task, {"dots": chain})["order"]) == list(range(10))
    with pytest.raises(gramc.Infeasible):
        boxed.map({"dots": chain[1:5]})
    with pytest.raises(gramc.NotConverged):
        boxed.map({"dots": chain[1:]})


@pytest.mark.parametrize(
    ("task", "data", "message"),
    [
        ("map", {}, "`dots` is needed"),
        ("map", {"dots": np.zeros((4, 4))}, "2 or 3 coordinates"),
        ("map", {"dots": np.zeros(4)}, "a row for each dot"),
        ("map", {"dots": [[0, np.nan]]}, "finite position"),
        ("map", {"dots": LINE, "n": 3}, "`n` is 3"),
        ("map", {"dots": LINE, "go": 1.5}, "probabilities in `curve`"),
        ("map", {"dots": LINE, "aim": 0}, "with aim = 0"),
        ("map", {"dots": LINE, "next": np.full(13, -1)}, "option `start`"),
        ("map", {"dots": np.broadcast_to(0.0, (10_000_001, 2))}, "limit of 10,000,000 dots"),
        ("simulate", {"n": 10_000_001}, "limit of 10,000,000 dots"),
        ("score", {"dots": LINE}, "needs `next`"),
        ("score", {"dots": LINE[:2], "next": [1, 2]}, "holds 2"),
    ],
)
def test_faulty_data_are_named(task, data, message):
    with pytest.raises(gramc.DataError, match=message):
        gramc.load("curves").run(task, data)


def test_a_picture_of_very_many_dots_joins_them_and_marks_the_lone_ones():
    line = np.column_stack([np.linspace(0, 1, 40_000) ** 4, np.zeros(40_000)])
    points, successors = (
        np.vstack([line, [1, 1], [0, 1]]),
        np.append(np.arange(1, 40_001), [-1, -1]),
    )
    inked = np.asarray(draw_curves(points, successors, size=256)).min(axis=2) < 240
    assert inked[227:229, 28:228].any(axis=0).all()
    assert inked[28:228, 227:229].any(axis=1).all()
    assert inked[27:29, 27:29].any()
    assert not inked[31:225, :225].any()
