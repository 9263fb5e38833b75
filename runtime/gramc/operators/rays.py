"""`rays` and `back_rays`: an image's integrals along given segments, and their adjoint.

In come each ray's two ends, and perhaps its time of flight. Out comes an `Operator`.

Going forwards, a thread takes whole rays. Going back, it takes whole planes of the rays that cross
them fastest. So every sum has one order, however many threads there are.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.memory import aligned
from gramc.backend.simd.vector import LANES
from gramc.backend.threads import run_team
from gramc.operators.arguments import Arguments
from gramc.operators.base import Adjoint, Operator, Shape
from gramc.operators.joseph import Packing, Weighing, add_unpacked, pack, tracer
from gramc.operators.profiles import SIGMA_PER_FWHM
from gramc.operators.ray_tables import (
    FIRST,
    LAST,
    MISSES,
    RAYS_A_PIECE,
    Segments,
    sorted_rays,
    table_of,
)
from gramc.operators.shifts import team_size
from gramc_compiler.errors import DataError

SIGMAS = 3.5  # on each side of a ray's centre; beyond them lies 0.05% of the weight
MOST_VOXELS_IN_DOUBLE = 2**16  # a larger volume is bound by memory, and is traced in float32
MOST_RAYS_IN_TABLES = 2**22  # of more, tables are made anew for each pass, to save 32 bytes a ray
RAYS_A_SUBSET = 100  # at least
LARGEST_INDEX = 2**31 - 1
_FARTHEST = 1e12  # voxels, within which float64 places a ray to a thousandth of one


def rays(given: Arguments, shape: Shape, threads: int, _: object) -> Operator:
    if len(shape) not in (2, 3) or len(given.result_shape) != 1:
        raise DataError(f"`{given.operator}` has an image of two or three axes, and rays on one")
    voxel = given.array("voxel").astype(float) if "voxel" in given else np.ones(())
    if voxel.shape not in ((), (1,), (len(shape),)) or voxel.min() <= 0:
        wanted = f"one number above 0, or one for each of {len(shape)} axes"
        raise given.fault("voxel", f"must be {wanted}, not {voxel.tolist()}"[:200])
    voxel = np.append(np.broadcast_to(voxel.min(), 3 - len(shape)), voxel * np.ones(len(shape)))
    start, end = (np.ascontiguousarray(given.array(name)) for name in ("start", "end"))
    for name, points in (("start", start), ("end", end)):
        if points.shape != (wanted_shape := (*given.result_shape, len(shape))):
            raise given.fault(
                name,
                f"must have the shape {list(wanted_shape)}, with a coordinate for each axis of the "
                f"image, not {list(points.shape)}",
            )
        if max(float(points.max()), -float(points.min())) > _FARTHEST * voxel.min():
            raise given.fault(name, f"lies past the limit of {_FARTHEST:g} voxels")
    tof, sigma, width = _timing(given, len(start))
    # Under a sharp edge, the last plane that counts must do so in full.
    reach = SIGMAS * sigma + width / 2 + math.hypot(*voxel) * (sigma < voxel.max())
    lines = Segments(start, end, tof, (1, *shape)[-3:], voxel, reach if sigma else math.inf)
    return Rays(lines, shape, sigma, width, threads)


def back_rays(given: Arguments, shape: Shape, threads: int, borders: object) -> Operator:
    return Adjoint(rays(replace(given, result_shape=shape), given.result_shape, threads, borders))


def _timing(given: Arguments, count: int) -> tuple[Array, float, float]:
    """Each ray's centre; and the normal's deviation and the bin's width, 0 where there is none."""
    tof = given.array("tof") if "tof" in given else np.zeros(())
    if tof.shape not in ((), (count,)):
        raise given.fault("tof", f"must have one number for each of {count} rays, not {tof.shape}")
    endless = "tof_fwhm" in given and np.array_equal(given.values["tof_fwhm"], math.inf)
    fwhm = 0 if endless else given.size("tof_fwhm", may_be_zero=True)
    if not (fwhm or endless) and tof.any():
        raise given.fault("tof", "needs a `tof_fwhm` above 0. One of inf leaves the timing out.")
    width = given.size("tof_width", may_be_zero=True)
    return np.broadcast_to(tof, count), fwhm * SIGMA_PER_FWHM, width


