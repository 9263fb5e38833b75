"""What would run for each task and why, and the source that was emitted for it."""

import numpy as np

from gramc import lines
from gramc.methods import METHODS, default_method, why_blocks
from gramc.problem import Problem
from gramc.sites.chains import site_plans, why_not_sites
from gramc.survey import survey
from gramc_compiler.signature import Ending
from gramc_compiler.sites.plan import LatticePlan


def plan_text(problem: Problem) -> str:
    if problem.free_reals:
        from gramc.continuous.describe import describe

        if not problem.free:
            return describe(problem)
        discrete = plan_text(_with_level_reals(problem))
        return f"{describe(problem)}\n\nGiven the real fields, for the discrete ones:\n{discrete}"
    if not problem.free:
        return "Every field is given, so there is nothing to solve."
    rows = []
    for task, known in METHODS.items():
        method, reason = default_method(task, problem)
        others = ", ".join(name for name in known if name not in (method, "exact"))
        rows.append(f"{task}: {method}, since {reason}." + f" Others: {others}." * bool(others))
    if lines.why_not_exact(problem) is None:
        return "\n".join([*rows, "", f"It runs on {lines.describe(problem)}."])
    found = survey(problem)
    if why := why_blocks(problem, found):
        from gramc import blocks

        return "\n".join(
            [*rows, "", f"Gibbs resamples blocks, since {why}.", blocks.describe(problem)]
        )
    rows += ["", "Gibbs resamples single sites."]
    for name, safe in found.safe.items():
        symbol = problem.program.fields[name].symbols[min(safe)]
        rows.append(
            f"Writing {symbol} in `{name}` never breaks a hard rule, "
            "so every legal state is reached."
        )
    return "\n".join(
        [
            *rows,
            *(row for plan in site_plans(problem, found, "draw") for row in _lattice_rows(plan)),
        ]
    )


def _with_level_reals(problem: Problem) -> Problem:
    """With stand-ins for the real fields and what rests on them."""
    arrays = problem.program.reals | problem.program.operations
    ones = {name: np.ones(problem.shape_on(each.axes)) for name, each in arrays.items()}
    return problem.with_terms(filter(problem.unknowns, problem.program.terms)).with_data(ones)


def _lattice_rows(plan: LatticePlan) -> list[str]:
    weights = (
        axis if weight == 1 else f"{weight}·{axis}"
        for axis, weight in zip(plan.axes, plan.weights, strict=True)
        if weight
    )
    planes = sum(bool(hoist.anchor) for hoist in plan.hoists) + sum(
        field.costs_vary for field in plan.fields
    )
    if plan.packed:
        gaps = max(len(field.gaps) for field in plan.fields)
        storage = f"bits, 512 sites a vector, since E(1) − E(0) takes only {gaps} values"
    else:
        storage = f"16 sites a vector, with energies in float{64 if plan.precise else 32}"
    rows = [
        f"{', '.join(field.name for field in plan.fields)} on [{', '.join(plan.axes)}]:",
        f"  colours: ({' + '.join(weights)}) mod {plan.colours}; "
        "no two sites of a colour share a term",
        f"  storage: {storage}",
    ]
    if plan.hoists or planes:
        tables = sum(not hoist.anchor for hoist in plan.hoists)
        rows.append(
            f"  worked out beforehand: {tables} tables, and {planes} sets of costs from the data"
        )
    loose = dict.fromkeys(f"`{term.name}`" for field in plan.fields for term in field.loose)
    if loose:
        rows.append(f"  not a stencil, so worked out in numpy before each pass: {', '.join(loose)}")
    return rows


def kernel_text(problem: Problem, task: str) -> str:
    parts = [
        f"# {term.name}, of {', '.join(map(str, term.formula.reads)) or 'nothing'}\n"
        + term.formula.source
        for term in problem.program.terms
    ]
    if problem.free_reals:
        from gramc.continuous.describe import sources

        parts, problem = parts + sources(problem, task), _with_level_reals(problem)
    if problem.free and not why_not_sites(problem):
        ending: Ending = "tally" if task == "mean" else "draw"
        parts += [plan.source for plan in site_plans(problem, survey(problem), ending)]
    return "\n\n".join(parts)
