"""The stages of minimising over real fields.

In come a problem and the options. Out come the fields, after each step. The stages, where a model
needs them, are SVRG, following edges, deterministic annealing of discrete fields, alternation with
those, a search among their minima, and the descent to the tolerance.
"""

from collections.abc import Generator, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.operations import awaited, worked_out
from gramc.graph.problem import Fields, Problem
from gramc.graph.reals.objective import Objective, smooth_plan
from gramc.mcmc.driver import temperatures
from gramc.optimise.annealing import cooling
from gramc.optimise.corners import reachable_kinks, round_off
from gramc.optimise.lbfgs import ROUNDINGS
from gramc.optimise.minimiser import PATIENCE_IF_CURVED, Minimiser
from gramc.optimise.starts import first_point
from gramc.optimise.svrg import by_subsets
from gramc.solvers.discrete_part import DiscretePart, as_data, one_hot
from gramc.solvers.label_search import LabelSearch
from gramc.solvers.slices import sliced_images, sliced_labels
from gramc.solving import Options

TEMPERATURES, SLICINGS = 20, 2
LABEL_STEPS = (8.0, 1.0, 0.8)  # costs in typical gaps: of a region, a site, and a doubtful site
LABELS_GAP = 0.01
STEPS_A_ROUND, MOST_ROUNDS = 8, 20
WIDE, NARROW = 0.1, 0.01  # radii of corners for L-BFGS, in typical distances from them
RADII = (0.0, 1.0, 0.3, WIDE, NARROW)
# A gain that a trial can forgo: it moves sites by 4% of their noise, and is a small share of all
# that the trial gained, from another choice's fields or from nothing.
NATS_A_SITE, LEVEL_IF_WARM, LEVEL_IF_COLD = 1e-3, 0.15, 0.01


