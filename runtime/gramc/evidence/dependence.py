"""What changes when a param or an input does: other params, through their defaults, and operators.

Declarations and names go in. Out come all the names that rest on them, and the chain rule back
through the defaults.
"""

from collections.abc import Collection, Container, Sequence
from copy import copy
from functools import reduce

import numpy as np

from gramc.backend.arrays import Array
from gramc.evidence.gradient import Gradient, slopes
from gramc.evidence.grammar_weights import GrammarWeights
from gramc.graph.evaluate import evaluate
from gramc.graph.problem import Problem
from gramc_compiler.check.calls import FILLS
from gramc_compiler.check.constants import Constants
from gramc_compiler.check.declarations import Declarations, names_in, with_article
from gramc_compiler.errors import DataError, did_you_mean
from gramc_compiler.ir.formula import Formula, call, read
from gramc_compiler.ir.reads import Read
from gramc_compiler.operators import OPERATORS
from gramc_compiler.syntax import tree


def checked_names(declarations: Declarations, asked: object) -> list[str]:
    names = [str(each) for each in (asked if isinstance(asked, list | tuple | set) else [asked])]
    known = declarations.names("param", "input")
    for name in names:
        if name not in known:
            kind = declarations.kinds.get(name)
            what = with_article(kind) if kind else "no name of the model"
            hint = did_you_mean(name, known) or f"There are {', '.join(known) or 'none'}."
            raise DataError(f"`gradient` takes params and inputs, but `{name}` is {what}. {hint}")
    return list(dict.fromkeys(names))


class Dependence:
    def __init__(
        self,
        declarations: Declarations,
        given: Container[str],
        problem: Problem,
        names: Sequence[str],
    ) -> None:
        """What is `given` takes no default. Refuses a name whose gradient cannot be had exactly."""
        self._problem, self._constants = problem, Constants(problem.data)
        params = {each.name.text: each.value for each in declarations.all(tree.Param)}
        defaults = {name: params[name] for name in declarations.param_order}
        defaults |= {i.name.text: i.default for i in declarations.all(tree.Input) if i.default}
        self._defaults = {name: each for name, each in defaults.items() if name not in given}
        resting = {other for name in names for other in self._resting_on(name)}
        self.grammars = GrammarWeights(declarations, problem, resting)
        self._defaults |= self.grammars.expressions
        self.varied: set[str] = set()
        for name in names:
            own = self._resting_on(name)
            if obstacle := self._obstacle(declarations, own):
                raise DataError(f"there is no gradient by `{name}`, since {obstacle}")
            self.varied |= own

    def _resting_on(self, name: str) -> set[str]:
        found = {name}
        for other, default in self._defaults.items():
            if not found.isdisjoint(names_in(default)):
                found.add(other)
        operations = self._problem.program.operations
        return found | {other for other, each in operations.items() if each.sources & found}

    def _obstacle(self, declarations: Declarations, varied: Collection[str]) -> str | None:
        program = self._problem.program
        if program.expectations:
            return "the multiplier of an `expect` would change with it"
        for name in (each for each in declarations.structural if each in varied):
            if name not in declarations.weighing:
                return f"`{name}` is compiled into a count, an alphabet or an index"
        for each in program.operations_behind(program.terms):
            settings = {r.name for number in each.numbers.values() for r in number.reads}
            steps = each.operator == "zero_crossing"
            if not steps and any(name in varied for name in (*settings, *each.arrays.values())):
                return f"it sets the operator `{each.operator}` ({each.span})"
            if each.name in varied and not (steps or OPERATORS[each.operator].linear):
                return f"it passes through `{each.operator}` ({each.span})"
        return None

    def at(self, problem: Problem) -> "Dependence":
        """The same, for other values of the params."""
        moved = copy(self)
        moved._problem, moved._constants = problem, Constants(problem.data)
        return moved

    def through_defaults(self, gradient: Gradient) -> None:
        """Adds to each gradient what it does by way of the defaults that read it."""
        for name, default in reversed(self._defaults.items()):
            if name in gradient:
                self._pull(gradient, default, gradient[name])

    def _pull(self, gradient: Gradient, node: tree.Expr, outer: Array) -> None:
        """Reverse-mode differentiation. `outer` may be wider than the node, which it broadcasts."""
        if not any(name in gradient for name in names_in(node)):
            return
        match node:
            case tree.Name():
                gradient[node.text] += self._narrowed(node, outer)
            case tree.Index():
                place = tuple(map(self._constants.integer, node.slots))
                gradient[node.name.text][place] += self._narrowed(node, outer)
            case tree.List():
                for item, own in zip(node.items, self._narrowed(node, outer), strict=True):
                    self._pull(gradient, item, own)
            case tree.Bracket():
                self._pull(gradient, node.inner, outer)
            case tree.Conditional():
                taken = node.then if self._constants.number(node.condition) else node.otherwise
                self._pull(gradient, taken, outer)
            case _ if arithmetic := _arithmetic(node):
                formula, operands = arithmetic
                values = {f"operand {n}": self._constants(each) for n, each in enumerate(operands)}
                problem = self._problem.with_data(values)
                for name, _, slope in slopes(formula, values):
                    operand = operands[list(values).index(name)]
                    with np.errstate(invalid="ignore"):
                        inner = np.where(outer == 0, 0, outer * evaluate(problem, slope, {}))
                    self._pull(gradient, operand, inner)

    def _narrowed(self, node: tree.Expr, outer: Array) -> Array:
        shape, outer = self._constants(node).shape, np.asarray(outer)
        outer = outer.sum(tuple(range(outer.ndim - len(shape))))
        return np.asarray(
            outer.sum(tuple(n for n, size in enumerate(shape) if size == 1), keepdims=True)
        )


def _arithmetic(node: tree.Expr) -> tuple[Formula, Sequence[tree.Expr]] | None:
    """A node as a formula of its operands, named by their places; unless it only jumps."""

    def operand(place: int) -> Formula:
        return read(Read("data", f"operand {place}"))

    match node:
        case tree.Negative():
            return -operand(0), [node.operand]
        case tree.Power():
            return operand(0) ** operand(1), [node.base, node.exponent]
        case tree.Sum() | tree.Product():
            formula = operand(0)
            for place, sign in enumerate(node.operators[1:], 1):
                own = operand(place)
                joined = {
                    "+": formula + own,
                    "-": formula - own,
                    "*": formula * own,
                    "/": formula / own,
                }
                formula = joined.get(sign) or Formula("%", formula, own)
            return formula, node.operands
        case tree.Call() if node.name.text not in FILLS:
            first, *others = map(operand, range(len(node.arguments)))
            name = node.name.text
            folded = reduce(lambda left, right: call(name, left, right), others, first)
            return folded if others else call(name, first), node.arguments
    return None
