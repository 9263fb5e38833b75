"""Solves for the multipliers of `expect`: Theorem 2 of the paper, by Newton's method.

The slope of a mean in a multiplier is minus a covariance. The means are the learner's exact
expectations on lines and narrow grids. Elsewhere they are measured on draws, and solved to within
their standard error.
"""

import math
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.evidence.gradient import mean_energy_gradient
from gramc.graph.evaluate import box_of, box_shape, constant, pieces, term_values, varies
from gramc.graph.factor_graph import factor_graph
from gramc.graph.operations import forgetting
from gramc.graph.problem import Problem
from gramc.graph.rewrite import with_sums_written_out
from gramc.graph.score import term_mean
from gramc.learn.expectations import summed
from gramc.plan import make_plan
from gramc.solvers import discrete
from gramc.solving import Options
from gramc_compiler.errors import DataError, Infeasible, NotConverged
from gramc_compiler.ir.program import Term

MOST_STEPS = 60
TOLERANCE = 1e-9  # of an exact mean, in spreads of its statistic
SITES_DRAWN, FEWEST_DRAWS, MOST_DRAWS = 2**22, 16, 2**17
ROUGH = 8  # times fewer draws, while the multipliers are still far off
CHOICES = 256  # of symbols, that are tried for the spread of a statistic
_SEED = 0  # the multipliers belong to the model, so no run's seed may change them


class Measured(NamedTuple):
    means: Array
    slopes: Array  # [mean, multiplier]
    errors: Array


def with_multipliers(problem: Problem, options: Options) -> tuple[Problem, dict[str, float]]:
    expectations = problem.program.expectations
    if not expectations:
        return problem, {}
    bare = replace(forgetting(problem.prior(), problem.known), known={}, pinned={})
    prior = with_sums_written_out(bare)
    statistics = _Statistics(prior, Options(_SEED, options.threads, progress=options.progress))
    found = np.zeros(len(expectations))
    if not statistics.exact and statistics.draws(ROUGH) < statistics.draws(1):
        with suppress(NotConverged):  # more draws may yet find the way
            found = _solve(statistics, found, ROUGH)
    found = _solve(statistics, found, 1)
    alpha = dict(zip((each.multiplier for each in expectations), found.tolist(), strict=True))
    return problem.with_data({name: np.array(value) for name, value in alpha.items()}), alpha


def _solve(statistics: "_Statistics", alpha: Array, fewer: int) -> Array:
    """Steps are in units of one over each statistic's spread, and stay within a trusted radius."""
    targets, spreads = statistics.targets, statistics.spreads
    now, radius = statistics.at(alpha, fewer), 1.0
    for _ in range(MOST_STEPS):
        miss = (targets - now.means) / spreads
        step = np.linalg.lstsq(now.slopes / np.outer(spreads, spreads), miss, rcond=1e-9)[0]
        length = np.abs(step).max()
        step *= min(1, radius / max(length, 1e-300)) / spreads
        if (np.abs(miss) <= 2 * now.errors / spreads + TOLERANCE).all():
            return np.asarray(alpha + step)
        tried = statistics.at(alpha + step, fewer)
        allowed = np.linalg.norm(miss) + np.linalg.norm(now.errors / spreads)
        if np.linalg.norm((targets - tried.means) / spreads) < allowed:
            alpha, now, radius = alpha + step, tried, min(2 * radius, 4)
        else:
            radius = min(radius, length) / 2
        if length == 0 or radius < 1e-12 or np.abs(alpha * spreads).max() > 50:
            break
    worst = int(np.argmax(np.abs(now.means - targets) / spreads))
    raise NotConverged(
        f"no multiplier gives {_named(statistics.terms[worst])} the mean {targets[worst]:g}; "
        f"the nearest found is {now.means[worst]:.4g}. The model's other rules may not allow it."
    )


def _named(statistic: Term) -> str:
    return f"`{statistic.name}` ({statistic.span})"


def _spread(problem: Problem, statistic: Term, target: float) -> float:
    """The scale of a statistic, from random symbols. Refuses a target that none could give."""
    box, sites = box_of(problem, statistic.extent), problem.unknowns(statistic)
    if box is None or not math.isfinite(target):
        raise DataError(f"{_named(statistic)} needs a finite target, and a site where it applies")
    counts = [problem.symbols(site.field) for site in sites]
    complete = math.prod(counts) <= CHOICES
    if complete:
        choices = np.indices(counts).reshape(len(counts), -1)
    else:
        choices = np.random.default_rng(_SEED).integers(counts, size=(CHOICES, len(counts))).T
    chosen = dict(zip(sites, choices.reshape(choices.shape + (1,) * len(box)), strict=True))
    least, most = math.inf, -math.inf
    for piece in pieces(box, CHOICES) if varies(problem, statistic.formula) else [box]:
        values = term_values(problem, statistic, piece, None, chosen)
        least, most = min(least, values.min()), max(most, values.max())
    if most == math.inf:
        raise DataError(f"{_named(statistic)} takes the mean of something infinite")
    if complete and not least <= target <= most:
        raise Infeasible(
            f"{_named(statistic)} asks for a mean of {target:g}, "
            f"of values from {least:g} to {most:g}"
        )
    return float(most - least) / 2 or 1.0


class _Statistics:
    def __init__(self, prior: Problem, options: Options) -> None:
        self.prior, self.options = prior, options
        self.terms = [each.statistic for each in prior.program.expectations]
        self.targets = np.array([constant(prior, e.target) for e in prior.program.expectations])
        self.spreads = np.array(list(map(partial(_spread, prior), self.terms, self.targets)))
        boxes = (box_of(prior, term.extent) or {} for term in self.terms)
        self._sites = np.array([math.prod(box_shape(box)) for box in boxes])
        self.exact = make_plan("mean", prior).method == "exact"

    def draws(self, fewer: int) -> int:
        full = min(SITES_DRAWN // self.prior.free_sites, MOST_DRAWS)
        return max(full // fewer, FEWEST_DRAWS * len(self.terms))

    def at(self, alpha: Array, fewer: int) -> Measured:
        if self.exact:
            now, steps = self._exactly(alpha), np.diag(1e-5 / self.spreads)
            slopes = [(self._exactly(alpha + step) - now) / step.sum() for step in steps]
            return Measured(now, np.transpose(slopes), np.zeros_like(now))
        problem, draws = self._with(alpha), self.draws(fewer)
        fields = discrete.solve("sample", problem, replace(self.options, draws=draws)).fields
        means = [np.broadcast_to(term_mean(problem, term, fields), draws) for term in self.terms]
        covariance = np.atleast_2d(np.cov(means))
        errors = np.sqrt(np.diag(covariance) / draws)
        return Measured(np.mean(means, axis=1), -covariance * self._sites, errors)

    def _with(self, alpha: Array) -> Problem:
        values = zip(self.terms, alpha, strict=True)
        return self.prior.with_data({term.name: np.array(value) for term, value in values})

    def _exactly(self, alpha: Array) -> Array:
        """Each statistic's total is the slope of the energy by its multiplier."""
        graph, names = factor_graph(self._with(alpha)), [term.name for term in self.terms]
        totals = mean_energy_gradient(graph, names, summed(graph, names, (), self.options)[0])
        return np.asarray([totals[name] for name in names] / self._sites)
