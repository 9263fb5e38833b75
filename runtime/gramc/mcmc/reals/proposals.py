"""Proposals for labels and for angles: fields in, their random images out."""

import math

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.arrays import wrapped
from gramc.graph.problem import Fields, Problem
from gramc.mcmc.reals.cells import Cells
from gramc.mcmc.reals.moves import RandomMap

MOST_FOLDS = 12  # of a rotational symmetry that is hit exactly, such as that of cos(6 a)
GLOBAL_PERIOD = 2  # sweeps; a turn of the whole field that is taken at all is taken often


def _each_chain(values: Array, field: Array) -> Array:
    return values.reshape(-1, *(1,) * (field.ndim - 1))


def with_pins(problem: Problem, image: Fields, fields: Fields) -> Fields:
    """The image, with the sites that were given left as they are."""
    pins = {name: each >= 0 for name, each in problem.pinned.items()}
    pins |= {name: ~np.isnan(each) for name, each in problem.pinned_reals.items()}
    return {n: np.where(pins[n], fields[n], a) if n in pins else a for n, a in image.items()}


def relabelling(problem: Problem, name: str) -> RandomMap:
    """Pairs the symbols off at random, in the same way at every site."""
    symbols = problem.symbols(name)

    def image(fields: Fields, random: np.random.Generator) -> tuple[Fields, float]:
        field = fields[name]
        sums = random.integers(symbols, size=len(field)) if symbols > 2 else np.ones(1, int)
        other = ((_each_chain(sums, field) - field) % symbols).astype(field.dtype)
        return with_pins(problem, {name: other}, fields), 0.0

    return RandomMap(image)


def _turns(random: np.random.Generator, chains: int) -> Array:
    """Half are any angle, and half a simple share of a turn. Each is as likely as its reverse."""
    folds = random.integers(1, MOST_FOLDS + 1, chains)
    shares = np.where(random.random(chains) < 0.5, random.random(chains), 0.0)
    return np.asarray(2 * math.pi * (random.integers(folds) + shares) / folds)


def reflection(problem: Problem, names: list[str]) -> RandomMap:
    """Wolff's: all angles of a chain are mirrored in one random line."""

    def image(fields: Fields, random: np.random.Generator) -> tuple[Fields, float]:
        turns = _turns(random, len(fields[names[0]]))
        mirrored = {n: wrapped(_each_chain(turns, fields[n]) - fields[n]) for n in names}
        return with_pins(problem, mirrored, fields), 0.0

    return RandomMap(image)


def rotation(problem: Problem, names: list[str]) -> RandomMap:
    """Of whole fields. Where that keeps the energy, it spreads the chains over the circle."""

    def image(fields: Fields, random: np.random.Generator) -> tuple[Fields, float]:
        turns = _turns(random, len(fields[names[0]]))
        turned = {n: wrapped(fields[n] + _each_chain(turns, fields[n])) for n in names}
        return with_pins(problem, turned, fields), 0.0

    return RandomMap(image, GLOBAL_PERIOD)


def twist(problem: Problem, names: list[str], axis: str) -> RandomMap:
    """Winds fields once more or less along an axis, which takes them to the next winding sector.

    Some twists are by half a turn, for the sectors of energies such as cos(2 (a − b)).
    """
    size = problem.sizes[axis]
    closed = axis in problem.program.periodic

    def image(fields: Fields, random: np.random.Generator) -> tuple[Fields, float]:
        turns = math.pi * random.choice([-2, -2, -1, 1, 2, 2], len(fields[names[0]]))
        twisted = {}
        for name in names:
            axes = problem.program.reals[name].axes
            ramp = np.arange(size).reshape([-1 if each == axis else 1 for each in axes])
            winding = _each_chain(turns, fields[name]) * ramp / (size - (not closed))
            twisted[name] = wrapped(fields[name] + winding)
        return with_pins(problem, twisted, fields), 0.0

    return RandomMap(image, GLOBAL_PERIOD)


def in_one_cell(cells: Cells, proposal: RandomMap) -> RandomMap:
    """In a random cell of each chain alone, for a model whose whole energy must judge it."""

    def image(fields: Fields, random: np.random.Generator) -> tuple[Fields, Array]:
        other, jacobian = proposal.image(fields, random)
        chosen = random.integers(cells.count, size=(len(fields[cells.names[0]]), 1))
        taken = chosen == np.arange(cells.count)
        return cells.chosen(taken, other, fields), np.where(taken, jacobian, 0).sum(axis=1)

    return proposal._replace(image=image)
