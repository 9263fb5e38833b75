"""Draws a model's observations, given its fields."""

from collections.abc import Callable
from graphlib import CycleError, TopologicalSorter

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.evaluate import Box, box_of, box_shape, evaluate, over
from gramc.graph.lets import leading_shape
from gramc.graph.lookups import check_lookups
from gramc.graph.operations import forgetting, worked_out
from gramc.graph.problem import Fields, Problem
from gramc_compiler.distributions import DISTRIBUTIONS
from gramc_compiler.errors import DataError
from gramc_compiler.ir.program import Observation
from gramc_compiler.ir.reads import Read, Slot


def draw_observations(
    problem: Problem, fields: Fields, random: np.random.Generator
) -> dict[str, Array]:
    """Each has the fields' leading axes, and NaN where its distribution reads off the grid."""
    observations = {observation.name: observation for observation in problem.program.observations}
    uses = {
        name: [
            source
            for argument in observation.arguments
            for read in argument.reads
            for source in problem.program.sources_of(read.name)
            if source in observations and not (observation.table and read == _datum(observation))
        ]
        for name, observation in observations.items()
    }
    try:
        order = list(TopologicalSorter(uses).static_order())
    except CycleError as error:
        raise DataError(
            f"`{error.args[1][0]}` depends on its own values, so it cannot be simulated"
        ) from None
    drawn: dict[str, Array] = {}
    for name in order:
        problem = worked_out(problem.with_data(drawn), fields)
        check_lookups(problem)
        drawn[name] = _draw(problem, observations[name], fields, random)
    return drawn


def _datum(observation: Observation) -> Read:
    return Read("data", observation.name, tuple(map(Slot, observation.extent.axes)))


def _means_of_events(
    problem: Problem, fields: Fields, box: Box, arguments: Callable[[Problem, Box], list[Array]]
) -> Array:
    """The listed events are taken for an even sample of all that could be recorded, so the total
    says how many each stands for. It may leave out a background, and so both it and the rates are
    counted from where the nonnegative fields are 0."""
    reals, axes = problem.program.reals, tuple(range(-len(box), 0))
    dark = {name: 0 * fields[name] for name in reals if reals[name].nonnegative}
    rates, totals = arguments(problem, box)
    rates_in_dark, totals_in_dark = (
        arguments(worked_out(forgetting(problem, dark), fields | dark), box) if dark else (0, 0)
    )
    with np.errstate(all="ignore"):
        each = (totals - totals_in_dark) / (rates - rates_in_dark).sum(axes, keepdims=True)
        each = np.where(np.isfinite(each), each, totals / rates.sum(axes, keepdims=True))
        return np.where(rates == 0, 0, each * rates)


def _draw(
    problem: Problem, observation: Observation, fields: Fields, random: np.random.Generator
) -> Array:
    leading = leading_shape(problem, fields)
    whole = (*leading, *(problem.sizes[axis] for axis in observation.extent.axes))
    box = box_of(problem, observation.extent)
    if box is None:
        return np.full(whole, np.nan)

    def arguments(given: Problem, box: Box) -> list[Array]:
        shape = (*leading, *box_shape(box))
        return [
            np.broadcast_to(evaluate(given, each, box, fields), shape)
            for each in observation.arguments
        ]

    if observation.table:
        categories = range(problem.data[observation.table].shape[-1])
        each = (np.broadcast_to(n, whole[len(leading) :]) for n in categories)
        values = [
            np.concatenate([arguments(problem.with_data({observation.name: y}), box) for y in each])
        ]
    elif DISTRIBUTIONS[observation.distribution].process:
        values = [_means_of_events(problem, fields, box, arguments)]
    else:
        values = arguments(problem, box)
    try:
        if any(not np.isfinite(value).all() for value in values):
            raise ValueError("an argument is not finite")
        inside = np.asarray(DISTRIBUTIONS[observation.distribution].draw(random, *values))
    except ValueError as error:
        raise DataError(
            f"`{observation.name}` cannot be drawn from {observation.distribution}: {error}"
        ) from None
    if inside.shape == whole:
        return inside
    drawn = np.full(whole, np.nan)
    drawn[over(box)] = inside
    return drawn
