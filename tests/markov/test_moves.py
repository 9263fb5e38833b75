"""A β for each chain under every kind of move, and moves that take turns on shared chains."""

import copy
import itertools

import numpy as np
import pytest

import gramc
from blocks import grids
from gramc.mcmc.blocks import block_gibbs
from gramc.mcmc.chains import Chains, Move
from gramc.mcmc.driver import Run
from gramc.mcmc.gibbs.move import SiteUpdates
from gramc.mcmc.starts import starts
from gramc.mcmc.totals import Totals
from gramc.solvers.real_chains import RealSampler
from gramc.solving import Options, progress
from oracle import Oracle, assert_draws_match
from sites.forms import FORMS

OPTIONS = Options(seed=1, threads=1, sweeps=1)
BETAS = (1.0, 0.3, 1.6)


def at_beta(oracle, beta):
    scaled = copy.copy(oracle)
    scaled.energies = oracle.energies * beta
    vars(scaled).pop("probabilities", None)
    return scaled


def as_held(graph, fields, chosen):
    """Positions of some chains, as the oracle takes them."""
    found = {}
    for name, field in fields.items():
        symbols = graph.program.fields[name].symbols
        named = isinstance(symbols[0], str)
        found[name] = field[chosen] if named else np.array(symbols)[field[chosen]]
    return found


def by_sites(graph, start, ending="tally"):
    move = SiteUpdates(graph, OPTIONS, ending, len(start[graph.free[0]]))
    move.load(start)
    return move


def by_blocks(graph, start):
    return block_gibbs(graph, OPTIONS, start)


def by_diffusion(graph, start):
    return by_sites(graph, start, "langevin")


HARD = grids.HARD_SQUARES + "energy -0.8 * x[i, j]", {"i": 3, "j": 4}
WIDE = grids.colouring(3) + "energy 0.5 * (x[i, j] == 1)", {"i": 3, "j": 3}


@pytest.mark.parametrize(
    ("model", "makers", "sweeps"),
    [
        (FORMS["free"], [by_sites], 40),
        (FORMS["labels"], [by_sites], 40),
        (FORMS["two layers"], [by_sites], 40),
        (FORMS["two fields"], [by_diffusion], 250),
        (WIDE, [by_blocks], 20),
        (HARD, [by_sites, by_blocks], 10),
    ],
    ids=["bits", "lanes", "loose", "diffusion", "blocks", "sites and blocks"],
)
def test_each_chain_follows_its_own_beta(model, makers, sweeps):
    graph, oracle = gramc.compile(model[0]).graph(model[1]), Oracle(*model)
    ladder = np.repeat(BETAS, [9000, 7001, 11_000])
    if by_blocks not in makers:
        np.random.default_rng(0).shuffle(ladder)
    start = starts(graph, OPTIONS, graph.hard, len(ladder))
    chains = Chains([make(graph, start) for make in makers], len(ladder), ladder)
    chains.advance(np.ones(sweeps))
    for beta in BETAS:
        assert_draws_match(at_beta(oracle, beta), as_held(graph, chains.fields(), ladder == beta))


@pytest.mark.parametrize("make", [by_sites, by_blocks])
def test_chains_past_the_count_are_neither_tallied_nor_returned(make):
    graph, ladder = gramc.compile(HARD[0]).graph(HARD[1]), np.repeat([2.0, 0.1], 1500)
    chains = Chains([make(graph, starts(graph, OPTIONS, True, 3000))], 1500, ladder)
    chains.advance(np.ones(100))
    chains.advance(np.ones(100), tally=True)
    assert len(chains.fields()["x"]) == 1500
    expected = at_beta(Oracle(*HARD), 2).marginals("x")
    assert chains.tallies()["x"] == pytest.approx(expected, abs=0.015)


