"""A visual grammar with values for its params: every probability and every Z, checked."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.links.density import Density
from gramc.links.geometry import number
from gramc_compiler.errors import SourceError
from gramc_compiler.ir.formula import Formula
from gramc_compiler.visual.form import ROOT, Production, Visual

_ROUNDING = 1e-9
REMEMBERED = 4  # laws, with all that is worked out from them


def entry_values(visual: Visual, params: Mapping[str, Array]) -> dict[str, float]:
    """The numbers that formulas read. A vector in the plane gains a third component of 0."""
    return {
        label: float(params[name][index]) if index != (len(params[name].flat),) else 0.0
        for label, (name, index) in visual.entries.items()
    }


def _density(
    production: Production, values: dict[str, float], dimensions: int, near: Density | None
) -> Density:
    if near and near.agrees(production.energy, values):
        return near
    return Density(production, values, dimensions, near)


class Law:
    """A visual grammar with numbers for its params. Integrals follow those of `near`, if given."""

    def __init__(
        self,
        visual: Visual,
        params: Mapping[str, Array],
        dimensions: int,
        near: "Law | None" = None,
    ) -> None:
        self.visual, self.params, self.dimensions = visual, params, dimensions
        self.values = entry_values(visual, params)
        self._check_probabilities()
        productions = visual.productions
        self.sources = np.array([each.source for each in productions])
        self.targets = np.array([each.target for each in productions])
        self.chances = np.array([self._chance(each.probability) for each in productions])
        self.stops = np.array([self._chance(kind.stop) for kind in visual.kinds])
        self.finish = 1 - self.chances[self.sources == ROOT].sum()
        if self.finish <= 0:
            root = visual.choices[0]
            raise SourceError(
                f"the root `{root.name}` has no probability left to finish", root.span
            )
        self.densities: list[Density] = self._densities(near)

    def _densities(self, near: "Law | None") -> list[Density]:
        return [
            _density(each, self.values, self.dimensions, near.densities[n] if near else None)
            for n, each in enumerate(self.visual.productions)
        ]

    def log_z(self, number: int) -> float:
        """Of a production."""
        return self.densities[number].log_z

    def _chance(self, formula: Formula) -> float:
        return max(number(formula, self.values), 0.0)

    def _check_probabilities(self) -> None:
        for choice in self.visual.choices:
            given = [number(formula, self.values) for formula in choice.given]
            left = 1 - sum(given)
            if (
                not all(each >= 0 for each in given)
                or left < -_ROUNDING
                or (left > _ROUNDING and not choice.has_rest)
            ):
                listed = ", ".join(f"{each:g}" for each in given)
                raise SourceError(
                    f"the probabilities in `{choice.name}` are {listed}; none may be negative, "
                    f"and they must sum to {'at most ' * choice.has_rest}1",
                    choice.span,
                )

    def order_energy(self, children: int) -> float:
        """What the root adds: its finish, and the orders in which it can make its children."""
        return -math.log(self.finish) - math.lgamma(children + 1)

    def visits(self) -> Array:
        """[kind, kind]: the mean number of dots of the second kind in a curve of the first."""
        onward = np.zeros((len(self.stops), len(self.stops)))
        steps = self.sources != ROOT
        np.add.at(onward, (self.sources[steps], self.targets[steps]), self.chances[steps])
        # Slightly less than 1 keeps a curve that cannot stop finite, and vast.
        return np.linalg.inv(np.eye(len(onward)) - onward * (1 - 1e-12))

    def mean_dots(self) -> Array:
        """The dots that a curve of each kind is expected to have."""
        return np.asarray(self.visits().sum(axis=1))

    def dots_a_child(self) -> float:
        shares = self.chances[self.sources == ROOT]
        return (
            float(shares @ self.mean_dots()[self.targets[: len(shares)]] / (shares.sum() or 1)) or 1
        )


def law_of(visual: Visual, params: Mapping[str, Array], dimensions: int) -> Law:
    """A law, cached by its values, so that a run finds the tables of the run before it."""
    values = tuple((name, each.shape, *each.flat) for name, each in params.items())
    return _law(visual, values, dimensions)


@lru_cache(maxsize=REMEMBERED)
def _law(visual: Visual, values: tuple[tuple[Any, ...], ...], dimensions: int) -> Law:
    params = {name: np.reshape(numbers, shape) for name, shape, *numbers in values}
    return Law(visual, params, dimensions)
