"""Fits params so that `map` reproduces the given labels, with classes weighed equally.

An objective goes in, and the params with the fewest errors come out.

It descends the ramp loss. Each step finds the lowest fields twice, once with a reward for each
right label and once with a cost, and moves the energy towards the first and away from the second.
It begins from the model's pieces, each fitted by itself, if they make fewer errors than the file.
"""

import math
from collections import defaultdict
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.hard_rules import with_costs
from gramc.graph.problem import Fields, Problem
from gramc.learn.expectations import ModelSide, Sums
from gramc.learn.labels import labels_of, unlabelled
from gramc.learn.objective import Likelihood
from gramc.learn.piecewise import histograms, sites_alone
from gramc.learn.quasi_newton import lbfgs_steps
from gramc.learn.space import Params
from gramc.learn.tiles import sites_of
from gramc.messages.network import MessageNetwork
from gramc.messages.trws import Trws
from gramc.plan import make_plan
from gramc.solvers import discrete
from gramc.solving import Options, Progress
from gramc_compiler.errors import DataError

FIRST_STEP = 0.3  # nats at a site, beside a margin of 1; AdaGrad shortens later ones
SWEEPS = 15  # of each `map` on a wide grid, the last third ever bolder; more change few labels
LONG_SWEEPS = 6  # under a grammar with memory, whose lines carry a label far in one dear sweep
SITES_A_STEP = 2**15  # at least, in whole data sets; with fewer, Python would set the pace
SETBACK = 0.05  # a round with this share more errors is undone, and the steps are shortened
PIECE_STEPS = 20  # of L-BFGS, for a start
STEPS_A_ROUND, MOST_ROUNDS = 8, 24  # each round's mean is a candidate
PATIENCE, GAIN = 3, 0.01  # it has settled after so many rounds that save less than this share


class FewestErrors(NamedTuple):
    params: Params
    errors: float  # the mean over classes of the share of labels that `map` gets wrong
    settled: bool


def _label_weights(problems: list[Problem]) -> tuple[list[Fields], int]:
    """For each data set [*sites, symbol]: at each label's own symbol, a weight whose mean over all
    labels is 1 and whose total is the same for each class. Also how many labels there are."""
    counts: dict[str, Array] = defaultdict(lambda: np.zeros(()))
    every = []
    for problem in problems:
        symbols = {name: np.arange(problem.symbols(name)) for name in problem.program.fields}
        every.append({n: np.equal.outer(a, symbols[n]) for n, a in labels_of(problem).items()})
        for name, each in every[-1].items():
            counts[name] = counts[name] + each.reshape(-1, each.shape[-1]).sum(axis=0)
    if not (classes := sum(np.count_nonzero(each) for each in counts.values())):
        raise DataError('`loss="errors"` needs labels: give some of a field')
    total = int(sum(each.sum() for each in counts.values()))
    weights = {name: total / classes / np.maximum(each, 1) for name, each in counts.items()}
    return [{name: each * weights[name] for name, each in own.items()} for own in every], total


def _nearly_lowest(graph: FactorGraph, options: Options, legal: bool) -> Fields:
    """Unless they must be `legal`, a few sites may break a rule, since mending is dear."""
    if make_plan("map", graph).method != "trw":
        return discrete.solve("map", graph, options).fields
    sweeps = LONG_SWEEPS if any(rule.local is None for rule in graph.program.rules) else SWEEPS
    if legal:
        return discrete.solve("map", graph, replace(options, sweeps=sweeps)).fields
    dual = Trws(network := MessageNetwork(graph), options.threads)
    for sweep in range(1, sweeps + 1):
        dual.sweep(max(3 * sweep / sweeps - 2, 0), decode=sweep == sweeps)
    return network.beliefs.labels(graph.free)


def _batches(problems: list[Problem]) -> list[range]:
    """Of data sets. Each is dealt from all through them, since neighbours are often alike."""
    count = min(max(sum(map(sites_of, problems)) // SITES_A_STEP, 1), len(problems))
    return [range(first, len(problems), count) for first in range(count)]


def _of_pieces(likelihood: Likelihood, batch: range) -> Params:
    """The classifier of single sites, and the histograms of runs, each fitted by itself."""
    params, options = dict(likelihood.space.start), likelihood.options
    sides = [likelihood.posteriors[n] for n in batch]
    if (space := likelihood.pieces.classifier).size and any(labels_of(s.problem) for s in sides):
        alone = [sites_alone(side.problem) for side in sides if labels_of(side.problem)]
        own = Likelihood(alone, space, likelihood.dependence, options)
        for at in islice(lbfgs_steps(own, own.at(space.start)), PIECE_STEPS):
            params |= at.params
    if (runs := likelihood.pieces.runs).size and all(side.exact for side in sides):
        at = likelihood.combined(params, [side.exactly(params, options) for side in sides], [])
        params |= histograms(runs, params, at.posterior, 1.0)
    return params


def fewest_errors(likelihood: Likelihood, bar: Progress) -> FewestErrors:
    """Every param of the objective must be a weight."""
    space, options = likelihood.space, likelihood.options
    problems = [side.problem for side in likelihood.posteriors]
    sides = [ModelSide(unlabelled(each), space, likelihood.dependence) for each in problems]
    (weights, labels), batches = _label_weights(problems), _batches(problems)
    counts_arcs = bool(likelihood.dependence and likelihood.dependence.grammars.expressions)

    def scored(params: Params, legal: bool = False) -> FewestErrors:
        right = 0.0
        for side, own in zip(sides, weights, strict=True):
            found = _nearly_lowest(side.graph(params), options, legal)
            right += sum(np.take_along_axis(own[n], found[n][..., None], -1).sum() for n in own)
        return FewestErrors(params, float(1 - right / labels), False)

    def pulled(params: Params, batch: range, sign: int) -> list[Sums]:
        sums = []
        for side, own in ((sides[n], weights[n]) for n in batch):
            graph, costs = side.graph(params), {name: sign * each for name, each in own.items()}
            found = _nearly_lowest(with_costs(graph, costs), options, counts_arcs)
            sums.append(side.of_draws(graph, {name: each[None] for name, each in found.items()}))
        return sums * len(batches)

    starts = space.start, _of_pieces(likelihood, batches[0])
    best = min(map(scored, starts), key=lambda each: each.errors)
    vector, squares, idle = space.vector(best.params), np.zeros(space.size), 0
    rate = FIRST_STEP
    steps = batches * math.ceil(STEPS_A_ROUND / len(batches))
    for _ in range(MOST_ROUNDS):
        mean = np.zeros(space.size)
        for batch in steps:
            params = space.params(vector)
            at = likelihood.combined(params, pulled(params, batch, -1), pulled(params, batch, 1))
            whitening, reach = likelihood.whitening(at), np.sqrt(likelihood.sites(at))
            slope = whitening.times(likelihood.gradient(at), transposed=True)
            squares += slope**2
            # A slope below 1 is less than one label's worth of evidence, and moves less.
            vector = vector + whitening.times(rate * reach * slope / np.sqrt(1 + squares))
            mean += vector / len(steps)
            bar.update(1)
        likelihood.evaluations += len(steps) // len(batches)
        found = scored(space.params(mean))
        idle = 0 if found.errors < best.errors * (1 - GAIN) else idle + 1
        if found.errors > best.errors * (1 + SETBACK):
            vector, rate = space.vector(best.params), rate / 3
        best = found if found.errors <= best.errors else best
        if idle == PATIENCE or likelihood.out_of_time():
            break
    return scored(best.params, legal=True)._replace(settled=idle == PATIENCE)
