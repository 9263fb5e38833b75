"""Fits params to scenes by EM. Each round draws groupings for the scenes that have no labels."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.links.belief import propagate
from gramc.links.binding import Binding
from gramc.links.curves import Curves, broken_rule
from gramc.links.graph import MOST_PARTNERS, build_graph
from gramc.links.likelihood import DotLikelihood, Example
from gramc.links.nearness import spatial_order, typical_spacing
from gramc.links.rounding import round_links
from gramc.links.scene import NEXT, Scene
from gramc.links.scorer import Scorer, accurate_scorer
from gramc.links.triples import triples_of
from gramc.links.unknowns import Unknowns
from gramc.links.walker import Terrain, Walker
from gramc.solving import Options, progress
from gramc_compiler.errors import DataError, GramError
from gramc_compiler.ir.functions import norm

_STEPS_IN_SPACINGS = (1.3, 3.0)  # the starts: a typical step, over the distance to the nearest dot
_TRIAL_ROUNDS, _MOST_ROUNDS, _AVERAGED = 4, 60, 3
_TRIAL_PARTNERS, _BP_SWEEPS = 10, 12
_DOTS_DRAWN, _MOST_DRAWS = 1500, 12  # small scenes are drawn several times in a round
_LEAST_DOTS = 3
_RANGE = 12.0  # how far a logarithm may go from its start; exact data would take it to infinity
_AFFORDABLE, _LEAST_AFFORDABLE = 3e5, 70  # the effort of one pass over all dots, and over one
_STILL = 0.01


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
                self.unlabelled.append((setting, scene.reordered(spatial_order(scene))))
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
        self.low, self.high = point - _RANGE, point + _RANGE
        for rule in likelihood.unknowns.rules:
            self.low[rule.members], self.high[rule.members] = -2 * _RANGE, 2 * _RANGE
        unbounded = ~likelihood.unknowns.positive & (self.high == point + _RANGE)
        self.low[unbounded], self.high[unbounded] = -np.inf, np.inf
        self.scorers = likelihood.scorers(point)
        least = _LEAST_AFFORDABLE * len(self.scorers[0].law.visual.steps) ** 2
        self.most_effort = max(
            _AFFORDABLE / max(data.dots, _DOTS_DRAWN), least, *(s.effort for s in self.scorers)
        )
        self.held: list[str] = []
        self.evidence = -math.inf
        self.information = np.eye(len(point))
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

    def round(self, partners: int) -> None:
        examples, point = self._draw(partners), self.points[-1]
        moved, self.information = self.likelihood.improve(
            point, self.scorers, examples, self.low, self.high
        )
        self.points.append(self._move(moved))

    def settled(self) -> bool:
        """Whether the latest rounds differ from those before by less than the data can tell."""
        if not self.data.unlabelled:
            step = self.points[-1] - self.points[-2]
            return bool(step @ self.information @ step < 1e-3)
        if len(self.points) <= 2 * _AVERAGED:
            return False
        drift = self.estimate() - np.mean(self.points[-2 * _AVERAGED : -_AVERAGED], axis=0)
        drift[np.abs(drift) < _STILL] = 0
        return bool(drift @ self.information @ drift < 0.25 * len(drift))

    def estimate(self) -> Array:
        latest = self.points[-_AVERAGED if self.data.unlabelled else -1 :]
        return np.asarray(np.mean(latest, axis=0))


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


def estimate(
    bindings: Sequence[Binding], names: Sequence[str], options: Options
) -> tuple[dict[str, Array], dict[str, Any]]:
    data, first = Data(bindings, names), bindings[0]
    steps = data.likely_steps()
    unknowns = Unknowns(first.visual, first.params, names, steps[0] if steps else 1.0)
    scales = _scales(first, unknowns, steps)
    if data.dots < _LEAST_DOTS or not unknowns.labels:
        return {name: first.params[name] for name in names}, {"rounds": 0, "converged": False}
    likelihood = DotLikelihood(unknowns, data.settings)
    with progress(options, None, "round") as bar, first.blame():
        ascents = [Ascent(data, likelihood, unknowns.point(scale)) for scale in scales]
        for ascent in ascents * _TRIAL_ROUNDS:
            ascent.round(_TRIAL_PARTNERS)
            bar.update(1)
        best = max(ascents, key=lambda ascent: ascent.evidence)
        while not (converged := best.settled()) and len(best.points) <= _MOST_ROUNDS:
            best.round(MOST_PARTNERS)
            bar.update(1)
    diagnostics: dict[str, Any] = {
        "rounds": len(best.points) - 1,
        "converged": converged,
        "log_evidence": float(best.evidence),
    }
    if best.held:
        diagnostics["held"] = sorted(set(best.held))
    return unknowns.at(best.estimate()), diagnostics
