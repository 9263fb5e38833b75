"""Which method serves each task, and why."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gramc import compiled, lines
from gramc.markov import tasks as markov
from gramc.markov.drive import recorded
from gramc.problem import Fields, Problem, position_type
from gramc.sites.chains import SiteChains, why_not_sites
from gramc.sites.relax import relax
from gramc.solving import Answer, Chains, Options
from gramc.survey import Survey, survey
from gramc_compiler.errors import DataError, did_you_mean
from gramc_compiler.signature import Ending

SWEEPS_A_STEP = 40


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


def gibbs_sampler(problem: Problem) -> markov.Sampler:
    found = survey(problem)
    if not why_blocks(problem, found):
        return _by_sites(problem, found, "gibbs")
    from gramc.blocks import block_chains

    return markov.Sampler(
        "gibbs",
        _is_hard(problem, found),
        lambda options, start, _: block_chains(problem, options, start),
    )


def _site_survey(problem: Problem, method: str) -> Survey:
    if reason := why_not_sites(problem):
        raise DataError(f"method={method} does not apply: {reason}")
    return survey(problem)


def _labelled(problem: Problem, options: Options, answer: Answer, hard: bool) -> Answer:
    """Adds the legal fields with the most sites expected to be right."""
    if hard:
        from gramc.blocks import legal_starts

        wrong = {name: 1 - each for name, each in answer.probabilities.items()}
        found = legal_starts(problem, replace(options, start={}), 1, wrong)
        answer.fields = {name: field[0] for name, field in found.items()}
    else:
        answer.fields = {
            name: each.argmax(axis=-1).astype(position_type(each.shape[-1]))
            for name, each in answer.probabilities.items()
        }
    return answer


def _gibbs_sample(problem: Problem, options: Options) -> Answer:
    return markov.sample(problem, options, gibbs_sampler(problem))


def _langevin_sample(problem: Problem, options: Options) -> Answer:
    return markov.sample(
        problem, options, _by_sites(problem, _site_survey(problem, "langevin"), "langevin")
    )


def _gibbs_mean(problem: Problem, options: Options) -> Answer:
    sampler = gibbs_sampler(problem)
    return _labelled(problem, options, markov.mean(problem, options, sampler), sampler.hard)


def _mean_field(problem: Problem, options: Options) -> Answer:
    found = _site_survey(problem, "meanfield")
    return _labelled(problem, options, relax(problem, options, found, "meanfield"), found.hard)


def _descent(problem: Problem, options: Options) -> Answer:
    found = _site_survey(problem, "descent")
    return _labelled(problem, options, relax(problem, options, found, "descent"), found.hard)


# The first of each task serves lines, and the second grids.
METHODS: dict[str, dict[str, Callable[[Problem, Options], Answer]]] = {
    "sample": {
        "exact": _exact(lines.sample),
        "gibbs": _gibbs_sample,
        "langevin": _langevin_sample,
        "chain": _chain,
    },
    "mean": {"exact": _exact(lines.mean), "gibbs": _gibbs_mean, "meanfield": _mean_field},
    "map": {"exact": _exact(lines.lowest)},
}


def default_method(task: str, problem: Problem) -> tuple[str, str]:
    """The method, and the reason for it."""
    reason = lines.why_not_exact(problem)
    if reason is None:
        return "exact", "the model is independent lines"
    if len(METHODS[task]) < 2:
        raise DataError(f"`{task}` is not supported yet for this model: {reason}")
    return list(METHODS[task])[1], reason


def solve(task: str, problem: Problem, options: Options) -> Answer:
    method, known = options.method or default_method(task, problem)[0], METHODS[task]
    if not isinstance(method, str) or method not in known:
        hint = did_you_mean(str(method), known) or f"It has {', '.join(known)}."
        raise DataError(f"`{task}` has no method `{method}` for discrete fields. {hint}")
    return known[method](problem, options) if problem.free else Answer("exact", {})


def marginals(problem: Problem, options: Options) -> Answer:
    """Probabilities by the quickest sound method, for the steps of EM."""
    if lines.why_not_exact(problem) is None:
        return lines.mean(problem, options)
    return markov.mean(problem, replace(options, sweeps=SWEEPS_A_STEP), gibbs_sampler(problem))
