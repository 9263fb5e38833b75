"""Projections against closed forms, in the geometry that the language defines."""

import math
from contextlib import nullcontext

import numpy as np
import pytest
from scipy.special import ndtr

from gramc.operators import make_operator
from gramc_compiler.errors import DataError

FWHM = math.sqrt(8 * math.log(2))
# Value, centre, half axes and tilt, in an image 32 wide.
ELLIPSES = [(1, 1, -0.5, 13, 10, 0.3), (2, -4, 3, 5, 2.5, 1.1), (-0.5, 6, -2, 2, 4, 0)]
IRREGULAR = np.array([0, 0.01, 0.6, np.pi / 4, 1.3, np.pi / 2, 2.2, 3 * np.pi / 4, 3.3, 4.5, -0.9])


def centred(count):
    return np.arange(count) - (count - 1) / 2


def project(image, result_shape, **arguments):
    name = "tof_radon" if len(result_shape) == 3 else "radon"
    return make_operator(name, arguments, image.shape, result_shape, 1).forward(image)


def ellipse_image(shape, pixel, fine=6):
    x, y = (
        centred(shape[1] * fine) * pixel / fine,
        -centred(shape[0] * fine)[:, None] * pixel / fine,
    )
    image = 0
    for value, x0, y0, a, b, tilt in ELLIPSES:
        turned = (x - x0 + 1j * (y - y0)) * np.exp(-1j * tilt)
        image = image + value * ((turned.real / a) ** 2 + (turned.imag / b) ** 2 <= 1)
    return image.reshape(shape[0], fine, shape[1], fine).mean(axis=(1, 3))


def ellipse_integrals(angles, s):
    angles, integrals = angles[:, None], 0
    for value, x0, y0, a, b, tilt in ELLIPSES:
        shadow = (a * np.cos(angles - tilt)) ** 2 + (b * np.sin(angles - tilt)) ** 2
        off = s - x0 * np.cos(angles) - y0 * np.sin(angles)
        integrals = integrals + 2 * value * a * b * np.sqrt(np.maximum(shadow - off**2, 0)) / shadow
    return integrals


def error(found, exact):
    return np.linalg.norm(found - exact) / np.linalg.norm(exact)


def moments(profiles, places):
    shares = profiles / profiles.sum(axis=-1, keepdims=True)
    mean = shares @ places
    return mean, shares @ places**2 - mean**2


def point(shape, row, column):
    """The image, and its s and t in each irregular view, in pixels."""
    image = np.zeros(shape)
    image[row, column] = 1
    x, y = centred(shape[1])[column], -centred(shape[0])[row]
    cos, sin = np.cos(IRREGULAR), np.sin(IRREGULAR)
    return image, x * cos + y * sin, -x * sin + y * cos


@pytest.mark.parametrize("shape", [(64, 64), (128, 128), (101, 130)])
@pytest.mark.parametrize("ratio", [0.3, 1, 1.6])
def test_ellipses_have_their_exact_integrals(shape, ratio):
    pixel = 32 / shape[1]
    s = centred(int(shape[1] / ratio)) * pixel * ratio
    found = project(ellipse_image(shape, pixel), (30, len(s)), pixel=pixel, width=pixel * ratio)
    assert error(found, ellipse_integrals(np.pi * np.arange(30) / 30, s)) < 0.02


@pytest.mark.parametrize("order", ["rising", "falling", "shuffled", "with a gap"])
def test_ellipses_at_uneven_offsets(order):
    s = 18 * np.sin(np.linspace(-1.1, 1.0, 170))
    s = {
        "rising": s,
        "falling": s[::-1],
        "shuffled": np.random.default_rng(0).permutation(s),
        "with a gap": np.delete(s, slice(40, 75)),
    }[order]
    image = ellipse_image((128, 128), 0.25)
    found = project(image, (len(IRREGULAR), len(s)), pixel=0.25, angles=IRREGULAR, offsets=s)
    assert error(found, ellipse_integrals(IRREGULAR, s)) < 0.01


def test_right_angles_sum_columns_and_rows():
    image = np.random.default_rng(0).random((9, 9))
    found = project(image, (4, 9), pixel=2, angles=np.pi / 2 * np.arange(4))
    columns, rows = 2 * image.sum(axis=0), 2 * image.sum(axis=1)
    assert np.allclose(found, [columns, rows[::-1], columns[::-1], rows], rtol=1e-6)


