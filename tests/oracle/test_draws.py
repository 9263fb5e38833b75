"""The test of draws passes right samplers, and fails slightly wrong ones."""

import numpy as np
import pytest

from oracle import Oracle, assert_draws_match, draws_needed, random_model
from oracle.draws import p_values

KINDS = [{}, {"hard": True}, {"grammars": True}]


def exact_draws(oracle, rng, count, temperature=1.0):
    weights = oracle.probabilities ** (1 / temperature)
    rows = rng.choice(weights.size, count, p=weights / weights.sum())
    return {name: states[rows] for name, states in oracle.states.items()}


@pytest.mark.parametrize("seed", range(24))
def test_a_sampler_that_is_5_percent_too_cold_fails(seed):
    rng = np.random.default_rng(seed)
    oracle = Oracle(*random_model(rng, **KINDS[seed % 3]))
    count = draws_needed(oracle)
    assert oracle.energies.size <= 4096
    assert 20_000 <= count <= 100_000
    assert_draws_match(oracle, exact_draws(oracle, rng, count))
    with pytest.raises(AssertionError, match="are off"):
        assert_draws_match(oracle, exact_draws(oracle, rng, count, temperature=0.95))


def test_one_illegal_draw_fails():
    oracle = Oracle("axis t = 3\nfield x[t] in {0, 1}\nforbid x[t] + x[t+1] == 2")
    draws = exact_draws(oracle, np.random.default_rng(0), 20_000)
    draws["x"][7] = 1
    with pytest.raises(AssertionError, match="1 of 20000 draws are illegal"):
        assert_draws_match(oracle, draws)


def test_a_fault_that_energy_and_marginals_hide_fails():
    oracle = Oracle("axis t = 4\nfield x[t] in {0, 1}")
    draws = exact_draws(oracle, np.random.default_rng(0), 20_000)
    draws["x"][:2000, 0] = draws["x"][:2000, 3]
    with pytest.raises(AssertionError, match="frequencies"):
        assert_draws_match(oracle, draws)


def test_right_draws_give_calibrated_p_values():
    rng = np.random.default_rng(1)
    oracle = Oracle("axis t = 9\nfield x[t] in {0, 1}\nenergy x[t] + 2 * x[t] * x[t+1]")
    trials = [p_values(oracle, c) for c in rng.multinomial(20_000, oracle.probabilities, 300)]
    for test in trials[0]:
        assert np.mean([trial[test] < 0.1 for trial in trials]) < 0.17
