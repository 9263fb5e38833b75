"""Cluster moves beside enumeration, and beside the exact energies of Ising tori."""

import numpy as np
import pytest

import gramc
from gramc.mcmc.chains import Chains
from gramc.mcmc.clusters import (
    ClusterUpdates,
    clusters_preferred,
    clusters_suffice,
    why_not_clusters,
)
from gramc.mcmc.totals import Totals
from gramc.solving import Options
from markov.test_moves import as_held, at_beta
from oracle import Oracle, assert_draws_match, random_model
from sites.forms import BONDS, PACKED, SPINS, STENCILS, form

RANDOM = np.random.default_rng(3)
THREE = "field x[i, j] in {0..2}"
EQUAL = "((x[i, j] == x[i, j+1]) + (x[i, j] == x[i+1, j]))"
WEIGHTED = "input g[i, j]", "energy g[i, j] * (s[i, j] * s[i, j+1] + s[i, j] * s[i+1, j-1])"
MODELS = {
    **{name: each for name, each in PACKED.items() if name != "hard"},
    "couplings from data": STENCILS["couplings from data"],
    "potts": form("axis i = 2, j = 4 periodic", THREE, f"energy -0.9 * {EQUAL}"),
    "antiferromagnet": form("axis i = 2, j = 4", THREE, f"energy 1.2 * {EQUAL}"),
    "colourings": form("axis i = 3, j = 3", THREE, f"forbid {EQUAL} > 0"),
    "potts with data": form(
        THREE,
        "input g[i, j]",
        f"energy (g[i, j] - x[i, j])^2 - 0.5 * {EQUAL} - g[i, j] * (x[i, j] == x[i+1, j+1])",
        g=RANDOM.random((2, 4)) * 2,
    ),
    "clock": form(
        "axis t = 5 periodic",
        "field x[t] in {0..4}",
        "energy -cos(1.2566370614359172 * (x[t] - x[t+1]))",
    ),
    "glass": form(
        "axis i periodic, j periodic", SPINS, *WEIGHTED, g=RANDOM.choice([-0.6, 0, 0.6], (3, 4))
    ),
    "mirrored": form(
        "axis i = 3 mirrored, j = 3 mirrored", SPINS, BONDS, "energy 0.3 * s[i, j] * s[i+2, j-1]"
    ),
    "lattice gas": form(
        "axis i = 3, j = 3",
        "field x[i, j] in {0, 1}",
        "energy x[i, j] - x[i, j] * x[i+1, j] - 1.5 * x[i, j] * x[i, j+1]",
    ),
    "triples": form(
        "axis i = 3, j = 3", SPINS, BONDS, "energy 0.4 * s[i, j] * s[i+1, j] * s[i, j+1]"
    ),
    "four axes": form(
        "axis a = 2, b = 2 periodic, c = 1, d = 3 periodic",
        "field s[a, b, c, d] in {-1, 1}",
        "energy -0.3 * s[a, b, c, d] * (s[a+1, b, c, d] + s[a, b+1, c, d-1] + s[a, b, c, d+1])",
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_move_alone_keeps_each_chains_distribution(name):
    assert share_moved(*MODELS[name]) > 0.5


def test_random_models_that_have_a_relabelling():
    made = (random_model(np.random.default_rng(seed), hard=seed % 2) for seed in range(16))
    served = [each for each in made if not why_not_clusters(gramc.compile(each[0]).graph(each[1]))]
    assert len(served) > 2
    assert max([share_moved(text, data) for text, data in served[:5]]) > 0.5


def share_moved(text, data):
    """Of chains that begin as exact draws. It fails unless they end as such."""
    graph, oracle = gramc.compile(text).graph(data), Oracle(text, data)
    betas, count, random = (1.0, 0.5), 20_000, np.random.default_rng(0)
    targets = [at_beta(oracle, beta) for beta in betas]
    rows = np.concatenate(
        [random.choice(len(oracle.energies), count, p=each.probabilities) for each in targets]
    )
    start = {name: oracle._all_positions[name][rows] for name in graph.free}
    move = ClusterUpdates(graph, Options(seed=1, threads=2), 2 * count)
    move.load(start)
    chains = Chains([move], count, np.repeat(betas, count))
    chains.advance(np.ones(6), tally=True)
    fields = chains.all_fields()
    given = {name: data[name] for name in graph.known}
    for target, chosen in zip(targets, (slice(count), slice(count, None)), strict=True):
        assert_draws_match(target, as_held(graph, fields, chosen) | given)
    for name, found in move.tallies().items():
        assert found == pytest.approx(oracle.marginals(name), abs=0.015)
    return (oracle.index(as_held(graph, fields, slice(None)) | given) != rows).mean()


@pytest.mark.parametrize("name", ["potts with data", "clock", "odd torus"])
def test_draws_through_the_model(name):
    text, data = MODELS[name]
    result = gramc.compile(text).sample(data, method="cluster", draws=20_000, sweeps=30, seed=2)
    assert result.method == "cluster"
    assert_draws_match(Oracle(text, data), result)


def ising(side, beta):
    text = f"axis i = {side} periodic, j = {side} periodic\n{SPINS}{BONDS}"
    return gramc.compile(text.replace("-0.35", str(-beta))).graph({})


def energies_of(graph, sweeps, threads=1):
    move = ClusterUpdates(graph, Options(seed=5, threads=threads), 16)
    move.load({"s": np.zeros((16, *graph.shape("s")), np.uint8)})
    chains, totals = Chains([move], 16), Totals(graph)
    chains.advance(np.ones(50))
    return np.concatenate([totals(each)["energy"] for each in chains.watched(np.ones(sweeps), 1)])


@pytest.mark.parametrize(
    ("side", "beta", "sweeps", "expected"),
    [(16, 0.44, 4000, -1.4477435), (75, 0.5, 200, -1.7455646), (96, 0.3, 100, -0.7044991)],
)
def test_the_energies_of_kaufman_and_onsager(side, beta, sweeps, expected):
    means = energies_of(ising(side, beta), sweeps).mean(axis=0) / beta / side**2
    assert means.mean() == pytest.approx(expected, abs=min(0.008, 5 * means.std(ddof=1) / 4))


def test_threads_do_not_change_a_result():
    graph = ising(24, 0.44)
    assert (energies_of(graph, 80) == energies_of(graph, 80, threads=3)).all()


@pytest.mark.parametrize(
    ("side", "beta", "suffice", "preferred"),
    [(8, 0.44, True, True), (8, -0.44, True, True), (8, 0.2, True, False), (7, -1, False, False)],
)
def test_where_clusters_pay(side, beta, suffice, preferred):
    graph = ising(side, beta)
    assert (clusters_suffice(graph), clusters_preferred(graph)) == (suffice, preferred)


def test_a_model_that_no_relabelling_keeps_is_refused():
    text, data = STENCILS["tables from data"]
    with pytest.raises(gramc.DataError, match="no relabelling"):
        gramc.compile(text).sample(data, method="cluster")
