"""Sums of products, as products of matrices.

In come arrays that broadcast together. Out comes their product, summed down to a smaller shape.
"""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from gramc.backend.arrays import Array
from gramc_compiler.ir.formula import Formula


def factors_of(formula: Formula) -> list[Formula]:
    if formula.op not in ("*", "group"):
        return [formula]
    return [factor for each in formula.operands for factor in factors_of(each)]


def contracted(factors: Sequence[Array], whole: Sequence[int], kept: Sequence[int]) -> Array:
    """`whole` is the shape of the product, and `kept` has 1 for each axis that is summed over.
    The result broadcasts to `kept`. Unlike in the language, 0·∞ is NaN."""
    rank = len(whole)
    arrays = [each.reshape((1,) * (rank - each.ndim) + each.shape) for each in factors]
    left, *others = sorted(arrays, key=np.size, reverse=True)
    apart = [each for each in others if np.greater(each.shape, left.shape).any()]
    within = [each for each in others if not any(each is one for one in apart)]
    right = reduce(np.multiply, apart or [within.pop() if within else np.ones((1,) * rank)])
    for each in within:
        if np.greater(each.shape, right.shape).any():
            left = left * each
        else:
            right = right * each
    # Each axis by whether the left, the right and the result vary along it.
    kinds = [(a > 1, b > 1, c > 1) for a, b, c in zip(left.shape, right.shape, kept, strict=True)]

    def axes(*kind: bool) -> list[int]:
        return [axis for axis in range(rank) if kinds[axis] == kind]

    def stacked(array: Array, alone: list[int], *groups: list[int]) -> Array:
        array = array.sum(tuple(alone), keepdims=True) if alone else array
        order = [axis for group in groups for axis in group]
        moved = array.transpose(order + [axis for axis in range(rank) if axis not in order])
        return moved.reshape([math.prod(whole[axis] for axis in group) for group in groups])

    both, inner = axes(True, True, True), axes(True, True, False)
    rows, columns = axes(True, False, True), axes(False, True, True)
    found = stacked(left, axes(True, False, False), both, rows, inner) @ stacked(
        right, axes(False, True, False), both, inner, columns
    )
    if (repeats := math.prod(whole[axis] for axis in axes(False, False, False))) > 1:
        found *= repeats
    order = both + rows + columns
    shape = [whole[axis] for axis in order] + [1] * (rank - len(order))
    order += [axis for axis in range(rank) if axis not in order]
    return found.reshape(shape).transpose(np.argsort(order))
