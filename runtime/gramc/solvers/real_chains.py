"""The sampler of a model with real fields: a problem in, chains at dispersed starts out."""

import math
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, islice

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.angles import angle_fields
from gramc.graph.problem import Fields, Problem
from gramc.graph.reals.objective import Objective, smooth_plan
from gramc.mcmc.chains import Chains, Move, SweepBatch
from gramc.mcmc.hmc import MOST_LEAPS, Hmc
from gramc.mcmc.reals.cells import Cells
from gramc.mcmc.reals.descents import Descents
from gramc.mcmc.reals.landmarks import landmarks
from gramc.mcmc.reals.moves import WholeEnergy
from gramc.mcmc.reals.necks import LEVELS, holding, likely_levels, with_necks
from gramc.mcmc.reals.rescaling import funnels
from gramc.mcmc.reals.search import HOTTEST, WellSearch, constant_labels
from gramc.mcmc.reals.wells import Minima, Wells
from gramc.mcmc.tempering import Tempering
from gramc.optimise.improper import refuse_improper, tail_exponent
from gramc.optimise.lbfgs import site_scales
from gramc.solvers.real_moves import Crossings, LabelMoves, cell_axes
from gramc.solvers.real_search import RealSearch
from gramc.solving import Options
from gramc_compiler.errors import DataError, Infeasible

STEPS_TO_A_START = 40
FEWEST_DESCENTS = 8  # the low state, both sides, a random one, and some landmarks
MOST_DESCENTS, VALUES_IN_DESCENTS = 512, 2**15  # side by side, they then take about 20 ms
PATHS_A_DESCENT = 16  # of a run of a given length, which make a descent a fifth of its work
# Jumps are repeated until they take the work of a path, or this share of it if no wells lie apart.
SHARE_IF_NEAR = 0.2
LEAPS_AMONG_CLUSTERS = 24  # of angles, whose long waves are left to the clusters
# The thermodynamic length of a ladder, which is about its number of rungs: the least that is spent
# on looking for wells, and the most that is spent on any barrier.
SHORTEST_LADDER, LONGEST_LADDER = 12, 48
_MOVES, _STARTS, _EXCHANGES = 201, 202, 203  # purposes of random keys


def values_of(problem: Problem) -> int:
    """How many numbers one gradient works out."""
    program = problem.program
    axes = [each.axes for each in program.reals.values()]
    axes += [each.axes for each in program.operations_behind(program.terms)]
    return sum(math.prod(problem.shape_on(each)) for each in axes)


