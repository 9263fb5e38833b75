"""Preconditioned, accelerated SVRG: the minimum over nonnegative fields, by subsets of the data.

In come an objective and a point. Out comes a better point after each pass through the data, and
at the end whether it is within the tolerance.

One pass of ordered subsets comes near. Then each round takes a snapshot of every subset's slope,
and steps by how one subset's has changed since. So the steps' noise vanishes at the true minimum.
"""

import itertools
import math
from collections.abc import Iterator
from functools import partial, reduce

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.memory import aligned
from gramc.backend.pieces import in_pieces
from gramc.graph.reals.layout import whole_vectors
from gramc.graph.reals.objective import Objective
from gramc.graph.reals.subsets import SplitEnergy, split_axes
from gramc.operators.matrix import GOLDEN_RATIO
from gramc.optimise.corners import reachable_kinks
from gramc.optimise.lbfgs import ROUNDINGS, dot
from gramc.optimise.proximal import ProximalSteps, Sites
from gramc.optimise.starts import refuse_infinite
from gramc.optimise.stopping import Descent
from gramc.optimise.tolerance import root_mean_square
from gramc.solving import Options

# These were tried on sinograms of 20,000 to 5 million counts, under three priors.
SUBSETS = 16
PASSES = (2, 4, 3)  # of each round, after its snapshot; the last goes for all later ones
FIRST_MOMENTUM = 0.6
# Momentum m lengthens steps by 1 / (1 − m), and their noise too. That gain times the subsets'
# relative spread at a site is held to the first of these, and the gain itself to the second.
NOISE, LARGEST_GAIN = 2.5, 30
# A root near 0 is slow to grow again. So no site falls below this share of its field's mean in the
# first pass, nor below a tenth as much in each round: about as fast as the distance falls.
FIRST_FLOOR = 1e-2
STALE = 0.2  # a relative move, after which the curvature is taken anew
# The default distances: of a site, in its own value plus its field's standard deviation; and of the
# whole field, in root mean squares. A few dim sites with one event each are always slow.
OF_A_SITE, OF_A_FIELD = 5e-2, 2e-3
PASSES_TO_A_START = 9  # which end the second round
FEWEST_SITES = 2**12  # with fewer, L-BFGS goes on to its finer default, since that costs little
FEWEST_OF_A_TRIAL = 2**16  # sites or data; with fewer of both, calls cost more than projections do
SLOW, MOST_SETBACKS = 0.7, 3  # a ratio of two rounds' moves; and how many such rounds, or rises


def by_subsets(
    objective: Objective,
    point: Array,
    options: Options,
    diagnostics: dict[str, int | float],
    alone: bool,
) -> Descent:
    """Moves `point` by passes through subsets, if there are any, and says if no more is needed.
    Unless the real fields are `alone` in the model, they only make a start for other methods."""
    axes = (
        {}
        if options.method == "lbfgs"
        else split_axes(objective.problem, objective.plan, objective.threads)
    )
    finishes = alone and not reachable_kinks(objective)
    results = (math.prod(each.result_shape) for each in objective.operators.values())
    small_trial = options.trial and max([len(point), *results]) < FEWEST_OF_A_TRIAL
    if not axes or small_trial or (options.start and not finishes):
        return False
    descent = Svrg(objective, axes, point, options)
    for passes, _ in enumerate(descent.run(is_near=bool(options.start)), 1):
        point[:], diagnostics["subset_passes"] = descent.point, passes
        yield
        if passes == PASSES_TO_A_START and not finishes:
            return False
    point[:] = descent.point
    enough = len(point) >= FEWEST_SITES or bool(options.tolerance)
    return descent.arrived and finishes and enough


