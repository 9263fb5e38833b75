"""A program together with the data of one run."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self, TypeVar

import numpy as np

from gramc.backend.arrays import Array
from gramc_compiler.ir.program import Program, Term
from gramc_compiler.ir.reads import Site
from gramc_compiler.signature import Origin

# Discrete fields as positions in their alphabets, and real ones as their values. Leading axes, if
# any, number chains or draws.
Fields = dict[str, Array]
Kind = TypeVar("Kind", bound="Problem")


def position_type(symbols: int) -> type[np.uint8] | type[np.uint16]:
    """Holds every position, and one more for "off the grid"."""
    return np.uint8 if symbols < 256 else np.uint16


@dataclass(frozen=True, eq=False)
class Problem:
    program: Program
    sizes: dict[str, int]
    # Params, inputs and observations, of any real type and layout; and where they are known,
    # real fields and the results of operators.
    data: dict[str, Array]
    known: Fields  # discrete fields given whole: these are data
    pinned: Fields  # free fields given in part: int16, with −1 where a site is free
    origin: Origin
    pinned_reals: Fields = field(default_factory=dict)  # given in part, with NaN where free
    # What operators take as it was given: matrices by name, and arguments as `LET.ARGUMENT`.
    matrices: dict[str, Any] = field(default_factory=dict)
    operators: dict[tuple[str, int], Any] = field(default_factory=dict)  # made so far, by threads
    # Where several data sets lie end to end on the fields' one axis, the longest first: the site
    # at which each begins, and then the size of the axis.
    borders: Array | None = None

    @property
    def free(self) -> list[str]:
        return [name for name in self.program.fields if name not in self.known]

    @property
    def free_reals(self) -> list[str]:
        return [name for name in self.program.reals if name not in self.data]

    @property
    def all_terms(self) -> list[Term]:
        """Those of the energy, and the conditions that cut lines."""
        return [*self.program.terms, *(rule.unless for rule in self.program.rules if rule.unless)]

    @property
    def free_sites(self) -> int:
        """How many sites the free fields have in all."""
        return sum(math.prod(self.shape(name)) for name in self.free)

    @property
    def has_evidence(self) -> bool:
        """Whether it has an observation or a given site, from which params could be learnt."""
        reals = self.pinned_reals or len(self.free_reals) < len(self.program.reals)
        return bool(self.program.observations or self.known or self.pinned or reals)

    def shape(self, field: str) -> tuple[int, ...]:
        return self.shape_on((self.program.fields.get(field) or self.program.reals[field]).axes)

    def shape_on(self, axes: tuple[str, ...]) -> tuple[int, ...]:
        return tuple(self.sizes[axis] for axis in axes)

    def symbols(self, field: str) -> int:
        return len(self.program.fields[field].symbols)

    def as_a(self, kind: type[Kind]) -> Kind:
        return kind(**{each.name: getattr(self, each.name) for each in fields(Problem)})

    def with_data(self, data: dict[str, Array]) -> Self:
        return replace(self, data=self.data | data)

    def with_terms(self, terms: Iterable[Term]) -> Self:
        return replace(self, program=replace(self.program, terms=tuple(terms)))

    def prior(self) -> Self:
        """The model without its observations."""
        return self.with_terms(term for term in self.program.terms if term.kind != "observe")

    def unknowns(self, term: Term) -> tuple[Site, ...]:
        """The places in free fields that a term reads."""
        return tuple(site for site in term.formula.sites if site.field not in self.known)
