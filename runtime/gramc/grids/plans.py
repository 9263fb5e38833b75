"""What would run for each task and why, and the source that was emitted for it."""

from collections.abc import Iterator

import numpy as np

from gramc import lines
from gramc.energy.survey import survey
from gramc.lines.line import NotLines
from gramc.lines.tasks import why_not_chain
from gramc.messages.network import Network
from gramc.methods import METHODS, default_method
from gramc.problem import Problem
from gramc.samplers import why_blocks
from gramc.sites.chains import site_plans, why_not_sites
from gramc_compiler.document.blocks import MOST_ROWS, Block, Code, Heading, counted, said, table
from gramc_compiler.errors import Infeasible
from gramc_compiler.signature import Ending
from gramc_compiler.sites.plan import LatticePlan

_BY_HAND = (
    "hand-written kernels, over tables of arcs and costs. "
    "Only the formulas that fill those tables are emitted."
)


def plan(problem: Problem) -> Iterator[Block]:
    if not (problem.free or problem.free_reals):
        yield said("Every field is given, so there is nothing to solve.")
        return
    yield said(f"For the sizes {', '.join(f'`{a}` = {n:,}' for a, n in problem.sizes.items())}:")
    if problem.free_reals:
        from gramc.continuous.describe import describe

        yield from describe(problem)
        if problem.free:
            yield Heading("The discrete fields, given the real ones")
            yield from _discrete_plan(_with_level_reals(problem))
    else:
        yield from _discrete_plan(problem)


def _discrete_plan(problem: Problem) -> Iterator[Block]:
    rows, refused = [], _refused_methods(problem)
    for task, known in METHODS.items():
        method, reason = default_method(task, problem)
        if method in refused:  # as `map` finds out once it has begun
            method, reason = "anneal", "a term or rule has too large a trellis for messages"
        others = ", ".join(name for name in known if name != method and name not in refused)
        rows.append((task, method, others, reason))
    yield table(("task", "method", "others", "reason"), rows)
    if lines.why_not_exact(problem) is None:
        yield said(f"It runs on {lines.describe(problem)}.")
        return
    found = survey(problem)
    if why := why_blocks(problem, found):
        from gramc import blocks

        yield said(f"Gibbs resamples blocks, since {why}. They are {blocks.describe(problem)}.")
        return
    safe = (
        f" Writing {problem.program.fields[name].symbols[min(positions)]} in `{name}` never "
        "breaks a hard rule, so every legal state is reached."
        for name, positions in found.safe.items()
    )
    yield said("Gibbs resamples single sites." + "".join(safe))
    yield from (
        table(("sweep of", _swept(p)), _layout(p)) for p in site_plans(problem, found, "draw")
    )


def _refused_methods(problem: Problem) -> set[str]:
    refusals = {
        ("exact",): lines.why_not_exact(problem),
        ("chain",): why_not_chain(problem) or not problem.program.rules,
        ("langevin", "meanfield", "descent"): why_not_sites(problem),
        ("langevin",): not _is_binary(problem),
        ("trw", "bp"): not _passes_messages(problem),
    }
    return {method for methods, refusal in refusals.items() if refusal for method in methods}


def _is_binary(problem: Problem) -> bool:
    return all(problem.symbols(name) == 2 for name in problem.free)


def _passes_messages(problem: Problem) -> bool:
    try:
        Network(problem)
    except NotLines:
        return False
    except Infeasible:
        pass  # which a run will report
    return True


def _with_level_reals(problem: Problem) -> Problem:
    """With stand-ins for the real fields and what rests on them."""
    arrays = problem.program.reals | problem.program.operations
    ones = {name: np.ones(problem.shape_on(each.axes)) for name, each in arrays.items()}
    return problem.with_terms(filter(problem.unknowns, problem.program.terms)).with_data(ones)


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
    discrete = problem
    if problem.free_reals:
        from gramc.continuous.describe import sources

        yield from sources(problem, task)
        discrete = _with_level_reals(problem)
    if problem.free:
        yield from _discrete_kernels(discrete, task)
    terms = problem.program.terms
    for term in terms[:MOST_ROWS]:
        reads = ", ".join(f"`{read}`" for read in term.formula.reads) or "nothing"
        yield Heading(f"The formula of {term.name}", f"line {term.span.line}")
        yield from (said(f"Its arguments are {reads}."), Code(term.formula.source))
    if len(terms) > MOST_ROWS:
        yield said(f"… and {counted(len(terms) - MOST_ROWS, 'more formula')}.")


def _discrete_kernels(problem: Problem, task: str) -> Iterator[Block]:
    exact, found = lines.why_not_exact(problem) is None, survey(problem)
    by_blocks = why_blocks(problem, found)
    if exact or by_blocks:
        yield said(f"{'Exact lines' if exact else 'Blocks and messages'} run on {_BY_HAND}")
    elif task == "map":
        yield said(f"`map` passes messages, on {_BY_HAND}")
    if why_not_sites(problem):
        return
    ending: Ending = "tally" if task == "mean" else "draw"
    use = "method=gibbs" if exact else "`mean`" if task == "mean" else "`sample`"
    if by_blocks:
        if not _is_binary(problem):
            return
        ending, use = "langevin", "method=langevin"
    for each in site_plans(problem, found, ending):
        yield Heading(f"The sweep of {_swept(each)}")
        yield said(f"This module is emitted for the model, and runs under {use}.")
        yield Code(each.source)
