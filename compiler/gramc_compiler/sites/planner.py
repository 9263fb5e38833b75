"""Plans the site kernels: lattices, colours and storage."""

from gramc_compiler.emit import bits, sweep, update
from gramc_compiler.emit.formulas import formula, term
from gramc_compiler.errors import DataError
from gramc_compiler.sites.colour import colour
from gramc_compiler.sites.conditional import Conditional, Derivation
from gramc_compiler.sites.gaps import gaps_of
from gramc_compiler.sites.plan import FieldPlan, LatticePlan, Step


def plan_sites(derivation: Derivation) -> tuple[LatticePlan, ...]:
    by_axes: dict[frozenset[str], list[Conditional]] = {}
    for name, conditional in derivation.conditionals.items():
        if derivation.signature.ending == "langevin" and len(conditional.field.symbols) != 2:
            raise DataError(f"method=langevin needs binary fields, and `{name}` is not one")
        by_axes.setdefault(frozenset(conditional.field.axes), []).append(conditional)
    return tuple(_plan_lattice(derivation, fields) for fields in by_axes.values())


def _plan_lattice(derivation: Derivation, conditionals: list[Conditional]) -> LatticePlan:
    axes, signature = conditionals[0].field.axes, derivation.signature
    lattice = update.Lattice(derivation, axes, [each.field.name for each in conditionals])
    conflicts, steps = _steps(derivation, conditionals, axes)
    colours, weights = colour(conflicts, len(axes))
    packing = [
        gaps_of(derivation, each) if signature.ending == "draw" and not signature.infinite else None
        for each in conditionals
    ]
    packed = None not in packing
    touches = (touch for each in conditionals for touch in each.stencils)
    lattice.multiplied = (
        signature.mild
        and not packed
        and all(update.is_one_table(derivation, touch) for touch in touches)
    )
    sources, fields = [], []
    for conditional, gaps in zip(conditionals, packing, strict=True):
        costs_vary = bool(conditional.loose) or any(
            derivation.varies(factor.expression)
            or not derivation.fills_grid(factor, derivation.unknowns(factor.expression))
            for factor in conditional.unary
        )
        if packed and gaps:
            source, entries = bits.update(lattice, conditional.field.name, gaps[0], len(gaps[1]))
        else:
            source, entries = update.update(lattice, conditional, costs_vary)
        sources.append(source)
        loose = {id(touch.factor): touch.factor for touch in conditional.loose}
        apart = {
            slot
            for touch in conditional.loose
            for slot in touch.target.slots
            if slot.anchor != "site"
        }
        fields.append(
            FieldPlan(
                conditional.field.name,
                tuple(entries),
                tuple(map(term, conditional.unary)),
                tuple(map(term, loose.values())),
                costs_vary,
                tuple(sorted(apart)),
                tuple(map(formula, gaps[1])) if packed and gaps else (),
            )
        )
    precise = packed or signature.precise or lattice.fragile
    source = sweep.module(
        sources,
        max(len(field.entries) for field in fields),
        [len(field.gaps) for field in fields] if packed else None,
        precise,
        wide=any(len(each.field.symbols) > 255 for each in conditionals),
    )
    reach = tuple(max((abs(step[n]) for step in steps), default=0) for n in range(len(axes)))
    return LatticePlan(
        axes,
        tuple(fields),
        tuple(lattice.hoists),
        colours,
        weights,
        reach,
        packed,
        lattice.multiplied,
        precise,
        source,
    )


def _steps(
    derivation: Derivation, conditionals: list[Conditional], axes: tuple[str, ...]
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
