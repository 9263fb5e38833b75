"""Annealed importance sampling (Neal, 2001) between two values of β, with a check by its reverse.

Draws at the first β go in. Out come the log of the ratio of the two partition functions, its error,
and draws at the second β.

The mean log weight of chains that go forward lies below that log, and the same of chains that come
back lies above it (Grosse et al., 2015). Some come back from states that the forward chains may
never have found. So a phase that was missed opens a gap between the two, which becomes the error.
"""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.expectations import Expectations
from gramc.graph.problem import Fields
from gramc.mcmc.chains import joined
from gramc.solving import Options

TOLERANCE = 0.02  # in log Z: 2% of Z
# Nanoseconds of one core: a few seconds; or a few minutes, for a run that gives its `tolerance`.
DEFAULT_WORK, WORK_FOR_A_TOLERANCE = 2.5e9, 1.5e11
CHAINS, FEWEST_CHAINS, SITES_IN_ALL = 64, 16, 2**22
INTERVALS = 32  # of the schedule; within each, β moves evenly
GROWTH = 8  # each run is at most so much longer than the one that tuned its schedule
RETURNING = 8  # one chain comes back from each kind of state for so many that go forward
# Log weights that vary more than this leave under a third of the chains effective.
MOST_VARIANCE = 1.2
_RESAMPLING = 162  # the purpose of a random key


@dataclass(frozen=True)
class LogRatio:
    value: float
    error: float
    bracketed: bool  # whether the error is half the gap between bounds, and not a standard error
    ends: Fields  # equally weighted
    sweeps: int


def budget_for(sites: int, options: Options) -> tuple[int, float, float]:
    """The chains to run, the error to aim for, and the most work."""
    chains = min(max(SITES_IN_ALL // sites, FEWEST_CHAINS), CHAINS)
    most_work = DEFAULT_WORK if options.tolerance is None else WORK_FOR_A_TOLERANCE
    return chains, options.tolerance or TOLERANCE, most_work


def estimate_of(ratios: Sequence[LogRatio], tolerance: float) -> Expectations:
    """Of the product of some independent ratios."""
    error = math.hypot(*(each.error for each in ratios))
    found = Expectations("ais", float(sum(each.value for each in ratios)), error)
    found.diagnostics = {"sweeps": sum(each.sweeps for each in ratios)}
    if any(each.bracketed for each in ratios):
        found.notes.append(
            "Annealing forward and back did not meet, so log Z is the middle of the range between "
            "them, and `error` is half of that range. More `seconds` may narrow it."
        )
    elif error > 2 * tolerance:
        found.notes.append("A smaller error needs more `seconds`.")
    return found


class Annealer(ABC):
    """A path of distributions by β, with moves that keep each of them."""

    def __init__(self, options: Options, sweeps_a_step: int = 1) -> None:
        self.options, self._every, self._runs = options, sweeps_a_step, 0
        self.work = 0.0  # counted, in about nanoseconds

    @abstractmethod
    def log_weights(
        self, start: Fields, knots: Array, steps: int, burn_in: int
    ) -> tuple[Array, Fields]:
        """[interval, chain], with so many steps in each interval; and where the chains end."""

    def _resampled(self, fields: Fields, log_weights: Array) -> Fields:
        """Systematically, so that equal weights keep every chain; and in a random order."""
        random = np.random.default_rng(self.options.key(_RESAMPLING, self._runs))
        count, running = len(log_weights), np.exp(log_weights - log_weights.max()).cumsum()
        taken = np.searchsorted(running, (np.arange(count) + random.random()) / count * running[-1])
        taken = random.permutation(taken.clip(max=count - 1))
        return {name: each[taken] for name, each in fields.items()}

    def _run(
        self, start: Fields, others: Fields, knots: Array, steps: int
    ) -> tuple[LogRatio, Array]:
        """With the variance that each interval adds to the log weights."""
        self._runs += 1
        parts, ends = self.log_weights(start, knots, steps, burn_in=0)
        forward = parts.sum(axis=0)
        # The intervals' variances add up to no more than the whole, and their sum is less noisy.
        variances = parts.var(axis=1, ddof=1)
        count, lower, variance = (
            len(forward),
            forward.mean(),
            max(forward.var(ddof=1), variances.sum()),
        )
        ends, few = self._resampled(ends, forward), max(count // RETURNING, 2)
        own = {name: each[:few] for name, each in ends.items()}
        rivals = {name: each[np.arange(few) % len(each)] for name, each in others.items()}
        back = self.log_weights(joined([own, rivals]), knots[::-1], steps, burn_in=4 * steps)[0]
        gap = -back.sum(axis=0).reshape(2, few).mean(axis=1).min() - lower
        sweeps = steps * INTERVALS * self._every
        # Normal log weights have a gap equal to their variance. A nat more allows for phases that
        # both directions visit, but in other proportions.
        if variance > MOST_VARIANCE or gap > variance + 4 * math.sqrt(variance / few) + 1:
            half = max(gap, variance) / 2
            ratio = LogRatio(lower + half, half + math.sqrt(variance / few), True, ends, sweeps)
        else:
            weights = np.exp(forward - lower)
            # A sample's own spread misses the heavy tail that such weights have.
            relative = max(weights.var(ddof=1) / weights.mean() ** 2, math.expm1(variance))
            value = lower + math.log(weights.mean())
            ratio = LogRatio(value, math.sqrt(relative / count), False, ends, sweeps)
        return ratio, variances

    def log_ratio(
        self, start: Fields, others: Fields, knots: Array, tolerance: float, most_work: float
    ) -> LogRatio:
        """Runs longer and longer, until the error is within `tolerance` or the work is spent.

        `start` has exact draws at the first of `knots`, which are a first schedule. `others` are
        legal states that chains at the last might fail to find.
        """
        steps, options = 1, self.options
        asked = options.sweeps and -(-options.sweeps // (INTERVALS * self._every))
        while True:
            before, began = self.work, time.monotonic()
            ratio, variances = self._run(start, others, knots, steps)
            growth = GROWTH if ratio.bracketed else 1.3 * (ratio.error / tolerance) ** 2
            room = (most_work - self.work) / (self.work - before)
            if options.deadline is not None:
                room = (options.deadline - time.monotonic()) / (time.monotonic() - began)
                room = max(room, 3) if steps == 1 and room > 0 else room  # the first may compile
            if asked:
                growth = room = asked / steps
            elif ratio.error <= tolerance and steps >= GROWTH and not ratio.bracketed:
                return ratio
            if room <= 1 + (not asked):
                return ratio
            # A long last run needs no more tuning than one of an eighth of its length gives.
            growth = min(max(growth, 1 + (not asked)), room)
            growth = growth if growth <= 2 * GROWTH else min(GROWTH, growth / GROWTH)
            steps, knots = max(round(steps * growth), steps + 1), _retuned(knots, variances)


def _retuned(knots: Array, variances: Array) -> Array:
    """Intervals that add equal variance, which gives the least in all. A tenth of the steps stay
    where they were, in case the chains were quiet there by chance."""
    lengths = np.sqrt(variances)
    lengths += 0.1 * lengths.mean() or 1
    along = np.concatenate([[0], lengths.cumsum()])
    return np.asarray(np.interp(np.linspace(0, along[-1], len(knots)), along, knots))
