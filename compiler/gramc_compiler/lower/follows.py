"""`follows` lowered: an automaton, and the paper's two Gibbs energies of a grammar."""

from collections.abc import Sequence
from itertools import groupby

import sympy

from gramc_compiler.automata.grammar import Grammar
from gramc_compiler.derive import symbolic
from gramc_compiler.derive.convert import from_sympy, to_sympy
from gramc_compiler.derive.symbolic import Expr, Ref
from gramc_compiler.errors import SourceError
from gramc_compiler.ir.formula import Formula
from gramc_compiler.ir.program import Field, LineRule, Term
from gramc_compiler.ir.reads import Extent, Read, Slot
from gramc_compiler.limits import FOOTPRINT
from gramc_compiler.lower.expressions import Lowering
from gramc_compiler.lower.scope import Scope
from gramc_compiler.syntax import tree

MOST_WORDS = 256  # with more forbidden words than this, the automaton alone serves


def lower_follows(scope: Scope, node: tree.Follows, grammars: dict[str, Grammar]) -> LineRule:
    declarations = scope.declarations
    field = scope.fields.get(declarations.find(node.field, tree.FieldDeclaration).name.text)
    if field is None:
        message = f"`{node.field.text}` is real, and only symbols can follow a grammar"
        raise SourceError(message, node.field.span)
    grammar = grammars[declarations.find(node.grammar, tree.GrammarDeclaration).name.text]
    axis = node.axis.text
    if axis not in field.axes:
        hint = f"Its axes are [{', '.join(field.axes)}]."
        raise SourceError(f"`{field.name}` has no axis `{axis}`", node.axis.span, hint)
    if grammar.symbols != field.symbols:
        message = f"`{field.name}` and `{node.grammar.text}` have different alphabets"
        raise SourceError(message, node.grammar.span, "They need the same symbols, in one order.")
    name = f"{field.name} follows {node.grammar.text} along {axis}"
    ring = axis in declarations.periodic
    if (long := grammar.long_windows) and node.unless is None and node.penalty is None:
        relaxed = grammar.relaxed
        automaton = relaxed.ring_automaton(node.span) if ring else relaxed.automaton
        return LineRule(
            name, field.name, axis, automaton, node.span, grammar=grammar.name, long_windows=long
        )
    if ring and node.unless is not None:
        # Its pieces are words. With such a list, the words' automaton also spells each uncut ring.
        if grammar.forbidden_dfa is None or not grammar.dfa.states:
            message = "`unless` along a periodic axis needs a grammar that forbidden words define"
            raise SourceError(message, node.span)
        grammar.ring_automaton(node.span)  # refuses weights
        ring = False
    penalty = None if node.penalty is None else site_free(scope, node.penalty, "a penalty")
    if penalty is not None:
        automaton = grammar.penalty_automaton(node.span, ring)
    else:
        automaton = grammar.ring_automaton(node.span) if ring else grammar.automaton
    if node.unless is not None:
        unless = _cut(scope, node.unless, name, field)
        return LineRule(
            name, field.name, axis, automaton, node.span, unless, penalty, None, grammar.name
        )
    listing = (
        grammar.ring_forbidden_positions
        if ring and penalty is None
        else grammar.forbidden_positions
    )
    words, local = listing(MOST_WORDS), None
    if words is not None and all(0 < len(word) <= FOOTPRINT.most for word in words):
        local = tuple(
            Term(name, "follows", _charged(polynomial, penalty), extent, node.span)
            for polynomial, extent in complement_polynomials(field, axis, words)
        )
    return LineRule(
        name, field.name, axis, automaton, node.span, None, penalty, local, grammar.name
    )


def site_free(scope: Scope, node: tree.Expr, what: str) -> Formula:
    lowering = Lowering(scope)
    value = lowering.number(node)
    if not lowering.footprint.is_constant:
        raise SourceError(f"{what} is made of numbers and params alone", node.span)
    return from_sympy(value)


def _cut(scope: Scope, node: tree.Expr, name: str, field: Field) -> Term:
    lowering = Lowering(scope)
    lowering.footprint.slots.update(dict.fromkeys(map(Slot, field.axes)))
    condition = lowering.condition(node)
    for axis in lowering.footprint.axes:
        if axis not in field.axes:
            raise SourceError(
                f"this reads along `{axis}`, which is no axis of `{field.name}`", node.span
            )
    extent = Extent(field.axes, frozenset(lowering.footprint.slots))
    return Term(name, "follows", from_sympy(condition), extent, node.span)


def _charged(occurrences: Expr, penalty: Formula | None) -> Formula:
    if penalty is None:
        return from_sympy(symbolic.Where(symbolic.truth(occurrences), sympy.oo, 0))
    return from_sympy(symbolic.multiply(to_sympy(penalty), occurrences))


def _indicator(field: Field, slots: tuple[Slot, ...], position: int) -> Expr:
    """1 where the site holds that symbol. For bits it is x or 1 − x, as in the paper."""
    symbol = field.symbols[position]
    if isinstance(symbol, str):
        return symbolic.Equal(Ref(Read("position", field.name, slots)), position)
    value = Ref(Read("value", field.name, slots))
    if len(field.symbols) == 2 and abs(symbol - (other := int(field.symbols[1 - position]))) <= 2:
        return (value - other) / sympy.Integer(symbol - other)
    return symbolic.Equal(value, symbol)


def complement_polynomials(
    field: Field, axis: str, words: Sequence[tuple[int, ...]]
) -> list[tuple[Expr, Extent]]:
    """The paper's (4.7): for each length, how many forbidden words end at a site."""
    polynomials = []
    for length, alike in groupby(sorted(words, key=len), len):
        window = [
            tuple(Slot(each, back if each == axis else 0) for each in field.axes)
            for back in range(1 - length, 1)
        ]
        polynomial = symbolic.total(
            sympy.Mul(*(_indicator(field, *letter) for letter in zip(window, word, strict=True)))
            for word in alike
        )
        polynomials.append((polynomial, Extent(field.axes, frozenset((*window[0], *window[-1])))))
    return polynomials
