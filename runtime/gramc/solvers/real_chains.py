"""Chains over real fields and any discrete ones: their starts, sweeps and tuning."""

import math
from itertools import islice

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.problem import Fields, Problem
from gramc.graph.reals.objective import Objective, smooth_plan
from gramc.mcmc.hmc import MOST_LEAPS, Hmc
from gramc.optimise.improper import refuse_improper
from gramc.optimise.lbfgs import site_scales
from gramc.solvers.discrete_part import DiscretePart
from gramc.solvers.real_search import RealSearch
from gramc.solving import Options
from gramc_compiler.errors import DataError, GramError

STEPS_TO_A_START = 40
MOST_STARTS = 8
_MOVES, _STARTS, _SYMBOLS = 201, 202, 203  # purposes of random keys


class RealChains:
    def __init__(self, problem: Problem, options: Options, chains: int, what: str) -> None:
        """`what` is "prior" or "distribution", for the error if it is improper."""
        self.problem, self.options, self.sweeps = problem, options, 0
        plan = smooth_plan(problem, for_map=False)
        self.layer = DiscretePart(problem, options) if problem.free else None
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
        self.moves = Hmc(self.objective, points, scales, random, leaps)
        if not np.isfinite(self.moves.state.energy).all():
            raise DataError("the energy is infinite where the chains begin; give a legal `start`")

    def _low(self, start: Fields) -> Fields:
        """Fields of low energy. Walls hold only once the search has ended."""
        walls = smooth_plan(self.problem, for_map=True).walls
        sweeps = None if walls else STEPS_TO_A_START
        if self.layer and start:
            start = start | self.layer.best(start)
        options = Options(self.options.seed, self.options.threads, sweeps=sweeps, start=start)
        search = RealSearch(self.problem, options)
        for _ in islice(search.sweeps(), sweeps):
            pass
        fields = search.fields()
        # The lowest energy may lie at 0, where draws do not, and which has no scale.
        for name in () if walls else self.coordinates.rooted:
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
        if self.objective.plan.curved or self.layer:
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

    def fields(self) -> Fields:
        return self.coordinates.fields(self.moves.points) | self.objective.fields

    def sweep(self, temperature: float, tuning: int) -> None:
        """`tuning` counts the sweeps of tuning that are left, with this one."""
        moves, self.sweeps = self.moves, self.sweeps + 1
        if self.layer:
            seed, reals = int(self.options.key(_SYMBOLS, self.sweeps)), moves.points
            drawn = self.layer.redrawn(
                self.coordinates.fields(reals), self.objective.fields, temperature, seed
            )
            self.objective.hold({}, drawn)
        if self.layer or temperature != moves.leapfrog.temperature:
            moves.leapfrog.temperature = temperature
            moves.refresh()
        moves.move(tune=tuning > 0)
        # Scales come from windows that double, and the step is given time to follow the last.
        window_ends = self.sweeps >= 4 and self.sweeps.bit_count() == 1
        if window_ends and tuning > min(self.sweeps // 2, 8):
            moves.rescale()
        if tuning and self.sweeps > 2 and ((self.sweeps - 3).bit_count() == 1 or tuning == 4):
            moves.measure_length()
