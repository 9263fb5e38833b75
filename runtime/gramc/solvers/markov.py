"""Carries out a plan by Markov chains on discrete fields: a plan and options in, an answer out."""

from collections.abc import Callable
from dataclasses import replace

from gramc.graph.factor_graph import FactorGraph
from gramc.mcmc.clusters.sampler import cluster_sampler
from gramc.mcmc.escalation import tempered
from gramc.mcmc.samplers import Sampler, by_sites, gibbs_sampler
from gramc.mcmc.starts import has_data
from gramc.mcmc.tasks import by_chains
from gramc.messages.belief_propagation import belief_propagation
from gramc.messages.network import why_not_messages
from gramc.plan import Plan
from gramc.solving import Answer, Options

_SAMPLERS: dict[str, Callable[[FactorGraph], Sampler]] = {
    "gibbs": gibbs_sampler,
    "cluster": cluster_sampler,
    "langevin": lambda graph: by_sites(graph, "langevin"),
    "tempering": lambda graph: tempered(graph, gibbs_sampler(graph)),
}


def by_markov_chains(plan: Plan, options: Options) -> Answer:
    """Chains start from beliefs about the data. Gibbs sampling hands over if it must, and any
    other method that was asked for serves alone."""
    graph, sampler = plan.graph, _SAMPLERS[plan.method](plan.graph)
    informed = any(has_data(graph, name) for name in graph.free)
    if informed and (plan.task == "mean" or not options.sweeps) and not why_not_messages(graph):
        quiet = replace(options, sweeps=None, progress=False, tolerance=None)
        sampler.beliefs = belief_propagation(graph, quiet).probabilities
    alone = options.method not in (None, "gibbs") or options.device != "cpu"
    return by_chains(plan.task, graph, options, sampler, alone)
