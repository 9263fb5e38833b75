"""A model on a plane as a vertex model: a unit cell in, one tensor with reduced bonds out."""

from dataclasses import dataclass

import numpy as np

from gramc.backend.arrays import Array
from gramc.capacity.unit_cell import UnitCell
from gramc_compiler.errors import DataError, Infeasible

MOST_WEIGHTS = 2**24  # of the tensor, before its bonds are reduced
NEGLIGIBLE = 1e-14  # a singular value this far below the largest is rounding
FIXED_BORDERS = 4  # that are tried beside the free one


@dataclass(frozen=True)
class VertexModel:
    weights: Array  # [up, right, down, left]
    log_scale: float  # of the factor that was taken out of them
    borders: list[list[Array]]  # each is a vector for each leg, for the grid's rim to begin from


@dataclass(frozen=True)
class Contraction:
    """log Z a site."""

    method: str
    value: float
    error: float
    sizes: dict[str, int]

    def agrees_with(self, value: float, error: float) -> bool:
        return abs(self.value - value) <= self.error + error


def vertex_model(cell: UnitCell) -> VertexModel:
    arcs = cell.arcs
    legs, cost = np.stack([arcs.above, arcs.right, arcs.below, arcs.left]), arcs.cost
    # A bond state that only one of its two ends can take occurs in no endless grid.
    while not (usable := np.all([np.isin(legs[n], legs[n - 2]) for n in range(4)], axis=0)).all():
        legs, cost = legs[:, usable], cost[usable]
    if not cost.size:
        raise Infeasible("no endless grid obeys the hard rules")
    for first in (0, 1):
        legs[first::2] = np.unique(legs[first::2], return_inverse=True)[1].reshape(2, -1)
    shape = tuple(legs.max(axis=1) + 1)
    if np.prod(shape, dtype=float) > MOST_WEIGHTS:
        raise DataError(
            f"this model reaches too far for `capacity`: its bonds have {shape[0]:,} and "
            f"{shape[1]:,} states, and a site may have {MOST_WEIGHTS:,} weights"
        )
    weights = np.zeros(shape)
    np.add.at(weights, tuple(legs), np.exp(cost.min() - cost))
    borders = [[weights.sum(tuple({0, 1, 2, 3} - {(n + 2) % 4})) for n in range(4)]]
    for arc in np.argsort(cost, kind="stable")[:FIXED_BORDERS]:
        index = legs[:, arc]
        facing = [
            tuple(slice(None) if m == (n + 2) % 4 else index[m] for m in range(4)) for n in range(4)
        ]
        borders.append([weights[each] for each in facing])
    before = None
    while weights.shape != before:
        before = weights.shape
        for leg in (0, 1):
            weights = _reduced(weights, leg, borders)
    scale = np.abs(weights).max()
    return VertexModel(weights / scale, float(np.log(scale) - cost.min()), borders)


def _reduced(weights: Array, leg: int, borders: list[list[Array]]) -> Array:
    """With the bond between a leg and its opposite cut to its rank, in a balanced gauge.

    The borders' vectors are what a neighbour's opposite leg offers, and change as that does.
    """
    ends = leg, leg + 2
    flat = [np.moveaxis(weights, n, -1).reshape(-1, weights.shape[n]) for n in ends]
    first, second = (np.linalg.qr(each)[1] for each in flat)
    u, values, v = np.linalg.svd(first @ second.T, full_matrices=False)
    kept = values > NEGLIGIBLE * values[0]
    root = np.sqrt(values[kept])
    gauges = second.T @ v[kept].T / root, first.T @ u[:, kept] / root
    for end, gauge, opposite in zip(ends, gauges, ends[::-1], strict=True):
        weights = np.moveaxis(np.tensordot(weights, gauge, (end, 0)), -1, end)
        for border in borders:
            border[opposite] = border[opposite] @ gauge
    return weights
