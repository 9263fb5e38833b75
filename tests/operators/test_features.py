import numpy as np
import pytest
from scipy import ndimage

import gramc
from gramc.operators import apply_nonlinear, survey
from gramc.operators.neighbourhoods import Neighbourhoods
from gramc.operators.reach import reach
from gramc_compiler.errors import DataError, SourceError

BLOB_MAPS = 49


def features(image, name="features", threads=1, border="free", **arguments):
    count = BLOB_MAPS if name == "blob_features" else 4 * len(arguments.get("scales", (1, 2, 4)))
    shape = (*image.shape, count)
    return apply_nonlinear(name, arguments, image, shape, threads, [border] * image.ndim)


def texture(shape, seed=0):
    return ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 0.6)


def discs(radius, side=192, seed=0):
    random, places = np.random.default_rng(seed), np.indices((side, side))
    spacing = 4 * radius
    mask = np.hypot(*(places % spacing - spacing / 2)) < radius
    return ndimage.gaussian_filter(1.0 * mask, 0.8) + random.normal(0, 0.03, mask.shape)


def jet_by_scipy(image, steps, mode):
    soft = ndimage.gaussian_filter((image - image.mean()) / image.std(), steps, mode=mode)

    def along(values, axis, taps):
        return ndimage.correlate1d(values, taps, axis, mode=mode)

    axes = range(image.ndim)
    slopes = [along(soft, a, [-0.5, 0, 0.5]) * steps[a] for a in axes]
    hessian = [
        [
            along(soft, a, [1, -2, 1]) * steps[a] ** 2
            if a == b
            else along(slopes[a], b, [-0.5, 0, 0.5]) * steps[b]
            for b in axes
        ]
        for a in axes
    ]
    curvatures = np.linalg.eigvalsh(np.moveaxis(hessian, (0, 1), (-2, -1)))
    return [soft, np.linalg.norm(slopes, axis=0), curvatures[..., -1], curvatures[..., 0]]


@pytest.mark.parametrize(
    ("shape", "voxel", "border"),
    [
        ((50,), [1], "free"),
        ((21, 37), [1, 1], "periodic"),
        ((40, 5), [1, 0.5], "mirrored"),
        ((9, 20, 17), [2, 1, 1], "free"),
    ],
)
def test_features_are_scipys_smoothed_values_slopes_and_curvatures(shape, voxel, border):
    image, mode = texture(shape), "wrap" if border == "periodic" else "reflect"
    wanted = [m for s in (1, 2.5) for m in jet_by_scipy(image, np.divide(s, voxel), mode)]
    found = features(image, border=border, scales=[1, 2.5], voxel=voxel)
    np.testing.assert_allclose(found, np.stack(wanted, -1), atol=1e-6)


@pytest.mark.parametrize("name", survey.SURVEYED)
def test_units_and_orientation_change_nothing(name):
    image = discs(8)[:150]
    found = features(image, name)
    for other in (image * 1e-9, image * 4000 + 1e6):
        np.testing.assert_allclose(features(other, name), found, atol=1e-3)
    turned = np.rot90(features(np.rot90(image), name), -1)
    assert np.mean(np.abs(turned - found) > 1e-2) < 1e-3


def test_threads_change_nothing(monkeypatch):
    monkeypatch.setattr("gramc.operators.shifts._WORK_FOR_A_THREAD", 1)
    image = texture((31, 37))
    np.testing.assert_array_equal(features(image, threads=3), features(image))


@pytest.mark.parametrize("name", survey.SURVEYED)
@pytest.mark.parametrize("shape", [(1, 1), (1, 30), (20, 20)])
@pytest.mark.parametrize("level", [0, 0.1, np.nan])
def test_a_level_image_has_level_features(name, shape, level):
    found = features(np.full(shape, float(level)), name)
    assert np.isfinite(found).all()
    np.testing.assert_allclose(found[..., :12], 0, atol=1e-6)


def test_hot_and_missing_pixels_stay_local():
    image = discs(8)
    spoilt = image.copy()
    spoilt[3, 60], spoilt[100, 2] = 1e5, np.nan
    np.testing.assert_allclose(features(spoilt), features(image), atol=0.1)


@pytest.mark.parametrize("radius", [4, 12, 24])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_survey_finds_the_size_and_polarity_of_blobs_on_a_ramp(radius, sign):
    image = sign * discs(radius) + np.linspace(0, 1, 192)
    found = survey.surveyed("blob_features", {}, image.__getitem__, image.shape, ["free"] * 2)
    assert found.radius == pytest.approx(radius, rel=0.2)
    assert 0.5 < found.unit * sign < 1.1  # a middling height of the smoothed discs


@pytest.mark.parametrize("name", survey.SURVEYED)
def test_a_window_with_the_survey_has_the_whole_images_features(name, monkeypatch):
    monkeypatch.setattr(survey, "MOST_SURVEYED", 2**16)
    image = discs(5, 300) + np.linspace(0, 1, 300)
    seen = survey.surveyed(name, {}, image.__getitem__, image.shape, ["free"] * 2)
    halo = reach(name, {"survey": seen}, 2)[0]
    window = image[140 - halo : 160 + halo, : 20 + halo]
    part = features(window, name, survey=seen.at([140 - halo, 0]))[halo:-halo, :20]
    np.testing.assert_allclose(part, features(image, name)[140:160, :20], atol=1e-3)


def test_erosion_and_depth_are_scipys():
    near, image = Neighbourhoods([2, 1], ["mirrored"] * 2), texture((30, 41)).astype(np.float32)
    np.testing.assert_array_equal(near.lowest(image, 4), ndimage.minimum_filter(image, (5, 9)))
    mask = ndimage.gaussian_filter(image, 3) > -0.02
    wanted = np.minimum(ndimage.distance_transform_edt(mask, [2, 1]), 7)
    np.testing.assert_allclose(near.depths(mask, 7), wanted, rtol=1e-6)


def test_a_file_takes_the_number_of_maps_from_the_scales():
    text = "input N[i, j]\nlet f[i, j, k] = features(N, scales=[1, 3])\nfield C[i, j] in {0, 1}\n"
    model, image = gramc.compile(text + "energy -C[i, j] * f[i, j, 4]"), texture((12, 20))
    result = model.map({"N": image})
    np.testing.assert_array_equal(result["C"], jet_by_scipy(image, [3, 3], "reflect")[0] > 0)
    with pytest.raises(DataError, match="give 8 maps, not 5"):
        model.map({"N": image, "k": 5})
    with pytest.raises(DataError, match="must be finite"):
        model.map({"N": image + np.inf})
    with pytest.raises(SourceError, match="cannot solve for `C` through `features`"):
        gramc.compile(text.replace("(N", "(C") + "energy f[i, j, 0]").map({"N": image})
