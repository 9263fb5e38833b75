"""Images large enough for the fast kernels, beside linear programs and exact lines."""

import itertools

import numpy as np
import pytest
from scipy import optimize, sparse

import gramc
from gramc.messages import family
from gramc.messages.belief_propagation import belief_propagation
from gramc.messages.network import MessageNetwork
from gramc.messages.trws import Trws
from gramc.optimise.discrete import minimise_by_trws
from gramc.solving import Options
from messages.images import POTTS, labelling, noisy_costs


def least_cut(own, pairs):
    """The least energy of two labels, where `pairs` holds (first sites, second sites, weights)."""
    first, second, weights = (
        np.concatenate([np.broadcast_to(pair[n], pair[0].shape).ravel() for pair in pairs])
        for n in range(3)
    )
    own = own.reshape(-1, 2)
    sites, edges = sparse.eye(len(own), format="csr"), sparse.eye(len(first))
    step = sites[first] - sites[second]
    rows = sparse.block_array([[step, -edges], [-step, -edges]])
    costs = np.concatenate([own[:, 1] - own[:, 0], weights])
    return (
        own[:, 0].sum() + optimize.linprog(costs, rows, np.zeros(rows.shape[0]), bounds=(0, 1)).fun
    )


def assert_reaches(least, model, data):
    """Within 0.1% of the energy, with each pixel's least cost set to 0."""
    answer = minimise_by_trws(model.graph(data), Options(0, 1))
    energy, scale = model.score(data | answer.fields).energy, least - data["own"].min(-1).sum()
    assert least - 2e-3 * scale < answer.bound <= least
    assert energy == pytest.approx(least, abs=1e-3 * scale)


@pytest.mark.parametrize("shape", [(64, 64), (67, 75), (1400, 3)])
@pytest.mark.parametrize("kind", ["plain", "diagonal", "weighted", "periodic"])
def test_two_labels_reach_the_least_cut(kind, shape):
    data, at = {"own": noisy_costs(shape)}, np.arange(np.prod(shape)).reshape(shape)
    couplings, pairs = POTTS, [(at[1:], at[:-1], 1), (at[:, 1:], at[:, :-1], 1)]
    if kind == "diagonal":
        couplings += "\nenergy 0.5 * ((C[i, j] != C[i+1, j+1]) + (C[i, j] != C[i-1, j+2]))"
        pairs += [(at[1:, 1:], at[:-1, :-1], 0.5), (at[1:, :-2], at[:-1, 2:], 0.5)]
    elif kind == "weighted":
        data["g"] = g = np.random.default_rng(1).random(shape)
        couplings += "\ninput g[i, j]\nenergy g[i, j] * (C[i, j] != C[i, j+1])"
        couplings += "\nenergy g[i, j] * (C[i, j] != C[i+1, j-1])"
        pairs += [(at[:, 1:], at[:, :-1], g[:, :-1]), (at[:-1, 1:], at[1:, :-1], g[:-1, 1:])]
    elif kind == "periodic":
        couplings += "\naxis i = 2 periodic, j = 2 periodic"
        pairs += [(at[0], at[-1], 1), (at[:, 0], at[:, -1], 1)]
    assert_reaches(least_cut(data["own"], pairs), labelling(couplings), data)


@pytest.mark.parametrize(
    "coupling",
    [
        POTTS + "\naxis i = 2 periodic, j = 2 periodic",
        "energy 1.5 * C[i, j] * (1 - C[i+1, j-1]) - 0.7 * C[i, j+1] * C[i, j]",
        "energy own[i, j, 1] * C[i, j] * (1 - 2 * C[i+1, j]) + (C[i, j] < C[i+2, j+1])",
    ],
)
def test_the_kernel_finds_the_energy_of_two_labels(coupling):
    model, data = labelling(coupling), {"own": noisy_costs((45, 39))}
    dual = Trws(network := MessageNetwork(model.graph(data)), 1)
    for boldness in (0, 0, 0.5):
        dual.sweep(boldness, decode=True)
        energy = model.score(data | network.beliefs.labels(["C"])).energy
        assert dual.energy() == pytest.approx(energy, abs=1e-3)


