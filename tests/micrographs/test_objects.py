"""`nuclei_objects` and `nuclei_3d`, on drawn nuclei that touch, and on real ones."""

from functools import cache

import numpy as np
import pytest
import tifffile
from scipy import ndimage

import gramc
from gramc.cli.truth import dice, matching, numbered
from micrographs.blobs import crowd

MODEL = gramc.load("nuclei_objects")
IMAGE, LABELS = crowd((110, 130), 1, 9, seed=0, tries=80)


def f1(found, true):
    return matching(numbered(found), numbered(true))["f1"]


@cache
def plain():
    return MODEL.map({"N": IMAGE})["objects"]


def test_nuclei_that_touch_are_parted():
    assert f1(plain(), LABELS) > 0.95 > f1(LABELS > 0, LABELS)
    assert dice(plain() > 0, LABELS > 0) > 0.92


@pytest.mark.parametrize("image", [IMAGE / 255, 2 * IMAGE + 100, 500 - IMAGE])
def test_gain_offset_and_polarity_change_nothing(image):
    assert (MODEL.map({"N": image})["objects"] != plain()).mean() < 1e-3


def test_turning_the_image_turns_the_objects():
    turned = np.rot90(MODEL.map({"N": np.rot90(IMAGE)})["objects"], -1)
    assert f1(turned, plain()) == 1
    assert dice(turned > 0, plain() > 0) > 0.995


def test_uneven_light_and_a_stain():
    lit = IMAGE + np.linspace(0, 60, IMAGE.shape[1])
    stained = 240 * np.exp(-IMAGE[..., None] / [90, 60, 200])
    for image in (lit, stained):
        assert f1(MODEL.map({"N": image})["objects"], LABELS) > 0.9


def test_a_few_glaring_nuclei_do_not_set_the_scale_of_large_ones():
    image, labels = crowd((330, 390), 1, 30, seed=2, tries=60)
    glare = ndimage.gaussian_filter(np.isin(labels, [1, 2]) * 500.0, 3)
    speckle = ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 80, image.shape), 2)
    assert f1(MODEL.map({"N": image + glare + speckle * (labels > 0)})["objects"], labels) > 0.9


def test_an_empty_field_has_no_objects():
    for image in (np.random.default_rng(0).poisson(20, IMAGE.shape), 0 * IMAGE):
        assert not MODEL.map({"N": image})["objects"].any()


def test_a_stack_with_thick_slices_in_any_unit():
    image, labels = crowd((14, 60, 70), np.array([3, 1, 1]), 9, seed=1, tries=40)
    model = gramc.load("nuclei_3d")
    found, other = (model.map({"N": image, "voxel": [3 * u, u, u]})["objects"] for u in (1, 0.2))
    assert f1(found, labels) > 0.9
    assert (found != other).mean() < 1e-3


def test_a_real_crowd_that_the_weights_were_not_fitted_to(shared):
    image, true = (
        tifffile.imread(shared / "data" / "nuclei" / f"stardist{end}.tif") for end in ("", "_mask")
    )
    assert f1(MODEL.map({"N": image})["objects"], true) > 0.8
