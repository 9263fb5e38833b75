"""Finds curves that are only strands of a thicker one: curves in, and the gap between those out.

Picks on a tube often fall in rows, which predict them better than the tube does. But the grammar
draws curves independently, so two of them would not run together closer than their own dots are.
"""

import numpy as np

from gramc.backend.arrays import Array
from gramc.links.curves import Curves
from gramc.links.nearness import tree_over

_NEIGHBOURS = 4
_LEAST_COMPANY = 8  # dots. Fewer may be a mere crossing.
_COMMON = 0.1  # of the dots on curves. Chance puts a few in strands, and they decide nothing.


def strand_gap(points: Array, curves: Curves, spacings: Array | None = None) -> float:
    """The distance between the strands that lie furthest apart, or 0 if strands are not common.

    `spacings` are those of each curve's dots along it; by default, its mean link.
    """
    long = curves.lengths >= _LEAST_COMPANY
    curves = curves.chosen(long)
    if len(curves) < 2:
        return 0.0
    places, owners = points[curves.dots], np.repeat(np.arange(len(curves)), curves.lengths)
    links = np.diff(places, axis=0, append=0)
    links[curves.lasts] = links[curves.lasts - 1]
    lengths = np.linalg.norm(links, axis=1)
    usual = np.bincount(owners, lengths) / curves.lengths if spacings is None else spacings[long]
    distances, near = tree_over(places).query(places, list(range(2, 2 + _NEIGHBOURS)))
    foreign = (owners[near] != owners[:, None]) & (distances < usual[owners, None])
    dots = np.flatnonzero(foreign.any(axis=1))
    others = near[dots, foreign[dots].argmax(axis=1)]
    keys = owners[dots] * len(curves) + owners[others]
    _, pairs, company = np.unique(keys, return_inverse=True, return_counts=True)
    shorter = np.minimum(curves.lengths[owners[dots]], curves.lengths[owners[others]])
    stranded = company[pairs] >= np.maximum(shorter / 2, _LEAST_COMPANY)
    if stranded.sum() < _COMMON * len(places):
        return 0.0
    dots, others = dots[stranded], others[stranded]
    offsets = np.cross(places[others] - places[dots], links[dots])
    return float(np.quantile(np.linalg.norm(offsets, axis=1) / (lengths[dots] + 1e-300), 0.95))
