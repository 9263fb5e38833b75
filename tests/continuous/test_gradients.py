"""The emitted kernels against finite differences of `score`, which shares no code with them."""

import numpy as np
import pytest

import gramc
from gramc.continuous.objective import Objective, smooth_plan

RANDOM = np.random.default_rng(0)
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


def objective_of(model, data, chains=1):
    problem = model.problem(data)
    return Objective(problem, smooth_plan(problem, for_map=False), 1, chains)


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


def test_kernels_use_vector_instructions():
    objective = objective_of(gramc.compile(QUARTIC), {"t": 40})
    term = objective.terms[0]
    arguments = term.arguments(objective.values, objective.slopes, np.zeros(1))
    assembly = term.kernels.slopes.assembly(*arguments, 0, 1)
    assert "mulpd" in assembly or ".2d" in assembly  # x86, or Arm


def test_inspect_shows_the_gradient_the_plan_and_the_kernel():
    model = gramc.load("pet_edges")
    assert "tof_radon^⊤(∂E/∂lines)" in model.explain(show="gradient")
    assert "sums out `border`" in model.explain(show="plan")
    assert "def curvature(" in model.explain(show="kernel")
    assert "let lines[view, bin, tof] = tof_radon(" in model.explain(show="energy")
