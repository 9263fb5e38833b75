"""Many weights from few images: the default prior, where the model is true and where it is not."""

import numpy as np
import pytest
from scipy import ndimage

import gramc

LAYERS = gramc.compile("""
    alphabet Layer = {above, first, second, below}
    param W = zeros(Layer, k) fit
    param bias = zeros(Layer) fit
    param u = ones(n) fit
    param v = ones(n) fit
    param n = 20
    grammar Stack over Layer { Column -> above+ first{~u} second{~v} below+ }
    input f[i, j, k]
    field C[i, j] in Layer
    C follows Stack along i
    energy -sum(k: W[C[i, j], k] * f[i, j, k]) - bias[C[i, j]]""")


def scan(seed, columns=96):
    rng = np.random.default_rng(seed)
    waves = ndimage.gaussian_filter1d(rng.normal(size=(3, columns)), 10, mode="wrap")
    depths = np.cumsum([[12], [6], [8]] * np.exp(1.2 * waves), axis=0)
    truth = (np.arange(48)[:, None, None] >= depths).sum(axis=1)
    image = np.array([1, 3, 2, 3.5])[truth] * rng.gamma(4, 1 / 4, truth.shape)
    blurs = [(width, order) for width in (0.7, 1.2, 2, 4) for order in range(3)]
    f = [ndimage.gaussian_filter(image, (w, 2 * w), order=(order, 0)) for w, order in blurs]
    return {"f": np.stack(f, axis=-1), "C": truth}


def wrong(params, scans):
    return np.mean([LAYERS.map({"f": s["f"]} | params)["C"] != s["C"] for s in scans])


@pytest.mark.slow
def test_one_scan_teaches_as_much_as_it_can_in_any_units(monkeypatch):
    seen, new = scan(0), [scan(seed) for seed in range(1, 5)]
    fit = LAYERS.fit([seen])
    assert fit.diagnostics["settled"]
    assert fit.diagnostics["redundancy"] > 3
    units = np.logspace(-4, 4, 12)
    other = LAYERS.fit([seen | {"f": (seen["f"] + 50) * units}])
    moved = [each | {"f": (each["f"] + 50) * units} for each in new]
    assert wrong(other.params, moved) == pytest.approx(wrong(fit.params, new), abs=0.003)
    monkeypatch.setattr("gramc.learn.piecewise.FEW_WEIGHTS", 10**9)
    assert wrong(fit.params, new) < 0.7 * wrong(LAYERS.fit([seen]).params, new)


def test_a_true_model_keeps_its_likelihood_though_its_features_are_smooth():
    """Twice the gain of the maximum over the truth is about the number of weights that matter."""
    rng, lengths = np.random.default_rng(0), np.exp(-(((np.arange(20) - 7) / 3) ** 2) / 2)
    f = ndimage.gaussian_filter(rng.normal(size=(32, 800, 12)), (1, 10, 0))
    truth = {"W": rng.normal(0, 2, (4, 12)), "bias": np.zeros(4), "u": lengths, "v": lengths}
    data = {"f": f, "C": LAYERS.sample({"f": f} | truth, seed=0)["C"][0]}
    fit = LAYERS.fit([data])
    assert fit.diagnostics["redundancy"] < 2
    assert 15 < fit.log_likelihood - LAYERS.evidence(data | truth).log_likelihood < 60
