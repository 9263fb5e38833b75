"""Loopy belief propagation (sum-product), which is exact along each line.

A factor graph goes in, and approximate marginals come out.
"""

import math

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.factor_graph import FactorGraph
from gramc.messages.bundles import RENEWING, Task
from gramc.messages.network import MessageNetwork
from gramc.solving import Answer, Options, progress

# How far a site's messages may still move in a sweep, in nats. Small models can afford less.
LOOSEST, TOLERANCE_A_SITE = 2e-3, 1e-8
MOST_SWEEPS = 100
DAMPED = 0.5  # the pace, from when the messages first fail to calm down
SWEEPS_AT_FULL_PACE = 4


def _probabilities(costs: Array) -> Array:
    weights: Array = np.exp(costs.min(axis=0) - costs)
    weights /= weights.sum(axis=0)
    return np.moveaxis(weights, 0, -1)


def belief_propagation(graph: FactorGraph, options: Options) -> Answer:
    """Beliefs [*sites, symbol] for each free field, as the answer's probabilities.

    They are the marginals on a tree. On a grid they are surer than the marginals, most of all
    where the data say little. Without `sweeps`, it gives up settling after `MOST_SWEEPS`.
    """
    network = MessageNetwork(graph, options.temperature[-1])
    task, before = Task(RENEWING), math.inf
    calm = min(LOOSEST, TOLERANCE_A_SITE * network.sites) * network.sites
    moved = 0.0
    with progress(options, options.sweeps) as bar:
        for sweep in range(options.sweeps or MOST_SWEEPS):
            moved = sum(
                size for _, size in network.run(options.threads, [task] * len(network.families))
            )
            bar.update(1)
            if moved <= calm and not options.sweeps:
                break
            if moved >= before and sweep >= SWEEPS_AT_FULL_PACE:
                task = Task(RENEWING, pace=DAMPED)
            before = moved
    found = {name: _probabilities(network.beliefs.costs(name)) for name in graph.free}
    answer = Answer("bp", {}, found, approximate=True)
    if moved > calm:
        answer.notes.append(
            f"Belief propagation had not settled after {options.sweeps or MOST_SWEEPS:,} sweeps: "
            f"the last moved the messages by {moved / network.sites:.2g} nats a site."
        )
    return answer
