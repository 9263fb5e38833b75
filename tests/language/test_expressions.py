"""What expressions mean, each beside a value worked out by hand."""

import math

import numpy as np
import pytest
import sympy

import gramc

X = [0, 1, 2, 1]
G = [2.0, 0.0, -1.0, 4.0]
HEAD = """
param w = 2
param zero = 0
param mu = [1, 10, 100]
input g[t]
field x[t] in {0..2}
"""


def energy(line, **data):
    return gramc.compile(HEAD + line).score({"x": X, "g": G} | data).energy


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("-x[t]^2", -6),
        ("2^3^2 * x[0] + 2^-1 * x[2]", 1),
        ("x[t] * x[t+1]", 4),
        ("x[t+1] * x[t+2]", 4),
        ("w * (x[t] + x[t+1] - 1)", 2 * (4 + 4 - 4)),
        ("x[t] + x[t+1] - x[t+1]", 4),
        ("(x[t] + x[t+1] - x[t+1])^2", 5),
        ("x[-1] + x[-2] + x[9]", 3),
        ("x[t] + 2 * (x[1] + 1)", 4 + 2 + 8),
        ("t * x[t]", 8),
        ("mu[x[t]] + mu[-1] * x[1]", 221),
        ("(x[t] - 2) % 3", 1 + 2 + 0 + 2),
        ("w * x[t] % 3", 0 + 2 + 1 + 2),
        ("x[t] / 2 / 2", 1),
        ("(x[t] in {0, 2})", 2),
        ("(not x[t] == 1 and g[t] > 0 or t == 3)", 2),
        ("1 if x[t] == 0 else 10 if x[t] == 1 else 100", 121),
        ("min(x[t], g[t], 1) + max(x[t], 1.5)", 0 + 6.5),
        ("x[t] * log(x[t])", 2 * math.log(2)),
        ("zero * log(abs(g[t]))", 0),
        ("zero * (x[t] / g[t])", 0),
        ("(x[t] != 1) * (1 / g[t])", -0.5),
        ("sqrt(g[t]) if g[t] >= 0 else 0", math.sqrt(2) + 2),
        ("(-2)^x[t]", 1),
        ("(-x[t])^3", -10),
        ("cos(pi * x[t]) + tanh(zero)", 0),
        ("-log(x[t])", math.inf),
        ("x[t] * (1 / 0)", math.inf),
        ("10^10^10^10 * (x[t] == 3)", 0),
    ],
)
def test_values(body, expected):
    assert energy(f"energy {body}") == pytest.approx(expected)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("sqrt(g[t])", "is NaN at t = 2"),
        ("log(x[t])", "is −∞ at t = 0"),
        ("(x[t] - 1) / g[t]", "is NaN at t = 1"),
        ("x[t] * log(-1)", "is NaN at t = 0"),
        ("x[t] * g[t]^0.5", "is NaN at t = 2"),
    ],
)
def test_nan_and_minus_infinity_name_the_term_and_site(body, message):
    with pytest.raises(gramc.DataError, match=f"`odd` .* {message}"):
        energy(f"energy odd = {body}")


def test_a_let_is_never_split_and_is_nan_off_the_grid():
    model = gramc.compile(HEAD + "let d[t] = x[t] + x[t+1]\nenergy d[t]")
    result = model.score({"x": X, "g": G})
    assert result.energy == 7
    assert result["d"] == pytest.approx([1, 3, 3, np.nan], nan_ok=True)


def test_alphabets_that_share_symbols_compare_by_name():
    model = gramc.compile("""
        field a[t] in {red, green, blue}
        field b[t] in {blue, red}
        energy (a[t] == b[t]) + 10 * ((green if t else red) == a[t])""")
    assert model.score({"a": [0, 1, 2], "b": [1, 1, 0]}).energy == 22
    assert model.score({"a": ["red", "green", "blue"], "b": "red red blue"}).energy == 22


def test_names_of_python_and_sympy_are_plain_names():
    model = gramc.compile("""
        param lambda = 2
        param np = 3
        param E = 5
        param formula = 7
        input I[N]
        field Real[N] in {None, True}
        energy lambda * np * E * formula * I[N] * (Real[N] == True)""")
    assert model.score({"I": [1, 2], "Real": [0, 1]}).energy == 420
    assert model.sample({"I": [-1, 2]}, method="gibbs", sweeps=1)["Real"].tolist() == [[1, 0]]


def test_the_longest_sum_and_the_deepest_nest():
    long = " + ".join(f"{n} * x[t]" for n in range(10_000))
    assert energy(f"energy {long}") == 4 * sum(range(10_000))
    assert energy("energy " + "abs(1 + w * " * 50 + "x[0]" + ")" * 50) == 2**50 - 1
    assert energy("energy " + "tanh(w * " * 99 + "x[0]" + ")" * 99) == 0


def test_terms_are_sympy_expressions():
    bonds = gramc.load("ising").energy["bonds"]
    values = {"beta": 0.5, "s[i, j]": 1, "s[i, j+1]": -1, "s[i+1, j]": -1}
    assert bonds.subs(
        {sympy.Symbol(name): value for name, value in values.items()}
    ) == pytest.approx(1)
