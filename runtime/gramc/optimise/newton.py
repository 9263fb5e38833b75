"""Newton's method, along a central path where there are corners, inequalities or bounds.

In come an objective and a point. Out comes a point that is within the tolerance at every site.

Newton's step is the distance from the minimum, so it says when to stop. One number, the level, sets
the radius of every corner and the weight of the barrier, each in its own units. It falls as fast as
steps stay whole, and the path ends where two levels give the same fields.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.reals.hessian import Hessian
from gramc.graph.reals.objective import Objective, hessian_plan
from gramc.optimise.barrier import Barrier
from gramc.optimise.corners import reachable_kinks
from gramc.optimise.duals import Duals
from gramc.optimise.lbfgs import MOST_TRIES, ROUNDINGS, STILL_STEEP, SUFFICIENT, dot
from gramc.optimise.linear.factors import Indefinite
from gramc.optimise.linear.system import NewtonSystem
from gramc.optimise.starts import balanced_level
from gramc.optimise.stopping import STALLED, refuse_endless, still_moving
from gramc.optimise.tolerance import (
    PROBE,
    Tolerance,
    first_sizes,
    probe_length,
    root_mean_square,
)
from gramc_compiler.codegen.stencils.plan import Coefficient
from gramc_compiler.errors import NotConverged

MOST_STEPS = 1_000
FIRST_LEVEL, FALL = 0.1, 0.2
FINEST_ON_A_PATH = 1e-6  # default tolerance, since each decade there takes several steps
LEAST_DAMPING, MOST_DAMPING = 1e-14, 1e12
ROUGH, FINE = 1e-2, 1e-5  # accuracies of a step: far from the minimum, and near it
# A step is short too where it only begins to tear a site from a corner or a bound. It is then long
# beside the distance from that, and says nothing of the minimum.
MOST_STRAIN = 0.5
IDLE_STEPS = 5  # that gain nothing beyond rounding, after which a level is as near as it gets
LENGTHENING = 1e3  # of a step along which the energy is straight, or bends down
STUCK_STEPS = 30  # that go next to nowhere

INFEASIBLE = (
    "no values of the real fields were found that keep every `forbid`. The rules may contradict "
    "each other or the given sites, or leave no room between them."
)


class Newton:
    """It moves the fields themselves. The objective takes the roots of the nonnegative ones."""

    def __init__(
        self, objective: Objective, tolerance: Tolerance, out_of_time: Callable[[], bool]
    ) -> None:
        self.objective, self.tolerance = objective, tolerance
        self._coordinates = coordinates = objective.coordinates
        self._hessian = Hessian(objective, hessian_plan(objective.problem))
        self._system = NewtonSystem(self._hessian, out_of_time)
        self._free = np.ones(coordinates.size, bool)
        self._free[coordinates.pinned] = False
        self._values, self.is_legal = np.zeros(coordinates.size), False
        self._damping = self._energy = self._strain = 0.0
        self._gradient = np.zeros(0)

    @property
    def point(self) -> Array:
        return self._point_of(self._values)

    def _point_of(self, values: Array) -> Array:
        return np.sqrt(values, out=values.copy(), where=self._coordinates.is_root)

    def _at(self, values: Array) -> tuple[float, Array]:
        point = self._point_of(values)
        energy, gradient = self.objective(point[None])
        rooted = self._coordinates.is_root & self._free
        return float(energy[0]), np.divide(gradient[0], 2 * point, out=gradient[0], where=rooted)

    def _by_site(self, by_field: Callable[[str, Array], float]) -> Array:
        found = np.empty(len(self._values))
        for name, part in self._coordinates.parts.items():
            found[part] = by_field(name, self._values[part])
        return found

    def rough_step(self, point: Array) -> Array:
        """Near the minimum of a quadratic with no inequalities."""
        gradient = self._at(point)[1]
        self._hessian.look()
        self._hessian.linearise()
        self._hessian.assemble(np.zeros(0), np.zeros(0), np.zeros(len(point)))
        self._system.renew()
        try:
            return point + self._system.step(gradient, 0.0, np.ones(len(point)), ROUGH)
        except Indefinite:
            return point

    def run(self, point: Array) -> Iterator[None]:
        """Yields after each step."""
        self._values = np.where(self._coordinates.is_root, point**2, point)
        self._begin()
        on_path = bool(self._gains) or len(self._barrier.slacks) > 0
        varies = on_path or self.objective.plan.curved
        settled: Array | None = None  # the fields at the last level that was followed to its end
        nearest, idle, stuck, distance = math.inf, 0, 0, math.inf
        for number in range(MOST_STEPS):
            finest = FINEST_ON_A_PATH * on_path
            allowed = self._by_site(lambda n, v: self.tolerance.allowed(n, v, finest))  # noqa: B023
            # A site gathers the radii of several corners, so a level that just fits never ends it.
            fine = not on_path or self._level <= FALL * (allowed / self._sizes).min()
            accuracy = FINE if (fine and distance < 1 / ROUGH) or not varies else ROUGH
            with np.errstate(all="ignore"):  # multipliers overflow where rules contradict
                step, damped = self._direction(varies or not number, accuracy)
                length, promise = self._search(step)
            self.is_legal = legal = bool((self._excesses <= 0).all())
            yield
            refuse_endless(self._energy, self._values)
            if on_path and (self._by_site(lambda _, v: v.std()) * FIRST_LEVEL > self._sizes).any():
                self._begin()  # the fields have outgrown the units that were measured
                settled, nearest = None, math.inf
                continue
            distance = float((np.abs(step) / allowed).max())
            idle = idle + 1 if promise <= 1 and distance > nearest / 2 else 0
            nearest, stuck = min(nearest, distance), (stuck + 1) * (length < PROBE)
            exact = accuracy == FINE and self._system.reached and not damped
            trusted = exact and self._strain <= MOST_STRAIN
            near = (distance <= 1 and trusted) or idle >= IDLE_STEPS
            if stuck >= STUCK_STEPS:
                raise NotConverged(STALLED if legal else INFEASIBLE)
            if fine and distance <= 1 and length > 0.5 and not legal:
                self._barrier.tighten(self._excesses)
            if fine and near and legal:
                if self._weigh_again(allowed, finest):
                    continue
                moved = (
                    math.inf if settled is None else (abs(self._values - settled) / allowed).max()
                )
                if not on_path or moved <= 1:
                    return
                if settled is not None and idle >= IDLE_STEPS:  # rounding hides any lower level
                    return
                fall = FALL if settled is None else min(max(1 / moved, FALL**3), FALL)
                settled = self._values
            else:
                fall = 1.0 if fine or length < 0.5 else FALL ** min(length**2, 1)
            if fall < 1:
                self._set_level(self._level * fall)
                nearest, idle = math.inf, 0
        raise still_moving(MOST_STEPS, "Newton's method") if legal else NotConverged(INFEASIBLE)

    def _weigh(self) -> Array:
        """Tells `tolerance` the noise, and gives each site's curvature under a level move."""
        point = self.point
        gradient = self.objective(point[None])[1][0]
        masses = self.tolerance.weigh(point, gradient, first_sizes(self.objective, point, gradient))
        self._energy, self._gradient = self._at(self._values)
        return np.divide(
            masses, 4 * self._values, out=masses, where=self._coordinates.is_root & self._free
        )

    def _weigh_again(self, allowed: Array, finest: float) -> bool:
        """Whether the noise, as it is here, asks for much more than was reached."""
        if not self.objective.plan.curved:
            return False
        self._weigh()
        now = self._by_site(lambda name, values: self.tolerance.allowed(name, values, finest))
        return bool((now < allowed / 2).any())

    def _centre(self) -> None:
        """Moves each field that is level to the middle of what pulls on it."""
        for name, part in self._coordinates.parts.items():
            sites = part.start + np.flatnonzero(self._free[part])
            if not len(sites) or np.ptp(self._values[sites]):
                continue

            def slopes_at(level: float, sites: Array = sites) -> Array:
                self._values[sites] = level
                return self._at(self._values)[1][sites]

            point, level = self.point, float(self._values[sites[0]])
            step = first_sizes(self.objective, point, self.objective(point[None])[1][0])[name]
            least = 0.0 if name in self._coordinates.rooted else -math.inf
            step = max(step, PROBE * abs(level)) if least else FIRST_LEVEL * level
            self._values[sites] = balanced_level(slopes_at, level, step, least)

    def _begin(self) -> None:
        """Starts the path, at a level that suits the units of the fields and of the energy."""
        objective, hessian, values = self.objective, self._hessian, self._values
        for part in self._coordinates.roots:  # an interior point lies inside
            least = FIRST_LEVEL**2 * (values[part].std() or values[part].mean() or 1.0)
            np.maximum(values[part], least, out=values[part], where=self._free[part])
        self._centre()
        self._measure_fields()
        hessian.look()
        kinks = reachable_kinks(objective)
        here, rates = self._rates([kink.distance for kink in kinks])
        self._gains, level = {}, FIRST_LEVEL
        for kink, own, rate in zip(kinks, here, rates, strict=False):
            self._gains[kink.name] = gain = root_mean_square(rate) or 1.0
            level = max(level, FIRST_LEVEL * root_mean_square(own[rate > 0]) / gain)
        # A rule that does not apply is left out, and so is one that given sites hold at its limit.
        live = np.isfinite(here[-1]) & ((rates[-1] > 0) | (here[-1] < 0))
        typical = hessian.typical(rates[-1])
        bounded = np.flatnonzero(self._coordinates.is_root & self._free)
        reaches = np.append(self._sizes[bounded], np.where(typical > 0, typical, -here[-1])[live])
        self._barrier = Barrier(hessian, bounded, live, reaches)
        self._excesses = self._barrier.excesses(values)
        self._barrier.begin(self._excesses, level, level * self._force)
        self._set_level(level)
        while self._energy == math.inf and self._level > objective.rounding:
            self._set_level(self._level * FALL)  # a corner was rounded out of a function's domain
        hessian.look()
        self._duals = Duals(hessian)

    def _measure_fields(self) -> None:
        """A field's size is its spread, or how far its sites are pulled. The force is the energy
        that a site gains over that."""
        masses, forces = self._weigh(), []
        self._sizes = np.empty(len(masses))
        for name, part in self._coordinates.parts.items():
            values, mass = self._values[part], float(np.mean(masses[part]))
            slope = root_mean_square(self._gradient[part])
            spread = float(values.std()) if np.ptp(values) else 0.0
            size = max(spread, slope / mass if mass > 0 else 0.0) or abs(values[0]) or 1.0
            self._sizes[part] = size
            self.tolerance.level_sizes[name] = self.objective.rounding * size
            forces.append(slope * size or abs(mass) * size**2)
            self.tolerance.allowed(name, values)  # which remembers this size
        self._force = max(forces) or 1.0

    def _rates(self, distances: list[Coefficient]) -> tuple[list[Array], list[Array]]:
        """Some distances and then the excesses; and how far each goes when the fields go at random
        by their own sizes."""
        hessian, values, sizes = self._hessian, self._values, self._sizes

        def measured() -> list[Array]:
            return [*(hessian.values(d.formula, d.extent) for d in distances), hessian.excesses()]

        here = measured()
        least = self._by_site(lambda _, own: probe_length(self.objective, own, 0.0))
        share = max(PROBE, float((least / sizes).max()))
        self._at(values + share * sizes * self._free * np.random.default_rng(0).random(len(values)))
        with np.errstate(invalid="ignore"):
            moves = [np.abs(there - own) for there, own in zip(measured(), here, strict=True)]
        self._at(values)
        return here, [np.nan_to_num(each / share, posinf=0) for each in moves]

    def _set_level(self, level: float) -> None:
        self._level, self._barrier.weight = level, level * self._force
        self.objective.hold({name: np.array(level * gain) for name, gain in self._gains.items()})
        self._energy, self._gradient = self._at(self._values)

    def _direction(self, afresh: bool, accuracy: float) -> tuple[Array, bool]:
        """The step, and whether more damping shortened it than a positive Hessian needs."""
        if afresh:
            self._duals.hold()
            self._hessian.linearise()
            self._barrier.assemble()
            self._system.renew()
        gradient = (self._gradient + self._barrier.slopes(self._excesses)) * self._free
        floor = self._by_site(
            lambda name, _: root_mean_square(gradient[self._coordinates.parts[name]])
        )
        floor = np.where(floor > 0, floor, self._force / self._sizes) / self._sizes
        damped = self._damping > 0
        while self._damping <= MOST_DAMPING:
            try:
                return self._system.step(gradient, self._damping, floor, accuracy), damped
            except Indefinite:
                self._damping, damped = max(10 * self._damping, LEAST_DAMPING), False
        raise NotConverged(STALLED)

    def _search(self, step: Array) -> tuple[float, float]:
        """Backtracks to Armijo's condition on the merit function. Gives the share of the step that
        was taken, and the fall that the step promised, in roundings of that function."""
        barrier, values = self._barrier, self._values
        length = longest = barrier.follow(step)
        slope = dot(self._gradient, step) + barrier.slope(0.0)
        grain = self.objective.rounding * np.abs(values)
        rounding = dot(np.abs(self._gradient), grain) + barrier.rounding(
            (grain / self._sizes).max()
        )
        noise = rounding + ROUNDINGS * self.objective.rounding * abs(self._energy) + 1e-300
        may_lengthen = not len(barrier.slacks)
        for _ in range(MOST_TRIES):
            moved = values + length * step
            energy, gradient = self._at(moved)
            excesses = barrier.excesses(moved)
            rise = energy - self._energy + barrier.rise(length, excesses)
            if abs(rise) <= noise:  # the slopes still tell
                rise = length * (slope + dot(gradient, step) + barrier.slope(length)) / 2
            falls = rise <= SUFFICIENT * length * slope + rounding
            if (
                falls
                and may_lengthen
                and -slope > noise
                and dot(gradient, step) < STILL_STEEP * slope
            ):
                refuse_endless(energy, moved)
                length *= LENGTHENING
                continue
            if length > 1 and not falls:
                length, may_lengthen = max(length / 4, 1.0), False
                continue
            may_lengthen = False
            if falls:
                self._strain = max(self._duals.advance(length), barrier.advance(length, moved))
                self._values, self._excesses = moved, excesses
                self._energy, self._gradient = energy, gradient
                break
            length *= (
                min(max(-slope * length / (2 * (rise - slope * length)), 0.1), 0.5)
                if rise < math.inf and slope < 0
                else 0.1
            )
        else:
            length = 0.0
            self._at(values)
        if length < PROBE * longest:
            self._damping = min(max(100 * self._damping, PROBE**2), MOST_DAMPING)
        else:
            self._damping = self._damping / 100 if self._damping > LEAST_DAMPING else 0.0
        return length, -slope / noise
