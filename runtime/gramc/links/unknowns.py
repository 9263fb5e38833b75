"""The params to be fitted, as a point that may move freely while they stay in range."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.links.geometry import number
from gramc.links.law import entry_values
from gramc_compiler.visual.form import Visual

_LEAST_CHANCE = 1e-9


class Shares(NamedTuple):
    """The fitted probabilities of one rule."""

    members: list[int]
    workspace: float  # that the rule's other probabilities leave them
    has_rest: bool  # whether an alternative takes what is left of that


class Unknowns:
    """Probabilities of one rule move as logits, other positive numbers as logarithms.

    The rest, such as the components of vectors, move in units of `length` to their own power.
    """

    def __init__(
        self, visual: Visual, params: Mapping[str, Array], names: Sequence[str], length: float
    ) -> None:
        self.params = {name: params[name] for name in names}
        values = entry_values(visual, params)
        self.labels = [
            label
            for label, (name, index) in visual.entries.items()
            if name in names and index != (params[name].size,)
        ]
        self.entries = [visual.entries[label] for label in self.labels]
        self.written = np.array([values[label] for label in self.labels])
        self.powers = np.array([visual.powers[label] for label in self.labels])
        in_vector = np.array([name in visual.vectors for name, _ in self.entries], bool)
        self.positive = (self.written > 0) & ~in_vector
        self.units = length**self.powers
        self.rules: list[Shares] = []
        taken: set[str] = set()
        for choice in visual.choices:
            reads = [read.name for formula in choice.given for read in formula.reads]
            own = [n for n in choice.bare if n in {*self.labels} - taken and reads.count(n) == 1]
            if own:
                taken.update(own)
                given = sum(number(formula, values) for formula in choice.given)
                workspace = 1 - given + sum(values[label] for label in own)
                members = [self.labels.index(label) for label in own]
                self.rules.append(Shares(members, workspace, choice.has_rest))

    def point(self, scale: float = 1.0) -> Array:
        """The point for the values as written, with all lengths multiplied by `scale`."""
        values = self.written * scale**self.powers
        point = np.where(
            self.positive, np.log(np.where(self.positive, values, 1)), values / self.units
        )
        for members, workspace, _ in self.rules:
            rest = max(workspace - values[members].sum(), 1e-3)
            point[members] = np.log(np.maximum(values[members], _LEAST_CHANCE) / rest)
        return point

    def at(self, point: Array) -> dict[str, Array]:
        values = np.where(
            self.positive, np.exp(np.where(self.positive, point, 0)), point * self.units
        )
        for members, workspace, has_rest in self.rules:
            odds = np.exp(point[members])
            values[members] = workspace * odds / (odds.sum() + has_rest)
        params = {name: np.array(value, np.float64) for name, value in self.params.items()}
        for (name, index), value in zip(self.entries, values, strict=True):
            params[name][index] = value
        return params
