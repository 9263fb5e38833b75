"""Each function that is written in steps: in numpy, in a kernel, and its slope there."""

import numpy as np
import pytest
from scipy import special

import gramc
from gramc.graph.reals.objective import Objective, smooth_plan
from gramc_compiler.ir.functions import FUNCTIONS

LINE = np.concatenate([np.linspace(-8, 8, 321), [1e-9, -1e-5, 30, -1e4, 1e12]])
POSITIVE = np.concatenate([np.linspace(0.05, 20, 400), [1e-9, 1, 2, 4095, 4096, 1e5, 1e12]])
REFERENCES = {
    "tanh": (LINE, np.tanh, lambda x: 1 - np.tanh(x) ** 2),
    "erf": (LINE, special.erf, lambda x: np.exp(-(x**2)) * 2 / np.sqrt(np.pi)),
    "lgamma": (POSITIVE, special.gammaln, special.digamma),
}


def test_each_has_a_reference():
    assert set(REFERENCES) == {name for name, function in FUNCTIONS.items() if function.steps}


@pytest.mark.parametrize("name", REFERENCES)
def test_values_and_slopes(name):
    x, function, slope = REFERENCES[name]
    model = gramc.compile(f"field x[t] in real\nlet y[t] = {name}(x[t])\nenergy y[t]")
    assert model.score({"x": x})["y"] == pytest.approx(function(x), rel=1e-13, abs=1e-13)
    problem = model.graph({"t": 1})
    kernel = Objective(problem, smooth_plan(problem, for_map=False), 1, len(x))
    values, slopes = kernel(x[:, None])
    assert values == pytest.approx(function(x), rel=1e-13, abs=1e-13)
    assert slopes[:, 0] == pytest.approx(slope(x), rel=1e-12, abs=1e-12)


def test_lgamma_outside_its_range():
    model = gramc.compile("input a[t]\nfield x[t] in {0, 1}\nlet y[t] = lgamma(a[t])")
    found = model.score({"x": [0] * 4, "a": [0, -0.5, -3, np.nan]})["y"]
    np.testing.assert_equal(found, [np.inf, np.nan, np.nan, np.nan])
