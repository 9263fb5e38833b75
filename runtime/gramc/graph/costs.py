"""The local costs of a field: those of each symbol at each site.

Factors go in, with the other sites held or averaged over, and an array of costs comes out.
"""

import itertools
import math
from collections.abc import Iterable, Iterator

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.evaluate import (
    COSTS_A_PIECE,
    Box,
    box_shape,
    box_slices,
    fixed_index,
    pieces,
    window,
)
from gramc.graph.factors import Factor
from gramc.graph.problem import Fields, Problem
from gramc_compiler.codegen.sites.plan import SOFTENED
from gramc_compiler.ir.reads import Site, Slot


def whole_box(problem: Problem, name: str) -> Box:
    return {axis: range(problem.sizes[axis]) for axis in problem.program.fields[name].axes}


def placements(problem: Problem, site: Site, box: Box, within: Box) -> Iterator[tuple[Box, Box]]:
    """The parts of a term's box that put `site` within a region, and where in it they put it."""
    options: list[list[tuple[range | None, range]]] = []
    for slot in site.slots:
        region, size = within[slot.axis], problem.sizes[slot.axis]
        if slot.anchor != "site":
            at = fixed_index(problem, slot) - region.start
            options.append([(None, range(at, at + 1))] if 0 <= at < len(region) else [])
            continue
        ring, sites = slot.axis in problem.program.periodic, box[slot.axis]
        options.append([])
        for shift in (slot.offset % size, slot.offset % size - size) if ring else (slot.offset,):
            part = range(
                max(sites.start, region.start - shift), min(sites.stop, region.stop - shift)
            )
            if part:
                first = part.start + shift - region.start
                options[-1].append((part, range(first, first + len(part))))
    for choice in itertools.product(*options):
        axes = [slot.axis for slot in site.slots]
        parts = {axis: part for axis, (part, _) in zip(axes, choice, strict=True) if part}
        places = dict(zip(axes, (place for _, place in choice), strict=True))
        yield box | parts, {axis: places[axis] for axis in within}


def add_at(into: Array, places: Box, site: Site, box: Box, values: Array) -> None:
    """Adds values over a term's box to the places of one of its sites, summing over other axes."""
    moving = {slot.axis for slot in site.slots if slot.anchor == "site"}
    leading = values.ndim - len(box)
    if others := [n for n, axis in enumerate(box, leading) if axis not in moving]:
        repeats = math.prod(box_shape(box)[n - leading] // values.shape[n] for n in others)
        values = values.sum(axis=tuple(others)) * repeats
    kept = [axis for axis in box if axis in moving]
    values = values.transpose(
        *range(leading), *(leading + kept.index(a) for a in places if a in moving)
    )
    values = np.expand_dims(
        values, [n for n, axis in enumerate(places, leading) if axis not in moving]
    )
    into[(slice(None),) * (into.ndim - len(places)) + box_slices(places)] += values


def site_costs(
    problem: Problem,
    name: str,
    factors: Iterable[Factor],
    within: Box | None = None,
    held: Fields | None = None,
    averaged: Fields | None = None,
) -> Array:
    """[symbol, *chains, *within] in float64. Other unknown sites are `held` at [chain, *sites], or
    `averaged` over probabilities [symbol, chain, *sites]."""
    within = within or whole_box(problem, name)
    symbols = problem.symbols(name)
    chains = held[name].shape[:1] if held else averaged[name].shape[1:2] if averaged else ()
    costs = np.zeros((symbols, *chains, *box_shape(within)))
    for factor in factors:
        box, sites = factor.box, factor.sites
        for number, site in enumerate(sites):
            if site.field != name:
                continue
            for part, _ in placements(problem, site, box, within):
                for piece in pieces(part, symbols * math.prod(chains), COSTS_A_PIECE):
                    own = np.arange(symbols).reshape(-1, *(1,) * (len(chains) + len(piece)))
                    if averaged:
                        values = _averaged(factor, site, piece, own, averaged)
                    else:
                        values = _held(factor, site, piece, own, held or {})
                    # Where two reads are of one site, the term is counted at the first of them.
                    for earlier in sites[:number]:
                        values = np.where(_coincide(problem, site, earlier, piece), 0, values)
                    places = next(placements(problem, site, piece, within))[1]
                    values = values.reshape((1,) * (own.ndim - values.ndim) + values.shape)
                    add_at(costs, places, site, piece, values)
    return costs


def _coincide(problem: Problem, first: Site, second: Site, box: Box) -> Array:
    def index(slot: Slot) -> Array:
        return window(problem, np.arange(problem.sizes[slot.axis]), [slot], box)

    same = np.array(first.field == second.field)
    for one, other in zip(first.slots, second.slots, strict=True) if same else ():
        same = same & (index(one) == index(other))
    return same


def _held(factor: Factor, site: Site, box: Box, own: Array, held: Fields) -> Array:
    problem, chosen = factor.problem, {site: own}
    for other in factor.sites:
        if other != site and (same := _coincide(problem, site, other, box)).any():
            chosen[other] = np.where(
                same, own, window(problem, held[other.field], other.slots, box)
            )
    return factor.values(box, chosen, held)


def _averaged(factor: Factor, site: Site, box: Box, own: Array, averaged: Fields) -> Array:
    problem, others = factor.problem, [other for other in factor.sites if other != site]
    total = np.zeros(())
    for choice in itertools.product(*(range(problem.symbols(other.field)) for other in others)):
        chosen, weight = {site: own}, np.ones(())
        for other, symbol in zip(others, choice, strict=True):
            chance = window(problem, averaged[other.field][symbol], other.slots, box)
            for earlier, its in chosen.items():
                chance = np.where(_coincide(problem, earlier, other, box), its == symbol, chance)
            chosen[other], weight = np.array(symbol), weight * chance
        values = factor.values(box, chosen)
        total = total + weight * (
            np.where(np.isinf(values), SOFTENED, values) if others else values
        )
    return total
