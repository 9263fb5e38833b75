"""Solves a bound problem of any kind of fields: checks what was given, plans, and runs the plan."""

from dataclasses import replace

from gramc.graph.factor_graph import factor_graph
from gramc.graph.operations import awaited, refuse_unsolvable
from gramc.graph.problem import Problem
from gramc.graph.score import check_given
from gramc.plan import make_plan
from gramc.solvers import discrete
from gramc.solving import Answer, Options


def solved(task: str, problem: Problem, options: Options) -> Answer:
    """The fields that were left free. For `simulate`, they are drawn from the prior."""
    asked = problem.prior() if task == "simulate" else problem
    asked = factor_graph(asked)
    refuse_unsolvable(task, asked)
    check_given(_settled_part(asked))
    planned = "sample" if task == "simulate" else task
    plan = make_plan(planned, asked, options.method, options.device, options.iterative)
    if not asked.free_reals:
        return discrete.carry_out(plan, options)
    from gramc.solvers import real_map, real_sampling  # which a discrete model need not load

    if task == "map":
        return real_map.lowest(plan.graph, options)
    return real_sampling.sample(task, plan.graph, options)


def _settled_part(problem: Problem) -> Problem:
    """Without the terms and rules that wait on an unknown real field or an operator."""
    program = problem.program
    if not (waiting := {*problem.free_reals, *awaited(problem)}):
        return problem
    terms = (t for t in program.terms if not waiting & {read.name for read in t.formula.reads})
    rules = tuple(rule for rule in program.rules if not rule.unless)
    return replace(problem, program=replace(program, rules=rules)).with_terms(terms)
