"""Lines that are long enough to be cut into segments, against hmmlearn and against themselves."""

import math
import tracemalloc

import numpy as np
import pytest
from hmmlearn.hmm import GaussianHMM

import gramc
from gramc.exact.lines import passes, runner, tables
from gramc.exact.lines.stretch import ARGMIN, BELIEFS, DRAW

HMM = """
param moves = [[1, 0, 0], [0, 1, 0], [0, 0, 1]]
param noise = 1
field x[t] in {0..2}
energy -log(moves[x[t], x[t+1]])
observe y[t] ~ Normal(x[t], noise)
"""
MOVES = {
    "forgetful": [[0.8, 0.2, 0], [0.1, 0.6, 0.3], [0.5, 0, 0.5]],
    "sticky": np.eye(3) * 0.9997 + 0.0001,
    "periodic": [[0, 0.3, 0.7], [1, 0, 0], [1, 0, 0]],
    "one way": [[0.9999, 0.0001, 0], [0, 0.9999, 0.0001], [0, 0, 1]],
}


@pytest.mark.parametrize("noise", [0.03, 0.6, 8])
@pytest.mark.parametrize("kind", MOVES)
def test_paths_and_marginals_are_hmmlearns(kind, noise):
    data = {"moves": MOVES[kind], "noise": noise}
    model = gramc.compile(HMM)
    signal = model.simulate(data | {"t": 45_001}, seed=3)["y"]
    peer = GaussianHMM(3)
    peer.startprob_, peer.transmat_ = np.full(3, 1 / 3), np.array(MOVES[kind], float)
    peer.means_, peer.covars_ = np.arange(3.0)[:, None], np.full((3, 1), noise**2)
    likelihood, path = peer.decode(signal[:, None])

    lowest = model.map(data | {"y": signal})
    np.testing.assert_array_equal(lowest["x"], path)
    assert lowest.bound == pytest.approx(-likelihood - np.log(3), rel=1e-10)
    found = model.mean(data | {"y": signal}).probabilities["x"]
    np.testing.assert_allclose(found, peer.predict_proba(signal[:, None]), atol=1e-7)


@pytest.mark.parametrize("kind", MOVES)
def test_a_draw_does_not_depend_on_segments_or_threads(kind, monkeypatch):
    model, data = gramc.compile(HMM), {"moves": MOVES[kind], "noise": 3}
    data["y"] = model.simulate(data | {"t": 30_000}, seed=4)["y"]
    monkeypatch.setattr(passes, "COSTS_A_PIECE", 1)
    draws = []
    for segment, threads in ((10**6, 1), (500, 1), (700, 3)):
        monkeypatch.setattr(passes, "SEGMENT", segment)
        draws.append(model.sample(data, 2, seed=5, threads=threads)["x"])
    np.testing.assert_array_equal(draws[0], draws[1])
    np.testing.assert_array_equal(draws[0], draws[2])


def test_a_line_that_never_forgets_gives_the_same_in_one_lane(monkeypatch):
    model = gramc.compile(
        "grammar G over {0, 1} { S -> ((0* 1){7})* 0* }\nfield x[t] in {0, 1}\n"
        "x follows G along t\nobserve y[t] ~ Normal(x[t], 0.15)"
    )
    random = np.random.default_rng(0)
    data = {"y": random.integers(2, size=30_000) + 0.15 * random.normal(size=30_000)}

    def answers():
        lowest, mean = model.map(data), model.mean(data)
        draws = model.sample(data, 2, seed=1)
        return lowest["x"], lowest.bound, mean.probabilities["x"], draws["x"]

    monkeypatch.setattr(passes, "SEGMENT", 10**6)
    expected = answers()
    monkeypatch.setattr(passes, "SEGMENT", 1000)
    monkeypatch.setattr(passes, "MESSAGE_BYTES", 2**19)
    monkeypatch.setattr(tables, "ARCS_WORTH_NARROWING", 0)
    widths, kernel = set(), runner.stretch_kernel
    monkeypatch.setattr(runner, "stretch_kernel", lambda *a: widths.add(a) or kernel(*a))
    for found, wanted in zip(answers(), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-9, atol=1e-9)
    assert {(ARGMIN, 1), (DRAW, 1), (BELIEFS, 1)} <= widths


def test_a_periodic_grammar_is_decoded_pair_by_pair():
    model = gramc.compile(
        "grammar G over {0, 1} { S -> 1 (0 1 | 1 0)+ }\nfield x[t] in {0, 1}\n"
        "x follows G along t\nobserve y[t] ~ Normal(x[t], 1)"
    )
    signal = np.random.default_rng(0).normal(size=40_001)
    evidence = signal[1::2] - signal[2::2]
    np.testing.assert_array_equal(model.map({"y": signal})["x"][1::2], evidence > 0)
    chances = model.mean({"y": signal}).probabilities["x"][1::2, 1]
    np.testing.assert_allclose(chances, 1 / (1 + np.exp(-evidence)))


def test_a_dead_end_far_along_a_line_is_named():
    model = gramc.compile(
        'grammar G over {0, 1} { forbid "11" }\nfield x[t] in {0, 1}\nx follows G along t'
    )
    given = np.full(50_000, np.nan)
    given[31_000:31_002] = 1
    with pytest.raises(gramc.Infeasible, match=r"x follows G along t.*t = 31001"):
        model.map({"x": given})


def test_decoding_takes_a_few_bytes_a_symbol():
    model = gramc.load("decode")
    signal = model.simulate({"t": 2_000_000}, seed=0)["y"]
    model.map({"y": signal[:100]})
    tracemalloc.start()
    model.map({"y": signal}, threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * len(signal)


def test_states_that_occur_only_near_the_start_are_not_carried_along():
    text = (
        "grammar G over {0, 1} { forbid count(1, 9) > 3 }\nfield x[t] in {0, 1}\n"
        "x follows G along t\nobserve y[t] ~ Normal(x[t], 0.5)"
    )
    model = gramc.compile(text)
    assert model.map({"y": np.ones(90)}).diagnostics["states"] == math.comb(9, 3)
    assert model.map({"y": np.ones(90)})["x"].sum() == 30
    # With no evidence, the chance of a first 1 is a ratio of counts of words.
    rest = gramc.compile("grammar G over {0, 1} { S -> 1 .*\nforbid count(1, 9) > 3 }")
    chance = model.mean({"y": np.full(90, np.nan)}).probabilities["x"][0, 1]
    assert chance == pytest.approx(rest.grammars["G"].count(90) / model.grammars["G"].count(90))


def test_stronger_data_and_longer_lines_need_no_other_kernel(monkeypatch):
    used, kernel = set(), runner.stretch_kernel
    monkeypatch.setattr(runner, "stretch_kernel", lambda *a: used.add(kernel(*a)) or kernel(*a))
    for length, noise in ((20, 0.5), (20_000, 0.001)):
        gramc.load("decode").sample({"y": np.zeros(length), "noise": noise}, draws=20)
    assert len(used) == 1


def test_a_trellis_is_not_reused_under_other_params():
    model = gramc.compile("param w = 1\nfield x[t] in {0, 1}\nenergy w * (x[t] != x[t+1])")
    assert [model.map({"t": 5, "w": w}).energy for w in (1, -1, 1, -2)] == [0, -4, 0, -8]
