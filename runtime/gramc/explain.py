"""The views of `gramc inspect`. Data that were not given are made up; they change no equation."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gramc import compiled
from gramc.bind import bind
from gramc.problem import Problem
from gramc_compiler.check.declarations import Declarations
from gramc_compiler.errors import DataError, did_you_mean
from gramc_compiler.regular import explain as grammar_views
from gramc_compiler.signature import SiteSignature

STAND_IN_SIZE = 64
GRAMMAR_VIEWS = {
    "automaton": grammar_views.automaton_text,
    "matrix": grammar_views.matrix_text,
    "chain": grammar_views.chain_text,
}
VIEWS = (*GRAMMAR_VIEWS, "energy", "gradient", "meanfield", "plan", "kernel")
BY_DEFAULT = ("energy", "meanfield", "plan")
FOR_REALS = ("energy", "gradient", "plan")


def explain(declarations: Declarations, data: Mapping[str, Any], show: str | None) -> str:
    if show is not None and show not in VIEWS:
        raise DataError(f"there is no view `{show}`. {did_you_mean(show, VIEWS) or ''}".strip())
    bound = bind(declarations, data, stand_in_size=STAND_IN_SIZE)
    problem, task = _with_stand_ins(declarations, bound), declarations.run_line()[0] or "sample"
    if show:
        return _view(problem, show, task)
    views = [
        *(GRAMMAR_VIEWS if compiled.grammars(problem.origin) else ()),
        *(FOR_REALS if problem.program.reals else BY_DEFAULT if problem.program.fields else ()),
    ]
    return "\n\n".join(
        f"{f'── {view} ':─<80}\n\n{_view(problem, view, task).rstrip()}" for view in views
    )


def _with_stand_ins(declarations: Declarations, problem: Problem) -> Problem:
    """For all that is missing but the fields, and the operators that rest on unknown real ones."""
    operations, unknown = problem.program.operations, set(problem.free_reals)
    names = declarations.names("input", "observation")
    names += [name for name, each in operations.items() if not each.sources & unknown]
    fill = {name: np.nan if declarations.kinds[name] == "observation" else 1.0 for name in names}
    return problem.with_data(
        {
            name: np.full(problem.shape_on(declarations.axes_of(name)), value)
            for name, value in fill.items()
            if name not in problem.data
        }
    )


def _view(problem: Problem, view: str, task: str) -> str:
    if view in GRAMMAR_VIEWS:
        grammars = compiled.grammars(problem.origin).values()
        return (
            "\n\n".join(GRAMMAR_VIEWS[view](each) for each in grammars)
            or "This file has no grammar."
        )
    if view in ("plan", "kernel"):
        from gramc import plans

        return plans.plan_text(problem) if view == "plan" else plans.kernel_text(problem, task)
    parts = ["energy", "conditional"] if view == "energy" else [view]
    if problem.program.reals and not problem.free:
        parts = parts[:1] if view == "energy" else []
    signature = SiteSignature("draw", known=tuple(problem.known))
    texts = [compiled.stage("explanation", problem.origin, signature, part) for part in parts]
    if view == "gradient" and problem.free_reals:
        texts.insert(0, compiled.stage("slopes", problem.origin, tuple(problem.free_reals)))
    return "\n\n".join(texts) or "There is no unknown field that this view applies to."
