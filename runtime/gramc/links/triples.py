"""A grammar as costs on one, two and three dots, with the hidden directions summed out.

A curve's energy is nearly the sum of these, as long as two dots say about as much of the next
direction as all the earlier ones do. `memory` measures how far that is from true.
"""

import math
from functools import cached_property, lru_cache

import numpy as np

from gramc.backend.arrays import Array
from gramc.links.curves import Curves
from gramc.links.forward import ANY, ROOTED
from gramc.links.geometry import all_directions, evaluate
from gramc.links.law import REMEMBERED
from gramc.links.quadrature import log_sum
from gramc.links.scene import Scene, scene_of
from gramc.links.scorer import Scorer, trial_curves
from gramc.links.simulate import step_lengths
from gramc.links.teams import pieces, shared_out
from gramc_compiler.ir.functions import norm

# Where a turn's cost depends on the lengths of its steps, it is tabulated at these quantiles.
_LENGTH_LEVELS = (0.003, 0.03, 0.1, 0.22, 0.4, 0.6, 0.78, 0.9, 0.97, 0.997)
_FINE_TURNS, _COARSE_TURNS = 256, 64
_MOST_EFFORT_BY_LENGTH = 600
_LARGEST_LOG = 60.0
_LINKS_AT_ONCE = 2**16
_KNOTS = 256  # of the cost of a link by its length
_BETWEEN_KNOTS = 2e-3  # nats by which a line may miss it, for each nat above the lowest


def _weights(logs: Array) -> Array:
    """The weights of turns: kept within float32, and above 0 wherever they are possible."""
    bounded = np.exp(np.clip(np.nan_to_num(logs, nan=0), -_LARGEST_LOG, _LARGEST_LOG))
    return np.where(logs == -np.inf, 0, bounded).astype(np.float32)


def _line(lengths: Array) -> Scene:
    """A dot, and then one at each of these distances from it."""
    return scene_of(np.column_stack([np.append(0, lengths), np.zeros(len(lengths) + 1)]), None)


