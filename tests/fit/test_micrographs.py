"""The bundled `nuclei` on real images, beside Otsu's threshold."""

import numpy as np
import pytest
import tifffile
from PIL import Image

import gramc


def dice(found, truth):
    return 2 * (found & truth).sum() / (found.sum() + truth.sum())


def test_the_mean_with_given_rates_beats_otsu(shared):
    image, mask = (
        tifffile.imread(shared / f"data/nuclei/stardist{end}.tif") for end in ("", "_mask")
    )
    result = gramc.load("nuclei").mean({"N": image, "mu": [20, 70]}, seed=0)
    assert dice(result["C"] > 0, mask > 0) > 0.86


@pytest.mark.parametrize("name", ["00071198", "0280fa8f", "03398329"])
def test_three_photons_a_pixel_are_enough_also_in_a_sparse_field(shared, name):
    image, mask = (
        np.asarray(Image.open(shared / f"data/nuclei/{name}{end}.png").convert("L"))
        for end in ("", "_mask")
    )
    counts = np.random.default_rng(1).poisson(3 * (image / image[mask > 0].mean()))
    assert dice(gramc.load("nuclei").map({"N": counts}, seed=0)["C"] > 0, mask > 0) > 0.8
