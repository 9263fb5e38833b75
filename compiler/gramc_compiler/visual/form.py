"""A visual grammar as plain data, with no sympy in it, so that it can be cached.

Every alternative that places a dot is a production. Whatever the file calls them, its formulas read
the inherited point `p` and direction `a`, and the new point `q` and direction `b`, by components
such as `q.0`. Vectors always have three components; in the plane the last is 0.
"""

from dataclasses import dataclass
from typing import Literal

from gramc_compiler.errors import Span
from gramc_compiler.ir.formula import Formula

ROOT = -1  # the source of a production that starts a curve or a lone dot
Direction = Literal["none", "new", "kept"]
Vector = Formula  # whose value has a first axis of components
Entry = tuple[str, tuple[int, ...]]  # a param, and an index into it


@dataclass(frozen=True)
class Chart:
    """Polar coordinates for what a production introduces, in which its Z is taken.

    q lies at distance `r` from `centre` and at angle `aim` from `aim_axis`, and b at angle `turn`
    from `turn_axis`. An axis that is None does not matter.
    """

    centre: Vector | None  # None where q is uniform in the box
    aim_axis: Vector | None
    turn_axis: Vector | None
    turns_first: bool  # whether q's coordinates depend on b, and not b's on q
    factors: dict[str, Formula] | None  # each coordinate's own energy, where Z is their product
    proved: bool  # that Z does not depend on inherited variables


@dataclass(frozen=True)
class Scatter:
    """What `dots(p, width, count)` shows: a Poisson number of dots, spread evenly along a step of
    an unseen axis, or about p where there is no step. Its formulas read params alone."""

    width: Formula  # the sd of a dot about its place on the axis, in each coordinate
    count: Formula  # their mean number
    uneven: Formula  # the relative sd of that mean from step to step


@dataclass(frozen=True)
class Production:
    name: str
    span: Span
    source: int  # a kind, or ROOT
    target: int
    direction: Direction  # how the target comes by its direction
    probability: Formula
    energy: Formula
    chart: Chart
    aimed: bool  # whether the energy reads a for a step, or b for a start
    rigid: bool  # whether moving and turning all variables together leaves the energy as it is
    closed: bool  # whether b enters only through `turn`, so that its integral is a constant
    simple: bool  # rigid, and a sum of terms in a step's length, its angle from a, and b's from a
    closing: Formula  # where closed, the energy of `turn`
    scatter: Scatter | None  # of the step from p to q; None for `dot(p)`, and for a start
    frames: int  # by which a step moves on


@dataclass(frozen=True)
class CurveKind:
    """A rule for curves. Lone dots of the root are a kind that can only stop."""

    name: str
    span: Span
    directed: bool
    stop: Formula
    clutter: bool
    scatter: Scatter | None  # of its last point. None for `dot(p)`; `nothing` has a count of 0
    moving: bool  # whether it inherits a velocity, which formulas then read as `a`
    error: Formula | None  # of the direction that its dots show, in radians; None if they show none


@dataclass(frozen=True)
class RuleProbabilities:
    """The probabilities written in one rule."""

    name: str
    span: Span
    given: tuple[Formula, ...]
    has_rest: bool
    bare: tuple[str, ...]  # the entries that stand alone after an `@`


@dataclass(frozen=True)
class NetworkEquations:
    """The mean-field equations (14), by name, and each production's gradients in a and b."""

    equations: dict[str, Formula]
    gradients: tuple[Vector | None, ...]  # of six components; None where all are 0


@dataclass(frozen=True, eq=False)
class Visual:
    name: str
    dots: str  # the observation
    count_axis: str
    dimension_axis: str
    kinds: tuple[CurveKind, ...]
    productions: tuple[Production, ...]  # those of the root first
    choices: tuple[RuleProbabilities, ...]
    entries: dict[str, Entry]  # the numbers that formulas read, in the kernel's order
    vectors: tuple[str, ...]  # params that are used as vectors
    literal_lengths: dict[int, Span]  # of vectors that are written as lists
    powers: dict[str, float]  # each entry's dimension, as a power of length
    kernel: str
    network: NetworkEquations
    frames: str | None  # the observation of each dot's frame
    directions: str | None  # and of its direction,
    signed: bool  # which is otherwise known only up to its sign
    angles: bool  # whether it is given as an angle, and not as a vector
    closed: bool  # whether curves may close

    @property
    def starts(self) -> tuple[Production, ...]:
        return tuple(each for each in self.productions if each.source == ROOT)

    @property
    def curve_kinds(self) -> tuple[int, ...]:
        """The kinds of curve that the root starts, in the file's order."""
        targets = dict.fromkeys(each.target for each in self.starts)
        return tuple(kind for kind in targets if not self.kinds[kind].clutter)

    @property
    def moving(self) -> bool:
        return any(kind.moving for kind in self.kinds)

    @property
    def thick(self) -> bool:
        """Whether any alternative shows `dots(…)`."""
        return any(each.scatter for each in self.productions) or any(k.scatter for k in self.kinds)

    @property
    def steps(self) -> tuple[Production, ...]:
        return self.productions[len(self.starts) :]
