"""Lines for a factor on its own: chains of it where it overlaps itself, and else one column each.

Factors over the same sites go in, and sets of parallel lines come out. A pair makes chains in its
own direction. A larger factor makes strips along an axis, with a phase of the trellis for each row
that it reads.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from gramc.backend.arrays import Array
from gramc.exact.lines.recent import trellis_of
from gramc.exact.trellis import Trellis, TrellisFactor, TrellisTooLarge, Variable
from gramc.exact.trellis.states import row_keys
from gramc.graph.evaluate import Box, box_shape, fixed_index
from gramc.graph.factors import Factor, joint_classes
from gramc.messages.beliefs import Beliefs
from gramc.messages.placing import ParallelLines
from gramc_compiler.ir.reads import Site

SLANTING_LENGTHS = (32, 8)  # in pairs. Chains are cut from the first of these that fits
MOST_ARCS = 2**16
STRIP_ARCS_A_CHOICE = 4  # a strip that needs more than this is not worth having
LINES_A_PIECE = 2**10

Offsets = dict[str, int]


def _offsets(site: Site) -> Offsets:
    return {slot.axis: slot.offset for slot in site.slots}


def _chains(box: Box, inner: Box, step: Offsets, left: Array) -> Iterator[Array]:
    """[chain, link], of the points that lie within `inner`, numbered within the whole box."""
    lead = next(axis for axis in box if step[axis])
    flat_step = sum(step[a] * math.prod(box_shape(box)[n + 1 :]) for n, a in enumerate(box))
    straight = sum(map(abs, step.values())) == 1
    for length in (len(inner[lead]),) if straight else SLANTING_LENGTHS:
        heads = []
        for axis, points in inner.items():
            at = np.arange(len(points))
            ends = at + (length - 1) * step[axis]
            # Chains begin on a lattice, so they never overlap, and mostly lie side by side.
            begins = axis != lead or at // step[axis] % length == 0
            heads.append(at[begins & (ends >= 0) & (ends < len(at))] + points[0] - box[axis][0])
        first = np.ravel_multi_index(np.ix_(*heads), box_shape(box)).ravel()
        links = first[left[first], None] + flat_step * np.arange(length)
        # Every shorter length divides the longer ones, so a chain is left whole or not at all.
        if len(links):
            yield links
            left[links] = False


def _with_labels(trellis: Trellis, phase: int, classes: Array) -> Trellis:
    """The labels of one phase become their classes, and any other phase has one label."""
    first = np.cumsum([0, *(classes.max() + 1 if n == phase else 1 for n in range(trellis.phases))])
    renamed = np.repeat(first[:-1], np.diff(trellis.first_label))
    renamed[trellis.labels_of(phase)] += classes
    layers = tuple(replace(layer, label=renamed[layer.label]) for layer in trellis.layers)
    return replace(trellis, layers=layers, first_label=tuple(first.tolist()), label_values=())


class Oblique:
    """The lines of some factors that have the same sites and the same box."""

    def __init__(self, factors: Sequence[Factor], beliefs: Beliefs) -> None:
        first, self.beliefs = factors[0], beliefs
        self.problem, self.box = first.problem, first.box
        self.sites, self.counts = first.sites, first.counts
        self.names = list(dict.fromkeys(factor.name for factor in factors))
        classes = joint_classes(factors)
        self._class_of, self._costs = classes.of_choice.reshape(self.counts), classes.table()

    def lines(self) -> Iterator[ParallelLines]:
        sites, left = self.sites, np.ones(math.prod(box_shape(self.box)), bool)
        stencil = all(
            _offsets(site).keys() == self.box.keys() and all(s.anchor == "site" for s in site.slots)
            for site in sites
        )
        pair = stencil and len(sites) == 2 and sites[0].field == sites[1].field
        if stencil:
            yield from self._chained(pair, left)
        points = np.flatnonzero(left)
        starts = self._addresses(points)
        if pair:  # as chains of one link, which the kernel for two symbols can take
            gaps = starts[:, 1] - starts[:, 0]
            for gap in np.unique(gaps[gaps != 0]).tolist():
                variables, these = [Variable(0, 1), Variable(0)], gaps == gap
                yield self._lines(variables, points[these, None], starts[these, :1], [gap])
            points, starts = points[gaps == 0], starts[gaps == 0]
        # Where several reads are of one site, the first of them stands for all.
        same = np.column_stack([(starts == read[:, None]).argmax(axis=1) for read in starts.T])
        patterns = row_keys(same, [len(sites)] * len(sites))
        for first in np.unique(patterns, return_index=True)[1]:
            these = patterns == patterns[first]
            own, phases = np.unique(same[first], return_inverse=True)
            variables = [Variable(phase) for phase in phases.tolist()]
            yield self._lines(variables, points[these, None], starts[these][:, own], [0] * len(own))

    def _addresses(self, points: Array) -> Array:
        """Where the beliefs of each site lie, at some points of the box: [point, site]."""
        problem, box = self.problem, self.box
        at = dict(zip(box, np.unravel_index(points, box_shape(box) or 1), strict=False))
        addresses = np.empty((len(points), len(self.sites)), np.intp)
        for number, site in enumerate(self.sites):
            indices = [
                (at[slot.axis] + box[slot.axis][0] + slot.offset) % problem.sizes[slot.axis]
                if slot.anchor == "site"
                else np.array(fixed_index(problem, slot))
                for slot in site.slots
            ]
            addresses[:, number] = self.beliefs.address(site.field, indices)
        return addresses

    def _chained(self, pair: bool, left: Array) -> Iterator[ParallelLines]:
        """Chains of the points at which no read wraps around, which are struck from `left`."""
        box, sites, offsets = self.box, self.sites, [_offsets(site) for site in self.sites]
        inner = {}
        for axis, points in box.items():
            own = [each[axis] for each in offsets]
            stop = min(points.stop, self.problem.sizes[axis] - max(own))
            inner[axis] = range(max(points.start, -min(own)), stop)
        if not all(inner.values()):
            return
        step, variables = self._pair() if pair else self._strip()
        if len({variable.phase for variable in variables}) == len(sites):
            return
        phases, reach = [each.phase for each in variables], max(each.lag for each in variables)
        firsts = [phases.index(phase) for phase in range(max(phases) + 1)]
        strides = [self.beliefs.distance(sites[read].field, step) for read in firsts]
        before = np.multiply(strides, [reach - variables[read].lag for read in firsts])
        try:
            for links in _chains(box, inner, step, left):
                starts = self._addresses(links[:, 0])[:, firsts] - before
                yield self._lines(variables, links, starts, strides)
        except TrellisTooLarge:
            return

    def _pair(self) -> tuple[Offsets, list[Variable]]:
        """The step from a link to the next, and what each read is to the trellis."""
        first, second = map(_offsets, self.sites)
        step = {axis: second[axis] - first[axis] for axis in self.box}
        if next(filter(None, step.values())) > 0:
            return step, [Variable(0, 1), Variable(0)]
        return {axis: -each for axis, each in step.items()}, [Variable(0), Variable(0, 1)]

    def _strip(self) -> tuple[Offsets, list[Variable]]:
        """The same along the axis that leaves the fewest rows, and of those the longest."""

        def rows(axis: str) -> list[tuple[object, ...]]:
            return [(s.field, *(slot for slot in s.slots if slot.axis != axis)) for s in self.sites]

        lead = min(self.box, key=lambda axis: (len(set(rows(axis))), -len(self.box[axis])))
        distinct, along = list(dict.fromkeys(rows(lead))), [_offsets(s)[lead] for s in self.sites]
        return {axis: int(axis == lead) for axis in self.box}, [
            Variable(distinct.index(row), max(along) - offset)
            for row, offset in zip(rows(lead), along, strict=True)
        ]

    def _lines(
        self, variables: list[Variable], links: Array, starts: Array, strides: list[int]
    ) -> ParallelLines:
        """Lines, from a variable for each read, `links` [line, link] and `starts` [line, phase]."""
        distinct, phases = list(dict.fromkeys(variables)), [each.phase for each in variables]
        symbols = np.indices([self.counts[variables.index(each)] for each in distinct])
        classes = self._class_of[tuple(symbols[distinct.index(each)] for each in variables)]
        steady = self._costs.shape[1] == 1
        factor = TrellisFactor(tuple(distinct), self._costs[classes, 0] if steady else None)
        firsts = [phases.index(phase) for phase in range(len(strides))]
        counts, length = [self.counts[read] for read in firsts], links.shape[1] + factor.reach
        most_arcs = min(STRIP_ARCS_A_CHOICE * classes.size, MOST_ARCS)
        trellis, local = trellis_of(counts, [factor], [], length, "free", most_arcs), None
        if not steady:
            met, labels = np.unique(classes.flat[trellis.entries(factor)], return_inverse=True)
            trellis = _with_labels(trellis, factor.phase, labels)
            local = self._local(trellis, factor, met, links)
        fields: list[str | None] = [self.sites[read].field for read in firsts]
        return ParallelLines(self.names, trellis, fields, starts, strides, local, oblique=True)

    def _local(
        self, trellis: Trellis, factor: TrellisFactor, met: Array, links: Array
    ) -> Iterator[Array]:
        for first in range(0, len(links), LINES_A_PIECE):
            some = links[first : first + LINES_A_PIECE].T
            costs = np.zeros((trellis.labels, trellis.length, some.shape[1]))
            for label, own in enumerate(met, trellis.first_label[factor.phase]):
                costs[label, factor.reach :] = self._costs[own][some]
            yield costs
