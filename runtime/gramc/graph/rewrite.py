"""Applies the compiler's passes to a bound problem, now that its sizes and data are known."""

from gramc.graph.problem import Problem


def for_solvers(problem: Problem) -> Problem:
    return problem