class Rays(Operator):
    split_axis: int | None = -1

    def __init__(
        self, lines: Segments, shape: Shape, sigma: float, width: float, threads: int
    ) -> None:
        super().__init__(shape, (len(lines.start),), 0)
        self._lines, self._widths, self._threads = lines, (sigma, width), threads
        self.most_subsets = len(lines.start) // RAYS_A_SUBSET
        self._packings = [Packing.of(lines.shape, axis) for axis in range(3)]
        if max(len(lines.start), *(each.size for each in self._packings)) > LARGEST_INDEX:
            raise DataError("`rays` takes up to 2 billion rays, and 1 billion voxels")
        self._real = np.float64 if math.prod(shape) <= MOST_VOXELS_IN_DOUBLE else np.float32
        self.rounding = float(np.finfo(self._real).eps)
        # A narrow bin only adds its variance, and a difference of erfs would lose digits.
        is_normal = 2 * width <= sigma and sigma >= math.hypot(*lines.voxel)
        self._weighing: Weighing = "normal" if is_normal else "binned" if sigma else "even"
        self._timing = math.hypot(sigma, is_normal * width / math.sqrt(12)), width
        self._tables: dict[int, Array] = {}  # by each piece's first place in that order
        self._spare: list[Array] = []  # packed volumes, whose fresh pages would cost a pass

    @cached_property
    def _sorted(self) -> tuple[Array, Array]:
        return sorted_rays(self._lines, self._threads)

    @cached_property
    def _results(self) -> Array | None:
        """The place of each one's result, in their order; None if that is the results' own."""
        return self._sorted[0]

    @cached_property
    def _borders(self) -> list[int]:
        """In their order, the rays along the axis n are borders[n]:borders[n + 1]."""
        return [int(np.count_nonzero(self._sorted[1] < axis)) for axis in range(MISSES + 1)]

    def partition(self, count: int) -> list[Array]:
        return [self._sorted[0][number::count] for number in range(count)]

    def subset(self, indices: Array) -> Operator:
        part = Rays(self._lines, self.operand_shape, *self._widths, self._threads)
        axes, part._results = self._sorted[1][indices], None
        if (axes[1:] < axes[:-1]).any():  # another operator on the same axis dealt them out
            part._results = np.argsort(axes, kind="stable")
            indices = indices[part._results]
        part._sorted, part._spare = (indices, axes), self._spare
        part.result_shape, part.split_axis = (len(indices),), None
        return part

    def forward_into(self, out: Array, x: Array) -> None:
        for found, volume in zip(out, x, strict=True):
            self._project(found, np.ascontiguousarray(volume).reshape(-1))

    def add_adjoint(self, out: Array, y: Array) -> None:
        for volume, given in zip(out, y, strict=True):
            assert volume.flags.c_contiguous
            self._back_project(volume.reshape(-1), given)

    def _forward(self, stack: Array) -> Array:
        self.forward_into(found := np.empty((len(stack), *self.result_shape), stack.dtype), stack)
        return found

    def _adjoint(self, stack: Array) -> Array:
        self.add_adjoint(found := np.zeros((len(stack), *self.operand_shape), stack.dtype), stack)
        return found

    def _project(self, found: Array, volume: Array) -> None:
        def trace(axis: int, own: slice) -> None:
            values = np.zeros(own.stop - own.start, self._real)
            self._trace(False, axis, packed[axis], values, own, 0, self._packings[axis].planes)
            found[self._places(own)] = values

        with self._packed() as packed:
            self._share(
                [
                    partial(pack, packed[axis], volume, self._packings[axis], *layers)
                    for axis in packed
                    for layers in self._stretches(self._packings[axis].us + 2)
                ]
            )
            self._share([partial(trace, n, own) for n in packed for own in self._pieces(n)])
        found[self._places(slice(self._borders[-1], None))] = 0

    def _back_project(self, volume: Array, given: Array) -> None:
        def trace(axis: int, begin: int, end: int) -> None:
            packing = self._packings[axis]
            packed[axis][: packing.size].reshape(-1, packing.planes, packing.row)[:, begin:end] = 0
            for own in self._pieces(axis):
                values = given[self._places(own)].astype(self._real)
                self._trace(True, axis, packed[axis], values, own, begin, end)

        with self._packed() as packed:
            self._share([partial(trace, axis, *own) for axis, own in self._slabs])
            for axis, packing in ((axis, self._packings[axis]) for axis in packed):
                unpack = partial(add_unpacked, volume, packed[axis], packing)
                self._share([partial(unpack, *own) for own in self._stretches(packing.us)])

    def _trace(
        self, back: bool, axis: int, packed: Array, values: Array, own: slice, *planes: int
    ) -> None:
        workspace = aligned((LANES,), np.int32), aligned((4 * LANES,), self._real)
        arguments = packed, values, self._table(own), self._packings[axis], *self._timing, *planes
        tracer(self._weighing, back)(*arguments, *workspace)

    def _places(self, own: slice) -> Array | slice:
        return own if self._results is None else self._results[own]

    def _table(self, own: slice) -> Array:
        if (table := self._tables.get(own.start)) is None:
            table = table_of(self._lines, self._sorted[0][own])
            if len(self._lines.start) <= MOST_RAYS_IN_TABLES:
                self._tables[own.start] = table
        return table

    def _pieces(self, axis: int) -> list[slice]:
        first, last = self._borders[axis : axis + 2]
        return [slice(n, min(n + RAYS_A_PIECE, last)) for n in range(first, last, RAYS_A_PIECE)]

    @property
    def _members(self) -> int:
        work = 4 * self.result_shape[0] * max(self.operand_shape) + math.prod(self.operand_shape)
        return team_size(self._threads, 4 * work)

    def _stretches(self, size: int) -> Iterator[tuple[int, int]]:
        return itertools.pairwise(size * n // self._members for n in range(self._members + 1))

    @cached_property
    def _slabs(self) -> list[tuple[int, tuple[int, int]]]:
        """Each axis's planes, among its share of the threads, by where a sample of its rays lie."""
        found, counts = [], np.diff(self._borders)
        for axis in np.argsort(-counts)[: np.count_nonzero(counts)].tolist():
            cuts = []
            if (parts := round(self._members * counts[axis] / counts.sum())) > 1:
                rays = self._sorted[0][slice(*self._borders[axis : axis + 2])]
                sample = rays[:: len(rays) // 999 + 1]
                table = table_of(self._lines, sample)[:, : len(sample)]
                places = np.linspace(table[FIRST], table[LAST], LANES)
                cuts = np.quantile(places, np.arange(1, parts) / parts).astype(int).tolist()
            ends = [0, *cuts, self._packings[axis].planes]
            found += [(axis, own) for own in itertools.pairwise(ends)]
        return found

    def _share(self, jobs: Sequence[Callable[[], None]]) -> None:
        waiting = iter(jobs)

        def work(*_: object) -> None:
            for job in waiting:
                job()

        run_team(work, min(self._members, len(jobs)))

    @contextmanager
    def _packed(self) -> Iterator[dict[int, Array]]:
        """Room for the volume, for each axis along which some rays run."""
        size, taken = max(each.size for each in self._packings[3 - len(self.operand_shape) :]), {}
        for axis in np.flatnonzero(np.diff(self._borders)).tolist():
            try:
                taken[axis] = self._spare.pop()
            except IndexError:
                taken[axis] = aligned((size,), self._real, np.empty)
        yield taken
        self._spare += taken.values()
