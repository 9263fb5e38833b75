"""Exact counts, against published sequences and recurrences."""

import json
from decimal import Decimal

import numpy as np
import pytest
from click.testing import CliRunner

import gramc
from gramc.cli import main

COLOURS = "field x[i, j] in {0..2}\nforbid x[i, j] == x[i+1, j]\nforbid x[i, j] == x[i, j+1]"
APART = "field x[i, j] in {0, 1}\nforbid x[i, j] and x[i+1, j]\nforbid x[i, j] and x[i, j+1]"
NO_11 = 'grammar G over {0, 1} { forbid "11" }\nfield x[b, t] in {0, 1}\nx follows G along t'


def fibonacci(n):
    a, b = 0, 1
    for _ in range(n):
        a, b = b, a + b
    return a


@pytest.mark.parametrize(
    ("model", "counts"),
    [
        ("hard_squares", {1: 2, 2: 7, 3: 63, 4: 1234, 5: 55447}),
        ("axis i periodic, j periodic\n" + APART, {2: 7, 3: 34, 4: 743, 5: 25531}),
        ("dominoes", {2: 2, 3: 0, 4: 36, 6: 6728, 12: 53060477521960000}),
        (COLOURS, {1: 3, 2: 18, 3: 246, 4: 7812}),
        ("ising", {300: 2**90000}),
    ],
    ids=["hard squares", "on a torus", "dominoes", "colourings", "no hard rule"],
)
def test_grids(model, counts):
    model = gramc.compile(model) if "\n" in model else gramc.load(model)
    found = {n: model.count({"i": n, "j": n}) for n in counts}
    assert found == counts
    assert {type(each) for each in found.values()} == {int}


def test_words():
    line = "field x[t] in {0, 1}\nx follows G along t\n"
    runs = gramc.compile(line + 'grammar G over {0, 1} { forbid "0000", "1111" }')
    assert [runs.count({"t": n}) for n in range(1, 9)] == [2, 4, 8, 14, 26, 48, 88, 162]
    limited = gramc.compile(line + 'grammar G over {0, 1} { forbid "11", "0000" }')
    assert limited.count({"t": 14}) == 318


def test_long_lines_with_pins():
    model = gramc.compile(NO_11)
    assert model.count({"b": 2, "t": 30_000}) == fibonacci(30_002) ** 2
    x = np.full((3, 5000), np.nan)
    x[0, 1000], x[1:, 20] = 0, 1
    expected = fibonacci(1002) * fibonacci(4001) * (fibonacci(21) * fibonacci(4980)) ** 2
    assert model.count({"x": x}) == expected
    x[0, 7:9] = 1
    assert model.count({"x": x}) == 0


def test_a_long_strip():
    assert gramc.load("dominoes").count({"i": 2, "j": 1000}) == fibonacci(1001)


@pytest.mark.parametrize(
    ("size", "message"), [((256, 256), "cannot be counted"), ((30_000, 6), "too long")]
)
def test_a_hopeless_count_is_refused(size, message):
    with pytest.raises(gramc.DataError, match=message):
        gramc.load("hard_squares").count(dict(zip("ij", size, strict=True)))


def test_the_command_line():
    def printed(*arguments):
        return CliRunner().invoke(main, ["run", *arguments, "--task", "count"]).output

    assert "count: 6728\n" in printed("dominoes", "i=6", "j=6")
    assert json.loads(printed("dominoes", "i=6", "j=6", "--json"))["count"] == 6728
    assert Decimal(json.loads(printed("ising", "i=200", "j=200", "--json"))["count"]) == 2**40000
