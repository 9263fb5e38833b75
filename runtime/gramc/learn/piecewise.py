"""The default prior of many weights: what each piece of the model makes of the labels by itself.

Labelled problems and params go in. Out come a log density, its gradient, and its curvature.

The likelihood of whole lines learns only from the borders where a rival comes close, so it says
nothing of the labellings that go far wrong on a new image. The pieces do: each site's own terms,
as a classifier of single sites; and each run's weights, as a smoothed histogram of its lengths.
As in a catalytic prior, a piece is worth as many independent data as it has weights, so it fades
as the data grow. Where neighbouring lines repeat each other, it takes more to make one such datum.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gramc.backend.arrays import Array
from gramc.evidence.dependence import Dependence
from gramc.evidence.gradient import Gradient
from gramc.exact.lines.groups import lines_of, why_not_exact
from gramc.graph.problem import Problem
from gramc.learn.expectations import ModelSide
from gramc.learn.labels import labels_of, unlabelled
from gramc.learn.metric import MOST_DENSE
from gramc.learn.roles import reads
from gramc.learn.space import Params, ParamSpace, normalised
from gramc.solvers import discrete
from gramc.solving import Options

FEW_WEIGHTS = 64  # which the labels are left to decide alone, if the lines are independent
SILVERMAN = 1.06  # his bandwidth, in spreads of a sample over the fifth root of its size


def _correlation_length(series: Sequence[Array]) -> float:
    """Of residuals [step, ...] about 0, by Geyer's initial positive sequence."""

    def covariance(lag: int) -> float:
        return sum(float(np.vdot(a[lag:], a[: max(len(a) - lag, 0)])) for a in series)

    total, lag = -(variance := covariance(0)), 0
    while (pair := covariance(lag) + covariance(lag + 1)) > 0:
        total, lag = total + 2 * pair, lag + 2
    return max(total / variance, 1) if variance else 1


def redundancy(
    posteriors: Sequence[ModelSide], priors: Sequence[ModelSide], params: Params, options: Options
) -> float:
    """How many neighbouring lines are worth one that is independent, as the model takes all to be.
    It is told by how much more of each symbol a line's labels have than the model expects."""
    residuals: dict[tuple[str, str], list[Array]] = {}
    for posterior, prior in zip(posteriors, priors, strict=True):
        graph, problem = prior.graph(params), posterior.problem
        lines = [] if why_not_exact(graph) else [li for li in lines_of(graph) if len(li.axes) > 1]
        if not lines:
            continue
        expected = discrete.marginals(graph, options).probabilities
        found = {n: np.eye(problem.symbols(n), dtype=bool)[a] for n, a in problem.known.items()}
        if problem.free:
            found |= discrete.marginals(posterior.graph(params), options).probabilities
        for line, name in ((each, name) for each in lines for name in each.shown[:1]):
            others = [axis for axis in line.axes if axis != line.axis]
            own = (found[name] - expected[name]).sum(line.axes.index(line.axis), np.float64)
            for number, axis in enumerate(others):
                residuals.setdefault((name, axis), []).append(np.moveaxis(own, number, 0).copy())
    lengths = {key: _correlation_length(each) for key, each in residuals.items()}
    by_field = (math.prod(v for (n, _), v in lengths.items() if n == f) for f, _ in lengths)
    return max(by_field, default=1.0)


def sites_alone(problem: Problem) -> Problem:
    """With only the terms that read one labelled site."""
    labelled, prior = labels_of(problem), problem.prior()
    terms = (t for t in prior.program.terms if len(t.formula.sites) == 1)
    terms = (t for t in terms if t.formula.sites[0].field in labelled)
    program = replace(prior.program, terms=tuple(terms), rules=(), observations=())
    return replace(prior, program=program)


def _smoothed(counts: Array, allowed: Array, redundancy: float) -> Array:
    """Frequencies of lengths, by a Gaussian kernel that stays within those allowed."""
    lengths, shares = np.arange(len(counts)), counts / counts.sum()
    spread = math.sqrt(shares @ (lengths - shares @ lengths) ** 2 + 1 / 12)  # a length is rounded
    width = SILVERMAN * spread * max(counts.sum() / redundancy, 1) ** -0.2
    kernel = np.exp(-(((lengths[:, None] - lengths) / width) ** 2) / 2) * allowed
    return np.asarray(shares[allowed] @ normalised(kernel[allowed]))


