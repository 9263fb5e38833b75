"""The bundled models that can be fitted, on data whose truth is known."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax

import gramc


def test_hmm_finds_stretches_rich_in_g_and_c():
    rng, truth = np.random.default_rng(0), np.repeat(np.arange(12) % 2, 250)
    rows = np.array([[0.4, 0.1, 0.1, 0.4], [0.1, 0.4, 0.4, 0.1]])
    result = gramc.load("hmm").map({"y": "".join(rng.choice([*"ACGT"], p=rows[x]) for x in truth)})
    order = np.argsort(result.params["emission"][:, 1])
    assert result.params["emission"][order] == pytest.approx(rows, abs=0.04)
    assert np.mean(order[truth] == result["x"]) > 0.97


def test_tagger_reaches_the_maximum_of_a_large_table():
    """On sentences of one token it is logistic regression, which scipy solves."""
    rng, tags, features = np.random.default_rng(0), 3, 800
    word = np.column_stack([rng.integers(5, features, 1500), rng.integers(-1, 5, 1500)])
    x = np.where(rng.random(1500) < 0.8, word[:, 0] % tags, rng.integers(tags, size=1500))
    design = (word[..., None] == np.arange(features)).sum(axis=1).astype(float)

    def loss(flat):
        logs = log_softmax(design @ (W := flat.reshape(features, tags)), axis=1)
        slope = design.T @ (np.exp(logs) - np.eye(tags)[x]) + W / 4
        return flat @ flat / 8 - logs[np.arange(len(x)), x].sum(), slope.ravel()

    sizes, model = {"tags": tags, "features": features}, gramc.load("tagger")
    fit = model.fit([{"word": w[None], "x": t[None]} | sizes for w, t in zip(word, x, strict=True)])
    least = minimize(loss, np.zeros(features * tags), jac=True, method="L-BFGS-B").fun
    assert fit.diagnostics["settled"]
    assert loss(fit.params["W"].ravel())[0] == pytest.approx(least, abs=0.5)
    assert np.mean(model.map({"word": word} | fit.params)["x"] == x) > 0.8


def fibre():
    return np.digitize(np.hypot(*np.indices((20, 20)) - 9.5), [4.5, 7.5]).choose([2, 1, 0])


def stack():
    return np.repeat([0, 1, 2, 3], [5, 4, 11, 4])[:, None] + np.zeros(8, int)


@pytest.mark.parametrize(("name", "truth"), [("axons", fibre()), ("layers", stack())])
def test_a_biased_classifier_is_put_right_only_by_fit(name, truth):
    model, labels, rng = gramc.load(name), truth.max() + 1, np.random.default_rng(0)
    scores = np.eye(labels)[truth] + rng.normal(0, 0.3, (2, *truth.shape, labels))
    seen, new = np.exp(log_softmax(scores + 1.5 * (np.arange(labels) == 0), axis=-1))
    before = model.map({"p": new})
    scribbles = np.where(rng.random(truth.shape) < 0.1, truth, np.nan)
    assert model.map({"p": new, "C": scribbles}).params["smooth"] == before.params["smooth"]
    fit = model.fit([{"p": seen, "C": truth}])
    after = model.map({"p": new} | fit.params)
    assert np.mean(after["C"] != truth) < np.mean(before["C"] != truth) / 3
