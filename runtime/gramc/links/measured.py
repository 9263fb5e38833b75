"""Measured directions: from the data to unit vectors, and the law of their error.

A measurement at an angle δ from the true direction has the energy (1 − cos δ)/error². Where its
sign is unknown, δ is the angle between two lines.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from gramc.backend.arrays import Array, first_index, numbers
from gramc.links.geometry import about, all_directions, number, padded, random_directions, unit
from gramc.links.law import Law
from gramc.links.nodes import Lean, lean_with
from gramc_compiler.errors import DataError, SourceError


def directions_of(name: str, value: Any, shape: tuple[int, ...], angles: bool) -> Array:
    """[dot, 3], for dots of this shape. Angles run from the first coordinate to the second."""
    found = (
        numbers(name, value).astype(np.float64) if np.size(value) else np.zeros(shape[: 2 - angles])
    )
    if angles and shape[1] != 2:
        raise DataError(f"`{name}` is an angle for each dot, so the dots must lie in a plane")
    if found.shape != shape[: 2 - angles]:
        raise DataError(f"`{name}` has shape {found.shape}, but needs {shape[: 2 - angles]}")
    if angles:
        if (wide := np.abs(found) > 2 * np.pi + 0.01).any():  # which allows for rounded files
            raise DataError(
                f"`{name}` holds {found[wide][0]:g}; angles are in radians, not degrees"
            )
        found = np.column_stack([np.cos(found), np.sin(found)])
    largest = np.abs(found).max(axis=1, initial=0)
    if not (fine := (largest > 0) & (largest < np.inf)).all():
        raise DataError(f"`{name}` has no direction at {first_index(~fine)}; every dot needs one")
    return np.ascontiguousarray(unit(padded(found / largest[:, None]).T).T)


def errors_of(law: Law) -> list[float | None]:
    """For each kind; None where its dots show no direction."""
    found: list[float | None] = []
    for kind in law.visual.kinds:
        found.append(number(kind.error, law.values) if kind.error else None)
        kept = any(
            law.visual.kinds[e.target] is kind and e.direction == "kept" for e in law.visual.steps
        )
        if (error := found[-1]) is not None and not (error > 0 or (error == 0 and not kept)):
            raise SourceError(f"the error of a direction in `{kind.name}` is {error:g}", kind.span)
    return found


@lru_cache(maxsize=64)
def error_lean(error: float, signed: bool, dimensions: int) -> Lean:
    def log_density(at: Array) -> Array:
        return np.where(signed | (at < np.pi / 2), -2 * (np.sin(at / 2) / error) ** 2, -np.inf)

    return lean_with(log_density, dimensions)


def log_normaliser(law: Law, error: float | None) -> float:
    """Of a dot's measurement. One whose kind shows no direction has any, all equally likely."""
    visual = law.visual
    if visual.directions is None or error == 0:
        return 0.0
    if error is None:
        return math.log(all_directions(law.dimensions) / (1 if visual.signed else 2))
    return error_lean(error, visual.signed, law.dimensions).profile.log_total


def measure(law: Law, made: Array, true: Array, rng: np.random.Generator) -> Array | None:
    """Draws [dot, 3] for a derivation whose directions are `true` [3, dot]."""
    if law.visual.directions is None:
        return None
    found, signed = random_directions(len(made), law.dimensions, rng), law.visual.signed
    for kind, error in enumerate(errors_of(law)):
        dots = np.flatnonzero(law.targets[made] == kind)
        if error == 0:
            found[:, dots] = true[:, dots]
        elif error:
            polar = error_lean(error, signed, law.dimensions).profile.quantile(
                rng.random(len(dots))
            )
            azimuth = rng.uniform(0, 2 * np.pi, len(dots))
            found[:, dots] = about(true[:, dots], polar, azimuth, law.dimensions)
    return np.ascontiguousarray((found if signed else found * rng.choice([-1, 1], len(made))).T)
