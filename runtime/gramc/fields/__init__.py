"""What a model of fields does for each call of the API. `gramc.links` does the same for dots."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from gramc.backend import compiled
from gramc.backend.arrays import plain
from gramc.graph.bind import bind, bind_params
from gramc.graph.dense_layers import with_networks_tabulated
from gramc.graph.operations import refuse_unsolvable
from gramc.graph.problem import Problem
from gramc.graph.rewrite import with_sums_written_out
from gramc.result import Result
from gramc.solving import Options
from gramc_compiler.check.declarations import Declarations
from gramc_compiler.errors import SourceError

if TYPE_CHECKING:
    from gramc.explain import Views
    from gramc.learn.fitting import FieldFit

# Most imports wait for their function, since a model that is only checked has no use for numba.


def check(declarations: Declarations) -> None:
    compiled.program(bind_params(declarations, {})[1])


def energy(declarations: Declarations) -> dict[str, Any]:
    origin = bind_params(declarations, {})[1]
    return dict(compiled.compute("explain.views:energy_terms", origin))


def explain(declarations: Declarations, data: Mapping[str, Any]) -> "Views":
    from gramc.fields.views import views

    return views(declarations, data)


def run(
    task: str, declarations: Declarations, data: Mapping[str, Any], given: dict[str, Any]
) -> Result:
    from gramc.fields.tasks import run_task
    from gramc.options import check_options

    if task == "capacity":
        from gramc.capacity import capacity

        return capacity(declarations, data, given)
    given, chosen = dict(given), {}
    by = given.pop("gradient", None) if task == "evidence" else None
    marked = declarations.to_choose(data) if task in ("map", "sample", "mean") else []
    if (wanted := given.pop("choose", None)) is not None or marked:
        from gramc.learn import held_out
        from gramc.learn.choose import candidates

        choices = [{}] if wanted is None else candidates(declarations, data, wanted)
        options = check_options(task, first := bind(declarations, {**data, **choices[0]}), given)
        given["seed"] = options.seed

        def prepare(choice: dict[str, Any]) -> Problem:
            bound = {**data, **choice}
            return _completed(task, declarations, bound, bind(declarations, bound), options)[0]

        best, chosen["choose"] = held_out.chosen(
            task, declarations, data, choices, first, prepare, options
        )
        problem = held_out.share_operators(first, bind(declarations, data := {**data, **best}))
        options = replace(check_options(task, problem, given), deadline=options.deadline)
    elif task in ("map", "sample", "mean") and not declarations.to_fit_in_run(data):
        problem = bind(declarations, data, rewrite=with_networks_tabulated)
        options = check_options(task, problem, given)
    else:
        problem = bind(declarations, data, needs_data=task != "simulate")
        options = check_options(task, problem, given)
    problem, found, fitted = _completed(task, declarations, data, problem, options)
    if task in ("evidence", "count"):
        from gramc.evidence.tasks import run_sum

        settled = {*data, *declarations.to_fit_in_run(data)}
        result = run_sum(task, declarations, settled, problem, () if by is None else by, options)
    else:
        result = run_task(task, problem, options, one_draw=given.get("draws") is None)
    if fitted:
        found["fit"] = fitted.diagnostics | {"log_likelihood": fitted.log_likelihood}
    return replace(
        fitted.reported(result) if fitted else result,
        params={name: plain(problem.data[name]) for name in declarations.names("param")},
        multipliers=found.get("multipliers", {}),
        diagnostics=result.diagnostics | chosen | found,
    )


def run_together(
    task: str,
    declarations: Declarations,
    data_sets: Sequence[Mapping[str, Any]],
    given: dict[str, Any],
) -> Iterator[dict[int, Result]]:
    """The numbered results of those data sets that can share one run."""
    from gramc.fields.joined import run_joined

    return run_joined(task, declarations, data_sets, given)


def _completed(
    task: str, declarations: Declarations, given: Container[str], problem: Problem, options: Options
) -> tuple[Problem, dict[str, Any], "FieldFit | None"]:
    """With its multipliers solved for and its params fitted; and how that went."""
    found: dict[str, Any] = {}
    if task == "count":  # no weight changes it
        return problem, found, None
    if problem.program.expectations:
        from gramc.learn.expect import with_multipliers

        if task == "map":
            hint = "Use `sample` or `mean`, or write a weight of your own in an `energy`."
            span = problem.program.expectations[0].statistic.span
            raise SourceError("`expect` binds no single draw, so `map` refuses it", span, hint)
        refuse_unsolvable(task, with_sums_written_out(replace(problem.prior(), known={})))
        problem, found["multipliers"] = with_multipliers(problem, options)
    names = declarations.to_fit_in_run(given)
    if task not in ("score", "simulate") and names and problem.has_evidence:
        from gramc.fields.fitting import fit_in_run

        fitted = fit_in_run(task, declarations, problem, names, options)
        return fitted.applied(problem), found, fitted
    return problem, found, None


def fit(
    declarations: Declarations,
    data_sets: Sequence[Mapping[str, Any]],
    names: list[str],
    given: dict[str, Any],
) -> Result:
    from gramc.fields.fitting import fit_all

    return fit_all(declarations, data_sets, names, given)
