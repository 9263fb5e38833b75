"""The plan for site kernels, as plain data: their source, and the tables that they expect."""

from dataclasses import dataclass
from typing import Literal

from gramc_compiler.ir.formula import Formula
from gramc_compiler.ir.program import Term
from gramc_compiler.ir.reads import Extent, Site, Slot
from gramc_compiler.signature import AVERAGING

Step = tuple[int, ...]  # from one site to another, along the axes of a lattice

TALLY_UNIT = 2**22  # tallies are whole multiples of 1/this, so their sum has no rounding order
SOFTENED = 30.0  # what mean field pays for breaking a hard rule, where infinity would stall it


def by_gap(ending: str, symbols: int) -> bool:
    """Whether an update works on E(1) − E(0) alone, which halves the work for two symbols."""
    return symbols == 2 and ending not in AVERAGING


@dataclass(frozen=True)
class Hoist:
    """Part of a factor, worked out before the sweeps for every choice of symbols at `sites`."""

    formula: Formula
    sites: tuple[Site, ...]
    extent: Extent
    anchor: Site | None = None  # if it varies over the grid: the site that it is stored beside
    whole: bool = False  # the factor is a multiple of it, and its first site is being updated
    padded: bool = False  # its last axis has one more entry, 0, for a neighbour off the grid


@dataclass(frozen=True)
class Entry:
    """Something whose place a kernel is told: a field, a hoist, or a field's own costs."""

    kind: Literal["state", "present", "hoist", "costs", "tally"]
    number: int  # of the field or the hoist
    step: Step


@dataclass(frozen=True)
class FieldPlan:
    name: str
    entries: tuple[Entry, ...]
    unary: tuple[Term, ...]
    loose: tuple[Term, ...]  # couplings that are no stencil, and are added to its own costs
    costs_vary: bool
    apart: tuple[Slot, ...]  # fixed positions that are updated in passes of their own
    entangled: bool  # loose couplings join sites of one phase, so they change with each colour
    gaps: tuple[Formula, ...] = ()  # packed as bits: each value that E(1) − E(0) can take
    compared: tuple[int, ...] = ()  # the gaps that need thresholds; the rest are their negatives


@dataclass(frozen=True)
class LatticePlan:
    """The free fields that share their axes. A site's colour is `weights · index % colours`."""

    axes: tuple[str, ...]
    fields: tuple[FieldPlan, ...]
    hoists: tuple[Hoist, ...]
    colours: int
    weights: Step
    reach: Step
    packed: bool  # 64 sites a word
    may_multiply: bool  # at β = 0, tables hold weights, exp(−energy), and the kernel needs no exp
    precise: bool  # float64
    source: str