class RealSearch:
    """One search for the lowest energy. A `rough` one only comes near, by cheap steps, unless it
    has inequalities to meet."""

    def __init__(self, problem: Problem, options: Options, rough: bool = False) -> None:
        self.problem, self.options = problem, options
        self.objective = objective = Objective(problem, smooth_plan(problem, True), options.threads)
        # Through a projection, labels are only as good as a rough image, and are redone often.
        projects = any(each.split_axis for each in objective.operators.values())
        gap = LABELS_GAP if projects or options.trial else None
        self.discrete = DiscretePart(problem, options, gap) if problem.free else None
        self._rough = rough
        # Edges of the unknown fields, and what is made of those. There are none at first.
        self._edges = [name for name in awaited(problem) if name not in objective.operators]
        shapes = {n: problem.shape_on(problem.program.operations[n].axes) for n in self._edges}
        objective.hold({name: np.zeros(shape) for name, shape in shapes.items()})
        self._anneals = any(name not in options.start for name in problem.free)
        self._hold_symbols(options.start)
        self._minimiser: Minimiser | None = None
        self._label_search: LabelSearch | None = None
        self._point = first_point(objective, options.start)
        self._labels: Fields = {}  # the best for the real fields, once the search has ended
        self.first = self.reals
        self.notes: list[str] = []
        self.diagnostics: dict[str, int | float] = {}

    @property
    def point(self) -> Array:
        return self._minimiser.point if self._minimiser else self._point

    @property
    def reals(self) -> Fields:
        return self.objective.coordinates.fields(self.point)

    @property
    def is_legal(self) -> bool:
        """Whether the real fields keep their inequalities yet."""
        return not self.objective.plan.inequalities or bool(
            self._minimiser and self._minimiser.is_legal
        )

    def fields(self) -> Fields:
        """The best real fields so far, and the best legal discrete ones for them."""
        if search := self._label_search:
            return search.best.reals | search.best.labels
        reals = self.reals
        return reals | (self._labels or (self.discrete.best(reals) if self.discrete else {}))

    def sweeps(self) -> Iterator[None]:
        """Yields after each step of L-BFGS or of Newton's method, or each pass through subsets."""
        alone = not (self.discrete or self._edges or self._rough)
        subsets = by_subsets(self.objective, self._point, self.options, self.diagnostics, alone)
        if (yield from subsets):
            return
        minimiser = self._minimiser = Minimiser(self.objective, self._point, self.options)
        for _ in self._stages(minimiser):
            if minimiser.newton_steps:
                self.diagnostics["newton_steps"] = minimiser.newton_steps
            yield

    def _stages(self, minimiser: Minimiser) -> Iterator[None]:
        discrete, labels = self.discrete, {}
        if discrete or self._edges:
            if not (self.options.trial and self.options.start):
                yield from minimiser.follow(self._share(4 * STEPS_A_ROUND, 4))
            self._round_corners(minimiser, WIDE)
        if self._edges:
            yield from self._follow_edges(minimiser)
        if discrete:
            if self._anneals and (images := sliced_images(self.problem)):
                yield from self._slice(minimiser, images)
            elif self._anneals:
                yield from self._anneal(minimiser, discrete)
            self._round_corners(minimiser, NARROW)
            labels = yield from self._alternate(discrete.best(self.reals))
            # Through a projection, each relaxation would cost as much as a reconstruction.
            if self._anneals and not (self.options.sweeps or self._rough or minimiser.projects):
                labels = yield from self._search_labels(minimiser, discrete, labels)
        elif not (self._edges or self.objective.plan.inequalities):
            yield from self._sharpen_corners(minimiser)
        if self._rough and not self.objective.plan.inequalities:
            yield from minimiser.follow(self.options.sweeps or 4 * STEPS_A_ROUND)
            return
        for _ in range(MOST_ROUNDS):
            yield from self._finish(minimiser)
            best = discrete.best(self.reals) if discrete else {}
            if self.options.trial or self._no_better(best, labels):
                break
            self._hold(labels := best)
        self._labels = labels

    def _finish(self, minimiser: Minimiser) -> Iterator[None]:
        """A trial on an image ends once the later half of its steps has gained little. The sites
        that are slow to settle are those that the data hardly see, and so predict nothing."""
        objective = self.objective
        on_lines = all(len(shape) < 2 for shape in objective.coordinates.shapes.values())
        slow = objective.operators or (objective.plan.curved and not on_lines)
        if not (self.options.trial and slow) or objective.plan.inequalities:
            yield from minimiser.finish()
            return
        share = LEVEL_IF_WARM if self.options.start else LEVEL_IF_COLD
        energies, most = [minimiser.energy], NATS_A_SITE * objective.coordinates.size
        rounding = ROUNDINGS * objective.rounding * abs(energies[0])
        for _ in islice(minimiser.steps(), PATIENCE_IF_CURVED):
            energies.append(minimiser.energy)
            yield
            late, whole = energies[len(energies) // 2] - energies[-1], energies[0] - energies[-1]
            if len(energies) > STEPS_A_ROUND and late <= min(most, share * whole) + rounding:
                return

    def _share(self, steps: int, parts: int) -> int:
        """The steps of one of several stages, fewer if `sweeps` would not hold them."""
        return min(steps, max(1, self.options.sweeps // parts)) if self.options.sweeps else steps

    def _round_corners(self, minimiser: Minimiser, share: float) -> None:
        if self.objective.plan.kinks:
            round_off(self.objective, self.reals, share)
            minimiser.restart(forget=True)

    def _sharpen_corners(self, minimiser: Minimiser) -> Iterator[None]:
        """Graduated non-convexity: wide corners first, under which there are fewer minima. The
        steps before those find the distances that the radii are shares of."""
        radii = RADII[-2:] if self.options.start else RADII  # wide ones would wash a start out
        for radius in radii if reachable_kinks(self.objective) else ():
            self._round_corners(minimiser, radius)
            yield from minimiser.follow(self._share(4 * STEPS_A_ROUND, 2 * len(radii)))

    def _follow_edges(self, minimiser: Minimiser) -> Iterator[None]:
        """Finds the fields' edges again between descents. If they never rest, they are held."""
        seen: list[bytes] = []
        for _ in range(self._share(MOST_ROUNDS, 4)):
            data = worked_out(self.problem, self.reals, self.options.threads).data
            if (edges := b"".join(data[name].tobytes() for name in self._edges)) in seen:
                if edges == seen[-1]:
                    return
                break
            seen.append(edges)
            self.objective.hold({name: data[name] for name in self._edges})
            minimiser.restart(forget=True)
            yield from minimiser.follow(self._share(STEPS_A_ROUND, 2 * MOST_ROUNDS))
        if not self.options.sweeps:
            self.notes.append(
                f"The edges in {', '.join(f'`{name}`' for name in self._edges)} did not come to "
                f"rest, so the fields are the lowest for the edges of round {len(seen)}."
            )

    def _slice(self, minimiser: Minimiser, images: dict[str, str]) -> Iterator[None]:
        """Labels that pick unknown levels begin as slices of the image, which the levels follow.
        That image was still drawn towards one level, so it is sliced again."""
        for _ in range(SLICINGS):
            self._hold_symbols(sliced_labels(self.problem, images, self.reals) | self.options.start)
            minimiser.restart(forget=True)
            yield from minimiser.follow(self._share(4 * STEPS_A_ROUND, 4 * SLICINGS))

    def _hold_symbols(self, labels: Fields) -> None:
        """Where there are none, all are equally likely."""
        problem, fields, chances = self.problem, {}, {}
        for name in problem.free:
            shape, symbols = problem.shape(name), problem.symbols(name)
            given = labels.get(name, problem.pinned.get(name, np.full(shape, -1)))
            fields[name] = np.maximum(given, 0)
            chances[name] = np.where(given[..., None] < 0, 1 / symbols, np.eye(symbols)[given])
        self.objective.hold(as_data(chances), fields)

    def _hold(self, labels: Fields) -> None:
        assert self._minimiser
        self.objective.hold(as_data(one_hot(self.problem, labels)), labels)
        self._minimiser.restart()

    def _anneal(self, minimiser: Minimiser, discrete: DiscretePart) -> Iterator[None]:
        """Deterministic annealing: the slope of the mean energy is that of the free energy."""
        count, schedule = self._share(TEMPERATURES, 4), self.options.temperature
        if len(schedule) == 1:
            gap = discrete.typical_gap(self.reals, self.objective.fields)
            unit = (gap or 1.0) if schedule == (1.0,) else schedule[0] / max(LABEL_STEPS)
            schedule = tuple(cooling((unit * step for step in LABEL_STEPS), count).tolist())
        given = replace(self.options, temperature=schedule, sweeps=count)
        for temperature in temperatures(given, np.arange(count)):
            chances = discrete.probabilities(self.reals, temperature)
            likeliest = {name: each.argmax(axis=-1) for name, each in chances.items()}
            self.objective.hold(as_data(chances), likeliest)
            minimiser.restart()
            yield from minimiser.follow(self._share(STEPS_A_ROUND, 2 * count))
        self.diagnostics["first_temperature"] = schedule[0]

    def _no_better(self, new: Fields, old: Fields) -> bool:
        """Whether new labels fail to lower the energy of the real fields as they stand."""
        if all((new[name] == old[name]).all() for name in new):
            return True
        assert self.discrete
        energies = self.discrete.energies(self.reals, (new, old))
        return energies[0] >= energies[1]

    def _alternate(self, labels: Fields) -> Generator[None, None, Fields]:
        """Lowers the real fields and the labels in turn, and gives the last labels."""
        assert self._minimiser
        assert self.discrete
        for _ in range(MOST_ROUNDS):
            self._hold(labels)
            steps = STEPS_A_ROUND * (1 if self.options.trial else 4)
            yield from self._minimiser.approach(self._share(steps, 16))
            if self._no_better(best := self.discrete.best(self.reals), labels):
                return labels
            labels = best
        self._hold(labels)
        return labels

    def _search_labels(
        self, minimiser: Minimiser, discrete: DiscretePart, labels: Fields
    ) -> Generator[None, None, Fields]:
        search = self._label_search = LabelSearch(minimiser, discrete, labels, self._alternate)
        yield from search.run()
        self._label_search = None
        minimiser.restart(search.best.point)
        self._hold(search.best.labels)
        return search.best.labels
