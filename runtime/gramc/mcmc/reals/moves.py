"""What the moves of real and mixed models share: their fields, and the model's whole energy."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.problem import Fields, Problem
from gramc.graph.reals.objective import Objective
from gramc.graph.score import score
from gramc.mcmc.chains import Move, SweepBatch
from gramc.mcmc.hmc import work_of_a_leap

# Sweeps in which chains only settle where they began. One that left a well before it was typical
# of it might never come back, however heavy the well.
SETTLING = 16
MOST_ROUNDS = 16  # in a sweep
OFTEN = 0.05  # of chains in a round; a move that is taken less often gets less of its allowance
WORK_A_CALL, WORK_A_VALUE = 3e5, 40.0  # nanoseconds of a proposal and its energies, in numpy


class RandomMap(NamedTuple):
    """`image` gives the fields that it changes, and the log of the Jacobian [chain, cell]."""

    image: Callable[[Fields, np.random.Generator], tuple[Fields, Array | float]]
    period: int = 1  # it is made once in so many rounds
    learn: Callable[[Fields], None] | None = None  # from the coldest chains, during burn-in


class FieldMove(Move):
    """A move that keeps all fields as they are given, each [chain, *sites]."""

    maps: Sequence[RandomMap] = ()

    def __init__(self, writes: Sequence[str], start: Fields) -> None:
        self.writes, self.current, self._rounds = writes, dict(start), 0
        # The work that it may spend in a sweep on further rounds. It must not depend on the state.
        self.allowance: Callable[[], float] = lambda: 0.0
        self.taken, self._worth = 0.0, 1.0  # summed over rounds: the share of chains that moved

    def load(self, changed: Fields) -> None:
        self.current |= changed

    def fields(self) -> Fields:
        return {name: self.current[name] for name in self.writes}

    def advance(self, batch: SweepBatch) -> None:
        chains = len(self.current[self.writes[0]])
        for (betas,), number, tuning, _ in batch.sweeps():
            if tuning and number >= SETTLING // 2:
                for learn in (each.learn for each in self.maps if each.learn):
                    coldest = np.full(chains, betas) == betas.max()
                    learn({name: field[coldest] for name, field in self.current.items()})
            if number >= min(SETTLING, tuning):
                if tuning and self._rounds:
                    self._worth = min(self.taken / self._rounds / OFTEN, 1)
                more = self._worth * self.allowance() * self._rounds / max(self.work, 1)
                for _ in range(min(max(int(more), 1), MOST_ROUNDS)):
                    with np.errstate(all="ignore"):
                        self.sweep(np.full(chains, betas), self._rounds)
                    self._rounds += 1

    @abstractmethod
    def sweep(self, betas: Array, number: int) -> None:
        """One round, which moves each chain at its own β."""


class WholeEnergy:
    """The energy of each chain, with its constants and without any Jacobian."""

    def __init__(self, problem: Problem, objective: Callable[[], Objective]) -> None:
        """The `objective` is made only once it is needed."""
        moved = problem.program.variables(problem.free_reals)
        still = (t for t in problem.program.terms if not moved & {r.name for r in t.formula.reads})
        self._still, self._labels = problem.with_terms(still), problem.free
        self._constant = None if self._labels else score(self._still, {}).energy
        self._make, self.work = objective, 0.0
        self._objective: Objective | None = None

    def rest(self, fields: Fields) -> Array:
        """What an `Objective` leaves out."""
        if self._constant is not None:
            return self._constant
        return score(self._still, {name: fields[name] for name in self._labels}).energy

    def __call__(self, fields: Fields) -> Array:
        objective = self._objective = self._objective or self._make()
        objective.hold({}, {name: fields[name] for name in self._labels})
        objective.forward(objective.coordinates.point(dict(fields), len(objective.values)))
        self.work += work_of_a_leap(objective)
        return np.asarray(objective.energy() + self.rest(fields))


class Jumps(FieldMove):
    """Metropolis-Hastings on the whole state, for proposals that are as likely as their reverse."""

    def __init__(
        self,
        energy: WholeEnergy,
        proposals: Sequence[RandomMap],
        start: Fields,
        random: np.random.Generator,
    ) -> None:
        super().__init__(list(start), start)
        self._energy, self.maps, self._random = energy, proposals, random

    def sweep(self, betas: Array, number: int) -> None:
        if not (due := [each for each in self.maps if number % each.period == 0]):
            return
        self.work -= self._energy.work
        energy = self._energy(self.current)
        for proposal in due:
            image, jacobian = proposal.image(self.current, self._random)
            other = self._energy(self.current | image)
            loss = betas * (other - energy) - np.reshape(jacobian, -1)
            taken = loss < self._random.standard_exponential(len(betas))
            before, energy = energy, np.where(taken, other, energy)
            for name, new in image.items():
                own = taken.reshape(-1, *(1,) * (new.ndim - 1))
                self.current[name] = np.where(own, new, self.current[name])
            self.work += WORK_A_CALL + WORK_A_VALUE * sum(each.size for each in image.values())
            self.taken += float(np.mean(taken & (other != before))) / len(due)
        self.work += self._energy.work
