"""`rays` and `back_rays`: an image's integrals along given segments, and their adjoint.

In come each ray's two ends, and perhaps its time of flight. Out comes an `Operator`.

Going forwards, a thread takes whole rays. Going back, it takes whole planes of the rays that cross
them fastest. So every sum has one order, however many threads there are.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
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
from gramc.operators.ray_tables import FIRST, LAST, RAYS_A_PIECE, Lines, RayTable, ray_table
from gramc.operators.shifts import team_size
from gramc_compiler.errors import DataError

SIGMAS = 3.5  # on each side of a ray's centre; beyond them lies 0.05% of the weight
MOST_VOXELS_IN_DOUBLE = 2**16  # a larger volume is bound by memory, and is traced in float32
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
    start, end = (given.array(name) for name in ("start", "end"))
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
    lines = Lines(start, end, tof, (1, *shape)[-3:], voxel, reach if sigma else math.inf)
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
    split_axis = -1

    def __init__(
        self, lines: Lines, shape: Shape, sigma: float, width: float, threads: int
    ) -> None:
        super().__init__(shape, (len(lines.start),), 0)
        self._lines, self._threads = lines, threads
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
        self._rows: Array | None = None  # of the table, if it is a subset
        self._spare: list[Array] = []  # packed volumes, whose fresh pages would cost a pass

    @cached_property
    def _table(self) -> RayTable:
        return ray_table(self._lines, self._threads)

    @cached_property
    def _row_of_each_ray(self) -> Array:
        found = np.empty_like(order := self._table.order)
        found[order] = np.arange(len(order), dtype=order.dtype)
        return found

    def partition(self, count: int) -> list[Array]:
        return [self._table.order[number::count] for number in range(count)]

    def subset(self, indices: Array) -> Operator:
        rows, part = self._row_of_each_ray[indices], copy(self)
        order = np.argsort(rows, kind="stable").astype(rows.dtype)
        borders = np.searchsorted(rows := rows[order], self._table.borders)
        part._table, part._rows = RayTable(self._table.rows, order, borders), rows
        part.result_shape, part.split_axis = (len(rows),), None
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
        order = self._table.order

        def trace(axis: int, own: slice) -> None:
            values = np.zeros(own.stop - own.start, self._real)
            self._trace(False, axis, packed[axis], values, own, 0, self._packings[axis].planes)
            found[order[own]] = values

        with self._packed() as packed:
            self._share(
                [
                    partial(pack, packed[axis], volume, self._packings[axis], *layers)
                    for axis in packed
                    for layers in self._stretches(self._packings[axis].us + 2)
                ]
            )
            self._share([partial(trace, n, own) for n in packed for own in self._pieces(n)])
        found[order[self._table.borders[-1] :]] = 0

    def _back_project(self, volume: Array, given: Array) -> None:
        def trace(axis: int, begin: int, end: int) -> None:
            packing = self._packings[axis]
            packed[axis][: packing.size].reshape(-1, packing.planes, packing.row)[:, begin:end] = 0
            for own in self._pieces(axis):
                values = np.take(given, self._table.order[own]).astype(self._real, copy=False)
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
        arguments = packed, values, self._rays(own), self._packings[axis], *self._timing, *planes
        tracer(self._weighing, back)(*arguments, *workspace)

    def _rays(self, own: slice) -> Array:
        rows = self._table.rows
        return rows[own] if self._rows is None else np.take(rows, self._rows[own], axis=0)

    def _pieces(self, axis: int) -> list[slice]:
        first, last = self._table.borders[axis : axis + 2].tolist()
        return [slice(n, min(n + RAYS_A_PIECE, last)) for n in range(first, last, RAYS_A_PIECE)]

    @property
    def _members(self) -> int:
        work = 4 * self.result_shape[0] * max(self.operand_shape) + math.prod(self.operand_shape)
        return team_size(self._threads, 4 * work)

    def _stretches(self, size: int) -> Iterator[tuple[int, int]]:
        return itertools.pairwise(size * n // self._members for n in range(self._members + 1))

    @property
    def _slabs(self) -> list[tuple[int, tuple[int, int]]]:
        """Each axis's planes, among its share of the threads, by where a sample of its rays lie."""
        found, counts = [], np.diff(self._table.borders)
        for axis in np.argsort(-counts)[: np.count_nonzero(counts)].tolist():
            cuts = []
            if (parts := round(self._members * counts[axis] / counts.sum())) > 1:
                sample = self._rays(
                    slice(*self._table.borders[axis : axis + 2], counts[axis] // 999 + 1)
                )
                places = np.linspace(sample[:, FIRST], sample[:, LAST], LANES)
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
        for axis in np.flatnonzero(np.diff(self._table.borders)).tolist():
            try:
                taken[axis] = self._spare.pop()
            except IndexError:
                taken[axis] = aligned((size,), self._real, np.empty)
        yield taken
        self._spare += taken.values()
