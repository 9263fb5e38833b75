"""Fits params to scenes by EM. Each round draws groupings for the scenes that have no labels."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.learn.ascent import Curvature
from gramc.learn.averaging import AGREED, averaged
from gramc.links.belief import propagate
from gramc.links.binding import Binding
from gramc.links.curves import Curves, broken_rule
from gramc.links.graph import MOST_PARTNERS, build_graph
from gramc.links.lattice import dithered, pitch_of
from gramc.links.likelihood import TOLERANCE, DotLikelihood, Example
from gramc.links.nearness import spatial_order, typical_spacing
from gramc.links.report import LEAST_DOTS, TOO_FEW, DotFit
from gramc.links.rounding import round_links
from gramc.links.scene import NEXT, Scene
from gramc.links.scorer import Scorer, accurate_scorer
from gramc.links.triples import triples_of
from gramc.links.unknowns import Unknowns
from gramc.links.walker import Terrain, Walker
from gramc.solving import Options, Progress
from gramc_compiler.errors import DataError, GramError
from gramc_compiler.ir.functions import norm

_STEPS_IN_SPACINGS = (1.3, 3.0)  # the starts: a typical step, over the distance to the nearest dot
_TRIAL_ROUNDS, _MOST_ROUNDS, _FIRST_STRETCH = 4, 62, 2
_TRIAL_PARTNERS, _BP_SWEEPS = 10, 12
_DOTS_DRAWN, _MOST_DRAWS = 1500, 12  # small scenes are drawn several times in a round
_AFFORDABLE, _LEAST_AFFORDABLE = 3e5, 70  # the effort of one pass over all dots, and over one
_STILL = 0.01
ROUNDS_AHEAD = 5  # A fit goes on while so many rounds like its last would make up what it lacks.


class Data:
    """The scenes, with or without their labels."""

    def __init__(self, bindings: Sequence[Binding], names: Sequence[str]) -> None:
        self.settings: list[Binding] = []
        self.labelled: list[Example] = []
        self.unlabelled: list[tuple[int, Scene]] = []
        known: dict[Any, int] = {}
        for binding in bindings:
            scene, params = binding.observed(), binding.params
            key = (
                binding.dimensions,
                *(params[name].tobytes() for name in params if name not in names),
            )
            setting = known.setdefault(key, len(known))
            self.settings += [binding] * (len(known) - len(self.settings))
            if binding.successors is not None:
                if broken := broken_rule(binding.successors, binding.visual.closed):
                    raise DataError(f"`{NEXT}` is no grouping: {broken}")
                self.labelled.append(
                    Example(setting, scene, Curves.of_successors(binding.successors))
                )
            elif len(scene):
                scene = scene.reordered(spatial_order(scene))
                # Dots of different frames are no neighbours, so their distances show no lattice.
                pitch = pitch_of(scene) if scene.frames is None else 0.0
                self.unlabelled.append((setting, dithered(scene, pitch, binding.dimensions)))
        self.dots = sum(binding.count or 0 for binding in bindings)

    def likely_steps(self) -> list[float]:
        lengths = [np.zeros(0)]
        for example in self.labelled:
            points, successors = example.scene.points, example.curves.successors()
            lengths.append(norm(*(points[successors] - points)[successors >= 0].T))
        if (known := np.concatenate(lengths)).any():
            return [float(np.median(known[known > 0]))]
        spacings = [spacing for _, scene in self.unlabelled if (spacing := typical_spacing(scene))]
        return [float(np.median(spacings)) * times for times in _STEPS_IN_SPACINGS if spacings]


class Ascent:
    """EM from one start."""

    def __init__(self, data: Data, likelihood: DotLikelihood, point: Array) -> None:
        self.data, self.likelihood, self.points = data, likelihood, [point]
        self.low, self.high = likelihood.unknowns.bounds(point)
        self.scorers = likelihood.scorers(point)
        least = _LEAST_AFFORDABLE * len(self.scorers[0].law.visual.steps) ** 2
        self.most_effort = max(
            _AFFORDABLE / max(data.dots, _DOTS_DRAWN), least, *(s.effort for s in self.scorers)
        )
        self.held: list[str] = []
        self.evidence, self.gain = -math.inf, math.inf  # and its rise in the last round
        self.curvature = Curvature.of_entries(0 * point, np.eye(len(point)))
        self.examples: list[Example] = []
        # Fixed, so that the same data always give the same params.
        self.rng = np.random.default_rng(0)

    def _draw(self, partners: int) -> list[Example]:
        data, examples = self.data, list(self.data.labelled)
        triples = [triples_of(scorer) for scorer in self.scorers]
        draws = int(np.clip(_DOTS_DRAWN // data.dots, 1, _MOST_DRAWS))
        self.evidence = -sum(self.scorers[e.setting].total(e.scene, e.curves) for e in examples)
        if self.evidence == -math.inf:
            raise DataError(f"the grammar cannot draw the curves in `{NEXT}`; `score` says where")
        for setting, scene in data.unlabelled:
            graph = build_graph(triples[setting], scene, partners)
            beliefs = propagate(graph, _BP_SWEEPS)
            self.evidence += beliefs.log_evidence
            terrain = Terrain(graph, beliefs)
            mates = round_links(len(scene), graph.arcs.tails, graph.arcs.heads, beliefs.linked)
            walker = Walker(terrain, mates, self.rng)
            for _ in range(draws):
                walker.wander(
                    2 * terrain.sweep, 1.0, not terrain.faithful, 500 * terrain.sweep, in_order=True
                )
                curves, energies = self.scorers[setting].oriented(scene, walker.curves(), self.rng)
                # A rough draw may have left some curves impossible.
                examples.append(
                    Example(setting, scene, curves.chosen(energies < np.inf), 1 / draws)
                )
        return examples

    def _affordable(self, point: Array) -> list[Scorer] | None:
        try:
            return self.likelihood.scorers(point, self.most_effort)
        except GramError:
            return None

    def _move(self, point: Array) -> Array:
        """Goes to the point, but holds a param back that would make curves too stiff to score."""
        before = self.points[-1]
        if scorers := self._affordable(point):
            self.scorers = scorers
            return point
        for axis in np.argsort(-np.abs(point - before)):
            without = np.where(np.arange(len(point)) == axis, before, point)
            if scorers := self._affordable(without):
                self.scorers = scorers
                bounds = self.low if point[axis] < before[axis] else self.high
                bounds[axis] = (before[axis] + point[axis]) / 2
                if abs(point[axis] - before[axis]) < 0.2:
                    bounds[axis] = before[axis]
                    self.held.append(self.likelihood.unknowns.labels[axis])
                return without
        return before

    def round(self, partners: int = MOST_PARTNERS) -> Array:
        before, self.examples = self.evidence, self._draw(partners)
        self.gain, bounds = self.evidence - before, (self.low, self.high)
        moved, self.curvature = self.likelihood.improve(
            self.points[-1], self.points[0], self.scorers, self.examples, bounds
        )
        self.points.append(self._move(moved))
        return self.points[-1]

    def may_reach(self, evidence: float) -> bool:
        return self.evidence + ROUNDS_AHEAD * max(self.gain, 0) >= evidence

    def squared_errors(self, move: Array) -> float:
        """The squared length of a move, in standard errors."""
        along, _, information = self.curvature
        scaled = np.linalg.lstsq(along.T, move)[0]
        return float(scaled @ information @ scaled)

    def agrees(self, drift: Array, _: int) -> bool:
        """Whether two stretches of rounds differ by less than the data can tell."""
        return self.squared_errors(drift * (np.abs(drift) >= _STILL)) < AGREED**2 * len(drift)


def _scales(binding: Binding, unknowns: Unknowns, steps: list[float]) -> list[float]:
    """The factors on the file's lengths from which to start."""
    lengths = triples_of(accurate_scorer(binding.law())).lengths
    written = float(np.median(lengths[0])) if lengths else 0.0
    if not (unknowns.powers.any() and written and steps):
        return [1.0]
    scales = [step / written for step in steps]
    fixed = any(p for label, p in binding.visual.powers.items() if label not in unknowns.labels)
    distance = min(abs(math.log(scale)) for scale in scales)
    return scales + [1.0] * (0.4 < distance < (math.inf if fixed else 2))


