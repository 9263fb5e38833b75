"""What a result's picture shows of labels."""

import io

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from gramc.pictures import checks
from gramc.pictures.backdrop import Backdrop
from gramc.pictures.cuts import VoxelGrid
from gramc.pictures.png import as_png
from gramc.result import Result


def test_cuts_share_one_scale_and_pass_through_the_object():
    labels = np.zeros((20, 100, 200), int)
    labels[3, 70, 10:30] = labels[3, 60:80, 15] = labels[1:9, 70, 15] = 1
    grid = VoxelGrid(("z", "y", "x"), labels.shape, {"z": 2.5, "y": 0.5, "x": 0.5})
    cuts = grid.cuts(labels.__getitem__)
    assert [cut.place for cut in cuts] == ["z = 3", "y = 70", "x = 15"]
    assert [cut.size for cut in cuts] == [(400, 200), (400, 200), (200, 200)]


@pytest.mark.parametrize("shape", [(3000, 900), (401, 1), (30, 5000), (5, 900, 700)])
def test_the_crop_shows_every_site_round_what_matters(shape):
    labels = np.zeros(shape, bool)
    labels[..., -25:, -40:] = True
    grid = VoxelGrid(tuple("zyx"[-len(shape) :]), shape, {})
    crop = grid.crop(grid.cuts()[0], labels.__getitem__)
    part = labels[crop.index]
    assert part.sum() >= 0.9 * labels[grid.cuts()[0].index].sum()
    assert np.all(np.array(crop.size[::-1]) >= part.shape)


def test_an_outline_is_the_rim_of_its_region():
    mask = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(40, 50)), 3) > 0
    rim = mask & ~ndimage.binary_erosion(mask, border_value=1)
    assert np.array_equal(checks.borders(mask.astype(np.uint8)), rim)


@pytest.mark.parametrize("channels", [(), (2,), (3,)])
@pytest.mark.parametrize("shape", [(30, 40), (500, 450), (6, 20, 500)])
def test_objects_are_outlined_over_any_image(shape, channels):
    axes, numbers = tuple("zyx"[-len(shape) :]), np.zeros(shape, np.int32)
    backdrop = Backdrop({"N": np.ones(shape + channels)}, {"N": axes}, objects={"cells": axes})

    def inked():
        png = as_png(backdrop, Result("map", "trw", {"cells": numbers}, {}))
        return (np.asarray(Image.open(io.BytesIO(png))) == checks.OUTLINE).all(axis=-1).sum()

    assert inked() == 0
    numbers[..., 5:15, 10:30] = 2  # whose own colour is not that of outlines
    assert inked() > 60
