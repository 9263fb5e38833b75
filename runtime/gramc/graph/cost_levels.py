"""The sizes of the costs in a model, from which a search takes its temperatures and its scale.

A factor graph goes in, and for each coupling the heights of its costs above their least come out.
They are medians over a sample of sites, so no offset and no outlier moves them, and they carry the
energy's own units. They steer searches, and prove nothing.
"""

import math
from statistics import median_low
from typing import NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.evaluate import pieces
from gramc.graph.factor_graph import FactorGraph, once_per_graph
from gramc.graph.factors import Factor

# A median of a few hundred values is good to a tenth, which is closer than anything here needs.
FACTORS, POINTS, CHOICES = 32, 256, 64


class CostLevels(NamedTuple):
    """Rising arrays of positive costs, with none for a factor whose costs are all alike."""

    joint: list[Array]  # of each factor that joins sites, and of each rule
    own: list[Array]  # of each factor on one site

    @property
    def typical(self) -> float:
        """The median over the factors of each one's median; or 0, if nothing costs anything."""
        return median_low([float(median_low(each)) for each in (*self.joint, *self.own)] or [0.0])


def _levels(costs: Array) -> Array:
    """Of costs [choice, point]: for each rank among the choices, its median over the points."""
    ranked = np.sort(costs, axis=0)
    with np.errstate(invalid="ignore"):
        heights = ranked - ranked[0]
        # A difference within the rounding of its two costs is none.
        told = (heights > 8 * np.finfo(float).eps * np.abs(ranked[0])) & (heights < math.inf)
    rising, counts = np.sort(np.where(told, heights, math.inf), axis=1), told.sum(axis=1)
    ranks = np.flatnonzero(counts)
    return np.unique(rising[ranks, (counts[ranks] - 1) // 2])


def _sampled(factor: Factor) -> Array:
    """Costs [choice, point], from the middle of its box onwards."""
    part = next(pieces({a: at[len(at) // 2 :] for a, at in factor.distinct.items()}, 1, POINTS))
    if factor.choices <= CHOICES:
        symbols = np.indices(factor.counts).reshape(len(factor.counts), -1)
    else:
        # Couplings often reward agreement, so the choices run from all one symbol to fully mixed.
        random = np.random.default_rng(0)
        mixed = random.random((len(factor.counts), CHOICES)) < np.linspace(0, 1, CHOICES)
        symbols = mixed * random.integers(np.array(factor.counts)[:, None], size=mixed.shape)
    shaped = symbols.reshape(*symbols.shape, *(1,) * len(part))
    values = factor.values(part, dict(zip(factor.sites, shaped, strict=True)))
    return values.reshape(len(values), -1)


@once_per_graph
def cost_levels(graph: FactorGraph) -> CostLevels:
    def of(factors: list[Factor]) -> list[Array]:
        return [_levels(_sampled(each)) for each in factors[:: 1 + len(factors) // FACTORS]]

    soft = [factor for factor in graph.factors if factor.term.kind != "forbid"]
    joint = of([factor for factor in soft if len(factor.sites) > 1])
    joint += [_levels(np.append(rule.automaton.cost, 0)[:, None]) for rule in graph.rules]
    own = of([factor for factor in soft if len(factor.sites) == 1])
    return CostLevels(*([each for each in kind if len(each)] for kind in (joint, own)))
