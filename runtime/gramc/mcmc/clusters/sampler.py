"""The sampler with cluster moves: a factor graph in, a recipe for its chains out."""

from gramc.graph.factor_graph import FactorGraph
from gramc.graph.problem import Fields
from gramc.mcmc.chains import Chains
from gramc.mcmc.clusters.choice import clusters_suffice
from gramc.mcmc.clusters.move import ClusterUpdates
from gramc.mcmc.samplers import Sampler, gibbs_sampler
from gramc.solving import Options


def cluster_sampler(graph: FactorGraph) -> Sampler:
    """Unless clusters suffice, they take turns with Gibbs moves."""

    def make(options: Options, start: Fields, tally: bool) -> Chains:
        move = ClusterUpdates(graph, options, count := len(start[graph.free[0]]))
        move.load(start)
        if clusters_suffice(graph):
            return Chains([move], count)
        others = gibbs_sampler(graph).make(options, start, tally).moves
        # The first move's tallies are believed, and one involution sees two symbols of a site.
        telling = move.network.uniform or max(move.network.symbols.values()) == 2
        return Chains([move, *others] if telling else [*others, move], count)

    return Sampler("cluster", graph.hard, make)
