"""Which method serves each task, and why."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gramc import compiled, lines, messages
from gramc.blocks import block_chains
from gramc.labels import best_labels
from gramc.markov import tasks as markov
from gramc.markov.drive import recorded
from gramc.markov.starts import SMALL_GRID, has_data
from gramc.problem import Fields, Problem
from gramc.sites.chains import SiteChains, why_not_sites
from gramc.sites.relax import relax
from gramc.solving import Answer, Chains, Options
from gramc.survey import Survey, survey
from gramc_compiler.errors import DataError, NotConverged, did_you_mean
from gramc_compiler.signature import Ending

SWEEPS_A_STEP = 40  # of EM, where beliefs cannot be had
SWEEPS_BEFORE_BLOCKS = 4000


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


def _is_hard(problem: Problem, found: Survey) -> bool:
    return found.hard or any(
        rule.local is None and rule.penalty is None for rule in problem.program.rules
    )


def _by_sites(problem: Problem, found: Survey, method: str) -> markov.Sampler:
    def make(options: Options, start: Fields, tally: bool) -> Chains:
        ending: Ending = "langevin" if method == "langevin" else "tally" if tally else "draw"
        return SiteChains(problem, options, found, ending, len(start[problem.free[0]])).begin(start)

    return markov.Sampler(method, found.hard, make, approximate=not found.sites_connect)


def why_blocks(problem: Problem, found: Survey) -> str | None:
    if not found.sites_connect:
        return "no symbol is always safe to write, so single sites may not reach every legal state"
    return why_not_sites(problem)


def _by_blocks(problem: Problem, found: Survey) -> markov.Sampler:
    def make(options: Options, start: Fields, tally: bool) -> Chains:
        if options.device != "cpu":
            reason = why_blocks(problem, found)
            raise DataError(f"this model is CPU only: its Gibbs moves are blocks, since {reason}")
        return block_chains(problem, options, start)

    return markov.Sampler("gibbs", _is_hard(problem, found), make)


def gibbs_sampler(problem: Problem, found: Survey | None = None) -> markov.Sampler:
    found = found or survey(problem)
    return (
        _by_blocks(problem, found)
        if why_blocks(problem, found)
        else _by_sites(problem, found, "gibbs")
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
        return task(problem, options, replace(sampler, most_sweeps=SWEEPS_BEFORE_BLOCKS))
    except NotConverged:
        return task(problem, options, replace(_by_blocks(problem, found), beliefs=sampler.beliefs))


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
        problem, options, _by_sites(problem, _site_survey(problem, "langevin"), "langevin")
    )


def _gibbs_mean(problem: Problem, options: Options) -> Answer:
    found = survey(problem)
    return _labelled(
        problem, options, _gibbs(markov.mean, problem, options, found), _is_hard(problem, found)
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
    return _labelled(problem, options, answer, _is_hard(problem, survey(problem)))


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
    if not isinstance(method, str) or method not in known:
        hint = did_you_mean(str(method), known) or f"It has {', '.join(known)}."
        raise DataError(f"`{task}` has no method `{method}` for discrete fields. {hint}")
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
