"""The names that a file declares. With these alone, data are bound before anything is derived."""

import json
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any, TypeVar

import numpy as np

from gramc_compiler.check.constants import Constants, Value
from gramc_compiler.errors import Source, SourceError, did_you_mean
from gramc_compiler.feature_maps import FEATURES
from gramc_compiler.ir.program import Border, Symbol
from gramc_compiler.syntax import tree

TASKS = ("sample", "map", "mean", "simulate", "score", "evidence", "count", "capacity")
OPTIONS = (
    "gradient",
    "draws",
    "seed",
    "method",
    "sweeps",
    "threads",
    "device",
    "temperature",
    "record",
    "tolerance",
    "seconds",
    "loss",
)
CONSTRAINTS = ("positive", "stochastic")
AHEAD = "ahead"  # in the place of a constraint: only the task `fit` estimates the param
STORED = "params"  # on a `run` line, it names a file of their values
ON = "on"  # in `scramble(dot, on=…)`, the arrays on whose sites the dots lie
REAL_DOMAINS = ("real", "nonnegative")
_ANY_SIZE = 16
_Array = (
    tree.Input
    | tree.FieldDeclaration
    | tree.Let
    | tree.Observe
    | tree.Attached
    | tree.MeasureDeclaration
)
_WITH_SYMBOLS = (tree.Alphabet, tree.FieldDeclaration, tree.GrammarDeclaration, tree.Observe)
_KINDS: dict[type, str] = {
    tree.Param: "param",
    tree.Axis: "axis",
    tree.Alphabet: "alphabet",
    tree.Input: "input",
    tree.FieldDeclaration: "field",
    tree.Let: "let",
    tree.MeasureDeclaration: "measure",
    tree.Energy: "energy",
    tree.Observe: "observation",
    tree.Attached: "observation",
    tree.GrammarDeclaration: "grammar",
    tree.VisualGrammar: "visual grammar",
}
Kind = TypeVar("Kind", bound=tree.Statement)


