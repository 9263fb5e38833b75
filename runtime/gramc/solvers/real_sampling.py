"""`sample`, `simulate` and `mean` of real fields by HMC: a problem in, an answer out.

Chains that still disagree after a trial are begun again under parallel tempering.
"""

import math
import time
from dataclasses import dataclass

from gramc.backend.arrays import Array
from gramc.graph.factor_graph import factor_graph
from gramc.graph.problem import Fields, Problem
from gramc.mcmc.diagnostics import AGREED
from gramc.mcmc.driver import Run, StoppingRule
from gramc.mcmc.moments import Moments
from gramc.mcmc.reals.monitor import RealMonitor
from gramc.mcmc.tempering import Tempering
from gramc.solvers.labels import best_labels
from gramc.solvers.real_chains import RealSampler, values_of
from gramc.solving import Answer, Options, Progress, progress
from gramc_compiler.errors import NotConverged
from gramc_compiler.ir.program import ENERGY

# Small models get more chains: up to 32 while those hold 2¹⁵ numbers, and more while they hold 2¹³.
FEWEST_CHAINS, MANY_CHAINS, MOST_CHAINS = 4, 32, {"sample": 64, "simulate": 64, "mean": 512}
NUMBERS_IN_MANY, NUMBERS_IN_MORE = 2**15, 2**13
CHAINS_A_LADDER = 4  # a ladder takes the place of so many chains
MOST_SWEEPS, BURN_IN, TEMPERED_BURN_IN = 2**15, 48, 128
# A trial has so many sweeps at least, and may need so many, which is about what tempering costs.
SHORTEST_TRIAL, LONGEST_TRIAL = 256, 2**13
MOST_TEMPERED = 2**12  # real sites; with more, even a long ladder hardly warms them
# The error of a mean, in standard deviations: the first, unless it takes more updates than this.
PRECISE, PRECISE_ENOUGH, UPDATES_FOR_PRECISION = 0.01, 0.1, 2**27
WORK_AN_UPDATE = 30.0  # nanoseconds of the other moves, which count as one update of HMC


@dataclass(frozen=True)
class RealRule(StoppingRule):
    """Gives up only on chains that disagree. Those that agree end when they are precise enough."""

    on_trial: bool = False
    deadline: float = math.inf

    def exhausted(self, sweeps: int, work: float, r_hat: float) -> bool:
        needed = sweeps * (r_hat**2 - 1) / (AGREED**2 - 1)  # at best, R̂² − 1 falls as 1/sweeps
        lost = self.on_trial and sweeps > SHORTEST_TRIAL and needed > LONGEST_TRIAL
        lost |= time.monotonic() >= self.deadline
        return r_hat >= AGREED and (lost or super().exhausted(sweeps, work, r_hat))


