"""Observations that are symbols, against the same models on numbers."""

import numpy as np
import pytest

import gramc

HMM = """
alphabet Base = {{A, C, G, T}}
param E = {table}
field x[t] in {{low, high}}
observe y[t] {kind} ~ Categorical(E[x[t]{context}])
energy 2 * (x[t] != x[t+1])
"""
ROWS = "[[0.4, 0.1, 0.2, 0.3], [0.1, 0.4, 0.3, 0.2]]"
NAN = np.nan


def hmm(kind="in Base", table=ROWS, context="", more=""):
    return gramc.compile(HMM.format(kind=kind, table=table, context=context) + more)


@pytest.mark.parametrize(
    "word",
    [
        "ACG??TT",
        "acgNnTt",
        "ACG RY\nTT",
        ["A", "C", "G", "?", "w", "T", "T"],
        np.array(list("ACGBVTT"), object),
        [0, 1, 2, NAN, NAN, 3, 3],
    ],
)
def test_a_word_however_it_is_written(word):
    expected = hmm(kind="").mean({"y": [0, 1, 2, NAN, NAN, 3, 3]})
    for found in (hmm().mean({"y": word}), hmm().mean([{"y": word}, {"y": "AC"}, {"y": "G"}])[0]):
        np.testing.assert_allclose(found.probabilities["x"], expected.probabilities["x"])
        assert found._repr_png_()


def test_symbols_are_compared_and_looked_up():
    more = "param w = [1, 2, 3, 4]\nlet gc[t] = y[t] in {G, C}\n"
    more += "let v[t] = w[y[t]] if y[t] in Base else 0"
    result = hmm(more=more).map({"y": "AGNT"})
    assert (result["gc"].tolist(), result["v"].tolist()) == ([0, 1, 0, 0], [1, 3, 0, 4])


def test_integer_symbols_are_values_but_count_by_position_in_a_slot():
    model = gramc.compile(
        "param E = [[0.5, 0.3, 0.2], [0.1, 0.1, 0.8]]\nparam w = [7, 8, 9]\nfield x[t] in {0, 1}\n"
        "observe y[t] in {1, 2, 6} ~ Categorical(E[x[t]])\nlet v[t] = y[t] + w[y[t]]"
    )
    result = model.score({"y": [6, 1, 2], "x": [1, 0, 0]})
    assert result["v"].tolist() == [15, 8, 10]
    assert result.energy == pytest.approx(-np.log(0.8 * 0.5 * 0.3))
    assert set(model.simulate({"t": 200}, seed=0)["y"]) == {1, 2, 6}


def test_a_datum_after_a_missing_one_is_left_out_of_the_energy_and_the_fit():
    model = hmm(table="ones(2, 4, 4) / 4 fit", context=", y[t-1]")
    data = {"y": "AACNGGT", "x": "low"}
    assert model.score(data).terms["y"] == pytest.approx(4 * np.log(4))
    for data_sets in ([data], [{"y": "AAC", "x": "low low low"}, {"y": "GGT", "x": ["low"] * 3}]):
        rows = model.fit(data_sets).params["E"][0]
        np.testing.assert_allclose(rows[[0, 2]], [[0.5, 0.5, 0, 0], [0, 0, 0.5, 0.5]], atol=1e-3)
        np.testing.assert_allclose(rows[[1, 3]], 0.25)


def test_a_fit_to_many_words_is_that_to_each_apart(monkeypatch):
    made = hmm().simulate([{"t": n} for n in range(20, 60, 5)], seed=0)
    data_sets = [{"y": "".join("ACGT"[n] for n in each["y"])} for each in made]
    model = hmm(table=f"{ROWS} fit")
    monkeypatch.setattr("gramc.learn.trials.MOST_STEPS", 2)
    together = model.fit(data_sets).params["E"]
    monkeypatch.setattr("gramc.graph.joined.FEWEST_JOINED", 99)
    np.testing.assert_allclose(together, model.fit(data_sets).params["E"], atol=1e-6)


def test_mistakes():
    with pytest.raises(gramc.DataError, match=r"`y` holds `X` at \[2\]"):
        hmm().map({"y": "ACXT"})
    with pytest.raises(gramc.DataError, match=r"^data set 1: `y` holds `-`"):
        hmm().map([{"y": "AC"}, {"y": "A-"}, {"y": "GG"}])
    with pytest.raises(gramc.DataError, match="make a list of data sets"):
        hmm().map({"y": ["AC", "ACG"]})
    with pytest.raises(gramc.DataError, match="one for each of 4 symbols"):
        hmm(table="[[0.5, 0.5], [0.5, 0.5]]").map({"y": "AC"})
    with pytest.raises(gramc.SourceError, match="Normal data are numbers"):
        gramc.compile("field x[t] in {0, 1}\nobserve y[t] in {a, b} ~ Normal(x[t], 1)")
