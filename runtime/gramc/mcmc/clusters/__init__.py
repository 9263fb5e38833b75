"""Cluster moves: Swendsen and Wang's, with Wolff's embedding by an involution of the symbols.

A factor graph goes in. `embedding` finds the relabellings that keep its couplings, `bonds` lays
those out for the kernel in `sweep`, and `choice` says where the move pays.
"""

from gramc.mcmc.clusters.choice import clusters_preferred, clusters_suffice
from gramc.mcmc.clusters.embedding import why_not_clusters
from gramc.mcmc.clusters.move import ClusterUpdates

__all__ = ["ClusterUpdates", "clusters_preferred", "clusters_suffice", "why_not_clusters"]