def _chains_to_agree(task: str, sampler: RealSampler) -> int:
    if sampler.labels and sampler.labels.chain_by_chain:
        return FEWEST_CHAINS
    numbers = values_of(sampler.problem)
    many = min(NUMBERS_IN_MANY // numbers, MANY_CHAINS)
    return max(FEWEST_CHAINS, many, min(NUMBERS_IN_MORE // numbers, MOST_CHAINS[task]))


def sample(task: str, problem: Problem, options: Options) -> Answer:
    """`task` is "sample", "simulate" or "mean"."""
    with progress(options, options.sweeps) as bar:
        what = "prior" if task == "simulate" else "distribution"
        paths = options.sweeps * options.draws if options.sweeps and task != "mean" else math.inf
        sampler = RealSampler(problem, options, what, paths)
        if options.method == "tempering":
            return RealRun(task, sampler, bar, tempered=True).answer()
        small = sampler.coordinates.size <= MOST_TEMPERED
        on_trial = options.method is None and not sampler.convex and small
        first = RealRun(task, sampler, bar, on_trial=on_trial)
        try:
            return first.answer()
        except NotConverged:
            if not on_trial or options.out_of_time():
                raise
        r_hat, what = first.monitor.disagreement()
        answer = RealRun(task, sampler, bar, tempered=True).answer()
    answer.notes.append(
        f"After {first.run.sweeps:,} sweeps, dispersed chains still disagreed on {what} "
        f"(R̂ = {r_hat:.2f}), so parallel tempering took over."
    )
    return answer


class RealRun:
    """One run of a sampler's chains. Of a given length, the first half is burn-in."""

    def __init__(
        self,
        task: str,
        sampler: RealSampler,
        bar: Progress,
        tempered: bool = False,
        on_trial: bool = False,
    ) -> None:
        problem, options = sampler.problem, sampler.options
        self.sampler, self.options, self.tally = sampler, options, task == "mean"
        count = options.draws
        if self.tally or not options.sweeps:
            wanted = _chains_to_agree(task, sampler) // (CHAINS_A_LADDER if tempered else 1)
            count = max(count, wanted, FEWEST_CHAINS)
        self.moments = Moments(problem, sampler.energies, options.threads)
        observers = [self.moments] * self.tally
        self.chains = (sampler.tempered if tempered else sampler.chains)(count, observers)
        self.run = Run([self.chains], options, bar, problem)
        self.monitor = RealMonitor(problem, self._state, every_site=not sampler.convex)
        burn_in = TEMPERED_BURN_IN if tempered else BURN_IN
        # A path costs far more than a look, so there are more looks than for symbols.
        self.rule = RealRule(
            MOST_SWEEPS,
            burn_in,
            looks=256,
            fewest_sweeps=512,
            on_trial=on_trial,
            deadline=options.deadline or math.inf,
        )
        self._began = time.monotonic()

    def _state(self) -> tuple[Array, Fields]:
        return self.sampler.energies_of(self.chains)[: self.chains.count], self.chains.fields()

    def _few_round_trips(self) -> bool:
        """Whether some ladder may not yet have brought down what its hottest rung found."""
        chains = self.chains
        return isinstance(chains, Tempering) and chains.round_trips < chains.count

    def _shortfall(self, r_hat: float) -> float:
        """How many times as long the window must be."""
        chains, hmc, tolerance = self.chains, self.sampler.hmc, self.options.tolerance
        if r_hat >= AGREED:
            return math.inf
        if self._few_round_trips() and not self.rule.exhausted(
            self.run.sweeps, chains.work, AGREED
        ):
            return 2.0
        if not self.tally:
            return 0.0
        errors = self.moments.estimates.relative_errors()
        if not tolerance:
            del errors[ENERGY]
            updates = hmc.leapfrog.leaps * hmc.objective.values.size
            updates += int((chains.work - hmc.work) / WORK_AN_UPDATE)
            long = updates > UPDATES_FOR_PRECISION or 2 * self.run.sweeps > MOST_SWEEPS
            tolerance = PRECISE_ENOUGH if long else PRECISE
        now = time.monotonic()
        affordable = self.run.sweeps * (self.rule.deadline - now) / (now - self._began + 1e-9)
        wanted = (max([self.moments.error(), *errors.values()]) / tolerance) ** 2
        return min(wanted, 0.9 * (1 + affordable / self.moments.looks))  # a tenth is added

    def answer(self) -> Answer:
        run, options, sampler, moments = self.run, self.options, self.sampler, self.moments
        tempered, checks = isinstance(self.chains, Tempering), {}
        if options.sweeps:
            run.burn_in(options.sweeps // 2)
            run.advance(options.sweeps - run.sweeps, self.tally)
        else:
            checks["r_hat"] = run.converge(self.monitor, self.rule, self.tally, self._shortfall)
        method = "tempering" if tempered else options.method or "hamiltonian"
        count, problem = self.chains.count, sampler.problem
        answer = run.answer(method, {}, chains=count, **checks)
        if self._few_round_trips():
            answer.notes.append(
                "Few states have travelled the whole ladder of temperatures, so a well that only "
                "the hottest chains reach may be missing."
            )
        if not self.tally:
            answer.fields = {name: field[: options.draws] for name, field in run.fields().items()}
            return answer
        means = moments.tallies()
        reals = {name: means[name] for name in problem.free_reals}
        answer.fields, answer.diagnostics["error"] = dict(reals), moments.error()
        answer.sd, answer.measures = moments.sd(), moments.estimates.measurements()
        if sampler.labels:
            answer.probabilities = {name: means[name] for name in problem.free}
            part = sampler.labels.part
            given = factor_graph(part.given(reals))
            answer.fields |= best_labels(given, part.options, answer.probabilities)
        return answer