@dataclass
class Declarations:
    source: Source
    statements: tuple[tree.Statement, ...]
    kinds: dict[str, str] = field(default_factory=dict)  # "param", "axis", "field", …
    declared: dict[str, tree.Statement] = field(default_factory=dict)
    symbols: set[str] = field(default_factory=set)
    param_order: tuple[str, ...] = ()  # each after those that its default uses
    let_order: tuple[str, ...] = ()
    measure_order: tuple[str, ...] = ()
    structural: tuple[str, ...] = ()  # params that shape the model, so that a new value recompiles
    weighing: frozenset[str] = frozenset()  # those of them that are only in weights of grammars

    def all(self, kind: type[Kind]) -> list[Kind]:
        return [statement for statement in self.statements if isinstance(statement, kind)]

    def find(self, name: tree.Name, kind: type[Kind]) -> Kind:
        found = self.declared.get(name.text)
        if not isinstance(found, kind):
            raise self.not_a(name, _KINDS[kind])
        return found

    def not_a(self, name: tree.Name, wanted: str) -> SourceError:
        hint = did_you_mean(name.text, self.names(wanted))
        if name.text in self.kinds:
            kind = with_article(self.kinds[name.text])
            return SourceError(
                f"`{name.text}` is {kind}, not {with_article(wanted)}", name.span, hint
            )
        return SourceError(f"there is no {wanted} `{name.text}`", name.span, hint)

    def names(self, *kinds: str) -> list[str]:
        return [name for name, kind in self.kinds.items() if kind in kinds]

    def axes_of(self, name: str) -> tuple[str, ...]:
        found = self.declared.get(name)
        return tuple(axis.text for axis in found.axes) if isinstance(found, _Array) else ()

    def _axes_that_are(self, border: Border) -> frozenset[str]:
        return frozenset(axis.name.text for axis in self.all(tree.Axis) if axis.border == border)

    @cached_property
    def periodic(self) -> frozenset[str]:
        return self._axes_that_are("periodic")

    @cached_property
    def mirrored(self) -> frozenset[str]:
        return self._axes_that_are("mirrored")

    @property
    def scrambled(self) -> tree.Observe | None:
        """The observation that a visual grammar draws."""
        seen = self.all(tree.Observe) if self.all(tree.VisualGrammar) else []
        return min(seen, key=lambda each: each.distribution.name.text != "scramble", default=None)

    @property
    def has_dots_on_fields(self) -> bool:
        settings = self.scrambled.distribution.settings if self.scrambled else ()
        return any(each.name.text == ON for each in settings)

    @cached_property
    def stored(self) -> dict[str, Value]:
        """The values that take the place of some params' defaults."""
        values = json.loads(self.source.stored or "{}")
        return {name: np.array(value, np.float64) for name, value in values.items()}

    @property
    def params_file(self) -> tree.Name | None:
        """The name that follows `params=` on the `run` line."""
        settings = (each for line in self.all(tree.RunLine) for each in line.options)
        for value in (each.value for each in settings if each.name.text == STORED):
            if not isinstance(value, tree.Name):
                hint = "`params=weights` reads weights.json, beside this file."
                raise SourceError("`params` is followed by a name", value.span, hint)
            return value
        return None

    @cached_property
    def taking_colour(self) -> frozenset[str]:
        """The inputs that only features read. Those have no units, so colour can be made grey."""
        calls = (let.body for let in self.all(tree.Let) if isinstance(let.body, tree.Call))
        operands = [node for c in calls if c.name.text in FEATURES for node in c.arguments[:1]]
        others = (each for each in self.statements if not isinstance(each, tree.Input))
        uses = [name for each in others for name in names_in(each)]
        named = [node.text for node in operands if isinstance(node, tree.Name)]
        return frozenset(n for n in self.names("input") if 0 < named.count(n) == uses.count(n))

    def constants(
        self, given: Mapping[str, Value] | None = None, sizes: Mapping[str, int] | None = None
    ) -> Constants:
        """Every param's value: as given, or else its default. Until `sizes` has an axis, a default
        along it has the file's size, or else any."""

        def length_of(name: str) -> int | None:
            declared = self.declared.get(name)
            if isinstance(declared, tree.Alphabet):
                return len(constants.alphabet(declared.symbols))
            if self.kinds.get(name) != "axis":
                return None
            size = declared.size if isinstance(declared, tree.Axis) else None
            return (sizes or {}).get(name) or (constants.integer(size) if size else _ANY_SIZE)

        params: dict[str, Value] = {}
        given = {**self.stored, **(given or {})}
        constants = Constants(params, length_of)
        for name in self.param_order:
            default = self.declared[name]
            assert isinstance(default, tree.Param)
            params[name] = given[name] if name in given else constants(default.value)
        return constants

    def axes_in_defaults(self, given: Container[str]) -> dict[str, list[str]]:
        """For the params whose values rest on the sizes of axes, as in `zeros(k)`: those axes."""
        found: dict[str, list[str]] = {}
        for param in self.param_order:
            default = self.declared[param]
            assert isinstance(default, tree.Param)
            for name in () if param in given or param in self.stored else names_in(default.value):
                if axes := [name] if self.kinds.get(name) == "axis" else found.get(name):
                    found[param] = list(dict.fromkeys([*found.get(param, ()), *axes]))
        return found

    def to_fit(self, given: Container[str]) -> list[str]:
        """The params marked `fit`, but for those that a run fixes."""
        marked = (param.name.text for param in self.all(tree.Param) if param.fit)
        return [name for name in marked if name not in given]

    def to_fit_in_run(self, given: Container[str]) -> list[str]:
        """Those of them that other tasks fit too."""
        marks = {each.name.text: each.constraint for each in self.all(tree.Param)}
        return [n for n in self.to_fit(given) if not (mark := marks[n]) or mark.text != AHEAD]

    def to_choose(self, given: Container[str]) -> list[str]:
        """The same for `choose`."""
        marked = (param.name.text for param in self.all(tree.Param) if param.choose)
        return [name for name in marked if name not in given]

    def alphabet(self, node: tree.Symbols, constants: Constants) -> tuple[Symbol, ...]:
        if isinstance(node, tree.Name):
            node = self.find(node, tree.Alphabet).symbols
        return constants.alphabet(node)

    def run_line(self) -> tuple[str | None, dict[str, Any]]:
        """The task and options of `gramc run`, when it is not told."""
        lines = self.all(tree.RunLine)
        if not lines:
            return None, {}
        if len(lines) > 1:
            raise SourceError("a file has one `run` line", lines[1].span)
        task, constants = lines[0].task, self.constants()
        _one_of(task, TASKS, "task")

        def value(node: tree.Expr, names: bool) -> Any:
            if isinstance(node, tree.List):
                return [value(item, names) for item in node.items]
            if isinstance(node, tree.Name) and (names or node.text not in constants.params):
                return node.text
            number = constants.number(node)
            return int(number) if number.is_integer() else number

        return task.text, {
            s.name.text: value(s.value, s.name.text == "gradient")
            for s in lines[0].options
            if _one_of(s.name, (*OPTIONS, STORED), "option") != STORED
        }


