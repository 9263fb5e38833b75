"""The task `fit`: data sets go in, and a result with the params that they share comes out."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from gramc.backend.arrays import plain
from gramc.graph.bind import bind, bind_params
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.operations import forgetting
from gramc.graph.problem import Problem
from gramc.graph.rewrite import for_solvers, with_sums_written_out
from gramc.learn.annealed import annealed_likelihood
from gramc.learn.choose import Row, choose
from gramc.learn.expect import with_multipliers
from gramc.learn.fitting import FieldFit, estimate, held_out_likelihood
from gramc.learn.joined import joined_for_fit
from gramc.learn.labels import labels_of, unlabelled
from gramc.learn.outlined import with_outlines_as_labels
from gramc.learn.sites import fit_sites
from gramc.options import check_options
from gramc.plan import make_plan
from gramc.result import Result
from gramc.solving import Options
from gramc_compiler.check.declarations import Declarations
from gramc_compiler.errors import DataError

HELD_OUT = 4  # one data set in so many, while a param is chosen
BY_ERRORS = (
    "The params make `map` reproduce the labels, since that is the task. "
    'For probabilities, fit with `loss="likelihood"`.'
)

DataSets = Sequence[Mapping[str, Any]]
Made = TypeVar("Made")


@contextmanager
def _named(number: int, data_sets: DataSets) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise error.within(f"data set {number}") if len(data_sets) > 1 else error from None


def _each(make: Callable[[Mapping[str, Any]], Made], data_sets: DataSets) -> Iterator[Made]:
    for number, data in enumerate(data_sets):
        with _named(number, data_sets):
            yield make(data)


def _bound(declarations: Declarations, data_sets: DataSets, options: Options) -> dict[int, Problem]:
    """By the number of the first data set in each, since short lines are joined."""
    problems, joined = {}, joined_for_fit(declarations, data_sets)
    for number, data in enumerate(data_sets):
        with _named(number, data_sets):
            if problem := joined[number] if number in joined else bind(declarations, data):
                problems[number] = with_multipliers(problem, options)[0]
    if not any(each.has_evidence for each in problems.values()):
        raise DataError("there is nothing to fit to: give some of a field, or `observe` some data")
    return problems


def _chosen(
    declarations: Declarations, data_sets: DataSets, names: list[str], options: Options
) -> tuple[dict[str, Any], list[Row]]:
    """The params marked `choose`, by the likelihood of data sets that a fit has not seen."""
    first = declarations.to_choose(data_sets[0])[0]
    refusal = DataError(
        f"`fit` chooses `{first}` by the exact likelihood of held-out data sets, so it needs two "
        "or more, of lines or narrow grids. Give its value."
    )
    if len(data_sets) < 2:
        raise refusal

    def scored(choice: dict[str, Any]) -> Row:
        sets = [{**data, **choice} for data in data_sets]
        unseen = sets[1::HELD_OUT]
        del sets[1::HELD_OUT]
        seen, held = (list(_bound(declarations, each, options).values()) for each in (sets, unseen))
        params = estimate(declarations, seen, names, options, [""] * len(seen)).params
        if (found := held_out_likelihood(declarations, held, params, options)) is None:
            raise refusal
        return {**choice, "held out": found, "impossible data": 0}

    return choose(declarations, data_sets[0], [{}], scored)


def _is_wide_classifier(problem: Problem, names: list[str]) -> bool:
    """Whether it turns inputs into labels, on a grid that is too wide to sum. Where such a model is
    only roughly true, its likelihood is highest near a phase transition, and `map` is then flat."""
    program = problem.program
    if program.observations or program.reals or not labels_of(problem):
        return False
    bare = with_sums_written_out(forgetting(unlabelled(problem), names), names)
    graph = for_solvers(bare, names).as_a(FactorGraph)
    return any(each.varies for each in graph.factors) and make_plan("mean", graph).method != "exact"


def fit_in_run(
    task: str, declarations: Declarations, problem: Problem, names: list[str], options: Options
) -> FieldFit:
    """Given labels and no loss, it lowers the loss that `fit` would."""
    loss, notes = options.loss, []
    if not loss and labels_of(problem):
        loss = declarations.run_line()[1].get("loss")
        if not loss and task == "map" and _is_wide_classifier(problem, names):
            loss, notes = "errors", [BY_ERRORS]
    own = replace(options.within_share(1 / 2), tolerance=None, loss=loss)  # that is the task's
    fitted = estimate(declarations, [problem], names, own)
    fitted.notes += notes
    return fitted


def fit_all(
    declarations: Declarations, data_sets: DataSets, names: list[str], given: Mapping[str, Any]
) -> Result:
    given, diagnostics = dict(given), dict[str, Any]()
    titles = given.pop("titles", None) or [""] * len(data_sets)
    if isinstance(titles, str) or len(titles) != len(data_sets):
        raise DataError("`titles` is a list with a name for each data set")
    task, written = declarations.run_line()
    loss = given.pop("loss", None) or written.get("loss")
    options = check_options("fit", None, given | ({"loss": loss} if loss else {}))
    data_sets = list(_each(partial(with_outlines_as_labels, declarations), data_sets))
    if declarations.to_choose({name for data in data_sets for name in data}):
        best, diagnostics["choose"] = _chosen(declarations, data_sets, names, options)
        data_sets = [{**best, **data} for data in data_sets]
    if options.loss == "sites":  # which holds one data set at a time
        bound = _each(partial(bind, declarations), data_sets)
        fitted = fit_sites(declarations, bound, len(data_sets), names, options)
        found = {**bind_params(declarations, data_sets[0])[0].params, **fitted.params}
    else:
        problems = _bound(declarations, data_sets, options)
        titles = [titles[number] or f"data set {number}" for number in problems]
        if only_labels := not loss and task == "map" and _is_wide_classifier(problems[0], names):
            options = replace(options, loss="errors")
        fitted = estimate(declarations, list(problems.values()), names, options, titles)
        fitted.notes += [BY_ERRORS] * only_labels
        found = problems[0].data | fitted.params
    result = Result("fit", fitted.method, {}, {}, approximate=fitted.approximate, seed=options.seed)
    result.params = {name: plain(found[name]) for name in declarations.names("param")}
    result.log_likelihood, by_likelihood = (
        fitted.log_likelihood,
        options.loss in (None, "likelihood"),
    )
    if isinstance(fitted, FieldFit) and fitted.log_likelihood is None and by_likelihood:
        applied = list(map(fitted.applied, problems.values()))
        if annealed := annealed_likelihood(applied, options):
            result.log_likelihood, diagnostics["error_of_log_likelihood"] = annealed
    result.diagnostics = fitted.diagnostics | diagnostics
    return fitted.reported(result)
