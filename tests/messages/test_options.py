"""What `map` and `beliefs` do with their options, and with models that have no trellis."""

import numpy as np
import pytest

import gramc
from gramc.messages.belief_propagation import belief_propagation
from gramc.messages.network import why_not_messages
from gramc.optimise.discrete import minimise_by_trws
from gramc.solving import Options
from messages.images import POTTS, labelling, noisy_costs

DATA = {"own": noisy_costs((20, 21), noise=2)}


def test_sweeps_are_counted_and_recorded():
    plain = labelling().map(DATA, sweeps=7)
    result = labelling().map(DATA, sweeps=7, record="border", progress=True)
    assert result.diagnostics["sweeps"] == len(result.trace["border"]) == 7
    assert result.trace["border"][-1] == pytest.approx(result.terms["border"] / (20 * 21), rel=0.1)
    assert (result["C"] == plain["C"]).all()


def test_a_result_is_no_worse_than_its_start():
    best = labelling().map(DATA)
    assert labelling().map(DATA, sweeps=1).energy > best.energy
    assert labelling().map(DATA, sweeps=1, start={"C": best["C"]}).energy == best.energy


@pytest.mark.parametrize(
    ("labels", "couplings"), [(2, POTTS), (4, POTTS + "\nenergy w * (C[i, j] != C[i+1, j+1])")]
)
def test_threads_change_nothing(labels, couplings):
    problem = labelling(couplings, labels).graph({"own": noisy_costs((512, 530), labels)})
    one, three = (minimise_by_trws(problem, Options(0, n, sweeps=3)) for n in (1, 3))
    assert one.bound == three.bound
    assert (one.fields["C"] == three.fields["C"]).all()
    if labels > 2:
        one, three = (
            belief_propagation(problem, Options(0, n, sweeps=3)).probabilities for n in (1, 3)
        )
        assert (one["C"] == three["C"]).all()


def test_annealing_comes_near_the_optimum_and_claims_no_bound():
    best, result = labelling().map(DATA), labelling().map(DATA, method="anneal", seed=0)
    assert (result.method, result.bound) == ("anneal", None)
    assert result.energy == pytest.approx(best.energy, rel=0.005)


def test_a_term_too_wide_for_a_trellis_is_annealed():
    patch = " + ".join(f"C[i+{a}, j+{b}]" for a in range(4) for b in range(4))
    model, data = labelling(f"energy ({patch} - 5)^2"), {"own": np.zeros((4, 4, 2))}
    result = model.map(data, seed=0, sweeps=500)
    assert (result.method, result.bound, result["C"].sum()) == ("anneal", None, 5)
    assert why_not_messages(model.graph(data))
    with pytest.raises(gramc.DataError, match="reads too many sites"):
        model.map(data, method="trw")