class RealSampler:
    """HMC, in turn with moves of any labels and across any barriers. Chains begin in every well
    that a search finds. `convex` is whether it saw no sign of a barrier."""

    def __init__(
        self, problem: Problem, options: Options, what: str, paths: float = math.inf
    ) -> None:
        """`what` is "prior" or "distribution", for the error if it is improper. A run that will
        follow few `paths` in all gets a search to match."""
        self.problem, self.options, self._beta = problem, options, 1 / options.temperature[-1]
        self._plan = plan = smooth_plan(problem, for_map=False)
        self._random = np.random.default_rng(options.key(_STARTS))
        self._single = single = Objective(problem, plan, options.threads)
        self.coordinates = coordinates = single.coordinates
        self._energy = WholeEnergy(problem, lambda: single)
        self._necks = with_necks(problem, list(funnels(problem)))
        self._searched = problem  # as descents see it, with any scales held
        low, *peaks = self._levels() if self._necks else [self._first_low()]
        self._lowest = lowest = coordinates.point(dict(low))[0]
        single.hold({}, {name: low[name] for name in problem.free})
        with np.errstate(all="ignore"):
            self._scales = np.sqrt(site_scales(single, lowest, single(lowest[None])[1][0]))
            if plan.curved and (straight := single.curvature()[0] == 0).any():
                widths = Descents(single, 1.0, lowest, self._scales).widths(
                    lowest[None], self._random
                )
                self._scales[straight] = widths[0, straight]
            refuse_improper(single, lowest, self._scales, what)
        reals = {name: low[name] for name in problem.free_reals}
        self.labels = LabelMoves(problem, options, reals) if problem.free else None
        # Each well's point, its widths, and its labels.
        self._starts = lowest[None], 2 * self._scales[None], {n: low[n][None] for n in problem.free}
        self._barrier, self.wells = 0.0, list[Wells]()
        self._only_angles = len(coordinates.angles) == len(coordinates.parts) and not self.labels
        walls = any(term.kind == "forbid" for term in problem.program.terms)
        self.convex = not (self.labels or coordinates.angles or self._necks)
        if (plan.curved or walls or self.labels) and not self._only_angles:
            with np.errstate(all="ignore"):
                self._search(low, paths)
        for peak in peaks:
            self._begin_at(peak)
        self._crossings = Crossings(problem, self.wells, gaussian=not (plan.curved or walls))
        self._random = np.random.default_rng(options.key(_MOVES))

    def _objective(self, chains: int) -> Objective:
        threads = self.options.threads
        return Objective(self.problem, self._plan, threads, chains, self._single.operators)

    def _levels(self) -> list[Fields]:
        """Low fields under each likely level of the scales. Later searches hold the first."""
        problem, given = self.problem, self.options.start
        first = {}
        for name in self._necks:
            unit = np.full(problem.shape(name), float(name in self.coordinates.rooted))
            first[name] = given.get(name, unit).reshape(-1, *unit.shape)[0]
        self._searched = holding(problem, first)
        low = self._first_low()
        self._lowest, self._scales = (
            self.coordinates.point(dict(low))[0],
            np.ones(self.coordinates.size),
        )
        descents = self._descents(LEVELS)
        descents.objective.hold({}, {name: low[name] for name in problem.free})
        with np.errstate(all="ignore"):
            peaks = likely_levels(problem, self._necks, low, descents, self._random)
        self._searched = holding(problem, {name: peaks[0][name] for name in self._necks})
        return [low | peak for peak in peaks]

    def _begin_at(self, fields: Fields) -> None:
        """Adds a start, with the widths and labels of the first."""
        points, widths, labels = self._starts
        rows = np.append(np.arange(len(points)), 0)
        points = np.concatenate([points, self.coordinates.point(dict(fields))])
        self._starts = points, widths[rows], {name: each[rows] for name, each in labels.items()}

    def _first_low(self) -> Fields:
        """Between far wells the energy may overflow, so that a search must begin in one."""
        try:
            return self._low({})
        except DataError:
            shapes, given = self.coordinates.shapes, self.options.start
            near = {n: np.full(s, float(n in self.coordinates.rooted)) for n, s in shapes.items()}
            near |= {n: given[n].reshape(-1, *s)[0] for n, s in shapes.items() if n in given}
            for start in islice(chain([near], landmarks(self.problem, near)), FEWEST_DESCENTS):
                with suppress(DataError):
                    return self._low(start)
            raise

    def _low(self, start: Fields) -> Fields:
        """Fields of low energy. Hard rules hold only once the search has ended."""
        inequalities = smooth_plan(self.problem, for_map=True).inequalities
        sweeps = None if inequalities else STEPS_TO_A_START
        options = Options(self.options.seed, self.options.threads, sweeps=sweeps, start=start)
        search = RealSearch(self._searched, options, rough=True)
        for _ in islice(search.sweeps(), sweeps):
            pass
        fields = search.fields()
        # The lowest energy may lie at 0, where draws do not, and which has no scale.
        for name in () if inequalities else self.coordinates.rooted:
            least = 1e-4 * search.first[name].mean()
            free = np.isnan(self.problem.pinned_reals.get(name, np.nan))
            np.maximum(fields[name], least, out=fields[name], where=free)
        return fields

    def _descents(self, count: int) -> Descents:
        threads, operators = self.options.threads, self._single.operators
        objective = Objective(self._searched, self._plan, threads, count, operators)
        return Descents(objective, self._beta, self._lowest, self._scales)

    def _search(self, low: Fields, paths: float) -> None:
        problem, labels = self.problem, self.labels
        affordable = min(paths / PATHS_A_DESCENT, MOST_DESCENTS)
        if affordable < FEWEST_DESCENTS and not labels and self.options.draws == 1:
            return
        if labels and labels.chain_by_chain:
            affordable = 0
        count = max(int(min(affordable, VALUES_IN_DESCENTS / values_of(problem))), FEWEST_DESCENTS)
        count += 2 * len(constant_labels(problem))
        scatter = bool(labels and labels.unconstrained)
        found = WellSearch(
            problem,
            self._descents(count),
            low,
            self._scales,
            self._energy.rest,
            self._relabelled,
            self._random,
            scatter,
        )
        if not found.convex and np.isfinite(found.ends.free_energies).any():
            self.convex, self._barrier = False, found.barrier / self._beta
            self._take_wells(found.ends)

    def _relabelled(self, fields: Fields) -> Fields:
        assert self.labels
        for move in self.labels.make(fields, self._random):
            move.load(fields)
            with suppress(Infeasible):  # no labels suit those values
                move.advance(SweepBatch(np.full((2, 1), self._beta), 0, 0, 0))
            fields = fields | move.fields()
        return {name: fields[name] for name in self.problem.free}

    def _take_wells(self, ends: Minima) -> None:
        problem = self.problem
        names = [name for name in (*problem.free_reals, *problem.free) if name not in self._necks]
        for axes in dict.fromkeys([(), *cell_axes(problem, names)]):
            cells = Cells(problem, names, axes)
            if set(cells.names) & set(problem.free_reals):
                self.wells.append(wells := Wells(cells, self.coordinates, ends))
                if wells.worth_correlating:
                    wells.correlate(self._descents(len(wells.centres)), ends)
        rows = self.wells[0].rows[:, 0]
        rows = np.roll(rows, -ends.free_energies[rows].argmin())
        labels = {name: each[rows] for name, each in ends.labels.items()}
        self._starts = ends.points[rows], ends.widths[rows], labels
        self._scales = ends.widths[rows].min(axis=0)

    def start(self, chains: int) -> Fields:
        """The wells in turn, each shaken. Every other chain's angles are at random."""
        coordinates, options, random = self.coordinates, self.options, self._random
        wells = np.arange(chains) % len(self._starts[0])
        centres, widths, labels = self._starts
        fields = coordinates.fields(centres[wells]) | {n: each[wells] for n, each in labels.items()}
        noise = widths[wells] * random.standard_normal((chains, coordinates.size))
        for name in coordinates.angles if self._only_angles else ():
            own = noise[1::2, coordinates.parts[name]]
            own[:] = random.uniform(-math.pi, math.pi, own.shape)
        # Chains that must agree need dispersed starts, so then one alone takes the user's.
        given = np.arange(chains) < (chains if options.sweeps else 1)
        for name, start in options.start.items():
            start = start.reshape(-1, *self.problem.shape(name))
            fields[name][given] = start[np.flatnonzero(given) % len(start)]
            if name in coordinates.parts:
                noise[given, coordinates.parts[name]] *= 1e-3 * (name in coordinates.rooted)
        objective, points = self._objective(chains), coordinates.point(dict(fields), chains)
        objective.hold({}, {name: fields[name] for name in self.problem.free})
        for _ in range(8):
            shaken = coordinates.with_pins(points + noise)
            np.abs(shaken, out=shaken, where=coordinates.is_root)
            for name, funnel in self._necks.items():  # or a chain is left far outside its funnel
                held = fields | coordinates.fields(shaken)
                held[funnel.field] = funnel.rescaled(held | {name: fields[name]}, held[name])[0]
                shaken = coordinates.point(dict(held), chains)
            if (legal := objective(shaken)[0] < np.inf).all():
                break
            noise[~legal] *= -0.5
        return fields | coordinates.fields(np.where(legal[:, None], shaken, points))

    def moves(self, start: Fields, rungs: int = 1) -> list[Move]:
        """The last is `hmc`."""
        chains, random = len(start[self.problem.free_reals[0]]), self._random
        objective = self._objective(chains)
        objective.hold({}, {name: start[name] for name in self.problem.free})
        leaps = LEAPS_AMONG_CLUSTERS if self._only_angles else MOST_LEAPS
        leaps = 1 if self.options.method == "langevin" else leaps
        points = self.coordinates.point(dict(start), chains)
        self.hmc = Hmc(objective, points, self._scales, random, leaps, rungs)
        if not np.isfinite(self.hmc.state.energy).all():
            raise DataError("the energy is infinite where the chains begin; give a legal `start`")
        energy = WholeEnergy(self.problem, lambda: self._objective(chains))
        moves = self._crossings.make(start, energy, random)
        share = 1.0 if self.wells and self.wells[-1].far_apart else SHARE_IF_NEAR
        for move in moves:
            move.allowance = lambda: share * self.hmc.work_of_a_path() / len(moves)
        return [*(self.labels.make(start, random) if self.labels else ()), *moves, self.hmc]

    def energies(self, fields: Fields) -> Array:
        """The whole energy of each chain, whose fields HMC has seen."""
        return np.asarray(self.hmc.energies() + self._energy.rest(fields))

    def energies_of(self, chains: Chains) -> Array:
        chains.up_to_date(self.hmc)
        return self.energies(chains.all_fields() if self.labels else {})

    def chains(self, count: int, observers: Sequence[Move]) -> Chains:
        return Chains([*self.moves(self.start(count)), *observers], count)

    def tempered(self, count: int, observers: Sequence[Move]) -> Tempering:
        def make(replicas: Fields) -> list[Move]:
            rungs = len(replicas[self.problem.free_reals[0]]) // count
            return [*self.moves(replicas, rungs), *observers]

        def energies(chains: Chains) -> Array:
            # A hot chain can jump to where `exp` is about to underflow, and in a kernel does.
            found = self.energies_of(chains)
            return np.asarray(np.fmin(found, found[found < np.inf].max()))

        key = self.options.key(_EXCHANGES)
        return Tempering(make, energies, self.start(count), self._hottest(), key)

    def _hottest(self) -> float:
        """The last rung's share of β: small enough to melt the barriers that were seen, and large
        enough for heavy tails to stay proper.

        n Gaussian sites make a ladder that is √(n/2) log(1/β) long.
        """
        coordinates, single, barrier = self.coordinates, self._single, self._barrier
        if angles := angle_fields(self.problem):
            fields = coordinates.fields(self._lowest[None])
            fields |= {n: self._random.uniform(-math.pi, math.pi, fields[n].shape) for n in angles}
            rise = single(coordinates.point(dict(fields)))[0] - single(self._lowest[None])[0]
            barrier = max(barrier, np.nan_to_num(rise[0], posinf=0) / coordinates.size)
        root = math.sqrt(coordinates.size / 2)
        exploring = 1.0 if self._only_angles else max(math.exp(-SHORTEST_LADDER / root), HOTTEST)
        wanted = min(exploring, 0.25 / max(self._beta * barrier, 2))
        with np.errstate(all="ignore"):
            proper = 2 / max(self._beta * tail_exponent(single, self._lowest, self._scales), 1)
        return min(max(wanted, math.exp(-LONGEST_LADDER / root), proper), 0.9)
