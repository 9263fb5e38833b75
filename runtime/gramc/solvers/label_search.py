"""The search among the minima of a mixed model, by relaxing several labellings and fusing them.

In come the real fields' minimiser and the discrete part, at one minimum. Out comes the lowest.

Labels and real fields hold each other in place: a region can change its label only if the field
under it moves too. So whole labellings are proposed, and the real fields relax under each. The
proposals are each constant label, which the rest then grows out of; the best labels for a real
field that is a little higher or lower; and draws at several temperatures. A proposal that is higher
in all may be lower in places, so each region where it differs is taken or left by its own energy.
That makes one proposal as good on a large grid as on a small one.
"""

import math
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.evaluate import box_of, evaluate, over
from gramc.graph.operations import worked_out
from gramc.graph.problem import Fields, Problem
from gramc.graph.score import score
from gramc.optimise.minimiser import Minimiser
from gramc.solvers.discrete_part import DiscretePart
from gramc_compiler.errors import GramError

SHIFTS = (-1.0, 1.0, -0.3, 0.3)  # of a real field, in spreads of its noise
HEATS = (0.25, 0.5, 1.0, 2.0)  # of the draws, in typical gaps of energy
# Draws go on until so many in a row gain little: on a small grid, a draw tries few changes.
FRUITLESS_SITES, MOST_FRUITLESS, MOST_DRAWS = 2**11, 24, 48
WORTH_A_DRAW = 1e-5  # of a typical gap a site
KEPT = 3  # minima, of which those within a gap of the lowest take turns to be drawn from
MOST_CONSTANTS = 8  # labels of one field, evenly spread


@dataclass(frozen=True)
class Minimum:
    energy: float
    point: Array
    reals: Fields
    labels: Fields


def _same(one: Fields, other: Fields) -> bool:
    return all(np.array_equal(one[name], other[name]) for name in one)


def _chain(fields: Fields) -> Fields:
    return {name: field[None] for name, field in fields.items()}


class LabelSearch:
    def __init__(
        self,
        minimiser: Minimiser,
        discrete: DiscretePart,
        labels: Fields,
        alternate: Callable[[Fields], Generator[None, None, Fields]],
    ) -> None:
        """`alternate` goes from some labels to a minimum, and gives its labels."""
        self._minimiser, self._discrete, self._alternate = minimiser, discrete, alternate
        whole = minimiser.objective.problem
        # Inequalities are met afterwards.
        moving = whole.program.variables(whole.free_reals)
        self._problem: Problem = discrete.whole.with_terms(
            term
            for term in whole.program.terms
            if term.kind != "forbid" or moving.isdisjoint(r.name for r in term.formula.reads)
        )
        self._lowest = [self._here(labels)]  # distinct, and in order of energy

    @property
    def best(self) -> Minimum:
        return self._lowest[0]

    def run(self) -> Iterator[None]:
        problem = self._problem
        first = self.best
        for constant in self._constants(first.labels):
            yield from self._try(constant, first.point)
        for name, noise in self._minimiser.noises().items():
            for shift in SHIFTS:
                yield from self._try(self._shifted(name, shift * noise), self.best.point)
        gap = self._discrete.typical_gap(self.best.reals, self.best.labels)
        fruitless, sites = 0, problem.free_sites
        for draw in range(MOST_DRAWS if 0 < gap < math.inf and self.best.energy < math.inf else 0):
            before = self.best
            near = [each for each in self._lowest if each.energy <= before.energy + gap]
            base, turn = near[draw % len(near)], draw // len(near)
            heat = gap * HEATS[turn % len(HEATS)]
            drawn = self._discrete.redrawn(_chain(base.reals), _chain(base.labels), heat, draw)
            yield from self._try({name: field[0] for name, field in drawn.items()}, base.point)
            fruitless = (fruitless + 1) * (
                before.energy - self.best.energy < WORTH_A_DRAW * gap * sites
            )
            if fruitless >= min(1 + FRUITLESS_SITES / sites, MOST_FRUITLESS):
                break

    def _constants(self, labels: Fields) -> Iterator[Fields]:
        for name, field in labels.items():
            symbols, pinned = (
                self._problem.symbols(name),
                self._problem.pinned.get(name, np.full(field.shape, -1)),
            )
            for symbol in np.linspace(0, symbols - 1, min(symbols, MOST_CONSTANTS)).round():
                yield labels | {name: np.where(pinned < 0, symbol, pinned).astype(field.dtype)}

    def _shifted(self, name: str, shift: float) -> Fields:
        """The best labels, were a real field higher by so much."""
        values = self.best.reals[name]
        moved = values + shift
        if self._problem.program.reals[name].nonnegative:
            moved = np.maximum(moved, values / 2)
        try:
            return self._discrete.best(self.best.reals | {name: moved})
        except GramError:  # it has left the energy's domain
            return self.best.labels

    def _here(self, labels: Fields) -> Minimum:
        point = self._minimiser.point
        reals = self._minimiser.objective.coordinates.fields(point)
        energy = float(score(worked_out(self._problem, reals), reals | labels).energy)
        return Minimum(energy if not math.isnan(energy) else math.inf, point, reals, labels)

    def _relaxed(self, labels: Fields, point: Array) -> Generator[None, None, Minimum]:
        self._minimiser.restart(point)
        return self._here((yield from self._alternate(labels)))

    def _try(self, labels: Fields, point: Array) -> Iterator[None]:
        if _same(labels, self.best.labels):
            return
        before, found = self.best, (yield from self._relaxed(labels, point))
        self._keep(found)
        if fused := self._fused(self.best, before if found is self.best else found):
            self._keep((yield from self._relaxed(fused, self.best.point)))

    def _keep(self, found: Minimum) -> None:
        if not any(_same(found.labels, each.labels) for each in self._lowest):
            self._lowest = sorted([*self._lowest, found], key=lambda each: each.energy)[:KEPT]

    def _fused(self, best: Minimum, other: Minimum) -> Fields | None:
        """The best labels, with the other's in the regions where those are lower. Each site's
        energy counts for the nearest region of difference. None if that gives nothing new."""
        from scipy import ndimage

        fields = self._problem.program.fields
        axes = max((fields[name].axes for name in best.labels), key=len)
        names = [name for name in best.labels if fields[name].axes == axes]
        differs = np.any([best.labels[name] != other.labels[name] for name in names], axis=0)
        if not differs.any() or not axes:
            return None
        regions, count = ndimage.label(ndimage.binary_dilation(differs))
        if count == 1:
            return None
        nearest = ndimage.distance_transform_edt(
            regions == 0, return_distances=False, return_indices=True
        )
        cells = regions[tuple(np.asarray(nearest))]
        gains = self._density(best, axes) - self._density(other, axes)
        taken = np.bincount(cells.ravel(), gains.ravel())[cells] > 0
        if not taken.any() or taken.all():
            return None
        return best.labels | {n: np.where(taken, other.labels[n], best.labels[n]) for n in names}

    def _density(self, minimum: Minimum, axes: tuple[str, ...]) -> Array:
        """The energy at each site, of the terms on those axes."""
        problem = worked_out(self._problem, minimum.reals)
        found = np.zeros(problem.shape_on(axes))
        for term in problem.program.terms:
            box = box_of(problem, term.extent)
            if box is not None and sorted(box) == sorted(axes):
                box = {axis: box[axis] for axis in axes}
                found[over(box)] += evaluate(problem, term.formula, box, minimum.labels)
        return np.nan_to_num(found, posinf=0)
