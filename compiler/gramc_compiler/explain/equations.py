"""The energy, each site's conditional, its gradient and the mean-field equations, as text."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice

import sympy

from gramc_compiler import symbolic
from gramc_compiler.explain.averages import mean
from gramc_compiler.explain.notation import (
    MOST_ROWS,
    seen_from,
    shortened,
    sum_rows,
    summed_over,
    written,
)
from gramc_compiler.explain.state_pairs import chain_steps, own_steps, state_pair_energy
from gramc_compiler.factors.follows import MOST_WORDS, complement_polynomials
from gramc_compiler.factors.form import Energy, LineFactor
from gramc_compiler.program import Read, Site, Slot
from gramc_compiler.sites import diffusion
from gramc_compiler.sites.conditional import Conditional, Derivation
from gramc_compiler.symbolic import Expr, Ref


def terms(energy: Energy) -> dict[str, Expr]:
    """A rule is its complement polynomial times its penalty, or else its state-pair form."""
    found: dict[str, list[Expr]] = {}
    for factor in energy.factors:
        found.setdefault(factor.name, []).append(factor.expression)
    for line in energy.lines:
        local = line.local is not None
        found[line.name] = (
            [f.expression for f in line.local or ()] if local else [state_pair_energy(line)]
        )
    return {name: symbolic.total(parts) for name, parts in found.items()}


def energy_text(derivation: Derivation) -> str:
    energy = derivation.energy
    by_name: dict[tuple[str, int], list[str]] = {}
    for factor in energy.factors:
        rows = by_name.setdefault((factor.name, factor.span.line), [])
        summand = summed_over(energy, factor.extent) + written(energy, factor.expression)
        rows.append(f"  {'+' if rows else ' '} {summand}")
    lines = ["p ∝ exp(−E), where E is the sum of these terms."]
    if energy.periodic:
        lines.append(f"Indices wrap around along {', '.join(sorted(energy.periodic))}.")
    for (name, line), rows in by_name.items():
        lines += ["", f"{name} (line {line})", *shortened(rows)]
    for rule in energy.lines:
        lines += ["", f"{rule.name} (line {rule.span.line})", *_rule_rows(energy, rule)]
    if energy.operations:
        operators = (" ".join(each.span.text.split()) for each in energy.operations.values())
        lines += ["", "with the operators", *(f"    {text}" for text in operators)]
    return "\n".join(lines)


def _rule_rows(energy: Energy, line: LineFactor) -> list[str]:
    weight = "∞" if line.penalty is None else written(energy, line.penalty)
    maxent = line.penalty is None and not line.grammar.weighted and line.grammar.states
    steps = list(islice((chain_steps if maxent else own_steps)(line), MOST_ROWS + 1))
    rows = [
        "  By pairs of states (2.11), where I marks a step of the automaton; any other costs ∞:"
    ]
    for n, (cost, indicator) in enumerate(steps):
        step = f"Σ({line.axis}) {written(energy, cost)} · {indicator}" if n < MOST_ROWS else "…"
        rows.append(f"  {'+' if n else ' '} {step}")
    if maxent:
        rows.append(
            "    These costs are −log Q. Their sum is the same for all long words, ends aside,"
        )
        rows.append("    so the model charges 0 for each, which makes all words exactly as likely.")
    ring = line.axis in energy.periodic and line.penalty is None
    words = (line.grammar.ring_forbidden_positions if ring else line.grammar.forbidden_positions)(
        MOST_WORDS
    )
    if words:
        rows.append("  By the complement grammar (4.7), which counts the shortest forbidden words:")
        for n, (polynomial, extent) in enumerate(
            complement_polynomials(energy.fields[line.field], line.axis, words)
        ):
            count = f"{summed_over(energy, extent)}({written(energy, polynomial)})"
            rows.append(f"  {'+' if n else ' '} {weight} · {count}")
    if line.unless:
        rows.append(
            f"  The line is cut after each site where {written(energy, line.unless.expression)}."
        )
    return rows


def _seen_from_site(derivation: Derivation, conditional: Conditional) -> Iterator[tuple[str, Expr]]:
    """Each factor that touches a field's site, with the axes that it is then still summed over."""
    touches = [(f, derivation.unknowns(f.expression)[0]) for f in conditional.unary]
    touches += [(t.factor, t.target) for t in (*conditional.stencils, *conditional.loose)]
    for factor, target in touches:
        centred, where = seen_from(target.slots, factor.extent)
        expression = symbolic.moved(factor.expression, centred)
        there = Site(target.field, tuple(map(centred, target.slots)))
        own = _own_site(conditional).slots
        expression = expression.xreplace(
            {
                ref: Ref(replace(ref.read, slots=own))
                for ref in symbolic.refs(expression)
                if ref.read.of_field and ref.read.site == there
            }
        )
        yield where, expression