@pytest.mark.parametrize("shape", [(64, 64), (65, 65), (20, 65)])
@pytest.mark.parametrize("bins", [400, 401])
def test_a_point_lies_where_the_geometry_says(shape, bins):
    for row, column in [(shape[0] // 2, shape[1] // 2), (0, 0), (3, 50), (-1, -1)]:
        image, s, _ = point(shape, row, column)
        found = project(image, (len(s), bins), width=0.25, angles=IRREGULAR)
        assert np.abs(moments(found, centred(bins) * 0.25)[0] - s).max() < 0.005


@pytest.mark.parametrize("width", [0.1, 0.77, 1, 3.3])
def test_a_flat_image_shows_no_aliasing(width):
    found = project(np.ones((80, 80)), (len(IRREGULAR), 4), width=width, angles=IRREGULAR)
    chord = 80 / np.maximum(np.abs(np.cos(IRREGULAR)), np.abs(np.sin(IRREGULAR)))
    flat = chord < 100  # nearer a diagonal, these rays cut the corners
    assert np.allclose(found[flat], chord[flat, None], rtol=2e-3)


@pytest.mark.parametrize("width", [0.13, 1, 2.5, 40])
@pytest.mark.parametrize("fwhm", [0, 0.2, 6])
def test_every_pixel_keeps_its_activity_in_every_view(width, fwhm):
    shape = len(IRREGULAR), math.ceil(50 / width)
    arguments = {"pixel": 0.7, "width": width, "fwhm": fwhm, "angles": IRREGULAR}
    operator = make_operator("radon", arguments, (21, 34), shape, 1)
    one_view_each = np.eye(shape[0])[:, :, None] * np.ones(shape[1])
    assert np.allclose(operator.adjoint(one_view_each) * width, 0.7**2, rtol=1e-6)


def test_even_offsets_are_the_same_as_a_width():
    image = np.random.default_rng(0).random((20, 20))
    assert np.allclose(
        project(image, (7, 12), offsets=centred(12) * 2.5), project(image, (7, 12), width=2.5)
    )


@pytest.mark.parametrize("fwhm", [1, 3, 10, 30, 100])
def test_fwhm_widens_a_point_by_its_variance(fwhm):
    image, _, _ = point((31, 31), 8, 19)
    shape, arguments = (len(IRREGULAR), 4000), {"pixel": 0.5, "width": 0.1, "angles": IRREGULAR}
    sharp, blurred = (
        moments(project(image, shape, fwhm=each, **arguments), centred(4000) * 0.1)[1]
        for each in (0, fwhm)
    )
    assert np.allclose(blurred - sharp, (fwhm / FWHM) ** 2, rtol=0.01)


@pytest.mark.parametrize(("tof_width", "tof_fwhm"), [(8, 30), (3, 12), (2, 6), (40, 200)])
def test_a_point_is_spread_along_its_ray(tof_width, tof_fwhm):
    for row, column in [(0, 0), (30, 9), (17, 22), (39, 44)]:
        image, _, t = point((40, 45), row, column)
        timing = {"tof_width": tof_width, "tof_fwhm": tof_fwhm}
        found = project(image, (len(t), 80, 41), fwhm=3, angles=IRREGULAR, **timing).sum(axis=1)
        edges = (centred(42) * tof_width - t[:, None]) / math.hypot(tof_fwhm / FWHM, 12**-0.5)
        exact = np.diff(ndtr(edges))
        assert np.abs(found - exact).max() < 0.025 * exact.max()
        assert np.abs(moments(found, centred(41) * tof_width)[0] - t).max() < 0.01 * tof_fwhm


@pytest.mark.parametrize("tof_fwhm", [0, 1.5, 7.5])
def test_timed_bins_sum_to_the_plain_projection(tof_fwhm):
    image = np.random.default_rng(0).random((37, 50))
    arguments = {"pixel": 0.25, "width": 0.4, "fwhm": 1, "angles": IRREGULAR}
    timed = project(image, (len(IRREGULAR), 45, 50), tof_width=1, tof_fwhm=tof_fwhm, **arguments)
    assert np.allclose(timed.sum(axis=-1), project(image, timed.shape[:2], **arguments), rtol=1e-6)


def test_timed_ellipses_match_a_direct_sum():
    image = ellipse_image((64, 64), 0.5)
    x, y = np.meshgrid(centred(64) * 0.5, -centred(64) * 0.5)
    arguments = {"pixel": 0.5, "fwhm": 2, "tof_width": 2, "tof_fwhm": 7.5, "angles": IRREGULAR}
    found = project(image, (len(IRREGULAR), 70, 13), **arguments)

    def shares(places, count, width, fwhm):
        sigma = math.hypot(fwhm / FWHM, 0.5 / 12**0.5)
        return np.diff(ndtr((centred(count + 1) * width - places.reshape(-1, 1)) / sigma))

    for angle, view in zip(IRREGULAR, found, strict=True):
        across = shares(x * np.cos(angle) + y * np.sin(angle), 70, 0.5, 2)
        along = shares(-x * np.sin(angle) + y * np.cos(angle), 13, 2, 7.5)
        assert error(view, 0.5 * (across.T * image.ravel()) @ along) < 0.003


@pytest.mark.parametrize(
    ("angles", "are_radians"),
    [
        (np.arange(0, 180, 3), False),
        (np.linspace(-59.97, 60.02, 41), False),
        (np.linspace(0, 360, 128, endpoint=False), False),
        (np.linspace(5, 5 + 2 * np.pi, 40), True),
        (np.linspace(0, 6 * np.pi, 50, endpoint=False), True),
        (np.arange(200) * np.pi * (5**0.5 - 1) / 2, True),
        (np.arange(90) * np.pi * (3 - 5**0.5), True),
    ],
)
def test_degrees_are_refused(angles, are_radians):
    refusal = nullcontext() if are_radians else pytest.raises(DataError, match="like degrees")
    with refusal:
        make_operator("radon", {"angles": angles}, (4, 4), (len(angles), 6))
