"""Where chains begin."""

import math
from dataclasses import replace

import numpy as np

from gramc.blocks import legal_starts
from gramc.evaluate import PIECE, varies
from gramc.problem import Array, Fields, Problem, position_type
from gramc.solving import Options
from gramc.survey import unary_terms

# A chain with no data leans to one symbol. From an even mix, an ordered phase would grow
# domains whose walls outlast any run.
LEANINGS = (0.5, 0.9)
DOUBT, SMALL_GRID = 0.3, 256
_STARTS = 121  # the purpose of a random key


def starts(
    problem: Problem, options: Options, hard: bool, chains: int, opposed: bool = False
) -> Fields:
    """Legal fields for each chain. `opposed` chains lean to each symbol in turn, not at random."""
    if hard:
        return legal_starts(problem, options, chains)
    random, fields = np.random.default_rng(options.key(_STARTS, chains)), {}
    for name in problem.free:
        shape = (chains, *problem.shape(name))
        if name in options.start:
            fields[name] = np.broadcast_to(options.start[name], shape)
            continue
        informed = has_data(problem, name)
        field = _mixed(
            random, shape, problem.symbols(name), (0.0,) if informed else LEANINGS, opposed
        )
        if name in problem.pinned:
            np.copyto(
                field, problem.pinned[name], casting="unsafe", where=problem.pinned[name] >= 0
            )
        fields[name] = field
    return fields


def dispersed(
    problem: Problem, options: Options, hard: bool, chains: int, beliefs: dict[str, Array] | None
) -> Fields:
    """Starts for chains that must agree, drawn from `beliefs` if there are any.

    A start that the user gave is the first chain's."""
    plain = replace(options, start={})
    if beliefs is None:
        fields = starts(problem, plain, hard, chains, opposed=True)
    else:
        # Beliefs are too sure, so half of the chains doubt them; on a small grid, wholly.
        sites = problem.free_sites
        doubting = DOUBT if sites > SMALL_GRID else 0.0
        each = [
            _believed(problem, plain, hard, -(-chains // 2), beliefs, power)
            for power in (1.0, doubting)
        ]
        fields = {
            name: np.stack([half[name] for half in each], 1).reshape(-1, *problem.shape(name))[
                :chains
            ]
            for name in problem.free
        }
    if options.start:
        first = {
            name: field[0] if field.ndim > len(problem.shape(name)) else field
            for name, field in options.start.items()
        }
        for name, field in starts(problem, replace(options, start=first), hard, 1).items():
            fields[name] = np.concatenate([field, fields[name][1:]])
    return fields


def has_data(problem: Problem, name: str) -> bool:
    return any(varies(problem, term.formula) for term in unary_terms(problem, name))


def _believed(
    problem: Problem,
    options: Options,
    hard: bool,
    chains: int,
    beliefs: dict[str, Array],
    power: float,
) -> Fields:
    """Fields drawn site by site from the beliefs, raised to a power."""
    options = replace(options, seed=int(options.key(_STARTS, chains, power < 1)))
    weights = {
        name: np.where(each > 0, np.maximum(each, 1e-30) ** power, 0)
        for name, each in beliefs.items()
    }
    if hard:
        return legal_starts(
            problem,
            options,
            chains,
            {name: -np.log(each + 1e-30) for name, each in weights.items()},
        )
    random, fields = np.random.default_rng(options.seed), {}
    for name, each in weights.items():
        passed = np.cumsum(np.moveaxis(each, -1, 0), axis=0)
        fields[name] = np.zeros((chains, *passed.shape[1:]), position_type(len(passed)))
        points = random.random(fields[name].shape, np.float32) * passed[-1]
        for level in passed[:-1]:
            fields[name] += level <= points
    return fields


def _mixed(
    random: np.random.Generator,
    shape: tuple[int, ...],
    symbols: int,
    leanings: tuple[float, ...],
    opposed: bool,
) -> Array:
    dtype, chains = position_type(symbols), shape[0]
    turn = random.integers(symbols * len(leanings), size=1 if opposed else chains) + np.arange(
        chains
    )
    favourite: Array = (turn % symbols).astype(dtype)
    strength = (turn // symbols if symbols < 3 else turn) % len(leanings)
    below = (256 * np.take(leanings, strength)).astype(np.uint8)
    field = np.empty((chains, math.prod(shape[1:])), dtype)
    rows = max(1, PIECE // field.shape[1])
    for row in range(0, chains, rows):
        for first in range(0, field.shape[1], PIECE):
            part = field[row : row + rows, first : first + PIECE]
            noise = random.bit_generator.random_raw(part.size // 2 + 1)
            wide, narrow = (
                noise.view(np.uint16)[n * part.size :][: part.size].reshape(part.shape)
                for n in (0, 1)
            )
            part[...] = wide * np.uint32(symbols) >> 16
            leans = narrow.astype(np.uint8) < below[row : row + rows, None]
            part += leans * (favourite[row : row + rows, None] - part)
    return field.reshape(shape)
