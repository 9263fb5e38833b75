"""Declarations in, an energy out. Every fault in a statement is found on the way."""

from collections import Counter
from dataclasses import replace

import sympy

from gramc_compiler import limits
from gramc_compiler.automata.build import build_grammar
from gramc_compiler.check.constants import Constants
from gramc_compiler.check.declarations import REAL_DOMAINS, Declarations
from gramc_compiler.derive import symbolic
from gramc_compiler.derive.symbolic import Expr, Ref
from gramc_compiler.distributions import DISTRIBUTIONS
from gramc_compiler.errors import SourceError, did_you_mean
from gramc_compiler.ir.program import Extent, Field, Read, Slot
from gramc_compiler.lower.expressions import Lowering
from gramc_compiler.lower.follows import lower_follows, site_free
from gramc_compiler.lower.form import Energy, Likelihood, MeanConstraint, SymbolicTerm
from gramc_compiler.lower.labels import Label
from gramc_compiler.lower.operations import lower_operation, operator_call
from gramc_compiler.lower.scope import Footprint, Scope
from gramc_compiler.lower.split import alternatives, mentioned_axes, summands, unbracketed
from gramc_compiler.syntax import tree


def lower(declarations: Declarations, constants: Constants) -> Energy:
    def alphabet(node: tree.Symbols) -> tuple[int | str, ...]:
        return declarations.alphabet(node, constants)

    fields, reals = {}, {}
    for declared in declarations.all(tree.FieldDeclaration):
        name, domain = declared.name.text, declared.domain
        axes = declarations.axes_of(name)
        if isinstance(domain, tree.Name) and domain.text in REAL_DOMAINS:
            reals[name] = Field(name, axes, (), nonnegative=domain.text == "nonnegative")
        else:
            fields[name] = Field(name, axes, alphabet(domain))
    grammars = {
        node.name.text: build_grammar(node, alphabet(node.symbols), constants)
        for node in declarations.all(tree.GrammarDeclaration)
    }
    alphabets = [field.symbols for field in fields.values()]
    alphabets += [alphabet(node.symbols) for node in declarations.all(tree.Alphabet)]
    alphabets += [grammar.symbols for grammar in grammars.values()]
    scope = Scope(declarations, constants, fields, alphabets)
    energy = Energy(
        declarations.periodic, fields, grammars, scope.open_slots, declarations.mirrored, reals
    )
    for name in declarations.let_order:
        node = declarations.declared[name]
        assert isinstance(node, tree.Let)
        if call := operator_call(node):
            energy.operations[name] = lower_operation(scope, energy, node, call)
        else:
            energy.lets[name] = _let(scope, node)

    taken: Counter[str] = Counter()

    def numbered(name: str) -> str:
        taken[name] += 1
        return name if taken[name] == 1 else f"{name} {taken[name]}"

    for statement in declarations.statements:
        match statement:
            case tree.EnergyLine():
                name = statement.name.text if statement.name else numbered("energy")
                _add_energy(scope, energy, statement, name)
            case tree.Forbid():
                _add_forbid(scope, energy, statement, numbered("forbid"))
            case tree.Observe():
                _add_observe(scope, energy, statement)
            case tree.Expect():
                _add_expect(scope, energy, statement, numbered("expect"))
            case tree.Follows():
                line = lower_follows(scope, statement, grammars)
                energy.lines.append(replace(line, name=numbered(line.name)))
    return energy


def _own_footprint(scope: Scope, node: tree.Let | tree.Observe) -> Lowering:
    lowering = Lowering(scope)
    lowering.footprint.slots.update(dict.fromkeys(Slot(axis.text) for axis in node.axes))
    return lowering


def _own_extent(node: tree.Let | tree.Observe, footprint: Footprint) -> Extent:
    axes = tuple(axis.text for axis in node.axes)
    for axis in footprint.axes:
        if axis not in axes:
            raise SourceError(
                f"this reads along `{axis}`, which is no axis of `{node.name.text}`", node.span
            )
    return Extent(axes, frozenset(footprint.slots))


def _let(scope: Scope, node: tree.Let) -> SymbolicTerm:
    lowering = _own_footprint(scope, node)
    value = lowering.value(node.body)
    scope.lets[node.name.text] = value, lowering.footprint
    expression = sympy.sympify(value.position, strict=True) if isinstance(value, Label) else value
    return SymbolicTerm(
        node.name.text, "energy", expression, _own_extent(node, lowering.footprint), node.span
    )


