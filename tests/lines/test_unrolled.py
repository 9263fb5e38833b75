"""The kernel that is written out for one trellis, against the one that reads tables of arcs."""

import numpy as np
import pytest

import gramc
from gramc.lines import runner, unrolled
from gramc_compiler.errors import Infeasible

LENGTH = 20_003
RUNS = 'grammar G over {0, 1} { forbid "111" | "000" }\n'
MODELS = {
    "weighted pairs": """
        param moves = [[0.8, 0.2, 0], [0.1, 0.6, 0.3], [1, 0, 0]]
        field x[t] in {0..2}
        energy -log(moves[x[t], x[t+1]])
        observe y[t] ~ Normal(x[t], 0.7)
    """,
    "two fields": f"""{RUNS}
        field x[t] in {{0, 1}}
        field z[t] in {{0, 1}}
        x follows G along t
        energy 0.5 * (z[t] != z[t+1])
        observe y[t] ~ Normal(x[t] + z[t], 1)
    """,
}


@pytest.fixture
def always_unroll(monkeypatch):
    """Call it to unroll from then on. It returns a list of the trellises unrolled."""

    def begin():
        seen, kernel = [], unrolled.unrolled_kernel
        monkeypatch.setattr(runner, "SITES_WORTH_COMPILING", 1)
        monkeypatch.setattr(unrolled, "unrolled_kernel", lambda t: seen.append(t) or kernel(t))
        return seen

    return begin


@pytest.mark.parametrize("name", MODELS)
def test_paths_ties_and_bounds_are_the_same(name, always_unroll):
    model = gramc.compile(MODELS[name])
    signal = np.random.default_rng(0).normal(1, 1, LENGTH).round(1)
    signal[5000:5100] = np.nan
    expected, seen = model.map({"y": signal}), always_unroll()
    found = model.map({"y": signal})
    assert seen
    for field in {"x", "z"} & set(found):
        np.testing.assert_array_equal(found[field], expected[field])
    assert found.bound == expected.bound == pytest.approx(found.energy, rel=1e-12)


def test_a_dead_end_is_still_named(always_unroll):
    given = np.full(LENGTH, np.nan)
    given[12_000:12_002] = 2
    seen = always_unroll()
    with pytest.raises(Infeasible, match="t = 12001"):
        gramc.compile(MODELS["weighted pairs"]).map({"y": np.zeros(LENGTH), "x": given})
    assert seen


def test_a_trellis_is_not_reused_under_other_params():
    model = gramc.compile("param w = 1\nfield x[t] in {0, 1}\nenergy w * (x[t] != x[t+1])")
    assert [model.map({"t": 5, "w": w}).energy for w in (1, -1, 1, -2)] == [0, -4, 0, -8]
