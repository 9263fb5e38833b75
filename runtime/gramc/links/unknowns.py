"""The params to be fitted, as a point that may move freely while they stay in range."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.learn.ascent import Curvature
from gramc.links.binding import Binding
from gramc.links.geometry import number
from gramc.links.law import entry_values
from gramc_compiler.errors import DataError

_LEAST_CHANCE = 1e-9
_INSIDE = 0.1  # where a `positive` param that is written as 0 starts
_WEAK = 5.0  # the sd of a logarithm or a logit about its start, as for models of fields
_RANGE = 12.0  # how far a logarithm may go from its start; exact data would take it to infinity
_NUDGE = 1e-6


class Shares(NamedTuple):
    """The fitted probabilities of one rule."""

    members: list[int]
    workspace: float  # that the rule's other probabilities leave them
    has_rest: bool  # whether an alternative takes what is left of that


class Unknowns:
    """Probabilities of one rule move as logits, other positive numbers as logarithms.

    The rest, such as the components of vectors, move in units of `length` to their own power.
    """

    def __init__(self, binding: Binding, names: Sequence[str], length: float) -> None:
        visual, params = binding.visual, binding.params
        self.params = {name: params[name] for name in names}
        values = entry_values(visual, params)
        self.labels = [
            label
            for label, (name, index) in visual.entries.items()
            if name in names and index != (params[name].size,)
        ]
        self.entries = [visual.entries[label] for label in self.labels]
        self.written = np.array([values[label] for label in self.labels], float)
        self.powers = np.array([visual.powers[label] for label in self.labels])
        in_vector = np.array([name in visual.vectors for name, _ in self.entries], bool)
        marks = [(binding.marks[name], index) for name, index in self.entries]
        self.means, self.sds = np.reshape([(m.mean[at], m.sd[at]) for m, at in marks], (-1, 2)).T
        marked = np.array([mark.positive for mark, _ in marks], bool)
        if (wrong := marked & (self.written < 0)).any():
            raise DataError(f"`{self.labels[wrong.argmax()]}` is `positive`, but starts below 0")
        self.written[marked & (self.written == 0)] = _INSIDE
        self.positive = marked | (self.written > 0) & ~in_vector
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
        self.logits = np.isin(
            np.arange(len(self.labels)), [n for r in self.rules for n in r.members]
        )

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

    def bounds(self, start: Array) -> tuple[Array, Array]:
        centre = np.where(self.logits, 0, start)
        reach = np.where(self.logits, 2 * _RANGE, np.where(self.positive, _RANGE, np.inf))
        return centre - reach, centre + reach

    def _values(self, point: Array) -> Array:
        values = np.where(
            self.positive, np.exp(np.where(self.positive, point, 0)), point * self.units
        )
        for members, workspace, has_rest in self.rules:
            odds = np.exp(point[members])
            values[members] = workspace * odds / (odds.sum() + has_rest)
        return values

    def _filled(self, params: dict[str, Array], values: Array) -> dict[str, Array]:
        for (name, index), value in zip(self.entries, values, strict=True):
            params[name][index] = value
        return params

    def at(self, point: Array) -> dict[str, Array]:
        copies = {name: np.array(value, np.float64) for name, value in self.params.items()}
        return self._filled(copies, self._values(point))

    def _slopes(self, point: Array) -> Array:
        """[axis, entry]."""
        nudged = np.array([self._values(point + each) for each in _NUDGE * np.eye(len(point))])
        return np.asarray((nudged - self._values(point)) / _NUDGE)

    def misfits(self, point: Array, start: Array) -> Array:
        """How far the point is from the written priors and the weak ones, in their sds."""
        weak = (point - start) / _WEAK * (self.positive | self.logits)
        return np.append((self._values(point) - self.means) / self.sds, weak)

    def with_priors(
        self, point: Array, start: Array, gradient: Array, information: Array
    ) -> Curvature:
        """The curvature of the log posterior, from that of the log likelihood."""
        weak = np.diag((self.positive | self.logits) / _WEAK)
        slopes = np.hstack([self._slopes(point) / self.sds, weak])
        pull = slopes @ self.misfits(point, start)
        return Curvature.of_entries(gradient - pull, information + slopes @ slopes.T)

    def errors(self, point: Array, curvature: Curvature) -> dict[str, Array]:
        slopes = self._slopes(point)
        zeros = {name: np.zeros(np.shape(value)) for name, value in self.params.items()}
        return self._filled(zeros, curvature.errors(lambda move: move @ slopes))