def with_article(noun: str) -> str:
    return f"{'an' if noun[0] in 'aeiou' else 'a'} {noun}"


def _one_of(name: tree.Name, known: tuple[str, ...], what: str) -> str:
    if name.text not in known:
        hint = did_you_mean(name.text, known) or f"The {what}s are {', '.join(known)}."
        raise SourceError(f"there is no {what} `{name.text}`", name.span, hint)
    return name.text


def names_in(node: tree.Node) -> Iterator[str]:
    """Those that it uses, but for the names of the functions that it calls."""
    called = {id(n.name) for n in node.walk() if isinstance(n, tree.Call | tree.Reduction)}
    return (n.text for n in node.walk() if isinstance(n, tree.Name) and id(n) not in called)


def declare(source: Source, statements: tuple[tree.Statement, ...]) -> Declarations:
    declarations = Declarations(source, statements)
    for statement in statements:
        name = getattr(statement, "name", None)
        if name is not None:
            _add_name(declarations, name, _KINDS[type(statement)])
            declarations.declared[name.text] = statement
    for statement in statements:
        if isinstance(statement, _Array):
            _add_axes(declarations, statement)
    _add_symbols(declarations)
    params = {param.name.text: param.value for param in declarations.all(tree.Param)}
    # A default may take its size from an alphabet or an axis, which may use params in turn.
    sized = {s.name.text: s.symbols for s in declarations.all(tree.Alphabet)}
    order = _in_order(
        {**params, **sized, **{a.name.text: a.size for a in declarations.all(tree.Axis) if a.size}}
    )
    declarations.param_order = tuple(name for name in order if name in params)
    declarations.let_order = _in_order(
        {let.name.text: let.body for let in declarations.all(tree.Let)}
    )
    measures = declarations.all(tree.MeasureDeclaration)
    declarations.measure_order = _in_order({each.name.text: each.body for each in measures})
    shaping = {name for node in _shaping_nodes(declarations) for name in names_in(node)}
    declarations.structural = tuple(name for name in params if name in shaping)
    declarations.weighing = frozenset(declarations.structural) - {
        name.text for name in _outside_weights(declarations)
    }
    _check_fitted(declarations)
    declarations.run_line()
    return declarations


def _add_name(declarations: Declarations, name: tree.Name, kind: str) -> None:
    if name.text == "pi":
        raise SourceError("`pi` is the constant 3.14159…, and cannot be declared", name.span)
    if name.text in declarations.kinds:
        first = declarations.declared.get(name.text)
        line = f", on line {first.span.line}" if first else ""
        earlier = with_article(declarations.kinds[name.text])
        raise SourceError(f"`{name.text}` is already declared as {earlier}{line}", name.span)
    declarations.kinds[name.text] = kind


def _add_axes(declarations: Declarations, array: _Array) -> None:
    for number, axis in enumerate(array.axes):
        if axis in array.axes[:number]:
            raise SourceError(f"`{array.name.text}` has the axis `{axis.text}` twice", axis.span)
        if declarations.kinds.get(axis.text) != "axis":
            _add_name(declarations, axis, "axis")
    if isinstance(array, tree.FieldDeclaration) and not 1 <= len(array.axes) <= 4:
        raise SourceError("a field has one to four axes", array.span)


