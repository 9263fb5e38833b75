"""The `count` windows that are too long for an automaton.

A rule and its field go in. Out come the windows that are broken, found from running totals.
"""

from dataclasses import replace

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.problem import Kind, Problem
from gramc_compiler.errors import DataError
from gramc_compiler.ir.program import LineRule


def windowed_rules(problem: Problem) -> list[LineRule]:
    """The rules on free fields that have such a window, on a line that can hold it."""
    program = problem.program
    return [
        rule
        for rule in program.rules
        if rule.long_windows
        and rule.field not in problem.known
        and (
            rule.axis in program.periodic
            or any(window.width <= problem.sizes[rule.axis] for window in rule.long_windows)
        )
    ]


def without_windows(problem: Kind) -> Kind:
    rules = tuple(replace(rule, long_windows=()) for rule in problem.program.rules)
    return replace(problem, program=replace(problem.program, rules=rules))


def refuse_windows(problem: Problem) -> None:
    """For the methods that read a rule as its automaton."""
    for rule in windowed_rules(problem):
        raise DataError(
            f"`{rule.name}` has a `count` window ({rule.long_windows[0].span}) that is too long "
            "for an automaton. Only `sample`, `simulate`, `mean`, `map` and `score` of discrete "
            "fields take one, with nothing to `fit` or `expect`"
        )


def broken_windows(problem: Problem, rule: LineRule, field: Array, dimension: int) -> Array:
    """Flags like the field's, with `dimension` moved last: where a broken window ends."""
    lines, ring = np.moveaxis(field, dimension, -1), rule.axis in problem.program.periodic
    length, broken = lines.shape[-1], np.zeros(lines.shape, bool)
    for window in rule.long_windows:
        if not ring and window.width > length:
            continue
        read = lines.take(np.arange(1 - window.width, length), -1, mode="wrap") if ring else lines
        counted = np.isin(np.arange(problem.symbols(rule.field)), list(window.counted))
        totals = np.zeros((*read.shape[:-1], read.shape[-1] + 1), np.int32)
        np.cumsum(counted.take(read), axis=-1, out=totals[..., 1:])
        counts = totals[..., window.width :] - totals[..., : -window.width]
        broken[..., length - counts.shape[-1] :] |= np.take(window.bad, counts)
    return broken
