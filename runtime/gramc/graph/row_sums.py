"""Sums of rows that data pick from a table, as in `sum(k: W[word[t, k], x[t]])`.

A factor and a box go in. Out comes its table, summed over some axes, with no term held apart.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.kernels import Kernel
from gramc.graph.evaluate import Box, box_shape, evaluate
from gramc.graph.factors import Factor
from gramc_compiler.ir.formula import ZERO, Formula, read
from gramc_compiler.ir.passes.write_out_sums import linear_in
from gramc_compiler.ir.reads import Read

_ENTRY = Read("data", "the entry")


class ScaledLookup(NamedTuple):
    """A formula that is `weight` times an entry of a table, where only that entry has unknowns."""

    weight: Formula
    table: str
    indices: tuple[Formula, ...]  # each reads data alone, or is a site's position


@lru_cache(maxsize=256)
def _as_scaled_lookup(formula: Formula) -> ScaledLookup | None:
    lookups = [node for node in formula.nodes() if node.op == "lookup" and node.sites]
    if len(lookups) != 1:
        return None
    table, *indices = lookups[0].operands
    plain = all(
        not each.sites or (each.op == "read" and each.value.kind == "position") for each in indices
    )
    distinct = sum(bool(each.sites) for each in indices) == len(formula.sites)
    line = linear_in(formula.replaced({lookups[0]: read(_ENTRY)}), _ENTRY)
    picks = not all(each.sites for each in indices)
    if (
        table.value.placed
        or not (plain and distinct and picks and line)
        or line[0].sites
        or line[1] != ZERO
    ):
        return None
    return ScaledLookup(line[0], table.value.name, tuple(indices))


@Kernel
def _add_rows(table: Array, rows: Array, weights: Array, out: Array) -> None:
    """`out[site] += weights[site, k] * table[rows[site, k]]`, in which 0·∞ is 0."""
    for site in range(len(out)):
        for k in range(rows.shape[1]):
            weight, row = weights[site, k], np.uintp(rows[site, k])
            if weight != 0:
                for choice in range(out.shape[1]):
                    out[site, choice] += weight * table[row, choice]


def is_row_sum(factor: Factor) -> bool:
    return _as_scaled_lookup(factor.term.formula) is not None


def summed_rows(factor: Factor, box: Box, summed: Sequence[str]) -> Array | None:
    """`factor.table(box)` summed over some axes, which keep a length of 1. It is None if it holds
    NaN or −∞, which `table` will explain."""
    found, problem = _as_scaled_lookup(factor.term.formula), factor.problem
    assert found is not None
    slots = {each.value.site: n for n, each in enumerate(found.indices) if each.sites}
    picking = [n for n, each in enumerate(found.indices) if not each.sites]
    table = problem.data[found.table].transpose(*picking, *map(slots.__getitem__, factor.sites))
    rows: Array = np.zeros((), np.int64)
    for size, n in zip(table.shape, picking, strict=False):
        # Binding has checked the indices, so one that is out of range has a weight of 0.
        index = np.fmax(np.fmin(evaluate(problem, found.indices[n], box), size - 1), -size)
        rows = rows * size + index.astype(np.int64) % size
    order = sorted(range(len(box)), key=lambda n: list(box)[n] in summed)
    kept = [1 if axis in summed else len(sites) for axis, sites in box.items()]

    def by_site(values: Array) -> Array:
        whole = np.broadcast_to(values, box_shape(box)).transpose(order)
        return np.array(whole, order="C").reshape(math.prod(kept), -1)

    out = np.zeros((math.prod(kept), factor.choices))
    flat = np.require(table, np.float64, ["C", "W"]).reshape(-1, factor.choices)
    _add_rows(flat, by_site(rows), by_site(evaluate(problem, found.weight, box)), out)
    return out.T.reshape(*factor.counts, *kept) if out.min() > -math.inf else None
