"""The value of an expression at one site, for many configurations at once."""

import operator
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import scipy.special

from gramc_compiler.syntax import tree

COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
FUNCTIONS = {
    **{name: getattr(np, name) for name in ("exp", "log", "sqrt", "abs", "sin", "cos", "tanh")},
    "erf": scipy.special.erf,
    "lgamma": scipy.special.gammaln,
    "min": lambda *values: reduce(np.minimum, values),
    "max": lambda *values: reduce(np.maximum, values),
}


def times(a, b):
    """A product in which 0·∞ is 0."""
    with np.errstate(invalid="ignore"):
        return np.where(((a == 0) & np.isinf(b)) | (np.isinf(a) & (b == 0)), 0.0, a * b)


ARITHMETIC = {"+": np.add, "-": np.subtract, "*": times, "/": np.divide, "%": np.mod}


@dataclass
class Drawn:
    """What a field holds at one site, in each configuration."""

    alphabet: tuple
    positions: np.ndarray


class Scope:
    """A model's declarations with its data bound. `positions` holds the configurations."""

    def __init__(self, statements, data):
        self.data = data
        self.declared = {s.name.text: s for s in statements if getattr(s, "name", None)}
        self.fields = self._all(tree.FieldDeclaration)
        arrays = self._all(tree.FieldDeclaration | tree.Input | tree.Observe | tree.Let)
        self.axes_of = {name: tuple(axis.text for axis in s.axes) for name, s in arrays.items()}
        self.axes = {axis for axes in self.axes_of.values() for axis in axes}
        self.axes |= set(self._all(tree.Axis))
        self.positions = {}
        self._off_grid = set()
        self.alphabet_of = {name: self.symbols(s.domain) for name, s in self.fields.items()}

    def _all(self, kind):
        return {name: s for name, s in self.declared.items() if isinstance(s, kind)}

    def size(self, axis):
        for name, axes in self.axes_of.items():
            if axis in axes and np.ndim(self.data.get(name, 0)) == len(axes):
                return np.shape(self.data[name])[axes.index(axis)]
        if axis in self.data:
            return int(self.data[axis])
        return int(self.number(self.declared[axis].size))

    def border(self, axis):
        return self.declared[axis].border if axis in self.declared else "free"

    def shape(self, name):
        return tuple(self.size(axis) for axis in self.axes_of[name])

    def sites(self, axes):
        for index in np.ndindex(*map(self.size, axes)):
            yield dict(zip(axes, index, strict=True))

    def symbols(self, node):
        match node:
            case tree.Name():
                return self.symbols(self.declared[node.text].symbols)
            case tree.SymbolRange():
                return tuple(range(int(self.number(node.first)), int(self.number(node.last)) + 1))
        values = [self.value(item, {}) for item in node.items]
        return tuple(value if isinstance(value, str) else int(value) for value in values)

    def mentioned(self, node):
        """The axes that an expression mentions, but for those that its reductions bind."""
        match node:
            case tree.Name():
                return {node.text} & self.axes
            case tree.Reduction():
                return self.mentioned(node.body) - self._bound(node)
        return set().union(*map(self.mentioned, node.children()))

    def _bound(self, reduction):
        return {axis.text for axis in reduction.axes} or self.mentioned(reduction.body)

    def reads_array(self, node):
        """Whether it reads a field, an input or data, or holds a reduction."""
        if any(isinstance(n, tree.Reduction) for n in node.walk()):
            return True
        for name in (n.text for n in node.walk() if isinstance(n, tree.Name)):
            statement = self.declared.get(name)
            if self.axes_of.get(name):
                return True
            if isinstance(statement, tree.Let) and self.reads_array(statement.body):
                return True
        return False

    def summands(self, node):
        """The top-level summands, after multiplying out the factors that mention no axis."""
        match node:
            case tree.Bracket():
                return self.summands(node.inner)
            case tree.Negative():
                return [tree.Negative(node.span, part) for part in self.summands(node.operand)]
            case tree.Sum():
                return [
                    part if sign == "+" else tree.Negative(node.span, part)
                    for sign, operand in zip(node.operators, node.operands, strict=True)
                    for part in self.summands(operand)
                ]
            case tree.Product():
                factors = node.operands
                varying = [k for k, factor in enumerate(factors) if self.mentioned(factor)]
                varying = varying or [k for k, f in enumerate(factors) if self.reads_array(f)]
                k = varying[0] if len(varying) == 1 else None
                if k is not None and node.operators[k] == "*" and "%" not in node.operators[k:]:
                    return [
                        replace(node, operands=(*factors[:k], part, *factors[k + 1 :]))
                        for part in self.summands(factors[k])
                    ]
        return [node]

    def attempt(self, evaluate, *arguments):
        """What `evaluate` gives, and the axes along which it read off the grid, which void it."""
        outer, self._off_grid = self._off_grid, set()
        value = evaluate(*arguments)
        off_grid, self._off_grid = self._off_grid, outer
        return value, off_grid

    def number(self, node, at=None):
        return _as_number(self.value(node, at or {}))

    def value(self, node, at):
        """A number, an array over configurations, a Drawn, or a symbol's name."""
        match node:
            case tree.Number():
                return np.float64(node.value)
            case tree.Name():
                return self._named(node.text, at)
            case tree.Index():
                return self._read(node.name.text, node.slots, at)
            case tree.Bracket():
                return self.value(node.inner, at)
            case tree.List():
                return np.array([self.number(item, at) for item in node.items])
            case tree.Reduction():
                return self._reduce(node, at)
            case tree.Call(name=tree.Name(text="zeros" | "ones" as maker)):
                return getattr(np, maker)([self._length(size) for size in node.arguments])
            case tree.Call():
                return FUNCTIONS[node.name.text](*(self.number(a, at) for a in node.arguments))
            case tree.Negative():
                return -self.number(node.operand, at)
            case tree.Power():
                return self.number(node.base, at) ** self.number(node.exponent, at)
            case tree.Sum() | tree.Product():
                total = self.number(node.operands[0], at)
                for sign, operand in zip(node.operators[1:], node.operands[1:], strict=True):
                    total = ARITHMETIC[sign](total, self.number(operand, at))
                return total
            case tree.Conditional():
                branches = self.number(node.then, at), self.number(node.otherwise, at)
                return np.where(self.holds(node.condition, at), *branches)
        return np.asarray(self.holds(node, at), dtype=float)

    def holds(self, node, at):
        match node:
            case tree.Compare():
                left, right = (_as_symbol(self.value(side, at)) for side in (node.left, node.right))
                return COMPARISONS[node.operator](left, right)
            case tree.Member():
                return np.isin(_as_symbol(self.value(node.element, at)), self.symbols(node.symbols))
            case tree.LogicalNot():
                return np.logical_not(self.holds(node.operand, at))
            case tree.Logic():
                join = np.logical_and if node.operator == "and" else np.logical_or
                return reduce(join, [self.holds(operand, at) for operand in node.operands])
        return self.number(node, at) != 0

    def _length(self, node):
        name = getattr(node, "text", None)
        if name in self.axes:
            return self.size(name)
        if isinstance(self.declared.get(name), tree.Alphabet):
            return len(self.symbols(node))
        return int(self.number(node))

    def _reduce(self, node, at):
        axes, total = self._bound(node), np.float64(0)
        for summand in self.summands(node.body):
            values = []
            for place in self.sites(sorted(axes)):
                value, off_grid = self.attempt(self.number, summand, at | place)
                self._off_grid |= off_grid - axes
                if not off_grid & axes:
                    values.append(value)
            total = total + sum(values) / (max(len(values), 1) if node.name.text == "mean" else 1)
        return total

    def _named(self, name, at):
        if name in self.axes:
            return np.float64(at[name])
        if name in self.declared:
            return self._read(name, (), at)
        return np.float64(np.pi) if name == "pi" else name

    def _read(self, name, slots, at):
        statement = self.declared[name]
        if isinstance(statement, tree.Param):
            given = self.data[name] if name in self.data else self.number(statement.value)
            table = np.asarray(given, dtype=float)
            return _look_up(
                table, [self._entry(s, table.shape[k], at) for k, s in enumerate(slots)]
            )
        axes = self.axes_of[name]
        index = tuple(self._place(slot, axis, at) for slot, axis in zip(slots, axes, strict=False))
        if isinstance(statement, tree.FieldDeclaration):
            return Drawn(self.alphabet_of[name], self.positions[name][(slice(None), *index)])
        if isinstance(statement, tree.Let):
            return self.value(statement.body, dict(zip(axes, index, strict=True)))
        given = self.data[name] if name in self.data else self.number(statement.default)
        array = np.asarray(given, dtype=float)
        return _look_up(array, index) if array.ndim else array

    def _holds_data(self, slot):
        """Whether a slot is neither a fixed position nor an axis plus a constant."""
        if self.reads_array(slot):
            return True
        moving = [part for part in self.summands(slot) if self.mentioned(part)]
        return bool(moving) and [type(part) for part in moving] != [tree.Name]

    def _entry(self, slot, length, at):
        """Where a slot points in a param."""
        value = self.value(slot, at)
        if isinstance(value, Drawn | str):
            return self._position(value)
        if self._holds_data(slot):
            return _index_from_data(value, length)
        if axes := self.mentioned(slot):
            return self._place(slot, *axes, at)
        return range(length)[int(value)]

    def _place(self, slot, axis, at):
        """Where a slot points along an axis."""
        value = self.value(slot, at)
        if isinstance(value, Drawn | str):
            return self._position(value)
        size = self.size(axis)
        if self._holds_data(slot):
            return _index_from_data(value, size)
        index = int(value)
        if index < 0 and not self.mentioned(slot):
            index += size
        if self.border(axis) == "periodic":
            return index % size
        if self.border(axis) == "mirrored":
            return [*range(size), *reversed(range(size))][index % (2 * size)]
        if not 0 <= index < size:
            self._off_grid.add(axis)
            return 0
        return index

    def _position(self, value):
        if isinstance(value, Drawn):
            return value.positions
        named = [self.symbols(alphabet.symbols) for alphabet in self._all(tree.Alphabet).values()]
        alphabets = [*self.alphabet_of.values(), *named]
        (position,) = {alphabet.index(value) for alphabet in alphabets if value in alphabet}
        return position


def _index_from_data(value, length):
    return int(value) if float(value) in range(length) else None


def _look_up(array, index):
    """NaN where data gave no index, which is an error unless its branch is not taken."""
    return np.float64(np.nan) if any(k is None for k in index) else array[tuple(index)]


def _as_symbol(value):
    return np.array(value.alphabet)[value.positions] if isinstance(value, Drawn) else value


def _as_number(value):
    if isinstance(value, Drawn):
        return np.array(value.alphabet, dtype=float)[value.positions]
    return value
