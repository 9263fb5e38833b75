"""Checks that a visual grammar draws curves and lone dots, and lowers its alternatives."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import sympy

from gramc_compiler import limits
from gramc_compiler.check.constants import Constants
from gramc_compiler.check.declarations import Declarations
from gramc_compiler.derive import symbolic
from gramc_compiler.derive.symbolic import Expr
from gramc_compiler.errors import SourceError, Span, did_you_mean
from gramc_compiler.lower.scope import Scope
from gramc_compiler.syntax import tree
from gramc_compiler.visual.form import ROOT, Direction
from gramc_compiler.visual.vectors import A, B, P, Q, VectorLowering, VisualScope

PRODUCTIONS = limits.Limit(32, "alternatives that place a dot")
_ALLOWED = (tree.Param, tree.Axis, tree.Let, tree.Observe, tree.VisualGrammar, tree.RunLine)
THICK = "dots"  # the terminal `dots(p, width, count)`


class Spread(NamedTuple):
    """The width and the count of a `dots(…)`."""

    width: Expr
    mean: Expr


@dataclass
class VisualSymbol:
    """The root, or a kind of curve."""

    name: str
    span: Span
    directed: bool = False
    stop: Expr = sympy.S.Zero
    given: list[Expr] = field(default_factory=list)  # the probabilities after `@`
    has_rest: bool = True
    spread: Spread | None = None  # of its last point


@dataclass
class Placing:
    """An alternative that places a dot, with the energy in the canonical variables."""

    name: str
    span: Span
    source: int
    target: int
    direction: Direction
    probability: Expr
    energy: Expr
    names: dict[Expr, str]  # what the file calls each variable
    spread: Spread | None


class Rules:
    def __init__(self, declarations: Declarations, constants: Constants) -> None:
        self.grammar, self.observe, self.terminal = _statements(declarations)
        self.shared = VisualScope(Scope(declarations, constants, {}, []), _types(self.grammar))
        for name in declarations.let_order:
            let, lowering = declarations.declared[name], VectorLowering(self.shared, {})
            assert isinstance(let, tree.Let)
            self.shared.scope.lets[name] = lowering.number(let.body), lowering.footprint
        first, *others = self.grammar.rules
        if first.head.arguments:
            raise SourceError(
                f"the root `{first.head.name.text}` takes no variables", first.head.span
            )
        self.root = VisualSymbol(first.head.name.text, first.span)
        self.heads = [rule.head for rule in others]
        self.kinds: list[VisualSymbol] = []
        self.placings: list[Placing] = []
        for rule in others:
            name = rule.head.name.text
            if name in (self.root.name, self.terminal.text, *(kind.name for kind in self.kinds)):
                raise SourceError(f"`{name}` already names a rule or the terminal", rule.head.span)
            self.kinds.append(
                VisualSymbol(name, rule.span, self._place(rule.head, name)[1] is not None)
            )

    def _is_thick(self, part: tree.Part) -> bool:
        """`dots` is no reserved word: it may be a rule's name, or the plain terminal's."""
        if part.name.text != THICK or any(head.name.text == THICK for head in self.heads):
            return False
        return self.terminal.text != THICK or len(part.arguments) == 3

    def _variables(self, part: tree.Part) -> list[str]:
        arguments, types = part.arguments, self.shared.types
        if self._is_thick(part):
            if len(arguments) != 3:
                raise SourceError(f"`{THICK}` takes a point, a width and a count", part.span)
            arguments = arguments[:1]
        for variable in arguments:
            if not isinstance(variable, tree.Name) or variable.text not in types:
                text = variable.span.text
                hint = did_you_mean(text, types)
                if part.name.text == self.terminal.text and len(arguments) == 3:
                    hint = f"A thick curve shows `{THICK}(p, width, count)`."
                raise SourceError(f"there is no variable `{text}`", variable.span, hint)
        return [variable.span.text for variable in arguments]

    def _spread(self, alternative: tree.Alternative) -> Spread | None:
        for part in filter(self._is_thick, alternative.parts):
            return Spread(*map(VectorLowering(self.shared, {}).number, part.arguments[1:]))
        return None

    def _place(self, part: tree.Part, rule: str) -> tuple[str, str | None]:
        """The names of a part's point and direction."""
        types = self.shared.types
        names = self._variables(part)
        points = [name for name in names if types[name] == "point"]
        directions = [name for name in names if types[name] == "direction"]
        if len(points) != 1 or len(directions) > 1:
            message = f"in the rule `{rule}`, `{part.name.text}` needs one point"
            raise SourceError(f"{message} and at most one direction", part.span)
        return points[0], next(iter(directions), None)

    def _kind(self, part: tree.Part, rule: str) -> int:
        name, types = part.name.text, self.shared.types
        self._place(part, rule)
        for number, head in enumerate(self.heads):
            if head.name.text == name:
                wanted = [types[each] for each in self._variables(head)]
                if [types[each] for each in self._variables(part)] != wanted:
                    message = f"in the rule `{rule}`, `{name}` takes ({', '.join(wanted)})"
                    raise SourceError(message, part.span)
                return number
        if self._is_thick(part):
            hint = f"Give the root a curve whose rule shows `{part.span.text}`."
            raise SourceError(f"the root `{rule}` cannot show `{THICK}` itself", part.span, hint)
        if name != self.terminal.text:
            hint = did_you_mean(name, [self.terminal.text, *(kind.name for kind in self.kinds)])
            message = f"in the rule `{rule}`, `{name}` is no curve, and is not observed"
            raise SourceError(message, part.span, hint)
        self.kinds.append(
            VisualSymbol(name, part.span, self._place(part, rule)[1] is not None, sympy.S.One)
        )
        return len(self.kinds) - 1

    def add(self, source: int, node: tree.VisualRule) -> None:
        rule = self.root if source == ROOT else self.kinds[source]
        spreads = [] if source == ROOT else list(filter(None, map(self._spread, node.alternatives)))
        for alternative, probability in self._probabilities(rule, node):
            inherited: dict[str, Expr] = {}
            if source == ROOT:
                child = self._root_child(alternative)
            elif spreads and not alternative.parts:
                child = None
            else:
                point, direction = self._place(node.head, rule.name)
                inherited = {point: P} | ({direction: A} if direction else {})
                child = self._curve_child(rule.name, alternative, point, direction)
            if child is not None:
                self._add_placing(source, rule, alternative, child, inherited, probability)
                continue
            if spreads:
                unseen = None if alternative.parts else Spread(spreads[0].width, sympy.S.Zero)
                last = self._spread(alternative) or unseen
                if rule.stop != 0 and last != rule.spread:
                    message = f"the alternatives that end `{rule.name}` must show the same"
                    raise SourceError(message, alternative.span)
                rule.spread = last
            rule.stop += probability
            for energy in alternative.energies:
                hint = "An `energy` belongs to the alternative before it."
                message = f"this alternative of `{rule.name}` introduces no variable to weigh"
                raise SourceError(message, energy.span, hint)

    def _probabilities(
        self, rule: VisualSymbol, node: tree.VisualRule
    ) -> list[tuple[tree.Alternative, Expr]]:
        lowering = VectorLowering(self.shared, {})
        written = [a.probability and lowering.number(a.probability) for a in node.alternatives]
        rest = [a for a in node.alternatives if a.probability is None]
        if len(rest) > 1:
            message = f"only one alternative of `{rule.name}` may lack a probability"
            raise SourceError(message, rest[1].span, "Give the others one, with `@`.")
        rule.given, rule.has_rest = [each for each in written if each is not None], bool(rest)
        left = 1 - symbolic.total(rule.given)
        return [
            (alternative, left if each is None else each)
            for alternative, each in zip(node.alternatives, written, strict=True)
        ]

    def _root_child(self, alternative: tree.Alternative) -> tree.Part | None:
        name, parts = self.root.name, alternative.parts
        others = [part for part in parts if part.name.text != name or part.arguments]
        if parts and (len(parts) != 2 or len(others) != 1):
            raise SourceError(
                f"an alternative of the root `{name}` must be `nothing`, "
                f"or `{name}` with one curve or one lone dot",
                alternative.span,
            )
        return others[0] if parts else None

    def _curve_child(
        self, rule: str, alternative: tree.Alternative, point: str, direction: str | None
    ) -> tree.Part | None:
        dots: list[tree.Part] = []
        others: list[tree.Part] = []
        for part in alternative.parts:
            shown = part.name.text == self.terminal.text or self._is_thick(part)
            (dots if shown else others).append(part)
        for part in others:
            self._kind(part, rule)
        own = len(dots) == 1 and self._place(dots[0], rule) in ((point, None), (point, direction))
        if not own or len(others) > 1:
            raise SourceError(
                f"an alternative of `{rule}` must emit one `{self.terminal.text}({point})`, "
                "and continue with at most one curve",
                alternative.span,
            )
        if others and self._place(others[0], rule)[0] == point:
            raise SourceError(
                f"`{rule}` must continue at a new point, not `{point}`", others[0].span
            )
        return others[0] if others else None

    def _add_placing(
        self,
        source: int,
        rule: VisualSymbol,
        alternative: tree.Alternative,
        child: tree.Part,
        inherited: dict[str, Expr],
        probability: Expr,
    ) -> None:
        target = self._kind(child, rule.name)
        point, direction = self._place(child, rule.name)
        variables = {point: Q} | ({direction: B} if direction else {}) | inherited
        lowering = VectorLowering(self.shared, variables)
        self.placings.append(
            Placing(
                f"{rule.name} -> {child.name.text}",
                alternative.span,
                source,
                target,
                "none" if direction is None else "kept" if direction in inherited else "new",
                probability,
                symbolic.total(map(lowering.number, alternative.energies)),
                {arrow: name for name, arrow in variables.items()},
                self._spread(alternative),
            )
        )
        PRODUCTIONS.check(len(self.placings), alternative.span)

    def spreads(self) -> list[Spread]:
        found = [each.spread for each in self.placings] + [kind.spread for kind in self.kinds]
        return list(filter(None, found))

    def check_endings(self) -> None:
        if self.root.stop == 0 or not any(each.source == ROOT for each in self.placings):
            message = f"the root `{self.root.name}` needs `nothing`, and an alternative that draws"
            raise SourceError(message, self.root.span)
        ending = {number for number, kind in enumerate(self.kinds) if kind.stop != 0}
        for _ in self.kinds:
            ending |= {each.source for each in self.placings if each.target in ending}
        for number, kind in enumerate(self.kinds):
            if number not in ending:
                raise SourceError(f"the rule `{kind.name}` can never finish", kind.span)


