"""The distributions of `observe` as exponential families, on pooled data.

A pool is the mean of its data and a second statistic. With a distribution's arguments, those give
the mean energy up to a constant, its slopes, and the Fisher information.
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


@dataclass(frozen=True)
class ExponentialFamily:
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
    from scipy.special import polygamma  # which only a Gamma needs

    return np.asarray(polygamma(order, x))


FAMILIES = {
    "Poisson": ExponentialFamily(
        (True,),
        ("mean",),
        lambda y, centre, scale, mean: (np.maximum(mean(y), EDGE), None),
        lambda y, _, mean: mean - y * np.log(mean),
        lambda y, _, mean: (1 - y / mean,),
        lambda mean: ((1 / mean,),),
    ),
    "Normal": ExponentialFamily(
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
    "Gamma": ExponentialFamily(
        (True, True),
        (None, None),
        _mean_and_log,
        lambda y, log, shape, scale: (
            y / scale
            + shape * (np.log(scale) - log)
            + np.where(shape > 0, numeric_call("lgamma", shape), np.nan)
        ),
        lambda y, log, shape, scale: (
            np.log(scale) - log + _polygamma(0, shape),
            (shape - y / scale) / scale,
        ),
        lambda shape, scale: ((_polygamma(1, shape), 1 / scale), (1 / scale, shape / scale**2)),
        lambda shape, scale: shape * scale,
    ),
    "Bernoulli": ExponentialFamily(
        (True,),
        ("mean",),
        lambda y, centre, scale, mean: (np.clip(mean(y), EDGE, 1 - EDGE), None),
        lambda y, _, p: -y * np.log(p) - (1 - y) * np.log1p(-p),
        lambda y, _, p: ((p - y) / (p * (1 - p)),),
        lambda p: ((1 / (p * (1 - p)),),),
    ),
}
