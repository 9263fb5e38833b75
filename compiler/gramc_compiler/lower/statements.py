"""Declarations in, a program and its grammars out. A fault in a statement is found on the way."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import sympy

from gramc_compiler import limits
from gramc_compiler.automata.build import build_grammar
from gramc_compiler.automata.grammar import Grammar
from gramc_compiler.check.constants import Constants
from gramc_compiler.check.declarations import REAL_DOMAINS, Declarations
from gramc_compiler.derive import symbolic
from gramc_compiler.derive.convert import from_sympy
from gramc_compiler.derive.symbolic import Expr, Ref
from gramc_compiler.distributions import DISTRIBUTIONS
from gramc_compiler.errors import SourceError, did_you_mean
from gramc_compiler.ir.program import (
    ENERGY,
    Expectation,
    Field,
    Measures,
    Observation,
    OpenSlot,
    Program,
    Term,
)
from gramc_compiler.ir.reads import Extent, Read, Slot
from gramc_compiler.ir.verify import verified
from gramc_compiler.lower.expressions import Lowering, footprint_of
from gramc_compiler.lower.follows import lower_follows, site_free
from gramc_compiler.lower.labels import Label
from gramc_compiler.lower.operations import lower_operation, operator_call
from gramc_compiler.lower.scope import Footprint, Scope
from gramc_compiler.lower.split import alternatives, mentioned_axes, summands, unbracketed
from gramc_compiler.syntax import tree

_OnAxes = tree.Let | tree.Observe | tree.MeasureDeclaration


def lower(declarations: Declarations, constants: Constants) -> tuple[Program, dict[str, Grammar]]:
    def alphabet(node: tree.Symbols) -> tuple[int | str, ...]:
        return declarations.alphabet(node, constants)

    fields, reals = {}, {}
    for declared in declarations.all(tree.FieldDeclaration):
        name, domain = declared.name.text, declared.domain
        axes = declarations.axes_of(name)
        if isinstance(domain, tree.Name) and domain.text in REAL_DOMAINS:
            reals[name] = Field(name, axes, (), nonnegative=domain.text == "nonnegative")
        elif (
            isinstance(domain, tree.Name)
            and domain.text == "angle"
            and declarations.kinds.get("angle") != "alphabet"
        ):
            reals[name] = Field(name, axes, (), circular=True)
        else:
            fields[name] = Field(name, axes, alphabet(domain))
    grammars = {
        node.name.text: build_grammar(node, alphabet(node.symbols), constants)
        for node in declarations.all(tree.GrammarDeclaration)
    }
    alphabets = [field.symbols for field in fields.values()]
    alphabets += [alphabet(node.symbols) for node in declarations.all(tree.Alphabet)]
    alphabets += [grammar.symbols for grammar in grammars.values()]
    observes = declarations.all(tree.Observe)
    of_data = {node.name.text: alphabet(node.symbols) for node in observes if node.symbols}
    scope = Scope(declarations, constants, fields, [*alphabets, *of_data.values()], of_data)
    for name in declarations.let_order:
        node = declarations.declared[name]
        assert isinstance(node, tree.Let)
        if call := operator_call(node):
            scope.operations[name] = lower_operation(scope, node, call)
        else:
            scope.let_terms[name] = _let(scope, node)

    taken: Counter[str] = Counter()

    def numbered(name: str) -> str:
        taken[name] += 1
        return name if taken[name] == 1 else f"{name} {taken[name]}"

    terms: list[Term] = []
    rules, observations, expectations = [], [], []
    for statement in declarations.statements:
        match statement:
            case tree.Energy():
                name = statement.name.text if statement.name else numbered("energy")
                terms += _energy(scope, statement, name, len(terms))
            case tree.Forbid():
                terms += _forbid(scope, statement, numbered("forbid"), len(terms))
            case tree.Observe():
                term, observation = _observe(scope, statement)
                terms += term, *_total_of_events(scope, statement)
                observations.append(observation)
            case tree.Expect():
                term, expectation = _expect(scope, statement, numbered("expect"), bool(reals))
                terms.append(term)
                expectations.append(expectation)
            case tree.Follows():
                rule = lower_follows(scope, statement, grammars)
                rules.append(replace(rule, name=numbered(rule.name)))
    measures = _measures(scope)
    program = Program(
        measures=measures,
        periodic=declarations.periodic,
        mirrored=declarations.mirrored,
        fields=fields,
        reals=reals,
        terms=tuple(terms),
        rules=tuple(rules),
        lets=scope.let_terms,
        operations=scope.operations,
        observations=tuple(observations),
        expectations=tuple(expectations),
        open_slots=tuple(dict.fromkeys(scope.open_slots)),
    )
    return verified(program), grammars


def _own_footprint(scope: Scope, node: _OnAxes) -> Lowering:
    lowering = Lowering(scope)
    lowering.footprint.slots.update(dict.fromkeys(Slot(axis.text) for axis in node.axes))
    return lowering


def _own_extent(node: _OnAxes, footprint: Footprint) -> Extent:
    axes = tuple(axis.text for axis in node.axes)
    for axis in footprint.axes:
        if axis not in axes:
            raise SourceError(
                f"this reads along `{axis}`, which is no axis of `{node.name.text}`", node.span
            )
    return Extent(axes, frozenset(footprint.slots))


def _let(scope: Scope, node: tree.Let | tree.MeasureDeclaration) -> Term:
    lowering = _own_footprint(scope, node)
    value = lowering.value(node.body)
    scope.lets[node.name.text] = value, lowering.footprint
    expression = sympy.sympify(value.position, strict=True) if isinstance(value, Label) else value
    extent = _own_extent(node, lowering.footprint)
    return Term(node.name.text, "energy", from_sympy(expression), extent, node.span)


def _measures(scope: Scope) -> Measures:
    declarations, plain, formulas = scope.declarations, {}, {}
    averages = scope.averages = dict[str, Term]()
    for name in declarations.measure_order:
        node = declarations.declared[name]
        assert isinstance(node, tree.MeasureDeclaration)
        term = _let(scope, node)
        if (sources := scope.sources_of(term.formula)).isdisjoint(averages):
            plain[name] = term
        elif ENERGY in sources or scope.rests_on_a_field(term.formula):
            hint = "A formula of averages is one number for the whole model."
            raise SourceError(f"`{name}` reads the fields outside an `average`", node.span, hint)
        else:
            formulas[name] = term
    return Measures(tuple(declarations.names("measure")), plain | averages, formulas)


def _energy(scope: Scope, node: tree.Energy, name: str, earlier: int) -> Iterator[Term]:
    if isinstance(node.body, tree.Compare | tree.Member):
        hint = (
            "A comparison binds last: write `w * (a != b)`, or bracket the whole if that is meant."
        )
        raise SourceError("this energy is an unbracketed comparison", node.body.span, hint)
    everywhere = mentioned_axes(scope, node.body)
    parts = []
    for summand in summands(scope, partial(footprint_of, scope), node.body):
        parts.append(summand)
        limits.SUMMANDS.check(earlier + len(parts), node.span)
    # Summands that read the same places are one term, and are worked out in one pass.
    alike: dict[tuple[Extent, object], list[Expr]] = {}
    for summand in parts:
        lowering = Lowering(scope)
        value = lowering.number(summand)
        extent = Extent(everywhere) if lowering.footprint.is_constant else lowering.footprint.extent
        alike.setdefault((extent, symbolic.sites(value)), []).append(value)
    for (extent, _), values in alike.items():
        yield Term(name, "energy", from_sympy(symbolic.total(values)), extent, node.span)


def _forbid(scope: Scope, node: tree.Forbid, name: str, earlier: int) -> Iterator[Term]:
    for count, part in enumerate(alternatives(node.condition), earlier + 1):
        limits.SUMMANDS.check(count, node.span)
        lowering = Lowering(scope)
        formula = from_sympy(symbolic.Where(lowering.condition(part), sympy.oo, 0))
        yield Term(name, "forbid", formula, lowering.footprint.extent, node.span)


def _observe(scope: Scope, node: tree.Observe) -> tuple[Term, Observation]:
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
    symbols = scope.symbolic.get(name, ())
    if node.symbols and not distribution.tabular:
        hint = "Leave out `in`, or use `Categorical`."
        raise SourceError(
            f"{call.name.text} data are numbers, not symbols", node.symbols.span, hint
        )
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
        if symbols:
            scope.open_slots.append(OpenSlot(indexed, len(slots), len(symbols), True, node.span))
    else:
        arguments, indexed = tuple(map(lowering.number, call.arguments)), None
    extent = _own_extent(node, lowering.footprint)
    formulas = tuple(map(from_sympy, arguments))
    energy = distribution.energy(symbolic, datum, *arguments)
    # A datum whose row a missing symbol picks is left out, as one is that reads off the grid.
    for read in (context := tuple(lowering.symbols_in_slots)):
        energy = symbolic.Where(symbolic.Observed(Ref(read)), energy, 0)
    expression = symbolic.Where(symbolic.Observed(datum), energy, 0)
    return (
        Term(name, "observe", from_sympy(expression), extent, node.span),
        Observation(name, call.name.text, formulas, extent, indexed, symbols, context),
    )


def _total_of_events(scope: Scope, node: tree.Observe) -> Iterator[Term]:
    if DISTRIBUTIONS[node.distribution.name.text].process:
        lowering, total = Lowering(scope), node.distribution.arguments[-1]
        formula = from_sympy(lowering.number(total))
        if lowering.footprint.axes:
            hint = "Write it as a `sum`."
            raise SourceError("the expected number of events is one number", total.span, hint)
        yield Term(node.name.text, "observe", formula, lowering.footprint.extent, node.span)


def _expect(scope: Scope, node: tree.Expect, name: str, reals: bool) -> tuple[Term, Expectation]:
    lowering = Lowering(scope)
    value = lowering.number(node.body)
    if not (lowering.footprint.sites or scope.rests_on_a_field(from_sympy(value))):
        raise SourceError("this mean reads no field, so nothing can change it", node.body.span)
    if reals:
        hint = "Write the mean as an `energy` with a weight of your own."
        raise SourceError("`expect` serves models of discrete fields alone", node.span, hint)
    statistic = Term(name, "expect", from_sympy(value), lowering.footprint.extent, node.span)
    # The multiplier is a param with the statement's name, which is a keyword and so is free.
    weighed = from_sympy(symbolic.multiply(Ref(Read("data", name)), value))
    target = site_free(scope, node.target, "the target")
    return replace(statistic, formula=weighed), Expectation(name, statistic, target)
