"""The driver of all Markov chains: chains and options in, a run of known length and R̂ out.

It owns the temperature schedule, burn-in, the progress bar, traces and the stopping rule. But for
`seconds` it reads no clock, so a run stops at the same sweep however fast the machine is.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.problem import Fields, Problem
from gramc.mcmc.chains import Chains, joined
from gramc.mcmc.diagnostics import AGREED, DRIFTING, Monitor
from gramc.mcmc.states import States
from gramc.mcmc.trace import Trace
from gramc.solving import Answer, Options, Progress
from gramc_compiler.errors import NotConverged

WORK_A_BATCH = 2e8  # a fifth of a second, so that the bar moves and Ctrl-C is heard
LONGEST_BATCH = 2**16  # sweeps
MISTUNED = 1.2  # R̂ of chains that are too far apart for their tuning to be trusted


def temperatures(options: Options, sweeps: Array) -> Array:
    """The temperature at some sweeps. A list is stretched over the run, in geometric steps."""
    schedule = options.temperature
    if len(schedule) in (1, options.sweeps):
        return np.take(schedule, sweeps, mode="clip")
    points = np.linspace(0, (options.sweeps or 1) - 1, len(schedule))
    return np.asarray(np.exp(np.interp(sweeps, points, np.log(schedule))))


@dataclass(frozen=True)
class StoppingRule:
    """How a run of no given length is watched, and the limits that doubling it may not pass."""

    most_sweeps: int
    burn_in: int = 48  # sweeps, and as many in the first window
    looks: int = 48  # the most in a window, unless that is extended
    most_work: float = 2**37  # about two minutes of one core
    fewest_sweeps: int = 1000  # that are made, whatever work they take

    def exhausted(self, sweeps: int, work: float, r_hat: float) -> bool:
        spent = 2 * work > self.most_work and sweeps > self.fewest_sweeps
        return spent or 2 * sweeps > self.most_sweeps


def until_agreed(r_hat: float) -> float:
    """The shortfall of a run that estimates nothing."""
    return 0.0 if r_hat < AGREED else math.inf


class Run:
    """Independent sets of chains, advanced in step. `record` needs their `problem`."""

    def __init__(
        self, sets: list[Chains], options: Options, bar: Progress, problem: Problem | None = None
    ) -> None:
        self.sets, self.options, self.bar = sets, options, bar
        self.sweeps, self._batch = 0, 1
        self._trace = Trace(problem, options) if problem and options.record else None

    @property
    def work(self) -> float:
        return sum(chains.work for chains in self.sets)

    @property
    def tunes(self) -> bool:
        return self.sets[0].tunes

    def fields(self) -> Fields:
        return joined([chains.fields() for chains in self.sets])

    def advance(self, sweeps: int, tally: bool = False, tune: bool = False) -> None:
        end = self.sweeps + sweeps
        while self.sweeps < end:
            batch, before = min(self._batch, end - self.sweeps), self.work
            heat = temperatures(self.options, np.arange(self.sweeps, self.sweeps + batch))
            betas, tuning = 1 / np.maximum(heat, 1e-300), (end - self.sweeps) * tune
            if self._trace and self._trace.takes_looks:
                self._trace.add_looks(
                    (chains.watched(betas, 1, tally, tuning), chains.count) for chains in self.sets
                )
            else:
                for chains in self.sets:
                    chains.advance(betas, tally, tuning)
            self.sweeps += batch
            self.bar.update(batch)
            if self.options.out_of_time():
                end = self.sweeps
            if self._trace and not self._trace.takes_looks:
                self._trace.add(self.fields)
            else:
                affordable = WORK_A_BATCH * batch / (self.work - before + 1)
                self._batch = max(1, min(int(affordable), LONGEST_BATCH))

    def looks(self, count: int, every: int, tally: bool) -> Iterator[States]:
        """Advances a run of one set at one temperature, with a look after `every` sweeps."""
        (chains,) = self.sets
        if self._trace or len(self.options.temperature) > 1 or every > self._batch:
            for _ in range(count):
                self.advance(every, tally)
                yield chains.states()
            return
        betas = np.full(count * every, 1 / self.options.temperature[0])
        for states in chains.watched(betas, every, tally):
            self.sweeps += states.looks * every
            self.bar.update(states.looks * every)
            yield states

    def burn_in(self, sweeps: int) -> None:
        """Sweeps in which moves may adapt."""
        self.advance(sweeps, tune=True)

    def watch(self, monitor: Monitor, sweeps: int, between: int, tally: bool = False) -> None:
        """Advances, with a look after every `between` sweeps."""
        for _ in range(sweeps // between):
            self.advance(between, tally)
            monitor.look()
        self.advance(sweeps % between, tally)

    def converge(
        self,
        monitor: Monitor,
        rule: StoppingRule,
        tally: bool = False,
        shortfall: Callable[[float], float] = until_agreed,
    ) -> float:
        """Burns in, and watches windows of sweeps until one will do. Returns its split R̂.

        From R̂, `shortfall` says how many times as long the window must be. Below 1 it will do. If
        infinite, it becomes burn-in for a new one that is twice as long. Else it is extended.
        """
        self.burn_in(rule.burn_in)
        window = rule.burn_in
        while True:
            between = self._new_window(monitor, window, rule.looks, tally)
            while True:
                r_hat, what = monitor.disagreement()
                if (factor := shortfall(r_hat)) < 1:
                    return r_hat
                if rule.exhausted(self.sweeps, self.work, r_hat):
                    raise self._failure(r_hat, what)
                if factor == math.inf:
                    break
                # A tenth to spare, since the error that it rests on is itself an estimate.
                more = math.ceil(window * min(2, 1.1 * factor - 1))
                self.bar.total, window = self.sweeps + more, window + more
                self.watch(monitor, more, between, tally)
            if r_hat > MISTUNED and self.tunes:
                self.burn_in(window // 2 + 2)
            monitor.forget()
            for chains in self.sets if tally else ():
                chains.clear_tallies()
            window *= 2

    def _new_window(self, monitor: Monitor, sweeps: int, looks: int, tally: bool) -> int:
        """Returns the sweeps between its looks."""
        self.bar.total, between = self.sweeps + sweeps, -(-sweeps // looks)
        self.watch(monitor, sweeps // 4, between, tally)
        # A look costs many sweeps, so a window that is plainly lost is not watched to its end.
        if monitor.disagreement()[0] > DRIFTING:
            self.advance(sweeps - sweeps // 4, tally)
        else:
            self.watch(monitor, sweeps - sweeps // 4, between, tally)
        return between

    def _failure(self, r_hat: float, what: str) -> NotConverged:
        what = what if r_hat >= AGREED else "the means of single sites"
        return NotConverged(
            f"after {self.sweeps:,} sweeps, dispersed chains still disagree on {what} "
            f"(R̂ = {r_hat:.2f}; below {AGREED} is agreement). The model may have modes that "
            "they cannot cross. Give `sweeps` to take what a run of that length finds."
        )

    def answer(self, method: str, fields: Fields, **diagnostics: Any) -> Answer:
        """With the trace, the moves' diagnostics, and a note for each reason for doubt."""
        moves = self.sets[0].moves
        notes = [sentence for move in moves for sentence in move.biases()]
        if (r_hat := diagnostics.get("r_hat", 1.0)) >= AGREED:
            notes.append(
                f"Split R̂ is still {r_hat:.2f} after {self.sweeps:,} sweeps (below {AGREED} is "
                "agreement), so some parts of the result depend on where the chains began."
            )
        return Answer(
            method,
            fields,
            approximate=bool(notes),
            trace=self._trace.series() if self._trace else {},
            diagnostics={**self.sets[0].diagnostics(), "sweeps": self.sweeps, **diagnostics},
            notes=notes + [sentence for move in moves for sentence in move.doubts()],
        )
