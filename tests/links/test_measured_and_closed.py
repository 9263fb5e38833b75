"""Measured directions, closed curves and kinds, against plain sums and enumeration."""

import itertools
import math

import numpy as np
import pytest

import gramc
from gramc.links.scenes import link_f1
from gramc_compiler.errors import DataError, SourceError
from links.brute_force import ANGLES, WAYS, BruteForce, _groupings, neighbours, paths_of
from links.grammars import CASES, source
from links.test_against_brute_force import DOTS, _assert_links

WIDTH = 2 * np.pi / ANGLES
HEADINGS = [0, 3, 140, 74, 70, 139]  # among WAYS, so that an exact measurement lies on the grid


def _measuring(name, word, error, axes="n, dim"):
    shown = "dot(p, a)" if error == 0 else f"dot(p, a, {error})"
    text = CASES[name].text.replace("dot(p)", shown)
    return gramc.compile(text.replace("scramble(dot)", f"scramble(dot) {word} way[{axes}]"))


class Measuring(BruteForce):
    def __init__(self, case, points, ways, signed, error):
        super().__init__(case, points)
        cosines = ways @ WAYS.T if signed else np.abs(ways @ WAYS.T)
        self.seen = np.exp((cosines - 1) / error**2) if error else 1.0 * (cosines > 1 - 1e-9)
        self.seen *= (1 if signed else 2) / (WIDTH * self.seen.sum(axis=1, keepdims=True))

    def _kernel(self, number, tail, head):
        return super()._kernel(number, tail, head) * self.seen[head]


@pytest.mark.parametrize(
    ("name", "word", "error"),
    [
        ("smooth", "towards", 0),
        ("smooth", "along", 0),
        ("ahead", "along", 0.15),
        ("smooth", "towards", 0.5),
        ("lines", "along", 0.3),
    ],
)
def test_measured_directions(name, word, error):
    model, ways = _measuring(name, word, error), WAYS[HEADINGS[:5]]
    brute = Measuring(CASES[name], DOTS[:5], ways, word == "towards", error)
    rows, shares = brute.groupings()
    data = {"dots": DOTS[:5], "way": 3 * ways}
    _assert_links(model.mean(data), neighbours(rows, shares), 0.005)
    _assert_links(model.mean(data, method="metropolis", sweeps=600), neighbours(rows, shares), 0.04)
    lowest = brute.energy(paths_of(rows[shares.argmax()]))
    assert model.map(data, method="bp").energy == pytest.approx(lowest, abs=0.02)


def test_directions_help_and_their_error_is_fitted():
    text = (
        CASES["smooth"].text.replace("dot(p)", "dot(p, a, error)").replace("^2 / 2 |", "^2 / 8 |")
    )
    model = gramc.compile(f"param error = 0.3 fit\n{text.strip()} along way[n]")
    drawn = model.simulate({"n": 250, "error": 0.1}, seed=1)
    data = {"dots": drawn["dots"], "way": drawn["way"]}
    assert model.fit(data | {"next": drawn["next"]}).params["error"] == pytest.approx(0.1, rel=0.3)
    found = model.mean(data | {"error": 0.1}, method="bp")
    blind = gramc.compile(text.replace(", a, error", "")).mean({"dots": drawn["dots"]}, method="bp")
    assert link_f1(found["next"], drawn["next"]) > link_f1(blind["next"], drawn["next"]) + 0.1


def test_directions_are_never_ignored():
    with pytest.raises(SourceError, match="shows a direction, but none is observed"):
        gramc.compile(CASES["smooth"].text.replace("dot(p)", "dot(p, a)"))
    with pytest.raises(SourceError, match="no dot shows a direction"):
        gramc.compile(f"{CASES['smooth'].text.strip()} along way[n]")
    with pytest.raises(SourceError, match="cannot be measured exactly"):
        _measuring("lines", "along", 0)
    with pytest.raises(DataError, match="`dots` needs `way`"):
        _measuring("smooth", "along", 0).mean({"dots": DOTS})
    with pytest.raises(DataError, match="not degrees"):
        _measuring("smooth", "along", 0, "n").mean({"dots": DOTS[:2], "way": [10, 170]})
    with pytest.raises(DataError, match="has no direction at"):
        _measuring("smooth", "along", 0).mean({"dots": DOTS[:2], "way": [[1, 0], [0, 0]]})


