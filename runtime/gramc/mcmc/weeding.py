"""Drops hopeless phases on a bound: chains and their window in, those to start anew out.

The log weight of a phase is its entropy less its mean energy. That entropy is at least 0, and at
most the cost of coding its states site by site.
"""

import math

import numpy as np

from gramc.backend.arrays import Array
from gramc.mcmc.window import SweepWindow

HOPELESS = 14.0  # nats: a weight of one in a million
SURE = 4.0  # standard deviations of the energy
PSEUDOCOUNTS = (0.5, 0.03, 1e-3)


def _most_entropy(window: SweepWindow, chain: int) -> float:
    """Codes the second part of the window by the frequencies of the first."""
    (early, late), total = window.looks, 0.0
    for name in window.graph.free:
        first, second = window.counts(name)[:, chain]
        uses = np.bincount(first.ravel(), second.ravel(), early + 1) / late
        codes = ((np.arange(early + 1) + p) / (early + len(first) * p) for p in PSEUDOCOUNTS)
        total += min(float(-uses @ np.log(code)) for code in codes)
    return total


def hopeless(window: SweepWindow, suspects: Array, beta: float) -> Array:
    """Those of some chains whose phase weighs nothing beside the lowest chain's."""
    energies = beta * window.series()["the energy"]
    means, spreads = energies.mean(axis=0), energies.std(axis=0)
    best = int(means.argmin())
    # A phase may have as many copies as there are sites, or permutations of symbols.
    graph, copies = window.graph, 0.0
    if window.symmetry:
        copies = math.log(graph.free_sites) + max(map(graph.symbols, graph.free))
    room = means - means[best] - SURE * (spreads + spreads[best]) - HOPELESS - copies
    return np.array([c for c in suspects if 0 < room[c] > _most_entropy(window, c)], int)
