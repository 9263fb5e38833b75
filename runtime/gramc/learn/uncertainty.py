"""Standard errors from the observed information: an objective and its maximum in, errors out."""

import numpy as np

from gramc.backend.arrays import Array
from gramc.learn.ascent import Curvature
from gramc.learn.objective import Evaluation, Likelihood
from gramc.learn.space import Params, ParamSpace
from gramc.learn.whitening import Whitening

MOST_WITH_ERRORS = 64  # entries in all, since each costs a pass over the data
NUDGE = 1e-4  # standard errors, over which the gradient is differenced
ROUNDINGS = 1e3  # but at least so many units in the last place of a param


def directions(space: ParamSpace, params: Params, whitening: Whitening) -> Array:
    """[direction, entry]: about a standard error long. Each row of probabilities holds its
    greatest still, since only ratios count."""
    held = {
        name: np.arange(params[name].shape[-1]) == params[name].argmax(axis=-1, keepdims=True)
        for name, role in space.roles.items()
        if role.constraint == "stochastic"
    }
    found = np.array([whitening.times(unit) for unit in np.eye(space.size)])
    found = found[(space.joined(held) == 0) & found.any(axis=1)]
    # Whitening drops what changes nothing, which leaves its columns dependent.
    mixtures, sizes, _ = np.linalg.svd(found / whitening.lengths(), full_matrices=False)
    independent = sizes > 1e-9
    return found if independent.all() else np.asarray(mixtures[:, independent].T @ found)


def errors_from(space: ParamSpace, params: Params, curvature: Curvature) -> Params:
    """What never moves has no finite error, unless it is held at 0."""
    found = curvature.errors(lambda move: space.joined(space.pushed(move, params)))
    errors = {name: space.part(found, name) for name in space.roles}
    for name, role in space.roles.items():
        fixed = role.constraint == "stochastic" or (role.in_grammar and params[name] == 0)
        errors[name] = np.where((errors[name] > 0) | fixed, errors[name], np.inf)
    return errors


def complete_information(likelihood: Likelihood, at: Evaluation, along: Array) -> Array:
    """Of the params that have an M-step, along whitened directions. It is the identity, but for
    rows of probabilities, whose entries move against each other."""
    space, found = likelihood.space, np.eye(len(along))
    counts = likelihood.counts(at)
    for name in (name for name, role in space.roles.items() if role.step == "table"):
        own = space.part(counts, name)
        means = [(space.part(each, name) * own).sum(axis=-1).ravel() for each in along]
        found -= means / own.sum(axis=-1).ravel() @ np.transpose(means)
    return found


def errors_without_doubt(likelihood: Likelihood, at: Evaluation) -> Params:
    """Where the fields are as good as known, so that the whitening is exact."""
    if likelihood.space.size > MOST_WITH_ERRORS:
        return {}
    along = directions(likelihood.space, at.params, likelihood.whitening(at))
    complete, level = complete_information(likelihood, at, along), np.zeros(likelihood.space.size)
    return errors_from(likelihood.space, at.params, Curvature(along, level, complete))


def observed_information(likelihood: Likelihood, at: Evaluation) -> Curvature | None:
    """By differences of the exact gradient. None where there are many entries, or the params are
    on the edge of their range."""
    space = likelihood.space
    if space.size > MOST_WITH_ERRORS:
        return None
    along = directions(space, at.params, likelihood.whitening(at))
    vector, gradient, falls = space.vector(at.params), likelihood.gradient(at), []
    for direction in along:
        moving = np.abs(direction) > 1e-3 * np.abs(direction).max()
        nudge = max(NUDGE, ROUNDINGS * np.abs(np.spacing(vector[moving]) / direction[moving]).min())
        if (near := likelihood.tried(vector + nudge * direction)) is None:
            return None
        falls.append((gradient - likelihood.gradient(near)) / nudge)
    return Curvature(along, gradient, along @ np.reshape(falls, along.shape).T)
