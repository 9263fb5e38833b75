"""One graph serves every engine, hides its cuts, and lets its data go."""

import gc
import itertools
import weakref

import numpy as np
import pytest

import gramc
from gramc.constraints.legal import solver_of
from gramc.exact.lines import why_not_exact
from gramc.mcmc.blocks.choice import choice_for
from gramc.messages.network import why_not_messages

CUT = """
    grammar G over {0, 1} { forbid "11" }
    input h[i, j]
    input g[i, j]
    field x[i, j] in {0, 1}
    field e[i, j] in {0, 1}
    energy h[i, j] * x[i, j] + 0.4 * e[i, j]
    x follows G along j unless """
CONDITIONS = {
    "of data": ("g[i, j] > 0", lambda e, g: g[:, :-1] > 0),
    "on the line": ("e[i, j+1] == 1", lambda e, g: e[:, 1:] == 1),
    "off the line": ("e[i+1, j] == 1", lambda e, g: np.vstack([e[1:, :-1], [[0, 0]]]) == 1),
    "nowhere": ("e[i+2, j] == 1", lambda e, g: np.zeros((2, 2), bool)),
}


def cut_data():
    return {"h": -np.arange(1, 7).reshape(2, 3) / 3, "g": np.array([[1, 0, 0], [0, 1, 0]])}


@pytest.mark.parametrize(("condition", "cuts"), CONDITIONS.values(), ids=CONDITIONS)
def test_cuts_count_once_and_never_show(condition, cuts):
    model, data = gramc.compile(CUT + condition), cut_data()
    energies = [
        (data["h"] * x).sum() + 0.4 * e.sum()
        for x, e in np.reshape(list(itertools.product((0, 1), repeat=12)), (-1, 2, 2, 3))
        if not ((x[:, 1:] & x[:, :-1] == 1) & ~cuts(e, data["g"])).any()
    ]
    assert len(solver_of(model.graph(data)).solutions(5000)) == len(energies)
    for method in (None, "trw"):
        result = model.map(data, method=method)
        assert result.energy == pytest.approx(min(energies))
        assert set(result.fields) == {"x", "e"}
    assert set(model.mean(data, method="bp").probabilities) == {"x", "e"}


@pytest.mark.parametrize("condition", ["e[i, j] == 1", "e[i+1, j] == 1"])
def test_what_is_derived_is_made_once_and_keeps_no_data_alive(condition):
    model = gramc.compile(CUT + condition)
    gc.disable()
    try:
        graph = model.graph(cut_data())
        for derive in (why_not_exact, why_not_messages, solver_of, choice_for):
            assert derive(graph) is derive(graph)
        held = weakref.ref(graph), weakref.ref(graph.data["h"])
        del graph
        assert all(each() is None for each in held)
    finally:
        gc.enable()


def test_four_axes_reach_the_optimum():
    bonds = ("x[a+1, b, c, d]", "x[a, b+1, c, d]", "x[a, b, c+1, d]", "x[a, b, c, d+1]")
    own = "input h[a, b, c, d]\nfield x[a, b, c, d] in {0, 1}\nenergy h[a, b, c, d] * x[a, b, c, d]"
    soft = "".join(f"\nenergy 0.3 * (x[a, b, c, d] != {other})" for other in bonds)
    hard = "".join(f"\nforbid x[a, b, c, d] > {other}" for other in bonds)
    h = np.random.default_rng(0).normal(size=(2, 2, 2, 2))
    every = np.indices([2] * 16).reshape(16, -1).T.reshape(-1, 2, 2, 2, 2)
    steps = np.hstack([np.diff(every, axis=n).reshape(-1, 8) for n in (1, 2, 3, 4)])
    costs = (every * h).sum(axis=(1, 2, 3, 4))
    for text, least in (
        (soft, (costs + 0.3 * abs(steps).sum(axis=1)).min()),
        (hard, costs[(steps >= 0).all(axis=1)].min()),
    ):
        result = gramc.compile(own + text).map({"h": h}, method="trw")
        assert result.energy == pytest.approx(least)
        assert result.bound == pytest.approx(least, abs=1e-4)
