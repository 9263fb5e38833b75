"""The stopping rule of stochastic EM: a noisy step goes in, and the mean of its iterates comes out.

They are averaged over stretches that double, until the means of two stretches agree.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gramc.backend.arrays import Array

AGREED = 0.5  # standard errors, by which the means of two stretches may differ


class Averaged(NamedTuple):
    vector: Array  # the mean of the last stretch
    settled: bool
    steps: int  # in the last two stretches


def averaged(
    step: Callable[[], Array],
    agrees: Callable[[Array, int], bool],
    first: int,
    most_steps: int,
    out_of_time: Callable[[], bool],
) -> Averaged:
    """`agrees` is told the drift between two stretches, and how many steps they have together."""
    length, before = first, list[Array]()
    while True:
        vectors = [step()]
        while len(vectors) < length and not out_of_time():
            vectors.append(step())
        mean, steps = np.mean(vectors, axis=0), len(before) + len(vectors)
        settled = bool(before) and agrees(mean - np.mean(before, axis=0), steps)
        most_steps -= length
        if settled or most_steps < 2 * length or out_of_time():
            return Averaged(mean, settled, steps)
        before, length = vectors, 2 * length
