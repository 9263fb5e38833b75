"""Derives each site's conditional energy: the factors that touch it, as seen from it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import sympy

from gramc_compiler.codegen.sites.plan import Step
from gramc_compiler.derive import symbolic
from gramc_compiler.derive.convert import SymbolicTerm
from gramc_compiler.derive.symbolic import Expr
from gramc_compiler.errors import DataError
from gramc_compiler.ir.energy import LocalEnergy
from gramc_compiler.ir.program import Field
from gramc_compiler.ir.reads import Site, Slot
from gramc_compiler.signature import AVERAGING, SiteSignature

MOST_AVERAGED = 2**16  # choices of neighbours that mean field will sum over
MOST_MONOMIALS = 20_000


@dataclass(frozen=True)
class Touch:
    """A factor, and the one of its unknown sites that is being updated."""

    factor: SymbolicTerm
    sites: tuple[Site, ...]
    target: Site

    @property
    def neighbours(self) -> tuple[Site, ...]:
        return tuple(site for site in self.sites if site != self.target)


@dataclass
class FullConditional:
    field: Field
    unary: list[SymbolicTerm]
    stencils: list[Touch]
    loose: list[Touch]


class Derivation:
    def __init__(self, energy: LocalEnergy, signature: SiteSignature) -> None:
        self.energy, self.signature = energy, signature
        self.rings = dict(signature.rings)
        self.fields, self.periodic = {each.name: each for each in energy.fields}, {*energy.periodic}
        self.conditionals = {
            name: FullConditional(each, [], [], []) for name, each in self.fields.items()
        }
        for factor in self._factors():
            sites = self.unknowns(factor.expression)
            for target in sites:
                conditional = self.conditionals[target.field]
                if len(sites) == 1:
                    conditional.unary.append(factor)
                else:
                    touches = (
                        conditional.stencils if _is_stencil(factor, sites) else conditional.loose
                    )
                    touches.append(Touch(factor, sites, target))

    def unknowns(self, expression: Expr) -> tuple[Site, ...]:
        return symbolic.sites(expression)

    def symbols(self, site: Site) -> int:
        return len(self.fields[site.field].symbols)

    def choices(self, sites: tuple[Site, ...]) -> int:
        return math.prod(map(self.symbols, sites))

    def with_symbols(self, expression: Expr, positions: dict[Site, int]) -> Expr:
        """The expression with the symbols at those positions written into some sites."""
        return symbolic.with_symbols(expression, self.fields, positions)

    def varies(self, expression: Expr) -> bool:
        """Whether an expression reads data that differ from site to site."""
        return any(
            ref.read.name not in self.conditionals
            and ref.read.name not in self.signature.uniform
            and any(slot.anchor == "site" for slot in ref.read.placed)
            for ref in expression.atoms(symbolic.Ref)
        )

    def tests_equality(self, expression: Expr) -> bool:
        """Whether it reads two sites of one alphabet, and only to ask if they hold one symbol."""
        sites = self.unknowns(expression)
        if len(sites) != 2 or len({self.fields[site.field].symbols for site in sites}) > 1:
            return False
        tests = {
            test: sympy.Dummy()
            for test in expression.atoms(symbolic.Equal, symbolic.Unequal)
            if all(isinstance(side, symbolic.Ref) for side in test.args)
            and test.args[0].read.kind == test.args[1].read.kind
            and self.unknowns(test) == sites
        }
        return not self.unknowns(expression.xreplace(tests))

    def step(self, start: Site, end: Site, axes: tuple[str, ...]) -> Step:
        """The shortest way between two sites; 0 along an axis on which they are anchored apart."""
        starts, ends = ({slot.axis: slot for slot in site.slots} for site in (start, end))
        return tuple(
            self._shortest(axis, ends[axis].offset - starts[axis].offset)
            if ends[axis].anchor == starts[axis].anchor
            else 0
            for axis in axes
        )

    def fills_grid(self, factor: SymbolicTerm, sites: tuple[Site, ...]) -> bool:
        """Whether a factor applies just where its unknown sites are all on the grid."""
        if any(slot.anchor != "site" for slot in factor.extent.slots):
            return False
        if set(factor.extent.axes) != {slot.axis for slot in sites[0].slots}:
            return False
        for axis in set(factor.extent.axes) - self.periodic:
            read = [0, *(slot.offset for slot in factor.extent.slots if slot.axis == axis)]
            unknown = [slot.offset for site in sites for slot in site.slots if slot.axis == axis]
            if (min(read), max(read)) != (min(unknown), max(unknown)):
                return False
        return True

    def _shortest(self, axis: str, offset: int) -> int:
        if axis not in self.rings:
            return offset
        size = self.rings[axis]
        return (offset + size // 2) % size - size // 2

    def _factors(self) -> Iterator[SymbolicTerm]:
        """Those on the same sites are added up, so that one table serves them."""
        alike: dict[object, list[SymbolicTerm]] = {}
        for factor in map(SymbolicTerm.of, self.energy.terms):
            if self.rings:
                factor = replace(
                    factor, expression=symbolic.moved(factor.expression, self._wrapped)
                )
            for part in (
                self._averageable(factor) if self.signature.ending in AVERAGING else [factor]
            ):
                sites = self.unknowns(part.expression)
                alone = len(sites) < 2 or not _is_stencil(part, sites)
                alike.setdefault(len(alike) if alone else (part.extent, sites), []).append(part)
        for factors in alike.values():
            yield replace(
                factors[0], expression=symbolic.total(each.expression for each in factors)
            )

    def _wrapped(self, slot: Slot) -> Slot:
        return replace(slot, offset=self._shortest(slot.axis, slot.offset))

    def _averageable(self, factor: SymbolicTerm) -> list[SymbolicTerm]:
        """A factor of too many sites is multiplied out, since means add."""

        def small(expression: Expr) -> bool:
            sites = self.unknowns(expression)
            return not sites or self.choices(sites) <= MOST_AVERAGED * max(map(self.symbols, sites))

        if small(factor.expression):
            return [factor]
        opened = factor.expression.replace(symbolic.Group, lambda inner: inner)
        if _monomials(opened) <= MOST_MONOMIALS:
            parts = sympy.Add.make_args(
                sympy.expand(opened, log=False, power_base=False, power_exp=False)
            )
            if all(map(small, parts)):
                return [replace(factor, expression=part) for part in parts]
        raise DataError(
            f"mean field cannot average `{factor.name}` ({factor.span}): it is no short "
            f"polynomial, and its sites pass the limit of {MOST_AVERAGED:,} choices of "
            "neighbours. Use method=gibbs."
        )


def _is_stencil(factor: SymbolicTerm, sites: tuple[Site, ...]) -> bool:
    """Whether the sites keep their distances from each other, and meet once in each place."""
    shapes = {frozenset((slot.axis, slot.anchor) for slot in site.slots) for site in sites}
    moving = {slot.axis for slot in sites[0].slots if slot.anchor == "site"}
    return len(shapes) == 1 and moving == set(factor.extent.axes)


def _monomials(expression: Expr) -> float:
    """An upper bound on the summands that multiplying out would write."""
    counts = [_monomials(argument) for argument in expression.args]
    if expression.is_Add:
        return sum(counts)
    if expression.is_Pow and expression.exp.is_Integer and counts[0] > 1:
        power = abs(int(expression.exp))
        return (
            math.comb(int(counts[0]) + power - 1, power)
            if max(power, counts[0]) < 1000
            else math.inf
        )
    return math.prod(counts) if expression.is_Mul else max(counts, default=1)
