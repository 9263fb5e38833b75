"""The value of an expression at one site, for many configurations at once."""

import operator
from dataclasses import dataclass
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


class OffGrid(Exception):
    pass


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
        self.periodic = {
            name for name, axis in self._all(tree.Axis).items() if axis.border == "periodic"
        }
        arrays = self._all(tree.FieldDeclaration | tree.Input | tree.Observe | tree.Let)
        self.axes_of = {name: tuple(axis.text for axis in s.axes) for name, s in arrays.items()}
        self.axes = {axis for axes in self.axes_of.values() for axis in axes}
        self.axes |= set(self._all(tree.Axis))
        self.positions = {}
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
        """The axes that an expression mentions."""
        return {n.text for n in node.walk() if isinstance(n, tree.Name)} & self.axes

    def reads_array(self, node):
        """Whether it reads a field, an input or data. A param's entry is only a constant."""
        for name in (n.text for n in node.walk() if isinstance(n, tree.Name)):
            statement = self.declared.get(name)
            if self.axes_of.get(name):
                return True
            if isinstance(statement, tree.Let) and self.reads_array(statement.body):
                return True
        return False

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
            return table[tuple(self._entry(s, table.shape[k], at) for k, s in enumerate(slots))]
        axes = self.axes_of[name]
        index = tuple(self._place(slot, axis, at) for slot, axis in zip(slots, axes, strict=False))
        if isinstance(statement, tree.FieldDeclaration):
            return Drawn(self.alphabet_of[name], self.positions[name][(slice(None), *index)])
        if isinstance(statement, tree.Let):
            return self.value(statement.body, dict(zip(axes, index, strict=True)))
        given = self.data[name] if name in self.data else self.number(statement.default)
        array = np.asarray(given, dtype=float)
        return array[index] if array.ndim else array

    def _entry(self, slot, length, at):
        """Where a slot points in a param."""
        value = self.value(slot, at)
        if isinstance(value, Drawn | str):
            return self._position(value)
        if axes := self.mentioned(slot):
            return self._place(slot, *axes, at)
        return range(length)[int(value)]

    def _place(self, slot, axis, at):
        """Where a slot points along an axis."""
        value = self.value(slot, at)
        if isinstance(value, Drawn | str):
            return self._position(value)
        index, size = int(value), self.size(axis)
        if axis in self.periodic:
            index %= size
        elif index < 0 and not self.mentioned(slot):
            index += size
        if not 0 <= index < size:
            raise OffGrid
        return index

    def _position(self, value):
        if isinstance(value, Drawn):
            return value.positions
        named = [self.symbols(alphabet.symbols) for alphabet in self._all(tree.Alphabet).values()]
        alphabets = [*self.alphabet_of.values(), *named]
        (position,) = {alphabet.index(value) for alphabet in alphabets if value in alphabet}
        return position


def _as_symbol(value):
    return np.array(value.alphabet)[value.positions] if isinstance(value, Drawn) else value


def _as_number(value):
    if isinstance(value, Drawn):
        return np.array(value.alphabet, dtype=float)[value.positions]
    return value
