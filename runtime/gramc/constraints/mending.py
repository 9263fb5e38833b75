"""Makes fields legal without a search, where some symbol is always safe to write.

A factor graph and fields go in. They come out with that symbol wherever a factor was broken.
"""

import math

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.evaluate import Box, box_shape, fixed_index
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.problem import Fields
from gramc.graph.score import score
from gramc_compiler.ir.reads import Site


def mended(graph: FactorGraph, chains: Fields) -> Fields | None:
    """The fields with a safe symbol where a factor was broken; or None if that is not enough."""
    found = graph.couplings
    if not (found.hard and found.sites_connect):
        return None
    chains = {name: field.copy() for name, field in chains.items()}
    count = len(next(iter(chains.values())))
    for factor in (factor for factor in graph.local_factors if not factor.finite):
        box = factor.box
        for site in (site for site in factor.sites if site.field in found.safe):
            broken = factor.values(box, None, chains) == math.inf
            if not broken.any():
                break
            chain, *points = np.nonzero(np.broadcast_to(broken, (count, *box_shape(box))))
            at = _read_by(graph, site, box, points)
            pins = graph.pinned[site.field][at] if site.field in graph.pinned else -1
            chains[site.field][chain, *at] = np.where(pins < 0, min(found.safe[site.field]), pins)
    return None if score(graph, chains).broken else chains


def _read_by(graph: FactorGraph, site: Site, box: Box, points: list[Array]) -> tuple[Array, ...]:
    along = dict(zip(box, points, strict=True))
    return tuple(
        (along[slot.axis] + box[slot.axis].start + slot.offset) % graph.sizes[slot.axis]
        if slot.anchor == "site"
        else np.array(fixed_index(graph, slot))
        for slot in site.slots
    )
