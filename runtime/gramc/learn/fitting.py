"""One fit: bound data sets and the names of params go in, and a `Fit` comes out."""

import time
from dataclasses import dataclass, field, replace
from typing import Any

from gramc.evidence.dependence import Dependence
from gramc.graph.bind import nested
from gramc.graph.operations import forgetting, worked_out
from gramc.graph.problem import Problem
from gramc.graph.rewrite import with_sums_written_out
from gramc.graph.score import check_given
from gramc.learn.objective import Likelihood
from gramc.learn.roles import roles_of
from gramc.learn.space import Params, ParamSpace, checked_start
from gramc.learn.stochastic import StochasticFit
from gramc.learn.trials import Climber
from gramc.learn.uncertainty import standard_errors
from gramc.solving import Options, progress
from gramc_compiler.check.declarations import Declarations
from gramc_compiler.errors import DataError

REMEDY = "Give its value, or pick among some with `choose`."
_SEED = 0  # fitted params belong to the data, so no run's seed changes them


@dataclass
class Fit:
    params: Params
    method: str = "em"
    start: str = "file"
    steps: int = 0  # passes over the data
    settled: bool = True
    approximate: bool = False  # whether it rests on draws
    log_likelihood: float | None = None
    standard_errors: Params = field(default_factory=dict)
    seconds: float = 0.0
    notes: list[str] = field(default_factory=list)
    dependence: Dependence | None = None

    @property
    def diagnostics(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("start", "steps", "settled", "approximate")}

    def applied(self, problem: Problem) -> Problem:
        """The problem with these params."""
        problem = worked_out(forgetting(problem, self.params).with_data(self.params))
        if not (self.dependence and self.dependence.grammars.expressions):
            return problem
        structure = tuple(
            (name, nested(self.params[name]) if name in self.params else value)
            for name, value in problem.origin.structure
        )
        origin = replace(problem.origin, structure=structure)
        return replace(self.dependence.grammars.applied(problem), origin=origin)


def _prepared(problem: Problem, names: list[str]) -> Problem:
    """With the sums that read the params written out. Refuses what no gradient passes through."""
    if problem.free_reals:
        raise DataError(
            f"`{names[0]}` cannot be fitted while the real field `{problem.free_reals[0]}` "
            f"is unknown. {REMEDY}"
        )
    for operation in problem.program.operations_behind(problem.all_terms):
        for name in () if operation.reduces else sorted(operation.sources.intersection(names)):
            raise DataError(
                f"`{name}` cannot be fitted through `{operation.operator}` ({operation.span}). "
                + REMEDY
            )
    return with_sums_written_out(forgetting(problem, names), names)


def _space(declarations: Declarations, problem: Problem, names: list[str]) -> ParamSpace:
    roles = roles_of(declarations, problem, names)
    return ParamSpace(
        roles, {n: checked_start(n, role, problem.data[n]) for n, role in roles.items()}
    )


def _dependence(
    declarations: Declarations, problem: Problem, space: ParamSpace
) -> Dependence | None:
    if not (weights := [name for name, role in space.roles.items() if not role.step]):
        return None
    for each in problem.program.expectations:
        raise DataError(
            f"`{weights[0]}` cannot be fitted beside `expect` ({each.statistic.span}), whose "
            "multiplier would change with it. Write that mean as an `energy` with a fitted weight."
        )
    if reals := list(problem.program.reals):
        for term in problem.prior().program.terms:
            sources = {s for r in term.formula.reads for s in problem.program.sources_of(r.name)}
            if not sources.isdisjoint(reals):
                raise DataError(
                    f"`{weights[0]}` cannot be fitted, since the prior of the real field "
                    f"`{reals[0]}` would have to be normalised. {REMEDY}"
                )
    bare = replace(problem, program=replace(problem.program, operations={}))
    return Dependence(declarations, declarations.kinds, bare, weights)


def _by_likelihood(likelihood: Likelihood, options: Options) -> Fit:
    with progress(options, None, "step") as bar:
        trial = Climber(likelihood, bar).best()
        if not likelihood.exact:
            drawn = StochasticFit(likelihood, trial)
            drawn.run(bar)
            fit = Fit(drawn.params, "stochastic", settled=drawn.settled, approximate=True)
            fit.steps, fit.standard_errors = likelihood.evaluations, drawn.errors
        else:
            method = "em" if likelihood.normalised else "lbfgs"
            fit = Fit(trial.at.params, method, steps=likelihood.evaluations, settled=trial.settled)
            fit.standard_errors = standard_errors(likelihood, trial.at)
            fit.log_likelihood = likelihood.log_likelihood(fit.params)
    return replace(fit, start=trial.start)


def estimate(
    declarations: Declarations, problems: list[Problem], names: list[str], options: Options
) -> Fit:
    """The params of those names, shared by the problems."""
    began, given = time.perf_counter(), {name: problems[0].data[name] for name in names}
    problems = [_prepared(each, names) for each in problems]
    space = _space(declarations, problems[0], names)
    if not space.size:
        return Fit(given)
    dependence = _dependence(declarations, problems[0], space)
    for problem in problems:
        if problem.borders is None:
            check_given(problem.with_data(space.start).prior())
    own = Options(_SEED, options.threads, tolerance=options.tolerance, deadline=options.deadline)
    fit = _by_likelihood(Likelihood(problems, space, dependence, own), options)
    if not fit.settled:
        fit.notes.append(f"The fit had not settled after {fit.steps:,} steps.")
    seconds = time.perf_counter() - began
    return replace(fit, params=given | fit.params, dependence=dependence, seconds=seconds)