def _own_site(conditional: Conditional) -> Site:
    return Site(conditional.field.name, tuple(map(Slot, conditional.field.axes)))


def _sum_rows(
    derivation: Derivation, conditional: Conditional, each: Callable[[Expr, Site], Expr]
) -> list[str]:
    parts = [
        f"{where}{written(derivation.energy, each(part, _own_site(conditional)))}"
        for where, part in _seen_from_site(derivation, conditional)
    ]
    parts += [
        f"(`{line.name}`, by its automaton)"
        for line in derivation.energy.lines
        if line.field == conditional.field.name and line.local is None
    ]
    return sum_rows(parts)


def _with_candidate(expression: Expr, site: Site) -> Expr:
    return expression.xreplace(
        {
            Ref(Read(kind, site.field, site.slots)): sympy.Symbol("k")
            for kind in ("value", "position")
        }
    )


def conditional_text(derivation: Derivation) -> str:
    lines = []
    for conditional in derivation.conditionals.values():
        site = _own_site(conditional)
        lines += [f"p({site} = k | all other sites) ∝ exp(−e(k)), where e(k) ="]
        lines += [*_sum_rows(derivation, conditional, _with_candidate), ""]
    return "\n".join([*lines, "A term is left out where it would read off the grid."])


def meanfield_text(derivation: Derivation) -> str:
    lines = []
    for conditional in derivation.conditionals.values():
        site = _own_site(conditional)
        lines += [f"q({site} = k) ∝ exp(−⟨e(k)⟩), where ⟨e(k)⟩ ="]
        lines += [
            *_sum_rows(
                derivation,
                conditional,
                lambda part, site: mean(derivation, _with_candidate(part, site), site),
            ),
            "",
        ]
    return "\n".join([*lines, "⟨·⟩ is the mean over the other sites, each with its own q."])


def gradient_text(derivation: Derivation) -> str:
    lines = []
    for conditional in derivation.conditionals.values():
        site = _own_site(conditional)
        if len(conditional.field.symbols) != 2:
            lines += [f"`{site.field}` is not binary, so it has no gradient.", ""]
            continue

        def slope(part: Expr, site: Site) -> Expr:
            one, zero = (derivation.with_symbols(part, {site: position}) for position in (1, 0))
            return one - zero

        first, second = conditional.field.symbols
        lines += [
            f"The slope of E in {site}, from {first} to {second}, is",
            *_sum_rows(derivation, conditional, slope),
            "",
        ]
    if any(len(each.field.symbols) == 2 for each in derivation.conditionals.values()):
        lines += [
            "Under method=langevin a bit is the sign of u, which diffuses as in (4.5), mended:",
            f"  du = ({written(derivation.energy, diffusion.drift(diffusion.u))}) dt + √2 dw",
            f"with dt = {float(diffusion.TIME_STEP)} and a Metropolis step that makes it exact.",
        ]
    return "\n".join(lines).rstrip()


VIEWS = {
    "energy": energy_text,
    "conditional": conditional_text,
    "gradient": gradient_text,
    "meanfield": meanfield_text,
}
