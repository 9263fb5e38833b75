"""The tree, its verifier, and each pass, beside values that are worked out directly."""

import ast
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gramc
from gramc.graph.bind import bind
from gramc.graph.evaluate import box_of, evaluate
from gramc.graph.factor_graph import factor_graph
from gramc.graph.score import score
from gramc_compiler.derive.convert import from_sympy, to_sympy
from gramc_compiler.derive.differentiate import derivatives
from gramc_compiler.ir.formula import ONE, Formula, call, read
from gramc_compiler.ir.passes.keep_hard_part import hard_part
from gramc_compiler.ir.reads import Read
from gramc_compiler.ir.verify import MalformedError, verify_formula
from oracle import Oracle, random_model

TABLE = read(Read("data", "w", (None,)))


def bound(text, data):
    return bind(gramc.compile(text)._declarations, data)


@pytest.mark.parametrize(
    "formula",
    [
        TABLE,
        TABLE + 1,
        Formula("lookup", TABLE, ONE, ONE),
        Formula("lookup", ONE, ONE),
        Formula("where", ONE, ONE),
        call("min", 1),
        call("nothing", 1),
    ],
)
def test_the_verifier_refuses(formula):
    with pytest.raises(MalformedError):
        verify_formula(formula)


@pytest.mark.parametrize("name", gramc.bundled())
def test_a_tree_comes_back_from_sympy_and_from_a_pickle(name):
    model = gramc.load(name)
    if model.dots_name:
        return
    for term in bind(model._declarations, {}, stand_in_size=8).program.terms:
        assert from_sympy(to_sympy(term.formula)) == term.formula
        assert pickle.loads(pickle.dumps(term.formula)) == term.formula


def test_the_key_of_a_kernel_is_the_same_in_every_process():
    code = "import gramc; print(gramc.load('ising').graph({'i': 4, 'j': 4}).program.terms)"
    run = [sys.executable, "-c", code]
    assert subprocess.check_output(run) == subprocess.check_output(run)


@pytest.mark.parametrize("seed", range(30))
def test_the_rewritten_energy_is_the_models(seed):
    text, data = random_model(np.random.default_rng(seed), hard=seed % 2, grammars=seed % 3 == 0)
    oracle, graph = Oracle(text, data), factor_graph(bound(text, data))
    fields = {name: oracle._all_positions[name].astype(np.uint8) for name in graph.free}
    assert score(graph, fields).energy == pytest.approx(oracle.energies, abs=1e-9)
    hard = graph.with_terms(map(hard_part, graph.program.terms))
    if not graph.program.rules:
        assert (score(hard, fields).energy == np.where(oracle.energies < np.inf, 0, np.inf)).all()


@pytest.mark.parametrize("name", ["w", "mu", "sd", "g"])
def test_derivatives_match_finite_differences(name):
    text = """
        param w = 0.7
        param mu = [0.5, 2, -1]
        param sd = 1.3
        input g[t]
        field x[t] in {0..2}
        observe y[t] ~ Normal(mu[x[t]] + w^2, sd)
        energy w * tanh(g[t] * mu[x[t+1]] * mu[x[t]]) + max(g[t+1], sd) * (x[t] == 1) + erf(mu[0])
    """
    random = np.random.default_rng(0)
    data = {"g": random.normal(size=9) * 2, "y": random.normal(size=9)}
    data["y"][4] = np.nan
    problem, fields = bound(text, data), {"x": random.integers(3, size=9).astype(np.uint8)}
    value = problem.data[name]
    numbered = problem.with_data({name: np.arange(value.size).reshape(value.shape)})
    gradient = np.zeros(value.size)
    for term in problem.program.terms:
        box = box_of(problem, term.extent)
        for entry, slope in derivatives(term.formula, name).items():
            both = evaluate(numbered, entry, box, fields), evaluate(problem, slope, box, fields)
            places, slopes = (np.broadcast_to(each, len(box["t"])) for each in both)
            np.add.at(gradient, places.astype(int), slopes)
    for found, step in zip(gradient, 1e-6 * np.eye(value.size), strict=True):
        moved = (value + sign * step.reshape(value.shape) for sign in (1, -1))
        up, down = (score(problem.with_data({name: each}), fields).energy for each in moved)
        assert found == pytest.approx((up - down) / 2e-6, abs=1e-6)


def test_a_mirror_costs_a_nearest_neighbour_model_no_term():
    text = "axis i mirrored, j mirrored\nfield s[i, j] in {-1, 1}\n"
    text += "energy -0.4 * (s[i, j] * s[i+1, j] + (s[i, j] != s[i, j-1]))"
    assert len(gramc.compile(text).graph({"i": 9, "j": 7}).factors) == 2


def test_no_source_of_gramc_parses_python():
    for root in (Path(gramc.__file__).parent, Path(sys.modules["gramc_compiler"].__file__).parent):
        for path in root.rglob("*.py"):
            imports = (n for n in ast.walk(ast.parse(path.read_bytes())) if type(n) is ast.Import)
            assert not any(each.name == "ast" for n in imports for each in n.names), path
