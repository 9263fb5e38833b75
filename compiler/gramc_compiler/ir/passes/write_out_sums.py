"""Inlines `sum` and `mean`: a term that reads their results in; terms that read their summands out.

Where a term is linear in a sum, the sum's axes join its extent. Elsewhere the sum is unrolled.
"""

import itertools
import math
from collections.abc import Container, Iterator, Mapping
from dataclasses import replace

from gramc_compiler import limits
from gramc_compiler.errors import SourceError
from gramc_compiler.ir.formula import ONE, ZERO, Formula, product, read, total, where
from gramc_compiler.ir.program import Operation, Program, Term
from gramc_compiler.ir.reads import Extent, Read, Slot, shift_to


def weight_name(operation: Operation) -> str:
    """Of the datum by which a mean's summands are multiplied: one over their number."""
    return f"1/count({operation.name})"


def linear_in(formula: Formula, target: Read) -> tuple[Formula, Formula] | None:
    """The slope and the rest, if the formula is slope · target + rest."""
    if target not in formula.reads:
        return ZERO, formula
    if formula.op == "read":
        return ONE, ZERO
    operands = formula.operands
    within = [target in each.reads for each in operands]
    scaled = (formula.op == "*" and sum(within) == 1) or (formula.op == "where" and not within[0])
    parts = [found for each in operands if (found := linear_in(each, target))]
    if len(parts) < len(operands) or not (scaled or formula.op in ("+", "group")):
        return None

    def joined(pieces: tuple[Formula, ...]) -> Formula:
        if formula.op == "*":
            return product(
                *(p if own else o for p, o, own in zip(pieces, operands, within, strict=True))
            )
        return where(operands[0], *pieces[1:]) if formula.op == "where" else total(*pieces)

    slopes, rests = zip(*parts, strict=True)
    return joined(slopes), joined(rests)


class SumWriter:
    """Writes out the sums that rest on `tabulated` names, which solvers must see site by site.

    Those that rest on the `real` unknowns alone are written out only where that is linear: for the
    others a gradient passes through the operator. `ranges` has each sum's range on its own axes.
    """

    def __init__(
        self,
        program: Program,
        sizes: Mapping[str, int],
        ranges: Mapping[str, Mapping[str, range]],
        tabulated: frozenset[str],
        real: frozenset[str],
    ) -> None:
        self.program, self.sizes, self.ranges = program, sizes, ranges
        self.tabulated, self.real = tabulated, real

    def terms(self, term: Term) -> Iterator[Term]:
        """Whose sum is the term."""
        for target in self._sums(term.formula, self.tabulated | self.real):
            operation = self.program.operations[target.name]
            summand, summed = self._summand(target), operation.summed_axes
            apart = not set(summed) & set(term.extent.axes)
            line = term.kind == "energy" and apart and linear_in(term.formula, target)
            if line and not self._is_short_coupling(line[0] * summand.formula, operation):
                slope, rest = line
                extent = Extent(term.extent.axes + summed, term.extent.slots | summand.extent.slots)
                formula = product(slope, self._weight(operation), summand.formula)
                yield from self.terms(replace(term, formula=formula, extent=extent))
                yield from self.terms(replace(term, formula=rest)) if rest != ZERO else ()
                return
        yield self.unrolled(term)

    def unrolled(self, term: Term) -> Term:
        if (formula := self.unrolled_formula(term.formula)) == term.formula:
            return term
        slots = term.extent.slots | {slot for site in formula.sites for slot in site.slots}
        return replace(term, formula=formula, extent=replace(term.extent, slots=slots))

    def unrolled_formula(self, formula: Formula) -> Formula:
        while targets := self._sums(formula, self.tabulated):
            formula = formula.substituted({each: self._unrolled(each) for each in targets}.get)
            if len(formula.sites) > limits.FOOTPRINT.most:
                raise self._too_long(self.program.operations[targets[0].name], limits.FOOTPRINT)
        return formula

    def _sums(self, formula: Formula, names: frozenset[str]) -> list[Read]:
        operations = self.program.operations
        reading = (each for each in formula.reads if each.name in self.ranges)
        return [each for each in reading if operations[each.name].sources & names]

    def _summand(self, target: Read) -> Term:
        """As seen from the term that reads the sum."""
        let, shift = (
            self.program.lets[self.program.operations[target.name].operand],
            shift_to(target.placed),
        )
        extent = replace(let.extent, slots=frozenset(map(shift, let.extent.slots)))
        return replace(let, formula=let.formula.shifted(shift), extent=extent)

    def _weight(self, operation: Operation) -> Formula:
        return read(Read("data", weight_name(operation))) if operation.operator == "mean" else ONE

    def _count(self, operation: Operation) -> int:
        return math.prod(map(len, self.ranges[operation.name].values()))

    def _is_short_coupling(self, summand: Formula, operation: Operation) -> bool:
        """Whether all summands join the same few sites. Unrolled, those stay a stencil."""
        sites = [site for site in summand.sites if site.field in self.tabulated]
        fixed = not any(_moves(site.slots, operation.summed_axes) for site in sites)
        short = self._count(operation) <= limits.FOOTPRINT.most
        return len(sites) > 1 and fixed and short and bool(operation.sources & self.tabulated)

    def _unrolled(self, target: Read) -> Formula:
        operation, summand = self.program.operations[target.name], self._summand(target).formula
        ranges, count = self.ranges[operation.name], self._count(operation)
        if any(s.field in self.tabulated and _moves(s.slots, ranges) for s in summand.sites):
            if count > limits.FOOTPRINT.most:
                raise self._too_long(operation, limits.FOOTPRINT)
        elif count * sum(1 for _ in summand.nodes()) > limits.OPERATIONS.most:
            raise self._too_long(operation, limits.OPERATIONS)

        def at(point: dict[str, int]) -> Formula:
            def fixed(slot: Slot) -> Slot:
                if slot.anchor != "site" or slot.axis not in point:
                    return slot
                size = self.sizes[slot.axis]
                return Slot(slot.axis, slot.index(point[slot.axis], size) % size, "first")

            return summand.shifted(fixed)

        points = (
            dict(zip(ranges, each, strict=True)) for each in itertools.product(*ranges.values())
        )
        return product(self._weight(operation), total(*map(at, points)))

    def _too_long(self, operation: Operation, limit: limits.Limit) -> SourceError:
        return SourceError(
            f"this `{operation.operator}` of {self._count(operation):,} unknown terms stands under "
            f"a function, so it must be written out, and that passes {limit}",
            operation.span,
            "Keep it linear in the energy, or sum over a shorter axis.",
        )


def _moves(slots: tuple[Slot, ...], axes: Container[str]) -> bool:
    return any(slot.anchor == "site" and slot.axis in axes for slot in slots)
