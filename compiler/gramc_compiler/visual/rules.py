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
from gramc_compiler.visual.statements import THICK, variable_types, visual_file
from gramc_compiler.visual.vectors import A, B, P, Q, VectorLowering, VisualScope

PRODUCTIONS = limits.Limit(32, "alternatives that place a dot")
LONGEST_STEP = limits.Limit(1000, "frames in one step")


class Spread(NamedTuple):
    """The arguments of a `dots(…)` that follow its point."""

    width: Expr
    mean: Expr
    uneven: Expr = sympy.S.Zero


class StepCase(NamedTuple):
    """An alternative, with one of the numbers of frames that it may come after."""

    alternative: tree.Alternative
    frames: int
    counters: dict[str, int]


@dataclass
class VisualSymbol:
    """The root, or a kind of curve."""

    name: str
    span: Span
    directed: bool = False
    moving: bool = False
    error: Expr | None = None  # of the direction that its dots show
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
    frames: int
    moving: bool  # whether A is a velocity


class Rules:
    def __init__(self, declarations: Declarations, constants: Constants) -> None:
        self.file = visual_file(declarations)
        self.grammar, self.observe, self.terminal = self.file[:3]
        scope = Scope(declarations, constants, {}, [])
        self.shared = VisualScope(scope, variable_types(self.grammar))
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
            held = self.shared.types.get(self._place(rule.head, name)[1] or "")
            self.kinds.append(
                VisualSymbol(name, rule.span, held == "direction", held == "velocity")
            )

    def _is_thick(self, part: tree.Part) -> bool:
        """`dots` is no reserved word: it may be a rule's name, or the plain terminal's."""
        if part.name.text != THICK or any(head.name.text == THICK for head in self.heads):
            return False
        after_point = (each.span.text for each in part.arguments[1:2])
        return self.terminal.text != THICK or any(n not in self.shared.types for n in after_point)

    def _variables(self, part: tree.Part) -> list[str]:
        arguments, types = part.arguments, self.shared.types
        if self._is_thick(part):
            if len(arguments) not in (3, 4):
                message = f"`{THICK}` takes a point, a width, a count, and perhaps how uneven it is"
                raise SourceError(message, part.span)
            arguments = arguments[:1]
        elif part.name.text == self.terminal.text and len(arguments) == 3:
            arguments = arguments[:2]  # the third is the direction's error
        for variable in arguments:
            if not isinstance(variable, tree.Name) or variable.text not in types:
                text = variable.span.text
                hint = did_you_mean(text, types)
                if part.name.text == self.terminal.text and len(part.arguments) == 3:
                    hint = f"A thick curve shows `{THICK}(p, width, count)`."
                raise SourceError(f"there is no variable `{text}`", variable.span, hint)
        return [variable.span.text for variable in arguments]

    def _spread(self, alternative: tree.Alternative) -> Spread | None:
        for part in filter(self._is_thick, alternative.parts):
            return Spread(*map(VectorLowering(self.shared, {}).number, part.arguments[1:]))
        return None

    def _place(self, part: tree.Part, rule: str) -> tuple[str, str | None]:
        """The names of a part's point, and of its direction or velocity."""
        types = self.shared.types
        names = self._variables(part)
        points = [name for name in names if types[name] == "point"]
        directions = [name for name in names if types[name] != "point"]
        if len(points) != 1 or len(directions) > 1:
            message = f"in the rule `{rule}`, `{part.name.text}` needs one point"
            raise SourceError(f"{message} and at most one direction or velocity", part.span)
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
            way = f"Give the root a curve whose rule shows `{part.span.text}`."
            raise SourceError(f"the root `{rule}` cannot show `{THICK}` itself", part.span, way)
        if name != self.terminal.text:
            hint = did_you_mean(name, [self.terminal.text, *(kind.name for kind in self.kinds)])
            message = f"in the rule `{rule}`, `{name}` is no curve, and is not observed"
            raise SourceError(message, part.span, hint)
        error = self._error(part, rule)
        self.kinds.append(
            VisualSymbol(name, part.span, error is not None, error=error, stop=sympy.S.One)
        )
        return len(self.kinds) - 1

    def add(self, source: int, node: tree.VisualRule) -> None:
        rule = self.root if source == ROOT else self.kinds[source]
        spreads = [] if source == ROOT else list(filter(None, map(self._spread, node.alternatives)))
        if source != ROOT:
            shown = (part for each in node.alternatives for part in each.parts)
            self._measure(rule, [part for part in shown if part.name.text == self.terminal.text])
        for case, probability in self._probabilities(rule, node):
            alternative = case.alternative
            inherited: dict[str, Expr] = {}
            if source == ROOT:
                child = self._root_child(alternative)
            elif spreads and not alternative.parts:
                child = None
            else:
                point, direction = self._place(node.head, rule.name)
                inherited = {point: P} | ({direction: A} if direction else {})
                child = self._curve_child(rule.name, alternative, point, direction)
            if alternative.after and (child is None or source == ROOT):
                message = "only an alternative that continues a curve can come `after` frames"
                raise SourceError(message, alternative.after.span)
            if child is not None:
                self._add_placing(source, rule, case, child, inherited, probability)
                continue
            if spreads:
                unseen = spreads[0]._replace(mean=sympy.S.Zero)
                last = self._spread(alternative) if alternative.parts else unseen
                if rule.stop != 0 and last != rule.spread:
                    message = f"the alternatives that end `{rule.name}` must show the same"
                    raise SourceError(message, alternative.span)
                rule.spread = last
            rule.stop += probability
            for energy in alternative.energies:
                hint = "An `energy` belongs to the alternative before it."
                message = f"this alternative of `{rule.name}` introduces no variable to weigh"
                raise SourceError(message, energy.span, hint)

    def _measure(self, rule: VisualSymbol, dots: list[tree.Part]) -> None:
        """Notes whether a rule's dots show its direction, and with what error."""
        errors = [self._error(part, rule.name) for part in dots if not self._is_thick(part)]
        for part, error in zip(dots, errors, strict=False):
            if error != errors[0]:
                message = f"all dots of `{rule.name}` must show its direction alike, or none"
                raise SourceError(message, part.span)
        rule.error = next(iter(errors), None)

    def _error(self, dot: tree.Part, rule: str) -> Expr | None:
        direction = self._place(dot, rule)[1]
        if direction is None:
            return None
        if self.shared.types[direction] == "velocity":
            raise SourceError("a dot can show a direction, but no velocity", dot.span)
        if self.file.directions is None:
            count, dimension = (axis.text for axis in self.file.observe.axes)
            hint = (
                f"End the `observe` line with `towards NAME[{count}, {dimension}]`, or with "
                f"`along …` if the sign is unknown; or else leave out `{direction}`."
            )
            raise SourceError("this dot shows a direction, but none is observed", dot.span, hint)
        stated = map(VectorLowering(self.shared, {}).number, dot.arguments[2:])
        return next(stated, sympy.S.Zero)

    def _cases(self, alternative: tree.Alternative) -> list[StepCase]:
        """An alternative once for each number of frames that it may come after."""
        after, scope = alternative.after, self.shared.scope
        if after is None:
            return [StepCase(alternative, 1, {})]
        if self.file.frames is None:
            hint = f"End the `observe` line with `at frame[{self.file.observe.axes[0].text}]`."
            raise SourceError("`after` counts frames, but none are observed", after.span, hint)
        names: list[str] = []
        if isinstance(after, tree.Member) and isinstance(after.element, tree.Name):
            names = [after.element.text]
            if names[0] in scope.declarations.kinds or names[0] in self.shared.types:
                raise SourceError(f"`{names[0]}` is already declared", after.element.span)
            numbers = scope.declarations.alphabet(after.symbols, scope.constants)
        else:
            numbers = (scope.constants.integer(after),)
        cases = []
        for frames in numbers:
            if not isinstance(frames, int) or frames < 1:
                raise SourceError("a step moves on by 1 frame or more", after.span)
            LONGEST_STEP.check(frames, after.span)
            cases.append(StepCase(alternative, frames, dict.fromkeys(names, frames)))
        PRODUCTIONS.check(len(cases), after.span)
        return cases

    def _probabilities(
        self, rule: VisualSymbol, node: tree.VisualRule
    ) -> list[tuple[StepCase, Expr]]:
        cases = [case for alternative in node.alternatives for case in self._cases(alternative)]
        written = [
            each.probability and VectorLowering(self.shared, {}, counters).number(each.probability)
            for each, _, counters in cases
        ]
        rest = [each for each, _, _ in cases if each.probability is None]
        if len(rest) > 1:
            message = f"only one alternative of `{rule.name}` may lack a probability"
            raise SourceError(message, rest[1].span, "Give the others one, with `@`.")
        rule.given, rule.has_rest = [each for each in written if each is not None], bool(rest)
        left = 1 - symbolic.total(rule.given)
        return [
            (case, left if each is None else each)
            for case, each in zip(cases, written, strict=True)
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
        case: StepCase,
        child: tree.Part,
        inherited: dict[str, Expr],
        probability: Expr,
    ) -> None:
        alternative, target = case.alternative, self._kind(child, rule.name)
        point, direction = self._place(child, rule.name)
        variables = {point: Q} | ({direction: B} if direction else {}) | inherited
        names = {arrow: name for name, arrow in variables.items()}
        if direction and self.kinds[target].moving:
            if source == ROOT or direction in inherited:
                hint = "Start a curve as a kind that has none, and give each new one a new name."
                message = "a velocity is the step just taken, for each frame that it took"
                raise SourceError(message, child.span, hint)
            variables[direction] = (Q - P) / case.frames
            del names[B]
        lowering = VectorLowering(self.shared, variables, case.counters)
        self.placings.append(
            Placing(
                f"{rule.name} -> {child.name.text}" + f" after {case.frames}" * (case.frames > 1),
                alternative.span,
                source,
                target,
                "none"
                if not self.kinds[target].directed
                else "kept"
                if direction in inherited
                else "new",
                probability,
                symbolic.total(map(lowering.number, alternative.energies)),
                names,
                self._spread(alternative),
                case.frames,
                rule.moving,
            )
        )
        PRODUCTIONS.check(len(self.placings), alternative.span)

    def spreads(self) -> list[Spread]:
        found = [each.spread for each in self.placings] + [kind.spread for kind in self.kinds]
        return list(filter(None, found))

    def check_observations(self) -> None:
        file = self.file
        if file.directions and all(kind.error is None for kind in self.kinds):
            hint = f"Write `{self.terminal.text}(p, a)` in a rule."
            raise SourceError("no dot shows a direction", file.directions.span, hint)
        moving = any(kind.moving for kind in self.kinds)
        for each in self.placings:
            if each.spread and (file.frames or file.directions or self.grammar.closed or moving):
                message = "a thick curve is open, and has no frames, velocity or measured direction"
                raise SourceError(message, each.span)
            if each.direction == "kept" and self.kinds[each.target].error == 0:
                hint = f"Give the measurement an error, as in `{self.terminal.text}(p, a, 0.1)`."
                message = "a direction that is handed on cannot be measured exactly at each dot"
                raise SourceError(message, each.span, hint)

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
    rules.check_observations()
    seen: Counter[str] = Counter()
    for placing in rules.placings:
        seen[placing.name] += 1
        placing.name += f" #{seen[placing.name]}" if seen[placing.name] > 1 else ""
    return rules
