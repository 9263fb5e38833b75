"""The energy of the unknown real fields, with its gradient and the diagonal of its curvature."""

from collections.abc import Callable

import numpy as np

from gramc import compiled
from gramc.continuous.coordinates import Coordinates
from gramc.continuous.layout import Layout
from gramc.continuous.stencils import BoundStencil
from gramc.operations import operator_of
from gramc.operators import Operator
from gramc.problem import Array, Fields, Problem
from gramc_compiler.smooth.plan import SmoothPlan, SmoothSignature, Wanted, root_of

PROBES = 12  # of an operator with entries of both signs, for its curvature


def smooth_plan(problem: Problem, for_map: bool) -> SmoothPlan:
    present = {term.name for term in problem.program.terms}
    every = {term.name for term in compiled.program(problem.origin).terms}
    walls = any(term.kind == "forbid" for term in problem.program.terms)
    signature = SmoothSignature(
        tuple(problem.free_reals),
        averaged=tuple(problem.free) if for_map else (),
        without=tuple(sorted(every - present)),
        soft_walls=for_map and walls,
    )
    plan: SmoothPlan = compiled.stage("pipeline:smooth_plan", problem.origin, signature)
    return plan


class Objective:
    """What is no variable is held: `hold` gives discrete fields, and data that change."""

    def __init__(
        self,
        problem: Problem,
        plan: SmoothPlan,
        threads: int,
        chains: int = 1,
        operators: dict[str, Operator] | None = None,
    ) -> None:
        self.problem, self.plan, self.threads = problem, plan, threads
        self.coordinates = coordinates = Coordinates(problem)
        self.fields: Fields = {}
        self.projections = 0.0  # passes through the operators: forward and back is one
        operations = problem.program.operations
        self.operators = operators or {
            step: operator_of(problem, operations[step], threads)
            for step in plan.steps
            if isinstance(step, str)
        }
        self.layout = layout = Layout()
        layout.places["the point"] = 0, (coordinates.size,)
        for name, shape in coordinates.shapes.items():
            layout.add(root_of(name) if name in coordinates.rooted else name, shape, gap=0)
        for name in coordinates.rooted:
            layout.add(name, coordinates.shapes[name])
        for step in plan.steps:
            made = (step, operations[step].axes) if isinstance(step, str) else (step.let, step.axes)
            layout.add(made[0], problem.shape_on(made[1]))
        self.steps = [
            step if isinstance(step, str) else BoundStencil(problem, step, layout, threads)
            for step in plan.steps
        ]
        self.terms = [BoundStencil(problem, term, layout, threads) for term in plan.terms]
        self.work_in(layout.rows(chains), layout.rows(chains))
        self._changed: set[str] | None = None
        self.hold({kink.name: problem.data.get(kink.name, np.zeros(())) for kink in plan.kinks})

    def work_in(self, values: Array, slopes: Array) -> None:
        """Rows that are long enough for the layout. Objectives that take turns may share them."""
        self.values, self.slopes = values, slopes
        self._values, self._slopes = (
            {name: self.layout.view(rows, name) for name in self.layout.places}
            for rows in (values, slopes)
        )

    def hold(self, data: dict[str, Array], fields: Fields | None = None) -> None:
        self.problem, self.fields = self.problem.with_data(data), self.fields | (fields or {})
        if self._changed is not None:
            self._changed |= {*data, *(fields or {})}

    def value(self, name: str) -> Array:
        """A variable at the point last evaluated."""
        return self._values[name]

    def slope(self, name: str) -> Array:
        return self._slopes[name]

    def __call__(self, point: Array, out: Array | None = None) -> tuple[Array, Array]:
        """Each chain's energy and gradient. An energy that is not defined counts as infinite."""
        with np.errstate(all="ignore"):
            self.forward(point)
            energy = self.energy()
            self._back(Wanted.SLOPES, self.slopes, lambda name, y: self.operators[name].adjoint(y))
            gradient = np.positive(self.slope("the point"), out=out)
            for name in self.coordinates.rooted:
                chained = self.value(root_of(name)) * self.slope(name)
                chained *= 2
                gradient[:, self.coordinates.parts[name]] += chained.reshape(len(point), -1)
            if len(self.coordinates.pinned):
                gradient[:, self.coordinates.pinned] = 0
            energy[~np.isfinite(gradient.sum(axis=1))] = np.inf
        return energy, gradient

    def forward(self, point: Array) -> None:
        self._refresh()
        self.value("the point")[:] = point
        for name in self.coordinates.rooted:
            np.square(self.value(root_of(name)), out=self.value(name))
        for step in self.steps:
            if isinstance(step, str):
                operand = self.value(self.problem.program.operations[step].operand)
                self.value(step)[:] = self.operators[step].forward(operand)
            else:
                step.copy_reads(self.values)
                step.run(Wanted.VALUE, self.values, self.values)
        self.projections += 0.5

    def energy(self) -> Array:
        """Of the variables as they stand, with the terms' own slopes left in `slopes`."""
        self._refresh()
        energy = np.zeros(len(self.values))
        self.slopes.fill(0)
        for term in self.terms:
            term.copy_reads(self.values)
            energy += term.run(Wanted.SLOPES, self.values, self.slopes)
        return np.fmin(energy, np.inf, out=energy)  # NaN too is infinite

    def curvature(self) -> Array:
        """At the point last evaluated; never negative. Through an operator it is an estimate."""
        bends, chains = np.zeros_like(self.slopes), len(self.values)
        with np.errstate(all="ignore"):
            for term in self.terms:
                term.run(Wanted.CURVATURE, self.values, bends)
            self._back(Wanted.CURVATURE, bends, self._curvature_through)
            found = self.layout.view(bends, "the point").copy()
            for name in self.coordinates.rooted:
                own = 4 * self.value(name) * self.layout.view(bends, name)
                own += 2 * np.abs(self.slope(name))
                found[:, self.coordinates.parts[name]] += own.reshape(chains, -1)
        return np.nan_to_num(found, posinf=0.0)

    def _refresh(self) -> None:
        if self._changed != set():
            for each in (*self.steps, *self.terms):
                if not isinstance(each, str):
                    each.hold(self.problem, self.fields, self._changed)
            self._changed = set()

    def _back(self, wanted: Wanted, out: Array, through: Callable[[str, Array], Array]) -> None:
        for step in reversed(self.steps):
            if isinstance(step, str):
                operand = self.layout.view(out, self.problem.program.operations[step].operand)
                operand += through(step, self.layout.view(out, step))
            else:
                step.run(wanted, self.values, out)
        self.projections += 0.5

    def _curvature_through(self, name: str, bends: Array) -> Array:
        """De Pierro's bound where the operator seems to be nonnegative, as in EM; else probes."""
        operator, bends = self.operators[name], np.nan_to_num(bends, posinf=0.0)
        operand = self.problem.program.operations[name].operand
        weights, spread = self.value(operand), self.value(name)
        if operand not in self.coordinates.rooted:
            weights = np.ones(weights.shape)
            spread = operator.forward(weights)
            self.projections += 0.5
        if spread.min() >= 0 and spread.any():
            bound = operator.adjoint(bends * spread)
            if bound.min() >= 0:
                return np.asarray(bound / np.maximum(weights, 1e-300))
        random, roots = np.random.default_rng(0), np.sqrt(bends)
        self.projections += PROBES / 2
        probes = (roots * random.standard_normal(roots.shape) for _ in range(PROBES))
        return np.asarray(sum(operator.adjoint(probe) ** 2 for probe in probes) / PROBES)
