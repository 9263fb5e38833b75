"""One fit: bound data sets and the names of params go in, and a `Fit` comes out."""

import time
from dataclasses import dataclass, replace
from functools import partial

from gramc.evidence.dependence import Dependence
from gramc.graph.bind import nested
from gramc.graph.operations import forgetting, worked_out
from gramc.graph.problem import Problem
from gramc.graph.rewrite import with_sums_written_out
from gramc.graph.score import check_given
from gramc.learn.cameras import with_cameras
from gramc.learn.labels import lawful
from gramc.learn.margins import fewest_errors
from gramc.learn.newton import finished
from gramc.learn.objective import Likelihood
from gramc.learn.report import Fit
from gramc.learn.roles import reads, roles_of
from gramc.learn.sites import fit_sites
from gramc.learn.space import Params, ParamSpace, checked_start
from gramc.learn.starts import off_the_edge
from gramc.learn.stochastic import REAL_SWEEPS, StochasticFit
from gramc.learn.tiles import few_of, sampled, sites_of
from gramc.learn.trials import Climber
from gramc.learn.uncertainty import errors_without_doubt
from gramc.solvers.tasks import solved
from gramc.solving import Options, Progress, progress
from gramc_compiler.check.declarations import Declarations
from gramc_compiler.errors import DataError

REMEDY = "Give its value, or pick among some with `choose`."
_SEED = 0  # fitted params belong to the data, so no run's seed changes them


@dataclass
class FieldFit(Fit):
    """A fit of a model of fields."""

    dependence: Dependence | None = None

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
    for operation in problem.program.operations_behind(problem.all_terms):
        for name in () if operation.reduces else sorted(operation.sources.intersection(names)):
            raise DataError(
                f"`{name}` cannot be fitted through `{operation.operator}` ({operation.span}). "
                + REMEDY
            )
    return with_sums_written_out(forgetting(problem, names), names)


def _space(
    declarations: Declarations, problem: Problem, names: list[str], loss: str | None
) -> ParamSpace:
    roles = roles_of(declarations, problem, names)
    start = {name: checked_start(name, role, problem.data[name]) for name, role in roles.items()}
    if not problem.free_reals:
        start = off_the_edge(problem, start, [name for name in roles if roles[name].step])
    if loss == "errors":  # which no M-step lowers
        roles = {name: replace(role, step=None) for name, role in roles.items()}
    return ParamSpace(roles, start)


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
    for name in (name for name in weights if space.roles[name].constraint != "positive"):
        for term in (each for each in problem.program.terms if reads(each.formula, name)):
            sources = {s for r in term.formula.reads for s in problem.program.sources_of(r.name)}
            for real in sorted(sources.intersection(problem.program.reals)):
                raise DataError(
                    f"`{name}` weighs the real field `{real}` ({term.span}), so it must be marked "
                    "`fit positive`"
                )
    bare = replace(problem, program=replace(problem.program, operations={}))
    return Dependence(declarations, declarations.kinds, bare, weights)


def _by_likelihood(likelihood: Likelihood, bar: Progress) -> FieldFit:
    for side in likelihood.moving_priors:
        if side.problem.free_reals:
            _refuse_improper(side.graph(likelihood.space.start), likelihood)
    if any(side.problem.free_reals for side in (*likelihood.posteriors, *likelihood.moving_priors)):
        from gramc.learn.laplace import LaplaceFit  # and scipy with it

        if found := LaplaceFit(likelihood).fit():
            return FieldFit(**vars(found))
    trial = (climber := Climber(likelihood, bar)).best()
    if likelihood.exact:
        steps, errors = likelihood.evaluations, finished(likelihood, trial)
        method = "em" if likelihood.normalised else "lbfgs"
        fit = FieldFit(trial.at.params, method, trial.start, steps, trial.settled)
        fit.standard_errors = errors
        fit.redundancy = likelihood.redundancy if likelihood.pieces.strength else None
        fit.log_likelihood = likelihood.log_likelihood(fit.params)
    elif climber.finished_on_beliefs(trial):
        fit = FieldFit(trial.at.params, "em", trial.start, likelihood.evaluations, approximate=True)
        fit.standard_errors = errors_without_doubt(likelihood, trial.at)
    else:
        (drawn := StochasticFit(likelihood, trial)).run(bar)
        fit = FieldFit(
            drawn.params, "stochastic", trial.start, likelihood.evaluations, drawn.settled
        )
        fit.approximate, fit.standard_errors = True, drawn.errors
        if drawn.undecided:
            fit.notes.append(
                "The data say so little of some params that no error could be measured."
            )
    return fit


