"""Vectors in numpy. Their three components come first, and in the plane the last is 0."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph import formulas
from gramc_compiler.ir.formula import Formula
from gramc_compiler.ir.functions import norm

Values = Mapping[str, Any]
X_AXIS = np.array([[1.0], [0.0], [0.0]])


def all_directions(dimensions: int) -> float:
    """The whole angle, or solid angle."""
    return 2 * math.pi * (dimensions - 1)


def log_girth(polar: Array, dimensions: int) -> Array:
    """The logarithm of the measure of the directions at an angle from an axis, for each radian."""
    return np.log(2 * np.pi * np.sin(polar)) if dimensions == 3 else np.full_like(polar, np.log(2))


def unit(vectors: Array) -> Array:
    """A zero vector becomes the first axis."""
    length = norm(*vectors)
    return np.where(length > 0, vectors / np.where(length > 0, length, 1), X_AXIS)


def about(axis: Array, polar: Array, azimuth: Array, dimensions: int) -> Array:
    """Unit vectors at an angle from an axis. In the plane, the azimuth only chooses the side."""
    x, y, z = axis = unit(axis)
    level = unit(np.stack([-y, x, 0 * z]))
    if dimensions == 2:
        aside = level * np.where(azimuth < np.pi, 1, -1)
    else:
        aside = level * np.cos(azimuth) + np.cross(axis, level, axis=0) * np.sin(azimuth)
    return np.asarray(axis * np.cos(polar) + aside * np.sin(polar))


def random_directions(count: int, dimensions: int, rng: np.random.Generator) -> Array:
    return unit(padded(rng.standard_normal((count, dimensions))).T)


def padded(points: Array) -> Array:
    """[n, 2 or 3] as [n, 3]."""
    whole = np.zeros((len(points), 3))
    whole[:, : points.shape[1]] = points
    return whole


def named(**vectors: Array) -> dict[str, Array]:
    """Variables by component, as formulas read them."""
    return {f"{name}.{n}": vector[n] for name, vector in vectors.items() for n in range(3)}


def evaluate(formula: Formula, values: Values) -> Array:
    arguments = [np.asarray(values[read.name], np.float64) for read in formula.reads]
    return formulas.apply(formula, arguments, [None] * len(arguments))


def number(formula: Formula, values: Values) -> float:
    """Of a formula of params alone. A fit asks for most of them again and again."""
    return _number(formula, tuple(values[read.name] for read in formula.reads))


@lru_cache(maxsize=256)
def _number(formula: Formula, arguments: tuple[float, ...]) -> float:
    names = (read.name for read in formula.reads)
    return float(evaluate(formula, dict(zip(names, arguments, strict=True))))