def _closing(name):
    return gramc.compile(CASES[name].text.replace("a, b: direction", "a, b: direction\n  closed"))


def _with_loops(brute, step):
    """Every `next` and its weight. A closed curve's is the trace of its steps' product."""
    count, rows, weights = len(brute.points), [], []

    def loop(dots):
        kernels = (brute._kernel(step, a, b) for a, b in itertools.pairwise([*dots, dots[0]]))
        return np.trace(np.linalg.multi_dot(list(kernels)))

    for size in (0, *range(3, count + 1)):  # five dots leave room for one loop
        for ring in (
            r for r in itertools.permutations(range(count), size) if r[:1] <= (min(r or [0]),)
        ):
            rest, closing = (
                [dot for dot in range(count) if dot not in ring],
                loop(ring) if ring else 1,
            )
            for paths in _groupings(tuple(rest)):
                successors = np.full(count, -1)
                for path in (*paths, (*ring, *ring[:1])):
                    successors[list(path[:-1])] = path[1:]
                rows.append(successors)
                opened = math.prod(map(brute.weight, paths)) * math.factorial(len(paths))
                weights.append(closing * opened * brute.case.stops[None])
    return np.array(rows), np.array(weights)


@pytest.mark.parametrize(("name", "step", "radius"), [("walk", 2, 0.2), ("ahead", 1, 0.42)])
def test_closed_curves(name, step, radius):
    turns = np.array([0, 1.2, 2.6, 3.8, 5.0])
    dots = radius * np.column_stack([np.cos(turns), np.sin(turns)])
    rows, weights = _with_loops(BruteForce(CASES[name], dots), step)
    model, shares = _closing(name), weights / weights.sum()
    whole = (rows >= 0).all(axis=1)
    assert 0.05 < shares[whole].sum() < 0.95
    ring = rows[whole][weights[whole].argmax()]
    scored = model.score({"dots": dots, "next": ring})
    assert scored.energy == pytest.approx(-math.log(weights[whole].max()), abs=0.02)
    _assert_links(model.mean({"dots": dots}), neighbours(rows, shares), 0.005)
    chains = model.mean({"dots": dots}, method="metropolis", sweeps=800, seed=0)
    _assert_links(chains, neighbours(rows, shares), 0.04)
    assert model.score({"dots": dots, "next": [1, 0, -1, -1, -1]}).energy == math.inf


@pytest.mark.parametrize("task", ["mean", "map"])
def test_rings_close_and_arcs_stay_open(task):
    turns = np.arange(16) * np.pi / 8
    ring = 1.28 * np.column_stack([np.cos(turns), np.sin(turns)])
    found = _closing("smooth").run(task, {"dots": np.vstack([ring - 1.5, ring[:11] + 1.5])})
    assert found["curve"].tolist() == [0] * 16 + [1] * 11
    assert (found["next"][:16] >= 0).all()
    assert (found["next"][16:] < 0).sum() == 1
    assert sorted(found["order"][:16]) == list(range(16))


def test_each_dot_has_the_kind_of_its_curve():
    step = "(norm(q - p) - 1)^2 / 0.005 + angle(q - p, a)^2 / 0.005"
    rules = f"""root -> root dot(p) @ 0.5 | root line(p, a) @ 0.2 | root arc(p, a) @ 0.2 | nothing
    arc(p, a) -> dot(p) arc(q, b) @ 0.95 energy {step} + 5 * angle(a, b)^2 | dot(p)
    line(p, a) -> dot(p) line(q, a) @ 0.95 energy {step} | dot(p)"""
    places = np.arange(10.0)
    arc, line = 4 * np.c_[np.cos(places / 4), np.sin(places / 4)], np.c_[places, 0 * places - 5]
    found = gramc.compile(source(rules)).mean({"dots": np.vstack([arc, line, [[30, 30]]])})
    assert found["kind"].tolist() == [1] * 10 + [0] * 10 + [-1]
