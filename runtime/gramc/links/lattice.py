"""Whether dots were rounded to pixels: a scene goes in, and the side of a pixel comes out.

Exact ties in steps and turns would otherwise draw a fit to a law with no spread at all.
"""

import math
from dataclasses import replace

import numpy as np

from gramc.links.nearness import distinct_tree
from gramc.links.scene import Scene

ROUNDING = math.sqrt(1 / 12)  # the sd of a rounding error, in pixels
_PROBES, _NEIGHBOURS = 300, 4
_FINEST = 50  # the squared spacing in pixels, beyond which rounding is too small to matter
_COHERENT, _LEAST_PAIRS = 0.8, 12


def pitch_of(scene: Scene) -> float:
    """The side of a pixel, or 0. On a lattice, however turned, squared distances are whole."""
    tree = distinct_tree(scene)
    if len(tree.data) <= _NEIGHBOURS:
        return 0.0
    probes = tree.data[:: 1 + len(tree.data) // _PROBES]
    squares = tree.query(probes, list(range(2, 2 + _NEIGHBOURS)))[0] ** 2
    nearest = squares[:, 0]
    unit = nearest[np.abs(nearest / np.sort(nearest)[len(nearest) // 2] - 1) < 0.03].mean()
    # Far pairs magnify the error in that unit. Whole numbers of steps prove only an even curve.
    ratios = squares[squares < 10.5 * unit] / unit
    oblique = np.abs(np.sqrt(ratios) - np.round(np.sqrt(ratios))) > 0.1
    if oblique.sum() < _LEAST_PAIRS:
        return 0.0
    phases = np.cos(2 * np.pi * np.outer(np.arange(1, _FINEST + 1), ratios))
    whole = np.minimum(phases.mean(axis=1), phases[:, oblique].mean(axis=1)) > _COHERENT
    return math.sqrt(unit / (1 + whole.argmax())) if whole.any() else 0.0


def dithered(scene: Scene, pitch: float, dimensions: int) -> Scene:
    """With noise the size of the rounding, which breaks the ties and favours no direction."""
    if not pitch:
        return scene
    noise = np.random.default_rng(0).normal(0, ROUNDING * pitch, scene.points.shape)
    return replace(scene, points=scene.points + noise * (np.arange(3) < dimensions))
