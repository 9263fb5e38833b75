"""Starts, temperatures, traces and the rule for stopping."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gramc
from gramc import solving
from gramc.constraints.mending import mended
from gramc.graph.arrays import positions
from gramc.mcmc import settling
from gramc.mcmc.diagnostics import split_r_hat
from gramc.mcmc.totals import Totals
from oracle import Oracle, assert_draws_match, draws_needed, random_model

SMALL = {"i": 16, "j": 16}
TILTED = """
param h = 0.002
axis i = 24 periodic, j = 24 periodic
field s[i, j] in {-1, 1}
let up[i, j] = (s[i, j] + 1) / 2
energy bonds = -(s[i, j] * s[i, j+1] + s[i, j] * s[i+1, j])
energy tilt = -h * s[i, j]
"""


@pytest.mark.parametrize("seed", range(400, 406))
def test_default_draws_are_right(seed):
    text, data = random_model(np.random.default_rng(seed), axes=2)
    oracle = Oracle(text, data)
    assert_draws_match(
        oracle,
        gramc.compile(text).sample(data, draws=draws_needed(oracle), seed=seed, method="gibbs"),
    )


def test_a_run_gives_up_by_its_work_at_the_same_sweep_on_any_threads(monkeypatch):
    monkeypatch.setattr(settling, "MOST_SWEEPS", 150)
    messages = set()
    for threads in (1, 3):
        with pytest.raises(gramc.NotConverged, match=r"after \d+ sweeps") as raised:
            gramc.compile(TILTED).sample(seed=1, threads=threads, method="langevin")
        messages.add(str(raised.value))
    assert len(messages) == 1


@pytest.mark.parametrize("rule", ["energy -0.3 * ", "forbid 0 < "])
def test_a_default_mean_on_four_axes(rule):
    steps = ("t+1, z, y, x", "t, z+1, y, x", "t, z, y+1, x", "t, z, y, x+1")
    text = "axis t = 2, z = 2, y = 2, x = 2\nfield s[t, z, y, x] in {0, 1}\n"
    text += "".join(f"{rule}s[t, z, y, x] * s[{step}]\n" for step in steps)
    result = gramc.compile(text).mean(method="gibbs", seed=0)
    assert result.probabilities["s"] == pytest.approx(Oracle(text).marginals("s"), abs=0.02)
    assert not result.notes


@pytest.mark.parametrize(
    ("task", "options", "words"),
    [
        ("mean", {"method": "meanfield"}, "too sure"),
        ("mean", {"method": "meanfield", "sweeps": 2}, "not converged after 2 sweeps"),
        ("mean", {"method": "bp"}, "only on trees"),
        ("map", {"method": "descent"}, "local minimum"),
        ("map", {"method": "anneal", "sweeps": 9}, "no bound"),
    ],
)
def test_a_note_says_what_qualifies_a_result(task, options, words):
    assert words in " ".join(gramc.compile(TILTED).run(task, seed=0, **options).notes)


@pytest.mark.parametrize("seed", range(12))
def test_the_energy_that_is_watched_is_the_oracles_up_to_a_constant(seed):
    text, data = random_model(np.random.default_rng(seed), hard=seed % 2, grammars=seed % 3 == 0)
    problem, oracle = gramc.compile(text).graph(data), Oracle(text, data)
    legal = np.isfinite(oracle.energies)
    fields = {
        name: positions(problem.program.fields[name], oracle.states[name][legal])
        for name in problem.free
    }
    assert Totals(problem).energies(fields) == pytest.approx(oracle.energies[legal], abs=1e-9)


@pytest.mark.parametrize("periodic", ["", "periodic"])
def test_a_safe_symbol_mends_only_what_is_broken_and_leaves_pins(periodic):
    text = f"axis i = 6 {periodic}, j = 7 {periodic}\nfield x[i, j] in {{0..2}}\n"
    model = gramc.compile(text + "forbid x[i, j] * x[i+1, j-1] == 2 or x[0, j] + x[i, j] == 4")
    pins = np.full((6, 7), np.nan)
    drawn = np.random.default_rng(0).integers(3, size=(5, 6, 7), dtype=np.uint8)
    pins[2, 2] = drawn[:, 2, 2] = 1
    legal = mended(problem := model.graph({"x": pins}), {"x": drawn})["x"]
    assert all(model.score({"x": each}).energy == 0 for each in legal)
    assert (legal[:, 2, 2] == 1).all()
    assert not legal[legal != drawn].any()
    assert np.array_equal(mended(problem, {"x": legal})["x"], legal)


def test_split_r_hat_agrees_with_arviz():
    arviz = pytest.importorskip("arviz_stats.base")
    series = np.random.default_rng(0).normal(size=(48, 4)).cumsum(axis=0)
    expected = arviz.array_stats.rhat(series.T, method="split")
    assert split_r_hat(series) == pytest.approx(expected)


@pytest.mark.parametrize("sign", [-1, 1])
def test_a_cold_chain_keeps_its_start(sign):
    options = {"start": {"s": np.full((24, 24), sign)}, "sweeps": 5, "temperature": 0.1}
    assert (gramc.compile(TILTED).sample(draws=3, **options)["s"] == sign).all()


def test_temperature_divides_the_energy():
    model, options = gramc.load("potts"), {"sweeps": 9, "seed": 2}
    hot = model.sample(SMALL | {"beta": 2}, temperature=2, **options)
    assert np.array_equal(hot["s"], model.sample(SMALL | {"beta": 1}, **options)["s"])


def test_a_schedule_is_stretched_over_the_sweeps_and_recorded():
    model, options = gramc.compile(TILTED), {"temperature": [50, 0.2], "sweeps": 200, "seed": 1}
    result = model.sample(record=["bonds", "up"], **options)
    assert result.trace["bonds"].shape == (200,)
    assert result.trace["bonds"][:10].mean() > -0.1
    assert result.trace["bonds"][-1] == pytest.approx(result.terms["bonds"][0] / 24**2)
    assert result.trace["bonds"][-1] < -1.8
    assert result.trace["up"][-1] == result["up"].mean()
    assert np.array_equal(result["s"], model.sample(**options)["s"])


def test_a_long_run_shows_a_bar_on_stderr(monkeypatch, capsys):
    monkeypatch.setattr(solving, "SECONDS_BEFORE_A_BAR", 0)
    gramc.load("ising").sample(SMALL, sweeps=77, progress=True)
    captured = capsys.readouterr()
    assert "/77" in captured.err
    assert not captured.out


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_calls_from_threads_and_forked_processes():
    import multiprocessing

    expected = [draw(seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(draw, range(4))), expected)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        models = [(gramc.load("ising"), "sample")] * 2
        found = pool.starmap(gramc.Model.run, [(*each, {"i": 3, "j": 3}) for each in models])
    assert [result["s"].shape for result in found] == [(1, 3, 3)] * 2


def draw(seed):
    return gramc.load("ising").sample(sweeps=30, seed=seed, threads=2)["s"]
