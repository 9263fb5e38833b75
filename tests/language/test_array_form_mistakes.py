"""Mistakes in the array forms, each with what its message must name."""

import numpy as np
import pytest

import gramc

HEAD = "param w = [1, 2, 3]\ninput n[i, j]\nfield x[i, j] in {0, 1}\nfield d[i] in {A, C}\n"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("field y[a, b, c, e, f] in {0, 1}", "four"),
        ("axis i mirrored periodic", "periodic"),
        ("axis i mirored", "mirrored"),
        ("energy sum(k: x[i, j])", "`k`"),
        ("energy sum(w: x[i, j])", "`w`"),
        ("energy sum(i, i: x[i, j])", "`i`"),
        ("energy sum(x[i, j], x[i, j])", "sum"),
        ("energy mean()", "mean"),
        ("energy max(i: x[i, j])", "max"),
        ("energy sum(d[i])", "`d"),
        ("let m = sum(j: x[i, j])", "`i`"),
        ("let m = sum(x[i, j] + m)", "`m`"),
        ("energy sum(n[i, j] * (x[i+1, j] + x[i, j+1]))", "two ways|[Mm]ultiply it out"),
        ("energy x[n[i, j], j]", "`x`"),
        ("energy w[n[i, j] + x[i, j]]", "not a formula of one"),
        ("param v = zeros()", "zeros"),
        ("param v = zeros(0)", "size"),
        ("param v = ones(2.5)", "whole"),
        ("param v = ones(-1)", "size"),
        ("param v = zeros(Tag)", "`Tag`"),
        ("param v = zeros(x)", "`x`"),
        ("param v = zeros(100000, 100000, 100000)", "memory|limit"),
        ("energy zeros(3) * x[i, j]", "zeros"),
    ],
)
def test_programs(line, message):
    with pytest.raises((gramc.SourceError, gramc.DataError), match=message):
        gramc.compile(HEAD + line).score({"n": np.zeros((2, 2)), "x": np.eye(2), "d": [0, 1]})


@pytest.mark.parametrize("task", ["map", "mean", "sample"])
def test_a_function_of_too_many_unknowns(task):
    model = gramc.compile("field x[t] in {0, 1}\nenergy sum(x[t])^2")
    with pytest.raises(gramc.SourceError, match="343"):
        model.run(task, {"t": 100_000})


@pytest.mark.parametrize("value", [3, -1, 0.5, np.nan, np.inf, 2.0**32, 256])
@pytest.mark.parametrize(
    "term",
    [
        "energy w[n[i, j]] * x[i, j]",
        "energy w[n[i, j]] if x[i, j] == 1 else 0",
        "forbid w[n[i, j]] * x[i, j] > 2",
        "energy sum(j: w[n[i, j]]) * x[i, 0]",
        "field f[i, j] in real\nenergy (f[i, j] - w[n[i, j]])^2",
    ],
)
def test_data_that_are_no_index(term, value):
    n = np.zeros((40, 50))
    n[17, 23] = value
    with pytest.raises(gramc.DataError, match=r"(?s)(?=.*`[wn][`\[]).*17.*23"):
        gramc.compile(HEAD + term).map({"n": n})


def test_a_given_param_must_fit_its_zeros():
    model = gramc.compile(
        "param v = zeros(t)\ninput g[t]\nfield x[t] in {0, 1}\nenergy v[t] * x[t]"
    )
    with pytest.raises(gramc.DataError, match=r"`v.* 4 entries"):
        model.map({"g": np.zeros(5), "v": np.zeros(4)})
