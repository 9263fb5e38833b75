"""The views of `gramc inspect` for a model of fields.

Data that were not given are made up; they change no equation.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from gramc.backend import compiled
from gramc.explain import GRAMMAR_VIEWS, Views, param_rows
from gramc.graph.angles import refuse_aperiodic
from gramc.graph.bind import bind
from gramc.graph.operations import forgetting, worked_out
from gramc.graph.problem import Problem
from gramc.graph.rewrite import with_sums_written_out
from gramc_compiler.automata.spelling import listing
from gramc_compiler.check.declarations import Declarations
from gramc_compiler.errors import DataError, GramError, SourceError
from gramc_compiler.explain.document import VIEWS
from gramc_compiler.explain.document.blocks import Block, Heading, said, table

STAND_IN_SIZE = 64
MOST_ARCS_SHOWN = 200  # of a site, in a model whose capacity is worked out unasked


def views(declarations: Declarations, data: Mapping[str, Any]) -> Views:
    problem = _with_stand_ins(declarations, bind(declarations, data, stand_in_size=STAND_IN_SIZE))
    refuse_aperiodic(problem)
    unknown = (*problem.free_reals, *problem.free)

    def view(name: str) -> Iterator[Block]:
        if name in ("plan", "kernel"):
            from gramc.fields import plans  # which needs numba

            task = declarations.run_line()[0] or "sample"
            try:
                yield from plans.plan(problem) if name == "plan" else plans.kernels(problem, task)
            except DataError as refusal:
                yield said(f"At these sizes, a run is refused: {refusal}.")
            except SourceError as refusal:
                yield said(f"At these sizes, a run is refused: {refusal.message}.")
            return
        if name == "energy":
            yield _names(declarations, problem, data)
        try:
            terms = with_sums_written_out(problem).program.terms
        except SourceError:  # a sum is too long, which the plan says
            if name not in ("energy", *GRAMMAR_VIEWS):
                return
            terms = ()
        yield from compiled.stage("explain.views:of_fields", problem.origin, name, unknown, terms)
        if name == "gradient" and (fitted := declarations.to_fit(data)):
            with suppress(SourceError):  # a sum is too long, which a fit says
                terms = with_sums_written_out(forgetting(problem, fitted), fitted).program.terms
                yield from compiled.stage(
                    "explain.views:of_params", problem.origin, tuple(fitted), terms
                )
        if name == "matrix":
            yield from _capacity(declarations, data)

    shown = VIEWS if problem.program.all_fields else GRAMMAR_VIEWS
    return {name: partial(view, name) for name in shown}


def _capacity(declarations: Declarations, data: Mapping[str, Any]) -> Iterator[Block]:
    """Of a model without observations, where there is one and it is cheap."""
    from gramc.capacity import capacity

    if declarations.names("observation"):
        return
    try:
        found = capacity(declarations, data, {}, MOST_ARCS_SHOWN)
    except GramError:
        return
    yield Heading("The whole model")
    yield said(f"On an endless grid, log₂ Z is {found.value:.10g} ± {found.error:.1e} bits a site.")


def _with_stand_ins(declarations: Declarations, problem: Problem) -> Problem:
    """For all that is missing but the fields, and the operators that rest on unknown real ones."""
    operations, unknown = problem.program.operations, set(problem.free_reals)
    names = declarations.names("input", "observation")
    names += [
        name for name, each in operations.items() if not (each.sources & unknown or each.reduces)
    ]
    fill = {name: np.nan if declarations.kinds[name] == "observation" else 1.0 for name in names}
    filled = problem.with_data(
        {
            name: np.full(problem.shape_on(declarations.axes_of(name)), value)
            for name, value in fill.items()
            if name not in problem.data
        }
    )
    return worked_out(filled)


def _names(declarations: Declarations, problem: Problem, given: Mapping[str, Any]) -> Block:
    def with_axes(name: str) -> str:
        axes = ", ".join(declarations.axes_of(name))
        return f"`{name}[{axes}]`" if axes else f"`{name}`"

    rows = []
    for name, field in problem.program.all_fields.items():
        real = "nonnegative" if field.nonnegative else "angle" if field.circular else "real"
        domain = f"{{{listing(field.symbols)}}}" if field.symbols else real
        rows.append((with_axes(name), f"field in {domain}" + ", given" * (name in given)))
    rows += [
        (with_axes(n), declarations.kinds[n]) for n in declarations.names("observation", "input")
    ]
    params = {name: problem.data[name] for name in declarations.names("param")}
    return table(("name", "meaning"), rows + param_rows(params, declarations.to_fit(given)))
