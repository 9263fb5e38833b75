"""Short runs, written so that another process can make them."""

from unittest import mock

import numpy as np

import gramc
from gramc.mcmc.chains import Chains
from gramc.mcmc.gibbs.move import SiteUpdates
from gramc.solving import Options


def call(task, text, data, **options):
    return getattr(gramc.compile(text), task)(data, **options)


def site_updates(text, data, ending, device):
    problem = gramc.compile(text).graph(data)
    options = Options(seed=1, threads=1, device=device)
    return SiteUpdates(problem, options, ending, 1)


def conditionals(text, data, device):
    """The tallies of one sweep, from the first symbol at every site that is not given."""
    move = site_updates(text, data, "tally", device)
    problem, chains = move.graph, Chains([move], 1)
    given = {name: problem.pinned.get(name, np.zeros(problem.shape(name))) for name in problem.free}
    move.load({name: pins.clip(0).astype(np.uint16)[None] for name, pins in given.items()})
    chains.advance(np.ones(1), tally=False)
    chains.advance(np.ones(2), tally=True)
    return chains.tallies()


def on_a_ladder(text, ladder, device):
    """The field `x` of chains that each have a β of their own."""
    graph = gramc.compile(text).graph()
    move = SiteUpdates(graph, Options(seed=1, threads=1, device=device), "draw", len(ladder))
    move.load({"x": np.zeros((len(ladder), *graph.shape("x")), np.uint8)})
    chains = Chains([move], len(ladder), ladder)
    chains.advance(np.array([0.5, 1]))
    return chains.fields()["x"]


def in_groups(text, sites_a_group, draws):
    with mock.patch("gramc.mcmc.gibbs.cuda.lattice.CudaLattice.GROUP_SITES", sites_a_group):
        options = {"method": "gibbs", "sweeps": 1, "start": {"x": 0}, "seed": 1}
        return call("sample", text, {}, draws=draws, device="cuda", **options)["x"]


def philox(counter, key):
    from gramc.mcmc.gibbs.cuda import random

    stream = random.new_stream(np.uint64(key), counter[0], *counter[2:])
    return [int(word) for word in random.philox(stream, counter[1])]
