"""The views of `gramc inspect`. Data that were not given are made up, as they change no equation."""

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


def explain(declarations: Declarations, data: Mapping[str, Any], show: str | None) -> str:
    if show is not None and show not in VIEWS:
        raise DataError(f"there is no view `{show}`. {did_you_mean(show, VIEWS) or ''}".strip())
    problem = _with_stand_ins(declarations, bind(declarations, data, stand_in_size=STAND_IN_SIZE))
    task = declarations.run_line()[0] or "sample"
    if show:
        return _view(problem, show, task)
    views = [
        *(GRAMMAR_VIEWS if compiled.grammars(problem.origin) else ()),
        *(BY_DEFAULT if problem.program.fields else ()),
    ]
    return "\n\n".join(
        f"{f'── {view} ':─<80}\n\n{_view(problem, view, task).rstrip()}" for view in views
    )


def _with_stand_ins(declarations: Declarations, problem: Problem) -> Problem:
    missing = [
        name
        for name in (*declarations.names("input", "observation"), *problem.program.operations)
        if name not in problem.data
    ]
    shapes = {
        name: [problem.sizes[axis] for axis in declarations.axes_of(name)] for name in missing
    }
    return problem.with_data(
        {
            name: np.full(shape, np.nan if declarations.kinds[name] == "observation" else 1)
            for name, shape in shapes.items()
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
    parts = ("energy", "conditional") if view == "energy" else (view,)
    signature = SiteSignature("draw", known=tuple(problem.known))
    return "\n\n".join(
        compiled.stage("explanation", problem.origin, signature, part) for part in parts
    )
