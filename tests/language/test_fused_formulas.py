"""Compiled passes give the bits that numpy gives, at zeros, infinities and NaN too."""

import numpy as np
import pytest

import gramc
from gramc.graph import evaluate, formulas
from gramc.graph.bind import bind
from gramc.graph.fused import rows
from gramc_compiler.errors import DataError

AWKWARD = [0.0, -0.0, 1.0, -1.0, 0.1, 0.3, 3.0, np.inf, -np.inf, np.nan, 1e308, 5e-324]
DECLARATIONS = """
    param mu = [0, 0.1, 3]
    input a[i, j]
    input b[i, j]
    input c[i]
    field x[i, j] in {0..2}
    field s[i, j] in {-1, 1}
"""


def problem_of(expression, dtype=np.float64, shape=(40, 37)):
    random = np.random.default_rng(0)
    a, b = random.choice(AWKWARD, (2, *shape))
    if dtype != np.float64:
        b = np.asfortranarray(random.integers(0, 5, shape).astype(dtype))
    model = gramc.compile(f"{DECLARATIONS}\nlet e[i, j] = {expression}")
    problem = bind(model._declarations, {"a": a, "b": b, "c": random.choice(AWKWARD, shape[0])})
    fields = {"x": random.integers(0, 3, (2, *shape)), "s": random.integers(0, 2, (2, *shape))}
    return problem, {name: field.astype(np.uint8) for name, field in fields.items()}


@pytest.fixture
def always_fuse(monkeypatch):
    """Call it to fuse from then on. It returns a list that grows with each pass."""

    def begin():
        passes, run_rows = [], rows.run_rows
        monkeypatch.setattr(evaluate, "SITES_WORTH_COMPILING", 1)
        monkeypatch.setattr(formulas, "FEWEST_FUSED", 2)
        monkeypatch.setattr(rows, "run_rows", lambda *a: passes.append(1) or run_rows(*a))
        return passes

    return begin


@pytest.mark.parametrize(
    ("expression", "dtype"),
    [
        ("a[i, j] * b[i, j] * x[i, j] + c[i] * s[i, j]", np.float64),
        ("(a[i, j] - mu[x[i, j]])^2 / mu[x[i, j]] - b[i, j] * log(mu[x[i, j]])", np.uint16),
        ("min(a[i, j], b[i, j]) + s[i, j] * max(b[i, j+1], x[i-1, j])", np.float64),
        ("sqrt(abs(a[i, j] - x[i, j])) + exp(b[i, j] * s[i, j]) + sin(a[i, j])", np.float32),
        ("(0.1 * b[i, j] - 0.1 * 3 * s[i, j] > 0) + (a[i, j] < j and not x[i, j] == 1)", np.uint64),
        ("(c[i] > 0 or a[i, j] != b[i, j]) * (c[i] + x[i, j]) / a[i, j]", np.float64),
    ],
)
def test_values_and_tables_are_those_of_numpy(expression, dtype, always_fuse):
    problem, fields = problem_of(expression, dtype)
    let = problem.program.lets["e"]
    box = evaluate.box_of(problem, let.extent)

    def both():
        return (
            evaluate.evaluate(problem, let.formula, box, fields),
            evaluate.tabulate(problem, let.formula, let.formula.sites, box),
        )

    expected, passes = both(), always_fuse()
    for found, wanted in zip(both(), expected, strict=True):
        np.testing.assert_array_equal(found, wanted, strict=True)
    assert len(passes) == 2


def test_a_run_has_the_same_answer_and_energy(always_fuse):
    model = gramc.load("decode")
    signal = model.simulate({"t": 5000}, seed=0)["y"]
    signal[::7] = np.nan
    expected, passes = model.map({"y": signal}), always_fuse()
    found = model.map({"y": signal})
    assert passes
    assert np.array_equal(found["x"], expected["x"])
    assert found.energy == pytest.approx(expected.energy, rel=1e-13)


def test_a_sum_that_is_not_a_number_names_its_place(always_fuse):
    model = gramc.compile("input a[t]\nfield x[t] in {0, 1}\nenergy e = (a[t] - x[t])^2")
    data = np.where(np.arange(100) == 70, np.nan, 0.5)
    always_fuse()
    with pytest.raises(DataError, match="is NaN at t = 70"):
        model.score({"a": data, "x": np.zeros(100, int)})
