"""ML-EM, or Richardson-Lucy: maximum likelihood for Poisson counts, with no prior.

In comes a problem whose means rise linearly with nonnegative fields. Out come those fields, after
each multiplicative step.
"""

import math
from collections.abc import Iterator

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.pieces import in_pieces
from gramc.graph.operations import awaited
from gramc.graph.problem import Fields, Problem
from gramc.graph.reals.objective import Objective, smooth_plan
from gramc.optimise.starts import first_point, refuse_infinite
from gramc.optimise.stopping import MOST_STEPS
from gramc.optimise.tolerance import Tolerance
from gramc.solving import Options
from gramc_compiler.codegen.stencils.plan import SmoothPlan, root_of
from gramc_compiler.errors import DataError, NotConverged

COUNTS = ("Poisson", "Events")
WINDOW = 20
LOOK_EVERY = 5  # steps; the energy costs more than its gradient does
AGREEING = 3  # windows in a row, which triple the steps, so that slower moves come to light
LINEAR = "each mean to be linear in the field, with no negative weight"
WITHOUT_PRIOR = (
    "ML-EM follows the counts alone and leaves the model's prior out, so this is not the minimum "
    "of the energy. Leave out `method` for that."
)
SETTLED = 1e-7  # of the whole fall in energy, a step


class Mlem:
    """ML-EM. The gradient is the sensitivity less the back-projection; a step takes their ratio."""

    def __init__(self, problem: Problem, options: Options) -> None:
        self.problem, self.options = problem, options
        likelihood, plan = _likelihood(problem)
        self.ignores_a_prior = plan.terms != smooth_plan(problem, for_map=False).terms
        self.notes = [WITHOUT_PRIOR] if self.ignores_a_prior else []
        counts = _counts(plan)
        self.objective = objective = Objective(likelihood, plan, options.threads, roots=False)
        objective.hold({name: _no_counts(problem.data[name]) for name in counts})
        self._inverse_sensitivity = self._sensitivity()
        seen = self._inverse_sensitivity > 0
        np.reciprocal(self._inverse_sensitivity, out=self._inverse_sensitivity, where=seen)
        objective.hold({name: problem.data[name] for name in counts})
        self.point = objective.value("the point")  # a second copy would be one more image
        self.point[:] = first_point(objective, options.start)
        self.diagnostics: dict[str, int | float] = {}

    def _sensitivity(self) -> Array:
        """The gradient while no counts are held, which must be the same everywhere."""
        size = self.objective.coordinates.size
        sensitivity = self._gradient(np.broadcast_to(1.0, (1, size)))[1].copy()
        elsewhere = self._gradient(np.linspace(2, 3, size, dtype=np.float32)[None])[1]
        elsewhere -= sensitivity
        _require((np.abs(elsewhere, out=elsewhere) <= 1e-5 * sensitivity).all(), LINEAR)
        return sensitivity

    def _gradient(self, point: Array, summed: bool = False) -> tuple[float, Array]:
        """The energy and its gradient, left in the objective's workspace to save an image."""
        energy, gradient = self.objective(point, self.objective.slope("the point"), summed)
        return float(energy[0]), gradient

    def _step(self, summed: bool) -> float:
        """Takes one multiplicative step, and gives the energy before it."""
        energy, slopes = self._gradient(self.point, summed)
        refuse_infinite(self.objective, self.point[0], energy)
        in_pieces(_multiply, self.options.threads, self.point, slopes, self._inverse_sensitivity)
        return energy

    def fields(self) -> Fields:
        return self.objective.coordinates.fields(self.point[0])

    def sweeps(self) -> Iterator[None]:
        energies: list[float] = []
        self.point *= self._inverse_sensitivity > 0
        self.objective.coordinates.with_pins(self.point)
        steps, given = self.options.sweeps or MOST_STEPS, self.options.tolerance
        is_near = _Extrapolation(self.objective, given) if given else None
        for step in range(steps):
            looks = step < LOOK_EVERY or step % LOOK_EVERY == 0 or step == steps - 1
            energy = self._step(looks)
            if looks:
                last = energies[-1] if energies else math.inf
                _require(energy <= last + 1e-6 * abs(last) + 1e-9, "weights that are not negative")
            energies.append(energy if looks else energies[-1])
            yield
            if is_near and is_near(step, self.point[0]):
                return
            if looks and step >= WINDOW and not (self.options.sweeps or is_near):
                fall = (energies[-1 - WINDOW] - energy) / WINDOW
                if fall <= SETTLED * min(energies[0] - energy, 10 * self.point.size):
                    return
        if not self.options.sweeps:
            raise NotConverged(f"EM still climbs after {MOST_STEPS:,} steps. Give `sweeps`.")


