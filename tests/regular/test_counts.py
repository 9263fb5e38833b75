"""Counts over a whole word, and windows that are too long for an automaton."""

import itertools

import numpy as np
import pytest

import gramc
from gramc_compiler.automata import build
from oracle import Oracle, assert_draws_match

LINE = "\nfield x[t] in {0..2}\nx follows G along t\nenergy 0.1 * t * x[t]"
WHOLE = [
    "forbid count(1 | 2) > 3",
    "forbid count(0) < 2, count(0) >= 4, 1 1",
    "forbid count(0) != 2, count(1) == 1, count(2, 3) > 1",
    "S -> (0 | 1 2 @ 3 | 2)*\n forbid count(2) <= 1.5",
    "S -> 0 S @ 2 | 1 S | 2 2 S\n forbid count(1) < 2",
    "forbid count(.) < 5, count(1) < -1",
]
GC = """
alphabet Base = {A, C, G, T}
grammar Even over Base { forbid count(G | C, 50) < 20, count(G | C, 50) > 30 }
field x[t] in Base
x follows Even along t
"""


@pytest.mark.parametrize("body", WHOLE)
def test_whole_words_against_enumeration(body):
    text, data = f"grammar G over {{0..2}} {{\n{body}\n}}{LINE}", {"t": 6}
    model, oracle = gramc.compile(text), Oracle(text, data)
    grammar, legal = model.grammars["G"], np.isfinite(oracle.energies).sum()
    assert grammar.count(6) == model.count(data) == legal
    assert_draws_match(oracle, model.sample(data, draws=20_000, seed=0))
    assert model.map(data).energy == pytest.approx(oracle.minimum)
    np.testing.assert_allclose(
        model.mean(data).probabilities["x"], oracle.marginals("x"), atol=1e-9
    )
    assert model.evidence(data).log_z == pytest.approx(np.log(np.exp(-oracle.energies).sum()))
    words = grammar.encode(b"counted", 6)
    assert grammar.decode(words) == b"counted"
    assert all(np.isfinite(oracle.energy({"x": word})) for word in words)


def test_a_bound_that_is_whole_but_for_rounding():
    model = gramc.compile("grammar G over {0, 1} { forbid count(1) < 0.55 * 100 }")
    assert model.grammars["G"].count(55) == 1


@pytest.mark.parametrize("rest", ["along t penalty 1", "along t\naxis t periodic"])
def test_a_whole_count_needs_a_whole_word(rest):
    with pytest.raises(gramc.SourceError, match=r"ring is no whole word|nothing to count"):
        gramc.compile(
            "grammar G over {0, 1} { forbid count(1) < 2 }\n"
            f"field x[t] in {{0, 1}}\nx follows G {rest}"
        )


@pytest.mark.parametrize(
    ("rest", "data"),
    [
        (LINE, {"t": 7}),
        (LINE, {"x": [np.nan, 0, *[np.nan] * 5]}),
        (f"{LINE}\naxis t periodic", {"t": 6}),
        (f"{LINE}\naxis t periodic", {"t": 3}),
        ("\nfield x[t, i] in {0..2}\nx follows G along t", {"t": 4, "i": 2}),
        (
            "\nfield x[i, t] in {0..2}\nx follows G along t\nenergy x[i, t] * x[i+1, t]",
            {"t": 4, "i": 2},
        ),
    ],
)
def test_rejection_against_enumeration(rest, data, monkeypatch):
    """Short windows stand in for long ones. The comment keeps this source apart in the cache."""
    monkeypatch.setattr(build, "passes_limit", lambda bad, most: True)
    counts = "forbid count(0, 4) < 1, count(0, 4) > 2, count(2, 3) > 2, 1 1"
    text = f"# all windows are long\ngrammar G over {{0..2}} {{ {counts} }}{rest}"
    model, oracle = gramc.compile(text), Oracle(text, data)
    drawn = model.sample(data, draws=20_000, seed=0)
    assert drawn.method == "rejection"
    assert_draws_match(oracle, drawn)
    mean = model.mean(data, seed=0)
    np.testing.assert_allclose(mean.probabilities["x"], oracle.marginals("x"), atol=0.025)
    assert np.isfinite(oracle.energy(mean))


def test_a_long_window():
    model = gramc.compile(GC)
    words = model.sample({"t": 300}, draws=100, seed=0)["x"]
    counts = np.lib.stride_tricks.sliding_window_view(np.isin(words, (1, 2)), 50, 1).sum(-1)
    assert (counts.min(), counts.max()) == (20, 30)
    assert model.map({"t": 300}).energy == 0
    assert "at t = 61" in model.score({"x": "AC" * 25 + "A" * 30}).broken
    assert model.count({"t": 49}) == 4**49
    assert "rejection" in model.explain({"t": 300})
    for refused in (model.count, model.evidence, model.capacity):
        with pytest.raises(gramc.GramError, match=r"too long for an automaton"):
            refused({"t": 300})
    with pytest.raises(gramc.SourceError, match="has no automaton"):
        model.grammars["Even"].encode(b"", 100)
    with pytest.raises(gramc.NotConverged, match="only 0 of"):
        model.sample({"x": "A" * 40 + "?" * 20}, seconds=0.01)


@pytest.mark.parametrize("length", [10, 11, 63, 200])
def test_every_balanced_word_is_45_to_55_percent_gc(length):
    grammars = gramc.load("dna").grammars
    text = b"It is a truth universally acknowledged. " * 20 + bytes(60) + b"\xff" * 60
    words = grammars["Balanced"].encode(text, length)
    assert np.abs(np.isin(words, (1, 2)).mean(axis=1) - 0.5).max() <= 0.05
    assert grammars["Balanced"].decode(words) == text
    for word in ("".join("ACGT"[n] for n in each) for each in words):
        assert max(len(list(run)) for _, run in itertools.groupby(word)) <= 3
        assert "GAATTC" not in word
