"""What holds of every linear operator: adjoints, stacks, precisions, threads and subsets."""

import math

import numpy as np
import pytest

from gramc.operators import make_operator, shifts

NAMES = ["blur", "convolve", "radon", "tof_radon", "rays", "linear"]


def random_case(name, seed):
    """The arguments of `make_operator`, at odd sizes, with no negative weight."""
    rng = np.random.default_rng(seed)

    def size(most):
        return int(rng.choice([1, 2, rng.integers(1, most), rng.integers(1, most)]))

    def length(middle):
        return middle * math.exp(rng.normal())

    leading = [(), (2,)][rng.integers(2)]
    operand = (*leading, size(70), size(70))
    if name == "blur":
        return name, {"fwhm": length(3)}, operand, operand
    if name == "convolve":
        return name, {"kernel": rng.random((size(9), size(9)))}, operand, operand
    if name == "linear":
        return name, {"A": rng.random((6, math.prod(operand)))}, operand, (2, 3)
    if name == "rays":
        operand, count = (*[(), (size(12),)][seed % 2], *operand[-2:]), size(500)
        start, end = rng.normal(0, 30, (2, count, len(operand))).round(seed % 3)
        timing = {"tof": rng.normal(0, 9, count), "tof_fwhm": length(9), "tof_width": length(3)}
        arguments = {"start": start, "end": end, "voxel": rng.uniform(1, 2, len(operand))}
        return name, arguments | (timing if seed % 4 > 1 else {}), operand, (count,)
    views, bins = size(40), size(90)
    optional = {
        "pixel": length(1),
        "width": length(1),
        "fwhm": length(2),
        "angles": rng.uniform(-3.1, 3.1, views),
        "offsets": rng.normal(0, 20, bins),
    }
    arguments = {key: value for key, value in optional.items() if rng.random() < 0.6}
    if name == "radon":
        return name, arguments, operand, (*leading, views, bins)
    arguments |= {"tof_width": length(5), "tof_fwhm": length(10)}
    return name, arguments, operand, (*leading, views, bins, size(70))


def random_pair(operator, *leading):
    rng = np.random.default_rng(0)
    return (rng.random((*leading, *s)) for s in (operator.operand_shape, operator.result_shape))


@pytest.mark.parametrize("name", NAMES)
def test_adjoints_are_exact_and_no_weight_is_negative(name):
    for seed in range(60):
        operator = make_operator(*random_case(name, seed))
        x, y = random_pair(operator)
        for given, back in [(x, y), (1.0 * (x > 0.98), 1.0 * (y > 0.98))]:
            forward, adjoint = operator.forward(given), operator.adjoint(back)
            assert (forward.shape, adjoint.shape) == (y.shape, x.shape)
            assert min(forward.min(), adjoint.min()) >= 0
            assert np.vdot(forward, back) == pytest.approx(np.vdot(given, adjoint), rel=1e-12)


@pytest.mark.parametrize("name", NAMES)
def test_single_precision_is_kept(name):
    for seed in range(5):
        operator = make_operator(*random_case(name, seed))
        for apply, given in zip(
            (operator.forward, operator.adjoint), random_pair(operator), strict=True
        ):
            single, double = apply(given.astype(np.float32)), apply(given)
            assert (single.dtype, double.dtype) == (np.float32, np.float64)
            assert np.allclose(single, double, rtol=1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_leading_axes_are_carried_in_any_layout(name):
    operator = make_operator(*random_case(name, 7))
    for apply, given in zip(
        (operator.forward, operator.adjoint), random_pair(operator, 2, 3), strict=True
    ):
        awkward = np.asfortranarray(given.astype(">f8"))
        awkward.flags.writeable = False
        one_by_one = [[apply(each) for each in chain] for chain in given]
        assert np.allclose(apply(awkward), one_by_one, rtol=1e-12)


@pytest.mark.parametrize("name", NAMES[:-1])
def test_threads_do_not_change_a_bit(name, monkeypatch):
    monkeypatch.setattr(shifts, "_WORK_FOR_A_THREAD", 1)
    for seed in range(8):
        alone, *teams = (make_operator(*random_case(name, seed), n) for n in (1, 2, 3))
        x, y = random_pair(alone)
        for team in teams:
            assert np.array_equal(team.forward(x), alone.forward(x))
            assert np.array_equal(team.adjoint(y), alone.adjoint(y))


@pytest.mark.parametrize(
    ("name", "arguments", "along"),
    [("radon", {}, ()), ("tof_radon", {"tof_width": 4, "tof_fwhm": 11}, (9,))],
)
def test_subsets_divide_the_views(name, arguments, along):
    operator = make_operator(name, arguments, (2, 25, 30), (2, 37, 41, *along))
    assert operator.result_shape[operator.split_axis] == operator.most_subsets == 37
    x, y = random_pair(operator)
    shares = operator.partition(5)
    assert [list(each) for each in shares] == [list(range(k, 37, 5)) for k in range(5)]
    for each in shares:
        assert np.allclose(operator.subset(each).forward(x), operator.forward(x)[:, each], 1e-6)
    summed = sum(operator.subset(each).adjoint(y[:, each]) for each in shares)
    assert np.allclose(summed, operator.adjoint(y), rtol=1e-6)


def test_a_blur_has_no_subsets():
    operator = make_operator(*random_case("blur", 0))
    assert operator.split_axis is None
    with pytest.raises(ValueError, match="no subsets"):
        operator.partition(2)
