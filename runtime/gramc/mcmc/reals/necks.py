"""Keeps searches out of funnels: a problem in, the same with its scales held at likely levels out.

The density is highest in a funnel's neck, often without bound, but has next to no mass there.
So no descent may move a scale. Its level is weighed by Laplace's method instead.
"""

from dataclasses import replace

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.problem import Fields, Problem
from gramc.graph.reals.coordinates import Coordinates
from gramc.mcmc.reals.descents import Descents
from gramc.mcmc.reals.rescaling import Funnel, is_argument
from gramc.mcmc.reals.search import FIRST_STEPS, HOPELESS

LEVELS, STRIDES = 17, (3.0, 0.75)  # in the log: from 10⁻¹⁰ to 10¹⁰, and then about the best


def with_necks(problem: Problem, funnels: list[Funnel]) -> dict[str, Funnel]:
    """The scales whose logarithm is in the energy: nothing else makes a neck deep."""
    return {
        each.scale: each
        for each in funnels
        if not problem.program.reals[each.scale].nonnegative
        or any(is_argument(each.scale, "log", term.formula) for term in problem.program.terms)
    }


def holding(problem: Problem, scales: Fields) -> Problem:
    pins = problem.pinned_reals
    held = {
        n: np.where(np.isnan(pins[n]), a, pins[n]) if n in pins else a for n, a in scales.items()
    }
    return replace(problem, pinned_reals=pins | held)


def likely_levels(
    problem: Problem,
    necks: dict[str, Funnel],
    low: Fields,
    descents: Descents,
    random: np.random.Generator,
) -> list[Fields]:
    """The real fields at each peak of the scales' marginal density, the highest first.

    `descents` have `LEVELS` chains, and hold the scales."""
    coordinates, offsets = Coordinates(problem), np.arange(LEVELS) - LEVELS // 2
    best = {name: low[name] for name in problem.free_reals}
    for stride in STRIDES:
        peaks: list[Fields] = []
        for name, funnel in necks.items():
            free = np.isnan(problem.pinned_reals.get(name, np.full(low[name].shape, np.nan)))
            steps = np.multiply.outer(stride * offsets, free)
            starts = coordinates.point({**best, name: funnel.stepped(best[name], steps)}, LEVELS)
            points = descents.ends(starts, FIRST_STEPS)
            widths = descents.widths(points, random)[:, descents.free]
            # It is a density of the log of the scale, if that is not the field itself.
            volume = steps.reshape(LEVELS, -1).sum(axis=1) * (name in coordinates.rooted)
            costs = np.fmin(descents(points)[0] - np.log(widths).sum(axis=1) - volume, np.inf)
            best, *others = (coordinates.fields(points[row]) for row in _minima(costs))
            peaks += others
    return [best, *peaks]


def _minima(costs: Array) -> list[int]:
    inner = np.flatnonzero((costs[1:-1] < costs[:-2]) & (costs[1:-1] < costs[2:])) + 1
    rows = inner[costs[inner] < costs.min() + HOPELESS].tolist()
    return list(dict.fromkeys([int(costs.argmin()), *rows]))
