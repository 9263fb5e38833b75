"""Metropolis chains on links, which run until they agree."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.threads import run_team
from gramc.links.curves import Curves
from gramc.links.walker import Terrain, Walker
from gramc.mcmc.diagnostics import AGREED, split_r_hat
from gramc.solving import Options, progress
from gramc_compiler.errors import NotConverged

WATCHED = 4
_HEATS = (1.0, 1.5, 2.0, 3.0)  # at which the chains are dispersed
_DISPERSING_SWEEPS = 4
_LOOKS = 32  # in each run whose agreement is judged
_MOST_SWEEPS, _MOST_MOVES = 2**14, 2**28
_MOST_DOTS_ALWAYS_EXACT = 300
_WORK_A_DOT, _LEAST_WORK, _PRICE_OF_A_MOVE = 1_000_000, 4_000_000_000, 250  # see `moves`
_FEWEST_SWEEPS = 8
_CHAINS = 201  # the purpose of a random key


class LinkChains:
    def __init__(self, terrain: Terrain, mates: Array, options: Options) -> None:
        self.terrain, self.mates, self.options = terrain, mates, options
        self.temperature = options.temperature[-1]
        self.history: list[tuple[int, float, bool]] = []  # what every chain goes through
        self.diagnostics: dict[str, Any] = {"sweeps": 0}
        self.walkers = [self._started(number) for number in range(WATCHED)]

    def _started(self, number: int) -> Walker:
        walker = Walker(
            self.terrain, self.mates, np.random.default_rng([self.options.seed, _CHAINS, number])
        )
        if not self.options.start:
            heat = _HEATS[number % len(_HEATS)] * self.temperature
            walker.wander(_DISPERSING_SWEEPS * self.terrain.sweep, heat, exact=False)
        return walker

    def _in_threads(self, work: Callable[[int], object], numbers: Sequence[int]) -> None:
        members = min(self.options.threads, len(numbers)) if len(self.mates) > 100 else 1
        run_team(lambda member, _: [work(number) for number in numbers[member::members]], members)

    def _advance(
        self, sweeps: int, temperatures: Sequence[float], exact: bool
    ) -> tuple[Array, Array]:
        """What is watched [look, chain, quantity], and each arc's share of the looks."""
        looks = min(sweeps, _LOOKS)
        lengths = np.diff(np.arange(looks + 1) * sweeps // looks)
        heats = np.interp(
            np.linspace(0, 1, looks), np.linspace(0, 1, len(temperatures)), temperatures
        )
        seen, tallies = np.zeros((looks, WATCHED, 2)), np.zeros((WATCHED, len(self.terrain.linked)))

        def advance(number: int) -> None:
            walker = self.walkers[number]
            for _ in range(lengths[look]):
                walker.wander(self.terrain.sweep, heats[look], exact)
                tallies[number, walker.used] += 1
            seen[look, number] = walker.energy(heats[look]), walker.children

        with progress(self.options, sweeps) as bar:
            for look in range(looks):
                self._in_threads(advance, range(WATCHED))
                bar.update(lengths[look])
        self.history += [
            (int(n), float(heat), exact) for n, heat in zip(lengths, heats, strict=True)
        ]
        self.diagnostics["sweeps"] += sweeps
        return seen, tallies.mean(axis=0) / sweeps

    def affordable_sweeps(self) -> int:
        """For a default, which must answer in a time that is in proportion to the scene."""
        work, terrain = max(_WORK_A_DOT * len(self.mates), _LEAST_WORK), self.terrain
        pilot = Walker(terrain, self.mates, np.random.default_rng(0))
        allowed = work // WATCHED // _FEWEST_SWEEPS
        pilot.wander(terrain.sweep, self.temperature, not terrain.faithful, allowed)
        if pilot.work_left < 0:
            return 0
        spent = allowed - pilot.work_left + _PRICE_OF_A_MOVE * terrain.sweep
        return min(work // WATCHED // spent, _MOST_SWEEPS // 8)

    def run_for(self, sweeps: int, exact: bool = True) -> Array:
        """Gives each arc's probability, from the later half of the run."""
        schedule = self.options.temperature
        early, late = np.array_split(schedule if len(schedule) > 1 else schedule * 2, 2)
        if sweeps > 1:
            self._advance(sweeps // 2, early.tolist(), exact)
        seen, linked = self._advance(sweeps - sweeps // 2, late.tolist(), exact)
        if len(seen) > 3:
            self.diagnostics["r_hat"] = min(float(split_r_hat(seen).max()), 1e6)
        return linked

    def run_to_agreement(self) -> Array:
        # On a large scene a faithful guide finds the equilibrium, and exact sweeps then correct it.
        exact = len(self.mates) <= _MOST_DOTS_ALWAYS_EXACT or not self.terrain.faithful
        length = _LOOKS
        self._advance(length, [self.temperature], exact)
        while True:
            seen, linked = self._advance(length, [self.temperature], exact)
            self.diagnostics["r_hat"] = r_hat = float(split_r_hat(seen).max())
            if r_hat < AGREED:
                break
            length *= 2
            if length > _MOST_SWEEPS or length * self.terrain.sweep > _MOST_MOVES:
                raise NotConverged(
                    f"after {self.diagnostics['sweeps']:,} sweeps the chains on links still "
                    f"disagree (R̂ = {r_hat:.2f}); give `sweeps` to take them as they are"
                )
        if not exact:
            self._advance(max(length // 16, 8), [self.temperature], True)
        return linked

    def draws(self, count: int) -> list[Curves]:
        """Each from a chain of its own, which has run as those that were watched."""
        found = {number: walker.curves() for number, walker in enumerate(self.walkers)}
        runs: list[tuple[int, float, bool]] = []
        for sweeps, heat, exact in self.history:
            same = runs and runs[-1][1:] == (heat, exact)
            runs.append((sweeps + (runs.pop()[0] if same else 0), heat, exact))

        def draw(number: int) -> None:
            walker = self._started(number)
            for sweeps, heat, exact in runs:
                walker.wander(sweeps * self.terrain.sweep, heat, exact)
            found[number] = walker.curves()

        if count > WATCHED:
            self._in_threads(draw, range(WATCHED, count))
        return [found[number] for number in range(count)]
