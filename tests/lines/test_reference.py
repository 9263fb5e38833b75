"""Known answers on lines, and faults that users of similar tools have met."""

import itertools

import numpy as np
import pytest
from scipy import stats

import gramc
from gramc.exact import lines
from gramc.exact.stationary import sample_chain
from gramc.solving import Options


def follower(grammar, rest="", alphabet="{0, 1}"):
    return gramc.compile(
        f"grammar G over {alphabet} {{ {grammar} }}\n"
        f"field x[t] in {alphabet}\nx follows G along t\n{rest}"
    )


def test_a_noisy_illegal_word_decodes_to_a_legal_one():
    model = follower('forbid "11"', "observe y[t] ~ Normal(x[t], 0.3)")
    for task in (model.map, model.mean):
        word = task({"y": [1, 1, 1, 1]})["x"]
        assert word.sum() == 2
        assert not (word[1:] & word[:-1]).any()


@pytest.mark.parametrize("task", ["sample", "map", "mean"])
def test_a_noiseless_illegal_word_is_infeasible(task):
    model = follower('forbid "11"', "observe y[t] ~ Bernoulli(x[t])")
    with pytest.raises(gramc.Infeasible, match=r"x follows G along t.*t = 2"):
        model.run(task, {"y": [0, 1, 1, 0]})


@pytest.mark.parametrize("grammar", ["S -> (0 1)+", "S -> 0\nforbid 0"])
def test_no_word_of_a_length_is_infeasible(grammar):
    with pytest.raises(gramc.Infeasible):
        follower(grammar).sample({"t": 5})


@pytest.mark.parametrize("gap", [110, 1000, 1e12])
def test_marginals_survive_a_large_gap(gap):
    model = follower('forbid "0000", "1111"', "param gap = 1\nenergy gap * x[t]")
    for data, source in (
        ({"t": 4, "gap": gap}, model),
        ({"g": [gap] * 4}, follower('forbid "0000", "1111"', "input g[t]\nenergy g[t] * x[t]")),
    ):
        np.testing.assert_allclose(source.mean(data).probabilities["x"][:, 1], 0.25, rtol=1e-3)


def test_a_forbidden_word_is_found_around_a_ring():
    model = follower('forbid "GAATTC"', "axis t = 9 periodic", "{A, C, G, T}")
    broken = model.score({"x": ["ACGT".index(base) for base in "TTCAAAGAA"]})
    assert broken.energy == np.inf
    assert "t = 2" in broken.diagnostics["broken"]
    assert model.score({"x": ["ACGT".index(base) for base in "TTCAAAGAT"]}).energy == 0


def test_run_length_words_are_equally_likely():
    draws = follower('forbid "11", "0000"').sample({"t": 14}, 40_000, seed=0)["x"]
    counts = np.unique(draws, axis=0, return_counts=True)[1]
    assert len(counts) == 318
    assert stats.chisquare(counts).pvalue > 1e-4


def test_the_stationary_chain_has_the_papers_transitions():
    model = follower('forbid "0000", "1111"')
    problem = model.graph({"t": 200_000})
    chains = {problem.program.rules[0].name: model.grammars["G"].stationary_chain()}
    answer = sample_chain(problem, Options(seed=0, threads=1), chains)
    assert answer.approximate
    runs = np.bincount([len(list(run)) for _, run in itertools.groupby(answer.fields["x"][0])])
    np.testing.assert_allclose(
        runs[1:] / runs.sum(), 2 ** (-0.879146 * np.arange(1, 4)), atol=0.006
    )


def test_the_stationary_chain_refuses_other_terms():
    with pytest.raises(gramc.DataError, match="tilt"):
        follower('forbid "11"', "energy tilt = x[t]").sample({"t": 5}, method="chain")


def test_cost_follows_arcs():
    text = "field x[t] in {0..199}\nforbid abs(x[t] - x[t+1]) > 1"
    assert "200 states and 598 arcs" in lines.describe(gramc.compile(text).graph({"t": 10}))
