"""Parallel tempering: a recipe for moves and a start in, chains that cross between modes out.

Each chain gets a ladder of hotter replicas, and neighbouring rungs exchange their states: even
pairs and odd pairs by turns, so that a state keeps its direction (Syed et al., 2022). During
burn-in the rungs are added and moved until they are equally far apart in thermodynamic length.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.problem import Fields
from gramc.mcmc.chains import Chains, Move
from gramc.mcmc.states import States

# The thermodynamic length between rungs. At 1, half of the exchanges are refused, which gives the
# most round trips for the work.
SPACING = 1.0
FIRST_RATIO = 1.5  # of neighbouring βs, before any tuning
FIRST_TUNING = 8  # exchanges; each later stage of tuning is twice as long
MOST_RUNGS = 128
WORK_AN_EXCHANGE, WORK_A_VALUE = 2e5, 4.0  # nanoseconds: in Python, and to score and move a value
_UNTOUCHED, _COOLING, _WARMING = 0, 1, 2  # a state, by the end of the ladder that it last reached


class Tempering(Chains):
    """The chains of `start`, each with hotter replicas. They are numbered rung by rung.

    `make` gives the moves for all replicas from their fields, and is called again when the number
    of rungs changes. `energies` gives each replica's energy at β = 1, up to a constant. `hottest`
    is the factor of β on the last rung, where the moves must mix by themselves.
    """

    def __init__(
        self,
        make: Callable[[Fields], Sequence[Move]],
        energies: Callable[[Chains], Array],
        start: Fields,
        hottest: float,
        key: np.uint64,
        period: int = 1,
    ) -> None:
        """Rungs exchange once in `period` sweeps."""
        self._make_moves, self._energies, self.period = make, energies, period
        self._random, self._earlier_work = np.random.default_rng(key), 0.0
        self.count = len(next(iter(start.values())))
        self.exchanges, self._tuning_stage = 0, FIRST_TUNING
        rungs = min(max(2, 1 + math.ceil(-math.log(hottest, FIRST_RATIO))), MOST_RUNGS)
        self.rungs: Array = np.geomspace(1, hottest, rungs)
        self._build({name: np.concatenate([each] * rungs) for name, each in start.items()}, 0)

    def _build(self, replicas: Fields, sweeps: int) -> None:
        super().__init__(self._make_moves(replicas), self.count, self.rungs.repeat(self.count))
        self.sweeps, self._values = sweeps, sum(each.size for each in replicas.values())
        self._heading = np.full((len(self.rungs), self.count), _UNTOUCHED)
        self.round_trips = 0  # from the hottest rung to the coldest and back, on the present ladder
        self._clear_statistics()

    def _clear_statistics(self) -> None:
        self._seen = 0
        self._divergences, self._accepted = np.zeros((2, len(self.rungs) - 1))

    @property
    def tunes(self) -> bool:
        return True

    @property
    def work(self) -> float:
        return self._earlier_work + super().work

    def advance(self, betas: Array, tally: bool = False, tuning: int = 0) -> None:
        done = 0
        while done < len(betas):
            start, done = done, min(len(betas), done + self.period - self.sweeps % self.period)
            super().advance(betas[start:done], tally, max(tuning - start, 0))
            if self.sweeps % self.period == 0:
                self._exchange(float(betas[done - 1]))
                # Moves that adapt need some burn-in on the last ladder.
                if (
                    self._seen >= self._tuning_stage
                    and tuning - done > self._seen * self.period / 2
                ):
                    self._tune()

    def watched(
        self, betas: Array, every: int, tally: bool = False, tuning: int = 0
    ) -> Iterator[States]:
        return self._watched_singly(betas, every, tally, tuning)

    def _exchange(self, beta: float) -> None:
        rungs, count = len(self.rungs), self.count
        energies = self._energies(self).reshape(rungs, count)
        losses = -beta * np.diff(self.rungs)[:, None] * np.diff(energies, axis=0)
        chances = np.exp(-np.maximum(losses, 0))
        self._seen += 1
        self._divergences += losses.mean(axis=1)
        self._accepted += chances.mean(axis=1)
        swapped = self._random.random(chances.shape) < chances
        swapped[self.exchanges % 2 :: 2] = False
        order = np.arange(rungs * count).reshape(rungs, count)
        order[:-1] += count * swapped
        order[1:] -= count * swapped
        self.permute(order.ravel())
        self._heading = heading = self._heading.ravel()[order]
        heading[0, heading[0] == _COOLING] = _WARMING
        self.round_trips += int(np.count_nonzero(heading[-1] == _WARMING))
        heading[-1] = _COOLING
        self.exchanges += 1
        self._earlier_work += WORK_AN_EXCHANGE + WORK_A_VALUE * self._values

    def _tune(self) -> None:
        """The root of Δβ · ΔE measures a gap even where every exchange is refused."""
        old = self.rungs
        lengths = np.sqrt(np.maximum(self._divergences / self._seen, 0)) + 1e-3
        along = np.concatenate([[0], lengths.cumsum()])
        wanted = min(1 + math.ceil(along[-1] / SPACING), 2 * len(old), MOST_RUNGS)
        # New moves cost time, and must adapt anew, so a ladder that is nearly right keeps its size.
        rungs = len(old) if 0.8 * len(old) <= wanted <= 1.1 * len(old) else wanted
        places = np.linspace(0, along[-1], rungs)
        self.rungs = np.exp(np.interp(places, along, np.log(old)))
        self._tuning_stage *= 2
        if rungs == len(old):
            self.ladder = self.rungs.repeat(self.count)
            self._clear_statistics()
        else:
            nearest = np.rint(np.interp(places, along, np.arange(len(old)))).astype(int)
            self._take_over(nearest, np.arange(self.count))

    def _take_over(self, rungs: Array, chains: Array) -> None:
        """From the states of these rungs of these chains."""
        taken = np.add.outer(rungs * self.count, chains).ravel()
        replicas = {name: each[taken] for name, each in self.all_fields().items()}
        self._earlier_work, self.count = self.work, len(chains)
        self._build(replicas, self.sweeps)

    def fork(self, count: int) -> None:
        """Goes on with so many ladders, each a copy of one of the present ones."""
        self._take_over(np.arange(len(self.rungs)), np.arange(count) % self.count)

    def diagnostics(self) -> dict[str, Any]:
        return super().diagnostics() | {
            "rungs": len(self.rungs),
            "hottest": float(1 / self.rungs[-1]),
            "round_trips": self.round_trips,
            "least_exchanged": float(self._accepted.min() / max(self._seen, 1)),
        }
