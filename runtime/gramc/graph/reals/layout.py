"""Where variables lie in a chain's row of numbers, and the copies that some reads need there."""

import itertools
import math
import operator

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.memory import aligned, require_memory
from gramc.backend.pieces import in_pieces
from gramc.backend.simd.vector import LANES
from gramc.graph.evaluate import fixed_index
from gramc.graph.problem import Problem
from gramc_compiler.ir.reads import Read, Slot

_WHOLE = slice(None), slice(None)


def whole_vectors(count: int) -> int:
    return -(-count // LANES) * LANES


class VariableLayout:
    """Variables begin on cache lines, since a vector that straddles two costs two accesses."""

    def __init__(self) -> None:
        self.places: dict[object, tuple[int, tuple[int, ...]]] = {}
        self.size = 0
        self.margin = LANES  # on both sides, for what is read off the grid and dropped

    def add(self, name: object, shape: tuple[int, ...], gap: int = LANES) -> None:
        """Whole vectors are stored, so most variables need a gap after them. Those that have none
        lie end to end."""
        self.size = whole_vectors(self.size) if gap else self.size
        self.places[name] = self.size, shape
        self.size += math.prod(shape) + gap

    def rows(self, chains: int) -> Array:
        """[2, chain, place], for values and slopes: one block is likelier to get large pages."""
        require_memory(24 * chains * self.size, "the real fields and what is derived from them")
        return aligned((2, chains, whole_vectors(self.size) + 2 * self.margin), np.float64)

    def view(self, rows: Array, name: object) -> Array:
        first, shape = self.places[name]
        first += self.margin
        return rows[:, first : first + math.prod(shape)].reshape(len(rows), *shape)


class Copy:
    """A read that wraps, reflects, stays put or lies across a stencil's axes, in its own place."""

    def __init__(
        self, problem: Problem, read: Read, axes: tuple[str, ...], layout: VariableLayout
    ) -> None:
        self.layout, self.name = layout, read.name
        layout.add(self, problem.shape_on(axes))
        self._fixed = tuple(
            slice(None)
            if slot.anchor == "site"
            else fixed_index(problem, slot) % problem.sizes[slot.axis]
            for slot in read.placed
        )
        moving = {slot.axis: slot for slot in read.placed if slot.anchor == "site"}
        self._order = 0, *(1 + list(moving).index(axis) for axis in axes if axis in moving)
        self._lacking = tuple(1 + n for n, axis in enumerate(axes) if axis not in moving)
        self._widened = tuple(slice(None) if axis in moving else None for axis in axes)
        # The first axis holds the chains.
        along = [[_WHOLE], *(_stretches(moving.get(a), problem.sizes[a]) for a in axes)]
        self._blocks = [tuple(zip(*block, strict=True)) for block in itertools.product(*along)]

    def _views(self, rows: Array) -> tuple[Array, Array]:
        """The copy, and the variable with its axes lined up with the copy's."""
        source = self.layout.view(rows, self.name)[:, *self._fixed].transpose(self._order)
        return self.layout.view(rows, self), source[:, *self._widened]

    def fill(self, values: Array, threads: int) -> None:
        copy, source = self._views(values)
        if self._lacking:
            source = np.broadcast_to(source, copy.shape)
        for own, read in self._blocks:
            in_pieces(np.copyto, threads, copy[own], source[read])

    def add_back(self, slopes: Array, threads: int) -> None:
        copy, source = self._views(slopes)
        if self._lacking:
            copy = copy.sum(axis=self._lacking, keepdims=True)
        for own, read in self._blocks:
            in_pieces(operator.iadd, threads, source[read], copy[own])


def _stretches(slot: Slot | None, size: int) -> list[tuple[slice, slice]]:
    """Stretches of sites along an axis, each with the stretch that it reads, up or down."""
    if slot is None or not (slot.offset or slot.steps):
        return [_WHOLE]
    places, found, first = slot.index(np.arange(size), size) % size, [], 0
    steps = np.append(np.diff(places), 0)
    while first < size:
        step = -1 if steps[first] == -1 else 1
        count = 1 + int(np.argmax(steps[first:] != step))
        stop = int(places[first]) + step * count
        found.append(
            (slice(first, first + count), slice(places[first], None if stop < 0 else stop, step))
        )
        first += count
    return found