def _refuse_improper(prior: Problem, likelihood: Likelihood) -> None:
    try:
        solved("sample", prior, replace(likelihood.options, sweeps=REAL_SWEEPS))
    except DataError as error:
        raise DataError(
            f"`{next(iter(likelihood.weights.roles))}` cannot be fitted, since the prior of "
            f"`{prior.free_reals[0]}` has no normalising constant: {error} {REMEDY}"
        ) from None


def _by_errors(likelihood: Likelihood, bar: Progress) -> FieldFit:
    for name in likelihood.posteriors[0].problem.program.reals:
        raise DataError(f'`loss="errors"` is for discrete fields, and `{name}` is real')
    found = fewest_errors(likelihood, bar)
    fit = FieldFit(found.params, "margins", steps=likelihood.evaluations, settled=found.settled)
    return replace(fit, approximate=True, errors=found.errors)


def estimate(
    declarations: Declarations,
    problems: list[Problem],
    names: list[str],
    options: Options,
    titles: list[str] | None = None,
) -> FieldFit:
    """The params of those names, shared by the problems. If those have `titles`, labels that break
    a rule are left out and noted under them. Otherwise they are refused."""
    if options.loss == "sites":
        return FieldFit(**vars(fit_sites(declarations, problems, len(problems), names, options)))
    fit = partial(_estimate, declarations, options=options, titles=titles)
    return with_cameras(fit, declarations, problems, names, Options(_SEED, options.threads))


def _estimate(
    declarations: Declarations,
    problems: list[Problem],
    names: list[str],
    options: Options,
    titles: list[str] | None = None,
) -> FieldFit:
    began, given = time.perf_counter(), {name: problems[0].data[name] for name in names}
    problems = [_prepared(each, names) for each in problems]
    space = _space(declarations, problems[0], names, options.loss)
    if not space.size:
        return FieldFit(given)
    dependence = _dependence(declarations, problems[0], space)
    own = Options(_SEED, options.threads, tolerance=options.tolerance, deadline=options.deadline)
    problems, notes = [each.with_data(space.start) for each in problems], []
    for number, problem in enumerate(problems):
        if titles:
            problems[number], left_out = lawful(problem, Options(_SEED, options.threads))
            notes += [f"In {titles[number]}, {left_out}"] * bool(left_out)
        elif not problem.free_reals:
            check_given(problem.prior())
    one_pass = not dependence and not any(each.free for each in problems)
    sample = problems if one_pass else sampled(declarations, problems)
    glance = slice(None) if sample is problems else few_of(sample)
    likelihood = Likelihood(sample, space, dependence, own, glance)
    with progress(options, None, "step") as bar:
        fit = (_by_errors if options.loss == "errors" else _by_likelihood)(likelihood, bar)
    if sample is not problems:
        used, total = (sum(map(sites_of, each)) for each in (sample, problems))
        notes.append(f"The params were fitted to {len(sample)} tiles: {used:,} of {total:,} sites.")
        fit.log_likelihood = None
    fit.params, fit.notes = given | fit.params, notes + fit.notes
    return replace(fit, dependence=dependence, seconds=time.perf_counter() - began)


def held_out_likelihood(
    declarations: Declarations, problems: list[Problem], params: Params, options: Options
) -> float | None:
    """Of other data sets, under fitted params. None unless it is exact."""
    own = Options(_SEED, options.threads)
    problems = [lawful(_prepared(each, list(params)), own)[0] for each in problems]
    space = _space(declarations, problems[0], list(params), "likelihood")
    dependence = _dependence(declarations, problems[0], space)
    return Likelihood(problems, space, dependence, own).log_likelihood(params)
