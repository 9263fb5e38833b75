"""Blocks of every shape, against the enumeration of tiny models."""

import numpy as np
import pytest

import gramc
from blocks import grids
from gramc.constraints.legal import legal_starts
from gramc.exact.lines import tables
from gramc.mcmc.blocks import across
from gramc.mcmc.blocks.choice import BlockChoice, Chooser
from gramc.mcmc.blocks.connectivity import Verdict
from gramc.mcmc.blocks.factors import Block
from gramc.mcmc.blocks.move import BlockGibbs
from gramc.mcmc.chains import Chains
from gramc.solving import Options
from oracle import Oracle, assert_draws_match, random_model

RNG = np.random.default_rng(0)
DATA = "input g[i, j]\nenergy g[i, j] * x[i, j]\n"
ROWS_OF_RINGS = f"""{grids.TORUS}
grammar G over {{0, 1}} {{ forbid "0000", "1111" }}
field x[i, j] in {{0, 1}}
x follows G along j
energy 0.3 * x[i, j] * x[i+1, j]
"""


def noise(*shape):
    return {"g": RNG.normal(size=shape) * 0.7}


MODELS = {
    "hard squares": (grids.HARD_SQUARES + DATA, noise(4, 4), 1),
    "torus": (grids.HARD_SQUARES_ON_A_TORUS + DATA, noise(3, 5), 1),
    "torus, in strips": (grids.HARD_SQUARES_ON_A_TORUS + DATA, noise(4, 4), 2),
    "a ring shorter than its rule": (
        grids.on_both_axes('forbid "1001", "111"', axes=grids.TORUS) + DATA,
        noise(3, 4),
        2,
    ),
    "dominoes": (grids.DOMINOES + "energy 0.3 * (x[i, j] == left)", {"i": 3, "j": 2}, 2),
    "even shift": (grids.EVEN_SHIFT + DATA, noise(4, 4), 2),
    "no letter decides the state": (
        grids.on_both_axes("S -> (0* 1 0* 1)* 0*") + DATA,
        noise(4, 4),
        2,
    ),
    "weights": (
        grids.on_both_axes("S -> 0 S @ 0.6 | 1 T\nT -> 0 S | 1 T @ 1.5"),
        {"i": 3, "j": 4},
        2,
    ),
    "penalty": (
        'grammar G over {0, 1} { forbid "111", "00" }\nfield x[i, j] in {0, 1}\n'
        "x follows G along i penalty 0.8\nx follows G along j penalty 0.5\n",
        {"i": 4, "j": 3},
        1,
    ),
    "cuts": (
        'grammar G over {0, 1} { forbid "11" }\nfield x[i, j] in {0, 1}\nfield e[i, j] in {0, 1}\n'
        "x follows G along i unless e[i, j] == 1\nx follows G along j unless g[i, j] > 0.3\n"
        "energy 0.7 * e[i, j]\n" + DATA,
        noise(3, 2),
        1,
    ),
    "fixed positions, and a field with fewer axes": (
        grids.HARD_SQUARES
        + "field z[i] in {0..2}\nenergy 0.4 * z[i] * x[i, j] - 0.5 * x[0, j] * x[i, j]\n"
        "energy 0.6 * x[i, 0] * x[i, -1] + 0.3 * x[i, j] * x[i+1, j-1]",
        {"i": 3, "j": 3},
        1,
    ),
    "a field coupled to whole rings, through data": (
        ROWS_OF_RINGS + "field z[i] in {0, 1}\ninput g[i, j]\n"
        "energy g[i, j] * z[i] * (x[i, j-1] + 2 * x[i, j+2]) + 0.5 * z[i] * z[i+1]",
        noise(2, 5),
        1,
    ),
    "three axes": (
        'grammar G over {0, 1} { forbid "11" }\nfield x[i, j, k] in {0, 1}\ninput g[k, i, j]\n'
        "x follows G along i\nx follows G along k\nenergy g[k, i, j] * x[i, j, k] * x[i, j+1, k]",
        noise(3, 2, 2),
        1,
    ),
    "gaps of 1,000 nats": (
        grids.HARD_SQUARES + DATA,
        {"g": [[0.3, 1000, 0], [0, -0.5, 0.2], [-1000, 0, 0.4]]},
        2,
    ),
}


def chains_of(problem, shapes, count, threads=1, most_held=0):
    options, chooser = Options(seed=0, threads=threads), Chooser(problem)
    blocks = [Block(chooser.grid, shape, 2**16, most_held) for shape in shapes(chooser)]
    start = legal_starts(problem, options, count)
    choice = BlockChoice(chooser.grid, blocks, Verdict("tested", ""))
    return Chains([BlockGibbs(problem, options, start, choice)], count)


