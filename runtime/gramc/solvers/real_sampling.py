"""`sample`, `simulate` and `mean` of real fields by HMC: a problem in, an answer out."""

import math
from functools import partial

from gramc.backend.arrays import Array
from gramc.graph.factor_graph import factor_graph
from gramc.graph.problem import Problem
from gramc.mcmc.chains import Chains
from gramc.mcmc.diagnostics import AGREED, Monitor, broad_levels, scattered_sites
from gramc.mcmc.driver import Run, StoppingRule, until_agreed
from gramc.mcmc.moments import Moments
from gramc.solvers.discrete_part import DiscretePart
from gramc.solvers.labels import best_labels
from gramc.solvers.real_chains import RealSampler
from gramc.solving import Answer, Options, progress

# Small models get more chains: up to 32 while those hold 2¹⁵ numbers, and more while they hold 2¹³.
FEWEST_CHAINS, MANY_CHAINS, MOST_CHAINS = 4, 32, {"sample": 64, "simulate": 64, "mean": 512}
NUMBERS_IN_MANY, NUMBERS_IN_MORE = 2**15, 2**13
# A path costs far more than a look, so there are fewer sweeps and more looks than for symbols.
RULE = StoppingRule(most_sweeps=2**15, looks=256, fewest_sweeps=512)
# The error of a mean, in standard deviations: the first, unless it takes more updates than this.
PRECISE, PRECISE_ENOUGH, UPDATES_FOR_PRECISION = 0.01, 0.1, 2**27
UPDATES_OF_A_GIBBS_MOVE = 2**16


def _watched(sampler: RealSampler, chains: Chains) -> dict[str, Array]:
    """The energy, and each field's level in broad regions and at some sites."""
    found = {"the energy": sampler.hmc.state.energy[: chains.count].copy()}
    for name, field in chains.fields().items():
        found[f"the broad layout of `{name}`"] = broad_levels(field)
        if name not in sampler.problem.free:
            found[f"single sites of `{name}`"] = scattered_sites(field)
    return found


def _chains_to_agree(task: str, problem: Problem, options: Options) -> int:
    if problem.free and not DiscretePart(problem, options).is_lines():
        return FEWEST_CHAINS  # their Gibbs moves are made one by one
    arrays = (problem.program.reals | problem.program.operations).values()
    numbers = sum(math.prod(problem.shape_on(each.axes)) for each in arrays)
    many = min(NUMBERS_IN_MANY // numbers, MANY_CHAINS)
    return max(FEWEST_CHAINS, many, min(NUMBERS_IN_MORE // numbers, MOST_CHAINS[task]))


def _shortfall(sampler: RealSampler, moments: Moments, r_hat: float) -> float:
    """How many times as long the window must be, for means that are precise enough."""
    if r_hat >= AGREED:
        return math.inf
    updates = sampler.hmc.leapfrog.leaps * sampler.objective.values.size
    updates += UPDATES_OF_A_GIBBS_MOVE * (sampler.labels.single_moves if sampler.labels else 0)
    return (moments.error() / (PRECISE_ENOUGH if updates > UPDATES_FOR_PRECISION else PRECISE)) ** 2


def sample(task: str, problem: Problem, options: Options) -> Answer:
    """`task` is "sample", "simulate" or "mean". Of a given length, the first half is burn-in."""
    count, tally, checks = options.draws, task == "mean", {}
    if tally or not options.sweeps:
        count = max(count, _chains_to_agree(task, problem, options))
    with progress(options, options.sweeps) as bar:
        what = "prior" if task == "simulate" else "distribution"
        sampler = RealSampler(problem, options, count, what)
        moments = Moments({name: problem.symbols(name) for name in problem.free})
        chains = Chains([*sampler.moves, moments] if tally else sampler.moves, count)
        run = Run([chains], options, bar, problem)
        if options.sweeps:
            run.burn_in(options.sweeps // 2)
            run.advance(options.sweeps - run.sweeps, tally)
        else:
            shortfall = partial(_shortfall, sampler, moments) if tally else until_agreed
            monitor = Monitor(partial(_watched, sampler, chains))
            checks["r_hat"] = run.converge(monitor, RULE, tally, shortfall)
    method = "langevin" if sampler.hmc.most_leaps == 1 else "hamiltonian"
    if not tally:
        draws = {name: field[: options.draws] for name, field in run.fields().items()}
        return run.answer(method, draws, chains=count, **checks)
    means = moments.tallies()
    reals = {name: means[name] for name in problem.free_reals}
    answer = run.answer(method, reals, chains=count, **checks, error=moments.error())
    answer.sd = moments.sd()
    if labels := sampler.labels:
        answer.probabilities = {name: means[name] for name in problem.free}
        given = factor_graph(labels.given(reals))
        answer.fields |= best_labels(given, labels.options, answer.probabilities)
    return answer