def _multiply(point: Array, slopes: Array, inverse_sensitivity: Array) -> None:
    slopes *= inverse_sensitivity
    factors = np.subtract(1, slopes, out=slopes)
    point *= np.maximum(factors, 0, out=factors) if factors.min() < 0 else factors


class _Extrapolation:
    """Whether every site is within the tolerance. Each window is half of all earlier steps, so that
    moves form a geometric series even where the distance falls as a power of the steps."""

    def __init__(self, objective: Objective, share: float) -> None:
        self._parts, self._tolerance = objective.coordinates.parts, Tolerance(objective, share)
        self._marked = objective.value("the point")[0].copy()
        self._due, self._moved, self._agreeing = 2, 0.0, 0

    def __call__(self, step: int, point: Array) -> bool:
        if step < self._due:
            return False
        before, moves = self._moved, np.abs(point - self._marked)
        self._moved = max(
            float(moves[part].max()) / self._tolerance.allowed(name, point[part])
            for name, part in self._parts.items()
        )
        self._due, self._marked[:] = step + step // 2, point
        # A quick fall may hide a slow one, so none is taken for quicker than 1 / steps.
        ratio = max(self._moved / before, 2 / 3) if before else float(self._moved > 0)
        self._agreeing = self._agreeing + 1 if self._moved * ratio <= 1 - ratio else 0
        return self._agreeing >= AGREEING


def _no_counts(counts: Array) -> Array:
    return np.where(np.isnan(counts), np.float16(np.nan), np.float16(0))


class _Unsuited(DataError):
    def __init__(self, needs: str) -> None:
        super().__init__(needs)
        self.needs = needs

    def __str__(self) -> str:
        return f"method=em needs {self.needs}. Leave out `method`."


def _require(holds: bool | np.bool_, what: str) -> None:
    if not holds:
        raise _Unsuited(what)


def _likelihood(problem: Problem) -> tuple[Problem, SmoothPlan]:
    """The observations alone, if EM can serve them."""
    likelihood = problem.with_terms(t for t in problem.program.terms if t.kind == "observe")
    plan = smooth_plan(likelihood, for_map=False)
    _check(likelihood, _counts(plan))
    _require(plan.read.isdisjoint(map(root_of, problem.free_reals)), LINEAR)
    return likelihood, plan


def why_not_mlem(problem: Problem) -> str | None:
    """What rules ML-EM out, as far as can be told without data; None if nothing does."""
    try:
        _likelihood(problem)
    except _Unsuited as error:
        return f"it needs {error.needs}"
    return None


def _counts(plan: SmoothPlan) -> list[str]:
    return [name for term in plan.terms for name in term.names]


def _check(problem: Problem, counts: list[str]) -> None:
    program = problem.program
    observed = [each for each in program.observations if each.name in counts]
    nonnegative = all(program.reals[name].nonnegative for name in problem.free_reals)
    _require(nonnegative, "`nonnegative` fields")
    poisson = bool(observed) and all(each.distribution in COUNTS for each in observed)
    _require(poisson, "Poisson data or events, and no other kind")
    reads = [read for each in observed for mean in each.arguments for read in mean.reads]
    _require(
        not any(read.name in problem.free for read in reads), "means that no unknown symbol changes"
    )
    operators = {program.operations[name].operator for name in awaited(problem)}
    _require("zero_crossing" not in operators, "means that no edges change")
