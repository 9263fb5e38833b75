"""An energy as a program: each expression becomes the source of a numpy function."""

from dataclasses import replace

from gramc_compiler.codegen.printer import Printer
from gramc_compiler.derive import symbolic
from gramc_compiler.derive.symbolic import Expr
from gramc_compiler.ir.program import Expectation, Formula, LineRule, Observation, Program, Term
from gramc_compiler.lower.form import Energy, LineFactor, SymbolicTerm


def formula(expression: Expr) -> Formula:
    names = {ref: f"a{number}" for number, ref in enumerate(symbolic.refs(expression))}
    printer = Printer(names, infinite_leaves=True, for_numpy=True)
    value = printer.print(expression)
    body = "".join(f"    {line}\n" for line in (*printer.lines, f"return {value}"))
    source = f"def formula({', '.join(names.values())}):\n{body}"
    return Formula(source, tuple(ref.read for ref in names), symbolic.bounded(expression))


def term(factor: SymbolicTerm) -> Term:
    return Term(factor.name, factor.kind, formula(factor.expression), factor.extent, factor.span)


def _rule(line: LineFactor) -> LineRule:
    return LineRule(
        line.name,
        line.field,
        line.axis,
        line.automaton,
        line.span,
        unless=None if line.unless is None else term(line.unless),
        penalty=None if line.penalty is None else formula(line.penalty),
        local=None if line.local is None else tuple(map(term, line.local)),
        grammar=line.grammar.name,
    )


def program(energy: Energy) -> Program:
    return Program(
        periodic=energy.periodic,
        fields=energy.fields,
        terms=tuple(map(term, energy.factors)),
        rules=tuple(map(_rule, energy.lines)),
        lets={name: term(let) for name, let in energy.lets.items()},
        observations=tuple(
            Observation(
                each.name,
                each.distribution,
                tuple(map(formula, each.arguments)),
                each.extent,
                each.table,
            )
            for each in energy.likelihoods
        ),
        expectations=tuple(
            Expectation(each.statistic.name, term(each.statistic), formula(each.target))
            for each in energy.constraints
        ),
        open_slots=tuple(dict.fromkeys(energy.open_slots)),
        reals=energy.reals,
        mirrored=energy.mirrored,
        operations={
            name: replace(each, numbers={n: formula(value) for n, value in each.numbers.items()})
            for name, each in energy.operations.items()
        },
    )
