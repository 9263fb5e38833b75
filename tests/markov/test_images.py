"""Probabilities and labels for images, and the paper's hierarchy."""

import numpy as np
import pytest
from scipy import special, stats

import gramc
from gramc.demos import hierarchy, regions
from oracle import Oracle

RANDOM = np.random.default_rng(0)
COUNTS = RANDOM.poisson(np.where(np.arange(24) < 11, 3, 9), (20, 24))


def test_probabilities_are_calibrated_on_the_models_own_draws():
    model, given = gramc.load("nuclei"), {"mu": [3, 5], "smooth": 0.7}
    drawn = model.simulate(given | {"i": 192, "j": 192}, seed=1)
    chance = model.mean(given | {"N": drawn["N"]}, seed=2).probabilities["C"][..., 1]
    bins = np.digitize(chance, [0.1, 0.3, 0.5, 0.7, 0.9])
    for each in range(6):
        assert drawn["C"][bins == each].mean() == pytest.approx(
            chance[bins == each].mean(), abs=0.02
        )


@pytest.mark.parametrize("method", ["gibbs", "meanfield", "bp"])
def test_no_smoothing_gives_each_pixels_own_answer(method):
    result = gramc.load("nuclei").mean(
        {"N": COUNTS, "mu": [3, 9], "smooth": 0}, method=method, seed=1
    )
    expected = special.softmax(stats.poisson([3, 9]).logpmf(COUNTS[..., None]), axis=-1)
    assert result.probabilities["C"] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("method", [None, "meanfield", "bp"])
def test_huge_smoothing_gives_probabilities(method):
    data = {"N": COUNTS, "mu": [3, 9], "smooth": 1e6}
    found = gramc.load("nuclei").mean(data, method=method, seed=1).probabilities["C"]
    assert 0 <= found.min() <= found.max() <= 1
    assert found.sum(axis=-1) == pytest.approx(1)


@pytest.mark.parametrize("seed", range(3))
def test_under_a_hard_rule_the_labels_are_the_legal_ones_most_often_right(seed):
    text = gramc.bundled()["axons"].read_text()
    data = {"p": np.random.default_rng(seed).dirichlet([0.4, 0.1, 0.4], (3, 3))}
    oracle, result = Oracle(text, data), gramc.compile(text).mean(data, seed=seed, method="gibbs")
    exact = oracle.marginals("C")
    right = np.take_along_axis(exact[None], oracle.states["C"][..., None], -1).sum(axis=(1, 2, 3))
    assert result.probabilities["C"] == pytest.approx(exact, abs=0.02)
    assert right[oracle.index(result)] > right[np.isfinite(oracle.energies)].max() - 0.05


@pytest.mark.parametrize(
    ("name", "method"), [("edges", None), ("edges", "descent"), ("contours", None)]
)
def test_the_hierarchy_beats_marr_and_hildreth(name, method):
    truth, rates = hierarchy.square(), (3, 7)
    images = np.random.default_rng(1).poisson(np.take(rates, truth), (3, *truth.shape))
    found = np.array([hierarchy.hierarchy(image, rates, name, method)[1] for image in images])
    edges = hierarchy.borders(truth)
    assert not (found[:, 0, :, 1:] & found[:, 0, :, :-1]).any()
    assert (
        hierarchy.edge_f1(found, edges)
        > hierarchy.edge_f1(hierarchy.best_marr_hildreth(images, edges), edges) + 0.2
    )


@pytest.mark.parametrize("name", ["layers", "axons"])
def test_rules_put_a_classifier_right(name):
    measured = regions.DEMOS[name](0).measured
    assert measured["pixel error"] < measured["classifier's pixel error"] / 1.5


def test_layers_of_a_wide_image_are_drawn_in_order():
    truth = np.repeat([0, 1, 2, 3], [6, 4, 12, 4])[:, None] + np.zeros(40, int)
    result = gramc.load("layers").sample({"p": 0.1 + 0.6 * np.eye(4)[truth]}, seed=0)
    assert (np.diff(result["C"], axis=1) >= 0).all()
    assert (result["C"] == truth).mean() > 0.95
