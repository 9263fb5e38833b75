"""A stencil bound to the places of its variables, and to the values of its coefficients."""

import math
from collections.abc import Collection

import numpy as np

from gramc.evaluate import box_of, box_shape, evaluate, fixed_index, over, pieces
from gramc.kernels import emitted_module
from gramc.memory import require_memory
from gramc.problem import Array, Fields, Problem
from gramc.simd.team import run_team
from gramc.simd.vector import LANES
from gramc_compiler.program import Read
from gramc_compiler.smooth.plan import Coefficient, Stencil

SITES_FOR_A_THREAD = 2**17


class Layout:
    """Where each variable lies in a chain's row of numbers."""

    def __init__(self) -> None:
        self.places: dict[object, tuple[int, tuple[int, ...]]] = {}
        self.size = 0
        self.margin = LANES  # on both sides, for what is read off the grid and dropped

    def add(self, name: object, shape: tuple[int, ...], gap: int = LANES) -> None:
        """Whole vectors are stored, so most variables need a gap after them."""
        self.places[name] = self.size, shape
        self.size += math.prod(shape) + gap

    def rows(self, chains: int) -> Array:
        require_memory(24 * chains * self.size, "the real fields and what is derived from them")
        return np.zeros((chains, self.size + 2 * self.margin))

    def view(self, rows: Array, name: object) -> Array:
        first, shape = self.places[name]
        first += self.margin
        return rows[:, first : first + math.prod(shape)].reshape(len(rows), *shape)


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
    def __init__(self, problem: Problem, stencil: Stencil, layout: Layout, threads: int) -> None:
        self.stencil, self.layout, self.threads = stencil, layout, threads
        self.kernels = emitted_module(stencil.source)
        self.shape = problem.shape_on(stencil.axes)
        self.sites = math.prod(self.shape)
        # A read that wraps, stays put or lies across the axes is copied to a place of its own.
        self._copies: dict[object, Array] = {}
        self._flat: list[tuple[object, Array]] | None = None
        self._reads = [self._place(problem, read) for read in stencil.reads]
        self._planes: list[Array] = [np.zeros(0)] * len(stencil.coefficients)
        self._places = np.zeros(len(self._reads) + 3 * len(self._planes) + 1, np.int64)
        self._coefficients = np.zeros(0)

    def _place(self, problem: Problem, read: Read) -> int:
        slots, axes = read.placed, self.stencil.axes
        sizes = problem.shape_on(tuple(slot.axis for slot in slots))
        plain = all(
            slot.anchor == "site"
            and (not slot.offset or slot.axis not in problem.program.periodic)
            and abs(slot.offset) < size
            for slot, size in zip(slots, sizes, strict=True)
        )
        if plain and tuple(slot.axis for slot in slots) == axes:
            offset = sum(slot.offset * math.prod(sizes[n + 1 :]) for n, slot in enumerate(slots))
            self.layout.margin = max(self.layout.margin, abs(offset) + LANES)
            return self.layout.places[read.name][0] + offset
        grids = dict(zip(axes, np.indices(self.shape, sparse=True), strict=True))
        index = [
            grids[slot.axis] + slot.offset % size
            if slot.anchor == "site"
            else fixed_index(problem, slot) % size
            for slot, size in zip(slots, sizes, strict=True)
        ]
        flat = np.broadcast_to(np.ravel_multi_index(index, sizes, mode="wrap"), self.shape)
        self.layout.add(key := (id(self), read), (self.sites,))
        self._copies[key] = self.layout.places[read.name][0] + flat.ravel()
        return self.layout.places[key][0]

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

    def _pack(self) -> None:
        """Lays the coefficients end to end. One that is level fills a single vector."""
        places, first = [place + self.layout.margin for place in self._reads], 0
        self._coefficients = np.zeros(sum(p.size + LANES * len(p) for p in self._planes))
        for number, plane in enumerate(self._planes):
            (chains, sites), room = plane.shape, plane.shape[1] + LANES
            held = self._coefficients[first : first + chains * room].reshape(chains, room)
            held[:, : sites if sites > 1 else room] = plane
            self._planes[number] = held[:, :sites]
            places += [first, room * (chains > 1), sites > 1]
            first += held.size
        let = self.stencil.let
        self._places[:] = [*places, self.layout.places[let][0] + self.layout.margin if let else 0]

    def _cells(self, rows: Array) -> list[tuple[object, Array]]:
        """Where each copy comes from, in all the rows taken flat."""
        if self._flat is None:
            firsts = np.arange(len(rows))[:, None] * rows.shape[1] + self.layout.margin
            self._flat = [(key, (firsts + index).ravel()) for key, index in self._copies.items()]
        return self._flat

    def copy_reads(self, values: Array) -> None:
        for key, cells in self._cells(values):
            self.layout.view(values, key)[:] = values.take(cells).reshape(len(values), -1)

    def arguments(self, values: Array, out: Array, totals: Array) -> tuple[Array | int, ...]:
        return values, out, self._coefficients, self._places, self.sites, totals

    def run(self, name: str, values: Array, out: Array, totals: Array) -> None:
        kernel, chains = getattr(self.kernels, name), len(values)
        arguments = self.arguments(values, out, totals)
        members = min(self.threads, chains, chains * self.sites // SITES_FOR_A_THREAD)
        if members > 1:
            ends = [chains * member // members for member in range(members + 1)]
            run_team(lambda member, _: kernel(*arguments, *ends[member : member + 2]), members)
        else:
            kernel(*arguments, 0, chains)
        if name != "value":
            for key, cells in self._cells(out):
                np.add.at(out.reshape(-1), cells, self.layout.view(out, key).ravel())
