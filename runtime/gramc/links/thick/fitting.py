"""Fits a grammar of thick curves: scenes in, and params out with the axes that gave them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from gramc.backend.arrays import Array
from gramc.links.binding import Binding
from gramc.links.lattice import ROUNDING, pitch_of
from gramc.links.nearness import crop_of, typical_spacing
from gramc.links.report import DotFit
from gramc.links.scorer import accurate_scorer
from gramc.links.simulate import step_lengths
from gramc.links.thick.frame import Framed, side_by_side
from gramc.links.thick.grammar import tubes_of, width_names
from gramc.links.thick.matching import Matcher, weights_of
from gramc.links.thick.members import members
from gramc.links.thick.pieces import Piece
from gramc.links.thick.search import stride_for
from gramc.links.thick.sketch import Freedom, Sketch, sketched
from gramc.links.thick.strands import strand_gap
from gramc.links.thick.summary import summaries
from gramc.links.thick.survey import Guess, survey
from gramc.links.thick.tubes import Tubes
from gramc.links.unknowns import Unknowns
from gramc.solving import Options

_NARROWEST = 0.03  # of the dots' spacing. Exact lines would take the width to 0.
_FIRST_BEND, _FIRST_STEP = 0.08, 4.0  # in radians, and at least so many widths
COMPARED = 6000  # dots, up to which none is left out, so that the evidence is that of them all
_SAMPLE = 20_000  # dots, which fix a width to half a percent


@dataclass
class ThickFit(DotFit):
    """`pieces` are the axes of its one scene, if it saw all of that."""

    pieces: list[Piece] = field(default_factory=list)


class ThickTrial:
    """Each stage is worked out when it is first asked for, since thin dots may need only one."""

    def __init__(self, bindings: Sequence[Binding], names: Sequence[str], options: Options) -> None:
        first, self.names, self.options = bindings[0], names, options
        scenes = [each.observed() for each in bindings if each.count]
        self.scenes, self.dimensions = len(scenes), first.dimensions
        self.scorer = accurate_scorer(first.law())
        self.dots = side_by_side([Framed.of(self.scorer, each).dots for each in scenes])
        self.spacing = float(np.median(list(map(typical_spacing, scenes)))) or 1.0
        pitch = float(np.median(list(map(pitch_of, scenes))))
        self.narrowest = max(ROUNDING * pitch, _NARROWEST * self.spacing)
        # A width that is written as 0 starts as any small length would.
        small = float(np.mean(step_lengths(self.scorer.law))) / 10
        unset = {n: first.params[n] for n in width_names(first.visual) if n in names}
        started = {name: np.where(value == 0, small, value) for name, value in unset.items()}
        self.binding = replace(first, params=first.params | started)
        self.rival = -math.inf  # a log evidence. A sketch that cannot reach it is left unfinished.

    @cached_property
    def guesses(self) -> list[Guess]:
        even = float(len(self.dots) * np.exp(-self.dots.strays).mean())
        return survey(self.dots.points[:, : self.dimensions], even, self.narrowest)

    @cached_property
    def _start(self) -> tuple[Matcher, Tubes, Freedom]:
        matcher = Matcher(self.binding, Unknowns(self.binding, self.names, self.spacing))
        scorer = matcher.scorer(point := matcher.unknowns.point())
        return matcher, tubes_of(scorer), matcher.freedom(point, scorer, self.narrowest)

    def _guessed(self, narrowest: float) -> Tubes:
        """Kinds keep the proportions in which they are written."""
        _, written, free = self._start
        if not self.guesses:
            return written
        least = narrowest if free.width.all() else written.width.min()
        near = [each for each in self.guesses if each.width >= least / 2] or self.guesses[-1:]
        guess = max(near)

        def scaled(numbers: Array, to: float, may: Array) -> Array:
            return np.where(may, numbers * to / np.exp(np.log(numbers).mean()), numbers)

        width = scaled(written.width, max(guess.width, narrowest), free.width)
        step = scaled(written.step, max(guess.span / 2, _FIRST_STEP * width.mean()), free.step)
        count = np.where(
            free.count,
            scaled(written.count / written.step, guess.density, free.count) * step,
            written.count,
        )
        strays = len(self.dots) * max(1 - guess.share, 0.1) if written.stray else 0.0
        made = strays + len(step) + 1
        tubes = replace(written, width=width, count=count, step=step, go=0 * step + 0.9)
        tubes = replace(tubes, chances=np.ones(len(step)) / made, stray=strays / made)
        return tubes.bent(np.where(free.bend, _FIRST_BEND, written.bend))

    @property
    def stride(self) -> int:
        """One dot in so many would do, if the survey is right."""
        return stride_for(self._guessed(self.narrowest))

    def _sketch(self, narrowest: float, rival: float = -math.inf) -> tuple[Sketch, int]:
        """On a sample of a large scene; and the stride by which that was thinned."""
        _, written, free = self._start
        tubes = self._guessed(narrowest)
        stride = min(stride_for(tubes), math.ceil(len(self.dots) / COMPARED))
        dots = self.dots.thinned(stride)
        if len(dots) > _SAMPLE:
            dots = dots.chosen(crop_of(dots.points, _SAMPLE), _SAMPLE / len(dots))
        free, stop = replace(free, narrowest=narrowest), self.options.out_of_time
        return sketched(dots, tubes.thinned(stride), written, free, -rival, stop), stride

    @cached_property
    def finest(self) -> tuple[Sketch, int]:
        return self._sketch(self.narrowest, self.rival)

    @property
    def log_evidence(self) -> float:
        return -self.finest[0].layout.energy

    @cached_property
    def strand_gap(self) -> float:
        sketch = self.finest[0]
        found = members(sketch.layout)
        curves = found.curves()
        spans = np.diff(found.along[curves.dots[[curves.bounds[:-1], curves.lasts]]], axis=0)[0]
        return strand_gap(sketch.dots.points, curves, spans / curves.lengths)

    def finished(self) -> ThickFit:
        (sketch, stride), notes, held = self.finest, [], []
        if self.strand_gap and self._start[2].width.all():
            # Two rows that are within two widths of each other make one hump.
            sketch, stride = self._sketch(max(self.strand_gap / 2, self.narrowest))
            notes.append("Dots lie in rows along the curves. The width is held so as to span them.")
            held = sorted(width_names(self.binding.visual) & {*self.names})
        if len(sketch.dots) < len(self.dots):
            notes.append(f"The params were fitted on {len(sketch.dots):,} of the dots.")
        layout, matcher = sketch.layout, self._start[0]
        tubes, portion = (
            sketch.tubes.thinned(1 / stride),
            len(sketch.dots) * stride / len(self.dots),
        )
        # The root finishes once for each scene.
        left = 1 - tubes.finish + tubes.finish * portion * self.scenes
        tubes = replace(tubes, chances=tubes.chances / left, stray=tubes.stray / left)
        weights = weights_of(sketch.tubes, summaries(layout), layout.strays)
        start = matcher.unknowns.point(float(np.mean(tubes.step / self._start[1].step)))
        point, curvature, _ = matcher.nearest(start, tubes, weights)
        return ThickFit(
            matcher.unknowns.at(point),
            start="thick",
            steps=sketch.sweeps,
            settled=sketch.settled and curvature is not None,
            approximate=True,
            standard_errors=matcher.unknowns.errors(point, curvature) if curvature else {},
            notes=notes,
            log_evidence=-layout.energy,
            held=held,
            pieces=[
                each.recounted() for each in layout.pieces if self.scenes == 1 and portion >= 1
            ],
        )
