"""The distributions of `observe`: each one's energy, its data, and how it is drawn."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

EDGE = 1e-9
DECISIVE = 60  # nats, past which one part of a mixture is all of it; float32 overflows at 88


@dataclass(frozen=True)
class Distribution:
    arguments: tuple[str, ...]
    # −log likelihood of `y`. It gets its functions from `f`, so that this module needs no sympy.
    energy: Callable[..., Any]
    data: str  # what the data must be, and the test of it
    accepts: Callable[[Any], Any]
    draw: Callable[..., Any]
    tabular: bool = False  # its argument is a row of probabilities, which `y` indexes
    # A point process: `y` counts each listed event, and is 1 unless given. The last argument is
    # the expected number of all events, listed or not, which is a term of its own.
    process: bool = False
    remedy: str = ""  # for data that it does not accept


def _draw_category(random: np.random.Generator, row: Any) -> Any:
    cumulative = np.cumsum(row, axis=0)
    return (cumulative <= random.random(row.shape[1:]) * cumulative[-1]).sum(axis=0)


def _camera_energy(
    f: Any, y: Any, mean: Any, gain: Any, offset: Any, stray: Any, other: Any
) -> Any:
    """Poisson in photons, about `mean` or, with the chance `stray`, about `other`."""
    photons = f.call("max", f.divide(y - offset, gain), f.number(0))
    rates = (f.call("max", f.divide(each - offset, gain), f.number(EDGE)) for each in (mean, other))
    own, rival = (rate - f.multiply(photons, f.call("log", rate)) for rate in rates)
    lead = own - rival
    odds = f.call("exp", f.call("min", lead, f.number(DECISIVE)))
    mixed = f.call("log", 1 - stray + stray * odds) + f.call("max", lead - DECISIVE, f.number(0))
    relief = f.Where(f.Unequal(stray, 0), mixed, 0)
    return own - relief + f.call("lgamma", photons + 1) + f.call("log", gain)


def _draw_camera(
    random: np.random.Generator, mean: Any, gain: Any, offset: Any, stray: Any, other: Any
) -> Any:
    if not (gain > 0).all():
        raise ValueError("its gain is not above 0")
    if stray.any():
        mean = np.where(random.binomial(1, stray), other, mean)
    photons = random.poisson((mean - offset) / gain)
    return photons if (gain == 1).all() and not offset.any() else offset + gain * photons


def _scaled(standard: Any, mean: Any, scale: Any) -> Any:
    if (scale < 0).any():
        raise ValueError("scale < 0")
    return mean + scale * standard


def _is_count(y: Any) -> Any:
    return (y >= 0) & (y < math.inf)


DISTRIBUTIONS = {
    "Poisson": Distribution(
        ("mean",),
        lambda f, y, mean: mean - f.multiply(y, f.call("log", mean)) + f.call("lgamma", y + 1),
        "finite counts of 0 or more",
        _is_count,
        lambda random, mean: random.poisson(mean),
        remedy=" If a background was subtracted, give the raw counts and add it to the mean.",
    ),
    "Events": Distribution(
        ("rate", "total"),
        lambda f, y, rate, total: -f.multiply(y, f.call("log", rate)),
        "finite counts of 0 or more",
        _is_count,
        lambda random, mean: random.poisson(mean),
        process=True,
    ),
    "Normal": Distribution(
        ("mean", "sd"),
        lambda f, y, mean, sd: (
            f.divide((y - mean) ** 2, 2 * sd**2) + f.call("log", sd) + f.call("log", 2 * f.pi) / 2
        ),
        "finite numbers",
        np.isfinite,
        lambda random, mean, sd: random.normal(mean, sd),
    ),
    "StudentT": Distribution(
        ("dof", "mean", "scale"),
        lambda f, y, dof, mean, scale: (
            (dof + 1) / 2 * f.call("log", 1 + f.divide((y - mean) ** 2, dof * scale**2))
            + f.call("log", scale)
            + f.call("log", f.pi * dof) / 2
            + f.call("lgamma", dof / 2)
            - f.call("lgamma", (dof + 1) / 2)
        ),
        "finite numbers",
        np.isfinite,
        lambda random, dof, mean, scale: _scaled(random.standard_t(dof), mean, scale),
    ),
    "Laplace": Distribution(
        ("mean", "scale"),
        lambda f, y, mean, scale: (
            f.divide(f.call("abs", y - mean), scale) + f.call("log", 2 * scale)
        ),
        "finite numbers",
        np.isfinite,
        lambda random, mean, scale: random.laplace(mean, scale),
    ),
    "NegativeBinomial": Distribution(
        ("mean", "shape"),
        lambda f, y, mean, shape: (
            f.multiply(shape + y, f.call("log", 1 + f.divide(mean, shape)))
            - f.multiply(y, f.call("log", mean) - f.call("log", shape))
            + f.call("lgamma", shape)
            - f.call("lgamma", y + shape)
            + f.call("lgamma", y + 1)
        ),
        "finite counts of 0 or more",
        _is_count,
        lambda random, mean, shape: random.negative_binomial(shape, shape / (shape + mean)),
    ),
    "Camera": Distribution(
        ("mean", "gain", "offset", "stray", "other"),
        _camera_energy,
        "finite numbers",
        np.isfinite,
        _draw_camera,
    ),
    "Gamma": Distribution(
        ("shape", "scale"),
        lambda f, y, shape, scale: (
            f.divide(y, scale)
            - f.multiply(shape - 1, f.call("log", y))
            + f.multiply(shape, f.call("log", scale))
            + f.call("lgamma", shape)
        ),
        "finite numbers above 0",
        lambda y: (y > 0) & (y < math.inf),
        # A small shape can draw a number that rounds to 0.
        lambda random, shape, scale: np.maximum(random.gamma(shape, scale), np.finfo(float).tiny),
    ),
    "Bernoulli": Distribution(
        ("p",),
        lambda f, y, p: -f.multiply(y, f.call("log", p)) - f.multiply(1 - y, f.call("log", 1 - p)),
        "0 or 1",
        lambda y: (y == 0) | (y == 1),
        lambda random, p: random.binomial(1, p),
    ),
    "Categorical": Distribution(
        ("probabilities",),
        lambda f, y, probability: -f.call("log", probability),
        "whole numbers from 0",
        lambda y: (y >= 0) & (y == np.floor(y)) & (y < math.inf),
        _draw_category,
        tabular=True,
    ),
}
