"""The legal fields of lowest energy that have been seen."""

import math

import numpy as np

from gramc.problem import Fields, Problem
from gramc.score import score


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

    def copies(self, chains: int) -> Fields:
        return {name: np.repeat(field[None], chains, 0) for name, field in self.fields.items()}