class Svrg:
    def __init__(
        self, whole: Objective, axes: dict[str, str], point: Array, options: Options
    ) -> None:
        self._whole, self._options, self._parts = whole, options, SplitEnergy(whole, axes, SUBSETS)
        self._count, size = len(self._parts.subsets), len(point)
        self._steps = ProximalSteps(self._parts.rest, point)
        self._sites = self._steps.sites
        self._stored = aligned((self._count, whole_vectors(size)), np.float32)
        self._slope = aligned((whole_vectors(size),), np.float64)
        self._random = np.random.default_rng(0)
        self.arrived = False

    @property
    def point(self) -> Array:
        return self._sites.roots

    def run(self, is_near: bool) -> Iterator[None]:
        """Yields after each pass. It gives up if rounds are slow, or raise the energy."""
        if not is_near:
            self._ordered_subsets()
            yield from self._passed(1.5)
        stale, setbacks, noise = is_near, 0, NOISE
        best, least, last_move = self.point.copy(), math.inf, math.inf
        for number, passes in enumerate(itertools.chain(PASSES, itertools.repeat(PASSES[-1])), 1):
            energy = self._snapshot(stale, noise)
            if number == 1:
                refuse_infinite(self._whole, self.point, energy)
            if rose := not energy <= least + ROUNDINGS * self._whole.rounding * abs(least):
                self._steps.restart(best)
                setbacks, noise, stale, last_move = setbacks + 1, noise / 4, True, math.inf
            yield from self._passed(1.5 if stale else 1)
            if not rose:
                best[:], least = self.point, energy
                yield from self._round(passes, FIRST_FLOOR / 10**number)
                shortfall, move = self._moves(best)
                ratio, last_move, stale = min(move / last_move, 0.99), move, move > STALE
                # The moves to come are a geometric series, and never taken for less than this one.
                near = shortfall * max(1, ratio / (1 - ratio)) <= 1
                if near or (self._options.trial and not stale):  # predictions settle long before
                    self.arrived = True
                    return
                setbacks += ratio > SLOW
            if setbacks >= MOST_SETBACKS:
                return

    def _passed(self, projections: float) -> Iterator[None]:
        self._whole.projections += projections
        yield

    def _order(self) -> list[int]:
        """Subsets that follow each other are far apart, as are the views in them."""
        turns = np.arange(self._count) * GOLDEN_RATIO + self._random.random()
        return [int(each) for each in np.argsort(np.argsort(turns % 1))]

    def _evaluate(self, part: Objective, summed: bool = False) -> float:
        """Its energy, with its slope by the fields left in `_slope`."""
        fields = part.value("the point")
        in_pieces(np.square, part.threads, self.point, fields[0])
        return float(part(fields, self._slope[None, : len(self.point)], summed)[0][0])

    def _add_weight(self, part: Objective, onto: Array, anew: bool, factor: float = 1) -> None:
        """A weight is the field times the curvature of the part last evaluated."""

        def add(onto: Array, curvature: Array, field: Array) -> None:
            onto[:] = factor * curvature * field + (0 if anew else onto)

        curvature = part.curvature(relative=True, over_slopes=True)[0]
        in_pieces(add, part.threads, onto, curvature, part.value("the point")[0])

    def _begin_with_totals(self) -> float:
        """They are taken to be linear between snapshots. Gives their energy."""
        totals = self._parts.totals
        energy = self._evaluate(totals, summed=True) if totals else 0.0
        self._sites.mean_slope[:] = self._slope[: len(self.point)] if totals else 0
        return energy

    def _ordered_subsets(self) -> None:
        """The weights are running means, in which later subsets count for more."""
        count, floor = self._count, self._floor(FIRST_FLOOR)
        self._begin_with_totals()
        self._sites.momentum.fill(FIRST_MOMENTUM)
        nothing, *means = self._stored[:3]  # which no snapshot has filled yet

        def weigh(sites: Sites, own: Array, weight: Array, slope: Array) -> None:
            weight += share * (sites.least_weight - weight)
            slope += share * (count * own - slope)
            np.add(weight, np.maximum(slope + sites.mean_slope, 0), out=sites.weight)

        for done, number in enumerate(self._order(), 1):
            self._evaluate(subset := self._parts.subsets[number])
            self._add_weight(subset, self._sites.least_weight, True, count)
            share = 2 / (done + 1)
            self._steps.for_sites(weigh, self._slope, *means)
            self._steps.step(self._slope, nothing, count, _pace(done / count), floor)

    def _snapshot(self, with_weights: bool, noise: float) -> float:
        """Stores each subset's slope, sets each site's momentum, and gives the energy."""
        energy = self._begin_with_totals()
        for number, subset in enumerate(self._parts.subsets):
            energy += self._evaluate(subset, summed=True)
            in_pieces(np.copyto, subset.threads, self._stored[number], self._slope)
            if with_weights:
                self._add_weight(subset, self._sites.weight, anew=not number)

        def sum_up(sites: Sites, *slopes: Array) -> None:
            summed, squares = np.zeros((2, len(sites.roots)))
            for slope in slopes:
                summed += slope
                squares += np.square(slope, dtype=np.float64)
            sites.mean_slope[:] += summed
            if with_weights:
                sites.weight[:] += np.maximum(sites.mean_slope, 0)
            # Counts that pull harder are more sharply curved, and steps must suit the sharpest.
            sharpest = summed - len(slopes) * reduce(np.minimum, slopes)
            sites.least_weight[:] = sites.weight + sharpest
            spread = np.sqrt(np.maximum(len(slopes) * squares - summed**2, 0))
            np.divide(spread, noise * sites.weight, out=spread, where=sites.weight > 0)
            sites.momentum[:] = 1 - np.clip(spread, NOISE / noise / LARGEST_GAIN, 1)

        self._steps.for_sites(sum_up, *self._stored)
        return energy + float(self._parts.rest(self.point[None], self._sites.prior[None])[0][0])

    def _round(self, passes: int, least_share: float) -> Iterator[None]:
        count, floor = self._count, self._floor(least_share)
        for finished in range(passes):
            for done, number in enumerate(self._order(), finished * count + 1):
                self._evaluate(self._parts.subsets[number])
                pace = _pace(done / (passes * count))
                self._steps.step(self._slope, self._stored[number], count, pace, floor)
            yield from self._passed(1)

    def _floor(self, share: float) -> float:
        parts = self._whole.coordinates.parts.values()
        return math.sqrt(share) * min(root_mean_square(self.point[part]) for part in parts)

    def _moves(self, before: Array) -> tuple[float, float]:
        """The largest move over what is allowed, and that of a whole field over its size."""
        shortfall = move = 0.0
        for part in self._whole.coordinates.parts.values():
            field = np.square(self.point[part], out=self._slope[part])
            measure = partial(_moved, self._options.tolerance, float(field.std()))
            worst, squares = zip(
                *in_pieces(measure, self._whole.threads, field, before[part]), strict=True
            )
            shortfall = max(shortfall, *worst)
            move = max(move, math.sqrt(sum(squares) / (dot(field, field) or len(field))))
        return max(shortfall, 0 if self._options.tolerance else move / OF_A_FIELD), move or 1e-300


def _moved(
    tolerance: float | None, spread: float, field: Array, roots: Array
) -> tuple[float, float]:
    """Since those roots: the largest move over what is allowed, and the sum of squares."""
    moves = np.abs(field - roots**2)
    allowed = tolerance * spread if tolerance else OF_A_SITE * (field + spread)
    return float((moves / np.maximum(allowed, 1e-300)).max()), dot(moves, moves)


def _pace(progress: float) -> float:
    """Momentum fades at the end of a round, so that the steps' noise dies down."""
    return 1 - progress**4