def _add_energy(scope: Scope, energy: Energy, node: tree.EnergyLine, name: str) -> None:
    if isinstance(node.body, tree.Compare | tree.Member):
        hint = (
            "A comparison binds last: write `w * (a != b)`, or bracket the whole if that is meant."
        )
        raise SourceError("this energy is an unbracketed comparison", node.body.span, hint)
    everywhere = mentioned_axes(scope, node.body)
    parts = []
    for summand in summands(scope, node.body):
        parts.append(summand)
        limits.SUMMANDS.check(len(energy.factors) + len(parts), node.span)
    # Summands that read the same places are one factor, and are worked out in one pass.
    alike: dict[tuple[Extent, object], list[Expr]] = {}
    for summand in parts:
        lowering = Lowering(scope)
        value = lowering.number(summand)
        extent = lowering.footprint.extent if lowering.footprint.slots else Extent(everywhere)
        alike.setdefault((extent, symbolic.sites(value)), []).append(value)
    for (extent, _), values in alike.items():
        energy.factors.append(
            SymbolicTerm(name, "energy", symbolic.total(values), extent, node.span)
        )


def _add_forbid(scope: Scope, energy: Energy, node: tree.Forbid, name: str) -> None:
    for part in alternatives(node.condition):
        lowering = Lowering(scope)
        expression = symbolic.Where(lowering.condition(part), sympy.oo, 0)
        energy.factors.append(
            SymbolicTerm(name, "forbid", expression, lowering.footprint.extent, node.span)
        )
        limits.SUMMANDS.check(len(energy.factors), node.span)


def _add_observe(scope: Scope, energy: Energy, node: tree.Observe) -> None:
    call, name = node.distribution, node.name.text
    if call.name.text not in DISTRIBUTIONS:
        hint = (
            did_you_mean(call.name.text, DISTRIBUTIONS) or f"There are {', '.join(DISTRIBUTIONS)}."
        )
        raise SourceError(f"there is no distribution `{call.name.text}`", call.name.span, hint)
    distribution = DISTRIBUTIONS[call.name.text]
    if call.settings or len(call.arguments) != len(distribution.arguments):
        raise SourceError(
            f"write this as `{call.name.text}({', '.join(distribution.arguments)})`", call.span
        )
    lowering = _own_footprint(scope, node)
    datum = Ref(Read("data", name, tuple(lowering.footprint.slots)))
    if distribution.tabular:
        row = unbracketed(call.arguments[0])
        table, slots = (row.name, row.slots) if isinstance(row, tree.Index) else (row, ())
        if not isinstance(table, tree.Name) or scope.declarations.kinds.get(table.text) not in (
            "param",
            "input",
        ):
            raise SourceError(
                "this takes a row of a param or input, such as `table[x[t]]`", row.span
            )
        arguments, indexed = (lowering.read(table, slots, last=datum),), table.text
    else:
        arguments, indexed = tuple(map(lowering.number, call.arguments)), None
    extent = _own_extent(node, lowering.footprint)
    expression = symbolic.Where(
        symbolic.Observed(datum), distribution.energy(symbolic, datum, *arguments), 0
    )
    energy.factors.append(SymbolicTerm(name, "observe", expression, extent, node.span))
    energy.likelihoods.append(Likelihood(name, call.name.text, arguments, extent, indexed))


def _add_expect(scope: Scope, energy: Energy, node: tree.Expect, name: str) -> None:
    lowering = Lowering(scope)
    value = lowering.number(node.body)
    if not lowering.footprint.sites:
        raise SourceError("this mean reads no field, so nothing can change it", node.body.span)
    if energy.reals:
        hint = "Write the mean as an `energy` with a weight of your own."
        raise SourceError("`expect` serves models of discrete fields alone", node.span, hint)
    statistic = SymbolicTerm(name, "expect", value, lowering.footprint.extent, node.span)
    # The multiplier is a param with the statement's name, which is a keyword and so is free.
    energy.factors.append(
        replace(statistic, expression=symbolic.multiply(Ref(Read("data", name)), value))
    )
    energy.constraints.append(
        MeanConstraint(statistic, site_free(scope, node.target, "the target"))
    )
