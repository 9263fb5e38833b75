"""Makes fields legal without a search, where some symbol is always safe to write."""

import math

import numpy as np

from gramc.energy.evaluate import Box, box_of, box_shape, evaluate, fixed_index
from gramc.energy.score import score
from gramc.energy.survey import has_finite_data, local_terms, survey
from gramc.problem import Array, Fields, Problem
from gramc_compiler.program import Site


def mended(problem: Problem, chains: Fields) -> Fields | None:
    """With a safe symbol where a term was broken; or None if that does not make all legal."""
    found = survey(problem)
    if not (found.hard and found.sites_connect):
        return None
    chains = {name: field.copy() for name, field in chains.items()}
    count = len(next(iter(chains.values())))
    for term in local_terms(problem):
        box = box_of(problem, term.extent)
        if box is None or (term.formula.bounded and has_finite_data(problem, term)):
            continue
        for site in (site for site in problem.unknowns(term) if site.field in found.safe):
            broken = evaluate(problem, term.formula, box, chains) == math.inf
            if not broken.any():
                break
            chain, *points = np.nonzero(np.broadcast_to(broken, (count, *box_shape(box))))
            at = _read_by(problem, site, box, points)
            pins = problem.pinned[site.field][at] if site.field in problem.pinned else -1
            chains[site.field][chain, *at] = np.where(pins < 0, min(found.safe[site.field]), pins)
    return None if score(problem, chains).broken else chains


def _read_by(problem: Problem, site: Site, box: Box, points: list[Array]) -> tuple[Array, ...]:
    along = dict(zip(box, points, strict=True))
    return tuple(
        (along[slot.axis] + box[slot.axis].start + slot.offset) % problem.sizes[slot.axis]
        if slot.anchor == "site"
        else np.array(fixed_index(problem, slot))
        for slot in site.slots
    )
