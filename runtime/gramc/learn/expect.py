"""The multipliers of `expect` (Theorem 2 of the paper): a problem goes in, and comes out with them.

They maximise the likelihood of data that have the stated means. Its gradient is the miss of those
means, and its curvature is their covariance. Both are exact on lines and narrow grids. Elsewhere
they are measured on draws, and the means are met to within their standard error.
"""

import math
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from gramc.backend.arrays import Array
from gramc.evidence.gradient import mean_energy_gradient
from gramc.graph.evaluate import box_of, box_shape, constant, pieces, term_values, varies
from gramc.graph.factor_graph import factor_graph
from gramc.graph.operations import forgetting
from gramc.graph.problem import Problem
from gramc.graph.rewrite import with_sums_written_out
from gramc.graph.score import term_mean
from gramc.learn.ascent import Curvature, newton_ascent
from gramc.learn.expectations import summed
from gramc.plan import make_plan
from gramc.solvers import discrete
from gramc.solving import Options
from gramc_compiler.errors import DataError, Infeasible, NotConverged
from gramc_compiler.ir.program import Term

MOST_STEPS = 60
TOLERANCE = 1e-6  # of an exact mean before the last step, in spreads of its statistic
NOISE = (
    2.0  # nats a multiplier, over the draws: the gain that two standard errors of a mean promise
)
REACH, LARGEST = 2.0, 50.0  # nats at a site: of a step, and of a multiplier
SITES_DRAWN, FEWEST_DRAWS, MOST_DRAWS = 2**22, 16, 2**17
ROUGH = 8  # times fewer draws, while the multipliers are still far off
CHOICES = 256  # of symbols, that are tried for the spread of a statistic
_SEED = 0  # the multipliers belong to the model, so no run's seed may change them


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
    spreads, draws = statistics.spreads, math.inf if statistics.exact else statistics.draws(fewer)
    tolerance = NOISE * len(alpha) / draws + TOLERANCE**2 * statistics.sites.min()
    curvature = partial(statistics.curvature, fewer=fewer)
    bounds = -LARGEST / spreads, LARGEST / spreads
    top = newton_ascent(None, curvature, alpha, tolerance, MOST_STEPS, REACH / spreads, bounds)
    local = top.curvature or curvature(top.vector)
    miss = local.gradient / statistics.sites
    errors = np.sqrt(np.abs(np.diag(local.information)) / statistics.sites * len(alpha) / draws)
    if (excess := np.abs(miss) / spreads - 2 * NOISE * (errors + TOLERANCE)).max() > 0:
        target = statistics.targets[worst := int(np.argmax(excess))]
        raise NotConverged(
            f"no multiplier gives {_named(statistics.terms[worst])} the mean {target:g}; the "
            f"nearest found is {target + miss[worst]:.4g}. "
            "The model's other rules may not allow it."
        )
    return np.asarray(top.vector + top.rest)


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
        self.sites = np.array([math.prod(box_shape(box)) for box in boxes])
        self.exact = make_plan("mean", prior).method == "exact"

    def draws(self, fewer: int) -> int:
        full = min(SITES_DRAWN // self.prior.free_sites, MOST_DRAWS)
        return max(full // fewer, FEWEST_DRAWS * len(self.terms))

    def curvature(self, alpha: Array, fewer: int) -> Curvature:
        if self.exact:
            means, steps = self._exactly(alpha), np.diag(1e-5 / self.spreads)
            falls = [(means - self._exactly(alpha + step)) / step.sum() for step in steps]
            covariance = np.array(falls) * self.sites
        else:
            problem, draws = self._with(alpha), self.draws(fewer)
            fields = discrete.solve("sample", problem, replace(self.options, draws=draws)).fields
            each = [np.broadcast_to(term_mean(problem, term, fields), draws) for term in self.terms]
            means, covariance = np.mean(each, axis=1), np.cov(each * self.sites[:, None])
        along = np.diag(1 / (self.spreads * np.sqrt(self.sites)))
        information = along @ np.atleast_2d(covariance) @ along
        return Curvature(along, (means - self.targets) * self.sites, information)

    def _with(self, alpha: Array) -> Problem:
        values = zip(self.terms, alpha, strict=True)
        return self.prior.with_data({term.name: np.array(value) for term, value in values})

    def _exactly(self, alpha: Array) -> Array:
        """Each statistic's total is the slope of the energy by its multiplier."""
        graph, names = factor_graph(self._with(alpha)), [term.name for term in self.terms]
        totals = mean_energy_gradient(graph, names, summed(graph, names, (), self.options)[0])
        return np.asarray([totals[name] for name in names] / self.sites)
