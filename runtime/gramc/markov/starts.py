"""Where chains begin."""

import math
from dataclasses import replace

import numpy as np

from gramc.evaluate import PIECE, varies
from gramc.problem import Array, Fields, Problem, position_type
from gramc.solving import Options
from gramc.survey import unary_terms

# A chain with no data leans to one symbol. From an even mix, an ordered phase would grow
# domains whose walls outlast any run.
LEANINGS = (0.5, 0.9)
_STARTS = 121  # the purpose of a random key


def starts(
    problem: Problem, options: Options, hard: bool, chains: int, opposed: bool = False
) -> Fields:
    """Legal fields for each chain. `opposed` chains lean to each symbol in turn, not at random."""
    if hard:
        from gramc.blocks import legal_starts

        return legal_starts(problem, options, chains)
    random, fields = np.random.default_rng(options.key(_STARTS, chains)), {}
    for name in problem.free:
        shape = (chains, *problem.shape(name))
        if name in options.start:
            fields[name] = np.broadcast_to(options.start[name], shape)
            continue
        informed = any(varies(problem, term.formula) for term in unary_terms(problem, name))
        field = _mixed(
            random, shape, problem.symbols(name), (0.0,) if informed else LEANINGS, opposed
        )
        if name in problem.pinned:
            np.copyto(
                field, problem.pinned[name], casting="unsafe", where=problem.pinned[name] >= 0
            )
        fields[name] = field
    return fields


def dispersed(problem: Problem, options: Options, hard: bool, chains: int) -> Fields:
    """Starts for chains that must agree. A start that the user gave is the first chain's."""
    fields = starts(problem, replace(options, start={}), hard, chains, opposed=True)
    if options.start:
        first = {
            name: field[0] if field.ndim > len(problem.shape(name)) else field
            for name, field in options.start.items()
        }
        for name, field in starts(problem, replace(options, start=first), hard, 1).items():
            fields[name] = np.concatenate([field, fields[name][1:]])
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
    below = (256 * np.take(leanings, turn // symbols if symbols < 3 else turn, mode="wrap")).astype(
        np.uint8
    )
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
