"""Operators on periodic and mirrored axes, beside scipy.ndimage."""

import itertools
import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import fft, ndimage

import gramc
from gramc.operators import convolution, make_operator
from gramc.operators.edges import zero_crossing

MODES = {"free": "constant", "periodic": "wrap", "mirrored": "reflect"}
PADS = {"free": "constant", "periodic": "wrap", "mirrored": "symmetric"}
PAIRS = list(itertools.product(MODES, repeat=2))
SIGMA_PER_FWHM = 1 / math.sqrt(8 * math.log(2))


def noise(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def blurred(image, sigma, borders):
    for axis in (-1, -2)[: image.ndim]:
        image = ndimage.gaussian_filter1d(image, sigma, axis, mode=MODES[borders[axis]])
    return image


def convolved(image, kernel, borders):
    """ndimage takes one mode for all axes, so each is continued first."""
    kernel, inside = np.array(kernel, ndmin=image.ndim), []
    for axis, (count, border) in enumerate(zip(kernel.shape, borders, strict=True)):
        inside.append(slice(count, count + image.shape[axis]))
        widths = [(count, count) if n == axis else (0, 0) for n in range(image.ndim)]
        image = np.pad(image, widths, PADS[border])
    origin = [count % 2 - 1 for count in kernel.shape]
    return ndimage.convolve(image, kernel, mode="constant", origin=origin)[tuple(inside)]


def check(operator, image, expected):
    np.testing.assert_allclose(operator.forward(image), expected, atol=1e-11)
    other = np.random.default_rng(1).random(image.shape)
    back = operator.adjoint(other)
    assert np.vdot(expected, other) == pytest.approx(np.vdot(image, back), rel=1e-10, abs=1e-11)
    out = np.ones(image.shape)
    operator.add_adjoint(out, other)
    np.testing.assert_allclose(out, 1 + back, atol=1e-11)
    operator.forward_into(out, image)
    np.testing.assert_allclose(out, expected, atol=1e-11)


@pytest.mark.parametrize("pair", PAIRS)
@pytest.mark.parametrize("shape", [(50,), (1, 1), (2, 7), (33, 140), (2, 3, 5, 8)])
def test_blur(shape, pair):
    image, borders = noise(*shape), ("periodic", "mirrored", *pair)[-len(shape) :]
    for fwhm in (0.8, 3.7, 100):
        operator = make_operator("blur", {"fwhm": fwhm}, shape, shape, 1, borders)
        check(operator, image, blurred(image, fwhm * SIGMA_PER_FWHM, borders))


@pytest.mark.parametrize("pair", PAIRS)
def test_convolve(pair):
    random = np.random.default_rng(0)
    for _ in range(40):
        shape = tuple(random.integers(1, 8, random.integers(1, 5)))
        kernel = noise(*random.integers(1, 18, random.integers(1, min(len(shape), 2) + 1)))
        image, borders = noise(*shape), ("mirrored", "periodic", *pair)[-len(shape) :]
        operator = make_operator("convolve", {"kernel": kernel}, shape, shape, 1, borders)
        check(operator, image, convolved(image, kernel, borders))


@pytest.mark.parametrize("pair", PAIRS)
@pytest.mark.parametrize(("shape", "size"), [((150, 203), (30, 27)), ((9, 2500), (20, 130))])
def test_transforms(shape, size, pair, monkeypatch):
    taken, inverse = [], fft.irfftn
    monkeypatch.setattr(fft, "irfftn", lambda *a, **k: taken.append(1) or inverse(*a, **k))
    image, kernel = noise(*shape) ** 2, noise(*size) ** 2 / 100
    operator = make_operator("convolve", {"kernel": kernel}, shape, shape, 2, pair)
    expected = sum(
        convolved(convolved(image, row[None], pair), unit[:, None], pair)
        for row, unit in zip(kernel, np.eye(len(kernel)), strict=True)
    )
    check(operator, image, expected)
    assert taken


@pytest.mark.parametrize("pair", [pair for pair in PAIRS if "free" not in pair])
@pytest.mark.parametrize(("shape", "sigma"), [((2, 2, 20, 21), 1.5), ((6, 9), 2), ((30,), 1)])
def test_zero_crossings(shape, sigma, pair):
    image, borders = noise(*shape), ("free", "free", *pair)[-len(shape) :]
    smooth, axes = blurred(image, sigma, borders), (-1, -2)[: len(shape)]
    laplacian = sum(ndimage.convolve1d(smooth, [1, -2, 1], n, mode=MODES[borders[n]]) for n in axes)
    for axis in axes:
        following = ndimage.correlate1d(laplacian, [0, 0, 1], axis, mode=MODES[borders[axis]])
        expected = (laplacian * following < 0) & (np.abs(following - laplacian) > 1e-3)
        assert expected.any()
        assert np.array_equal(zero_crossing(image, axis, sigma, 1e-3, borders), expected)


@pytest.mark.parametrize("ring", [[0, 0, 0, 0, 2, 2, 2, 2], [0, 0, 0, 1, 2, 2, 2, 1]])
def test_edges_turn_with_a_ring(ring):
    edges = zero_crossing(ring, 0, borders=["periodic"])
    assert edges.sum() == 2
    for by in range(len(ring)):
        turned = zero_crossing(np.roll(ring, by), 0, borders=["periodic"])
        assert np.array_equal(turned, np.roll(edges, by))


def axes_of(pair):
    return "".join(f"axis {a} {b}\n" for a, b in zip("yx", pair, strict=True) if b != "free")


@pytest.mark.parametrize("pair", [("periodic", "periodic"), ("mirrored", "periodic"), PAIRS[2]])
def test_a_model_deblurs_as_its_normal_equations_say(pair):
    model = gramc.compile(f"""{axes_of(pair)}
        field f[y, x] in real
        let seen[y, x] = blur(f, 3)
        let edges[y, x] = zero_crossing(N, x)
        observe N[y, x] ~ Normal(seen[y, x], 1)
        energy 0.05 * f[y, x]^2
    """)
    data = noise(6, 7)
    matrix = blurred(np.eye(42).reshape(42, 6, 7), 3 * SIGMA_PER_FWHM, pair).reshape(42, 42).T
    expected = np.linalg.solve(matrix.T @ matrix + 0.1 * np.eye(42), matrix.T @ data.ravel())
    result = model.map({"N": data})
    np.testing.assert_allclose(result["f"].ravel(), expected, atol=1e-4)
    np.testing.assert_allclose(result["seen"].ravel(), matrix @ expected, atol=1e-4)
    assert np.array_equal(result["edges"], zero_crossing(data, -1, borders=pair))


def test_ones_stay_ones_and_a_projection_ignores_borders():
    text = """
        field f[y, x] in real
        let seen[y, x] = blur(f, 3)
        let sums[view, bin] = radon(f, fwhm=2)
        energy f[y, x]^2
    """
    data = {"f": np.ones((8, 9)), "view": 4, "bin": 15}
    free, closed = (
        gramc.compile(axes_of(pair) + text).score(data) for pair in (PAIRS[0], PAIRS[5])
    )
    np.testing.assert_allclose(closed["seen"], 1)
    assert free["seen"][0, 0] < 0.5
    assert np.array_equal(free["sums"], closed["sums"])


def test_threads_and_precisions_share_one_operator():
    borders = "mirrored", "periodic"
    operator = make_operator("blur", {"fwhm": 3}, (90, 70), (90, 70), 1, borders)
    images = [noise(1 + n % 3, 90, 70).astype(("f4", "f8")[n % 2]) + n for n in range(24)]
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(operator.forward, images))
    assert np.array_equal(pickle.loads(pickle.dumps(operator)).forward(images[0]), found[0])
    for image, each in zip(images, found, strict=True):
        np.testing.assert_allclose(each, blurred(image, 3 * SIGMA_PER_FWHM, borders), atol=1e-4)


