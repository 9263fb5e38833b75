"""The Radon transform, with or without time of flight, and its adjoint, the back-projection.

In comes a stack of images, and out comes a sinogram for each. The steps are to shear, to spread
along the rays if they are timed, and to bin.

A thread takes whole views, or in the adjoint's last step whole lines of the image. So every sum has
one order, however many threads there are.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.kernels import Kernel
from gramc.backend.memory import aligned, require_memory
from gramc.backend.simd.vector import LANES
from gramc.backend.threads import meet, run_team
from gramc.operators.arguments import Arguments
from gramc.operators.base import Operator, Shape
from gramc.operators.bins import (
    Bins,
    bins_to_slab,
    bins_to_spreads,
    plan_bins,
    slab_to_bins,
    spreads_to_bins,
)
from gramc.operators.geometry import Geometry
from gramc.operators.shear import (
    BATCH,
    RowsAndColumns,
    Shear,
    View,
    plan_shear,
    shear_view,
    slab_shape,
    unshear_line,
)
from gramc.operators.shifts import team_size, whole_blocks
from gramc.operators.time_of_flight import (
    TofTables,
    plan_time_of_flight,
    slab_spacing,
    slabs_to_spreads,
    spreads_to_slabs,
)


class _ProjectorTables:
    """Tables whose size goes with the views times the image's side, not its area."""

    def __init__(self, geometry: Geometry) -> None:
        timing = geometry.timing
        side = geometry.rows + geometry.columns
        require_memory(300 * len(geometry.angles) * side, "planning a projection")
        self.image = RowsAndColumns(geometry.rows, geometry.columns)
        spacing = slab_spacing(timing) if timing else None
        views = [View(angle, self.image, spacing) for angle in geometry.angles]
        self.bins = plan_bins(views, geometry)
        self.shear, self.unshear = (plan_shear(views, self.image, back) for back in (False, True))
        self.tof = plan_time_of_flight(views, timing) if timing else None
        self.slab_shape = slab_shape(views)
        along = (whole_blocks(timing.count),) if timing else ()
        # The samples of one view, and after them space for a vector that runs over.
        self.sample_shape = int(self.shear.samples.max()) + LANES, *along
        self.project, self.back_project = _kernels(timing is not None)
        self.multiplications = len(views) * geometry.rows * geometry.columns * (16 if timing else 2)


def radon(given: Arguments, operand_shape: Shape, threads: int, _: object) -> Operator:
    return Radon(Geometry.of(given, operand_shape, given.result_shape), operand_shape, threads)


class Radon(Operator):
    def __init__(self, geometry: Geometry, operand_shape: Shape, threads: int) -> None:
        leading = operand_shape[:-2]
        super().__init__(operand_shape, (*leading, *geometry.result_shape), len(leading))
        self.most_subsets, self.split_axis = len(geometry.angles), -len(geometry.result_shape)
        self._geometry, self._threads = geometry, threads
        self._subsets: dict[bytes, Radon] = {}

    def partition(self, count: int) -> list[Array]:
        by_angle = np.argsort(self._geometry.angles % np.pi, kind="stable")
        return [by_angle[number::count] for number in range(count)]

    def subset(self, indices: Array) -> Operator:
        """Each is kept, since planning its views takes as long as many projections."""
        if (key := indices.tobytes()) not in self._subsets:
            geometry = replace(self._geometry, angles=self._geometry.angles[indices])
            self._subsets[key] = Radon(geometry, self.operand_shape, self._threads)
        return self._subsets[key]

    @cached_property
    def _plan(self) -> _ProjectorTables:
        return _ProjectorTables(self._geometry)

    def _forward(self, stack: Array) -> Array:
        return self._each_plane(self._project, stack, self._geometry.result_shape)

    def _adjoint(self, stack: Array) -> Array:
        return self._each_plane(self._back_project, stack, self.operand_shape[-2:])

    def _each_plane(
        self, work: Callable[[Array, Array, int], None], stack: Array, shape: Shape
    ) -> Array:
        """Threads take planes of their own if there are enough, and else share each plane."""
        require_memory(len(stack) * math.prod(shape) * stack.itemsize, "a projection")
        found = np.empty((len(stack), *shape), stack.dtype)
        teams = team_size(self._threads, self._plan.multiplications * len(stack))
        members = 1
        if teams > len(stack):
            teams, members = 1, team_size(self._threads, self._plan.multiplications)

        def planes_of(team: int, _: Array) -> None:
            for plane in range(team, len(stack), teams):
                work(found[plane], stack[plane], members)

        run_team(planes_of, teams)
        return found

    def _project(self, found: Array, plane: Array, members: int) -> None:
        plan = self._plan
        image = plan.image.blank(plane)
        for copy in plan.image.copies(image):
            copy[:] = plane

        def work(member: int, _: Array) -> None:
            slabs = aligned(plan.slab_shape, plane.dtype)
            samples = aligned(plan.sample_shape, plane.dtype)
            tables = plan.shear, plan.tof, plan.bins
            plan.project(found, image, slabs, samples, *tables, member, members)

        run_team(work, members)

    def _back_project(self, found: Array, given: Array, members: int) -> None:
        by_rows, by_columns = self._plan.image.copies(self._unsheared(given, members))
        found[:] = by_columns
        found += by_rows

    def _unsheared(self, given: Array, members: int) -> Array:
        """The image's rows and columns, each with the share of the views that run across it."""
        plan = self._plan
        given = np.require(given, requirements=["C", "W", "A"])  # one kind of array, so one kernel
        image = plan.image.blank(given)
        slabs = aligned((min(BATCH, len(given)), *plan.slab_shape), given.dtype)

        def work(member: int, barrier: Array) -> None:
            samples = aligned(plan.sample_shape, given.dtype)
            tables = plan.unshear, plan.tof, plan.bins
            plan.back_project(image, given, slabs, samples, *tables, member, members, barrier)

        run_team(work, members)
        return image


@cache
def _kernels(timed: bool) -> tuple[Kernel, Kernel]:
    @Kernel
    def project(
        found: Array,
        image: Array,
        slabs: Array,
        samples: Array,
        shear: Shear,
        tof: TofTables,
        bins: Bins,
        member: int,
        members: int,
    ) -> None:
        for view in range(member, len(found), members):
            count = shear.samples[view]
            shear_view(slabs, image, shear, view)
            if not timed:
                slab_to_bins(found[view], slabs[0], samples, count, bins, view)
            else:
                slabs_to_spreads(samples[:count], slabs, tof, view)
                spreads_to_bins(found[view], samples, samples[-1], bins, view)

    @Kernel
    def back_project(
        image: Array,
        given: Array,
        slabs: Array,
        samples: Array,
        shear: Shear,
        tof: TofTables,
        bins: Bins,
        member: int,
        members: int,
        barrier: Array,
    ) -> None:
        for first in range(0, len(given), BATCH):
            for view in range(first + member, min(first + BATCH, len(given)), members):
                count = shear.samples[view]
                if not timed:
                    bins_to_slab(slabs[view - first, 0], given[view], samples, count, bins, view)
                else:
                    bins_to_spreads(samples[:count], given[view], samples[-1], bins, view)
                    spreads_to_slabs(slabs[view - first], samples[:count], tof, view)
            meet(barrier, members)
            for line in range(member, len(shear.lengths), members):
                unshear_line(image, slabs, shear, first // BATCH, line)
            meet(barrier, members)

    return project, back_project