def lower_rules(declarations: Declarations, constants: Constants) -> Rules:
    rules = Rules(declarations, constants)
    for source, node in enumerate(rules.grammar.rules, ROOT):
        rules.add(source, node)
    rules.check_endings()
    seen: Counter[str] = Counter()
    for placing in rules.placings:
        seen[placing.name] += 1
        placing.name += f" #{seen[placing.name]}" if seen[placing.name] > 1 else ""
    return rules


def _statements(declarations: Declarations) -> tuple[tree.VisualGrammar, tree.Observe, tree.Name]:
    grammar, *more = declarations.all(tree.VisualGrammar)
    observations = declarations.all(tree.Observe)
    for statement in declarations.statements:
        if not isinstance(statement, _ALLOWED) or (
            isinstance(statement, tree.Let) and statement.axes
        ):
            hint = "It may hold params, axes, constant `let`s, one `observe` and a `run` line."
            raise SourceError("this has no meaning beside a visual grammar", statement.span, hint)
        if isinstance(statement, tree.Axis) and statement.border != "free":
            raise SourceError("the axes of dots cannot be periodic or mirrored", statement.span)
    for second in (*more, *observations[1:]):
        raise SourceError("a file has one visual grammar, and observes it once", second.span)
    if not grammar.rules:
        raise SourceError(f"`{grammar.name.text}` has no rules", grammar.span)
    hint = "Write `observe dots[n, dim] ~ scramble(dot)`."
    if not observations:
        raise SourceError(f"nothing observes `{grammar.name.text}`", grammar.name.span, hint)
    observe, call = observations[0], observations[0].distribution
    terminal = call.arguments[0] if len(call.arguments) == 1 and not call.settings else None
    if (
        call.name.text != "scramble"
        or not isinstance(terminal, tree.Name)
        or len(observe.axes) != 2
    ):
        raise SourceError("a visual grammar is observed as scrambled dots", observe.span, hint)
    used = {node.name.text for node in grammar.walk() if isinstance(node, tree.Part)}
    terminals = used - {rule.head.name.text for rule in grammar.rules}
    if terminal.text not in terminals and (terminal.text != "dot" or THICK not in terminals):
        message = f"`{terminal.text}` is no terminal of `{grammar.name.text}`"
        raise SourceError(message, terminal.span, did_you_mean(terminal.text, terminals))
    return grammar, observe, terminal


def _types(grammar: tree.VisualGrammar) -> dict[str, str]:
    types: dict[str, str] = {}
    for group in grammar.variables:
        if group.type.text not in ("point", "direction"):
            raise SourceError("a variable is a `point` or a `direction`", group.type.span)
        for name in group.names:
            if name.text in types:
                raise SourceError(f"the variable `{name.text}` is declared twice", name.span)
            types[name.text] = group.type.text
    return types
