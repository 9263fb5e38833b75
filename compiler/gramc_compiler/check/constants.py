"""Expressions of numbers and params alone: defaults, sizes, counts, weights and alphabets."""

import math
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gramc_compiler import limits
from gramc_compiler.check.calls import FILLS, function_of
from gramc_compiler.errors import SourceError, did_you_mean
from gramc_compiler.ir.program import Symbol
from gramc_compiler.syntax import tree

Value = NDArray[np.float64]

_BINARY: dict[str, Any] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "%": np.mod,
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "and": np.logical_and,
    "or": np.logical_or,
}


class Constants:
    def __init__(
        self,
        params: Mapping[str, Value],
        length_of: Callable[[str], int | None] = lambda name: None,
    ) -> None:
        """`length_of` gives that of an alphabet or an axis."""
        self.params, self._length_of = params, length_of

    def __call__(self, node: tree.Expr) -> Value:
        with np.errstate(all="ignore"):
            try:
                return np.asarray(self._value(node), np.float64)
            except ValueError:
                raise SourceError("the lists here differ in length", node.span) from None

    def _value(self, node: tree.Expr) -> Any:
        match node:
            case tree.Number():
                return node.value
            case tree.Name(text="pi"):
                return math.pi
            case tree.Name() if node.text in self.params:
                return self.params[node.text]
            case tree.Name():
                hint = did_you_mean(node.text, self.params)
                raise SourceError(
                    f"`{node.text}` is not a param; a constant is needed", node.span, hint
                )
            case tree.Index():
                try:
                    return self(node.name)[tuple(map(self.integer, node.slots))]
                except IndexError:
                    raise SourceError(f"`{node.name.text}` has no such entry", node.span) from None
            case tree.LongList():
                return node.values
            case tree.List():
                return [n.value if isinstance(n, tree.Number) else self(n) for n in node.items]
            case tree.Bracket():
                return self(node.inner)
            case tree.Negative():
                return -self(node.operand)
            case tree.Power():
                return self(node.base) ** self(node.exponent)
            case tree.Sum() | tree.Product():
                value = self(node.operands[0])
                for operator, operand in zip(node.operators[1:], node.operands[1:], strict=True):
                    value = _BINARY[operator](value, self(operand))
                return value
            case tree.Compare():
                return _BINARY[node.operator](self(node.left), self(node.right))
            case tree.Logic():
                return reduce(_BINARY[node.operator], map(self, node.operands))
            case tree.LogicalNot():
                return self(node.operand) == 0
            case tree.Conditional():
                return self(node.then if self.number(node.condition) else node.otherwise)
            case tree.Call() if node.name.text in FILLS:
                return self._filled(node)
            case tree.Call():
                function, arguments = function_of(node), map(self, node.arguments)
                return (
                    reduce(function.numeric, arguments)
                    if function.folds
                    else function.numeric(*arguments)
                )
        raise SourceError("a constant is needed here", node.span)

    def _filled(self, node: tree.Call) -> Value:
        if node.settings or not node.arguments:
            raise SourceError(
                f"`{node.name.text}` takes one size or more, without names", node.span
            )
        shape = []
        for size in node.arguments:
            named = self._length_of(size.text) if isinstance(size, tree.Name) else None
            if named is None and isinstance(size, tree.Name) and size.text not in self.params:
                message = f"`{size.text}` is no alphabet, axis or param"
                raise SourceError(message, size.span, f"`axis {size.text}` declares an axis.")
            shape.append(self.integer(size) if named is None else named)
            if shape[-1] < 1:
                raise SourceError(f"a size is 1 or more, not {shape[-1]}", size.span)
        limits.ENTRIES.check(math.prod(shape), node.span)
        return np.full(shape, FILLS[node.name.text])

    def number(self, node: tree.Expr) -> float:
        value = self(node)
        if value.ndim:
            raise SourceError("one number is needed here, not a list", node.span)
        return float(value)

    def integer(self, node: tree.Expr) -> int:
        value = self.number(node)
        if not (abs(value) < 2**53 and value.is_integer()):
            raise SourceError(f"a whole number is needed here, not {value:g}", node.span)
        return int(value)

    def symbols(self, node: tree.SymbolList | tree.SymbolRange) -> tuple[Symbol, ...]:
        """The symbols between braces, as they are written."""
        if isinstance(node, tree.SymbolRange):
            first, last = self.integer(node.first), self.integer(node.last)
            limits.SYMBOLS.check(last - first + 1, node.span)
            return tuple(range(first, last + 1))
        limits.SYMBOLS.check(len(node.items), node.span)
        return tuple(
            item.text
            if isinstance(item, tree.Name) and item.text not in self.params
            else self.integer(item)
            for item in node.items
        )

    def alphabet(self, node: tree.SymbolList | tree.SymbolRange) -> tuple[Symbol, ...]:
        symbols = self.symbols(node)
        numbers = [symbol for symbol in symbols if isinstance(symbol, int)]
        if not symbols:
            raise SourceError("this alphabet has no symbols", node.span)
        if 0 < len(numbers) < len(symbols):
            named = [
                i.text
                for i in node.children()
                if isinstance(i, tree.Name) and i.text in self.params
            ]
            hint = f"`{named[0]}` is a param, so it stands for its value." if named else None
            raise SourceError("an alphabet has all names or all integers", node.span, hint)
        if len(set(symbols)) < len(symbols):
            raise SourceError("this alphabet has a symbol twice", node.span)
        if numbers != sorted(numbers):
            raise SourceError("the integers of an alphabet must ascend", node.span)
        return symbols
