"""What would run for each task and why, and the source that was emitted for it."""

from collections.abc import Iterator

import numpy as np

from gramc.exact import elimination, lines
from gramc.fields.real_plans import describe, sources
from gramc.graph.factor_graph import FactorGraph, factor_graph
from gramc.graph.operations import awaited
from gramc.graph.problem import Problem
from gramc.graph.rules.windows import windowed_rules, without_windows
from gramc.mcmc import blocks
from gramc.mcmc.escalation import stages
from gramc.mcmc.gibbs.site_plans import site_plans, why_not_sites
from gramc.mcmc.samplers import gibbs_sampler
from gramc.plan import make_plan
from gramc_compiler.codegen.evaluators import evaluator_source
from gramc_compiler.codegen.sites.plan import LatticePlan
from gramc_compiler.explain.document.blocks import (
    MOST_ROWS,
    Block,
    Heading,
    Verbatim,
    counted,
    said,
    table,
)
from gramc_compiler.signature import Ending

_BY_HAND = (
    "hand-written kernels, over tables of arcs and costs. "
    "Only the formulas that fill those tables are emitted."
)


def plan(problem: Problem) -> Iterator[Block]:
    if not (problem.free or problem.free_reals):
        yield said("Every field is given, so there is nothing to solve.")
        return
    yield said(f"For the sizes {', '.join(f'`{a}` = {n:,}' for a, n in problem.sizes.items())}:")
    graph = factor_graph(problem)
    if problem.free_reals:
        yield _methods(graph)
        yield from describe(graph)
        if problem.free:
            yield Heading("The discrete fields, given the real ones")
            yield from _discrete_plan(_with_level_reals(problem))
    else:
        yield from _discrete_plan(graph)


def _methods(graph: FactorGraph) -> Block:
    summed = not (graph.free_reals or windowed_rules(graph))
    plans = (make_plan(task, graph) for task in ("sample", "mean", "map", *["evidence"] * summed))
    rows = [(each.task, each.method, ", ".join(each.others), each.reason) for each in plans]
    if any(graph.program.operations[name].operator == "zero_crossing" for name in awaited(graph)):
        rows[:2] = [
            ("sample, mean", "refused", "", "edges of an unknown field define no distribution")
        ]
    return table(("task", "method", "others", "reason"), rows)


def _discrete_plan(graph: FactorGraph) -> Iterator[Block]:
    yield _methods(graph)
    if windowed_rules(graph):
        yield Heading("Without the long windows")
        yield from _discrete_plan(without_windows(graph))
        return
    planned = make_plan("sample", graph)
    if planned.method == "exact":
        yield said(f"It runs on {(elimination if planned.eliminates else lines).describe(graph)}.")
        if not planned.eliminates:
            return
    later = [stage.words for stage in stages(graph, gibbs_sampler(graph))][1:]
    yield said(f"If chains disagree, these take over in turn: {'; '.join(later)}.")
    if planned.method == "cluster":
        yield said("Swendsen-Wang relabels whole clusters. What follows is for method=gibbs.")
    if why := planned.moves.why_blocks:
        yield said(f"Gibbs resamples blocks, since {why}. They are {blocks.describe(graph)}.")
        return
    safe = (
        f" Writing {graph.program.fields[name].symbols[min(positions)]} in `{name}` never "
        "breaks a hard rule, so every legal state is reached."
        for name, positions in graph.couplings.safe.items()
    )
    yield said("Gibbs resamples single sites." + "".join(safe))
    yield from map(said, graph.couplings.notes)
    yield from (table(("sweep of", _swept(p)), _layout(p)) for p in site_plans(graph, "draw"))


def _with_level_reals(problem: Problem) -> FactorGraph:
    """With stand-ins for the real fields and what rests on them."""
    arrays = problem.program.reals | problem.program.operations
    ones = {name: np.ones(problem.shape_on(each.axes)) for name, each in arrays.items()}
    terms = filter(problem.unknowns, problem.program.terms)
    return factor_graph(problem.as_a(Problem).with_terms(terms).with_data(ones))


def _swept(plan: LatticePlan) -> str:
    return f"{', '.join(f'`{field.name}`' for field in plan.fields)} on [{', '.join(plan.axes)}]"


def _layout(plan: LatticePlan) -> Iterator[tuple[str, str]]:
    weights = [
        axis if weight == 1 else f"{weight}·{axis}"
        for axis, weight in zip(plan.axes, plan.weights, strict=True)
        if weight
    ]
    colours = f"({' + '.join(weights)}) mod {plan.colours}" if weights else "one"
    yield "colours", f"{colours}; no two sites of a colour share a term"
    if plan.packed:
        gaps = max(len(field.gaps) for field in plan.fields)
        yield "storage", f"bits, 512 sites a vector, since E(1) − E(0) takes only {gaps} values"
    else:
        yield "storage", f"16 sites a vector, with energies in float{64 if plan.precise else 32}"
    tables = sum(not hoist.anchor for hoist in plan.hoists)
    planes = len(plan.hoists) - tables + sum(field.costs_vary for field in plan.fields)
    if tables or planes:
        costs = f"{counted(planes, 'set')} of costs from the data"
        yield "worked out first", f"{counted(tables, 'table')}, and {costs}"
    if loose := dict.fromkeys(f"`{term.name}`" for field in plan.fields for term in field.loose):
        yield "not a stencil", f"{', '.join(loose)}, so a matrix product before each pass"


def kernels(problem: Problem, task: str) -> Iterator[Block]:
    """For the task of the file's `run` line."""
    discrete = factor_graph(problem)
    if problem.free_reals:
        yield from sources(discrete, task)
        discrete = _with_level_reals(problem)
    if problem.free:
        yield from _discrete_kernels(without_windows(discrete), task)
    terms = factor_graph(problem).program.terms
    for term in terms[:MOST_ROWS]:
        reads = ", ".join(f"`{read}`" for read in term.formula.reads) or "nothing"
        yield Heading(f"The formula of {term.name}", f"line {term.span.line}")
        yield from (said(f"Its arguments are {reads}."), Verbatim(evaluator_source(term.formula)))
    if len(terms) > MOST_ROWS:
        yield said(f"… and {counted(len(terms) - MOST_ROWS, 'more formula')}.")


def _discrete_kernels(graph: FactorGraph, task: str) -> Iterator[Block]:
    planned = make_plan("sample", graph)
    exact, by_blocks = planned.method == "exact", planned.moves.why_blocks
    if exact or by_blocks:
        exactly = "Eliminations" if planned.eliminates else "Exact lines"
        yield said(f"{exactly if exact else 'Blocks and messages'} run on {_BY_HAND}")
    elif task == "map":
        yield said(f"`map` passes messages, on {_BY_HAND}")
    if why_not_sites(graph):
        return
    ending: Ending = "tally" if task == "mean" else "draw"
    use = "method=gibbs" if exact else "`mean`" if task == "mean" else "`sample`"
    if by_blocks:
        if "langevin" not in planned.others:
            return
        ending, use = "langevin", "method=langevin"
    for each in site_plans(graph, ending):
        yield Heading(f"The sweep of {_swept(each)}")
        yield said(f"This module is emitted for the model, and runs under {use}.")
        yield Verbatim(each.source)
