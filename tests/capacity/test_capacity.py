import json
import math

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.integrate import quad

import gramc
from capacity.strips import SQUARES, capacity_of_squares, random_costs
from gramc.cli import main

BIT = math.log(2)
CRITICAL = math.log(1 + math.sqrt(2)) / 2
CATALAN = 0.915965594177219
HARD_SQUARES = 0.5878911617753406
GOLDEN = math.log2((1 + math.sqrt(5)) / 2)
LINE, PLANE = "field x[t] in {0, 1}\n", "field x[i, j] in {0, 1}\n"
APART = "forbid x[i, j] and x[i+1, j] or x[i, j] and x[i, j+1]\n"


def onsager(beta):
    k = 1 / np.sinh(2 * beta) ** 2

    def integrand(angle):
        return np.log(np.cosh(2 * beta) ** 2 + np.sqrt(1 + k * k - 2 * k * np.cos(2 * angle)) / k)

    return (BIT / 2 + quad(integrand, 0, np.pi, epsabs=1e-13)[0] / 2 / np.pi) / BIT


def capacity(model, data=None, **options):
    return (gramc.compile if "\n" in model else gramc.load)(model).capacity(data, **options)


def assert_within_its_error(found, truth, most):
    assert abs(found.value - truth) <= found.error + 1e-12 < most


@pytest.mark.parametrize(
    ("model", "data", "truth", "most"),
    [
        ("hard_squares", {}, HARD_SQUARES, 1e-9),
        ("ising", {"beta": CRITICAL}, onsager(CRITICAL), 1e-5),
        ("ising", {"beta": 0.3}, onsager(0.3), 1e-9),
        ("ising", {"beta": -0.6}, onsager(0.6), 1e-9),
        ("dominoes", {}, CATALAN / math.pi / BIT, 1e-5),
        ("ice", {}, 1.5 * math.log2(4 / 3), 1e-5),
        # Baxter's hard hexagons, with either diagonal.
        (PLANE + APART + "forbid x[i, j] and x[i+1, j+1]", {}, math.log2(1.3954859724793), 1e-8),
        (PLANE + APART + "forbid x[i, j] and x[i-1, j+1]", {}, math.log2(1.3954859724793), 1e-8),
        # Wannier's entropy of the triangular antiferromagnet.
        (
            PLANE + "forbid x[i, j] == x[i+1, j] and x[i, j] == x[i+1, j+1]\n"
            "forbid x[i, j] == x[i, j+1] and x[i, j] == x[i+1, j+1]",
            {},
            0.3230659472 / BIT,
            3e-2,
        ),
    ],
)
def test_planes_that_are_solved(model, data, truth, most):
    assert_within_its_error(capacity(model, data), truth, most)


@pytest.mark.parametrize(
    "model",
    [
        "axis i = 2 periodic, j = 3 periodic\n" + PLANE + APART,
        "axis i mirrored, j mirrored\n" + PLANE + "forbid x[i, j] and x[i+1, j] + x[i, j+1] > 0",
        "field x[j, i] in {0, 1}\nforbid x[j, i] and x[j-1, i] or x[j, i] and x[j, i-1]",
        PLANE + "grammar g over {0, 1} { forbid 1 1 }\nx follows g along i\nx follows g along j",
        PLANE
        + "grammar g over {0, 1} { forbid 1 1 }\nx follows g along i\nforbid x[i, j] * x[i, j+1]",
        PLANE + APART + "observe y[i, j] ~ Normal(x[i, j], 1)",
    ],
)
def test_any_way_of_writing_a_rule(model):
    assert_within_its_error(capacity(model), HARD_SQUARES, 1e-9)


@pytest.mark.parametrize("seed", [0, 1, 3, 4, 5, 32, 68, 197])
def test_rules_without_symmetry_against_strips(seed):
    cost = random_costs(seed)
    found = capacity(SQUARES, {"cost": cost})
    turned = capacity(SQUARES, {"cost": cost.transpose(1, 3, 0, 2) + 100})
    assert abs(turned.value + 100 / BIT - found.value) <= found.error + turned.error + 1e-11
    assert found.error < 1e-3
    truth, doubt = capacity_of_squares(cost)
    assert abs(found.value - truth) <= found.error + 3 * doubt + 1e-11


