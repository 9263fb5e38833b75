"""Lines for terms that follow no axis: chains where they join pairs, and else one column each."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from gramc.evaluate import Box, box_shape, checked, fixed_index, pieces, tabulate, varies
from gramc.messages.placing import Lines
from gramc.messages.sheet import Sheet
from gramc.problem import Array, Problem
from gramc_compiler.program import Site, Term
from gramc_compiler.trellis import Factor, Trellis, Variable, build_trellis
from gramc_compiler.trellis.states import row_keys

CHAIN_LENGTHS = (32, 8, 1)  # in pairs. Chains are cut from the first of these that fits
MOST_ARCS = 2**16
LINES_A_PIECE = 2**10


def _addresses(problem: Problem, sheet: Sheet, site: Site, box: Box) -> Array:
    """Of one of a term's sites, at each point of the term's box."""
    points = dict(zip(box, np.ix_(*box.values()), strict=True))
    indices = [
        (points[slot.axis] + slot.offset) % problem.sizes[slot.axis]
        if slot.anchor == "site"
        else np.array(fixed_index(problem, slot))
        for slot in site.slots
    ]
    return np.broadcast_to(sheet.address(site.field, indices), box_shape(box)).ravel()


def _tables(problem: Problem, terms: Sequence[Term], sites: Sequence[Site], box: Box) -> Array:
    """[choice of symbols, point of the box], with one point if the terms are the same at all."""
    counts = [problem.symbols(site.field) for site in sites]
    if not any(varies(problem, term.formula) for term in terms):
        box = {axis: points[:1] for axis, points in box.items()}
    parts = []
    for piece in pieces(box, math.prod(counts)):
        total = sum(checked(t, piece, tabulate(problem, t.formula, sites, piece)) for t in terms)
        whole = np.broadcast_to(total, (*counts, *box_shape(piece)))
        parts.append(whole.reshape(math.prod(counts), -1))
    return np.concatenate(parts, axis=1)


def _local(trellis: Trellis, factor: Factor, tables: Array, points: Array) -> Iterator[Array]:
    """`points` is [line, column], for the last columns of each line."""
    entries, labels = trellis.entries(factor), trellis.labels_of(factor.phase)
    for first in range(0, len(points), LINES_A_PIECE):
        some = points[first : first + LINES_A_PIECE].T
        costs = np.zeros((trellis.labels, trellis.length, some.shape[1]))
        costs[labels, factor.reach :] = tables[:, some][entries]
        yield costs


def _chains(first: Array, step: int) -> Iterator[Array]:
    """Cuts the pairs that begin at the addresses `first` into chains: [chain, pair]."""
    number = np.full(size := first.max() + 1, -1)
    number[first] = np.arange(len(first))
    for length in CHAIN_LENGTHS:
        # Chains begin on a lattice, so they never overlap, and mostly lie side by side.
        heads = first[(number[first] >= 0) & (first // abs(step) % length == 0)]
        addresses = heads[:, None] + step * np.arange(length)
        addresses = addresses[((addresses[:, -1] >= 0) & (addresses[:, -1] < size))]
        addresses = addresses[(number[addresses] >= 0).all(axis=1)]
        if len(addresses):
            yield number[addresses]
            number[addresses] = -1


def oblique_lines(
    problem: Problem, sheet: Sheet, terms: Sequence[Term], sites: Sequence[Site], box: Box
) -> Iterator[Lines]:
    """For terms that read the same sites over the same box."""
    names = list(dict.fromkeys(term.name for term in terms))
    counts = [problem.symbols(site.field) for site in sites]
    starts = np.column_stack([_addresses(problem, sheet, site, box) for site in sites])
    tables = _tables(problem, terms, sites, box)

    def lines(points: Array, step: int, reads: Array) -> Lines:
        """`points` is [line, column]. `reads` names for each read the first that is of its site."""
        own, variable_of = np.unique(reads, return_inverse=True)
        shape = [counts[read] for read in own]
        entries = np.ravel_multi_index(tuple(np.indices(shape)[variable_of]), counts).ravel()
        table = tables if len(own) == len(sites) else tables[entries]
        variables = [Variable(0, 1), Variable(0)] if step else map(Variable, range(len(own)))
        factor = Factor(tuple(variables), table.reshape(shape) if table.shape[1] == 1 else None)
        own, length = own[:1] if step else own, points.shape[1] + factor.reach
        trellis = build_trellis(shape[: len(own)], [factor], [], length, "free", MOST_ARCS)
        local = _local(trellis, factor, table, points) if factor.table is None else None
        fields: list[str | None] = [sites[read].field for read in own]
        heads = np.ascontiguousarray(starts[points[:, :1], own])
        return Lines(names, trellis, fields, heads, [step] * len(own), local, oblique=True)

    left = np.ones(len(starts), bool)
    stencil = all(slot.anchor == "site" for site in sites for slot in site.slots)
    stencil &= len(sites[0].slots) == len(box)
    if len(sites) == 2 and sites[0].field == sites[1].field and stencil:
        steps = starts[:, 1] - starts[:, 0]
        if step := int(np.sort(steps)[len(steps) // 2]):  # any others wrap around
            chained = np.flatnonzero(steps == step)
            for chain in _chains(starts[chained, 0], step):
                yield lines(chained[chain], step, np.arange(2))
            left[chained] = False

    points = np.flatnonzero(left)
    same = np.column_stack([(starts[points] == read[points, None]).argmax(1) for read in starts.T])
    patterns = row_keys(same, [len(sites)] * len(sites))
    for first in np.unique(patterns, return_index=True)[1]:
        yield lines(points[patterns == patterns[first], None], 0, same[first])
