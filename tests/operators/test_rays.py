"""`rays` against exact integrals of ellipsoids, and against parallelproj."""

import itertools

import numpy as np
import pytest
from scipy import stats

from benchmarks import parallelproj
from gramc import DataError
from gramc.demos.tomography import nrmse
from gramc.operators import make_operator
from gramc.operators.geometry import centred
from gramc.operators.profiles import SIGMA_PER_FWHM

SHAPE, VOXEL = (35, 40, 45), np.array([1.2, 1, 0.9])
CENTRE, AXES = np.array([2, -3, 1]), np.array([16, 14, 17])


def ellipsoid(dimensions):
    """The share of each voxel that lies in it."""
    sides = zip(SHAPE, VOXEL, CENTRE, AXES, strict=True)
    scaled = [((centred(3 * n) * step / 3 - at) / half) ** 2 for n, step, at, half in sides]
    inside = sum(np.ix_(*scaled[-dimensions:])) < 1
    fine = inside.reshape([each for n in SHAPE[-dimensions:] for each in (n, 3)])
    return fine.mean(axis=tuple(range(1, 2 * dimensions, 2)))


def segments(dimensions, count=2000):
    """In all directions. Some end within the ellipsoid, and some miss the grid."""
    random = np.random.default_rng(0)
    middle, way = random.normal(0, 9, (2, count, dimensions))
    return {"start": middle - 2 * way, "end": middle + 2 * way, "voxel": VOXEL[-dimensions:]}


def crossings(start, end, voxel):
    """Where each segment enters and leaves, from its midpoint towards its end."""
    half = np.linalg.norm(end - start, axis=1) / 2
    place = ((start + end) / 2 - CENTRE[-len(voxel) :]) / AXES[-len(voxel) :]
    way = (end - start) / (2 * half[:, None]) / AXES[-len(voxel) :]
    a, b, c = (way * way).sum(1), (place * way).sum(1), (place * place).sum(1) - 1
    root = np.sqrt(np.maximum(b * b - a * c, 0))
    return np.clip([(-b - root) / a, (-b + root) / a], -half, half)


def projected(image, arguments):
    return make_operator("rays", arguments, image.shape, (len(arguments["start"]),)).forward(image)


@pytest.mark.parametrize("dimensions", [2, 3])
@pytest.mark.parametrize(("fwhm", "width"), [(0, 0), (12, 0), (12, 2), (6, 15)])
def test_integrals_of_an_ellipsoid(dimensions, fwhm, width):
    lines, tof = segments(dimensions), np.random.default_rng(1).normal(0, 8, 2000) * bool(fwhm)
    enters, leaves = ends = crossings(**lines)
    exact = leaves - enters
    if fwhm:
        times = tof[:, None] + width * centred(50) / 50
        exact = np.diff(stats.norm.cdf(ends[..., None], times, fwhm * SIGMA_PER_FWHM), axis=0)
        exact = exact[0].mean(axis=1)
    timing = {"tof": tof, "tof_fwhm": fwhm, "tof_width": width}
    found = projected(ellipsoid(dimensions), lines | timing)
    assert nrmse(found, exact) < 0.03  # the voxels blur its edge
    assert found.sum() == pytest.approx(exact.sum(), rel=3e-3)


@pytest.mark.parametrize(("fwhm", "width"), [(12, 4), (3, 9), (0.2, 3)])
def test_bins_of_time_add_up_to_the_whole_line(fwhm, width):
    lines, image = segments(2, 200), ellipsoid(2)
    timing = {"tof_fwhm": fwhm, "tof_width": width}
    bins = [projected(image, lines | timing | {"tof": n * width}) for n in range(-20, 21)]
    assert nrmse(width * sum(bins), projected(image, lines)) < 2e-3


@pytest.mark.parametrize("fwhm", [0.01, 1, 2.5, 3.8, 5])
@pytest.mark.parametrize("width", [0, 1e-6, 0.5])
def test_a_density_of_time_sums_to_one_however_it_compares_with_a_voxel(fwhm, width):
    ways = np.random.default_rng(0).normal(0, 99, (200, 3))
    lines = {"start": -ways, "end": ways, "voxel": VOXEL, "tof_fwhm": fwhm, "tof_width": width}
    assert projected(np.ones(SHAPE), lines) == pytest.approx(1, abs=0.01)


def test_units_order_and_orientation_change_nothing():
    image, lines = np.random.default_rng(0).random(SHAPE), segments(3)
    lines |= {"tof": np.linspace(-9, 9, 2000), "tof_fwhm": 12}
    expected = projected(image, lines)
    assert np.allclose(projected(image, {n: 1e3 * v for n, v in lines.items()}), expected, 1e-4)
    back = {"start": lines["end"][::-1], "end": lines["start"][::-1], "tof": -lines["tof"][::-1]}
    assert np.allclose(projected(image, lines | back)[::-1], expected, 1e-4, 1e-6)
    for order in itertools.permutations(range(3)):
        turned = {name: lines[name][..., order] * (-1, 1, 1) for name in ("start", "end")}
        found = projected(image.transpose(order)[::-1], lines | turned | {"voxel": VOXEL[[*order]]})
        assert nrmse(found, expected) < 1e-4


def test_subsets_divide_the_rays():
    operator, image = make_operator("rays", segments(3), SHAPE, (2000,)), ellipsoid(3)
    whole, shares = operator.forward(image), operator.partition(7)
    assert sorted(np.concatenate(shares)) == list(range(2000))
    for each in (*shares, np.arange(500)[::-1]):
        assert np.array_equal(operator.subset(each).forward(image), whole[each])
    summed = sum(operator.subset(each).adjoint(whole[each]) for each in shares)
    assert np.allclose(summed, operator.adjoint(whole))


@pytest.mark.skipif(not parallelproj.LIBRARY, reason="libparallelproj is not installed")
@pytest.mark.parametrize("timing", [{}, {"tof": 1.2 * (np.arange(2000) % 21 - 10), "tof_fwhm": 12}])
def test_against_parallelproj(timing):
    lines = segments(3) | {"voxel": 1.0}  # with others, it steps along another axis for some rays
    way = lines["end"] - lines["start"]
    way *= 99 / np.linalg.norm(way, axis=1, keepdims=True)  # it takes no end within the grid
    lines |= {"start": lines["start"] - way, "end": lines["end"] + way} | timing
    ours, peer = make_operator("rays", lines, SHAPE, (2000,)), parallelproj.Peer(SHAPE, **lines)
    values = peer.forward(ellipsoid(3))
    assert nrmse(ours.forward(ellipsoid(3)), values) < 0.01
    assert nrmse(ours.adjoint(values), peer.adjoint(values)) < 0.01


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"voxel": [1, 2]}, "one for each of 3 axes"),
        ({"voxel": 0}, "above 0"),
        ({"end": np.zeros((2000, 2))}, "a coordinate for each axis"),
        ({"end": np.full((2000, 3), np.nan)}, "`end`"),
        ({"tof": np.ones(2000)}, "needs a `tof_fwhm`"),
        ({"tof_fwhm": -1}, "`tof_fwhm`"),
    ],
)
def test_refusals(change, message):
    with pytest.raises(DataError, match=message):
        make_operator("rays", segments(3) | change, SHAPE, (2000,))
