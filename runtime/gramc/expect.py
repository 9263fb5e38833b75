"""Solves for the multipliers of `expect`: Theorem 2 of the paper, by Newton's method.

The slope of a mean in a multiplier is minus a covariance. On lines, the means of single sites are
exact. Anything else is measured on draws, and solved to within their standard error.
"""

import math
from dataclasses import replace

import numpy as np

from gramc import lines, methods
from gramc.costs import site_costs
from gramc.evaluate import box_of, box_shape, checked, constant, evaluate, pieces
from gramc.problem import Array, Problem
from gramc.score import term_mean
from gramc.solving import Options
from gramc_compiler.errors import DataError, Infeasible, NotConverged
from gramc_compiler.program import Term

MOST_STEPS = 60
TOLERANCE = 1e-9  # of an exact mean, in spreads of its statistic
SITES_DRAWN, FEWEST_DRAWS, MOST_DRAWS = 2**22, 16, 2**17
_SEED = 0  # the multipliers belong to the model, so no run's seed may change them


def with_multipliers(problem: Problem, options: Options) -> tuple[Problem, dict[str, float]]:
    expectations = problem.program.expectations
    if not expectations:
        return problem, {}
    means = _Means(
        replace(problem.prior(), known={}, pinned={}),
        Options(_SEED, options.threads, progress=options.progress),
    )
    targets = np.array([constant(problem, each.target) for each in expectations])
    spreads = np.array(
        [
            _spread(means.prior, each.statistic, goal)
            for each, goal in zip(expectations, targets, strict=True)
        ]
    )
    alpha, radius = np.zeros(len(targets)), 1.0
    now, slopes, errors = means.at(alpha, spreads)
    for _ in range(MOST_STEPS):
        step = np.linalg.lstsq(
            slopes * np.outer(1 / spreads, 1 / spreads), (targets - now) / spreads, rcond=1e-9
        )[0]
        length = np.abs(step).max()
        step *= min(1, radius / max(length, 1e-300)) / spreads
        if (np.abs(now - targets) <= 2 * errors + TOLERANCE * spreads).all():
            found = {
                each.multiplier: float(value)
                for each, value in zip(expectations, alpha + step, strict=True)
            }
            return problem.with_data(
                {name: np.array(value) for name, value in found.items()}
            ), found
        tried = means.at(alpha + step, spreads)
        misses = [np.linalg.norm((each - targets) / spreads) for each in (now, tried[0])]
        if misses[1] < misses[0] + np.linalg.norm(errors / spreads):
            alpha, (now, slopes, errors), radius = alpha + step, tried, min(2 * radius, 4)
        else:
            radius = min(radius, length) / 2
        if length == 0 or radius < 1e-12 or np.abs(alpha * spreads).max() > 50:
            break
    worst = int(np.argmax(np.abs(now - targets) / spreads))
    raise NotConverged(
        f"no multiplier gives {_named(expectations[worst].statistic)} the mean {targets[worst]:g}; "
        f"the nearest found is {now[worst]:.4g}. The model's other rules may not allow it."
    )


def _named(statistic: Term) -> str:
    return f"`{statistic.name}` ({statistic.span})"


def _spread(problem: Problem, statistic: Term, target: float) -> float:
    """The scale of a statistic, from random symbols. Refuses a target that none could give."""
    box, sites = box_of(problem, statistic.extent), problem.unknowns(statistic)
    if box is None or not math.isfinite(target):
        raise DataError(f"{_named(statistic)} needs a finite target, and a site where it applies")
    counts = [problem.symbols(site.field) for site in sites]
    complete = math.prod(counts) <= 256
    choices = (
        np.indices(counts).reshape(len(counts), -1)
        if complete
        else np.random.default_rng(_SEED).integers(counts, size=(256, len(counts))).T
    )
    chosen = {
        site: each.reshape(-1, *(1,) * len(box)) for site, each in zip(sites, choices, strict=True)
    }
    least, most = math.inf, -math.inf
    for piece in pieces(box, 256):
        values = checked(
            statistic, piece, evaluate(problem, statistic.formula, piece, None, chosen)
        )
        least, most = min(least, values.min()), max(most, values.max())
    if most == math.inf:
        raise DataError(f"{_named(statistic)} takes the mean of something infinite")
    if complete and not least <= target <= most:
        raise Infeasible(
            f"{_named(statistic)} asks for a mean of {target:g}, "
            f"of values from {least:g} to {most:g}"
        )
    return float(most - least) / 2 or 1.0


class _Means:
    def __init__(self, prior: Problem, options: Options) -> None:
        self.prior, self.options = prior, options
        self.statistics = [each.statistic for each in prior.program.expectations]
        self.sites = np.array(
            [math.prod(box_shape(box_of(prior, term.extent) or {})) for term in self.statistics]
        )
        single = all(len(prior.unknowns(term)) == 1 for term in self.statistics)
        self.exact = single and lines.why_not_exact(prior) is None

    def at(self, alpha: Array, spreads: Array) -> tuple[Array, Array, Array]:
        """The means, their slopes in the multipliers, and their standard errors."""
        if self.exact:
            now, steps = self._exactly(alpha), np.diag(1e-5 / spreads)
            slopes = np.array(
                [(self._exactly(alpha + step) - now) / step.sum() for step in steps]
            ).T
            return now, slopes, np.zeros_like(now)
        problem = self._with(alpha)
        draws = min(max(SITES_DRAWN // problem.free_sites, FEWEST_DRAWS * len(alpha)), MOST_DRAWS)
        fields = methods.solve("sample", problem, replace(self.options, draws=draws)).fields
        means = np.array(
            [np.broadcast_to(term_mean(problem, term, fields), draws) for term in self.statistics]
        )
        covariance = np.atleast_2d(np.cov(means))
        return means.mean(axis=1), -covariance * self.sites, np.sqrt(np.diag(covariance) / draws)

    def _with(self, alpha: Array) -> Problem:
        return self.prior.with_data(
            {term.name: np.array(value) for term, value in zip(self.statistics, alpha, strict=True)}
        )

    def _exactly(self, alpha: Array) -> Array:
        problem = self._with(alpha)
        probabilities, totals = lines.probabilities(problem, self.options), []
        for term in self.statistics:
            name = problem.unknowns(term)[0].field
            totals.append(
                (site_costs(problem, name, [term]) * np.moveaxis(probabilities[name], -1, 0)).sum()
            )
        return np.asarray(np.array(totals) / self.sites)