def histograms(runs: ParamSpace, params: Params, slopes: Gradient, redundancy: float) -> Params:
    """Of each run's lengths, with one more run spread evenly. The `slopes` of the posteriors'
    log Z tell how often each occurs."""
    found = {}
    for name, start in runs.start.items():
        used, found[name] = (
            np.maximum(slopes[name] * params[name], 0),
            normalised(1.0 * (start > 0)),
        )
        for row in (row for row in np.ndindex(start.shape[:-1]) if used[row].any()):
            found[name][row] += used[row].sum() * _smoothed(used[row], start[row] > 0, redundancy)
    return {name: normalised(each) for name, each in found.items()}


class PiecewisePrior:
    """It is flat until it has been weighed. A prior that the file gives a param replaces it."""

    def __init__(
        self, problems: Sequence[Problem], weights: ParamSpace, dependence: Dependence | None
    ) -> None:
        labelled = [each for each in problems if labels_of(each) and not each.program.reals]
        self._problems, self._dependence = list(map(sites_alone, labelled)), dependence
        terms = [term for each in self._problems for term in each.program.terms]
        read = {n: r for n, r in weights.roles.items() if any(reads(t.formula, n) for t in terms)}
        self.classifier = ParamSpace(read, weights.start)
        self.runs = weights.where(lambda role: labelled and role.of_lengths and not role.prior)
        open_to_it = self.classifier.where(lambda role: not role.prior).size
        self._of_sites = open_to_it * (self.classifier.size <= MOST_DENSE)
        self.size = self._of_sites + self.runs.size
        self.strength = self._share = 0.0  # data for each weight; and the part of the labels
        self._sides: list[tuple[ModelSide, ModelSide]] = []
        self.lengths, self._counts = Params(), Params()  # their shares, and their imagined counts

    def strength_at(self, redundancy: float) -> float:
        return max(redundancy - FEW_WEIGHTS / self.size, 0) if self.size else 0

    def weigh(self, redundancy: float, params: Params, slopes: Gradient) -> None:
        """`slopes` are as for `histograms`."""
        self.strength = self.strength_at(redundancy)
        if self.strength and self._of_sites and not self._sides:
            pairs = ((each, unlabelled(each)) for each in self._problems)
            self._sides = [(self._side(given), self._side(bare)) for given, bare in pairs]
        labels = sum(int((a >= 0).sum()) for p in self._problems for a in labels_of(p).values())
        self._share = min(self.strength * self._of_sites / max(labels, 1), 1)
        self.lengths = histograms(self.runs, params, slopes, redundancy)
        for name, each in self.lengths.items():
            seen = np.maximum(slopes[name] * params[name], 0).sum(axis=-1, keepdims=True)
            worth = self.strength * np.count_nonzero(each, axis=-1, keepdims=True)
            self._counts[name] = np.minimum(worth, redundancy * seen) * each

    def _side(self, problem: Problem) -> ModelSide:
        return ModelSide(problem, self.classifier, self._dependence)

    def log_density(self, params: Params, options: Options) -> tuple[float, Gradient]:
        """Up to a constant; and its gradient."""
        total, gradient = 0.0, Gradient()
        for given, bare in self._sides if self._share else ():
            first, second = given.up_to_a_constant(params, options), bare.exactly(params, options)
            total += self._share * (first.log_z - second.log_z)
            for name, slope in first.gradient.items():
                own = self._share * (slope - second.gradient[name])
                gradient[name] = gradient.get(name, 0) + own
        for name, counts in self._counts.items():
            value = np.where(counts > 0, np.maximum(params[name], np.finfo(float).tiny), 1)
            sums = params[name].sum(axis=-1, keepdims=True)
            total += float(np.vdot(counts, np.log(value / sums)))
            gradient[name] = counts / value - counts.sum(axis=-1, keepdims=True) / sums
        return total, gradient

    def counts(self, params: Params) -> Params:
        """About its curvature by the log of each run's weight."""
        return {
            name: np.maximum(each, each.sum(axis=-1, keepdims=True) * normalised(params[name]))
            for name, each in self._counts.items()
        }

    @property
    def priors(self) -> list[tuple[float, ModelSide]]:
        """The models of single sites, each with the share by which its log Z counts."""
        return [(self._share, bare) for _, bare in self._sides if self._share]
