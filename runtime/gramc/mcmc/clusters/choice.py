"""Where cluster moves pay: a factor graph in, whether they need no other move, or beat sites, out.

Nothing here bears on whether the move is right, only on whether it is quick.
"""

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.kernels import Kernel
from gramc.graph.factor_graph import FactorGraph, once_per_graph
from gramc.mcmc.clusters.embedding import why_not_clusters
from gramc.mcmc.clusters.network import BondNetwork, network_of
from gramc.mcmc.clusters.sweep import unite


@Kernel
def _unite_all(parents: Array, first: Array, second: Array) -> None:
    """Leaves each node's root as its parent."""
    for n in range(len(first)):
        unite(parents, first[n], second[n])
    for node in range(len(parents)):
        parents[node] = parents[parents[node]]


def _frustrated(network: BondNetwork) -> bool:
    """Whether a loop has an odd number of pairs that repel: it joins a cell to its own opposite."""
    if all(pairs.attract.all() for pairs in network.pairs):
        return False
    parents = np.arange(2 * network.size, dtype=np.uint32)
    for pairs in network.pairs:
        near, far = 2 * pairs.cells, 2 * (pairs.cells + pairs.step) + ~pairs.attract
        first, second = np.array([np.r_[near, near ^ 1], np.r_[far, far ^ 1]], np.uint32)
        _unite_all(parents, first, second)
    return bool((parents[::2] == parents[1::2]).any())


@once_per_graph
def clusters_suffice(graph: FactorGraph) -> bool:
    """Whether they reach every state by themselves, with nothing to hold a cluster back or to make
    it larger than the region that is correlated."""
    informed = any(len(factor.sites) == 1 and factor.varies for factor in graph.local_factors)
    if informed or graph.pinned or why_not_clusters(graph) or graph.hard:
        return False
    network = network_of(graph)
    return network.uniform and not network.others and not _frustrated(network)


def clusters_preferred(graph: FactorGraph, beta: float = 1.0) -> bool:
    """Whether they suffice, and a change at one site can spread without end.

    It spreads to tanh(β·range/2) of each neighbour but the one that it came from. Where that is
    under one site in all, single sites mix quickly on any graph (Mossel and Sly).
    """
    if not clusters_suffice(graph):
        return False
    network, spread, bonds = network_of(graph), 0.0, 0
    for pairs in network.pairs:
        spread += np.tanh(beta * np.ptp(pairs.table) / 2 * np.abs(pairs.weights)).sum()
        bonds += len(pairs.cells)
    return bool(bonds) and (2 * bonds / network.size - 1) * spread / bonds >= 1
