"""Lowest energies, bounds and beliefs of tiny models, beside the oracle's enumeration."""

import numpy as np
import pytest

import gramc
from gramc.messages.belief_propagation import belief_propagation
from gramc.optimise.discrete import minimise_by_trws
from gramc.solving import Options
from oracle import Oracle, random_model


@pytest.mark.parametrize("seed", range(60))
def test_the_optimum_is_found_and_no_bound_exceeds_it(seed):
    text, data = random_model(np.random.default_rng(seed), hard=seed % 2, grammars=seed % 3 == 0)
    print(text, data)
    problem, oracle = (model := gramc.compile(text)).graph(data), Oracle(text, data)
    result = model.map(data, method="trw", seed=seed)
    assert oracle.energy(result) == pytest.approx(oracle.minimum, abs=1e-6)
    # A result's bound is cut down to its energy, so these are asked of the method itself.
    for sweeps in (1, 9, None):
        answer = minimise_by_trws(problem, Options(seed, 1, sweeps=sweeps))
        assert answer.bound <= oracle.minimum
    if answer.diagnostics["stopped"] == "gap":
        assert answer.bound == pytest.approx(oracle.minimum, abs=1e-4)
    assert np.isfinite(oracle.energy(model.map(data, method="trw", sweeps=1)))


TREES = {
    "comb": "energy (C[i, j] - C[i, j+1])^2\nenergy 2 * (C[i, 0] == C[i+1, 0])",
    "diagonals": "energy own[i, j, 0] * C[i, j] * C[i+1, j-1]",
    "triples": "energy C[0, j] * C[1, j] - C[2, j]\nenergy abs(C[0, 0] + C[0, 1] - C[0, 2])",
    "star": "field y[i] in {a, b}\nenergy (y[i] == a) * C[i, j]\nenergy 2 * (y[i] == y[i+1])",
    "rows": "grammar G over {0..2} { W -> (0 @ 2 | 1 1 @ 0.5)* 2? }\nC follows G along j\n"
    "forbid C[i, 1] > C[i+1, 1]",
    "strip": "energy own[i, j, 1] * ((C[i, j] + C[i+2, j] * C[i, j+1]) % 2)",
    "weighted": "energy own[i, j, 0] * (C[i, j] != C[i, j-1])\nenergy C[i, 1] * C[i+1, 1]",
    "strong": "energy 1000000 * (C[i, j] != C[i, j+1])\nenergy 200 * (C[i, 2] != C[i+1, 2])",
}


@pytest.mark.parametrize("temperature", [1, 0.3])
@pytest.mark.parametrize("couplings", TREES.values(), ids=TREES)
def test_beliefs_are_exact_on_trees(couplings, temperature):
    text = "input own[i, j, s]\nfield C[i, j] in {0..2}\nenergy own[i, j, C[i, j]]\n" + couplings
    pins = np.full((3, 3), np.nan)
    pins[2, 2] = 1
    data = {"own": np.random.default_rng(0).normal(size=(3, 3, 3)), "C": pins}
    oracle = Oracle(text, data)
    weights = np.exp((oracle.minimum - oracle.energies) / temperature)
    options = Options(0, 1, temperature=(temperature,))
    for name, found in belief_propagation(
        gramc.compile(text).graph(data), options
    ).probabilities.items():
        chosen = oracle.states[name][..., None] == np.arange(found.shape[-1])
        assert found == pytest.approx(np.tensordot(weights, chosen, 1) / weights.sum(), abs=1e-6)


def test_a_frustrated_torus_stalls_at_its_optimum():
    text = """
        axis i = 3 periodic, j = 5 periodic
        field s[i, j] in {-1, 1}
        energy s[i, j] * s[i+1, j] + s[i, j] * s[i, j+1]
    """
    result = gramc.compile(text).map(seed=0, method="trw")
    assert result.energy == Oracle(text).minimum
    assert result.bound == pytest.approx(-30)
    assert result.diagnostics["stopped"] == "stall"


@pytest.mark.parametrize(
    "rules",
    [
        "forbid x[i, j] == x[i+1, j] or x[i, j] == x[i, j+1]",
        "forbid x[i, j] <= x[i+1, j+1]\nenergy x[i, j] * x[i, j+1]",
    ],
)
def test_rules_that_nothing_obeys_are_infeasible(rules):
    model = gramc.compile("axis i = 5 periodic, j = 5 periodic\nfield x[i, j] in {0, 1}\n" + rules)
    with pytest.raises(gramc.Infeasible):
        model.map(method="trw")
