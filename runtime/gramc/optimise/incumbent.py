"""The incumbent of a search: the legal fields of lowest energy that have been seen.

Candidates go in and are scored, and the best is kept.
"""

import math

import numpy as np

from gramc.graph.factor_graph import FactorGraph
from gramc.graph.problem import Fields
from gramc.graph.score import score

MOST_FLAT = 16


class Incumbent:
    def __init__(self, graph: FactorGraph) -> None:
        self.graph, self.energy = graph, math.inf
        self.fields: Fields = {}

    def offer(self, fields: Fields) -> bool:
        """Returns whether they are legal."""
        return self.offer_each({name: field[None] for name, field in fields.items()})

    def offer_each(self, chains: Fields) -> bool:
        """Takes fields with a leading axis of chains. Returns whether any are legal."""
        energies = score(self.graph, chains).energy
        best = int(np.argmin(energies))
        if energies[best] < self.energy:
            self.energy = float(energies[best])
            self.fields = {name: np.array(field[best]) for name, field in chains.items()}
        return bool(energies[best] < math.inf)

    def offer_flat(self, others: Fields) -> None:
        """One symbol everywhere, in all fields or in all but one, which is then from `others`.

        Local moves never get there where couplings swamp the data, or rules spread each mistake.
        """
        graph = self.graph
        for symbol in range(min(max(map(graph.symbols, others)), MOST_FLAT)):
            flat = {name: np.empty_like(field) for name, field in others.items()}
            for name, field in flat.items():
                pins = graph.pinned.get(name, -1)
                field[...] = np.where(pins < 0, symbol % graph.symbols(name), pins)
            self.offer(flat)
            for name in others if len(others) > 1 else ():
                self.offer(flat | {name: others[name]})

    def copies(self, chains: int) -> Fields:
        return {name: np.repeat(field[None], chains, 0) for name, field in self.fields.items()}
