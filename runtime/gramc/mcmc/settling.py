"""The stopping rule of discrete chains: a sampler and starts in, a window that can be trusted out.

A window in which chains disagree becomes burn-in for a longer one. One in which they agree is
extended until the errors are small enough. Work is counted, so one seed stops at one sweep.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.problem import Fields
from gramc.mcmc.diagnostics import DRIFTING
from gramc.mcmc.driver import Run
from gramc.mcmc.measuring import Measurer
from gramc.mcmc.samplers import Sampler
from gramc.mcmc.symmetry import Symmetry
from gramc.mcmc.tempering import Tempering
from gramc.mcmc.weeding import hopeless
from gramc.mcmc.window import Agreement, SweepWindow
from gramc.solving import Options, Progress
from gramc_compiler.errors import NotConverged

LOOKS = 48  # in a window, before it is extended; and the sweeps of the first window and of burn-in
TOLERANCE = 0.01  # unless one is given
# Nanoseconds that may go to that default: for probabilities alone, and for a file with measures.
WORK_FOR_PRECISION = {False: 2**28, True: 2**31}
MOST_WORK = 2**36  # about a minute of one core
MOST_SWEEPS = 2**21
ROUGHEST = 0.04  # the typical error of a probability, in any result
ROUND_TRIPS = 2  # a ladder, so that each cold state may have come from the hot end
# Nanoseconds: for a look from Python, and a site's share of totals and of counts.
WORK_A_LOOK, WORK_A_TOTAL, WORK_A_COUNT = 1e5, 0.3, 3.0


@dataclass(frozen=True)
class Patience:
    """When a sampler gives up. It gets `slow` times the work while nothing is plainly stuck."""

    work: float = MOST_WORK
    slow: float = 1.0
    patches: bool = False  # whether it may end with small patches on which chains differ
    sweeps: int = 700  # that are made, whatever work they take


class Settling:
    """A run of one sampler, from `start`. `task` is "sample" or "mean"."""

    def __init__(
        self,
        task: str,
        graph: FactorGraph,
        options: Options,
        sampler: Sampler,
        start: Fields,
        symmetry: Symmetry,
        bar: Progress,
    ) -> None:
        self.graph, self.options, self.sampler, self.symmetry = graph, options, sampler, symmetry
        self.tally = task == "mean"
        self.chains = sampler.make(options, start, self.tally)
        self.run = Run([self.chains], options, bar, graph)
        self.measurer = Measurer(graph, options, symmetry)
        if self.tally:
            self.measurer.try_symmetries(start)
        self._looking, self._every, self._opened = 0.0, 1, 0
        self.window = SweepWindow(graph, symmetry)
        self.verdict = Agreement(math.inf, "the energy", False, 0, 1, 1, 1)

    @property
    def work(self) -> float:
        return self.run.work + self._looking

    @property
    def length(self) -> int:
        """The sweeps of the window."""
        return self.run.sweeps - self._opened

    def watch(self, sweeps: int, looks: int = LOOKS) -> None:
        """Opens a window of about so many sweeps, with so many looks at the fields."""
        self.window, self._opened = SweepWindow(self.graph, self.symmetry), self.run.sweeps
        self.measurer.forget()
        measured = self.tally and self.measurer.named
        self._every = max(1, sweeps // (looks * (16 if measured else 1)))
        if self.tally:
            self.chains.clear_tallies()
            self.measurer.try_symmetries(self.chains.fields())
        self._stage(sweeps // 2, looks // 2)
        self._stage(sweeps - sweeps // 2, looks // 2)
        self.verdict = self.window.verdict()

    def _stage(self, sweeps: int, looks: int) -> None:
        """Totals are taken often, and fields, which cost more, only `looks` times."""
        count, totals = self.chains.count, sweeps // self._every
        between, seen = max(1, totals // max(looks, 1)), 0
        self.run.bar.total = self.run.sweeps + sweeps
        self.window.next_stage()
        for states in self.run.looks(totals, self._every, self.tally):
            energies = self.measurer.add(states, count)
            due = np.flatnonzero((seen + 1 + np.arange(states.looks)) % between == 0)
            if len(due):
                fields = {name: each[due, :count] for name, each in states.fields().items()}
                self.window.add(fields, energies[due])
            seen += states.looks
            sites = WORK_A_TOTAL * states.looks + WORK_A_COUNT * len(due)
            self._looking += WORK_A_LOOK + sites * count * self.graph.free_sites
            if self.options.out_of_time() and seen >= between:
                return
        self.run.advance(sweeps % self._every, self.tally)

    def settle(self, patience: Patience, suspects: Array, fresh: Callable[[], Fields]) -> bool:
        """Whether it found a window to trust. `suspects` began at extremes, and those of them
        that prove hopeless get `fresh` starts."""
        sweeps = LOOKS * (self.chains.period if isinstance(self.chains, Tempering) else 1)
        while True:
            self.watch(sweeps)
            beta = 1 / self.options.temperature[0]
            lost = suspects[:0] if self.verdict.mixed else hopeless(self.window, suspects, beta)
            while not len(lost) and self._trusted(patience):
                if not self._extended(patience):
                    return True
            near = self.verdict.r_hat < DRIFTING and not self.verdict.stuck
            most = patience.work * (patience.slow if near else 1)
            spent = 2 * self.work > most and self.run.sweeps > patience.sweeps
            if self.options.out_of_time() or spent or 2 * self.run.sweeps > MOST_SWEEPS:
                return False
            if len(lost):
                fields, anew = self.chains.fields(), fresh()
                fields = {name: each.copy() for name, each in fields.items()}
                for name, each in fields.items():
                    each[lost] = anew[name][np.arange(len(lost)) % len(anew[name])]
                self.chains.replace(fields)
                suspects = np.setdiff1d(suspects, lost)
            if len(lost) or (self.chains.tunes and not near):
                self.run.burn_in(sweeps)
            sweeps = 2 * max(sweeps, self.length)

    def _trusted(self, patience: Patience) -> bool:
        """A large image always has a few patches that no run turns over. Starts from every
        extreme bracket them, so there it is enough that they count in the error."""
        verdict, chains = self.verdict, self.chains
        if isinstance(chains, Tempering) and chains.round_trips < ROUND_TRIPS * chains.count:
            return False
        if sum(self.window.looks) < LOOKS:  # time ran out
            return False
        spent = self.work / WORK_FOR_PRECISION[False]  # and the next window would double it
        allowed = ROUGHEST if spent > 2 else TOLERANCE if spent > 0.5 else 0
        return verdict.mixed or (patience.patches and verdict.typical_error < allowed)

    def _extended(self, patience: Patience) -> bool:
        """Lengthens the window, if its errors call for that and can be afforded."""
        options, verdict = self.options, self.verdict
        if not self.tally or options.out_of_time():
            return False
        tolerance = options.tolerance or TOLERANCE
        for_sites = (verdict.error / tolerance) ** 2
        factor = max(
            for_sites, (max(self.measurer.estimates.relative_errors().values()) / tolerance) ** 2
        )
        a_window = self.work * self.length / self.run.sweeps
        if factor <= 1:
            return False
        if options.tolerance is None and verdict.typical_error < ROUGHEST:
            affordable = (WORK_FOR_PRECISION[self.measurer.named] - self.work) / a_window
            if affordable < 0.5:
                return False
            factor = min(factor, 1 + affordable)
        elif options.deadline is None and factor * a_window > 16 * MOST_WORK:
            raise NotConverged(
                f"a tolerance of {tolerance:g} would take about {factor * self.length:.1e} sweeps. "
                "Give a wider one, or give `seconds` for the best estimate in that time."
            )
        # A tenth to spare, since the error that it rests on is itself an estimate.
        share = min(max(1.1 * factor - 1, 0.5), 3)
        looks = share * sum(self.window.looks) if for_sites > 1 else LOOKS
        self._stage(math.ceil(share * self.length / self._every) * self._every, math.ceil(looks))
        self.verdict = self.window.verdict()
        return True

    def probabilities(self) -> dict[str, Array]:
        return {n: self.symmetry.average(n, each) for n, each in self.chains.tallies().items()}

    def diagnostics(self) -> dict[str, Any]:
        verdict, found = self.verdict, {"chains": self.chains.count}
        errors = {"error": verdict.error, "largest_error": verdict.largest_error}
        return found | (errors if self.tally else {})

    def with_seed(self, *purpose: int) -> Options:
        return replace(self.options, seed=int(self.options.key(*purpose)))
