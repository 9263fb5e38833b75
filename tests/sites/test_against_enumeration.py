"""Random tiny models, beside the oracle's enumeration of them."""

import numpy as np
import pytest

import gramc
from oracle import Oracle, assert_draws_match, draws_needed, random_model
from sites.forms import FORMS


def model_number(seed, **kinds):
    text, data = random_model(np.random.default_rng(seed), **kinds)
    print(text, data)
    return gramc.compile(text), data, Oracle(text, data)


@pytest.mark.parametrize("seed", range(8))
def test_draws(seed):
    model, data, oracle = model_number(seed)
    result = model.sample(data, draws=draws_needed(oracle), method="gibbs", sweeps=40, seed=seed)
    assert_draws_match(oracle, result)
    assert result.energy == pytest.approx(oracle.energies[oracle.index(result)], abs=1e-9)


@pytest.mark.parametrize("seed", range(2))
def test_a_sampler_five_percent_too_cold_is_caught(seed):
    model, data, oracle = model_number(seed)
    options = {"method": "gibbs", "sweeps": 40, "seed": seed, "temperature": 0.95}
    with pytest.raises(AssertionError, match="are off"):
        assert_draws_match(oracle, model.sample(data, draws=draws_needed(oracle), **options))


@pytest.mark.parametrize("seed", range(100, 130))
def test_scores(seed):
    model, data, oracle = model_number(seed, hard=seed % 2 == 0, grammars=seed % 3 == 0)
    for row in np.random.default_rng(seed).integers(len(oracle.energies), size=4):
        fields = {name: states[row] for name, states in oracle.states.items()}
        result = model.score(data | fields)
        assert result.energy == pytest.approx(oracle.energies[row], abs=1e-9)
        assert (result.broken is None) == np.isfinite(oracle.energies[row])


@pytest.mark.parametrize("seed", range(201, 203))
def test_probabilities(seed):
    model, data, oracle = model_number(seed)
    result = model.mean(data, method="gibbs", seed=seed)
    for name, found in result.probabilities.items():
        assert found == pytest.approx(oracle.marginals(name), abs=0.01)


@pytest.mark.parametrize("case", [300, 301, 302, "labels with data", "fixed sites", "three layers"])
def test_mean_field_solves_its_equations(case):
    """Each site's probabilities are the softmax of its mean energies, found by enumeration."""
    text, data = FORMS.get(case) or random_model(np.random.default_rng(case))
    oracle = Oracle(text, data)
    found = gramc.compile(text).mean(data, method="meanfield", seed=1).probabilities
    shares = [found[name][site] for name, site in oracle.free_sites]
    energies = oracle.energies.reshape(oracle.radices)
    for own, share in enumerate(shares):
        mean = np.moveaxis(energies, own, 0)
        for other in reversed(shares[:own] + shares[own + 1 :]):
            mean = mean @ other
        weights = np.exp(mean.min() - mean)
        assert share == pytest.approx(weights / weights.sum(), abs=1e-4)
