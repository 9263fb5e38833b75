"""Moves on axes. Each lifts some pieces, refines others in their place, and keeps the best.

They start, end, cut and join curves, and pair their arms anew where two meet.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby

import numpy as np

from gramc.backend.arrays import Array
from gramc.links.nearness import tree_over
from gramc.links.thick.axes import Axes, Path
from gramc.links.thick.cloud import LAY, LIFT, Cloud
from gramc.links.thick.meetings import Steps, facing_ends, meetings
from gramc.links.thick.pieces import PINS, Piece
from gramc.links.thick.tracing import extended, seeds, traced
from gramc.links.thick.tubes import turn_energy

Proposals = Iterable[Sequence[Piece]]
_WORTH = 1.0  # nats. Less is within what a change in the number of knots does to Laplace's method.
_ROUNDS = 6  # of EM for a proposal
_ARM = 3 + PINS  # knots beyond the place of a move, over which its effect fades
_LONGEST_BRIDGE = 3  # steps each way from a meeting, that are drawn afresh


class Mover:
    """Makes moves on the axes that are laid in a cloud, near `places` if those are given."""

    def __init__(self, cloud: Cloud, pieces: Sequence[Piece], places: Array | None) -> None:
        self.cloud, self.axes, self.tubes = cloud, Axes(pieces), cloud.tubes
        self.places = None if places is None else tree_over(places)

    def _attempt(self, paths: Sequence[Path], propose: Callable[..., Proposals]) -> bool:
        """`propose` is given the pieces on these paths, once they are lifted."""
        if len({knot for path in paths for knot in path}) < sum(map(len, paths)):
            return False
        cloud, old = self.cloud, [self.axes.piece(path) for path in paths]
        before = cloud.refined(old, 0, LIFT).energy if old else 0.0
        lowest, best = before - _WORTH, old
        for pieces in propose(*old):
            even = [each.respaced(self.tubes.step[each.kind]) for each in pieces if len(each) > 1]
            found = cloud.refined(even, _ROUNDS)
            if found.energy < lowest:
                lowest, best = found.energy, found.pieces
        if best:
            cloud.refined(best, 0, LAY)
        if best is not old:
            self.axes.replace(paths, best)
        return best is not old

    def _steps(self) -> tuple[Steps, Array]:
        """All the steps, and whether each is near a place to be tried."""
        steps = Steps.of(self.axes)
        if self.places is None or not len(steps.knots):
            return steps, np.ones(len(steps.knots), bool)
        reach = 2 * self.tubes.step.max()
        fresh = np.array([*self.axes.changed, np.full(3, np.inf)])[:-1]
        near = np.zeros(len(steps.knots), bool)
        for tree in (self.places, *([tree_over(fresh)] if len(fresh) else [])):
            near |= tree.query(steps.starts, [1], distance_upper_bound=reach)[0][:, 0] < np.inf
        return steps, near

    def _linked(self, *steps: Sequence[int]) -> bool:
        return all(other in self.axes.links[one] for one, other in steps)

    def start_curves(self, offset: int) -> None:
        for seed, way in seeds(self.cloud, offset):
            self._attempt([], partial(self._from_seed, seed, way))

    def _from_seed(self, seed: Array, way: Array) -> Proposals:
        return ([traced(self.cloud, seed, way, kind)] for kind in range(len(self.tubes.step)))

    def judge_curves(self) -> None:
        """Tries each curve as clutter, and as every other kind."""
        kinds = range(len(self.tubes.step))
        for path in self.axes.paths():
            self._attempt(
                [path], lambda old: [[], *([replace(old, kind=k)] for k in kinds if k != old.kind)]
            )

    def trace_ends(self) -> None:
        steps, near = self._steps()
        for inner, end in steps.ends(near)[0].tolist():
            if self._linked((inner, end)):
                self._attempt([self.axes.around(inner, end, _ARM, 0)[0]], self._ends_of)

    def _ends_of(self, old: Piece) -> Proposals:
        stub = old.until(len(old) - 1)
        if len(old) == 2:
            stub = Piece(np.array([old.points[0], old.points.mean(axis=0)]), old.kind)
        yield [extended(self.cloud, stub)]

    def cut_curves(self) -> None:
        """Tries each curve without each run of steps that show under half their share of dots."""
        steps, near = self._steps()
        density = self.cloud.kinds["density"][steps.kinds]
        dots = steps.dots(self.tubes)
        weak = near & (dots < density * steps.lengths / 2 - np.sqrt(density * steps.lengths) / 2)
        for _, run in groupby(enumerate(np.flatnonzero(weak).tolist()), lambda x: x[1] - x[0]):
            for _, own in groupby((step for _, step in run), lambda step: steps.curves[step]):
                gap = steps.knots[list(own)].tolist()
                if self._linked(*gap):
                    path, at = self.axes.around(gap[0][0], gap[0][1], _ARM, _ARM + len(gap) - 1)
                    self._attempt([path], partial(self._without, at, at + len(gap)))

    def _without(self, first: int, last: int, old: Piece) -> Proposals:
        yield [old.until(first + 1), old.reversed().until(len(old) - last)]

    def join_ends(self) -> None:
        steps, near = self._steps()
        for ends in facing_ends(steps, near, self.cloud):
            if self._linked(*ends) and all(len(self.axes.links[end]) == 1 for _, end in ends):
                self._attempt([self.axes.around(*end, _ARM, 0)[0] for end in ends], self._bridges)

    def _bridges(self, one: Piece, other: Piece) -> Proposals:
        """The last knot of an end is the least sure, and ends may have passed each other."""
        while True:
            sizes = len(one), len(other)
            one, other = (each.until(max(len(each) - 1, 2)) for each in (one, other))
            passed = (other.points[-1] - one.points[-1]) @ (one.heading() - other.heading()) <= 0
            if not passed:
                yield [one.joined(other.reversed())]
            if not passed or sizes == (len(one), len(other)):
                return

    def pair_arms(self) -> None:
        steps, near = self._steps()
        for meeting in meetings(steps, near, self.tubes):
            if self._linked(*(step for step, _, _ in meeting)):
                spans = [(min(b, _LONGEST_BRIDGE), min(a, _LONGEST_BRIDGE)) for _, b, a in meeting]
                windows = [
                    self.axes.around(*step, back + _ARM, ahead + _ARM)
                    for (step, _, _), (back, ahead) in zip(meeting, spans, strict=True)
                ]
                cuts = [
                    (at - b, at + 1 + a) for (_, at), (b, a) in zip(windows, spans, strict=True)
                ]
                self._attempt([path for path, _ in windows], partial(self._pairings, cuts))

    def _turn(self, one: Piece, other: Piece) -> float:
        """What two arms would turn through, as an energy above that of going straight."""
        if min(len(one), len(other)) < 2:
            return 0.0
        table = self.tubes.turns[one.kind]
        return turn_energy(table, -float(one.heading() @ other.heading())) - float(table[0])

    def _pairings(self, cuts: Sequence[tuple[int, int]], *old: Piece) -> Iterator[list[Piece]]:
        """Arms run inwards, and stop where the curves meet. One may be a mere knot, or less."""
        (a, b), (c, d) = arms = [
            (each.until(first + 1), each.reversed().until(len(each) - last))
            for each, (first, last) in zip(old, cuts, strict=True)
        ]
        for own, (one, other) in enumerate(arms):
            for kept, lost in ((one, other), (other, one)):
                if len(lost) < 2:
                    yield [kept, old[1 - own]]
            if not (one.head or other.head):
                yield [old[1 - own]]
        if a.kind != c.kind:
            return
        now = self._turn(a, b) + self._turn(c, d)
        for pairs in (((a, c), (b, d)), ((a, d), (b, c))):
            whole = [(x, y) for x, y in pairs if min(len(x), len(y)) > 1]
            onward = all(x.heading() @ y.heading() < 0 for x, y in whole)
            if whole and onward and sum(self._turn(*each) for each in whole) < now + 10:
                yield [x.joined(y.reversed()) for x, y in pairs if max(len(x), len(y)) > 1]
