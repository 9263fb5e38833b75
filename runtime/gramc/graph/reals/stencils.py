"""A stencil bound to the places of its variables, and to the values of its coefficients."""

import itertools
import math
from collections.abc import Collection
from functools import cache

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.kernels import emitted_module
from gramc.backend.memory import aligned
from gramc.backend.simd.vector import LANES
from gramc.backend.threads import run_team
from gramc.graph.evaluate import box_of, box_shape, evaluate, over, pieces
from gramc.graph.problem import Fields, Problem
from gramc.graph.reals.layout import Copy, VariableLayout, whole_vectors
from gramc_compiler.codegen.stencils.plan import Coefficient, Stencil, Wanted
from gramc_compiler.ir.reads import Read

SITES_A_TILE = 2**15  # which repay waking a thread
Tile = tuple[int, int, int, int]  # the bounds of its chains, and of its sites


@cache
def _tiles(chains: int, sites: int, reach: int) -> list[list[Tile]]:
    """In rounds, within which no two tiles add to the same place.

    They do not depend on the number of threads, and so neither does any sum.
    """
    pairs = sites // (2 * max(SITES_A_TILE, 2 * reach + 2 * LANES))
    pairs -= pairs % 2 * (pairs > 1)  # so that two threads have as many each
    if not pairs:
        count = min(chains, chains * sites // SITES_A_TILE) or 1
        ends = [chains * n // count for n in range(count + 1)]
        return [[(*own, 0, sites) for own in itertools.pairwise(ends)]]
    # The last stretch may read on into the next variable, so it and the first take turns too.
    ends = [sites * n // (2 * pairs) // LANES * LANES for n in range(2 * pairs)]
    stretches = list(itertools.pairwise([*ends, sites]))
    return [
        [(chain, chain + 1, *own) for chain in range(chains) for own in stretches[turn::2]]
        for turn in (0, 1)
    ]


def coefficient_values(problem: Problem, coefficient: Coefficient, fields: Fields) -> Array:
    """Over the whole of its axes, with length 1 along all of them if it is the same everywhere."""
    box, shape = box_of(problem, coefficient.extent), problem.shape_on(coefficient.extent.axes)
    if box is None:
        return np.zeros((1,) * len(shape))
    corner = evaluate(problem, coefficient.formula, {a: r[:2] for a, r in box.items()}, fields)
    chains, sites = corner.shape[: corner.ndim - len(box)], corner.shape[corner.ndim - len(box) :]
    # The coefficient that reads nothing says where a term applies; others are dropped elsewhere.
    anywhere = coefficient.formula.reads or box_shape(box) == shape
    if math.prod(sites) == 1 and anywhere:
        return corner
    values = np.zeros((*chains, *shape))
    for piece in pieces(box, math.prod(chains)):
        values[over(piece)] = evaluate(problem, coefficient.formula, piece, fields)
    level = anywhere and not chains and np.ptp(values[over(box)]) == 0
    return np.full((1,) * len(shape), corner.flat[0]) if level else values


class BoundStencil:
    def __init__(
        self, problem: Problem, stencil: Stencil, layout: VariableLayout, threads: int
    ) -> None:
        self.stencil, self.layout, self.threads = stencil, layout, threads
        self.kernel = emitted_module(stencil.source).stencil
        self.shape = problem.shape_on(stencil.axes)
        self.sites = math.prod(self.shape)
        self._copies: list[Copy] = []
        self._reads = [self._place(problem, read) for read in stencil.reads]
        self._planes: list[Array] = [np.zeros(0)] * len(stencil.coefficients)
        self._places = np.zeros(len(self._reads) + 3 * len(self._planes) + 1, np.int64)
        self._coefficients = np.zeros(0)

    def _place(self, problem: Problem, read: Read) -> int:
        slots, axes = read.placed, self.stencil.axes
        sizes = problem.shape_on(tuple(slot.axis for slot in slots))
        plain = all(
            slot.anchor == "site"
            and not slot.steps
            and (not slot.offset or slot.axis not in problem.program.periodic)
            and abs(slot.offset) < size
            for slot, size in zip(slots, sizes, strict=True)
        )
        if plain and tuple(slot.axis for slot in slots) == axes:
            offset = sum(slot.offset * math.prod(sizes[n + 1 :]) for n, slot in enumerate(slots))
            self.layout.margin = max(self.layout.margin, whole_vectors(abs(offset)) + LANES)
            return self.layout.places[read.name][0] + offset
        self._copies.append(Copy(problem, read, axes, self.layout))
        return self.layout.places[self._copies[-1]][0]

    def hold(self, problem: Problem, fields: Fields, changed: Collection[str] | None) -> None:
        """Works out the coefficients that read a changed name, or else all of them."""
        stale = [
            (number, each)
            for number, each in enumerate(self.stencil.coefficients)
            if changed is None or any(read.name in changed for read in each.formula.reads)
        ]
        fitting = True
        for number, each in stale:
            values = coefficient_values(problem, each, fields)
            values = values.reshape(math.prod(values.shape[: values.ndim - len(self.shape)]), -1)
            if values.shape == self._planes[number].shape and values.shape[1] > 1:
                self._planes[number][:] = values
            else:
                self._planes[number], fitting = values, False
        if not fitting:
            self._pack()

    def borrow(self, other: "BoundStencil") -> None:
        """Shares the coefficients of the same stencil in another layout."""
        self._planes, self._coefficients = other._planes, other._coefficients
        self._point_to(other._places[len(self._reads) : -1].tolist())

    def _pack(self) -> None:
        """Lays the coefficients end to end. One that is level fills a single vector."""
        places, first = [], 0
        shapes = [(len(plane), whole_vectors(plane.shape[1])) for plane in self._planes]
        self._coefficients = aligned((sum(map(math.prod, shapes)) + LANES,), np.float64)
        for number, (plane, (chains, room)) in enumerate(zip(self._planes, shapes, strict=True)):
            sites = plane.shape[1]
            held = self._coefficients[first : first + chains * room].reshape(chains, room)
            held[:, : sites if sites > 1 else room] = plane
            self._planes[number] = held[:, :sites]
            places += [first, room * (chains > 1), sites > 1]
            first += held.size
        self._point_to(places)

    def _point_to(self, coefficients: list[int]) -> None:
        let, margin = self.stencil.let, self.layout.margin
        reads = (place + margin for place in self._reads)
        self._places[:] = [*reads, *coefficients, self.layout.places[let][0] + margin if let else 0]

    def copy_reads(self, values: Array) -> None:
        for copy in self._copies:
            copy.fill(values, self.threads)

    def arguments(self, values: Array, out: Array) -> tuple[Array, ...]:
        return values, out, self._coefficients, self._places

    def run(self, wanted: Wanted, values: Array, out: Array) -> Array:
        """Gives each chain's sum of the terms, if that is wanted."""
        arguments, chains = self.arguments(values, out), len(values)
        rounds = _tiles(chains, self.sites, self.layout.margin)
        totals = np.zeros((len(rounds[0]), chains))

        def work(member: int, _: object = None) -> None:
            for number in range(
                len(tiles) * member // members, len(tiles) * (member + 1) // members
            ):
                self.kernel(*arguments, totals[number], wanted.value, *tiles[number])

        for tiles in rounds:
            if (members := min(self.threads, len(tiles))) > 1:
                run_team(work, members)
            else:
                work(0)
        if wanted != Wanted.VALUE:
            for copy in self._copies:
                copy.add_back(out, self.threads)
        return np.asarray(totals.sum(axis=0) if len(totals) > 1 else totals[0])
