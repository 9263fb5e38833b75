import math

import numpy as np
import pytest
from scipy import ndimage, signal, sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from gramc.operators import make_operator
from gramc_compiler.errors import DataError


def noise(*shape):
    return np.random.default_rng(shape).normal(size=shape)


@pytest.mark.parametrize("shape", [(50,), (1, 1), (33, 70), (3, 5, 32)])
@pytest.mark.parametrize("fwhm", [0, 0.8, 3.7, 100])
def test_blur(shape, fwhm):
    image, sigma = noise(*shape), fwhm / math.sqrt(8 * math.log(2))
    expected = ndimage.gaussian_filter(image, sigma, mode="constant", axes=(-2, -1)[-len(shape) :])
    found = make_operator("blur", {"fwhm": fwhm}, shape, shape).forward(image)
    assert np.allclose(found, expected, atol=1e-14)


@pytest.mark.parametrize(
    ("shape", "kernel_shape"),
    [
        ((40,), (5,)),
        ((3,), (10,)),
        ((20, 37), (3, 5)),
        ((20, 37), (4, 2)),
        ((20, 37), (7,)),
        ((4, 5), (15, 12)),
        ((2, 9, 64), (3, 3)),
    ],
)
def test_convolve(shape, kernel_shape):
    image, kernel = noise(*shape), noise(*kernel_shape)
    expected = signal.fftconvolve(image, np.array(kernel, ndmin=len(shape)), "same")
    found = make_operator("convolve", {"kernel": kernel}, shape, shape).forward(image)
    assert np.allclose(found, expected)


@pytest.mark.parametrize("dark", [False, True])
def test_a_large_kernel_keeps_its_centre_and_leaves_darkness_exact(dark):
    image, kernel = noise(2, 150, 203) ** 2, noise(30, 27) ** 2
    image[1, :, 100:] *= not dark
    alone, shared = (
        make_operator("convolve", {"kernel": kernel}, image.shape, image.shape, threads)
        for threads in (1, 2)
    )
    found = alone.forward(image)
    assert np.allclose(found, signal.fftconvolve(image, kernel[None], "same"))
    assert found.min() >= 0
    assert (found[1, :, 120:] == 0).all() == dark
    assert np.array_equal(found, shared.forward(image))
    other = noise(*image.shape)[::-1]
    assert np.vdot(found, other) == pytest.approx(np.vdot(image, alone.adjoint(other)))


def test_a_kernel_of_zeros_gives_zeros():
    operator = make_operator("convolve", {"kernel": [[0, 0]]}, (3, 4), (3, 4))
    assert not operator.forward(noise(3, 4)).any()


def test_chains_of_lines_are_not_blurred_together():
    operator = make_operator("blur", {"fwhm": 3}, (9,), (9,))
    lines = noise(4, 9)
    assert np.array_equal(operator.forward(lines), [operator.forward(line) for line in lines])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "kind", [np.ndarray.tolist, sparse.csr_array, sparse.coo_matrix, aslinearoperator]
)
@pytest.mark.parametrize("matrix_shape", [(10, 24), (5, 12)], ids=["whole", "each plane"])
def test_linear(kind, dtype, matrix_shape):
    matrix = np.round(noise(*matrix_shape) * 3).astype(int)
    operator = make_operator("linear", {"A": kind(matrix)}, (2, 3, 4), (2, 5))
    whole = np.kron(np.eye(10 // len(matrix)), matrix)
    x, y = noise(2, 3, 4).astype(dtype), noise(2, 5).astype(dtype)
    forward, adjoint = operator.forward(x), operator.adjoint(y)
    assert forward.dtype == adjoint.dtype == dtype
    assert np.allclose(forward, (whole @ x.ravel()).reshape(2, 5), atol=1e-5)
    assert np.allclose(adjoint, (y.ravel() @ whole).reshape(2, 3, 4), atol=1e-5)


@pytest.mark.parametrize(
    ("forward", "adjoint", "message"),
    [
        (np.cumsum, None, "no adjoint; give it an `rmatvec`"),
        (np.cumsum, np.cumsum, "adjoint test: its `rmatvec` is not the transpose"),
        (np.cumsum, lambda y: 3 * np.cumsum(y[::-1])[::-1], "adjoint test.* is 3 times the"),
        (np.cumsum, lambda y: y[1:], "adjoint test: its `rmatvec` raised"),
        (lambda x: x * np.nan, None, "not finite"),
    ],
)
def test_a_faulty_linear_operator_is_named(forward, adjoint, message):
    faulty = LinearOperator((30, 30), forward, adjoint, dtype=float)
    with pytest.raises(DataError, match=message):
        make_operator("linear", {"A": faulty}, (30,), (30,)).adjoint(np.ones(30))


@pytest.mark.parametrize("shape", [(3, 411, 263), (40_000, 7), (600_001,)])
def test_bands_and_threads_leave_no_seam(shape):
    image, sigma = noise(*shape), 4 / math.sqrt(8 * math.log(2))
    expected = ndimage.gaussian_filter(image, sigma, mode="constant", axes=(-2, -1)[-len(shape) :])
    alone, shared = (make_operator("blur", {"fwhm": 4}, shape, shape, n) for n in (1, 3))
    found = alone.forward(image)
    np.testing.assert_allclose(found, expected, atol=1e-14)
    assert np.array_equal(found, shared.forward(image))
    for out in (np.ones(shape), np.ones((*shape, 2))[..., 0]):
        shared.add_adjoint(out, image)
        np.testing.assert_allclose(out, 1 + expected, atol=1e-14)
