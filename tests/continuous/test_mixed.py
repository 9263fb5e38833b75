"""`map` of labels together with real fields finds the good minimum, from no start."""

import itertools

import numpy as np
import pytest
from scipy import fft, ndimage

import gramc

SHADED = """
    param amp = 40
    param sd = 10
    param stiff = 0.5
    field C[i, j] in {0, 1}
    field b[i, j] in real
    observe N[i, j] ~ Normal(b[i, j] + amp * C[i, j], sd)
    energy stiff * ((b[i, j+1] - b[i, j])^2 + (b[i+1, j] - b[i, j])^2)
    energy 1.5 * ((C[i, j] != C[i, j+1]) + (C[i, j] != C[i+1, j]))
"""


def spots_in_uneven_light(shape):
    random, (i, j) = np.random.default_rng(0), np.indices(shape)
    seeds = np.zeros(shape, bool)
    seeds[10::24, 12::27] = True
    spots = ndimage.distance_transform_edt(~seeds) < 5.5
    light = 45 * np.exp(-((i - 10) ** 2 + (j - 0.7 * shape[1]) ** 2) / (0.5 * i.size))
    return spots, light + 40 * spots + random.normal(0, 4, shape)


def best_background(residual, stiffness):
    waves = np.ix_(*(2 - 2 * np.cos(np.pi * np.arange(n) / n) for n in residual.shape))
    return fft.idctn(fft.dctn(residual) / (1 + 2 * stiffness * sum(waves)))


@pytest.mark.parametrize(
    ("shape", "dark", "scale"),
    [((48, 54), False, 1), ((72, 81), True, 1e-9), ((72, 81), False, 1e9)],
)
def test_spots_are_found_on_a_smooth_background_in_either_polarity(shape, dark, scale):
    model, (spots, image) = gramc.compile(SHADED), spots_in_uneven_light(shape)
    labels, image = (~spots, -image) if dark else (spots, image)
    data = {"N": scale * image, "amp": 40 * scale, "sd": 10 * scale, "stiff": 0.5 / scale**2}
    result = model.map(data)
    true = {"C": labels * 1, "b": scale * best_background(image - 40 * labels, 50)}
    assert result.energy <= model.score(data | true).energy + 1e-3
    assert (result["C"] != labels).mean() < 0.01
    wanted = best_background(image - 40.0 * result["C"], 50)
    assert result["b"] / scale == pytest.approx(wanted, abs=0.04)


def test_small_models_reach_the_lowest_of_all_labellings():
    model, size = gramc.compile(SHADED), (3, 4)
    labellings = np.array(list(itertools.product((0, 1), repeat=12))).reshape(-1, *size)
    units = np.eye(12).reshape(-1, *size)
    rough = np.eye(12) - np.array([best_background(each, 2).ravel() for each in units])
    borders = sum(np.abs(np.diff(labellings, axis=a)).sum(axis=(1, 2)) for a in (1, 2))
    for seed in range(5):
        random = np.random.default_rng(seed)
        image = 40 * (random.random(size) < 0.4) + random.normal(0, 15, size)
        residuals = (image - 40 * labellings).reshape(-1, 12)
        energies = ((residuals @ rough) * residuals).sum(axis=1) / 200 + 1.5 * borders
        found = model.map({"N": image, "stiff": 0.02}).energy
        assert found - 12 * np.log(10 * np.sqrt(2 * np.pi)) == pytest.approx(energies.min())


def test_a_concave_corner_keeps_the_jumps():
    model = gramc.compile("""
        field x[t] in real
        observe y[t] ~ Normal(x[t], 1)
        energy min(20 * (x[t+1] - x[t])^2, 4)
    """)
    truth = np.repeat([0.0, 7, -3, 4], 30)
    y = truth + np.random.default_rng(0).normal(size=120)
    result = model.map({"y": y})
    assert np.flatnonzero(abs(np.diff(result["x"])) > 1).tolist() == [29, 59, 89]
    assert result.energy <= model.map({"y": y}, start={"x": truth}).energy + 1e-3
