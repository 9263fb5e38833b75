"""The beliefs of message passing, for all fields in one flat array.

The factors that read one site go in, as each site's first costs. Costs and labels come out.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.kernels import Kernel
from gramc.backend.memory import aligned, require_memory
from gramc.backend.simd.memory import load
from gramc.backend.simd.vector import LANES, cast, total, where
from gramc.graph.costs import site_costs, whole_box
from gramc.graph.evaluate import COSTS_A_PIECE, box_slices, pieces, place
from gramc.graph.factors import Factor
from gramc.graph.problem import Fields, Problem, position_type
from gramc_compiler.errors import Infeasible

CONFLICTING = 128  # strides that are multiples of this crowd into a few sets of the cache


def largest_finite(costs: Array) -> float:
    largest = costs.max(initial=0)
    return float(largest if largest < math.inf else costs.max(initial=0, where=costs < math.inf))


def lowered(costs: Array, ceiling: float) -> Array:
    """Infinite costs stay so."""
    return np.where(costs < math.inf, np.minimum(costs, ceiling), costs)


def _strides(shape: tuple[int, ...]) -> list[int]:
    """The strides of planes, then of each axis. Those too short for the lanes lie outermost."""
    strides, stride = [0] * len(shape), 1
    for axis in sorted(range(len(shape)), key=lambda axis: (shape[axis] < LANES, -axis)):
        strides[axis], stride = stride, stride * shape[axis]
        stride += LANES * (stride % CONFLICTING == 0)
    return [-(-stride // LANES) * LANES, *strides]


@Kernel
def _sum_of_ones(values: Array, first: int, plane: int, decoded: bool) -> float:
    """The sum of binary beliefs at the sites whose decoded label, or else best label, is 1."""
    sums = cast(0, np.float64)
    for at in range(first, first + plane, LANES):
        part = load(values, at)
        ones = (load(values, at + plane) if decoded else -part) > 0
        sums += cast(where(ones, part, 0), np.float64)
    return float(total(sums))


class Beliefs:
    """The beliefs of each field: a plane of costs for each symbol, and then one of labels.

    If `binary`, there is a single plane of costs: the second symbol's less the first's.
    """

    def __init__(self, problem: Problem, fields: list[str]) -> None:
        self.problem, self.fields = problem, fields
        self.strides = {name: _strides(problem.shape(name)) for name in fields}
        self._bases, self.size = {}, 0
        for name, (plane, *_) in self.strides.items():
            self._bases[name] = self.size
            self.size += plane * (problem.symbols(name) + 1)

    @cached_property
    def crossings(self) -> Array:
        """How many of the oblique lines that have been placed meet each site."""
        return np.zeros(self.size, np.int32)

    def address(self, name: str, indices: list[Array]) -> Array:
        steps = zip(indices, self.strides[name][1:], strict=True)
        return np.asarray(self._bases[name] + sum(index * stride for index, stride in steps))

    def distance(self, name: str, step: dict[str, int]) -> int:
        """The distance between the addresses of two sites that are a step apart."""
        axes = zip(self.problem.program.fields[name].axes, self.strides[name][1:], strict=True)
        return sum(step[axis] * stride for axis, stride in axes)

    def _planes(self, name: str) -> Array:
        shape = 2 if self.binary else self.problem.symbols(name) + 1, *self.problem.shape(name)
        strides = [stride * self.values.itemsize for stride in self.strides[name]]
        return np.lib.stride_tricks.as_strided(self.values[self._bases[name] :], shape, strides)

    def fill(
        self, unary: list[Factor], temperature: float, ceiling: float, real: Any, binary: bool
    ) -> None:
        """Starts the beliefs from the factors that read one site each, and from the pins. No finite
        one is more than `ceiling` above its site's least."""
        require_memory(3 * self.size * np.dtype(real).itemsize, "the beliefs and messages")
        self.real, self.binary, self.values = real, binary, aligned((self.size,), real)
        floors = []
        self.spread = 0.0  # the sum of each site's largest finite cost, above its least
        self.forbids = False  # whether any is infinite
        for name in self.fields:
            symbols, pins = self.problem.symbols(name), self.problem.pinned.get(name)
            planes = self._planes(name)[:-1]
            for piece in pieces(whole_box(self.problem, name), symbols, COSTS_A_PIECE):
                costs, at = site_costs(self.problem, name, unary, piece), box_slices(piece)
                if pins is not None:
                    for symbol in range(symbols):
                        costs[symbol][(pins[at] >= 0) & (pins[at] != symbol)] = math.inf
                if temperature != 1:
                    costs /= temperature
                least = costs.min(axis=0)
                if (floor := float(least.sum())) == math.inf:
                    site = place(piece, np.isinf(least))
                    raise Infeasible(f"no symbol of `{name}` is allowed{site}")
                costs -= least
                if forbids := costs.max() == math.inf:
                    self.forbids = True
                legal = costs < math.inf if forbids else True
                np.minimum(costs, ceiling, out=costs, where=legal)
                most = np.where(legal, costs, 0) if forbids else costs
                floors.append(floor)
                self.spread += float((most if binary else most.max(axis=0)).sum())
                with np.errstate(over="ignore"):  # then `spread` tells that `real` will not do
                    planes[:, *at] = np.subtract(costs[1], costs[0], out=least) if binary else costs
        self.floor = math.fsum(floors)  # the sum of each site's least cost, which is taken out

    def costs(self, name: str) -> Array:
        """A field's beliefs as costs [symbol, *sites]."""
        planes = self._planes(name)[:-1]
        return np.concatenate([np.zeros_like(planes), planes]) if self.binary else planes

    def above_zeros(self, decoded: bool) -> float:
        """If `binary`, the beliefs of the decoded labels, or else of each site's best label,
        less those of the first symbol."""
        planes = ((at, self.strides[name][0]) for name, at in self._bases.items())
        return sum(float(_sum_of_ones(self.values, *plane, decoded)) for plane in planes)

    def labels(self, names: list[str]) -> Fields:
        """The labels that were last decoded."""
        return {
            name: self._planes(name)[-1].astype(position_type(self.problem.symbols(name)), "C")
            for name in names
        }

    def label_by_least(self, name: str) -> None:
        self._planes(name)[-1] = self.costs(name).argmin(axis=0)