@pytest.mark.parametrize("side", [-1, 1])
def test_the_stable_phase_beside_a_first_order_transition(side):
    """Baxter's energies of the two phases of the ten-state Potts model give the slopes."""
    transition, step = math.log(1 + math.sqrt(10)), 0.006
    at, beside = (capacity("potts", {"q": 10, "beta": transition + n * step}) for n in (0, side))
    slope = (beside.value - at.value) * BIT / (side * step)
    assert slope == pytest.approx(1.664 if side > 0 else 0.968, abs=0.1)


def test_cylinders_alone():
    assert_within_its_error(capacity("hard_squares", method="cylinders"), HARD_SQUARES, 1e-3)


def test_lines():
    assert capacity("hdlc").value == pytest.approx(0.879146, abs=1e-6)
    assert_within_its_error(capacity(LINE + "forbid x[t] and x[t+1]"), GOLDEN, 1e-10)
    assert_within_its_error(capacity(LINE + "forbid x[t] and x[t-5]"), GOLDEN, 1e-10)
    assert_within_its_error(capacity(PLANE + "forbid x[i, j] and x[i+1, j]"), GOLDEN, 1e-10)
    chain = "field s[t] in {-1, 1}\nenergy 2 - 0.7 * s[t] * s[t+1]"
    truth = (math.log(2 * math.cosh(0.35)) - 1) / BIT
    assert_within_its_error(capacity(chain, temperature=2), truth, 1e-10)


def test_terms_at_fixed_positions_are_left_out():
    found = capacity(LINE + "forbid x[t] and x[t+1]\nenergy first = 5 * x[0]")
    assert found.value == pytest.approx(GOLDEN)
    assert "`first`" in found.notes[0]


@pytest.mark.parametrize(
    ("model", "data", "cause"),
    [
        (LINE + "energy (t > 1000) * x[t]", {}, "changes along t"),
        (LINE + "energy mean(x[t])", {}, "size of the grid"),
        (LINE + "energy x[t] * x[0]", {}, "fixed one"),
        (LINE + "input g[t]\nenergy g[t] * x[t]", {"g": [1, 2]}, "one number"),
        (LINE + "energy x[t]", {"x": [0, 1]}, "was given"),
        (LINE + "energy x[t] * x[t+40]", {}, "too far"),
        (LINE + "energy x[t] * x[t+400]", {}, "too far"),
        ("field f[t] in real\nenergy f[t]^2", {}, "discrete"),
        ("field x[i, j, k] in {0, 1}\nenergy x[i, j, k]", {}, "one or two axes"),
    ],
)
def test_what_has_no_capacity_is_refused(model, data, cause):
    with pytest.raises(gramc.DataError, match=cause):
        capacity(model, data)


def test_rules_that_no_endless_grid_obeys():
    for model in (LINE + "forbid x[t] >= x[t+1]", PLANE + APART + "forbid x[i, j] == 0"):
        with pytest.raises(gramc.Infeasible):
            capacity(model)


def test_inspect_shows_it():
    assert "0.5878911618" in gramc.load("hard_squares").explain(show="matrix")


def test_the_command_line(tmp_path):
    arguments = ["run", "ising", "--task", "capacity", "--scan", "beta=0.3,0.5", "-o", tmp_path]
    assert CliRunner().invoke(main, list(map(str, arguments))).exit_code == 0
    rows = np.loadtxt(tmp_path / "scan.csv", delimiter=",", skiprows=1)
    assert rows[:, 1] == pytest.approx([onsager(0.3), onsager(0.5)], abs=1e-9)
    report = json.loads((tmp_path / "beta_0.3" / "result.json").read_text())
    assert (report["value"], report["error"]) == tuple(rows[0, 1:])