def _add_symbols(declarations: Declarations) -> None:
    lists = [
        node
        for statement in declarations.statements
        if isinstance(statement, _WITH_SYMBOLS)
        for node in statement.children()
        if isinstance(node, tree.SymbolList)
    ]
    for item in (item for node in lists for item in node.items):
        if isinstance(item, tree.Name) and declarations.kinds.get(item.text) != "param":
            # A grammar's name is never written where a symbol could be, so DNA may have a `G`.
            if declarations.kinds.get(item.text) not in ("grammar", "symbol"):
                _add_name(declarations, item, "symbol")
            declarations.symbols.add(item.text)


def _in_order(definitions: Mapping[str, tree.Node]) -> tuple[str, ...]:
    uses = {
        name: [used for used in names_in(body) if used in definitions]
        for name, body in definitions.items()
    }
    try:
        return tuple(TopologicalSorter(uses).static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        message = f"`{cycle[0]}` is defined in terms of itself: {' → '.join(cycle)}"
        raise SourceError(message, definitions[cycle[0]].span) from None


def _shaping_nodes(declarations: Declarations) -> Iterable[tree.Node]:
    for statement in declarations.statements:
        if isinstance(statement, tree.GrammarDeclaration):
            yield statement
        elif isinstance(statement, tree.VisualGrammar):
            alternatives = (each for rule in statement.rules for each in rule.alternatives)
            yield from (each.after for each in alternatives if each.after)
        elif not isinstance(statement, tree.Param):
            for node in statement.walk():
                if isinstance(node, tree.SymbolList | tree.SymbolRange):
                    yield node
                elif isinstance(node, tree.Index):
                    yield from (s for s in node.slots if not _holds_data(declarations, s))


def _holds_data(declarations: Declarations, slot: tree.Expr) -> bool:
    """Whether a slot reads an array along an axis, so that its value is looked up in a run."""
    reads = (node for node in slot.walk() if isinstance(node, tree.Index))
    return any(declarations.kinds.get(name) == "axis" for each in reads for name in names_in(each))


def weights_in(grammar: tree.Node) -> list[tree.Expr]:
    """What follows each `@` and each `~` of a regular grammar."""
    return [
        node.weight if isinstance(node, tree.Weighted) else node.weights
        for node in grammar.walk()
        if isinstance(node, tree.Weighted | tree.WeightedRun)
    ]


def _outside_weights(declarations: Declarations) -> Iterator[tree.Name]:
    """The names that shape the model other than as weights."""
    for place in _shaping_nodes(declarations):
        weighing = {id(node) for weight in weights_in(place) for node in weight.walk()}
        yield from (n for n in place.walk() if isinstance(n, tree.Name) and id(n) not in weighing)


def _check_fitted(declarations: Declarations) -> None:
    """A fitted param may be any number that the likelihood changes with smoothly."""
    params = declarations.all(tree.Param)
    fitted = {param.name.text for param in params if param.fit}
    sizes = [axis.size for axis in declarations.all(tree.Axis) if axis.size]
    defaults = [param.value for param in params] + [p.prior for p in params if p.prior]
    defaults += [each.default for each in declarations.all(tree.Input) if each.default]
    barred = {
        "shape the model": (
            [*_outside_weights(declarations), *sizes],
            "`choose` can pick a count or an index.",
        ),
        "be in a default or a prior": (defaults, "Write that as a `let`."),
    }
    for use, (places, hint) in barred.items():
        for node in (node for place in places for node in place.walk()):
            if isinstance(node, tree.Name) and node.text in fitted:
                message = f"`{node.text}` is marked `fit`, so it cannot {use}"
                raise SourceError(message, node.span, hint)
    is_visual = bool(declarations.all(tree.VisualGrammar)) and not declarations.has_dots_on_fields
    for param in params:
        if is_visual and (
            param.choose or (param.constraint and param.constraint.text == "stochastic")
        ):
            message = "beside a visual grammar, a param takes no `stochastic` and no `choose`"
            raise SourceError(message, param.span, "Its fit stays where the grammar has a law.")
        if param.constraint:
            _one_of(param.constraint, (*CONSTRAINTS, AHEAD), "constraint")
        if (prior := param.prior) is None:
            continue
        normal = isinstance(prior, tree.Call) and prior.name.text == "Normal"
        if not (isinstance(prior, tree.Call) and normal and len(prior.arguments) == 2):
            raise SourceError("a param's prior is written `Normal(mean, sd)`", prior.span)
        list(map(declarations.constants(), prior.arguments))
