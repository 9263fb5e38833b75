"""Colours a lattice so that no two sites of one colour interact."""

import itertools
import math

import numpy as np

from gramc_compiler.codegen.sites.plan import Step

MOST_SEARCHED = 64


def colour(conflicts: set[Step], dimensions: int) -> tuple[int, Step]:
    """The fewest colours found, and the weights of a colouring `weights · index % colours`.

    The last weight is 1, so that the runtime gets the others by padding its rows.
    """
    steps = np.array(sorted(conflicts), np.int64).reshape(-1, dimensions)
    sides = [int(side) + 1 for side in np.abs(steps).max(axis=0, initial=0)]
    boxed = math.prod(sides), tuple(math.prod(sides[axis + 1 :]) for axis in range(dimensions))
    # A box of the stencil's size always works, but far neighbours may need far fewer colours.
    for colours in range(1, min(boxed[0], MOST_SEARCHED + 1)):
        weights = np.array(
            [(*w, 1) for w in itertools.product(range(colours), repeat=dimensions - 1)]
        )
        for part in np.array_split(steps, len(steps) // 64 + 1):
            weights = weights[(weights @ part.T % colours != 0).all(axis=1)]
        if len(weights):
            return colours, tuple(map(int, weights[0]))
    assert (steps @ boxed[1] % boxed[0] != 0).all(), "sites of one colour would interact"
    return boxed