@pytest.mark.parametrize("transformed", [False, True])
def test_volumes_and_stacks_of_them(transformed, monkeypatch):
    if transformed:
        monkeypatch.setattr(convolution, "_TAPS_OF_A_TRANSFORM", 0)
        monkeypatch.setattr(convolution, "_WORK_FOR_A_TRANSFORM", 0)
    random = np.random.default_rng(0)
    for _ in range(40):
        shape = (*random.integers(1, 7, random.integers(4)), random.integers(1, 40))
        image, axes = noise(*shape), random.integers(1, len(shape) + 1)
        borders = random.choice(list(MODES), len(shape)).tolist()
        kernel, widths = noise(*random.integers(1, 6, axes)), random.choice([0, 1.5, 4, 30], axes)
        smooth = image
        for axis in np.flatnonzero(widths) - axes:
            sigma, mode = widths[axis] * SIGMA_PER_FWHM, MODES[borders[axis]]
            smooth = ndimage.gaussian_filter1d(smooth, sigma, axis, mode=mode)
        for name, arguments, expected in (
            ("blur", {"fwhm": widths}, smooth),
            ("convolve", {"kernel": kernel}, convolved(image, kernel, borders)),
        ):
            operator = make_operator(name, arguments, shape, shape, 2, borders)
            check(operator, image, expected)
            if image.size < 200:
                product = operator.matrix() @ image.ravel()
                np.testing.assert_allclose(product, expected.ravel(), atol=1e-11)


def test_a_model_blurs_a_volume_by_a_list_of_widths():
    model = gramc.compile("""
        axis z mirrored, y mirrored, x mirrored
        param wide = 2
        field f[z, y, x] in real
        let seen[z, y, x] = blur(f, [3 * wide, 0, wide])
        energy f[z, y, x]^2
    """)
    volume = noise(9, 4, 20)
    expected = ndimage.gaussian_filter(volume, np.array([6, 0, 2]) * SIGMA_PER_FWHM)
    np.testing.assert_allclose(model.score({"f": volume})["seen"], expected, atol=1e-11)
    with pytest.raises(gramc.DataError, match="0 or more, not -3"):
        model.score({"f": volume, "wide": -1})
