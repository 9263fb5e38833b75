"""The bundled `nuclei` on what cameras save."""

import re

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import gramc

MODEL = gramc.load("nuclei")
ROWS, COLUMNS = np.indices((96, 96))
DISCS = np.hypot(ROWS % 32 - 15, COLUMNS % 32 - 17) < 8


def dice(found, truth=DISCS):
    return 2 * ((found > 0) & truth).sum() / (np.count_nonzero(found) + truth.sum())


def mask(image, **given):
    return MODEL.map({"N": image} | given, seed=0)["C"]


def photons(dark, bright, blur=0, seed=0):
    light = ndimage.gaussian_filter(np.where(DISCS, float(bright), dark), blur)
    return np.random.default_rng(seed).poisson(light)


def through_a_camera(counts):
    return np.rint(100 + 2.3 * counts + np.random.default_rng(1).normal(0, 2, counts.shape))


IMAGES = {
    "dim": photons(0.5, 3),
    "bright": photons(30, 90, blur=1),
    "read noise": through_a_camera(photons(2, 8)),
    "saturated": photons(20, 900, blur=0.5).clip(max=255),
    "no noise": 50 + 100 * DISCS,
}


@pytest.mark.parametrize("kind", IMAGES)
def test_no_change_of_units_changes_the_mask(kind):
    image = IMAGES[kind]
    plain = MODEL.map({"N": image})
    assert dice(plain["C"]) > 0.88
    for scale, shift in ((1 / 255, 0), (2, 100), (1e-9, 0), (7, -1e6)):
        changed = MODEL.map({"N": image * scale + shift})
        assert np.array_equal(changed["C"], plain["C"])
        assert (changed.params["mu"] - shift) / scale == pytest.approx(plain.params["mu"], rel=1e-3)


def test_given_means_are_in_the_units_of_the_data():
    image, mu = IMAGES["dim"], np.array([0.5, 3])
    assert np.array_equal(mask(image / 255, mu=mu / 255), mask(image, mu=mu))
    assert np.array_equal(mask(2 * image + 100, mu=2 * mu + 100), mask(image, mu=mu))


@pytest.mark.parametrize("kind", ["dim", "bright", "read noise"])
def test_defective_pixels_are_neither_a_class_nor_objects(kind):
    image = IMAGES[kind] + 1000
    image[::32, 1::32], image[64, 30:32], image[5, 2], image[:, 63] = 65535, 9000, 0, 20000
    found = mask(image)
    assert dice(np.delete(found, 63, 1), np.delete(DISCS, 63, 1)) > dice(mask(IMAGES[kind])) - 0.02
    assert not found[::32, 1::32].any()


@pytest.mark.parametrize(
    "image",
    [
        photons(0.02, 0.02),
        photons(5, 5),
        photons(5, 5, seed=1) + 4000 * (ROWS * COLUMNS == 77),
        photons(400, 400),
        through_a_camera(photons(1, 1)),
        np.random.default_rng(0).normal(size=(96, 96)),
        np.random.default_rng(0).random((96, 96)),
        np.rint(np.random.default_rng(0).lognormal(0, 0.7, (96, 96))),
        np.rint(100 + 30 * np.random.default_rng(0).gamma(photons(0.3, 0.3))),  # an EMCCD
        np.zeros((96, 96)),
        np.full((3, 5), 255),
    ],
)
def test_an_empty_field_has_no_object(image):
    result = MODEL.mean({"N": image}, seed=0, sweeps=50)
    assert not mask(image).any()
    assert result.probabilities["C"][..., 1].mean() < 0.01
    assert "only one class" in result.notes[-1]


def test_one_small_nucleus_is_not_an_empty_field():
    truth = np.hypot(*(np.indices((256, 256)) - 90)) < 5
    assert dice(mask(np.random.default_rng(0).poisson(4 + 8 * truth)), truth) > 0.85


def test_without_smoothing_scattered_classes_are_still_fitted():
    counts = np.random.default_rng(0).poisson(np.random.default_rng(1).choice([2, 30], (64, 64)))
    assert MODEL.map({"N": counts, "smooth": 0}).params["mu"] == pytest.approx([2, 30], abs=0.5)


def test_dark_nuclei_get_the_means_to_give():
    image = through_a_camera(photons(60, 25))
    [note] = MODEL.map({"N": image}).notes
    assert dice(mask(image, mu=[*map(float, re.search("mu=(.*),(.*)`", note).groups())])) > 0.97
    assert not MODEL.map({"N": -image}).notes


@pytest.mark.parametrize("mu", [[3, 9], [30, 36]])
def test_its_own_draws_give_back_its_params(mu):
    counts = MODEL.simulate({"i": 128, "j": 128, "mu": mu, "smooth": 0.7}, seed=1, sweeps=100)["N"]
    fitted = MODEL.fit([{"N": counts, "smooth": 0.7}])
    assert counts.dtype.kind == "i"
    assert fitted.params["mu"] == pytest.approx(mu, rel=0.02)


def test_faint_counts_keep_their_poisson_answer(shared):
    data = {"N": np.load(shared / "cases/faint.npy"), "mu": [10, 11]}
    assert MODEL.mean(data).probabilities["C"][..., 1].mean() == pytest.approx(0.530, abs=0.002)


def test_probabilities_are_not_certain_where_they_are_wrong(shared):
    image, truth = (
        np.asarray(Image.open(shared / f"data/nuclei/0280fa8f{end}.png").convert("L"))
        for end in ("", "_mask")
    )
    chance = MODEL.mean({"N": image}, seed=0).probabilities["C"][..., 1]
    assert dice(chance > 0.5, truth > 0) > 0.93
    assert (abs(chance - 0.5)[(chance > 0.5) != (truth > 0)] > 0.49).mean() < 0.15


def test_a_camera_in_a_model_of_ones_own():
    model = gramc.compile("""
        param level = [1, 2, 3] fit
        param gain = 1 fit
        param black = 0 fit
        field x[t] in {0..2}
        observe y[t] ~ Camera(level[x[t]], gain, black, 0, level[x[t]])
        energy 4 * (x[t] != x[t+1])
    """)
    truth = np.repeat([0, 2, 1, 0, 1, 2] * 5, 100)
    y = 500 + 4 * np.random.default_rng(0).poisson(np.take([1, 6, 15], truth))
    result = model.map({"y": y})
    assert (result["x"] == truth).mean() > 0.99
    assert (result.params["gain"], result.params["black"]) == pytest.approx((4, 500))
