"""What each statement adds to the energy, summed site by site."""

import math

import numpy as np
import scipy.stats

from gramc_compiler.syntax import tree
from oracle.expressions import times


def energy(scope, statement):
    total = 0.0
    for summand in scope.summands(statement.body):
        for at in _extent(scope, summand, statement):
            cost, off_grid = scope.attempt(scope.number, summand, at)
            if not off_grid:
                total = total + _checked(cost, statement, at)
    return total


def forbid(scope, statement):
    total = 0.0
    for condition in _disjuncts(statement.condition):
        for at in _extent(scope, condition, statement):
            broken, off_grid = scope.attempt(scope.holds, condition, at)
            if not off_grid:
                total = total + np.where(broken, np.inf, 0.0)
    return total


def observe(scope, statement):
    name, total = statement.name.text, 0.0
    if name not in scope.data:
        return total
    data = np.asarray(scope.data[name], dtype=float)
    for at in scope.sites(scope.axes_of[name]):
        seen = data[tuple(at.values())]
        if not math.isnan(seen):
            cost, off_grid = scope.attempt(_surprise, scope, statement.distribution, seen, at)
            if not off_grid:
                total = total + _checked(cost, statement, at)
    return total


def follows(scope, statement, language):
    name, along = statement.field.text, statement.axis.text
    axes, alphabet = scope.axes_of[name], np.array(scope.alphabet_of[name])
    soft, total = statement.penalty is not None, 0.0
    for at in scope.sites([axis for axis in axes if axis != along]):
        line = scope.positions[name][(slice(None), *(at.get(axis, slice(None)) for axis in axes))]
        cuts = np.zeros(line.shape, dtype=bool)
        for index in range(line.shape[1] if statement.unless else 0):
            cut, off_grid = scope.attempt(scope.holds, statement.unless, {**at, along: index})
            cuts[:, index] = False if off_grid else cut
        distinct, kind_of = _distinct_rows(2 * line + cuts)
        words, cuts = alphabet[line[distinct]].tolist(), cuts[distinct].tolist()
        costs = [
            language.line_cost(tuple(word), tuple(cut), scope.border(along) == "periodic", soft)
            for word, cut in zip(words, cuts, strict=True)
        ]
        total = total + np.array(costs, dtype=float)[kind_of]
    return times(scope.number(statement.penalty), total) if soft else total


def _distinct_rows(array):
    whole_rows = np.ascontiguousarray(array).view(f"V{array[0].nbytes}").ravel()
    return np.unique(whole_rows, return_index=True, return_inverse=True)[1:]


def _disjuncts(node):
    if isinstance(node, tree.Bracket):
        return _disjuncts(node.inner)
    if isinstance(node, tree.Logic) and node.operator == "or":
        return [part for operand in node.operands for part in _disjuncts(operand)]
    return [node]


def _extent(scope, part, statement):
    constant = not scope.mentioned(part) and not scope.reads_array(part)
    return scope.sites(sorted(scope.mentioned(statement if constant else part)))


def _surprise(scope, distribution, seen, at):
    """−log of the likelihood of one datum."""
    arguments = [scope.number(argument, at) for argument in distribution.arguments]
    match distribution.name.text, *arguments:
        case "Poisson", rate:
            return rate - times(seen, np.log(rate)) + math.lgamma(seen + 1)
        case "Normal", mean, sd:
            return ((seen - mean) / sd) ** 2 / 2 + np.log(sd * math.sqrt(2 * math.pi))
        case "Gamma", shape, scale:
            return -scipy.stats.gamma.logpdf(seen, shape, scale=scale)
        case "StudentT", dof, mean, scale:
            return -scipy.stats.t.logpdf(seen, dof, mean, scale)
        case "Laplace", mean, scale:
            return -scipy.stats.laplace.logpdf(seen, mean, scale)
        case "NegativeBinomial", mean, shape:
            return -scipy.stats.nbinom.logpmf(seen, shape, shape / (shape + mean))
        case "Camera", mean, gain, offset, stray, other:
            own, rival = (
                scipy.stats.poisson.pmf(round((seen - offset) / gain), (each - offset) / gain)
                for each in (mean, other)
            )
            return -np.log(((1 - stray) * own + stray * rival) / gain)
        case "Bernoulli", p:
            return -np.log(p if seen else 1 - p)
        case "Categorical", row:
            return -np.log(row[..., int(seen)])
    raise ValueError(f"the oracle does not know `{distribution.span.text}`")


def _checked(cost, statement, at):
    if not np.all(cost > -np.inf):
        raise ValueError(f"`{statement.span.text}` is NaN or −∞ at {at}")
    return cost
