"""The distributions of `observe`: each one's energy, its data, and how it is drawn."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

EDGE = 1e-9


@dataclass(frozen=True)
class Distribution:
    arguments: tuple[str, ...]
    # −log likelihood of `y`. It gets its functions from `f`, so that this module needs no sympy.
    energy: Callable[..., Any]
    data: str  # what the data must be, and the test of it
    accepts: Callable[[Any], Any]
    draw: Callable[..., Any]
    tabular: bool = False  # its argument is a row of probabilities, which `y` indexes
    remedy: str = ""  # for data that it does not accept


def _draw_category(random: np.random.Generator, row: Any) -> Any:
    cumulative = np.cumsum(row, axis=0)
    return (cumulative <= random.random(row.shape[1:]) * cumulative[-1]).sum(axis=0)


DISTRIBUTIONS = {
    "Poisson": Distribution(
        ("mean",),
        lambda f, y, mean: mean - f.multiply(y, f.call("log", mean)) + f.call("lgamma", y + 1),
        "finite counts of 0 or more",
        lambda y: (y >= 0) & (y < math.inf),
        lambda random, mean: random.poisson(mean),
        remedy=" If a background was subtracted, give the raw counts and add it to the mean.",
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
