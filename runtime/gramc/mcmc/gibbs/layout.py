"""Where each site of a lattice is stored.

A group of chains is laid out as one padded, flat sequence of cells, in which every neighbour is a
fixed distance away. Rows are padded so that a cell's colour is its place modulo the colours, and
each colour is stored on its own. So a kernel sees the same unit-stride loop whatever the number of
axes, the sizes or the number of chains. Padding holds "off the grid", or beyond the ends of a
periodic axis, ghosts: copies of the sites at the other end. Chains follow one another, but many
of a tiny grid are interleaved, so that a vector holds one site of each.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import as_strided

from gramc.backend.arrays import Array
from gramc.backend.simd.vector import LANES
from gramc.graph.evaluate import Box, over
from gramc.graph.factor_graph import FactorGraph
from gramc_compiler.codegen.sites.plan import LatticePlan, Step

SLAB = 2**16  # sites moved at a time, to bound the temporaries
ALIGNMENT = 512  # cells; the widest vector
MOST_INTERLEAVED, WORTH_IT = 9, 1.4  # colours, by which its memory grows; the least gain


class LatticeLayout:
    """The strides, padding and ghosts of one group of chains."""

    def __init__(self, graph: FactorGraph, plan: LatticePlan, chains: int) -> None:
        """`chains` is the number in a group."""
        self.axes, self.colours, self.chains = plan.axes, plan.colours, chains
        self.shape = tuple(graph.sizes[axis] for axis in plan.axes)
        self.periodic = tuple(axis in graph.program.periodic for axis in plan.axes)
        # On a free axis, one band of padding serves the end of a row and the start of the next.
        self.reach = tuple(map(min, plan.reach, self.shape))
        # Where the colouring does not close around a ring, its last sites are updated apart.
        self.seams = tuple(
            reach if ring and size * weight % self.colours else 0
            for size, reach, ring, weight in zip(
                self.shape, self.reach, self.periodic, plan.weights, strict=True
            )
        )
        padded = [
            size + reach * (2 if ring else 1)
            for size, reach, ring in zip(self.shape, self.reach, self.periodic, strict=True)
        ]
        interleaved = self._better_interleaved(padded, ALIGNMENT if plan.packed else LANES)
        self.interleaved = interleaved
        strides, extent = [], chains * self.colours if interleaved else 1
        for size, weight in zip(reversed(padded), reversed(plan.weights), strict=True):
            strides.append(extent + (weight - extent) % self.colours)
            extent = strides[-1] * size
        self.strides = tuple(reversed(strides))
        self.chain_stride = self.colours if interleaved else extent
        margin = int(np.dot(self.reach, self.strides)) + ALIGNMENT * self.colours
        self.origin = -(-margin // (ALIGNMENT * self.colours)) * ALIGNMENT * self.colours
        cells = (
            self.origin
            + (1 if interleaved else chains) * extent
            + margin
            + ALIGNMENT * self.colours
        )
        self.length = -(-cells // (ALIGNMENT * self.colours)) * ALIGNMENT  # of one colour
        # Planes a whole number of pages apart would all compete for one set of the cache.
        self.length += 0 if plan.packed else LANES
        self.span = self.length * self.colours

    def _better_interleaved(self, padded: list[int], lanes: int) -> bool:
        """Whether padding and seams would waste more lanes than one part-full vector does."""
        wasted = math.prod(padded) / math.prod(self.shape) * 2 ** np.count_nonzero(self.seams)
        few = self.colours <= MOST_INTERLEAVED and self.chains >= lanes
        return bool(few and wasted > WORTH_IT * (1 + lanes / self.chains))

    def stored(self, flat: Array) -> Array:
        return np.asarray(flat % self.colours * self.length + flat // self.colours)

    def places(self, index: Sequence[Array]) -> Array:
        """Where sites are stored, [chain, ...], from their index along each axis."""
        flat = self.origin + sum(map(np.multiply, index, self.strides))
        return self.stored(np.add.outer(np.arange(self.chains) * self.chain_stride, flat))

    def all_places(self, ghosts: bool) -> Array:
        """[chain, *axes], perhaps with the ghosts beyond both ends of each ring."""
        bands = np.multiply(self.reach, self.periodic) * ghosts
        return self.places(np.ix_(*map(np.arange, -bands, self.shape + bands)))

    def offsets(self, steps: list[Step]) -> Array:
        """[colour, step]: from a site's place within its colour to where its neighbour is."""
        distances = np.clip(steps, np.negative(self.reach), self.reach) @ np.array(self.strides)
        return self.stored(np.arange(self.colours)[:, None] + distances)

    def slabs(self, values_a_site: int = 1) -> Iterator[Box]:
        rows = range(self.shape[0])
        sites = SLAB * min(values_a_site, 4) // values_a_site  # or Python's share would grow
        step = max(1, sites // self.strides[0]) if self.chains == 1 else len(rows)
        for first in range(0, len(rows), step):
            sides = rows[first : first + step], *map(range, self.shape[1:])
            yield dict(zip(self.axes, sides, strict=True))

    def _open(self, cells: Array, slab: Box) -> tuple[Array, Array, Array]:
        """The stored cells of a slab, a copy of them in flat order, and its sites in that copy."""
        rows = slab[self.axes[0]]
        shape, strides = (
            (self.chains, len(rows), *self.shape[1:]),
            (self.chain_stride, *self.strides),
        )
        first = self.origin + rows.start * self.strides[0]
        last = first + int(np.dot(np.subtract(shape, 1), strides))
        stored = cells.reshape(*cells.shape[:-1], self.colours, self.length)
        stored = stored[..., first // self.colours : last // self.colours + 1]
        flat = np.empty((*cells.shape[:-1], stored.shape[-1], self.colours), cells.dtype)
        for colour in range(self.colours):
            flat[..., colour] = stored[..., colour, :]
        sites = as_strided(
            flat[..., 0, first % self.colours :],
            (*cells.shape[:-1], *shape),
            (*flat.strides[:-2], *(stride * flat.itemsize for stride in strides)),
        )
        return stored, flat, sites

    def write(self, cells: Array, values: Callable[[Box], Array]) -> None:
        """Fills [..., span] from each slab's values, [..., chain, *axes]. Ghosts are left."""
        for slab in self.slabs(math.prod(cells.shape[:-1])):
            stored, flat, sites = self._open(cells, slab)
            sites[...] = values(slab)
            for colour in range(self.colours):
                stored[..., colour, :] = flat[..., colour]

    def read(self, cells: Array) -> Array:
        """[..., span] as [..., chain, *axes]."""
        found = np.empty((*cells.shape[:-1], self.chains, *self.shape), cells.dtype)
        for slab in self.slabs(math.prod(cells.shape[:-1])):
            found[over(slab)] = self._open(cells, slab)[2]
        return found

    def copy_ghosts(self, cells: Array) -> None:
        ghosts, originals = self.ghosts
        cells[..., ghosts] = cells[..., originals]

    @cached_property
    def ghosts(self) -> tuple[Array, Array]:
        """Where each ghost is stored, and where its original is."""
        inner = [np.arange(size) for size in self.shape]
        outer = [
            np.arange(-reach, size + reach) if ring else np.arange(size)
            for size, reach, ring in zip(self.shape, self.reach, self.periodic, strict=True)
        ]
        ghosts, originals = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
        for axis, size in enumerate(self.shape):
            band = outer[axis][(outer[axis] < 0) | (outer[axis] >= size)]
            index = np.ix_(*inner[:axis], band, *outer[axis + 1 :])
            ghosts.append(self.places(index).ravel())
            originals.append(self.places(list(map(np.mod, index, self.shape))).ravel())
        return np.concatenate(ghosts), np.concatenate(originals)

    def phases(self, apart: dict[str, set[int]]) -> Iterator[list[Array]]:
        """The parts of the grid that are swept one after another, as flags along each axis."""
        classes = []
        for axis, size, seam in zip(self.axes, self.shape, self.seams, strict=True):
            rest = np.ones(size, bool)
            rest[list(apart.get(axis, ()))] = False
            before_seam = np.arange(size) < size - seam if seam else np.True_
            alone = (np.arange(size) == index for index in sorted(apart.get(axis, ())))
            classes.append(
                [
                    flags
                    for flags in (rest & before_seam, rest & ~before_seam, *alone)
                    if flags.any()
                ]
            )
        return map(list, itertools.product(*classes))
