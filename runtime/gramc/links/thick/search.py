"""Looks for the axes of lowest free energy: rounds of EM on all of them, and sweeps of moves."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from gramc.backend.arrays import Array
from gramc.links.thick.cloud import LAY, Cloud, Dots
from gramc.links.thick.moves import Mover
from gramc.links.thick.pieces import Piece
from gramc.links.thick.refining import Knots
from gramc.links.thick.tubes import Tubes

_ROUNDS = 4  # of EM, before each sweep
_MOST_SWEEPS = 12
_ENOUGH_A_STEP, _ENOUGH_A_WIDTH = 40, 2  # dots, beyond which more say little of a curve's route


@dataclass(frozen=True)
class Layout:
    """Axes that have been refined and laid in a cloud."""

    cloud: Cloud
    pieces: list[Piece]
    batch: Knots
    strays: float  # the number of dots that are clutter
    energy: float

    @property
    def children(self) -> float:
        return self.strays + len(self.pieces) + 0.5


def laid_out(
    dots: Dots, tubes: Tubes, children: float, pieces: Sequence[Piece], rounds: int = _ROUNDS
) -> Layout:
    cloud = Cloud(dots, tubes, children)
    even = [
        each if np.abs(each.lengths() / step - 1).max() < 0.2 else each.respaced(step)
        for each in pieces
        for step in [tubes.step[each.kind]]
    ]
    energy, moved, batch = cloud.refined(even, rounds, LAY)
    strays = float(cloud.stray_shares().sum())
    made = strays + len(moved)
    root = made * math.log(children) - math.lgamma(made + 1) - math.log(tubes.finish)
    whole = energy + root - float(np.log(cloud.scenery.clutter).sum())
    return Layout(cloud, moved, batch, strays, whole)


def swept(layout: Layout, number: int, places: Array | None) -> tuple[list[Piece], Array]:
    """The axes after a sweep of moves near `places`, and where it changed them."""
    mover = Mover(layout.cloud, layout.pieces, places)
    mover.start_curves(number)
    mover.join_ends()
    mover.pair_arms()
    mover.trace_ends()
    mover.cut_curves()
    mover.judge_curves()
    axes = mover.axes
    pieces = [axes.piece(path) for path in axes.paths()]
    return pieces, np.reshape(axes.changed, (-1, 3))


def stride_for(tubes: Tubes) -> int:
    """One dot in so many is enough to find the curves by."""
    by_width = tubes.count * tubes.width / tubes.step / _ENOUGH_A_WIDTH
    return max(int(np.minimum(tubes.count / _ENOUGH_A_STEP, by_width).min()), 1)


def lowest_layout(
    dots: Dots, tubes: Tubes, start: Sequence[Piece], out_of_time: Callable[[], bool]
) -> tuple[Layout, int]:
    """And the number of sweeps. They end when one changes nothing, or gains nothing."""
    stride = stride_for(tubes)
    some, sparse = dots.thinned(stride), tubes.thinned(stride)
    shown = sparse.chances @ (sparse.count / (1 - sparse.go)) + sparse.stray
    layout, places = laid_out(some, sparse, max(len(some) / shown, 1), start), None
    for sweep in range(1, _MOST_SWEEPS + 1):
        pieces, places = swept(layout, sweep, places)
        tried = laid_out(some, sparse, layout.children, pieces)
        gained, layout = layout.energy - tried.energy, tried
        if not len(places) or (sweep > 1 and gained < 1) or out_of_time():
            break
    children = layout.children + (stride - 1) * layout.strays
    return laid_out(dots, tubes, children, [each.recounted() for each in layout.pieces]), sweep
