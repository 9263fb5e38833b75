"""The stages of minimising over real fields, around one run of L-BFGS.

In come a problem and the options. Out come the fields, after each step. The stages, where a model
needs them, are SAGA, following edges, deterministic annealing of discrete fields, sharpening
corners, alternation, and the augmented Lagrangian.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.operations import awaited, worked_out
from gramc.graph.problem import Fields, Problem
from gramc.graph.reals.objective import Objective, smooth_plan
from gramc.mcmc.driver import temperatures
from gramc.optimise.lbfgs import Lbfgs
from gramc.optimise.saga import Saga, view_axis
from gramc.optimise.softening import AugmentedLagrangian, Corners
from gramc.optimise.starts import first_point, refuse_infinite
from gramc.optimise.stopping import refuse_stall, revived, settle
from gramc.solvers.discrete_part import DiscretePart, as_data, one_hot
from gramc.solving import Options

EPOCHS = 10
TEMPERATURES, HOTTEST, COLDEST = 20, 8.0, 0.1  # the last two in typical gaps of energy
STEPS_A_ROUND, MOST_ROUNDS = 8, 20
RADII = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5)
MOST_MULTIPLIER_UPDATES, MOST_REVIVALS = 40, 3
ROUGHLY = 100  # tolerances


class RealSearch:
    """One search for the lowest energy, from one start."""

    def __init__(self, problem: Problem, options: Options) -> None:
        self.problem, self.options = problem, options
        self.objective = objective = Objective(problem, smooth_plan(problem, True), options.threads)
        self.discrete = DiscretePart(problem, options) if problem.free else None
        self.corners, self.lagrangian = Corners(objective), AugmentedLagrangian(objective)
        # Edges of the unknown fields, and what is made of those. There are none at first.
        self._edges = [name for name in awaited(problem) if name not in objective.operators]
        shapes = {n: problem.shape_on(problem.program.operations[n].axes) for n in self._edges}
        objective.hold({name: np.zeros(shape) for name, shape in shapes.items()})
        self._anneals = any(name not in options.start for name in problem.free)
        self._hold_first_symbols()
        self._descent: Lbfgs | None = None
        self._point = first_point(objective, options.start)
        self.first = self.reals
        self.notes: list[str] = []
        self.diagnostics: dict[str, int | float] = {}

    @property
    def point(self) -> Array:
        return self._descent.point if self._descent else self._point

    @property
    def reals(self) -> Fields:
        return self.objective.coordinates.fields(self.point)

    def fields(self) -> Fields:
        """The real fields as they stand, and the best legal discrete ones for them."""
        return self.reals | (self.discrete.best(self.reals) if self.discrete else {})

    def sweeps(self) -> Iterator[None]:
        """Yields after each step of L-BFGS, or each pass through the subsets."""
        yield from self._by_subsets()
        descent = self._descent = Lbfgs(self.objective, self._point)
        refuse_infinite(self.objective, descent.point, descent.energy)
        plan = self.objective.plan
        if self.discrete or self._edges or plan.kinks or plan.inequalities:
            yield from settle(descent, ROUGHLY, self._share(4 * STEPS_A_ROUND, 4))
            self.corners.round_off(self.reals, RADII[0])
            descent.restart(descent.point)
        if self._edges:
            yield from self._follow_edges(descent)
        if self.discrete and self._anneals:
            yield from self._anneal(descent, self.discrete)
        yield from self._sharpen_corners(descent)
        if self.discrete:
            yield from self._alternate(descent, self.discrete)
        yield from self._constrained(descent, rough=False)
        for _ in range(MOST_REVIVALS):
            before = descent.point, descent.energy
            if (lifted := revived(descent)) is None or self.options.sweeps:
                break
            descent.restart(lifted)
            yield from self._constrained(descent, rough=False)
            if descent.energy > before[1] - 1e-9 * abs(before[1]):
                descent.restart(before[0])
                break
        if not self.options.sweeps and not descent.among_corners:
            refuse_stall(descent)

    def _share(self, steps: int, parts: int) -> int:
        """The steps of one of several stages, fewer if `sweeps` would not hold them."""
        return min(steps, max(1, self.options.sweeps // parts)) if self.options.sweeps else steps

    def _by_subsets(self) -> Iterator[None]:
        afresh = not self.options.start and self.options.method is None
        if afresh and (axis := view_axis(self.objective)):
            subsets = Saga(self.objective, axis, self._point)
            for _ in range(EPOCHS):
                subsets.epoch()
                self._point, self.diagnostics["subset_epochs"] = subsets.point, subsets.epochs
                yield

    def _sharpen_corners(self, descent: Lbfgs) -> Iterator[None]:
        if not self.corners.round_off(self.reals, 3.0):
            return
        descent.restart(descent.point)
        descent.rescale()
        descent.among_corners = True
        for radius in RADII:
            self.corners.round_off(self.reals, radius)
            descent.restart(descent.point, forget=True)
            yield from self._constrained(descent, rough=True)

    def _constrained(self, descent: Lbfgs, rough: bool) -> Iterator[None]:
        """The augmented Lagrangian's outer loop: descends, and updates the multipliers."""
        most = self._share(2000, len(RADII)) if rough else self.options.sweeps
        for _ in range(MOST_MULTIPLIER_UPDATES):
            yield from settle(descent, 1, most)
            if not self.lagrangian.update(self.reals, descent.scales):
                return
            descent.restart(descent.point, forget=True)

    def _follow_edges(self, descent: Lbfgs) -> Iterator[None]:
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
            descent.restart(descent.point, forget=True)
            yield from settle(descent, ROUGHLY, self._share(STEPS_A_ROUND, 2 * MOST_ROUNDS))
        if not self.options.sweeps:
            self.notes.append(
                f"The edges in {', '.join(f'`{name}`' for name in self._edges)} did not come to "
                f"rest, so the fields are the lowest for the edges of round {len(seen)}."
            )

    def _hold_first_symbols(self) -> None:
        """Holds the start's symbols; where it has none, all are equally likely."""
        problem, fields, chances = self.problem, {}, {}
        for name in problem.free:
            shape, symbols = problem.shape(name), problem.symbols(name)
            given = self.options.start.get(name, problem.pinned.get(name, np.full(shape, -1)))
            fields[name] = np.maximum(given, 0)
            chances[name] = np.where(given[..., None] < 0, 1 / symbols, np.eye(symbols)[given])
        self.objective.hold(as_data(chances), fields)

    def _anneal(self, descent: Lbfgs, discrete: DiscretePart) -> Iterator[None]:
        """Deterministic annealing: the slope of the mean energy is that of the free energy."""
        count, schedule = self._share(TEMPERATURES, 4), self.options.temperature
        if len(schedule) == 1:
            gap = discrete.typical_gap(self.reals, self.objective.fields) or 1.0
            hottest = HOTTEST * gap if schedule == (1.0,) else schedule[0]
            schedule = hottest, hottest * COLDEST / HOTTEST
        cooling = replace(self.options, temperature=schedule, sweeps=count)
        for temperature in temperatures(cooling, np.arange(count)):
            chances = discrete.probabilities(self.reals, temperature)
            likeliest = {name: each.argmax(axis=-1) for name, each in chances.items()}
            self.objective.hold(as_data(chances), likeliest)
            descent.restart(descent.point)
            steps = self._share(STEPS_A_ROUND, 2 * count)
            yield from settle(descent, ROUGHLY, steps)
        self.diagnostics["first_temperature"] = schedule[0]

    def _alternate(self, descent: Lbfgs, discrete: DiscretePart) -> Iterator[None]:
        held: Fields = {}
        for _ in range(MOST_ROUNDS):
            best = discrete.best(self.reals)
            if held and all((best[name] == held[name]).all() for name in best):
                break
            held = best
            self.objective.hold(as_data(one_hot(self.problem, held)), held)
            descent.restart(descent.point)
            yield from settle(descent, ROUGHLY, self._share(4 * STEPS_A_ROUND, 16))