def test_tables_of_weights_give_way_when_beta_changes():
    text, data = FORMS["labels"]
    graph = gramc.compile(text).graph(data)
    move = by_sites(graph, starts(graph, OPTIONS, False, 20_000))
    assert move.lattices[0].tables.multiplied
    chains = Chains([move], 20_000)
    chains.advance(np.ones(3))
    chains.advance(np.full(30, 0.4))
    assert_draws_match(at_beta(Oracle(text, data), 0.4), as_held(graph, chains.fields(), ...))


class Exchange(Move):
    """Offers to swap the fields of each cold chain with those of a hot one."""

    period = 2

    def __init__(self, graph):
        self.writes, self.energies, self.random = (
            graph.free,
            Totals(graph).energies,
            np.random.default_rng(0),
        )

    def load(self, changed):
        self.held = changed

    def advance(self, batch):
        betas, levels = batch.betas[0].reshape(2, -1), self.energies(self.held).reshape(2, -1)
        gain = (betas[0] - betas[1]) * (levels[0] - levels[1])
        order = np.arange(betas.size).reshape(2, -1)
        order = np.where(gain > -self.random.exponential(size=len(gain)), order[::-1], order)
        self.held = {name: field[order.ravel()] for name, field in self.held.items()}

    def fields(self):
        return self.held


def test_a_new_move_joins_a_sampler_and_carries_chains_between_wells():
    text = """
    axis i = 3 periodic, j = 3 periodic
    field s[i, j] in {-1, 1}
    energy -1.2 * (s[i, j] * s[i, j+1] + s[i, j] * s[i+1, j]) - 0.05 * s[i, j]
    """
    graph, count = gramc.compile(text).graph(), 2000
    start, ladder = {"s": np.zeros((2 * count, 3, 3), np.uint8)}, np.repeat([1, 0.25], count)
    alone, tempered = (
        Chains([by_sites(graph, start, "draw"), *more], count, ladder)
        for more in ([], [Exchange(graph)])
    )
    for chains, batch in itertools.product((alone, tempered), (1, 4, 295)):
        chains.advance(np.ones(batch))
    assert alone.fields()["s"].mean() < 0.05
    assert_draws_match(Oracle(text), as_held(graph, tempered.fields(), ...))


def real_chains(text, data, ladder):
    sampler = RealSampler(gramc.compile(text).graph(data), OPTIONS, "distribution")
    with progress(OPTIONS, None) as bar:
        moves = sampler.moves(sampler.start(len(ladder)))
        run = Run([Chains(moves, len(ladder), ladder)], OPTIONS, bar)
        run.burn_in(48)
        run.advance(32, tally=True)
    return run.fields()


def test_hmc_takes_a_beta_for_each_chain():
    """Under β·x the law is exponential, and under β·z²/2 normal, whatever the coordinates."""
    text = "field x[t] in nonnegative\nfield z[t] in real\nenergy x[t] + z[t]^2 / 2"
    ladder = np.tile([1, 0.1, 4], 1000)
    fields = real_chains(text, {"t": 4}, ladder)
    for beta in (1, 0.1, 4):
        assert fields["x"][ladder == beta].mean() == pytest.approx(1 / beta, rel=0.07)
        assert fields["z"][ladder == beta].var() == pytest.approx(1 / beta, rel=0.09)


def test_a_mixed_model_takes_a_beta_for_each_chain():
    """Given e, x is normal with a variance of 1/β about e, so e is 1 with odds of exp(−β)."""
    text = "field x[t] in real\nfield e[t] in {0, 1}\nenergy (x[t] - e[t])^2 / 2 + e[t]"
    ladder = np.tile([0.25, 2], 1000)
    fields = real_chains(text, {"t": 4}, ladder)
    for beta in (0.25, 2):
        x, e = (fields[name][ladder == beta] for name in "xe")
        assert e.mean() == pytest.approx(1 / (1 + np.exp(beta)), abs=0.03)
        assert np.var(x - e) == pytest.approx(1 / beta, rel=0.09)
