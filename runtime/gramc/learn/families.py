"""The distributions of `observe` as families that can be fitted to pooled data.

A pool is the mean of its data and a second statistic. With a distribution's arguments, those give
the mean energy up to a constant, its slopes, and the Fisher information. An exponential family
pools all data that share a distribution, and any other only those of nearly one value.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc_compiler.distributions import EDGE
from gramc_compiler.ir.functions import numeric_call

LEAST_SPREAD = 1e-6  # of a Normal class, as a share of the spread of all the data
LARGEST_SHAPE = 1e8  # of a Gamma, which equal data would otherwise raise without end
# A StudentT's dof or a NegativeBinomial's shape stops here, where the one is as good as Normal and
# the other as Poisson. Further on, their slopes would be lost in rounding.
LIGHTEST_TAIL = 1e4
SCALED_POISSON = "Camera without strays"


@dataclass(frozen=True)
class DistributionFamily:
    positive: tuple[bool, ...]  # of each argument
    # For each argument, what it equals at the maximum, if that is known: "mean" or "spread".
    closed: tuple[str | None, ...]
    # From the data, their overall mean and spread, and a function that averages over each pool.
    # They stay just inside the range, so that no fitted class rules a datum out.
    pooled: Callable[[Array, float, float, Callable[[Array], Array]], tuple[Array, Any]]
    energy: Callable[..., Any]  # from a pool and the arguments; NaN if those are out of range
    slopes: Callable[..., tuple[Any, ...]]
    information: Callable[..., tuple[tuple[Any, ...], ...]]  # from the arguments alone
    mean: Callable[..., Any] = lambda first, *others: first
    exponential: bool = True
    # Of a mixture of Normals of all spreads: the relative precision that a pool's data have.
    # Its closed forms are then steps of reweighted least squares.
    heed: Callable[..., Any] = lambda *pool_and_arguments: 1.0


def _moments(
    y: Array, centre: float, scale: float, mean: Callable[[Array], Array]
) -> tuple[Array, Array]:
    first = mean(centred := y - centre)
    return centre + first, np.maximum(mean(centred**2) - first**2, (LEAST_SPREAD * scale) ** 2)


def _mean_and_log(
    y: Array, centre: float, scale: float, mean: Callable[[Array], Array]
) -> tuple[Array, Array]:
    first = np.where((found := mean(y)) > 0, found, centre)
    return first, np.minimum(mean(np.log(y)), np.log(first) - 0.5 / LARGEST_SHAPE)


def _polygamma(order: int, x: Array) -> Array:
    from scipy.special import polygamma  # which few families need

    return np.asarray(polygamma(order, x))


def _lgamma(x: Array) -> Array:
    return np.where(x > 0, numeric_call("lgamma", x), np.nan)


def _student_energy(y: Array, variance: Array, dof: Array, mean: Array, scale: Array) -> Any:
    squares = ((y - mean) ** 2 + variance) / scale**2
    norm = np.log(scale * np.sqrt(dof)) + _lgamma(dof / 2) - _lgamma((dof + 1) / 2)
    return (dof + 1) / 2 * np.log1p(squares / dof) + norm


def _student_heed(y: Array, variance: Array, dof: Array, mean: Array, scale: Array) -> Any:
    return (dof + 1) / (dof + ((y - mean) ** 2 + variance) / scale**2)


def _student_slopes(
    y: Array, variance: Array, dof: Array, mean: Array, scale: Array
) -> tuple[Any, ...]:
    squares = ((y - mean) ** 2 + variance) / scale**2
    weight = _student_heed(y, variance, dof, mean, scale)
    by_norm = _polygamma(0, dof / 2) - _polygamma(0, (dof + 1) / 2)
    by_dof = (np.log1p(squares / dof) + (1 - weight * squares) / dof + by_norm) / 2
    by_mean = weight * (mean - y) / scale**2
    return by_dof * (dof < LIGHTEST_TAIL), by_mean, (1 - weight * squares) / scale


def _student_information(dof: Array, mean: Array, scale: Array) -> tuple[tuple[Any, ...], ...]:
    both, moves = (dof + 1) * (dof + 3), dof < LIGHTEST_TAIL
    of_norm = (_polygamma(1, dof / 2) - _polygamma(1, (dof + 1) / 2)) / 4
    of_dof, cross = of_norm - (dof + 5) / (2 * dof * both), -2 / (both * scale) * moves
    return (
        (of_dof * moves, 0.0, cross),
        (0.0, (dof + 1) / (dof + 3) / scale**2, 0.0),
        (cross, 0.0, 2 * dof / (dof + 3) / scale**2),
    )


def _distance(y: Array, variance: Array, mean: Array) -> Any:
    return np.sqrt((y - mean) ** 2 + variance)


def _binomial_slopes(y: Array, _: None, mean: Array, shape: Array) -> tuple[Any, ...]:
    by_norm = _polygamma(0, shape) - _polygamma(0, y + shape)
    by_shape = np.log1p(mean / shape) + (y - mean) / (shape + mean) + by_norm
    return (1 - y / mean) * shape / (shape + mean), by_shape * (shape < LIGHTEST_TAIL)


def _binomial_information(mean: Array, shape: Array) -> tuple[tuple[Any, ...], ...]:
    """That of the shape is ψ'(shape) − E ψ'(shape + y) − mean / (shape (shape + mean)). Each part
    is a Laplace transform at `shape`, which the trapezoid rule in log t sums to 6 places."""
    total, step = 0.0, 0.5
    for scaled in np.exp(np.arange(-20, 4, step)):
        t = scaled / shape
        seen = -np.expm1(-shape * np.log1p(-mean / shape * np.expm1(-t)))  # 1 − E exp(−t y)
        total += step * t * np.exp(-scaled) * (np.expm1(-mean * t) - t * seen / np.expm1(-t))
    return (shape / (mean * (shape + mean)), 0.0), (0.0, total * (shape < LIGHTEST_TAIL))


def _rate(mean: Array, gain: Array, offset: Array) -> Any:
    return np.maximum((mean - offset) / gain, EDGE)


FAMILIES = {
    "Poisson": DistributionFamily(
        (True,),
        ("mean",),
        lambda y, centre, scale, mean: (np.maximum(mean(y), EDGE), None),
        lambda y, _, mean: mean - y * np.log(mean),
        lambda y, _, mean: (1 - y / mean,),
        lambda mean: ((1 / mean,),),
    ),
    "Normal": DistributionFamily(
        (False, True),
        ("mean", "spread"),
        _moments,
        lambda y, variance, mean, sd: ((y - mean) ** 2 + variance) / (2 * sd**2) + np.log(sd),
        lambda y, variance, mean, sd: (
            (mean - y) / sd**2,
            (1 - ((y - mean) ** 2 + variance) / sd**2) / sd,
        ),
        lambda mean, sd: ((sd**-2, 0.0), (0.0, 2 * sd**-2)),
    ),
    "StudentT": DistributionFamily(
        (True, False, True),
        (None, "mean", "spread"),
        _moments,
        _student_energy,
        _student_slopes,
        _student_information,
        lambda dof, mean, scale: mean,
        exponential=False,
        heed=_student_heed,
    ),
    "Laplace": DistributionFamily(
        (False, True),
        ("mean", "spread"),
        _moments,
        lambda y, variance, mean, scale: _distance(y, variance, mean) / scale + np.log(scale),
        lambda y, variance, mean, scale: (
            (mean - y) / _distance(y, variance, mean) / scale,
            (1 - _distance(y, variance, mean) / scale) / scale,
        ),
        lambda mean, scale: ((scale**-2, 0.0), (0.0, scale**-2)),
        exponential=False,
        heed=lambda y, variance, mean, scale: scale / _distance(y, variance, mean),
    ),
    "NegativeBinomial": DistributionFamily(
        (True, True),
        ("mean", None),
        lambda y, centre, scale, mean: (np.maximum(mean(y), EDGE), None),
        lambda y, _, mean, shape: (
            (shape + y) * np.log1p(mean / shape)
            - y * np.log(mean / shape)
            + (_lgamma(shape) - _lgamma(y + shape))
        ),
        _binomial_slopes,
        _binomial_information,
        exponential=False,
    ),
    # Only its mean is fitted here, since `cameras` has settled the gain and the offset.
    SCALED_POISSON: DistributionFamily(
        (False, True, False),
        ("mean", None, None),
        lambda y, centre, scale, mean: (centre + mean(y - centre), None),
        lambda y, _, mean, *camera: (
            _rate(mean, *camera) - _rate(y, *camera) * np.log(_rate(mean, *camera))
        ),
        lambda y, _, mean, gain, offset: ((mean - y) / gain**2 / _rate(mean, gain, offset),),
        lambda mean, gain, offset: ((gain**-2 / _rate(mean, gain, offset),),),
    ),
    "Gamma": DistributionFamily(
        (True, True),
        (None, None),
        _mean_and_log,
        lambda y, log, shape, scale: y / scale + shape * (np.log(scale) - log) + _lgamma(shape),
        lambda y, log, shape, scale: (
            np.log(scale) - log + _polygamma(0, shape),
            (shape - y / scale) / scale,
        ),
        lambda shape, scale: ((_polygamma(1, shape), 1 / scale), (1 / scale, shape / scale**2)),
        lambda shape, scale: shape * scale,
    ),
    "Bernoulli": DistributionFamily(
        (True,),
        ("mean",),
        lambda y, centre, scale, mean: (np.clip(mean(y), EDGE, 1 - EDGE), None),
        lambda y, _, p: -y * np.log(p) - (1 - y) * np.log1p(-p),
        lambda y, _, p: ((p - y) / (p * (1 - p)),),
        lambda p: ((1 / (p * (1 - p)),),),
    ),
}
