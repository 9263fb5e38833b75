"""Fits params so that `map` reproduces the given labels, with classes weighed equally.

An objective goes in, and the params with the fewest errors come out.

It descends the ramp loss. Each step finds the lowest fields twice, once with a reward for each
right label and once with a cost, and moves the energy towards the first and away from the second.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.hard_rules import with_costs
from gramc.graph.problem import Fields, Problem
from gramc.learn.expectations import ModelSide, Sums
from gramc.learn.labels import labels_of, unlabelled
from gramc.learn.objective import Likelihood
from gramc.learn.space import Params
from gramc.solvers import discrete
from gramc.solving import Progress
from gramc_compiler.errors import DataError

FIRST_STEP = 0.3  # nats at a site, beside a margin of 1; AdaGrad shortens later ones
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


def fewest_errors(likelihood: Likelihood, bar: Progress) -> FewestErrors:
    """Every param of the objective must be a weight."""
    space, options = likelihood.space, likelihood.options
    problems = [side.problem for side in likelihood.posteriors]
    sides = [ModelSide(unlabelled(each), space, likelihood.dependence) for each in problems]
    weights, labels = _label_weights(problems)

    def errors(params: Params) -> float:
        right = 0.0
        for side, own in zip(sides, weights, strict=True):
            found = discrete.solve("map", side.graph(params), options).fields
            right += sum(np.take_along_axis(own[n], found[n][..., None], -1).sum() for n in own)
        return float(1 - right / labels)

    def pulled(params: Params, sign: int) -> list[Sums]:
        sums = []
        for side, own in zip(sides, weights, strict=True):
            graph, costs = side.graph(params), {name: sign * each for name, each in own.items()}
            found = discrete.solve("map", with_costs(graph, costs), options).fields
            sums.append(side.of_draws(graph, {name: each[None] for name, each in found.items()}))
        return sums

    best = FewestErrors(space.start, errors(space.start), False)
    vector, squares, idle = space.vector(space.start), np.zeros(space.size), 0
    for _ in range(MOST_ROUNDS):
        mean = np.zeros(space.size)
        for _ in range(STEPS_A_ROUND):
            params = space.params(vector)
            at = likelihood.combined(params, pulled(params, -1), pulled(params, 1))
            whitening, reach = likelihood.whitening(at), np.sqrt(likelihood.sites(at))
            slope = whitening.times(likelihood.gradient(at), transposed=True)
            squares += slope**2
            # A slope below 1 is less than one label's worth of evidence, and moves less.
            vector = vector + whitening.times(FIRST_STEP * reach * slope / np.sqrt(1 + squares))
            mean += vector / STEPS_A_ROUND
            likelihood.evaluations += 1
            bar.update(1)
        found = errors(params := space.params(mean))
        idle = 0 if found < best.errors * (1 - GAIN) else idle + 1
        best = FewestErrors(params, found, False) if found <= best.errors else best
        if idle == PATIENCE or likelihood.out_of_time():
            break
    return best._replace(settled=idle == PATIENCE)
