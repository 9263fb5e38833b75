"""The first step of a projection: the image's lines are shifted, and summed.

In comes an image. Out come each view's samples; the adjoint goes the other way.

A view takes rows or columns as its lines, whichever cross its rays more squarely. The pixels of any
line then fall at one spacing across the rays, so the view is a sum of shifted lines. It is formed
on *samples* at half that spacing, the even and the odd ones (the two *phases*) held apart, and a
line is shared between the two nearest shifts. For time of flight the lines are not all summed
together, but each is shared between the two nearest of some evenly spaced *slabs*.
"""

import math
from typing import NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.jit import inlined
from gramc.backend.memory import aligned
from gramc.operators.geometry import centred
from gramc.operators.shifts import BLOCK, Terms, sum_terms, whole_blocks

BATCH = 16  # views whose samples the adjoint holds at once


class RowsAndColumns:
    """An image's rows and then its columns, in one flat array, with zeros between them."""

    def __init__(self, rows: int, columns: int) -> None:
        self.rows, self.columns = rows, columns
        self.lengths = np.repeat([columns, rows], [rows, columns])
        strides = np.repeat([whole_blocks(columns), whole_blocks(rows)], [rows, columns]) + BLOCK
        self.starts = np.cumsum([BLOCK, *strides])

    def blank(self, like: Array) -> Array:
        return aligned((self.starts[-1],), like.dtype)

    def copies(self, flat: Array) -> tuple[Array, Array]:
        """The image as its rows hold it, and as its columns do."""
        by_rows = flat[BLOCK : self.starts[self.rows]].reshape(self.rows, -1)
        by_columns = flat[self.starts[self.rows] :].reshape(self.columns, -1)
        return by_rows[:, : self.columns], by_columns[:, : self.rows].T


class View:
    """Where one view's samples and slabs lie, and what each line adds to them."""

    def __init__(self, angle: float, image: RowsAndColumns, slab_spacing: float | None) -> None:
        """Slabs lie `slab_spacing` apart along the rays; at 0 each line is one, at None all are."""
        cos, sin = math.cos(angle), math.sin(angle)
        # How s and t grow along a line, and from one line to the next.
        if abs(cos) >= abs(sin):
            self.s_along, self.s_across, t_along, t_across = cos, -sin, -sin, -cos
            first, count, self.length = 0, image.rows, image.columns
        else:
            self.s_along, self.s_across, t_along, t_across = -sin, cos, -cos, -sin
            first, count, self.length = image.rows, image.columns, image.rows
        slope = self.s_across / self.s_along
        margin = math.ceil(abs(slope) * (count - 1))
        self.samples = 2 * (self.length + margin)
        self.middle = margin + self.length - 1  # the sample at s = 0
        shift, shift_share = _two_nearest(2 * slope * centred(count) + margin)

        slab, slab_share, self.slabs, lines_a_slab = np.zeros((1, count), int), np.ones(1), 1, 0.0
        if slab_spacing is not None:
            lines_a_slab = slab_spacing * abs(self.s_along) or 1.0
            self.slabs = math.ceil((count - 1) / lines_a_slab) + 1
            slab, slab_share = _two_nearest(centred(count) / lines_a_slab + (self.slabs - 1) / 2)
        self.t_per_sample = t_along / 2
        self.t_per_slab = (t_across - t_along * slope) * lines_a_slab

        weight = shift_share[:, None] * slab_share
        self.weight = weight[weight > 0].astype(np.float32)
        self.line, self.shift, self.slab = (
            np.broadcast_to(table, weight.shape)[weight > 0].astype(np.int32)
            for table in (first + np.arange(count), shift[:, None], slab)
        )


def _two_nearest(places: Array) -> tuple[Array, Array]:
    """The whole numbers on either side of each place, and the shares that keep its mean."""
    places = np.round(places, 9)  # a right angle is not exact
    below = np.floor(places)
    above_share = places - below
    return np.array([below, below + 1], int), np.array([1 - above_share, above_share])


class Shear(NamedTuple):
    """Terms, sorted by the line that they are summed into. `bounds` says where each one's begin."""

    terms: Terms
    bounds: Array
    starts: Array  # of the image's lines
    lengths: Array  # of the lines that each view reads, or in the adjoint, of the image's
    samples: Array  # of each view
    slabs: Array


def slab_shape(views: list[View]) -> tuple[int, int, int]:
    """Of an array that holds any one view's samples, by slab and phase."""
    most = max(view.samples for view in views) // 2
    return max(view.slabs for view in views), 2, whole_blocks(most) + BLOCK


def plan_shear(views: list[View], image: RowsAndColumns, adjoint: bool) -> Shear:
    """The terms of all views, sorted a batch at a time, since sorting takes much memory."""
    shape = slab_shape(views)
    terms, counts = zip(
        *(
            _sorted_terms(views[first : first + BATCH], image, shape, adjoint)
            for first in range(0, len(views), BATCH)
        ),
        strict=True,
    )
    return Shear(
        Terms(*map(np.concatenate, zip(*terms, strict=True))),
        np.concatenate([[0], *counts]).cumsum(),
        image.starts,
        image.lengths if adjoint else np.array([view.length for view in views]),
        np.array([view.samples for view in views]),
        np.array([view.slabs for view in views]),
    )


def _sorted_terms(
    batch: list[View], image: RowsAndColumns, shape: tuple[int, int, int], adjoint: bool
) -> tuple[Terms, Array]:
    """A batch's terms in order, and how many of them are summed into each line."""
    slabs, phases, stride = shape
    line, shift, slab, weight = (
        np.concatenate([getattr(view, name) for view in batch])
        for name in ("line", "shift", "slab", "weight")
    )
    number = np.repeat(np.arange(len(batch)), [len(view.line) for view in batch])
    part = (number * slabs + slab) * phases + shift % phases
    if adjoint:
        target, targets = line, len(image.lengths)
        start, shift = part * stride, shift // phases
    else:
        target, targets = part, len(batch) * slabs * phases
        start, shift = image.starts[line], -(shift // phases)
    order = np.lexsort((start, target))
    terms = Terms.of(start[order], shift[order], weight[order])
    return terms, np.bincount(target, minlength=targets)


@inlined
def shear_view(slabs: Array, image: Array, shear: Shear, view: int) -> None:
    for part in range(2 * shear.slabs[view]):
        at = 2 * len(slabs) * view + part
        target = slabs[part >> 1, part & 1, : shear.samples[view] >> 1]
        first, last = shear.bounds[at], shear.bounds[at + 1]
        sum_terms(target, image, 0, shear.lengths[view], shear.terms, first, last, False)


@inlined
def unshear_line(image: Array, batch_slabs: Array, shear: Shear, batch: int, line: int) -> None:
    at = batch * len(shear.lengths) + line
    first, last = shear.bounds[at], shear.bounds[at + 1]
    if first < last:
        target = image[shear.starts[line] : shear.starts[line] + shear.lengths[line]]
        sum_terms(target, batch_slabs, 0, batch_slabs.shape[-1], shear.terms, first, last, True)
