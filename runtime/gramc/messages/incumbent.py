"""The legal fields of lowest energy that have been seen."""

import math

import numpy as np

from gramc.problem import Fields, Problem
from gramc.score import score

MOST_FLAT = 16


class Incumbent:
    def __init__(self, problem: Problem) -> None:
        self.problem, self.energy = problem, math.inf
        self.fields: Fields = {}

    def offer(self, fields: Fields) -> bool:
        """Returns whether they are legal."""
        return self.offer_each({name: field[None] for name, field in fields.items()})

    def offer_each(self, chains: Fields) -> bool:
        """Takes fields with a leading axis of chains. Returns whether any are legal."""
        energies = score(self.problem, chains).energy
        best = int(np.argmin(energies))
        if energies[best] < self.energy:
            self.energy = float(energies[best])
            self.fields = {name: np.array(field[best]) for name, field in chains.items()}
        return bool(energies[best] < math.inf)

    def offer_flat(self) -> None:
        """One symbol everywhere: where couplings swamp the data, local moves never get there."""
        for name in self.fields:
            pins = self.problem.pinned.get(name, -1)
            for symbol in range(min(self.problem.symbols(name), MOST_FLAT)):
                flat = np.empty_like(self.fields[name])
                flat[...] = np.where(pins < 0, symbol, pins)
                self.offer(self.fields | {name: flat})

    def copies(self, chains: int) -> Fields:
        return {name: np.repeat(field[None], chains, 0) for name, field in self.fields.items()}
