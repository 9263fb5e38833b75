"""Which Markov chains suit a model: those that move single sites, or those that move blocks."""

from gramc.blocks import block_chains
from gramc.energy.survey import Survey, survey
from gramc.markov.tasks import Sampler
from gramc.problem import Fields, Problem
from gramc.sites.chains import SiteChains, why_not_sites
from gramc.solving import Chains, Options
from gramc_compiler.errors import DataError
from gramc_compiler.signature import Ending


def is_hard(problem: Problem, found: Survey) -> bool:
    return found.hard or any(
        rule.local is None and rule.penalty is None for rule in problem.program.rules
    )


def by_sites(problem: Problem, found: Survey, method: str) -> Sampler:
    def make(options: Options, start: Fields, tally: bool) -> Chains:
        ending: Ending = "langevin" if method == "langevin" else "tally" if tally else "draw"
        return SiteChains(problem, options, found, ending, len(start[problem.free[0]])).begin(start)

    return Sampler(method, found.hard, make, approximate=not found.sites_connect)


def why_blocks(problem: Problem, found: Survey) -> str | None:
    if not found.sites_connect:
        return "no symbol is always safe to write, so single sites may not reach every legal state"
    return why_not_sites(problem)


def by_blocks(problem: Problem, found: Survey) -> Sampler:
    def make(options: Options, start: Fields, tally: bool) -> Chains:
        if options.device != "cpu":
            reason = why_blocks(problem, found)
            raise DataError(f"this model is CPU only: its Gibbs moves are blocks, since {reason}")
        return block_chains(problem, options, start)

    return Sampler("gibbs", is_hard(problem, found), make)


def gibbs_sampler(problem: Problem, found: Survey | None = None) -> Sampler:
    found = found or survey(problem)
    return (
        by_blocks(problem, found)
        if why_blocks(problem, found)
        else by_sites(problem, found, "gibbs")
    )
