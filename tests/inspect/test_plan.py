"""The plan offers the methods that a run accepts, and no others."""

import json

import pytest

import gramc
from gramc.plan import DISCRETE_METHODS


def offered(model, data=None):
    [section] = json.loads(model.explain(data, "plan", "json"))["sections"]
    rows = next(block["rows"] for block in section["blocks"] if block["type"] == "table")
    return {task: {method, *others.split(", ")} - {""} for task, method, others, _ in rows}


def every_method_but(*names):
    return {task: set(known) - set(names) for task, known in DISCRETE_METHODS.items()}


def test_a_grammar_with_no_list_of_forbidden_words_has_no_site_methods():
    model = gramc.load("even_shift")
    assert offered(model) == every_method_but(
        "cluster", "langevin", "meanfield", "descent", "min_cut"
    )
    with pytest.raises(gramc.DataError, match="meanfield does not apply"):
        model.mean(method="meanfield")


def test_a_grid_of_three_symbols_has_no_lines_and_no_bits():
    assert offered(gramc.load("potts")) == every_method_but("exact", "chain", "langevin", "min_cut")


@pytest.mark.parametrize(("domain", "others"), [("nonnegative", {"em"}), ("real", set())])
def test_em_is_for_nonnegative_fields(domain, others):
    model = gramc.compile(f"field u[i] in {domain}\nobserve N[i] ~ Poisson(u[i] + 9)")
    assert offered(model)["map"] == {"lbfgs", *others}


@pytest.mark.parametrize("count", [5, 500])
def test_only_a_few_dots_can_be_enumerated(count):
    assert ("exact" in offered(gramc.load("curves"), {"n": count})["map"]) == (count == 5)


def test_a_model_with_nothing_legal_still_has_a_plan():
    rule = "x[i, j] == x[i, j+1] or x[i, j] == x[i+1, j] or x[i, j] < 2"
    assert "trw" in offered(gramc.compile(f"field x[i, j] in {{0, 1}}\nforbid {rule}"))["map"]
