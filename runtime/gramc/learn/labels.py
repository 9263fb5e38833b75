"""Labels that break a hard rule: a data set goes in, and comes out without the fewest of them."""

from dataclasses import replace

import numpy as np

from gramc.graph.factor_graph import factor_graph
from gramc.graph.hard_rules import hard_rules_with_costs, only_hard_rules
from gramc.graph.line_totals import constant_energies
from gramc.graph.operations import forgetting
from gramc.graph.problem import Fields, Problem
from gramc.graph.score import check_given
from gramc.solvers import discrete
from gramc.solving import Options
from gramc_compiler.errors import Infeasible


def unlabelled(problem: Problem) -> Problem:
    return replace(forgetting(problem, problem.known), known={}, pinned={})


def labels_of(problem: Problem) -> Fields:
    """Each field that is given, with −1 wherever it is not."""
    return {name: each.astype(np.int16) for name, each in problem.known.items()} | problem.pinned


def broken_rule(problem: Problem, options: Options) -> Infeasible | None:
    """What its labels break, if anything."""
    if (prior := problem.prior()).free_reals:  # whose own solver checks them
        return None
    try:
        if prior.borders is None:
            check_given(prior)
        elif not np.isfinite(constant_energies(prior)).all():
            return Infeasible("what was given breaks a rule")
        if prior.pinned:
            hard = only_hard_rules(factor_graph(prior))
            if hard.program.terms or hard.program.rules:
                discrete.solve("map", hard, options)
    except Infeasible as error:
        return error
    return None


def lawful(problem: Problem, options: Options) -> tuple[Problem, str | None]:
    """With what was left out, in words. Those are the labels that the nearest legal fields lack."""
    if problem.borders is not None or not (error := broken_rule(problem, options)):
        return problem, None
    labels, graph = labels_of(problem), factor_graph(unlabelled(problem.prior()))
    check_given(graph)
    costs = {
        name: -1.0 * np.equal.outer(each, np.arange(problem.symbols(name)))
        for name, each in labels.items()
    }
    nearest = discrete.solve("map", hard_rules_with_costs(graph, costs), options).fields
    wrong = {name: (each >= 0) & (each != nearest[name]) for name, each in labels.items()}
    pinned = {name: np.where(w, np.int16(-1), labels[name]) for name, w in wrong.items() if w.any()}
    known = {name: each for name, each in problem.known.items() if name not in pinned}
    mended = replace(forgetting(problem, pinned), known=known, pinned=problem.pinned | pinned)
    count, given = (
        sum(int(a.sum()) for a in f) for f in (wrong.values(), (a >= 0 for a in labels.values()))
    )
    return mended, f"{count:,} of {given:,} labels were left out, since {error}."