class ThinFit:
    """A few rounds of EM from each start, after which the best may be `finished`."""

    def __init__(
        self, bindings: Sequence[Binding], names: Sequence[str], options: Options, bar: Progress
    ) -> None:
        self.out_of_time = options.out_of_time
        self.data, self.first, self.bar = Data(bindings, names), bindings[0], bar
        steps = self.data.likely_steps()
        self.unknowns = unknowns = Unknowns(self.first, names, steps[0] if steps else 1.0)
        scales = _scales(self.first, unknowns, steps)
        self.best: Ascent | None = None
        if self.data.dots >= LEAST_DOTS and unknowns.labels:
            likelihood = DotLikelihood(unknowns, self.data.settings)
            ascents = [Ascent(self.data, likelihood, unknowns.point(scale)) for scale in scales]
            for _ in range(_TRIAL_ROUNDS):
                for ascent in ascents:
                    ascent.round(_TRIAL_PARTNERS)
                    bar.update(1)
                self.best = max(ascents, key=lambda ascent: ascent.evidence)
                ascents = [each for each in ascents if each.may_reach(self.best.evidence)]

    def reaches(self, evidence: float) -> bool:
        """Goes on for as long as that is in doubt."""
        while (best := self.best) and best.evidence < evidence and best.may_reach(evidence):
            if len(best.points) > _MOST_ROUNDS or self.out_of_time():
                break
            best.round(_TRIAL_PARTNERS)
            self.bar.update(1)
        return best is not None and best.evidence >= evidence

    @cached_property
    def finished(self) -> DotFit:
        if (best := self.best) is None:
            notes = [TOO_FEW] * bool(self.unknowns.labels)
            return DotFit(self.unknowns.params, notes=notes)

        def step() -> Array:
            self.bar.update(1)
            return best.round()

        if approximate := bool(self.data.unlabelled):
            point, settled, _ = averaged(
                step, best.agrees, _FIRST_STRETCH, _MOST_ROUNDS, self.out_of_time
            )
        else:
            while not (
                settled := best.squared_errors(best.points[-1] - best.points[-2]) < TOLERANCE
            ):
                if len(best.points) > _MOST_ROUNDS or self.out_of_time():
                    break
                step()
            point = best.points[-1]
        return DotFit(
            self.unknowns.at(point),
            start="spacing" if self.unknowns.powers.any() else "file",
            steps=len(best.points) - 1,
            settled=settled,
            approximate=approximate,
            log_likelihood=None if approximate else float(best.evidence),
            standard_errors=self.unknowns.errors(point, best.curvature),
            log_evidence=float(best.evidence),
            held=sorted(set(best.held)),
        )
