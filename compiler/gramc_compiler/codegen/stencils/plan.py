"""What the runtime needs to differentiate an energy, as plain data.

The variables are the unknown real fields, the square roots of the nonnegative ones, and the
results and operands of the linear operators that rest on them. All else is a coefficient.
"""

from dataclasses import dataclass
from enum import Enum
from functools import cached_property

from gramc_compiler.ir.formula import Formula
from gramc_compiler.ir.reads import Extent, Read


@dataclass(frozen=True)
class SmoothSignature:
    averaged: bool = False  # whether the discrete fields come as probabilities
    soft_inequalities: bool = False  # whether a `forbid` is left to the solver, or infinite


class Wanted(Enum):
    """What a stencil's kernel is asked for."""

    VALUE, SLOPES, SLOPES_AND_SUM, CURVATURE = range(4)


def root_of(field: str) -> str:
    return f"√{field}"


def chance_of(field: str, position: int) -> str:
    """The name of the data that hold the probability of one symbol at each site."""
    return f"q({field} = {position})"


@dataclass(frozen=True)
class Coefficient:
    """Worked out over an extent beforehand. It is 0 elsewhere."""

    formula: Formula
    extent: Extent


@dataclass(frozen=True)
class Stencil:
    """Terms on the same axes, or one `let`, as the module of one kernel."""

    names: tuple[str, ...]
    axes: tuple[str, ...]
    reads: tuple[Read, ...]
    coefficients: tuple[Coefficient, ...]
    source: str
    let: str | None = None
    proportional: bool = False  # whether it is a `let` that doubles when the variables do


@dataclass(frozen=True)
class Kink:
    """A corner of the energy. It is rounded off over a distance held by the data `name`."""

    name: str
    distance: Coefficient  # from the corner
    floor: Coefficient | None  # where this is above 0, the corner is never reached


@dataclass(frozen=True)
class SmoothPlan:
    steps: tuple[Stencil | str, ...]  # lets, and operators by name; each after those that it reads
    terms: tuple[Stencil, ...]
    kinks: tuple[Kink, ...]
    inequalities: tuple[Coefficient, ...]  # excesses, which must not be above 0
    curved: bool  # whether any term is other than quadratic

    @cached_property
    def read(self) -> frozenset[str]:
        """The variables that its stencils read."""
        stencils = (each for each in (*self.steps, *self.terms) if isinstance(each, Stencil))
        return frozenset(read.name for stencil in stencils for read in stencil.reads)


@dataclass(frozen=True)
class RootOfSquares:
    """The root of a sum of squares, such as a rounded corner. Each component has a dual variable,
    which the second derivatives read as data."""

    length: Formula
    components: tuple[Formula, ...]
    duals: tuple[str, ...]
    extent: Extent


@dataclass(frozen=True)
class Expansion:
    """A formula to second order in the variables that it reads. What is left out is 0."""

    value: Formula
    extent: Extent
    slopes: dict[Read, Formula]
    curvatures: dict[tuple[Read, Read], Formula]  # each pair of reads in one order alone


@dataclass(frozen=True)
class HessianPlan:
    terms: tuple[Expansion, ...]
    lets: dict[str, Expansion]
    inequalities: tuple[Expansion, ...]
    norms: tuple[RootOfSquares, ...]
