"""Binding: arrays as people hold them, and what is said of wrong ones."""

import numpy as np
import pytest
from scipy import stats

import gramc

COUNTS = np.random.default_rng(0).poisson(np.tile([[3] * 9 + [9] * 8], (12, 1)))
OPTIONS = {"sweeps": 8, "seed": 1}


def probabilities(counts):
    return gramc.load("nuclei").mean({"N": counts, "mu": [3, 9]}, **OPTIONS).probabilities["C"]


@pytest.mark.parametrize(
    "held",
    [
        np.asfortranarray(COUNTS),
        np.repeat(COUNTS, 2, axis=1)[:, ::2],
        COUNTS[::-1].copy()[::-1],
        COUNTS.astype(">u2"),
        COUNTS.astype(np.float32),
        COUNTS.astype(np.uint8),
        np.ma.masked_array(COUNTS),
        COUNTS.tolist(),
    ],
    ids=["transposed", "strided", "reversed", "big-endian", "float32", "bytes", "masked", "lists"],
)
def test_any_layout_gives_the_plain_result(held):
    assert np.array_equal(probabilities(held), probabilities(COUNTS))


def test_masked_data_are_not_observed():
    hidden = COUNTS > 7
    masked, gaps = np.ma.masked_array(COUNTS, hidden), np.where(hidden, np.nan, COUNTS)
    assert np.array_equal(probabilities(masked), probabilities(gaps))
    assert not np.array_equal(probabilities(masked), probabilities(COUNTS))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({}, r"`N`\[i, j\] is needed"),
        ({"n": COUNTS}, "Did you mean `N`"),
        ({"N": COUNTS, "border": 1}, "is an energy, and cannot be given"),
        ({"N": COUNTS[0]}, r"shape \(17,\), but needs 2 axes"),
        ({"N": COUNTS, "C": np.zeros((12, 3))}, r"\(12, 3\).*\(12, 17\)"),
        ({"N": COUNTS, "i": 5}, "was given as 5"),
        ({"N": COUNTS, "i": 0}, "whole number from 1"),
        ({"N": COUNTS + np.inf}, "holds inf"),
        ({"N": COUNTS * 1j}, "real numbers"),
        ({"N": "cells.png"}, "not text"),
        ({"N": [[1, 2], [3]]}, "even rows"),
        ({"N": COUNTS[:0]}, "is empty"),
        ({"N": COUNTS, "C": 255 * (COUNTS > 5)}, "0 for background, 1 for object.*0/255"),
        ({"N": COUNTS, "mu": [1, 2, 3]}, "3 entries .* each of 2 symbols"),
        ({"N": COUNTS, "mu": 3}, "but was given one number"),
        ({"N": COUNTS, "gain": -1}, "`N` .* is NaN at i = 0, j = 0"),
        ({"N": COUNTS, "smooth": np.nan}, "`border` .* is NaN"),
    ],
)
def test_wrong_data(data, message):
    with pytest.raises(gramc.DataError, match=message):
        gramc.load("nuclei").sample({"mu": [3, 9]} | data, sweeps=1)


def test_negative_counts():
    with pytest.raises(gramc.DataError, match="counts of 0 or more"):
        gramc.compile("field x[t] in {1, 2}\nobserve y[t] ~ Poisson(x[t])").map({"y": [1, -3]})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sweep": 3}, "Did you mean `sweeps`"),
        ({"sweeps": 0}, "whole number from 1"),
        ({"draws": 2.5}, "whole number"),
        ({"seed": -1}, "whole number from 0"),
        ({"method": "gibs"}, "Did you mean `gibbs`"),
        ({"method": "chain"}, "does not apply"),
        ({"temperature": 0}, "above 0"),
        ({"record": "bond"}, "Did you mean `bonds`"),
        ({"start": {"s": np.ones((3, 3))}}, r"\(3, 3\), but the field has \(8, 8\)"),
        ({"draws": 10**12}, "memory limit"),
    ],
)
def test_wrong_options(options, message):
    with pytest.raises(gramc.DataError, match=message):
        gramc.load("ising").sample({"i": 8, "j": 8}, **options)


def test_score_has_the_whole_likelihood():
    model = gramc.compile("""
        param rate = [0.5, 4]
        param table = [[0.7, 0.2, 0.1], [0.1, 0.1, 0.8]]
        field x[t] in {0, 1}
        observe a[t] ~ Poisson(rate[x[t]])
        observe b[t] ~ Normal(x[t], 0.3)
        observe c[t] ~ Bernoulli(0.2 + 0.5 * x[t])
        observe d[t] ~ Categorical(table[x[t]])""")
    x = np.array([0, 1, 1])
    data = {"x": x, "a": [0, 5000, 2], "b": [0.1, np.nan, -1], "c": [1, 0, 1], "d": [1, 2, np.nan]}
    assert model.score(data).terms == pytest.approx(
        {
            "a": -stats.poisson([0.5, 4, 4]).logpmf(data["a"]).sum(),
            "b": -np.nansum(stats.norm(x, 0.3).logpdf(data["b"])),
            "c": -np.log([0.2, 0.3, 0.7]).sum(),
            "d": -np.log([0.2, 0.8]).sum(),
        }
    )
    drawn = model.simulate({"x": np.arange(40_000) % 2}, seed=0)
    means = [[drawn[name][symbol::2].mean() for symbol in (0, 1)] for name in "abcd"]
    assert np.array(means) == pytest.approx(
        np.array([[0.5, 4], [0, 1], [0.2, 0.7], [0.4, 1.7]]), abs=0.04
    )
    assert drawn.energy == pytest.approx(model.score(dict(drawn)).energy)


def test_simulate_draws_the_fields_and_leaves_gaps_off_the_grid():
    model = gramc.compile(
        "axis t = 5\nfield x[t] in {-1, 1}\nobserve y[t] ~ Normal(x[t] + 3 * x[t-1], 1e-9)"
    )
    one, many = model.simulate(seed=1), model.simulate(draws=7, seed=1)
    assert np.isnan(one["y"][0])
    assert one["y"][1:] == pytest.approx(one["x"][1:] + 3 * one["x"][:-1])
    assert many["y"][:, 1:] == pytest.approx(many["x"][:, 1:] + 3 * many["x"][:, :-1])


def test_an_illegal_field_scores_infinity_with_its_place():
    model = gramc.compile("field x[i, j] in {0, 1}\nforbid x[i, j] and x[i+1, j]")
    result = model.score({"x": [[0, 0, 1], [0, 1, 0], [0, 1, 0]]})
    assert result.energy == np.inf
    assert result.broken == "`forbid` (<text>:2:1) is broken at i = 1, j = 1"


def test_results_hold_values_in_a_type_that_subtracts():
    result = gramc.compile(
        "axis t = 500\nfield x[t] in {-100, 0, 100}\nfield y[t] in {0..255}"
    ).sample(seed=0)
    assert np.diff(result["x"]).min() == -200
    assert np.diff(result["y"]).min() < 0 < result["y"].max() - 127
