"""Classes of symbols that a coupling treats alike, beside its whole table."""

import numpy as np
import pytest

from gramc.graph.classes import classes_of
from gramc.graph.evaluate import box_of, term_table
from messages.images import labelling, noisy_costs


@pytest.mark.parametrize(
    ("coupling", "count"),
    [
        ("w * g[i, j] * (C[i, j] != C[i, j+1])", 2),
        ("exp(-(g[i, j] - g[i, j+1])^2) * min(abs(C[i, j] - C[i, j+1]), 2)", 3),
        ("abs(C[i, j] - C[i, j+1] - g[i, j] * i)", None),
        ("own[i, j, C[i, j]] * (C[i, j] < C[i, j+1])", 9),
        ("C[i, j] * C[i, j+1] % 3", 3),
    ],
)
def test_each_choice_costs_what_its_class_does(coupling, count):
    data = {"own": noisy_costs((3, 4), 5), "g": np.random.default_rng(0).random((3, 4))}
    problem = labelling(f"input g[i, j]\nenergy {coupling}", 5).graph(data)
    term = problem.program.terms[-1]
    classes = classes_of(problem, [term], box := box_of(problem, term.extent))
    whole = term_table(problem, term, box).reshape(25, -1)
    assert np.array_equal(classes.table()[classes.of_choice], whole)
    assert count in (None, len(classes.examples))