class Triples:
    """A grammar's costs on up to three neighbouring dots."""

    def __init__(self, scorer: Scorer) -> None:
        self.scorer, self.law = scorer, scorer.law
        law, visual = self.law, self.law.visual
        self.starts = range(len(visual.starts))
        self.steps = range(len(visual.starts), len(visual.productions))
        self.rigid = all(each.rigid and each.chart.centre for each in visual.steps)
        self.rigid &= visual.directions is None
        self.directed = any(visual.kinds[each.source].directed for each in visual.steps)
        self.follows = law.targets[self.steps][:, None] == law.sources[self.steps]
        self.lengths = step_lengths(law)

    def start_costs(self, scene: Scene) -> Array:
        """[dot, production of the root]."""
        lone = Curves.of_rows(np.arange(len(scene))[:, None])
        return np.column_stack(
            [self.scorer.energies(scene, lone, (n,), ROOTED) for n in self.starts]
        )

    def link_costs(self, scene: Scene, tails: Array, heads: Array) -> Array:
        """[link, step], from a uniform direction."""

        def of_piece(ends: tuple[int, int]) -> Array:
            return self._link_costs(scene, tails[slice(*ends)], heads[slice(*ends)])

        return np.concatenate(shared_out(of_piece, pieces(max(len(tails), 1), _LINKS_AT_ONCE)))

    def _link_costs(self, scene: Scene, tails: Array, heads: Array) -> Array:
        costs = np.empty((len(tails), len(self.steps)))
        lengths = norm(*(scene.points.take(heads, axis=0) - scene.points.take(tails, axis=0)).T)
        for column, step in enumerate(self.steps):
            costs[:, column] = self._by_length(step, lengths)
            if scene.frames is not None:
                frames = scene.frames[heads, 0] - scene.frames[tails, 0]
                costs[frames != self.law.visual.productions[step].frames, column] = np.inf
            left = np.flatnonzero(np.isnan(costs[:, column]))
            pairs = Curves.of_rows(np.column_stack([tails[left], heads[left]]))
            costs[left, column] = self.scorer.energies(scene, pairs, (ANY, step), 0)
        return costs

    def costs_of_lengths(self, lengths: Array) -> Array:
        """[length, step], of a grammar that is `rigid`."""
        line, heads = _line(lengths), 1 + np.arange(len(lengths))
        return self.link_costs(line, 0 * heads, heads)

    def _by_length(self, step: int, lengths: Array) -> Array:
        """The costs of links; NaN for those that must be scored one by one."""
        law, density = self.law, self.law.densities[step]
        production = density.production
        if law.visual.directions:
            return np.full(len(lengths), np.nan)
        if production.simple and production.chart.factors:
            radial = evaluate(production.chart.factors["r"], {**law.values, ".r": lengths})
            log_z = density.profiles["r"].log_total + math.log(all_directions(law.dimensions))
            with np.errstate(divide="ignore"):
                return np.where(lengths > 0, radial + (log_z - np.log(law.chances[step])), np.nan)
        if not (production.rigid and production.chart.centre) or len(lengths) < 8 * _KNOTS:
            return np.full(len(lengths), np.nan)
        # Between knots that lie as densely as the links do, wherever a line fits the middle too.
        ends = np.unique(lengths[:: len(lengths) // _KNOTS])
        knots = np.interp(np.arange(2 * len(ends) - 1) / 2, np.arange(len(ends)), ends)
        rows = np.column_stack([np.zeros(len(knots), np.int64), 1 + np.arange(len(knots))])
        costs = self.scorer.energies(_line(knots), Curves.of_rows(rows), (ANY, step), 0)
        middles = costs[1::2]
        with np.errstate(invalid="ignore"):
            miss = np.abs((costs[:-1:2] + costs[2::2]) / 2 - middles)
            fits = miss < _BETWEEN_KNOTS * (1 + middles - costs.min())
        middles[~fits | (ends[:-1] == 0)] = np.nan
        return np.asarray(np.interp(lengths, knots, costs, left=np.nan, right=np.nan))

    def opening_costs(
        self, scene: Scene, tails: Array, heads: Array, links: Array, starts: Array
    ) -> Array:
        """[link, step]: of starting a curve with the link, beyond the link's own cost."""
        if self.law.visual.directions or any(each.aimed for each in self.law.visual.starts):
            pairs = Curves.of_rows(np.column_stack([tails, heads]))
            whole = [self.scorer.energies(scene, pairs, (ANY, step), ROOTED) for step in self.steps]
            with np.errstate(invalid="ignore"):
                return np.where(links < np.inf, np.transpose(whole) - links, np.inf)
        kinds = self.law.targets[self.starts]
        by_step = np.empty((len(scene), len(self.steps)))
        for column, step in enumerate(self.steps):
            by_step[:, column] = -log_sum(-starts[:, kinds == self.law.sources[step]], axis=1)
        return by_step.take(tails, axis=0)

    def turn_weights(self, scene: Scene, rows: Array, first: Array, second: Array) -> Array:
        """[row of three dots, step, step]: the weight of the whole, over those of its two links.

        `first` and `second` are those links' costs.
        """
        found = np.zeros((len(rows), *self.follows.shape), np.float32)
        for s, t in np.argwhere(self.follows):
            forced = (ANY, self.steps[s], self.steps[t])
            links = first[:, s] + second[:, t]
            possible = np.flatnonzero(links < np.inf)
            whole = self.scorer.energies(scene, Curves.of_rows(rows[possible]), forced, 0)
            found[possible, s, t] = _weights(links[possible] - whole)
        return found

    @cached_property
    def table_lengths(self) -> Array:
        """[step, bin]."""
        by_length = self.scorer.effort <= _MOST_EFFORT_BY_LENGTH and not all(
            each.simple for each in self.law.visual.steps
        )
        levels = _LENGTH_LEVELS if by_length and self.directed else (0.5,)
        return np.reshape([np.quantile(each, levels) for each in self.lengths], (-1, len(levels)))

    @cached_property
    def table(self) -> Array | None:
        """[step, bin, step, bin, √sin(turn/2)], where lengths and the turn decide the weight."""
        steps, bins = self.table_lengths.shape
        if not (self.directed or self.law.visual.moving):
            return np.repeat(self.follows.reshape(steps, 1, steps, 1, 1), 2, axis=-1).astype(
                np.float32
            )
        if not self.rigid:
            return None
        turns = 2 * np.arcsin(np.linspace(0, 1, _FINE_TURNS if bins == 1 else _COARSE_TURNS) ** 2)
        links = [self.costs_of_lengths(own)[:, s] for s, own in enumerate(self.table_lengths)]
        table = np.zeros((steps, bins, steps, bins, len(turns)), np.float32)
        for s, t in np.argwhere(self.follows):
            back, ahead, turn = np.meshgrid(*self.table_lengths[[s, t]], turns, indexing="ij")
            points = np.zeros((back.size, 3, 2))
            points[:, 0, 0] = -back.ravel()
            points[:, 2] = np.stack([ahead * np.cos(turn), ahead * np.sin(turn)], -1).reshape(-1, 2)
            rows = Curves.of_rows(np.arange(3 * back.size).reshape(-1, 3))
            forced = ANY, self.steps[s], self.steps[t]
            whole = self.scorer.energies(scene_of(points.reshape(-1, 2), None), rows, forced, 0)
            with np.errstate(invalid="ignore"):
                logs = links[s][:, None, None] + links[t][:, None] - whole.reshape(back.shape)
            table[s, :, t] = _weights(logs)
        return table

    @cached_property
    def straightness(self) -> float:
        """The most by which a good turn multiplies a curve's weight."""
        if self.table is None:
            return 20.0 ** (self.law.dimensions - 1)
        return float(self.table.max(initial=1))

    @cached_property
    def memory(self) -> float:
        """The root mean square of what the costs on three dots miss in a dot's energy."""
        if not self.directed:
            return 0.0
        scene, curves, made = trial_curves(self.law)
        alike: dict[tuple[int, ...], list[Array]] = {}
        for dots in np.split(curves.dots, curves.bounds[1:-1]):
            if len(dots) > 3:
                alike.setdefault(tuple(made[dots[1:]].tolist()), []).append(dots)
        errors = [np.zeros(1)]
        for steps, paths in alike.items():
            rows = np.array(paths)
            errors.append(
                self._added(scene, rows, steps) - self._added(scene, rows[:, -3:], steps[-2:])
            )
        return float(np.sqrt(np.mean(np.concatenate(errors) ** 2)))

    def _added(self, scene: Scene, rows: Array, steps: tuple[int, ...]) -> Array:
        """What the last dot of each path adds to its energy."""
        whole, shorter = (
            self.scorer.energies(scene, Curves.of_rows(each), (ANY, *steps), 0)
            for each in (rows, rows[:, :-1])
        )
        return np.asarray(whole - shorter)


triples_of = lru_cache(maxsize=REMEMBERED)(Triples)
