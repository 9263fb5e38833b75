"""Backpropagation through sums: weighted terms go in, and a gradient by params comes out."""

from collections.abc import Collection, Iterable

import numpy as np

from gramc.backend.arrays import Array
from gramc.evidence.gradient import Gradient, slopes
from gramc.graph.contraction import contracted, factors_of
from gramc.graph.evaluate import Box, box_of, box_shape, evaluate, over
from gramc.graph.lets import leading_shape, summand_weight
from gramc.graph.problem import Fields, Problem
from gramc_compiler.ir.formula import Formula
from gramc_compiler.ir.program import Term


def entry_places(problem: Problem, name: str, entry: Formula, box: Box, fields: Fields) -> Array:
    """Where in its flattened array an entry lies, at each point of a box."""
    array = problem.data[name]
    numbered = problem.with_data({name: np.arange(float(array.size)).reshape(array.shape)})
    return evaluate(numbered, entry, box, fields).astype(np.intp)


def gradient_of(
    problem: Problem, terms: Iterable[Term], weights: Array, names: Collection[str], fields: Fields
) -> Gradient:
    """Of the terms' values, summed with those weights. The sums that they read are in the data."""
    program, leading = problem.program, leading_shape(problem, fields)
    sums = {n: each for n, each in program.operations.items() if not each.sources.isdisjoint(names)}
    found = {name: np.zeros(problem.data[name].shape) for name in (*names, *sums)}

    def pass_back(formula: Formula, box: Box, weights: Array) -> None:
        whole = *leading, *box_shape(box)
        for name, entry, slope in slopes(formula, found):
            places = entry_places(problem, name, entry, box, fields)
            kept = (1,) * (len(whole) - places.ndim) + places.shape
            factors = [evaluate(problem, each, box, fields) for each in factors_of(slope)]
            # Some draws' axes may be missing from the weights, which are then summed over those.
            own = (1,) * (len(whole) - weights.ndim) + weights.shape[: -len(box)] + box_shape(box)
            shares = np.broadcast_to(contracted([weights, *factors], own, kept), kept)
            total = np.bincount(places.ravel(), shares.ravel(), found[name].size)
            found[name] += total.reshape(found[name].shape)

    for term in terms:
        if box := box_of(problem, term.extent):
            pass_back(term.formula, box, weights)
    for name, operation in reversed(sums.items()):
        summand = program.lets[operation.operand]
        if box := box_of(problem, summand.extent):
            own = found.pop(name)[over({axis: box[axis] for axis in operation.axes})]
            own = own[..., *[None] * len(operation.summed_axes)]
            pass_back(summand.formula, box, own * summand_weight(problem, operation))
    return found
