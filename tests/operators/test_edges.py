import numpy as np
import pytest
from scipy import ndimage

from gramc.operators.edges import zero_crossing
from gramc_compiler.errors import DataError

ROW, COLUMN = np.indices((13, 18))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("sigma", [0, 0.7, 2, 30])
@pytest.mark.parametrize(("down", "right"), [(0, 0), (0, 0.1), (-0.37, 1e3 / 7)])
def test_a_ramp_has_no_edges(dtype, sigma, down, right):
    ramp = (1 / 3 + down * ROW + right * COLUMN).astype(dtype)
    assert not zero_crossing(ramp, 0, sigma, 0).any()
    assert not zero_crossing(ramp, 1, sigma, 0).any()


@pytest.mark.parametrize("sigma", [0, 1, 2.5])
@pytest.mark.parametrize("height", [1e-20, -3, 1e20])
def test_a_step_has_one_edge_wherever_it_lies(sigma, height):
    for last in range(17):
        step = height * (0.1 + (last < COLUMN) + 0.01 * ROW)
        assert np.array_equal(zero_crossing(step, 1, sigma, 0), last == COLUMN)
        assert np.array_equal(zero_crossing(step.T, 0, sigma, 0), last == COLUMN.T)
        assert not zero_crossing(step, 0, sigma, 0).any()


def test_a_bowl_has_no_edges():
    assert not zero_crossing((ROW - 5) ** 2 + (COLUMN - 9) ** 2, 1, 1, 0).any()


def test_a_step_through_a_pixel_has_one_edge():
    assert zero_crossing([0, 0, 0, 1, 2, 2, 2], 0, 1, 0).tolist() == [0, 0, 1, 0, 0, 0, 0]


@pytest.mark.parametrize("threshold", [0, 0.05])
def test_the_interior_agrees_with_scipy(threshold):
    stack = np.random.default_rng(0).normal(size=(2, 40, 41))
    for image, found in zip(stack, zero_crossing(stack, 2, 1.5, threshold), strict=True):
        laplacian = ndimage.laplace(ndimage.gaussian_filter(image, 1.5))
        changes = laplacian[:, :-1] * laplacian[:, 1:] < 0
        expected = changes & (np.abs(np.diff(laplacian)) > threshold)
        assert expected[8:-8, 8:-8].any()
        assert np.array_equal(found[8:-8, 8:-9], expected[8:-8, 8:-8])
        assert not found[:, -1].any()


@pytest.mark.parametrize("shape", [(1,), (2,), (1, 1), (3, 1), (2, 3)])
def test_tiny_images_keep_their_shape(shape):
    assert np.array_equal(zero_crossing(np.ones(shape), -1, 1, 0), np.zeros(shape))


@pytest.mark.parametrize(
    ("image", "sigma", "threshold", "cause"),
    [(ROW, -1, 0, "`sigma`"), (ROW, 1, np.nan, "`threshold`"), (ROW * np.nan, 1, 0, "finite")],
)
def test_bad_arguments_are_named(image, sigma, threshold, cause):
    with pytest.raises(DataError, match=cause):
        zero_crossing(image, 0, sigma, threshold)
