"""The GPU's kernels in numba's simulator. It is slow, so most tests are of runs without luck."""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

from oracle import Oracle, assert_draws_match
from sites.forms import BONDS, FORMS, SPINS, form
from sites.short_runs import call, conditionals, in_groups, on_a_ladder, philox

RANDOM = np.random.default_rng(0)


@pytest.fixture(scope="module")
def simulated():
    """Calls a function in a process of its own, since numba chooses the simulator at import."""
    spawn = multiprocessing.get_context("spawn")
    # The simulator's threads poll at each barrier, so they must take turns often.
    with ProcessPoolExecutor(1, spawn, sys.setswitchinterval, (2e-4,)) as worker:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("NUMBA_ENABLE_CUDASIM", "1")
            worker.submit(int).result()
        yield lambda *task, **options: worker.submit(*task, **options).result()


def test_philox_gives_its_authors_known_answers(simulated):
    """From Random123's vectors for seven rounds."""
    zeros = simulated(philox, [0, 0, 0, 0], 0)
    assert zeros == [0x5F6FB709, 0x0D893F64, 0x4F121F81, 0x4F730A48]
    pi = simulated(philox, [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344], 0x299F31D0A4093822)
    assert pi == [0x4DFCCABA, 0x190A87F0, 0xC47362BA, 0xB6B5242A]


@pytest.mark.parametrize("name", FORMS)
def test_a_tally_is_the_enumerated_conditional(simulated, name):
    text, data = FORMS[name]
    oracle = Oracle(text, data)
    row = np.argsort(oracle.energies, kind="stable")[1]
    given = {field: states[row].astype(float) for field, states in oracle.states.items()}
    field, site = oracle.free_sites[len(oracle.free_sites) // 2]
    given[field][site] = np.nan
    found = simulated(conditionals, text, data | given, "cuda")[field]
    assert found == pytest.approx(Oracle(text, data | given).marginals(field), abs=1e-5)


@pytest.mark.parametrize("name", ["odd torus", "labels", "fixed rows"])
def test_mean_field_is_the_cpus(simulated, name):
    options = {"method": "meanfield", "sweeps": 3, "seed": 1, "temperature": [2, 1, 0.5]}
    found = simulated(call, "mean", *FORMS[name], device="cuda", **options).probabilities
    expected = call("mean", *FORMS[name], **options).probabilities
    for field, probabilities in expected.items():
        assert found[field] == pytest.approx(probabilities, abs=1e-5)


TILT = "energy 0.01 * s[i, j]"  # so that no two symbols tie
QUENCHED = {
    "torus": form("axis i = 7 periodic, j = 150 periodic", SPINS, BONDS, TILT),
    "two fields": form(
        "axis i = 5, j = 67 periodic",
        SPINS,
        BONDS,
        TILT,
        "field u[j, i] in {0, 1}",
        "energy 0.13 * u[j, i] * s[i+1, j+1] * s[i, j-1]",
    ),
    "lanes": form(
        "axis i periodic, j periodic",
        "input h[i, j]",
        "field s[i, j] in {-1, 0, 1}",
        BONDS,
        "energy h[i, j] * s[i, j]",
        h=RANDOM.normal(0, 0.2, (5, 19)),
    ),
}


@pytest.mark.parametrize("name", QUENCHED)
def test_a_quench_is_the_cpus(simulated, name):
    """So cold that each site takes its best symbol: this tests the order, offsets and ghosts."""
    options = {"method": "gibbs", "draws": 2, "seed": 2}
    hot = call("sample", *QUENCHED[name], sweeps=1, temperature=100, **options)
    options |= {"start": {field: hot[field] for field in hot.fields}, "temperature": 1e-7}
    found = simulated(call, "sample", *QUENCHED[name], sweeps=3, device="cuda", **options)
    assert found.diagnostics["storage"] == ("lanes" if name == "lanes" else "bits")
    assert np.array_equal(found["s"], call("sample", *QUENCHED[name], sweeps=3, **options)["s"])
    assert not np.array_equal(found["s"], hot["s"])


RING = form(
    "axis t = 3 periodic", "field x[t] in {-1, 1}", "energy -0.4 * x[t] * x[t+1] + 0.2 * x[t]"
)
PAIR = form("axis t = 2", "field x[t] in {0..2}", "energy 0.5 * x[t] * x[t+1] - 0.6 * x[t]")
BIT = form("axis t = 1", "field x[t] in {0, 1}", "energy 1.2 * x[t]")


@pytest.mark.parametrize(
    ("model", "method", "draws", "temperature"),
    [
        (RING, "gibbs", 4000, [9, 1, 1, 1, 1, 1]),
        (PAIR, "gibbs", 1000, [1, 1, 1]),
        (BIT, "langevin", 500, [1] * 10),
    ],
)
def test_draws(simulated, model, method, draws, temperature):
    options = {"method": method, "draws": draws, "temperature": temperature, "seed": 1}
    assert_draws_match(Oracle(*model), simulated(call, "sample", *model, device="cuda", **options))


@pytest.mark.parametrize("symbols", [2, 3])
def test_each_chain_follows_its_own_beta(simulated, symbols):
    text = f"axis t = 300\nfield x[t] in {{0..{symbols - 1}}}\nenergy x[t]"
    ladder = np.array([0.2, 2, 2, 0.2])
    drawn = simulated(on_a_ladder, text, ladder, "cuda")
    for beta in (0.2, 2):
        weights = np.exp(-beta * np.arange(symbols))
        shares = np.bincount(drawn[ladder == beta].ravel(), minlength=symbols) / 600
        assert shares == pytest.approx(weights / weights.sum(), abs=0.07)


def test_sweeps_differ_and_their_batches_do_not_matter(simulated):
    options = {"method": "gibbs", "seed": 1, "device": "cuda"}
    model = form("axis t = 500", "field x[t] in {0, 1}", "energy bias = 0.1 * x[t]")
    three, four, watched = (
        simulated(call, "sample", *model, **options, **more)["x"]
        for more in ({"sweeps": 3}, {"sweeps": 4}, {"sweeps": 4, "record": "bias"})
    )
    assert np.array_equal(four, watched)
    assert np.mean(three == four) == pytest.approx(0.5, abs=0.1)


def test_groups_of_chains_have_streams_and_fields_of_their_own(simulated):
    draws = simulated(in_groups, "axis t = 200\nfield x[t] in {0, 1}\nenergy 0.1 * x[t]", 400, 5)
    alike = (draws[:, None] == draws).mean(axis=-1)[np.triu_indices(5, 1)]
    assert alike == pytest.approx(0.5, abs=0.15)
