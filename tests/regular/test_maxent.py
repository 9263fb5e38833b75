"""Capacities, B and Q against the paper, closed forms and dense eigenvalues."""

import math
import random

import numpy as np
import pytest
from scipy.optimize import brentq

from gramc_compiler.errors import GramError
from regular.languages import BASES, BITS, EVEN_SHIFT, HDLC_SPELLINGS, grammar, running_sum
from regular.random_grammars import LETTERS, forbidden_list, forbidding, pattern

PAPER_STATES = ["000", "00", "0", "1", "11", "111"]
PAPER_Q = [
    [0, 0, 0, 1.0, 0, 0],
    [0.3522, 0, 0, 0.6478, 0, 0],
    [0, 0.4563, 0, 0.5437, 0, 0],
    [0, 0, 0.5437, 0, 0.4563, 0],
    [0, 0, 0.6478, 0, 0, 0.3522],
    [0, 0, 1.0, 0, 0, 0],
]


def run_length(shortest, longest):
    return f"S -> 0{{0, {longest}}} 1 Block\nBlock -> 0{{{shortest}, {longest}}} 1 Block"


def assert_stationary(chain):
    share, chance = np.exp(-chain.start), np.exp(-chain.cost)
    assert share.sum() == pytest.approx(1)
    np.testing.assert_allclose(np.bincount(chain.source, chance), 1, atol=1e-12)
    arriving = np.bincount(chain.target, share[chain.source] * chance)
    np.testing.assert_allclose(arriving, share, rtol=1e-8, atol=1e-300)
    assert not chain.end.any()


@pytest.mark.parametrize("text", HDLC_SPELLINGS)
def test_the_papers_example(text):
    language = grammar(text)
    order = [language.states.index(state) for state in PAPER_STATES]
    assert len(language.states) == 6
    assert np.array_equal(language.B[order][:, order], np.array(PAPER_Q) > 0)
    assert np.array_equal(language.Q[order][:, order].round(4), PAPER_Q)
    assert round(language.capacity, 6) == 0.879146
    assert [language.count(n) for n in range(1, 9)] == [2, 4, 8, 14, 26, 48, 88, 162]


@pytest.mark.parametrize(
    ("text", "symbols", "capacity"),
    [
        (run_length(1, 3), BITS, 0.551463),
        (run_length(1, 7), BITS, 0.679286),
        (run_length(2, 7), BITS, 0.517370),
        ('forbid "11"', BITS, 0.694242),
        (EVEN_SHIFT, BITS, 0.694242),
        ("forbid A{3}, C{3}, G{3}, T{3}", BASES, 1.922688),
        ("forbid A{4}, C{4}, G{4}, T{4}", BASES, 1.982354),
    ],
)
def test_known_capacities(text, symbols, capacity):
    assert round(grammar(text, symbols).capacity, 6) == capacity


@pytest.mark.parametrize("values", [2, 3, 4, 7, 150, 600])
def test_a_running_sum_is_periodic_and_mixes_slowly(values):
    language = grammar(running_sum(values))
    angle = math.pi / (values + 1)
    assert language.capacity == pytest.approx(math.log2(2 * math.cos(angle)), abs=1e-11)
    shares = np.sin(angle * np.arange(1, values + 1)) ** 2
    chain = language.stationary_chain()
    np.testing.assert_allclose(np.exp(-chain.start), shares / shares.sum(), rtol=1e-6)


@pytest.mark.parametrize("seed", range(60))
def test_random_grammars_against_dense_eigenvalues(seed):
    rng = random.Random(seed)
    text = f"S -> ({pattern(rng, 2).text})* {pattern(rng, 2).text}"
    language = grammar(text + f"\n{forbidding(forbidden_list(rng))}" * (seed % 2), LETTERS)
    arcs = language.automaton
    matrix = np.zeros((arcs.states, arcs.states))
    np.add.at(matrix, (arcs.source, arcs.target), 1)
    # Equal eigenvalues of parts in series are ill-conditioned in the whole matrix.
    root = max([1, *np.abs(np.linalg.eigvals(matrix))])
    assert language.capacity == pytest.approx(math.log2(root), abs=1e-3)
    if language.states:
        assert np.abs(np.linalg.eigvals(language.B)).max() == pytest.approx(2**language.capacity)
        chain = language.stationary_chain()
        assert_stationary(chain)
        entropy = np.exp(-chain.start[chain.source] - chain.cost) @ chain.cost
        assert entropy / math.log(2) == pytest.approx(language.capacity, abs=1e-10)


