"""The choice of block, and default runs: right draws, or an error that says why not."""

import re

import numpy as np
import pytest
from scipy import stats

import gramc
from blocks import grids
from gramc.constraints.legal import legal_starts
from gramc.mcmc import blocks
from gramc.mcmc.blocks import choice
from gramc.mcmc.chains import Chains


def plan(text, n, **data):
    return blocks.describe(gramc.compile(text).graph({"i": n, "j": n, **data}))


@pytest.mark.parametrize(
    ("text", "n", "block", "connectivity"),
    [
        (grids.DOMINOES, 6, "the whole grid", "proved"),
        (grids.DOMINOES, 16, "strips of 2 along i and strips of 2 along j", "tested"),
        (grids.colouring(3), 32, "lines along i and lines along j", "tested"),
        (grids.run_length(2, 4), 32, "strips of 3", "tested"),
        (grids.run_length(2, 7), 32, "strips of 2", "tested"),
        (grids.run_length(1, 2), 32, "strips of 4", "failed"),
        (grids.EVEN_SHIFT, 32, "strips of 2", "tested"),
        (
            grids.EVEN_SHIFT.replace("x follows G along j", "energy x[i, j] * x[i, j+1]"),
            32,
            "lines along i,",
            "proved",
        ),
        (
            "field x[i, j] in {0, 1}\nenergy x[i, j] * x[i+25, j+25]\nforbid x[i, j] < x[i, j+30]",
            64,
            "tiles",
            "failed",
        ),
    ],
    ids=[
        "small",
        "dominoes",
        "colours",
        "(2,4)",
        "(2,7)",
        "(1,2)",
        "even",
        "one axis",
        "far apart",
    ],
)
def test_the_block_chosen(text, n, block, connectivity):
    described = plan(text, n)
    assert described.startswith(block)
    assert f"connectivity {connectivity}" in described


@pytest.mark.parametrize("whole", [True, False], ids=["whole", "in blocks"])
@pytest.mark.parametrize(
    ("text", "n", "count"),
    [
        (grids.DOMINOES, 4, 36),
        (grids.DOMINOES, 6, 6728),
        (grids.colouring(3), 3, 246),
        (grids.run_length(1, 3), 5, 2148),
    ],
    ids=["dominoes of 4", "dominoes of 6", "colours", "run lengths"],
)
def test_small_grids_are_uniform(text, n, count, whole, monkeypatch):
    if not whole:
        monkeypatch.setattr(choice.Chooser, "whole", lambda self: [])
    result = gramc.compile(text).sample(
        {"i": n, "j": n}, max(3000, 2 * count), seed=0, method="gibbs"
    )
    seen = np.unique(result["x"], axis=0, return_counts=True)[1]
    assert (result.diagnostics["block"] == "the whole grid") == whole
    assert stats.chisquare(np.pad(seen, (0, count - len(seen)))).pvalue > 1e-4


def test_a_small_torus_is_uniform_over_its_winding_sectors():
    draws = gramc.compile(grids.DOMINOES + grids.TORUS).sample(draws=8000, seed=0, method="gibbs")[
        "x"
    ]
    seen = np.unique(draws, axis=0, return_counts=True)[1]
    assert len(seen) == 272
    assert stats.chisquare(seen).pvalue > 1e-4


@pytest.mark.parametrize(
    "text",
    [grids.DOMINOES + grids.TORUS, grids.colouring(3, grids.TORUS), grids.run_length(1, 2)],
    ids=["dominoes on a torus", "colours on a torus", "(1,2)"],
)
def test_what_cannot_mix_is_refused_unless_sweeps_are_given(text):
    model, data = gramc.compile(text), {"i": 24, "j": 24}
    with pytest.raises(gramc.NotConverged, match="separate pieces"):
        model.sample(data, seed=0)
    result = model.sample(data, seed=0, sweeps=1)
    assert result.diagnostics["connectivity"] == "failed"
    assert np.isfinite(result.energy).all()


def test_a_hole_in_a_tiling_needs_a_block_that_surrounds_it():
    notch, speck, hole = np.full((3, 20, 20), np.nan)
    notch[:6, 9:11] = speck[9, 9:11] = hole[7:13, 9:11] = 0, 1
    assert re.match(r"strips of 2.*tested", plan(grids.DOMINOES, 20, x=notch))
    assert re.match(r"strips of 3.*tested", plan(grids.DOMINOES, 20, x=speck))
    assert re.search(r"failed.*sites inside it are fixed", plan(grids.DOMINOES, 20, x=hole))


def test_symbols_that_the_data_rule_out_do_not_count_as_a_way_through():
    """Were `outside` allowed everywhere, single lines would connect the diamond's tilings."""
    model = gramc.load("aztec")
    assert re.match(r"strips of 2.*tested", blocks.describe(model.graph()))
    draws = model.sample({"order": 3}, 3000, seed=0, method="gibbs")["x"]
    seen = np.unique(draws, axis=0, return_counts=True)[1]
    assert len(seen) == 2 ** (3 * 4 // 2)
    assert stats.chisquare(seen).pvalue > 1e-4


def test_the_density_of_hard_squares():
    problem = gramc.compile(grids.HARD_SQUARES_ON_A_TORUS).graph({"i": 64, "j": 64})
    options = gramc.solving.Options(seed=0, threads=1)
    chains = Chains([blocks.block_gibbs(problem, options, legal_starts(problem, options, 4))], 4)
    chains.advance(np.ones(50), False)
    chains.advance(np.ones(100), True)
    assert chains.tallies()["x"][..., 1].mean() == pytest.approx(0.226571, abs=0.001)


def test_a_domino_lies_in_the_corner_half_the_time():
    chances = (
        gramc.load("dominoes").mean({"i": 12, "j": 12}, seed=0, method="gibbs").probabilities["x"]
    )
    np.testing.assert_allclose(chances[0, 0], [0.5, 0, 0.5, 0], atol=0.03)
    np.testing.assert_allclose(chances[:, :-1, 0], chances[:, 1:, 1])


@pytest.mark.parametrize("name", ["rll", "even_shift", "hard_squares", "ice", "aztec"])
def test_bundled_models_give_legal_draws(name):
    model = gramc.load(name)
    result = model.sample(seed=0, sweeps=3)
    assert np.isfinite(model.score({n: result[n][0] for n in result.fields}).energy)
