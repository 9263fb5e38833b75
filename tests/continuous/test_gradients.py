"""The emitted kernels against finite differences of `score`, which shares no code with them."""

import numpy as np
import pytest

import gramc
from gramc.graph.reals.objective import Objective, smooth_plan
from gramc.graph.reals.stencils import SITES_A_TILE

RANDOM = np.random.default_rng(0)


def nested(inner):
    for level in range(7):
        inner = f"{('tanh', 'abs', 'sin')[level % 3]}({inner} * x[t] - x[t+1] / 4)"
    return inner


MODELS = {
    "functions, rings, fixed places and a second field": (
        """
        axis i = 5 periodic, j = 7
        param w = [0.5, 2]
        input g[j, i]
        field x[i, j] in real
        field b[j] in nonnegative
        field c[i, j] in {low, high}
        energy w[c[i, j]] * tanh(x[i+1, j] * x[i, j-2]) + sin(x[i, j]) * g[j, i] * b[j]^1.5
        energy max(x[i, j], x[i, -1] + 0.01, 0.2)^2 + abs(sqrt(b[j]) - j) + exp(x[i, j] % 9 / 9)
        energy (log(b[j+1]) / b[j] if j > 2 else b[j]^w[0])
        """,
        {"g": RANDOM.normal(size=(7, 5)), "c": RANDOM.integers(2, size=(5, 7))},
    ),
    "nesting so deep that it is cut into pieces, and a branch with no value": (
        f"""
        field x[t] in real
        energy ({nested("log(x[t] - 0.9)")} if x[t] > 0.9 else x[t])
        """,
        {"t": 19},
    ),
    "a chain of operators and lets": (
        """
        input A
        field x[i, j] in real
        let once[i, j] = convolve(x, [[1, -2, 0.5], [0, 1, 3]])
        let bent[i, j] = exp(once[i, j] / 9) * x[i, j+1]
        let mixed[k] = linear(A, bent)
        observe y[k] ~ Normal(mixed[k] + mixed[k-1], 1 + mixed[k]^2)
        """,
        {"A": RANDOM.normal(size=(6, 20)), "y": [1, 2, np.nan, 0, 1, 3], "i": 4, "j": 5},
    ),
}


def objective_of(model, data, chains=1, threads=1):
    problem = model.graph(data)
    return Objective(problem, smooth_plan(problem, for_map=False), threads, chains)


@pytest.mark.parametrize("name", MODELS)
def test_gradients_match_finite_differences(name):
    model, data = gramc.compile(MODELS[name][0]), MODELS[name][1]
    objective = objective_of(model, data, chains=2)
    points = np.random.default_rng(1).uniform(0.3, 1.5, (2, objective.coordinates.size))

    def scored(point):
        return model.score(data | objective.coordinates.fields(point)).energy

    energies, gradients = objective(points)
    assert energies == pytest.approx(list(map(scored, points)), rel=1e-10)
    steps = 1e-6 * np.eye(points.shape[1])
    slopes = [(scored(points[1] + step) - scored(points[1] - step)) / 2e-6 for step in steps]
    assert gradients[1] == pytest.approx(slopes, rel=1e-5, abs=1e-6)


QUARTIC = "field x[t] in real\nenergy (x[t+1] - x[t])^4 + exp(x[t])"


def test_curvature_is_the_second_derivative():
    objective, x = objective_of(gramc.compile(QUARTIC), {"t": 40}), RANDOM.normal(size=40)
    objective(x[None])
    bends = np.pad(12 * np.diff(x) ** 2, 1)
    assert objective.curvature()[0] == pytest.approx(bends[1:] + bends[:-1] + np.exp(x))


def test_curvature_passes_through_pieces():
    model = gramc.compile(f"field x[t] in real\nenergy {nested('x[t]')}")
    objective, x = objective_of(model, {"t": 2}), np.array([[0.8, 0.3]])
    moved = [objective(x + step)[1] - objective(x - step)[1] for step in 1e-6 * np.eye(2)]
    objective(x)
    assert objective.curvature()[0] == pytest.approx(np.abs(np.vstack(moved).diagonal()) / 2e-6)


def test_tiles_give_the_same_bits_on_any_number_of_threads():
    model, sites = gramc.compile(QUARTIC), 4 * SITES_A_TILE + 5
    x = RANDOM.normal(size=sites)
    alone, shared = (objective_of(model, {"t": sites}, threads=n)(x[None]) for n in (1, 3))
    assert alone[0] == shared[0] == pytest.approx((np.diff(x) ** 4).sum() + np.exp(x).sum())
    assert (alone[1] == shared[1]).all()
    slopes = np.exp(x) - np.diff(np.pad(4 * np.diff(x) ** 3, 1))
    np.testing.assert_allclose(alone[1][0], slopes, atol=1e-10)


def test_kernels_use_vector_instructions():
    objective = objective_of(gramc.compile(QUARTIC), {"t": 40})
    term = objective.terms[0]
    arguments = term.arguments(objective.values, objective.slopes)
    assembly = term.kernel.assembly(*arguments, np.zeros(1), 1, 0, 1, 0, 40)
    assert "mulpd" in assembly or ".2d" in assembly  # x86, or Arm


def test_inspect_shows_the_gradient_the_plan_and_the_kernel():
    model = gramc.load("pet_edges")
    assert "tof_radon^⊤(∂E/∂lines)" in model.explain(show="gradient")
    assert "sums out `border`" in model.explain(show="plan")
    assert "# curvature" in model.explain(show="kernel")
    assert "let lines[view, bin, tof] = tof_radon(" in model.explain(show="energy")