def test_the_part_that_carries_the_capacity_is_chosen():
    language = grammar("S -> a* b (a | b)* c b*", "abc")
    assert (language.capacity, language.states) == (1, ("b",))
    assert (language.B.tolist(), language.Q.tolist()) == ([[2]], [[1]])


def test_of_equal_parts_the_first_is_chosen():
    language = grammar("S -> 0* 1*")
    assert (language.capacity, language.states) == (0, ("ε",))


@pytest.mark.parametrize("text", ["S -> .{5}", "S -> nothing", "forbid nothing"])
def test_a_finite_language_has_no_chain(text):
    language = grammar(text)
    assert (language.capacity, language.states) == (0.0, ())
    assert language.B.shape == language.Q.shape == (0, 0)
    with pytest.raises(GramError, match="finitely many words"):
        language.stationary_chain()


def test_weights_shape_the_chain_and_not_the_capacity():
    language = grammar("S -> 0 S @ 3 | 1 0 S @ 4")  # λ² = 3λ + 4, so λ = 4
    assert language.capacity == pytest.approx(math.log2((1 + math.sqrt(5)) / 2))
    np.testing.assert_allclose(language.B, [[3, 4], [1, 0]])
    np.testing.assert_allclose(language.Q, [[0.75, 0.25], [1, 0]])
    np.testing.assert_allclose(np.exp(-language.stationary_chain().start), [0.8, 0.2])


@pytest.mark.parametrize("seed", range(30))
def test_weights_far_apart(seed):
    rng = np.random.default_rng(seed)
    states = 6 if seed % 3 else 250
    weights = {f"w{k}": 10 ** rng.uniform(-40, 40) for k in range(2 * states)}
    text = "\n".join(
        f"S{k} -> 0 S{(k + 1) % states} @ w{k} | 1 S{rng.integers(states)} @ w{k + states}"
        for k in range(states)
    )
    assert_stationary(grammar(text, **weights).stationary_chain())


def test_long_runs_against_their_characteristic_equation():
    lengths = np.arange(3001, 9002)
    capacity = brentq(lambda bits: np.exp2(-bits * lengths).sum() - 1, 1e-9, 1, xtol=1e-16)
    language = grammar(run_length(3000, 9000))
    assert language.capacity == pytest.approx(capacity, rel=1e-9)
    assert_stationary(language.stationary_chain())


def test_an_eigenvector_that_no_float_can_hold():
    language = grammar("S -> 0 S | 1 S | 2 0{3000} S", (0, 1, 2))
    chain = language.stationary_chain()
    assert language.capacity == pytest.approx(1, abs=1e-10)
    assert chain.cost.max() == pytest.approx(3001 * math.log(2))
    assert_stationary(chain)


def test_a_large_automaton_gives_its_chain_but_no_dense_matrix():
    language = grammar("forbid count(1, 16) > 8")
    histories = np.arange(2**16)
    legal, counts = np.bitwise_count(histories) <= 8, np.ones(2**15)
    for _ in range(400):
        counts = (np.tile(counts / counts.sum(), 2) * legal).reshape(-1, 2).sum(axis=1)
    assert language.capacity == pytest.approx(math.log2(counts.sum()), abs=1e-9)
    assert_stationary(language.stationary_chain())
    assert len(set(language.states)) == 12_870
    with pytest.raises(GramError, match="limit of 10,000 states for a dense matrix"):
        _ = language.Q
