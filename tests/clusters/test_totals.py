"""Totals from the moves' own storage, beside the general evaluator's on the same fields."""

import numpy as np
import pytest

import gramc
from clusters.test_cluster_moves import MODELS
from gramc.graph.score import score
from gramc.mcmc.chains import Chains
from gramc.mcmc.clusters import ClusterUpdates
from gramc.mcmc.gibbs.move import SiteUpdates
from gramc.mcmc.totals import Totals
from gramc.solving import Options
from sites.forms import BONDS, SPINS

OPTIONS = Options(seed=1, threads=1)
CHAINS = 6
LARGE = {"large": (f"axis i = 37 periodic, j = 70 periodic\n{SPINS}{BONDS}energy 3", {})}
NAMES = ["large", "two fields", "potts", "glass"]


def chains_of(graph, kind):
    sites = kind == "sites"
    move = (
        SiteUpdates(graph, OPTIONS, "draw", CHAINS)
        if sites
        else ClusterUpdates(graph, OPTIONS, CHAINS)
    )
    move.load({name: np.zeros((CHAINS, *graph.shape(name)), np.uint8) for name in graph.free})
    return Chains([move], CHAINS, np.array([1, 0.5, 1, 0.2, 0.5, 1]))


@pytest.mark.parametrize("kind", ["sites", "clusters"])
@pytest.mark.parametrize("name", NAMES)
def test_looks_and_swaps(name, kind):
    text, data = (MODELS | LARGE)[name]
    graph = gramc.compile(text).graph(data)
    watched, stepped, totals = chains_of(graph, kind), chains_of(graph, kind), Totals(graph)
    energies = np.concatenate([totals(each)["energy"] for each in watched.watched(np.ones(7), 2)])
    assert len(energies) == 3
    for found in energies:
        stepped.advance(np.ones(2))
        assert found == pytest.approx(score(graph, stepped.fields()).energy, abs=1e-9)
    stepped.advance(np.ones(1))
    order = np.array([1, 2, 0, 3, 5, 4])
    watched.permute(order)
    stepped.replace({name: field[order] for name, field in stepped.fields().items()})
    for chains in (watched, stepped):
        chains.advance(np.ones(1))
    for name, field in watched.states().fields().items():
        assert (field[0] == stepped.fields()[name]).all()


def test_a_record_is_what_each_sweep_leaves():
    lets = "let m = mean(s[i, j])\nlet square = m^2\nlet near[i, j] = s[i, j] * s[i+1, j+1]"
    model = gramc.compile(f"axis i = 9, j = 8 periodic\n{SPINS}energy bonds = {BONDS[7:]}{lets}")
    names, options = ["m", "square", "near", "bonds"], {"draws": 3, "seed": 4, "method": "gibbs"}
    trace = model.sample(sweeps=9, record=names, **options).trace
    for sweeps in (4, 9):
        result = model.sample(sweeps=sweeps, **options)
        s = result["s"].astype(float)
        m, near = s.mean(axis=(1, 2)), s[:, :-1] * np.roll(s, -1, 2)[:, 1:]
        expected = m.mean(), (m**2).mean(), near.mean(), result.energy.mean() / 72
        assert [trace[name][sweeps - 1] for name in names] == pytest.approx(expected)
