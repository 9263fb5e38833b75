"""Which method serves each task, and why."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gramc import compiled, lines, messages
from gramc.energy.survey import Survey, survey
from gramc.labels import best_labels
from gramc.markov import tasks as markov
from gramc.markov.drive import recorded
from gramc.markov.starts import SMALL_GRID, has_data
from gramc.problem import Problem
from gramc.samplers import by_blocks, by_sites, gibbs_sampler, is_hard, why_blocks
from gramc.sites.chains import why_not_sites
from gramc.sites.relax import relax
from gramc.solving import Answer, Options, require_method
from gramc_compiler.errors import DataError, NotConverged

SWEEPS_A_STEP = 40  # of EM, where beliefs cannot be had


def _exact(solver: Callable[[Problem, Options], Answer]) -> Callable[[Problem, Options], Answer]:
    def solve(problem: Problem, options: Options) -> Answer:
        if reason := lines.why_not_exact(problem):
            raise DataError(f"method=exact does not apply: {reason}")
        # It makes no sweeps, so of a schedule only the end matters.
        answer = solver(problem, replace(options, temperature=options.temperature[-1:]))
        answer.trace = {
            name: np.array([recorded(problem, name, answer.fields)]) for name in options.record
        }
        return answer

    return solve


def _chain(problem: Problem, options: Options) -> Answer:
    grammars = compiled.grammars(problem.origin)
    return lines.chain(
        problem,
        options,
        {rule.name: grammars[rule.grammar].stationary_chain() for rule in problem.program.rules},
    )


def _gibbs(
    task: Callable[[Problem, Options, markov.Sampler], Answer],
    problem: Problem,
    options: Options,
    found: Survey,
) -> Answer:
    """Connected is not mixed. So chains start from beliefs about the data, and where single sites
    prove slow on a small grid or among hard rules, blocks take over."""
    sampler, informed = (
        gibbs_sampler(problem, found),
        any(has_data(problem, name) for name in problem.free),
    )
    if informed and (task is markov.mean or not options.sweeps):
        sampler.beliefs = messages.beliefs(problem, replace(options, sweeps=None, progress=False))
    blocks_may_help = problem.free_sites <= SMALL_GRID or (informed and found.hard)
    if (
        options.sweeps
        or options.device != "cpu"
        or why_blocks(problem, found)
        or not blocks_may_help
    ):
        return task(problem, options, sampler)
    try:
        return task(problem, options, replace(sampler, on_trial=True))
    except NotConverged:
        return task(problem, options, replace(by_blocks(problem, found), beliefs=sampler.beliefs))


def _site_survey(problem: Problem, method: str) -> Survey:
    if reason := why_not_sites(problem):
        raise DataError(f"method={method} does not apply: {reason}")
    return survey(problem)


def _labelled(problem: Problem, options: Options, answer: Answer, hard: bool) -> Answer:
    return replace(answer, fields=best_labels(problem, options, answer.probabilities, hard))


def _gibbs_sample(problem: Problem, options: Options) -> Answer:
    return _gibbs(markov.sample, problem, options, survey(problem))


def _langevin_sample(problem: Problem, options: Options) -> Answer:
    return markov.sample(
        problem, options, by_sites(problem, _site_survey(problem, "langevin"), "langevin")
    )


def _gibbs_mean(problem: Problem, options: Options) -> Answer:
    found = survey(problem)
    return _labelled(
        problem, options, _gibbs(markov.mean, problem, options, found), is_hard(problem, found)
    )


def _mean_field(problem: Problem, options: Options) -> Answer:
    found = _site_survey(problem, "meanfield")
    return _labelled(problem, options, relax(problem, options, found, "meanfield"), found.hard)


def _descent(problem: Problem, options: Options) -> Answer:
    found = _site_survey(problem, "descent")
    return _labelled(problem, options, relax(problem, options, found, "descent"), found.hard)


def _propagated(problem: Problem, options: Options) -> Answer:
    beliefs = messages.beliefs(problem, options)
    if beliefs is None:
        raise DataError("method=bp does not apply: a term or rule has too large a trellis")
    answer = Answer("bp", {}, beliefs, approximate=True)
    return _labelled(problem, options, answer, is_hard(problem, survey(problem)))


ON_ANY_DEVICE = ("gibbs", "langevin", "meanfield")
# The first of each task serves lines, and the second grids.
METHODS: dict[str, dict[str, Callable[[Problem, Options], Answer]]] = {
    "sample": {
        "exact": _exact(lines.sample),
        "gibbs": _gibbs_sample,
        "langevin": _langevin_sample,
        "chain": _chain,
    },
    "mean": {
        "exact": _exact(lines.mean),
        "gibbs": _gibbs_mean,
        "meanfield": _mean_field,
        "bp": _propagated,
    },
    "map": {
        "exact": _exact(lines.lowest),
        "trw": messages.lowest,
        "anneal": messages.annealed,
        "descent": _descent,
    },
}


def default_method(task: str, problem: Problem) -> tuple[str, str]:
    """The method, and the reason for it."""
    reason = lines.why_not_exact(problem)
    if reason is None:
        return "exact", "the model is independent lines"
    return list(METHODS[task])[1], reason


def solve(task: str, problem: Problem, options: Options) -> Answer:
    method, known = options.method or default_method(task, problem)[0], METHODS[task]
    require_method(method, task, known, "discrete fields")
    if options.device != "cpu" and method not in ON_ANY_DEVICE:
        others = " or ".join(name for name in known if name in ON_ANY_DEVICE)
        raise DataError(f"method={method} is CPU only. Leave out `device`, or use method={others}.")
    return known[method](problem, options) if problem.free else Answer("exact", {})


def marginals(problem: Problem, options: Options) -> Answer:
    """Probabilities by the quickest sound method, for the steps of EM."""
    if lines.why_not_exact(problem) is None:
        return Answer("exact", {}, lines.probabilities(problem, options))
    if (beliefs := messages.beliefs(problem, options)) is not None:
        return Answer("bp", {}, beliefs, approximate=True)
    return markov.mean(problem, replace(options, sweeps=SWEEPS_A_STEP), gibbs_sampler(problem))
