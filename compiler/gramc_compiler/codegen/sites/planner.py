"""Plans the site kernels: lattices, colours and storage."""

from dataclasses import replace

import sympy

from gramc_compiler.codegen.sites.colour import colour
from gramc_compiler.codegen.sites.conditional import Derivation, FullConditional
from gramc_compiler.codegen.sites.emit import bits, cuda, sweep, update
from gramc_compiler.codegen.sites.gaps import Gaps, gaps_of
from gramc_compiler.codegen.sites.plan import Entry, FieldPlan, LatticePlan, Step
from gramc_compiler.derive.convert import from_sympy
from gramc_compiler.ir.energy import LocalEnergy
from gramc_compiler.signature import SiteSignature


def plan_sites(energy: LocalEnergy, signature: SiteSignature) -> tuple[LatticePlan, ...]:
    derivation = Derivation(energy, signature)
    by_axes: dict[frozenset[str], list[FullConditional]] = {}
    for conditional in derivation.conditionals.values():
        by_axes.setdefault(frozenset(conditional.field.axes), []).append(conditional)
    return tuple(_plan_lattice(derivation, fields) for fields in by_axes.values())


def _plan_lattice(derivation: Derivation, conditionals: list[FullConditional]) -> LatticePlan:
    axes, signature = conditionals[0].field.axes, derivation.signature
    lattice = update.LatticeCode(derivation, axes, [each.field.name for each in conditionals])
    conflicts, steps = _steps(derivation, conditionals, axes)
    colours, weights = colour(conflicts, len(axes))
    packing = _packing(derivation, conditionals)
    may_multiply = not packing and _may_multiply(derivation, conditionals)
    sources, fields = [], []
    for conditional in conditionals:
        gaps = packing.get(conditional.field.name)
        costs_vary = _costs_vary(derivation, conditional)
        source, entries = (
            bits.update(lattice, conditional.field.name, gaps)
            if gaps
            else update.update(lattice, conditional, costs_vary)
        )
        if may_multiply:  # both forms are compiled, so that new weights compile nothing
            other = update.update(replace(lattice, multiplied=True), conditional, costs_vary)
            assert other[1] == entries
            source += f"\n\n{other[0]}"
        sources.append(source)
        fields.append(_plan_field(derivation, conditional, entries, gaps))
    packed = bool(packing)
    precise = packed or signature.precise or lattice.fragile
    updates = sweep.Updates(
        sources,
        entries=max(len(field.entries) for field in fields),
        thresholds=max(len(field.compared) for field in fields),
        precise=precise,
        may_multiply=may_multiply,
        wide=any(len(each.field.symbols) > 255 for each in conditionals),
    )
    source = (cuda if signature.device == "cuda" else sweep).module(updates)
    reach = tuple(max((abs(step[n]) for step in steps), default=0) for n in range(len(axes)))
    return LatticePlan(
        axes,
        tuple(fields),
        tuple(lattice.hoists),
        colours,
        weights,
        reach,
        packed,
        may_multiply,
        precise,
        source,
    )


def _packing(derivation: Derivation, conditionals: list[FullConditional]) -> dict[str, Gaps]:
    """The gaps of every field, or of none unless all of them can be packed as bits."""
    if derivation.signature.ending != "draw" or derivation.signature.infinite:
        return {}
    found = {each.field.name: gaps for each in conditionals if (gaps := gaps_of(derivation, each))}
    return found if len(found) == len(conditionals) else {}


def _may_multiply(derivation: Derivation, conditionals: list[FullConditional]) -> bool:
    """Whether tables could hold weights, if the couplings prove mild. A hard rule never does."""
    touches = [touch for each in conditionals for touch in each.stencils]
    return (
        derivation.signature.ending in ("draw", "tally")
        and not any(each.loose for each in conditionals)
        and not any(touch.factor.expression.has(sympy.oo) for touch in touches)
        and all(update.is_one_table(derivation, touch) for touch in touches)
    )


def _costs_vary(derivation: Derivation, conditional: FullConditional) -> bool:
    return bool(conditional.loose) or any(
        derivation.varies(factor.expression)
        or not derivation.fills_grid(factor, derivation.unknowns(factor.expression))
        for factor in conditional.unary
    )


def _plan_field(
    derivation: Derivation, conditional: FullConditional, entries: list[Entry], gaps: Gaps | None
) -> FieldPlan:
    loose = {id(touch.factor): touch.factor for touch in conditional.loose}
    slots = {slot for touch in conditional.loose for slot in touch.target.slots}
    return FieldPlan(
        conditional.field.name,
        tuple(entries),
        tuple(each.term for each in conditional.unary),
        tuple(each.term for each in loose.values()),
        _costs_vary(derivation, conditional),
        tuple(sorted(slot for slot in slots if slot.anchor != "site")),
        any(
            any(derivation.step(touch.target, site, conditional.field.axes))
            for touch in conditional.loose
            for site in touch.neighbours
            if site.field == touch.target.field
        ),
        tuple(map(from_sympy, gaps.values)) if gaps else (),
        gaps.compared if gaps else (),
    )


def _steps(
    derivation: Derivation, conditionals: list[FullConditional], axes: tuple[str, ...]
) -> tuple[set[Step], set[Step]]:
    """The steps between sites of one field that interact, and all steps that a kernel takes."""
    conflicts, steps = set(), set()
    for conditional in conditionals:
        for touches in (conditional.stencils, conditional.loose):
            for touch in touches:
                for site in touch.neighbours:
                    own = site.field == touch.target.field
                    if own or touches is conditional.stencils:
                        steps.add(step := derivation.step(touch.target, site, axes))
                        if own and any(step):
                            conflicts.add(step)
    return conflicts, steps
