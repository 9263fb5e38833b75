"""The gradient in real fields, with its way back through operators; and in fitted params."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gramc_compiler.derive import symbolic
from gramc_compiler.derive.convert import to_sympy
from gramc_compiler.derive.differentiate import derivatives
from gramc_compiler.explain.document import maths
from gramc_compiler.explain.document.blocks import (
    Block,
    EquationLine,
    Heading,
    equation,
    prose,
    said,
    summed,
)
from gramc_compiler.explain.document.maths import Math
from gramc_compiler.explain.document.templates import typeset
from gramc_compiler.explain.indices import at_site, index, seen_from, times
from gramc_compiler.explain.sites import at_the_border
from gramc_compiler.explain.terms import shown, writer_for
from gramc_compiler.explain.writer import Writer
from gramc_compiler.ir.program import Program, Term
from gramc_compiler.ir.reads import Slot


def partial(of: Math, by: Math) -> Math:
    return maths.fraction(typeset("∂#", of), typeset("∂#", by))


def _of_energy(by: Math) -> Math:
    return partial(maths.name("E"), by)


def gradient_blocks(program: Program, unknown: tuple[str, ...]) -> Iterator[Block]:
    variables, write = program.variables(unknown), writer_for(program)
    operations = [
        each for each in program.operations_behind(program.terms) if each.name in variables
    ]
    lets = {o.operand: program.lets[o.operand] for o in operations if o.operand in program.lets}
    axes = {name: program.reals[name].axes for name in unknown}
    axes |= {name: let.extent.axes for name, let in lets.items()}
    axes |= {each.name: each.axes for each in operations}

    def steps(name: str) -> Iterator[EquationLine]:
        for each in operations:
            if each.operand == name:
                onward = _of_energy(maths.name(each.name))
                adjoint = typeset("#^⊤(#)", maths.name(each.operator), onward)
                yield EquationLine("+", adjoint, f"the adjoint, line {each.span.line}")
        for factor in program.terms:
            if factor.kind != "forbid":
                yield from _slopes(write, factor, name, is_let=False)
        for let in lets.values():
            yield from _slopes(write, let, name, is_let=True)

    for name, own in axes.items():
        yield Heading(name)
        yield summed(_of_energy(at_site(name, own)), steps(name))
        if name in unknown and program.reals[name].nonnegative:
            root = maths.root(maths.name(name))
            slope = times([maths.number(2), root, _of_energy(maths.name(name))])
            yield prose("The methods move #, in which the slope is #.", root, slope)
    yield from at_the_border(program) if axes else ()


def _slopes(write: Writer, factor: Term, name: str, is_let: bool) -> Iterator[EquationLine]:
    """The slope in each of a factor's reads of `name`, as seen from the site that is read."""
    expression, note = shown(factor), f"{factor.name}, line {factor.span.line}"
    reads = (ref for ref in symbolic.refs(expression) if ref.read.name == name)
    for ref in sorted(reads, key=lambda ref: ref.read.placed, reverse=True):
        centred, before = seen_from(ref.read.placed, factor.extent)
        slope = symbolic.moved(symbolic.slope(expression, ref), centred)
        if not is_let:
            yield from write.steps(slope, before, note)
            continue
        slots = [index(centred(Slot(axis))) for axis in factor.extent.axes]
        onward = _of_energy(maths.indexed(maths.name(factor.name), slots))
        for step in write.steps(slope, before or maths.NOTHING, note):
            yield replace(step, body=times([step.body, onward]))


def param_blocks(program: Program, name: str, grammars: Sequence[str]) -> Iterator[Block]:
    """The slope of each term by a fitted param. `grammars` are those whose weights read it."""
    yield Heading(name)
    write, formulas = writer_for(program), [t for t in program.terms if t.kind != "forbid"]
    for term in formulas:
        for entry, slope in derivatives(term.formula, name).items():
            left = partial(maths.name("e"), write(to_sympy(entry)))
            right = write(shown(replace(term, formula=slope)))
            yield equation(left, right, f"{term.name}, line {term.span.line}")
    for rule in program.rules:
        for entry, slope in derivatives(rule.penalty, name).items() if rule.penalty else ():
            note = f"for each forbidden word, line {rule.span.line}"
            yield equation(
                partial(maths.name("e"), write(to_sympy(entry))), write(to_sympy(slope)), note
            )
    for grammar in grammars:
        yield said(f"In `{grammar}`, each use of a weight w costs −log w, whose slope is −1/w.")
