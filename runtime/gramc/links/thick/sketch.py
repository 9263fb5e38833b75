"""Fits `Tubes` as free numbers, each in closed form, as a start for the grammar's own params.

The axes and the numbers are improved in turn. The length of a step is tried longer and shorter,
since EM cannot change it: the dots do not say where along an axis its knots are.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gramc.backend.arrays import Array
from gramc.links.fitting import ROUNDS_AHEAD
from gramc.links.thick.cloud import Dots
from gramc.links.thick.pieces import Piece
from gramc.links.thick.search import Layout, laid_out, swept
from gramc.links.thick.summary import KindSummary, summaries
from gramc.links.thick.tubes import Tubes

LEAST_BEND = 0.035  # radians. Stiffer curves take longer steps instead, which cost less to score.
_UNEVEN = np.geomspace(0.03, 2, 16)
_LONGER = math.sqrt(2)
_LEAST_STEP = 3.0  # widths. Below that, a curve could wander across its own dots.
_MOST_SWEEPS, _UPDATES = 12, 2
_STILL = 2e-3  # nats a dot


@dataclass(frozen=True)
class Freedom:
    """For each kind, whether the number may be fitted."""

    width: Array
    count: Array
    uneven: Array
    step: Array
    bend: Array
    narrowest: float


@dataclass(frozen=True)
class Sketch:
    dots: Dots
    free: Freedom
    written: Tubes  # whose turns are scaled
    layout: Layout
    sweeps: int = 0
    settled: bool = False

    @property
    def tubes(self) -> Tubes:
        return self.layout.cloud.tubes

    def _with(self, tubes: Tubes, bend: Array, pieces: list[Piece]) -> "Sketch":
        bend = np.where(self.free.bend, np.clip(bend, LEAST_BEND, 1), self.written.bend)
        tubes = replace(tubes, turns=self.written.bent(bend).turns)
        return replace(self, layout=laid_out(self.dots, tubes, self.layout.children, pieces))

    def updated(self) -> "Sketch":
        """After a round of EM on the numbers. Each has the weight of one datum where it is."""
        old, free, layout = self.tubes, self.free, self.layout
        found = summaries(layout)
        numbers = np.array([self._numbers(kind, each) for kind, each in enumerate(found)]).T
        width, count, uneven, bends = numbers
        curves = np.array([each.curves for each in found]) + 0.5
        onward = np.array([len(each.turns) for each in found]) + 0.5
        made = layout.strays + 0.5 + curves.sum() + 1
        tubes = replace(
            old,
            width=np.where(free.width, np.maximum(width, free.narrowest), old.width),
            count=np.where(free.count, count, old.count),
            uneven=np.where(free.uneven, uneven, old.uneven),
            go=onward / (onward + curves),
            chances=curves / made,
            stray=(layout.strays + 0.5) / made,
        )
        return self._with(tubes, bends, layout.pieces)

    def _numbers(self, kind: int, own: KindSummary) -> tuple[float, float, float, float]:
        tubes = self.tubes
        variance = (own.squares + tubes.width[kind] ** 2) / (own.dots.sum() - own.freedom + 1)
        density = (own.dots.sum() + tubes.count[kind]) / (own.lengths.sum() + tubes.step[kind])
        uneven = min(_UNEVEN, key=lambda each: own.count_energy(density, each**-2))
        # MacKay's rule: the turns' squares, over the number of them that the dots decide.
        decided = (1 - own.stiffness * own.turn_variances).sum() * (tubes.dimensions - 1)
        ratio = ((own.stiffness * own.turns**2).sum() + 1) / (decided + 1)
        bend = tubes.bend[kind] * math.sqrt(ratio)
        return math.sqrt(variance), density * tubes.step[kind], uneven, bend

    def stretched(self, times: Array) -> "Sketch":
        """With steps so many times as long, and the dots as dense."""
        old = self.tubes
        tubes = replace(old, step=old.step * times, count=old.count * times, go=old.go**times)
        pieces = [each.respaced(tubes.step[each.kind]) for each in self.layout.pieces]
        return self._with(tubes, old.bend * times, pieces).updated()

    def rescaled(self) -> "Sketch":
        best = self
        for kind in np.flatnonzero(self.free.step & self.free.count):
            for factor in (_LONGER, 1 / _LONGER):
                times, before = np.where(np.arange(len(self.free.step)) == kind, factor, 1), best
                while (
                    factor > 1 or (best.tubes.step * times > _LEAST_STEP * best.tubes.width)[kind]
                ):
                    tried = best.stretched(times)
                    if tried.layout.energy > best.layout.energy - 1:
                        break
                    best = tried
                if best is not before:
                    break
        return best

    def swept(self, number: int) -> "Sketch":
        sketch = self._with(self.tubes, self.tubes.bend, swept(self.layout, number, None)[0])
        for _ in range(_UPDATES):
            sketch = sketch.updated()
        return sketch.rescaled()


def sketched(
    dots: Dots,
    tubes: Tubes,
    written: Tubes,
    free: Freedom,
    to_beat: float,
    out_of_time: Callable[[], bool],
) -> Sketch:
    sketch = Sketch(dots, free, written, laid_out(dots, tubes, 1 / tubes.finish, []))
    for number in range(_MOST_SWEEPS):
        before, sketch = sketch.layout.energy, replace(sketch.swept(number), sweeps=number + 1)
        gain = before - sketch.layout.energy
        if gain < 1 + _STILL * len(dots):
            return replace(sketch, settled=True)
        if out_of_time() or sketch.layout.energy - ROUNDS_AHEAD * gain > to_beat:
            break
    return sketch
