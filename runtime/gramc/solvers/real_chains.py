"""The sampler of a model with real fields: a problem in, its moves at dispersed starts out."""

import math
from itertools import islice

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.problem import Fields, Problem
from gramc.graph.reals.objective import Objective, smooth_plan
from gramc.mcmc.chains import Move, SweepBatch
from gramc.mcmc.hmc import MOST_LEAPS, Hmc
from gramc.optimise.improper import refuse_improper
from gramc.optimise.lbfgs import site_scales
from gramc.solvers.discrete_part import DiscretePart
from gramc.solvers.real_search import RealSearch
from gramc.solving import Options
from gramc_compiler.errors import DataError, GramError

STEPS_TO_A_START = 40
MOST_STARTS = 8
WORK_A_SOLVE, WORK_A_LABEL = 2e6, 50.0  # nanoseconds: to set a discrete problem up, and a site
_MOVES, _STARTS, _SYMBOLS = 201, 202, 203  # purposes of random keys


class LabelGibbs(Move):
    """A Gibbs move of a mixed model's discrete fields, given its real ones."""

    def __init__(self, part: DiscretePart, options: Options, start: Fields) -> None:
        self.part, self.options, self.writes = part, options, part.problem.free
        self._fields = dict(start)

    def load(self, changed: Fields) -> None:
        self._fields |= changed

    def fields(self) -> Fields:
        return {name: self._fields[name] for name in self.writes}

    def advance(self, batch: SweepBatch) -> None:
        for (betas,), number, _, _ in batch.sweeps():
            drawn = {name: np.empty_like(field) for name, field in self.fields().items()}
            for rung, beta in enumerate(dict.fromkeys(betas.tolist())):
                chains = betas == beta if len(betas) > 1 else slice(None)
                reals = {name: field[chains] for name, field in self._fields.items()}
                labels = {name: reals.pop(name) for name in self.writes}
                seed, solved = self.options.key(_SYMBOLS, number + 1, rung), self.part.single_moves
                for name, field in self.part.redrawn(reals, labels, 1 / beta, int(seed)).items():
                    drawn[name][chains] = field
                self.work += WORK_A_SOLVE * (1 + self.part.single_moves - solved)
            self._fields |= drawn
            self.work += WORK_A_LABEL * sum(field.size for field in drawn.values())

    def biases(self) -> list[str]:
        return [note for note, biased in self.part.notes.items() if biased]

    def doubts(self) -> list[str]:
        return [note for note, biased in self.part.notes.items() if not biased]


class RealSampler:
    """HMC, after a Gibbs move of any discrete fields. Chains begin near several low points."""

    def __init__(self, problem: Problem, options: Options, chains: int, what: str) -> None:
        """`what` is "prior" or "distribution", for the error if it is improper."""
        self.problem, self.options = problem, options
        plan = smooth_plan(problem, for_map=False)
        self.labels = DiscretePart(problem, options) if problem.free else None
        self.objective = Objective(problem, plan, options.threads, chains)
        self.coordinates = coordinates = self.objective.coordinates
        single, low = Objective(problem, plan, options.threads), self._low({})
        point = coordinates.point(dict(low))
        single.hold({}, {name: low[name] for name in problem.free})
        with np.errstate(all="ignore"):
            scales = np.sqrt(site_scales(single, point[0], single(point)[1][0]))
            refuse_improper(single, point[0], scales, what)
        points = self._begin(low, scales, chains)
        random = np.random.default_rng(options.key(_MOVES))
        leaps = 1 if options.method == "langevin" else MOST_LEAPS
        self.hmc = Hmc(self.objective, points, scales, random, leaps)
        self.moves: list[Move] = [self.hmc]
        if self.labels:
            start = self.hmc.fields() | self.objective.fields
            self.moves.insert(0, LabelGibbs(self.labels, options, start))
        if not np.isfinite(self.hmc.state.energy).all():
            raise DataError("the energy is infinite where the chains begin; give a legal `start`")

    def _low(self, start: Fields) -> Fields:
        """Fields of low energy. Hard rules hold only once the search has ended."""
        inequalities = smooth_plan(self.problem, for_map=True).inequalities
        sweeps = None if inequalities else STEPS_TO_A_START
        if self.labels and start:
            start = start | self.labels.best(start)
        options = Options(self.options.seed, self.options.threads, sweeps=sweeps, start=start)
        search = RealSearch(self.problem, options)
        for _ in islice(search.sweeps(), sweeps):
            pass
        fields = search.fields()
        # The lowest energy may lie at 0, where draws do not, and which has no scale.
        for name in () if inequalities else self.coordinates.rooted:
            least = 1e-4 * search.first[name].mean()
            free = np.isnan(self.problem.pinned_reals.get(name, np.nan))
            np.maximum(fields[name], least, out=fields[name], where=free)
        return fields

    def _begin(self, low: Fields, scales: Array, chains: int) -> Array:
        """Descents from opposite sides find different modes, if there are any."""
        coordinates, options = self.coordinates, self.options
        random = np.random.default_rng(options.key(_STARTS))
        centre, lows = coordinates.point(dict(low))[0], [low]
        reach = np.empty_like(centre)
        for part in coordinates.parts.values():
            reach[part] = 2 * max(math.sqrt(np.mean(centre[part] ** 2)), np.median(scales[part]))
        if self.objective.plan.curved or self.labels:
            for number in range(1, min(chains, MOST_STARTS)):
                away = reach * ((-1) ** number + random.standard_normal(len(centre)))
                far = np.where(coordinates.is_root, (centre + scales) * 2 ** (away / reach), away)
                try:
                    lows.append(self._low(coordinates.fields(far)))
                except GramError:  # it lies outside the energy's domain
                    lows.append(low)
        fields = {
            name: np.stack([lows[n % len(lows)][name] for n in range(chains)]) for name in low
        }
        # Chains that must agree need dispersed starts, so then one alone takes the user's.
        given = np.arange(chains) < (chains if options.sweeps else 1)
        for name, start in options.start.items():
            start = start.reshape(-1, *self.problem.shape(name))
            fields[name][given] = start[np.flatnonzero(given) % len(start)]
        self.objective.hold({}, {name: fields[name] for name in self.problem.free})
        points = coordinates.point(dict(fields), chains)
        noise = 2 * scales * random.standard_normal(points.shape)
        for name in coordinates.parts.keys() & options.start.keys():
            noise[given, coordinates.parts[name]] *= 1e-3 * (name in coordinates.rooted)
        for _ in range(8):
            shaken = coordinates.with_pins(points + noise)
            np.abs(shaken, out=shaken, where=coordinates.is_root)
            if (legal := self.objective(shaken)[0] < np.inf).all():
                break
            noise[~legal] *= -0.5
        return np.where(legal[:, None], shaken, points)
