"""From images to curves, by the bundled models whose dots lie on a field.

In comes a seed. Out come a picture and the figures that were measured.
"""

from collections.abc import Callable

import numpy as np
from PIL.Image import Image
from scipy import ndimage
from scipy.spatial import KDTree

import gramc
from gramc.backend.arrays import Array
from gramc.demos import Demo
from gramc.pictures.backdrop import Backdrop
from gramc.pictures.results import picture
from gramc.result import Result


def squares_and_discs(
    across: int, radius: float, rng: np.random.Generator, rates: tuple[float, float] = (5, 20)
) -> tuple[Array, Array]:
    """Counts of `across`² shapes at any rotation; and which pixels are in a disc's cell."""
    cell = int(3 * radius + 20)
    at = np.moveaxis(np.indices((cell, cell)), 0, -1) - cell / 2
    inside, is_disc = [], np.arange(across**2) % 2
    for disc in is_disc:
        turn, size = rng.uniform(0, np.pi / 2), radius * rng.uniform(0.8, 1)
        axes = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
        turned = (at + rng.uniform(-2, 2, 2)) @ axes
        inside.append(np.linalg.norm(turned, 2 if disc else np.inf, axis=-1) < size)
    scene = np.block([inside[row * across :][:across] for row in range(across)])
    kinds = np.kron(is_disc.reshape(across, across), np.ones((cell, cell), np.int64))
    return rng.poisson(np.where(scene, rates[1], rates[0])), kinds


def strands(
    side: int, count: int, rng: np.random.Generator, rates: tuple[float, float] = (10, 30)
) -> tuple[Array, list[Array]]:
    """Counts of filaments that wander and cross, 4 pixels wide; and the points along each."""
    axes, light = [], np.zeros((side, side))
    for _ in range(count):
        turns = ndimage.gaussian_filter1d(rng.normal(0, 0.02, 4 * side), 40)
        headings = rng.uniform(0, np.pi) + turns.cumsum()
        path = np.column_stack([np.cos(headings), np.sin(headings)]).cumsum(axis=0) / 4
        path += rng.uniform(0.2 * side, 0.8 * side, 2) - path[len(path) // 2]
        axes.append(path[((path >= 0) & (path <= side - 1)).all(axis=1)])
        distances = KDTree(axes[-1]).query(np.argwhere(light >= 0), distance_upper_bound=8)[0]
        light += 0.5 ** (np.reshape(distances, (side, side)) / 2) ** 2
    return rng.poisson(rates[0] + (rates[1] - rates[0]) * light), axes


def right_kinds(found: Result, kinds: Array) -> float:
    return float(np.mean(found["kind"] == kinds[tuple(found["dots"].astype(int).T)]))


def nearest_strands(found: Result, axes: list[Array]) -> Array:
    """For each dot, or −1 if none is within 2 pixels."""
    distances = np.array([KDTree(axis).query(found["dots"])[0] for axis in axes])
    return np.where(distances.min(axis=0) < 2, distances.argmin(axis=0), -1)


def _run(name: str, counts: Array) -> tuple[Result, Image]:
    model, data = gramc.load(name), {"N": counts}
    found = model.map(data)
    drawn = picture(found, Backdrop(data, model.array_axes, model.dots_name))
    assert drawn
    return found, drawn


def outlines(seed: int) -> Demo:
    """The first paper's fifth level: squares and discs, told apart by their outlines."""
    counts, kinds = squares_and_discs(3, 20, np.random.default_rng(seed))
    found, drawn = _run("outlines", counts)
    return Demo(drawn, {"share of dots with the right kind": right_kinds(found, kinds)})


def ridges(seed: int) -> Demo:
    """An image of six crossing filaments, traced into curves."""
    counts, axes = strands(256, 6, np.random.default_rng(seed))
    found, drawn = _run("ridges", counts)
    on_one = float(np.mean(nearest_strands(found, axes) >= 0))
    return Demo(drawn, {"curves": found["curve"].max() + 1, "share of dots on a filament": on_one})


DEMOS: dict[str, Callable[[int], Demo]] = {"outlines": outlines, "ridges": ridges}
