"""Metropolis chains on links, which run until they agree."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gramc.links.curves import Curves
from gramc.links.walker import Terrain, Walker
from gramc.markov.agreement import AGREED, split_r_hat
from gramc.problem import Array
from gramc.simd.team import run_team
from gramc.solving import Options, progress
from gramc_compiler.errors import NotConverged

WATCHED = 4
_HEATS = (1.0, 1.5, 2.0, 3.0)  # at which the chains are dispersed
_DISPERSING_SWEEPS = 4
_LOOKS = 32  # in each run whose agreement is judged
_MOST_SWEEPS, _MOST_MOVES = 2**14, 2**28
_MOST_DOTS_ALWAYS_EXACT = 300
_CHAINS = 201  # the purpose of a random key


class Chains:
    def __init__(self, terrain: Terrain, mates: Array, options: Options, seed: int) -> None:
        self.terrain, self.mates, self.options, self.seed = terrain, mates, options, seed
        self.temperature = options.temperature[-1]
        self.history: list[tuple[int, float, bool]] = []  # what every chain goes through
        self.diagnostics: dict[str, Any] = {"sweeps": 0}
        self.walkers = [self._started(number) for number in range(WATCHED)]

    def _started(self, number: int) -> Walker:
        walker = Walker(
            self.terrain, self.mates, np.random.default_rng([self.seed, _CHAINS, number])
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
            seen[look, number] = walker.energy(heats[look]), walker.state.counts[0]

        with progress(self.options, sweeps) as bar:
            for look in range(looks):
                self._in_threads(advance, range(WATCHED))
                bar.update(lengths[look])
        self.history += [
            (int(n), float(heat), exact) for n, heat in zip(lengths, heats, strict=True)
        ]
        self.diagnostics["sweeps"] += sweeps
        return seen, tallies.mean(axis=0) / sweeps

    def run(self, sweeps: int | None) -> Array:
        """Gives each arc's probability, from the later half of the run."""
        if sweeps:
            halves = np.array_split(self.options.temperature * 2, 2)
            if len(self.options.temperature) > 1:
                halves = np.array_split(self.options.temperature, 2)
            if sweeps > 1:
                self._advance(sweeps // 2, halves[0].tolist(), True)
            seen, linked = self._advance(sweeps - sweeps // 2, halves[1].tolist(), True)
            if len(seen) > 3:
                self.diagnostics["r_hat"] = float(split_r_hat(seen).max())
            return linked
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