def assert_fair(text, data, shapes, sweeps=25, most_held=0):
    problem, oracle = gramc.compile(text).graph(data), Oracle(text, data)
    chains = chains_of(problem, shapes, 8000, most_held=most_held)
    chains.advance(np.ones(sweeps), False)
    chains.advance(np.ones(5), True)
    values = {}
    for name, field in (problem.known | chains.fields()).items():
        symbols = problem.program.fields[name].symbols
        field = np.broadcast_to(field, (8000, *problem.shape(name)))
        values[name] = field if isinstance(symbols[0], str) else np.array(symbols)[field]
    assert_draws_match(oracle, values)
    for name, shares in chains.tallies().items():
        np.testing.assert_allclose(shares, oracle.marginals(name), atol=0.03)
    return chains


@pytest.mark.parametrize("name", MODELS)
def test_strips(name):
    text, data, width = MODELS[name]
    assert_fair(text, data, lambda chooser: chooser.strips(width))


@pytest.mark.parametrize("name", ["torus, in strips", "weights", "cuts"])
def test_rules_that_remember_too_much_for_a_table(name, monkeypatch):
    monkeypatch.setattr(across, "MOST_WINDOWS", 0)
    text, data, width = MODELS[name]
    chains = assert_fair(text, data, lambda chooser: chooser.strips(width))
    assert any(block.crossings for block in chains.moves[0].choice.blocks)


@pytest.mark.parametrize(
    ("text", "data", "width"),
    [
        MODELS["torus"],
        MODELS["torus, in strips"],
        (
            grids.on_both_axes('forbid "111"', axes=grids.TORUS)
            + "input g[i, j]\nenergy g[i, j] * x[i, j] * x[i, j+2] - 0.4 * x[i, j] * x[i+1, j+1]",
            noise(2, 7),
            2,
        ),
    ],
)
def test_strips_that_hold_a_few_columns_of_a_ring(text, data, width):
    chains = assert_fair(text, data, lambda chooser: chooser.strips(width), 40, most_held=2)
    assert any(len(block.openings) == 2 for block in chains.moves[0].choice.blocks)


@pytest.mark.parametrize(
    ("text", "opened"),
    [
        (grids.on_both_axes('forbid "0000", "1111"', axes=grids.TORUS), True),
        # No held column would ever let such a line change its phase.
        (f"{grids.TORUS}\nfield x[i, j] in {{0, 1}}\nforbid x[i, j] == x[i, j+1]", False),
        (ROWS_OF_RINGS, True),
        (ROWS_OF_RINGS + "energy 9 * (x[i, j] != x[i, j+2])", False),
        (ROWS_OF_RINGS + "forbid x[i, j] == 1 and j == 3", False),
    ],
)
def test_rings_are_opened_only_where_that_closes_no_way(text, opened):
    choice = Chooser(gramc.compile(text).graph({"i": 32, "j": 32})).choose()
    assert {len(block.openings) > 1 for block in choice.blocks} == {opened}


@pytest.mark.parametrize("name", MODELS)
def test_tiles(name):
    text, data, _ = MODELS[name]
    assert_fair(text, data, lambda chooser: chooser.tiles(2), sweeps=40)


@pytest.mark.parametrize("seed", range(1, 17))
def test_random_models(seed):
    rng = np.random.default_rng(seed)
    text, data = random_model(rng, axes=2 + seed % 4 // 3, hard=seed % 2 == 0, grammars=True)
    assert_fair(text, data, lambda chooser: [block.shape for block in chooser.choose().blocks])


def test_draws_depend_on_neither_threads_nor_batches():
    problem, found = gramc.compile(grids.DOMINOES).graph({"i": 24, "j": 24}), []
    for threads, batches in ((1, [12]), (3, [12]), (2, [1, 7, 4])):
        chains = chains_of(problem, lambda chooser: chooser.strips(2), 40, threads)
        for batch in batches:
            chains.advance(np.ones(batch), True)
        found.append((chains.fields()["x"], chains.tallies()["x"]))
    for other in found[1:]:
        np.testing.assert_equal(other, found[0])


def test_a_few_long_blocks_draw_the_same_in_one_lane(monkeypatch):
    problem, found = gramc.compile(grids.DOMINOES).graph({"i": 4, "j": 60}), []
    for arcs in (np.inf, 0):
        monkeypatch.setattr(tables, "ARCS_WORTH_NARROWING", arcs)
        chains = chains_of(problem, lambda chooser: chooser.strips(2), 2)
        chains.advance(np.ones(20), False)
        found.append(chains.fields()["x"])
    assert {width for _, width in chains.moves[0]._workspaces} == {1, 16}
    np.testing.assert_array_equal(*found)


def test_temperature_scales_the_energy():
    text, data, _ = MODELS["weights"]
    oracle = Oracle(text, data)
    oracle.energies = oracle.energies / 0.6
    chains = chains_of(gramc.compile(text).graph(data), lambda chooser: chooser.strips(1), 20_000)
    chains.advance(1 / np.array([3.0, 1.0, *[0.6] * 20]), False)
    assert_draws_match(oracle, chains.fields())
