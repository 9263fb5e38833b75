"""The first paper's figures 1 and 2: regions under edge sites, beside Marr and Hildreth's edges.

In comes a seed. Out come a picture and the figures that were measured.
"""

import itertools
from collections.abc import Callable
from functools import partial

import numpy as np
from PIL import Image

import gramc
from gramc.backend.arrays import Array
from gramc.demos import Demo
from gramc.operators.edges import zero_crossing
from gramc.pictures.panels import Panel, grey_panel, side_by_side

SIDE = 32
RATES = {"high signal": (5, 20), "low signal": (3, 6)}
IMAGES = 8  # that each F1 is taken over
SIGMAS = np.arange(0.5, 4.1, 0.25)
THRESHOLDS = np.geomspace(0.01, 10, 25)
VARIANTS = {  # a bundled model, and a method
    "hierarchy": ("edges", None),
    "the paper's descent": ("edges", "descent"),
    "with the fourth level": ("contours", None),
}
ZOOM = 12
EDGE_COLOUR = (255, 80, 60)


def square() -> Array:
    return np.pad(np.ones((SIDE // 2,) * 2, int), SIDE // 4)


def two_objects() -> Array:
    i, j = np.indices((SIDE, SIDE))
    return np.asarray(
        ((abs(i - 9.5) < 6) & (abs(j - 10.5) < 7) | (np.hypot(i - 22, j - 21) < 6.7)) * 1
    )


def borders(regions: Array) -> Array:
    """The edge sites between regions, as [across or down, i, j]."""
    return np.stack([np.diff(regions, axis=a, append=regions.take([-1], a)) != 0 for a in (1, 0)])


def edge_f1(found: Array, truth: Array) -> float:
    """The F1 score of edge sites in their exact places. `found` may have an axis of images."""
    found, truth = np.broadcast_arrays(found != 0, truth)
    return float(2 * (found & truth).sum() / (found.sum() + truth.sum()))


def hierarchy(
    counts: Array, rates: tuple[int, int], name: str, method: str | None = None
) -> tuple[Array, Array]:
    result = gramc.load(name).map({"N": counts, "mu": rates}, method=method, seed=0)
    return result["C"], np.stack([result["across"], result["down"]])


def best_marr_hildreth(images: Array, truth: Array) -> Array:
    """Marr-Hildreth edges, with the width and threshold that the truth shows to be best."""
    tried = (
        np.stack([zero_crossing(images, axis, sigma, threshold) for axis in (-1, -2)], axis=1)
        for sigma, threshold in itertools.product(SIGMAS, THRESHOLDS)
    )
    return max(tried, key=lambda edges: edge_f1(edges, truth))


def edge_panel(title: str, under: Array, edges: Array) -> Panel:
    grey = grey_panel(title, under).image
    pixels = np.array(grey.resize((SIDE * ZOOM,) * 2, Image.Resampling.NEAREST)) // 2
    across, down = edges
    # An edge below a site is an edge beside it, in the transposed picture.
    for found, canvas in ((across, pixels), (down.T, pixels.swapaxes(0, 1))):
        for top, left in ZOOM * np.argwhere(found):
            canvas[top : top + ZOOM, left + ZOOM - 2 : left + ZOOM + 1] = EDGE_COLOUR
    return Panel(title, Image.fromarray(pixels).resize(grey.size, Image.Resampling.BOX))


def solved(name: str, seed: int) -> Demo:
    """Two Poisson regions, with edge sites on their borders."""
    truth, rates = two_objects(), (3, 9)
    counts = np.random.default_rng(seed).poisson(np.take(rates, truth))
    regions, edges = hierarchy(counts, rates, name)
    panels = [
        edge_panel("truth", truth, borders(truth)),
        grey_panel(f"counts, at rates {rates[0]} and {rates[1]}", counts),
        edge_panel(f"gramc run {name}", regions, edges),
    ]
    measured = {
        "pixel error": float((regions != truth).mean()),
        "edge F1": edge_f1(edges, borders(truth)),
    }
    return Demo(side_by_side(panels), measured)


def figures(seed: int) -> Demo:
    """Figures 1 and 2 of Miller et al.: the hierarchy beside Marr-Hildreth edges."""
    random, truth, rates = np.random.default_rng(seed), two_objects(), (3, 9)
    counts = random.poisson(np.take(rates, truth))
    panels = [
        grey_panel("Figure 1: two objects", truth),
        grey_panel(f"counts, at rates {rates[0]} and {rates[1]}", counts),
        edge_panel("hierarchy, default method", *hierarchy(counts, rates, "edges")),
        edge_panel("hierarchy, the paper's descent", *hierarchy(counts, rates, "edges", "descent")),
        edge_panel("with the fourth level", *hierarchy(counts, rates, "contours")),
    ]
    measured, truth = {}, square()
    for level, rates in RATES.items():
        images = random.poisson(np.take(rates, truth), (IMAGES, SIDE, SIDE))
        found = {"Marr-Hildreth, best tuned": best_marr_hildreth(images * 1.0, borders(truth))}
        for what, (name, method) in VARIANTS.items():
            found[what] = np.array([hierarchy(each, rates, name, method)[1] for each in images])
        panels.append(grey_panel(f"Figure 2: {level}, rates {rates[0]} and {rates[1]}", images[0]))
        for what, edges in found.items():
            measured[f"edge F1, {level}, {what}"] = f1 = edge_f1(edges, borders(truth))
            panels.append(edge_panel(f"{what}: F1 {f1:.2f}", images[0], edges[0]))
    caption = f"Each F1 is over {IMAGES} images; the first is shown. Only exact places count."
    return Demo(side_by_side(panels, 5, caption), measured)


DEMOS: dict[str, Callable[[int], Demo]] = {
    "edges": partial(solved, "edges"),
    "contours": partial(solved, "contours"),
    "figures-1-2": figures,
}
