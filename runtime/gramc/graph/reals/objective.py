"""The energy of the unknown real fields, with its gradient and the diagonal of its curvature."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from gramc.backend import compiled
from gramc.backend.arrays import Array
from gramc.backend.memory import aligned
from gramc.backend.pieces import in_pieces
from gramc.graph.operations import operator_of
from gramc.graph.problem import Fields, Problem
from gramc.graph.reals.coordinates import Coordinates
from gramc.graph.reals.layout import VariableLayout
from gramc.graph.reals.stencils import BoundStencil
from gramc.operators import Operator
from gramc_compiler.codegen.stencils.plan import (
    HessianPlan,
    SmoothPlan,
    SmoothSignature,
    Wanted,
    root_of,
)
from gramc_compiler.errors import SourceError
from gramc_compiler.ir.energy import LinearMap, LocalEnergy
from gramc_compiler.ir.program import Term

PROBES = 12  # of an operator with entries of both signs, for its curvature


def _real_energy(problem: Problem) -> LocalEnergy:
    """The terms that the unknown real fields move, and the operators on the way to them."""
    program = problem.program
    variables = program.variables(problem.free_reals)

    def moves(term: Term) -> bool:
        return any(read.name in variables for read in term.formula.reads)

    for rule in program.rules:
        if rule.unless and moves(rule.unless):
            hint = "Cut it by a discrete field, and tie that to the real one by an `energy`."
            raise SourceError("an unknown real field cannot cut a line", rule.span, hint)
    terms = tuple(filter(moves, program.terms))
    maps = tuple(
        LinearMap(each.name, each.operand, program.lets.get(each.operand))
        for each in program.operations_behind(terms)
        if each.name in variables
    )
    unknown = (program.all_fields[name] for name in (*problem.free_reals, *problem.free))
    return LocalEnergy(tuple(unknown), terms, maps=maps)


def _planned(stage: str, problem: Problem, for_map: bool) -> Any:
    energy = _real_energy(problem)
    soft = for_map and any(term.kind == "forbid" for term in energy.terms)
    signature = SmoothSignature(for_map and bool(problem.free), soft)
    return compiled.stage(f"pipeline:{stage}", energy, signature)


def smooth_plan(problem: Problem, for_map: bool) -> SmoothPlan:
    plan: SmoothPlan = _planned("smooth_plan", problem, for_map)
    return plan


def hessian_plan(problem: Problem) -> HessianPlan:
    """The second derivatives for `map`, which are derived only once a descent needs them."""
    plan: HessianPlan = _planned("hessian_plan", problem, for_map=True)
    return plan


def _finite(values: Array) -> Array:
    """With 0 for what is no finite number."""
    with np.errstate(all="ignore"):
        return values if math.isfinite(values.sum()) else np.nan_to_num(values, posinf=0.0)


def _clear(values: Array) -> None:
    values.fill(0)


def _divide(values: Array, by: Array) -> None:
    values /= np.maximum(by, 1e-300)


def _by_root(out: Array, root: Array, slope: Array, direct: Array | None = None) -> None:
    """The slope by a root, from that by its square and any `direct` one."""
    np.multiply(root, slope, out=out)
    out += out
    if direct is not None:
        out += direct


def _curved_by_root(out: Array, square: Array, curvature: Array, slope: Array) -> None:
    """Adds 4 · square · curvature + 2 · |slope|."""
    curvature *= square
    curvature += curvature
    curvature += np.abs(slope)
    curvature += curvature
    out += curvature


class Objective:
    """What is no variable is held: `hold` gives discrete fields, and data that change."""

    def __init__(
        self,
        problem: Problem,
        plan: SmoothPlan,
        threads: int,
        chains: int = 1,
        operators: dict[str, Operator] | None = None,
        roots: bool = True,
    ) -> None:
        self.problem, self.plan, self.threads = problem, plan, threads
        self.coordinates = coordinates = Coordinates(problem, roots)
        self.fields: Fields = {}
        self.projections = 0.0  # passes through the operators: forward and back is one
        operations = problem.program.operations
        self.operators = (
            operators
            if operators is not None
            else {
                step: operator_of(problem, operations[step], threads)
                for step in plan.steps
                if isinstance(step, str)
            }
        )
        self.rounding = max([Operator.rounding, *(op.rounding for op in self.operators.values())])
        self.layout = layout = VariableLayout()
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
        self.work_in(*layout.rows(chains))
        self._images_of_ones: dict[str, Array] = {}
        self._changed: set[str] | None = None
        self.hold({kink.name: problem.data.get(kink.name, np.zeros(())) for kink in plan.kinks})

    def become_part_of(self, whole: "Objective", own_axes: Collection[str]) -> None:
        """Takes turns in another's rows, and shares its coefficients except on `own_axes`."""
        whole._refresh()
        if (size := self.values.size) <= whole.values.size:
            self.work_in(whole.values[:, :size], whole.slopes[:, :size])
        self.fields, self._changed = whole.fields, set()
        for each in self._stencils:
            if set(each.stencil.axes).isdisjoint(own_axes):
                each.borrow(next(s for s in whole._stencils if s.stencil is each.stencil))
            else:
                each.hold(self.problem, self.fields, None)

    @property
    def _stencils(self) -> list[BoundStencil]:
        return [each for each in (*self.steps, *self.terms) if not isinstance(each, str)]

    def work_in(self, values: Array, slopes: Array) -> None:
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

    def __call__(
        self, point: Array, out: Array | None = None, summed: bool = True
    ) -> tuple[Array, Array]:
        """Each chain's energy and gradient. An energy that is not defined counts as infinite.

        Unless `summed`, an energy only says whether the gradient is finite: it is 0 if so.
        Nothing is copied if `point` is the value of "the point" and `out` its slope, which `out`
        may be where there are no roots.
        """
        with np.errstate(all="ignore"):
            self.forward(point)
            energy = self.energy(summed)
            self._back(Wanted.SLOPES, self.slopes)
            gradient, threads = np.empty(point.shape) if out is None else out, self.threads
            for name, part in self.coordinates.parts.items():
                if name in self.coordinates.rooted:
                    own, root = gradient[:, part].reshape(self.value(name).shape), root_of(name)
                    direct = [self.slope(root)] * (root in self.plan.read)
                    in_pieces(_by_root, threads, own, self.value(root), self.slope(name), *direct)
                elif out is not self.slope("the point"):
                    in_pieces(
                        np.copyto, threads, gradient[:, part], self.slope("the point")[:, part]
                    )
            if len(self.coordinates.pinned):
                gradient[:, self.coordinates.pinned] = 0
            if not math.isfinite(sum(in_pieces(np.ndarray.sum, threads, gradient))):
                energy[~np.isfinite(gradient.sum(axis=1))] = np.inf
        return energy, gradient

    def forward(self, point: Array) -> None:
        self._refresh()
        if point is not (own := self.value("the point")):
            in_pieces(np.copyto, self.threads, own, point.reshape(own.shape))
        for name in self.coordinates.rooted:
            in_pieces(np.square, self.threads, self.value(root_of(name)), self.value(name))
        for step in self.steps:
            if isinstance(step, str):
                operand = self.value(self.problem.program.operations[step].operand)
                self.operators[step].forward_into(self.value(step), operand)
            else:
                step.copy_reads(self.values)
                step.run(Wanted.VALUE, self.values, self.values)
        self.projections += 0.5

    def energy(self, summed: bool = True) -> Array:
        """Of the variables as they stand, with the terms' own slopes left in `slopes`."""
        self._refresh()
        energy = np.zeros(len(self.values))
        wanted = Wanted.SLOPES_AND_SUM if summed else Wanted.SLOPES
        in_pieces(_clear, self.threads, self.slopes)
        for term in self.terms:
            term.copy_reads(self.values)
            energy += term.run(wanted, self.values, self.slopes)
        return np.fmin(energy, np.inf, out=energy)  # NaN too is infinite

    def curvature(self, relative: bool = False, over_slopes: bool = False) -> Array:
        """At the point last evaluated; never negative. Through an operator it is an estimate,
        which if `relative` is for moves in proportion to the operand, as it always is for roots.
        It is worked out `over_slopes` to save room, and then lasts until the next evaluation."""
        slopes = {name: self.slope(name) for name in self.coordinates.rooted}
        if over_slopes:
            slopes = {name: each.copy() for name, each in slopes.items()}
        curvatures = (
            self.slopes if over_slopes else aligned(self.slopes.shape, np.float64, np.empty)
        )
        # A fresh page that is read before it is written faults twice.
        in_pieces(_clear, self.threads, curvatures)
        with np.errstate(all="ignore"):
            for term in self.terms:
                term.run(Wanted.CURVATURE, self.values, curvatures)
            self._back(Wanted.CURVATURE, curvatures, relative)
            found = self.layout.view(curvatures, "the point")
            for name, slope in slopes.items():
                root, own = (self.layout.view(curvatures, n) for n in (root_of(name), name))
                in_pieces(_curved_by_root, self.threads, root, self.value(name), own, slope)
        return _finite(found if over_slopes else found.copy())

    def _refresh(self) -> None:
        if self._changed != set():
            for each in self._stencils:
                each.hold(self.problem, self.fields, self._changed)
            self._changed = set()

    def _back(self, wanted: Wanted, out: Array, relative: bool = False) -> None:
        for step in reversed(self.steps):
            if not isinstance(step, str):
                step.run(wanted, self.values, out)
                continue
            operand = self.layout.view(out, self.problem.program.operations[step].operand)
            if wanted == Wanted.SLOPES:
                self.operators[step].add_adjoint(operand, self.layout.view(out, step))
            else:
                operand += self.curvature_through(step, self.layout.view(out, step), relative)
        self.projections += 0.5

    def _image_of_ones(self, name: str) -> Array:
        if name not in self._images_of_ones:
            operator = self.operators[name]
            self._images_of_ones[name] = operator.forward(np.ones(operator.operand_shape))
            self.projections += 0.5
        return self._images_of_ones[name]

    def curvature_through(self, name: str, curvatures: Array, relative: bool = False) -> Array:
        """De Pierro's bound where the operator seems to be nonnegative, as in EM; else probes."""
        operator, curvatures = self.operators[name], _finite(curvatures)
        operand = self.problem.program.operations[name].operand
        rooted = operand in self.coordinates.rooted or (relative and self.value(operand).min() >= 0)
        spread = self.value(name) if rooted else self._image_of_ones(name)
        if spread.min() >= 0 and spread.any():
            in_pieces(
                np.multiply,
                self.threads,
                curvatures,
                np.broadcast_to(spread, curvatures.shape),
                weighed := np.empty(curvatures.shape),
            )
            if (bound := operator.adjoint(weighed)).min() >= 0:
                if rooted:
                    bound = np.require(bound, requirements="W")
                    in_pieces(_divide, self.threads, bound, self.value(operand))
                return bound
        random, roots = np.random.default_rng(0), np.sqrt(curvatures)
        self.projections += PROBES / 2
        probes = (roots * random.standard_normal(roots.shape) for _ in range(PROBES))
        return np.asarray(sum(operator.adjoint(probe) ** 2 for probe in probes) / PROBES)
