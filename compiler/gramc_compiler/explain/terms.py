"""The energy, term by term: each with its source, and the range of its sum."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

import sympy

from gramc_compiler.automata.grammar import Grammar
from gramc_compiler.derive import symbolic
from gramc_compiler.derive.convert import to_sympy
from gramc_compiler.derive.symbolic import Expr, Ref
from gramc_compiler.errors import Span
from gramc_compiler.explain.document import maths
from gramc_compiler.explain.document.blocks import (
    MOST_ROWS,
    Block,
    EquationLine,
    Heading,
    counted,
    equation,
    excerpt,
    prose,
    summed,
)
from gramc_compiler.explain.document.maths import Math, row
from gramc_compiler.explain.document.templates import typeset
from gramc_compiler.explain.indices import at_site, summed_over, times
from gramc_compiler.explain.ordering import INFINITY
from gramc_compiler.explain.state_pairs import PairArc, chain_moves, own_moves, state_pair_energy
from gramc_compiler.explain.writer import Binds, Writer, WrittenSum, symbol
from gramc_compiler.ir.passes.write_out_sums import weight_name
from gramc_compiler.ir.program import ENERGY, LineRule, Program, Term
from gramc_compiler.ir.reads import Extent, Read
from gramc_compiler.lower.follows import MOST_WORDS, complement_polynomials

MOST_IN_ONE_LINE = 8  # terms that the whole energy names


def expressions(program: Program, grammars: Mapping[str, Grammar]) -> dict[str, Expr]:
    """A rule is its complement polynomial times its penalty, or else its state-pair form."""
    found = {
        name: [to_sympy(f.formula) for f in parts] for name, parts in _by_name(program).items()
    }
    for line in program.rules:
        local = line.local is not None
        found[line.name] = (
            [to_sympy(f.formula) for f in line.local or ()]
            if local
            else [state_pair_energy(line, grammars[line.grammar].relaxed)]
        )
        found[line.name] += [sympy.oo * sympy.Symbol("broken windows")] * bool(line.long_windows)
    return {name: symbolic.total(parts) for name, parts in found.items()}


def shown(factor: Term) -> Expr:
    """A hard rule is ∞ times a count, and a likelihood goes without its test for missing data."""
    if not isinstance(expression := to_sympy(factor.formula), symbolic.Where):
        return expression
    condition, then, _ = expression.args
    if factor.kind == "observe":
        return then
    if factor.kind == "follows":
        return INFINITY * condition.args[0] if _counts(condition) else INFINITY * condition
    return INFINITY * condition if factor.kind == "forbid" else expression


def _counts(condition: Expr) -> bool:
    return isinstance(condition, symbolic.Unequal) and condition.args[1] == 0


def writer_for(
    program: Program,
    letters: dict[Expr, Math] | None = None,
    chance: str = "q",
    averages: Mapping[str, Term] | None = None,
) -> Writer:
    names = [constraint.statistic.name for constraint in program.expectations]
    multipliers = {
        Ref(Read("data", name)): typeset("α_#", maths.number(n) if len(names) > 1 else _label(name))
        for n, name in enumerate(names, 1)
    }
    sums = {
        name: WrittenSum(each, program.lets[each.operand], program.periodic)
        for name, each in program.operations.items()
        if each.reduces
    }
    weights = {
        Ref(Read("data", weight_name(each.operation))): typeset("(1/(#1))", each.at(())[0])
        for each in sums.values()
    }
    return Writer(program.fields, multipliers | weights | (letters or {}), chance, sums, averages)


def _by_name(program: Program) -> dict[str, list[Term]]:
    found: dict[str, list[Term]] = {}
    for factor in program.terms:
        found.setdefault(factor.name, []).append(factor)
    return found


def _label(name: str) -> Math:
    return maths.words(name) if " " in name else maths.name(name)


def _energy_of(name: str) -> Math:
    return typeset("E_#", _label(name))


def _rule_labels(program: Program) -> list[str]:
    """A rule goes by its grammar, with a number if that serves several."""
    names = [line.grammar for line in program.rules]
    uses = Counter(names)
    return [
        name if uses[name] == 1 else f"{name} {names[: n + 1].count(name)}"
        for n, name in enumerate(names)
    ]


def introduced(name: str, span: Span) -> list[Block]:
    return [Heading(name, f"line {span.line}"), excerpt(span)]


def energy_blocks(program: Program, grammars: Mapping[str, Grammar]) -> Iterator[Block]:
    terms, labels = _by_name(program), _rule_labels(program)
    parts = [_energy_of(name) for name in [*terms, *labels]]
    if len(parts) > MOST_IN_ONE_LINE:
        parts[MOST_IN_ONE_LINE - 1 : -1] = [maths.sign("…")]
    yield prose("The model is $p ∝ exp(-E)$, where")
    yield equation("E", maths.joined(parts or [maths.number(0)], " + "))
    yield from _conventions(program)
    write = writer_for(program)
    for name, factors in list(terms.items())[:MOST_ROWS]:
        yield from introduced(name, factors[0].span)
        parts_of = ((shown(factor), factor.extent) for factor in factors)
        yield summed(_energy_of(name), _sums(program, write, parts_of))
        yield from _remarks(program, write, factors[0])
    for line, label in zip(program.rules[:MOST_ROWS], labels, strict=False):
        yield from introduced(line.name, line.span)
        yield from _rule(program, write, line, grammars[line.grammar], _energy_of(label))
    if more := sum(max(0, len(each) - MOST_ROWS) for each in (terms, labels)):
        yield prose("… and #, which `model.energy` holds.", counted(more, "more term"))
    for operation in (each for each in program.operations.values() if not each.reduces):
        yield from introduced(operation.name, operation.span)
        if let := program.lets.get(operation.operand):
            yield summed(at_site(let.name, let.extent.axes), write.steps(to_sympy(let.formula)))


def measure_blocks(program: Program) -> Iterator[Block]:
    measures = program.measures
    letters = {Ref(Read("data", ENERGY)): maths.name("E")}
    averages = {n: t for n, t in measures.observables.items() if n not in measures.names}
    write = writer_for(program, letters, averages=averages)
    for name in measures.names[:MOST_ROWS]:
        term = (measures.observables | measures.formulas)[name]
        yield from introduced(name, term.span)
        left = at_site(name, term.extent.axes) if term.extent.axes else maths.name(name)
        yield summed(left, write.steps(to_sympy(term.formula)))
    if averages:
        yield prose("$⟨·⟩$ is the mean under the model.")


def _conventions(program: Program) -> Iterator[Block]:
    text = "An index $i$ runs from 0 to $n_i - 1$ unless its sum says otherwise. "
    text += "A condition in square brackets is 1 where it holds, and else 0."
    if program.rules or any(factor.kind == "forbid" for factor in program.terms):
        text += " A hard rule weighs $∞$, with $∞·0 = 0$."
    wrapping = ", ".join(f"`{axis}`" for axis in sorted(program.periodic))
    mirrored = ", ".join(f"`{axis}`" for axis in sorted(program.mirrored))
    text += " Indices wrap around along #." * bool(wrapping)
    text += " Reads past an end of # reflect, so that $n$ stands for $n - 1$." * bool(mirrored)
    yield prose(text, *filter(None, (wrapping, mirrored)))


def _sums(
    program: Program, write: Writer, parts: Iterable[tuple[Expr, Extent]]
) -> Iterator[EquationLine]:
    for expression, extent in parts:
        yield from write.steps(expression, summed_over(extent, program.periodic))


def _remarks(program: Program, write: Writer, factor: Term) -> Iterator[Block]:
    if factor.kind == "observe":
        yield prose("The sum leaves out the sites where `#` is NaN.", factor.name)
    for constraint in program.expectations:
        if constraint.statistic.name == factor.name:
            yield prose(
                "The multiplier # is solved for, so that without observations # has the mean #.",
                write(Ref(Read("data", factor.name))),
                write(to_sympy(constraint.statistic.formula)),
                write(to_sympy(constraint.target)),
            )


def _rule(
    program: Program, write: Writer, line: LineRule, grammar: Grammar, left: Math
) -> Iterator[Block]:
    field = program.fields[line.field]
    hard = line.penalty is None
    ring = hard and line.axis in program.periodic
    listing = grammar.ring_forbidden_positions if ring else grammar.forbidden_positions
    words = None if line.long_windows else listing(MOST_WORDS)
    if line.unless:
        cut = write.condition(to_sympy(line.unless.formula))
        yield prose("A line is cut after each site where #. The sums run within each piece.", cut)
    if words is not None and all(words):
        weight = to_sympy(line.penalty) if line.penalty else INFINITY
        counts = complement_polynomials(field, line.axis, words)
        charged = ((sympy.Mul(weight, count), extent) for count, extent in counts)
        yield prose("By the complement grammar (4.7), which counts the shortest forbidden words:")
        yield summed(left, _sums(program, write, charged))
    elif line.long_windows or (hard and not grammar.weighted):
        across = tuple(axis for axis in field.axes if axis != line.axis)
        whole = at_site(field.name, (axis if axis in across else ":" for axis in field.axes))
        illegal = typeset("∞·[# ∉ #]", whole, maths.name(grammar.name))
        yield prose("No short list of forbidden words defines it, so each line is read whole:")
        yield equation(left, row(*filter(None, [summed_over(Extent(across)), illegal])))
    yield from _state_pairs(write, line, grammar.relaxed, Extent(field.axes), left)


def _state_pairs(
    write: Writer, line: LineRule, grammar: Grammar, extent: Extent, left: Math
) -> Iterator[Block]:
    def step(move: PairArc) -> EquationLine:
        source, target = (maths.words(f"[{label}]") for label in (move.source, move.target))
        taken = typeset("I(###)", source, maths.arrow(symbol(move.symbol)), target)
        negative = move.cost.is_Number and move.cost < 0
        cost = write(-move.cost if negative else move.cost, Binds.PRODUCT)
        sums = summed_over(extent) or maths.NOTHING
        return EquationLine("-" if negative else "+", row(sums, times([cost, taken])))

    start = (
        "By pairs of states (2.11), where $I$ is 1 if the automaton takes that step at the site, "
    )
    start += "and a step or an end that it lacks costs $∞$"
    if line.penalty is not None or grammar.weighted:
        yield prose(f"{start}:")
        yield summed(left, (step(move) for move in own_moves(line, grammar) if move.cost != 0))
        if any(0 < abs(cost) < sympy.oo for cost in (*line.automaton.start, *line.automaton.end)):
            yield prose("Each line also pays for the weights of its first and last states.")
    elif grammar.capacity > 0:
        yield prose(f"{start}, with $-log Q$ for the others:")
        steps = (step(move) for move in chain_moves(grammar) if move.cost != 0)
        yield summed(typeset("E_Q"), steps)
        yield prose(
            "This sum is the same for all long words, ends aside. So the model charges 0 for each "
            "step, which makes all words exactly as likely."
        )
