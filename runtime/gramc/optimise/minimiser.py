"""The minimum over the real fields, for the symbols and edges that are held.

In come an objective and a point. Out comes a lower point after each step. L-BFGS goes first where
the energy is smooth, since its steps are cheap. Newton's method takes over where there are corners
or inequalities, and wherever L-BFGS is slow or cannot show that it has arrived.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from gramc.backend.arrays import Array
from gramc.graph.reals.objective import Objective
from gramc.optimise.corners import reachable_kinks
from gramc.optimise.lbfgs import ROUNDINGS, Lbfgs
from gramc.optimise.mlem import COUNTS
from gramc.optimise.starts import refuse_infinite
from gramc.optimise.stopping import (
    MOST_STEPS,
    Descent,
    certify,
    refuse_stall,
    revived,
    settle,
    still_moving,
)
from gramc.optimise.tolerance import COARSEST, Tolerance, first_sizes
from gramc.solving import Options

if TYPE_CHECKING:
    from gramc.optimise.newton import Newton

# Steps of L-BFGS that cost as much as Newton's method: on a quadratic or a line, and else.
PATIENCE, PATIENCE_IF_CURVED = 100, 2_000
ROUGH = 1e-2  # the tolerance between two changes of the symbols
MOST_REVIVALS = 3


class Minimiser:
    def __init__(self, objective: Objective, point: Array, options: Options) -> None:
        self.objective, self._options = objective, options
        self._descent = Lbfgs(objective, point)
        refuse_infinite(objective, point, self._descent.energy)
        self._tolerance = Tolerance(objective, options.tolerance)
        self._rough = Tolerance(objective, ROUGH)
        for name in objective.coordinates.rooted:  # which may fall to 0 everywhere
            level = float((point[objective.coordinates.parts[name]] ** 2).mean())
            self._tolerance.least_sizes[name] = self._rough.least_sizes[name] = ROUGH**3 * level
        self.newton_steps, self._stiff, self._in_newton = 0, False, False
        self.projects = any(each.split_axis for each in objective.operators.values())

    @property
    def point(self) -> Array:
        return self._newton.point if self._in_newton else self._descent.point

    @property
    def energy(self) -> float:
        """After the latest step of L-BFGS."""
        return self._descent.energy

    def steps(self) -> Iterator[None]:
        """Of L-BFGS, for as long as they lower the energy."""
        while self._descent.step():
            yield

    @property
    def is_legal(self) -> bool:
        """Whether the point is known to keep every inequality."""
        return self._in_newton and self._newton.is_legal

    def restart(self, point: Array | None = None, forget: bool = False) -> None:
        """At another point, or at the same one after the objective has changed."""
        self._descent.restart(self.point if point is None else point, forget)

    def follow(self, most: int) -> Iterator[None]:
        """Some cheap steps, after a small change of the objective. They heed no inequality."""
        yield from settle(self._descent, self._rough, most)

    def approach(self, most: int) -> Iterator[None]:
        """Comes roughly to the minimum, however stiff a quadratic is; else as `follow` does."""
        plan = self.objective.plan
        if plan.curved or plan.inequalities or self.objective.operators:
            yield from self.follow(most)
        elif self._stiff or not (yield from certify(self._descent, self._rough, PATIENCE)):
            self._stiff, self.newton_steps = True, self.newton_steps + 1
            self.restart(self._newton.rough_step(self.point))
            yield

    def finish(self) -> Iterator[None]:
        """Comes within the tolerance at every site."""
        plan = self.objective.plan
        smooth = not (plan.inequalities or reachable_kinks(self.objective))
        if not (smooth and not self._stiff and (yield from self._by_lbfgs())):
            yield from self._by_newton()

    def noises(self) -> dict[str, float]:
        """Of each field, where a move of the whole of it has a cost."""
        descent = self._descent
        self.restart()
        sizes = first_sizes(self.objective, descent.point, descent.gradient)
        self._rough.weigh(descent.point, descent.gradient, sizes)
        self.restart()
        return {name: noise for name, noise in self._rough.noises.items() if noise < math.inf}

    def _by_lbfgs(self) -> Descent:
        """A root near 0 has next to no slope, so it lifts those that would grow, and goes on."""
        descent = self._descent
        arrived = yield from self._descend()
        for _ in range(MOST_REVIVALS):
            before = descent.point, descent.energy
            if not arrived or (lifted := revived(descent)) is None:
                break
            descent.restart(lifted)
            arrived = yield from self._descend()
            if arrived and descent.energy > before[1] - ROUNDINGS * self.objective.rounding * abs(
                before[1]
            ):
                descent.restart(before[0])
                return True
        return arrived

    def _descend(self) -> Descent:
        descent, coordinates = self._descent, self.objective.coordinates
        observations = self.objective.problem.program.observations
        counted = any(each.distribution in COUNTS for each in observations)
        if not (self.projects and coordinates.roots and counted):
            on_lines = all(len(shape) < 2 for shape in coordinates.shapes.values())
            patience = (
                PATIENCE_IF_CURVED if self.objective.plan.curved and not on_lines else PATIENCE
            )
            return (yield from certify(descent, self._tolerance, patience))
        # In emission tomography a step of Newton's costs dozens of projections, so moves must tell.
        most = self._options.sweeps or MOST_STEPS
        if not (yield from settle(descent, self._tolerance, most, creeps=True)):
            raise still_moving(most, "L-BFGS")
        # A loose tolerance leaves slopes of its own.
        if not (self._options.sweeps or self._tolerance.share > COARSEST):
            refuse_stall(descent)
        return True

    @cached_property
    def _newton(self) -> "Newton":
        from gramc.optimise.newton import Newton  # and scipy with it

        return Newton(self.objective, self._tolerance, self._options.out_of_time)

    def _by_newton(self) -> Iterator[None]:
        for _ in self._newton.run(self._descent.point):
            self.newton_steps, self._in_newton = self.newton_steps + 1, True
            yield
        self.restart(forget=True)
        self._in_newton = False
