"""Drops hopeless phases on a bound: chains and their window in, those to start anew out.

The log weight of a phase is its entropy less its mean energy. That entropy is at least 0, and at
most the cost of coding its states site by site. Where data hold two chains at the same labels, they
are locally in one phase, so only the rest of the grid needs those bounds.
"""

import math

import numpy as np

from gramc.backend.arrays import Array
from gramc.mcmc.starts import has_data
from gramc.mcmc.window import SweepWindow

HOPELESS = 14.0  # nats: a weight of one in a million
SURE = 4.0  # standard deviations of the energy
PSEUDOCOUNTS = (0.5, 0.03, 1e-3)


def _code_length(counts: Array, looks: list[int]) -> float:
    """Of the second part of [part, symbol, ...], by the frequencies of the first."""
    (first, second), (early, late) = counts, looks
    uses = np.bincount(first.ravel(), second.ravel(), early + 1) / late
    codes = ((np.arange(early + 1) + p) / (early + len(first) * p) for p in PSEUDOCOUNTS)
    return min(float(-uses @ np.log(code)) for code in codes)


def _most_gained(window: SweepWindow, chain: int, best: int) -> float:
    """The entropy that a chain's phase may have beyond the best one's."""
    total = 0.0
    for name in window.graph.free:
        own, other = (window.counts(name)[:, each] for each in (chain, best))
        total += _code_length(own, window.looks)
        if has_data(window.graph, name) and not window.symmetry:
            shared = np.minimum(own[1], other[1]).sum(axis=0) > window.looks[1] / 2
            total -= _code_length(other * shared, window.looks)
    return total


def hopeless(window: SweepWindow, suspects: Array, beta: float) -> Array:
    """Those of some chains whose phase weighs nothing beside the lowest chain's."""
    if min(window.looks) < 2:
        return suspects[:0]
    energies = beta * window.series()["the energy"]
    energies = energies[len(energies) // 2 :]
    means, spreads = energies.mean(axis=0), energies.std(axis=0)
    best = int(means.argmin())
    # A phase may have as many copies as there are sites, or permutations of symbols.
    graph, copies = window.graph, 0.0
    if window.symmetry:
        copies = math.log(graph.free_sites) + max(map(graph.symbols, graph.free))
    room = means - means[best] - SURE * (spreads + spreads[best]) - HOPELESS - copies
    return np.array([c for c in suspects if 0 < room[c] > _most_gained(window, c, best)], int)
