"""The tasks `evidence` and `count`.

A bound problem goes in. Out come log Z, the log likelihood and their gradients; or a count.
"""

import math
import time
from collections.abc import Collection, Container, Iterator
from dataclasses import replace

import numpy as np

from gramc.backend.arrays import plain
from gramc.evidence.counting import count
from gramc.evidence.dependence import Dependence, checked_names
from gramc.evidence.frequencies import add_frequencies, estimated_from
from gramc.evidence.gradient import Gradient, mean_energy_gradient, needed_for
from gramc.evidence.masks import with_masks_as_fields
from gramc.evidence.partition import expectations
from gramc.graph.expectations import Expectations, Needed
from gramc.graph.factor_graph import FactorGraph, factor_graph
from gramc.graph.operations import forgetting, refuse_unsolvable, worked_out
from gramc.graph.problem import Fields, Problem
from gramc.graph.rewrite import for_solvers
from gramc.graph.score import check_given
from gramc.plan import make_plan
from gramc.result import Result
from gramc.solvers import discrete
from gramc.solving import Options, require_method
from gramc_compiler.check.declarations import Declarations
from gramc_compiler.errors import DataError, NotConverged, SourceError
from gramc_compiler.ir.formula import COMPARISONS

SITES_AT_ONCE, BATCHES, MOST_DRAWS = 2**22, 16, 4096  # of exact draws: about a second's worth


def log_z_with_gradient(
    problem: Problem, varied: Collection[str], options: Options
) -> tuple[Expectations, Gradient]:
    """The gradient is by each of `varied`, which is closed under operators as in `Dependence`."""
    if problem.free_reals:
        return _of_real_fields(problem, varied, options)
    graph = for_solvers(problem, varied).as_a(FactorGraph)
    refuse_unsolvable("evidence", graph)
    if graph.free:
        check_given(graph)
    graph = with_masks_as_fields(graph, varied)
    needed = needed_for(graph, varied)
    # A term of weight 0 is kept for its gradient, but must not cost log Z its exactness.
    if (
        needed
        and not _is_exact(graph, options)
        and _is_exact(lean := factor_graph(problem), options)
    ):
        found = expectations(lean, Needed(), options)
        add_frequencies(found, graph, needed, _draws(lean, options))
    else:
        found = expectations(graph, needed, options)
    if found.log_z == -math.inf:
        check_given(graph)
    gradient = mean_energy_gradient(graph, varied, found)
    for each in gradient.values():
        each *= -1 / options.temperature[-1]
    return found, gradient


def _of_real_fields(
    problem: Problem, varied: Collection[str], options: Options
) -> tuple[Expectations, Gradient]:
    from gramc.evidence.real_fields import real_expectations  # which a discrete model need not load

    require_method(options.method or "ais", "evidence", ["ais"], "real fields")
    for name in problem.free:
        raise DataError(
            f"`evidence` takes discrete or real unknowns, but not both: give `{name}` or "
            f"`{problem.free_reals[0]}`"
        )
    moving = problem.program.variables(problem.free_reals)
    for term in problem.program.terms:
        for node in (each for each in term.formula.nodes() if each.op in COMPARISONS):
            names = {read.name for read in node.reads}
            for name in sorted(names.intersection(varied) - moving) if names & moving else ():
                raise DataError(
                    f"there is no gradient by `{name}`, since it moves a jump of `{term.name}` "
                    f"({term.span}) in a real field"
                )
    refuse_unsolvable("evidence", graph := factor_graph(problem))
    found, draws = real_expectations(graph, options)
    count, gradient = len(draws[problem.free_reals[0]]), Gradient()
    for number in range(count if varied else 0):
        given = worked_out(problem, {name: each[number] for name, each in draws.items()})
        for name, each in log_z_with_gradient(given, varied, options)[1].items():
            gradient[name] = np.asarray(gradient.get(name, 0) + each / count)
    found.notes += [estimated_from(count)] * bool(varied)
    return found, gradient


def _is_exact(graph: FactorGraph, options: Options) -> bool:
    return (
        make_plan("evidence", graph, options.method, iterative=options.iterative).method == "exact"
    )


def _draws(graph: FactorGraph, options: Options) -> Iterator[Fields]:
    draws = min(max(SITES_AT_ONCE // graph.free_sites, 1), MOST_DRAWS)
    for batch in range(BATCHES):
        own = replace(options, seed=options.seed + batch, draws=draws, method="exact")
        yield discrete.solve("sample", graph, own).fields


def prior_of(problem: Problem) -> Problem | None:
    """The model with no observations and no given fields, unless that is the model itself."""
    reals = [name for name in problem.program.reals if name in problem.data]
    prior, given = problem.prior(), [*problem.known, *problem.pinned, *problem.pinned_reals, *reals]
    if not given and len(prior.program.terms) == len(problem.program.terms):
        return None
    data = {name: each for name, each in forgetting(prior, given).data.items() if name not in reals}
    return replace(prior, data=data, known={}, pinned={}, pinned_reals={})


def _evidence(
    declarations: Declarations,
    given: Container[str],
    problem: Problem,
    asked: object,
    options: Options,
) -> Result:
    names = checked_names(declarations, asked)
    dependence = Dependence(declarations, given, problem, names)
    problem = dependence.grammars.applied(problem)

    def summed(over: Problem, options: Options) -> tuple[Expectations, Gradient]:
        found, gradient = log_z_with_gradient(over, dependence.varied, options)
        dependence.through_defaults(gradient)
        return found, {name: gradient[name] for name in names}

    prior = prior_of(problem)
    found, gradient = summed(problem, options.within_share(1 / 2 if prior else 1))
    result = Result("evidence", found.method, {}, {}, notes=found.notes)
    result.value, result.error, result.diagnostics = found.log_z, found.error, found.diagnostics
    result.gradient = plain_gradient(gradient)
    try:
        own = replace(options, seed=options.seed + BATCHES)
        of_prior, prior_gradient = summed(prior, own) if prior else (found, gradient)
    except (DataError, NotConverged, SourceError) as error:
        result.notes.append(f"There is no log likelihood, since the prior has no Z here: {error}")
        return result
    result.log_likelihood = found.log_z - of_prior.log_z
    result.likelihood_gradient = plain_gradient({n: gradient[n] - prior_gradient[n] for n in names})
    if prior and of_prior.method != "exact":
        result.method, result.error = of_prior.method, math.hypot(found.error, of_prior.error)
        result.diagnostics |= {"error_of_log_z": found.error, "error_of_prior": of_prior.error}
    result.notes += [note for note in of_prior.notes if note not in result.notes]
    return result


def plain_gradient(gradient: Gradient) -> dict[str, object]:
    return {name: plain(each) for name, each in gradient.items()}


def run_sum(
    task: str,
    declarations: Declarations,
    given: Container[str],
    problem: Problem,
    asked: object,
    options: Options,
) -> Result:
    """`asked` names what any gradients are by, and `given` what takes no default."""
    began = time.perf_counter()
    if task == "count":
        result = Result(task, "exact", {}, {}, value=count(problem, options))
    else:
        result = _evidence(declarations, given, problem, asked, options)
    seed = options.seed if result.method != "exact" or result.notes else None
    return replace(result, seed=seed, timings={"solve": time.perf_counter() - began})