@pytest.mark.parametrize("temperature", [None, 1.0])
@pytest.mark.parametrize(
    ("labels", "more"),
    [(2, ""), (3, "forbid abs(C[i, j] - C[i, j+1]) > 1"), (3, "energy C[i, j] * C[i, j+2]")],
)
def test_a_model_has_one_kernel_at_all_sizes(labels, more, temperature, monkeypatch):
    model, asked = labelling(f"{POTTS}\n{more}", labels), set()
    monkeypatch.setattr(family, "kernel_of", lambda *choices: asked.add(choices))
    for shape in ((32, 32), (5, 700), (300, 400)):
        MessageNetwork(model.graph({"own": noisy_costs(shape, labels)}), temperature)
    assert len(asked) == 1


def test_a_volume_reaches_the_least_cut():
    own, at = noisy_costs((16, 17, 18)), np.arange(16 * 17 * 18).reshape(16, 17, 18)
    model = gramc.compile("""
        input own[i, j, k, label]
        field C[i, j, k] in {0, 1}
        energy own[i, j, k, C[i, j, k]] + 0.5 * (C[i, j, k] != C[i+1, j, k])
        energy 0.5 * ((C[i, j, k] != C[i, j+1, k]) + (C[i, j, k] != C[i, j, k+1]))
    """)
    pairs = [(np.delete(at, 0, axis), np.delete(at, -1, axis), 0.5) for axis in range(3)]
    assert_reaches(least_cut(own, pairs), model, {"own": own})


@pytest.mark.parametrize(
    ("labels", "couplings"),
    [
        (2, "energy 1.5 * C[i, j] * (1 - C[i, j+1]) - 0.7 * C[i, j+1] * C[i, j] + 3"),
        (2, "energy own[i, j, 1] * C[i, j] * (1 - 2 * C[i, j+1])"),
        (4, "energy 2 * (C[i, j] != C[i, j+1])"),
        (4, "energy abs(C[i, j] + 1 - C[i+1, j])"),
        (4, "energy own[i, j, 0] * C[i, j] * (C[i, j+1] > 1)"),
    ],
)
def test_the_fast_kernels_agree_with_exact_lines(labels, couplings):
    model, data = labelling(couplings, labels), {"own": noisy_costs((261, 259), labels)}
    least, answer = model.map(data).energy, minimise_by_trws(model.graph(data), Options(0, 1))
    assert model.score(data | answer.fields).energy == pytest.approx(least, abs=1e-3)
    assert least - 1e-4 * 261 * 259 < answer.bound <= least
    if labels > 2:
        found = belief_propagation(model.graph(data), Options(0, 1)).probabilities["C"]
        assert np.abs(found - model.mean(data).probabilities["C"]).max() < 1e-4


@pytest.mark.parametrize("periodic", ["", "axis i = 2 periodic, j = 2 periodic"])
@pytest.mark.parametrize(
    "coupling",
    [
        "g[i, j] * (C[i, j] != C[i, j+1]) + g[i, j] * min(abs(C[i, j] - C[i-1, j]), 2)",
        "0.3 * g[i, j] * (C[i, j] != C[i+1, j] and C[i, j] != C[i, j+1])",
        "0.2 * (C[i, j] != C[i+1, j] or C[i, j+1] != C[i+1, j+1] or C[i, j] != C[i, j+1])",
    ],
)
def test_couplings_on_lines_of_their_own_close_the_gap(coupling, periodic):
    model = labelling(f"input g[i, j]\nenergy {coupling}\n{periodic}", 4)
    data = {"own": noisy_costs((35, 41), 4), "g": np.random.default_rng(1).random((35, 41))}
    answer = minimise_by_trws(model.graph(data), Options(0, 1, sweeps=90))
    assert 0 <= model.score(data | answer.fields).energy - answer.bound < 0.5


def test_layers_match_a_search_over_whole_columns():
    own = noisy_costs((14, 300), 3, noise=2)
    rules = """
        grammar Stack over {0..2} { Column -> 0+ 1{2, 4} 2{3,} }
        C follows Stack along i
        energy 0.8 * (C[i, j] != C[i, j+1])
    """
    runs = itertools.product(range(1, 10), range(2, 5))
    columns = np.array([np.repeat([0, 1, 2], [a, b, 14 - a - b]) for a, b in runs if a + b <= 11])
    costs = own[np.arange(14), :, columns].sum(axis=1).T
    steps, least = 0.8 * (columns[:, None] != columns).sum(axis=-1), costs[0]
    for cost in costs[1:]:
        least = cost + (least + steps).min(axis=1)
    result = labelling(rules, 3).map({"own": own}, seed=0)
    assert result.bound <= least.min()
    assert result.energy == pytest.approx(least.min(), abs=1e-3 * (least.min() - own.min(-1).sum()))


def test_sheathed_axons_match_the_least_cut_of_their_two_outlines():
    """With labels in order, an outline of the fibres holds one of the axons, a pixel inside it."""
    own, at = noisy_costs((64, 65), 3), np.arange(2 * 64 * 65).reshape(2, 64, 65)
    rules = "grammar G over {0..2} { forbid 0 2, 2 0 }\nC follows G along i\nC follows G along j"
    steps, firm = np.moveaxis(np.diff(own), -1, 0).ravel(), 100
    pairs = [(at[:, 1:], at[:, :-1], 1), (at[..., 1:], at[..., :-1], 1)]
    inner, outer = at[1], at[0]
    holding = [(inner, outer), (inner[1:], outer[:-1]), (inner[:-1], outer[1:])]
    holding += [(inner[:, 1:], outer[:, :-1]), (inner[:, :-1], outer[:, 1:])]
    for axon, fibre in holding:  # |a − f| + a − f is 2 where an axon lies outside its fibre
        pairs.append((axon, fibre, firm))
        steps[axon] += firm
        steps[fibre] -= firm
    least = own[..., 0].sum() + least_cut(np.column_stack([0 * steps, steps]), pairs)
    assert_reaches(least, labelling(f"{POTTS}\n{rules}", 3), {"own": own})


@pytest.mark.parametrize("labels", [2, 3])
def test_extreme_weights(labels):
    model, own = labelling(labels=labels), noisy_costs((64, 70), labels)
    assert (model.map({"own": own, "w": 0})["C"] == own.argmin(axis=-1)).all()
    assert (model.map({"own": own, "w": 1e6})["C"] == own.sum(axis=(0, 1)).argmin()).all()
    for weight in (0, 1e6):
        found = belief_propagation(
            model.graph({"own": own, "w": weight}), Options(0, 1)
        ).probabilities["C"]
        assert found.min() >= 0
        assert found.sum(axis=-1) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("count", [0, 5, 60000])
def test_a_constant_image_gets_one_label(count):
    result = gramc.load("nuclei").map({"N": np.full((64, 70), count), "mu": [3, 9]})
    assert (result["C"] == (count > 5)).all()
    assert result.bound == pytest.approx(result.energy, rel=1e-4)


def test_ties_are_broken_into_a_checkerboard():
    assert labelling().map({"own": np.zeros((64, 70, 2)), "w": -1}).energy == 70 + 64 - 2 * 64 * 70


def test_pins_and_infinite_costs_hold():
    own, pins = noisy_costs((64, 70)), np.full((64, 70), np.nan)
    pins[::7, ::5], own[3, ::4, 0] = 0, np.inf
    for data in ({"own": own}, {"own": own, "C": pins}):
        result = labelling().map(data)
        assert result["C"][3, ::4].all()
        assert result.diagnostics["stopped"] == "gap"
    assert not result["C"][::7, ::5].any()
