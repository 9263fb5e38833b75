"""Checks an expression and turns it into sympy, noting what it reads before sympy can cancel it."""

from functools import partial

import sympy

from gramc_compiler import limits
from gramc_compiler.check.calls import function_of
from gramc_compiler.check.declarations import names_in, with_article
from gramc_compiler.derive import symbolic
from gramc_compiler.derive.convert import from_sympy
from gramc_compiler.derive.symbolic import Expr, Ref
from gramc_compiler.errors import SourceError, Span, did_you_mean
from gramc_compiler.ir.program import ENERGY, OpenSlot, Term
from gramc_compiler.ir.reads import Anchor, Read, Shift, Site, Slot, shift_to
from gramc_compiler.lower.labels import Label, Value, alike, equal, home_of, symbol_at
from gramc_compiler.lower.reductions import reduced, summed_axes
from gramc_compiler.lower.scope import Footprint, Scope
from gramc_compiler.lower.split import mentioned_axes, summands
from gramc_compiler.syntax import tree

DEEPEST = 4 * limits.NESTING.most  # a level of brackets can hold a sum of products of powers


class Lowering:
    """Lowers the expressions of one term, which share a footprint."""

    def __init__(self, scope: Scope) -> None:
        self.scope, self.kinds = scope, scope.declarations.kinds
        self.footprint = Footprint()
        self.symbols_in_slots: dict[Read, None] = {}  # the observed symbols that are looked up
        self._depth = 0

    def number(self, node: tree.Expr) -> Expr:
        value = self.value(node)
        if isinstance(value, Label):
            hint = "Named symbols can only be tested with `==`, `!=` or `in`, or used as an index."
            raise SourceError(
                f"`{node.span.text}` is a named symbol, not a number", node.span, hint
            )
        return value

    def condition(self, node: tree.Expr) -> Expr:
        return symbolic.truth(self.number(node))

    def value(self, node: tree.Expr) -> Value:
        self._depth += 1
        self._count(1, 0, node.span)
        value = self._value(node)
        self._depth -= 1
        return value

    def _count(self, operations: int, depth: int, span: Span) -> None:
        footprint = self.footprint
        footprint.operations += operations
        footprint.depth = max(footprint.depth, self._depth + depth)
        limits.OPERATIONS.check(footprint.operations, span)
        limits.NESTING.check(footprint.depth * limits.NESTING.most / DEEPEST, span)
        limits.FOOTPRINT.check(len(footprint.sites), span)

    def _value(self, node: tree.Expr) -> Value:
        match node:
            case tree.Number():
                return symbolic.number(node.value)
            case tree.Name():
                return self._name(node)
            case tree.Index():
                return self.read(node.name, node.slots)
            case tree.Bracket():
                return self.value(node.inner)
            case tree.Negative():
                return -self.number(node.operand)
            case tree.Power():
                return symbolic.power(self.number(node.base), self.number(node.exponent))
            case tree.Sum():
                signed = zip(node.operators, map(self.number, node.operands), strict=True)
                return symbolic.total(-term if sign == "-" else term for sign, term in signed)
            case tree.Product():
                return self._product(node)
            case tree.Compare():
                return self._compare(node)
            case tree.Member():
                return self._member(node)
            case tree.LogicalNot():
                return symbolic.Not(self.condition(node.operand))
            case tree.Logic():
                connective = symbolic.And if node.operator == "and" else symbolic.Or
                return connective(*map(self.condition, node.operands))
            case tree.Conditional():
                return self._conditional(node)
            case tree.Reduction():
                return self._reduction(node)
            case tree.Call(name=tree.Name(text="average")):
                return self._average(node)
            case tree.Call():
                function_of(node, self.kinds)
                return symbolic.call(node.name.text, *map(self.number, node.arguments))
        raise SourceError("a list can only be the value of a param", node.span)

    def _product(self, node: tree.Product) -> Expr:
        above: list[Expr] = []
        below: list[Expr] = []

        def so_far() -> Expr:
            product = symbolic.multiply(*above) if len(above) > 1 else above[0]
            return symbolic.divide(product, symbolic.multiply(*below)) if below else product

        for number, (operator, operand) in enumerate(
            zip(node.operators, node.operands, strict=True)
        ):
            value = self.number(operand)
            if operator == "%":
                self._count(0, number, node.span)
                above, below = [symbolic.Modulo(so_far(), value)], []
            else:
                (above if operator == "*" else below).append(value)
        return so_far()

    def _compare(self, node: tree.Compare) -> Expr:
        if node.operator in ("==", "!="):
            left, right = self.value(node.left), self.value(node.right)
            return equal(left, right, node.operator, self.scope.alphabets, node.span)
        sides = self.number(node.left), self.number(node.right)
        order = symbolic.Less if node.operator in ("<", ">") else symbolic.AtMost
        return order(*(sides if "<" in node.operator else reversed(sides)))

    def _member(self, node: tree.Member) -> Expr:
        element, scope = self.value(node.element), self.scope
        if isinstance(node.symbols, tree.Name):
            symbols = scope.declarations.alphabet(node.symbols, scope.constants)
            if isinstance(element, Label) and not element.bare:
                symbols = (
                    tuple(symbol for symbol in symbols if symbol in element.symbols) or symbols
                )
        else:
            symbols = scope.constants.symbols(node.symbols)
        self._count(len(symbols), 1, node.span)
        choices = (
            Label(0, (symbol,), bare=True) if isinstance(symbol, str) else sympy.Integer(symbol)
            for symbol in symbols
        )
        return symbolic.Or(*(equal(element, c, "==", scope.alphabets, node.span) for c in choices))

    def _conditional(self, node: tree.Conditional) -> Value:
        then, condition = self.value(node.then), self.condition(node.condition)
        if not isinstance(then, Label):
            return symbolic.Where(condition, then, self.number(node.otherwise))
        otherwise = self.value(node.otherwise)
        if not isinstance(otherwise, Label):
            raise SourceError("one branch is a named symbol and the other a number", node.span)
        then, otherwise = alike(then, otherwise, self.scope.alphabets, node.span)
        return Label(symbolic.Where(condition, then.position, otherwise.position), then.symbols)

    def _reduction(self, node: tree.Reduction) -> Value:
        scope = self.scope
        if node not in scope.reductions:
            summed, outer, parts = summed_axes(scope, node), Footprint(), []
            for summand in summands(scope, partial(footprint_of, scope), node.body):
                limits.SUMMANDS.check(len(scope.operations) + 1, node.span)
                inner = Lowering(scope)
                value = inner.number(summand)
                parts.append(reduced(scope, node, summed, value, inner.footprint, outer))
            scope.reductions[node] = symbolic.total(parts), outer
        return self._included(*scope.reductions[node], shift_to(()), node.span)

    def _average(self, node: tree.Call) -> Value:
        """The read of an observable's mean under the model."""
        averages = self.scope.averages
        if averages is None:
            raise SourceError("`average` can only stand in a `measure`", node.span)
        if node.settings or len(node.arguments) != 1:
            raise SourceError("`average` takes one expression", node.span)
        inner, name = Lowering(self.scope), " ".join(node.span.text.split())
        formula, extent = from_sympy(inner.number(node.arguments[0])), inner.footprint.extent
        if not self.scope.sources_of(formula).isdisjoint(averages):
            hint = "Multiply it out, as in `average(m^2) - average(m)^2`."
            raise SourceError("this `average` holds another", node.span, hint)
        averages[name] = Term(name, "energy", formula, extent, node.span)
        self.footprint.slots.update(inner.footprint.slots)
        return Ref(Read("data", name, tuple(map(Slot, extent.axes))))

    def _name(self, node: tree.Name) -> Value:
        if node.text == ENERGY:
            return Ref(Read("data", ENERGY))
        if node.text == "pi":
            return symbolic.pi
        if node.text in self.scope.declarations.symbols:
            return Label(0, (node.text,), bare=True)
        if self.kinds.get(node.text) == "axis":
            self.footprint.slots[Slot(node.text)] = None
            return Ref(Read("index", node.text, (Slot(node.text),)))
        return self.read(node, ())

    def read(self, name: tree.Name, slots: tuple[tree.Expr, ...], last: Expr = None) -> Value:
        """`name[slots]`. `last` fills one more slot, as a Categorical's datum does."""
        kind, scope = self.kinds.get(name.text), self.scope
        if kind == "measure" and scope.averages is not None:
            kind = "let"
        if kind not in ("param", "input", "observation", "field", "let"):
            if kind:
                raise SourceError(
                    f"`{name.text}` is {with_article(kind)}, and has no value here", name.span
                )
            hint = did_you_mean(name.text, [*self.kinds, "pi"])
            raise SourceError(f"`{name.text}` is not declared", name.span, hint)
        axes: tuple[str | None, ...] = scope.declarations.axes_of(name.text)
        if kind == "param":
            axes = (None,) * scope.constants.params[name.text].ndim
        wanted = len(axes) - (last is not None)
        if len(slots) != wanted:
            takes = {0: "no index", 1: "one index"}.get(wanted, f"{wanted} indices")
            hint = f"Its axes are [{', '.join(map(str, axes))}]." if any(axes) else None
            span = name.span.to(slots[-1].span) if slots else name.span
            raise SourceError(f"`{name.text}` takes {takes} here, not {len(slots)}", span, hint)
        if kind in ("field", "let"):
            placed = tuple(
                self._slot(slot, axis, name) for slot, axis in zip(slots, axes, strict=True)
            )
            if kind == "field":
                return self._field(name, placed)
            is_operator = name.text not in scope.lets
            return Ref(Read("data", name.text, placed)) if is_operator else self._let(name, placed)
        found = [
            self._data_slot(name, number, slot, axes[number]) for number, slot in enumerate(slots)
        ]
        if last is not None:
            found.append(last)
        table = Ref(
            Read("data", name.text, tuple(s if isinstance(s, Slot) else None for s in found))
        )
        indices = [index for index in found if not isinstance(index, Slot)]
        found_value = symbolic.Lookup(table, *indices) if indices else table
        symbols = scope.symbolic.get(name.text)
        return symbol_at(found_value, symbols) if symbols else found_value

    def _field(self, name: tree.Name, slots: tuple[Slot, ...]) -> Value:
        self.footprint.sites.add(Site(name.text, slots))
        self._count(0, 0, name.span)
        if name.text not in self.scope.fields:
            return Ref(Read("data", name.text, slots))
        symbols = self.scope.fields[name.text].symbols
        if isinstance(symbols[0], str):
            return Label(Ref(Read("position", name.text, slots)), symbols)
        return Ref(Read("value", name.text, slots))

    def _let(self, name: tree.Name, slots: tuple[Slot, ...]) -> Value:
        return self._included(*self.scope.lets[name.text], shift_to(slots), name.span)

    def _included(self, value: Value, inner: Footprint, shift: Shift, span: Span) -> Value:
        """A value that was lowered apart, with its footprint added to this one."""
        self.footprint.slots.update(dict.fromkeys(map(shift, inner.slots)))
        self.footprint.sites.update(Site(s.field, tuple(map(shift, s.slots))) for s in inner.sites)
        self.footprint.reduces |= inner.reduces
        self._count(inner.operations, inner.depth, span)
        if isinstance(value, Label):
            return (
                value if value.bare else Label(symbolic.moved(value.position, shift), value.symbols)
            )
        return symbolic.moved(value, shift)

    def _slot(self, node: tree.Expr, axis: str | None, array: tree.Name) -> Slot:
        """An axis plus or minus a constant, or a fixed position. A param's slot takes any axis."""
        signed = (
            zip(node.operators, node.operands, strict=True)
            if isinstance(node, tree.Sum)
            else [("+", node)]
        )
        moving, offset = None, 0
        for sign, part in signed:
            name = part.text if isinstance(part, tree.Name) else None
            if (
                name
                and self.kinds.get(name) == "axis"
                and axis in (name, None)
                and sign == "+"
                and not moving
            ):
                moving = name
            elif self._is_constant(part):
                offset += self.scope.constants.integer(part) * (-1 if sign == "-" else 1)
            else:
                if name and name not in self.kinds:
                    raise self.scope.declarations.not_a(tree.Name(part.span, name), "axis")
                own = f"`{axis}`" if axis else "an axis"
                takes = f"{own} plus or minus a constant, or a position"
                raise SourceError(f"this slot of `{array.text}` takes {takes}", node.span)
        assert moving or axis
        along = moving or str(axis)
        anchor: Anchor = "site" if moving else "first" if offset >= 0 else "last"
        offset += anchor == "last"
        reflects = offset and along in self.scope.declarations.mirrored
        slot = Slot(along, offset, anchor, (offset,) if reflects else ())
        self.footprint.slots[slot] = None
        return slot

    def _is_constant(self, node: tree.Expr) -> bool:
        return all(name == "pi" or self.kinds.get(name) == "param" for name in names_in(node))

    def _observed_label(self, value: Value) -> Value:
        """A slot's value; as a `Label` if it is an observed symbol, which is then noted."""
        expression = value.position if isinstance(value, Label) else value
        for ref in sympy.sympify(expression).atoms(Ref):
            symbols = self.scope.symbolic.get(ref.read.name)
            if symbols and value == symbol_at(ref, symbols):
                self.symbols_in_slots[ref.read] = None
                return Label(ref, symbols)
        return value

    def _data_slot(
        self, array: tree.Name, number: int, node: tree.Expr, axis: str | None
    ) -> Slot | Expr:
        """A slot of a param or input: one on the grid, or the index that fills an open one."""
        scope = self.scope
        if axis is None and self._is_constant(node):
            index = scope.constants.integer(node)
            least = index + 1 if index >= 0 else -index
            scope.open_slots.append(OpenSlot(array.text, number, least, False, node.span))
            return sympy.Integer(index)
        names = list(names_in(node))
        chosen = ("field", "let", "symbol", "input", "observation")
        if not (
            any(
                self.kinds.get(name) in chosen or name in scope.declarations.symbols
                for name in names
            )
            or any(isinstance(n, tree.Index) and mentioned_axes(scope, n) for n in node.walk())
            or (axis is None and _is_formula_of_axes(scope, node))
        ):
            return self._slot(node, axis, array)
        label = self._observed_label(self.value(node))
        if isinstance(label, Ref) and label.read.kind == "value":
            label = Label(
                Ref(Read("position", label.read.name, label.read.slots)),
                scope.fields[label.read.name].symbols,
            )
        if isinstance(label, Ref) and self.kinds.get(label.read.name) == "field":
            raise SourceError(f"`{label.read.name}` is real, so it cannot be an index", node.span)
        if not isinstance(label, Label):
            if scope.rests_on_a_field(from_sympy(label)):
                message = "an index can be a field's value, but not a formula of one"
                raise SourceError(message, node.span)
            return label  # of data, which binding checks
        if label.bare:
            entries = None if axis else scope.constants.params[array.text].shape[number]
            position, length, exactly = home_of(label, scope.alphabets, entries, node.span)
            scope.open_slots.append(OpenSlot(array.text, number, length, exactly, node.span))
            return sympy.Integer(position)
        scope.open_slots.append(OpenSlot(array.text, number, len(label.symbols), True, node.span))
        return label.position


def footprint_of(scope: Scope, node: tree.Expr) -> Footprint:
    lowering = Lowering(scope)
    lowering.value(node)
    return lowering.footprint


def _is_formula_of_axes(scope: Scope, node: tree.Expr) -> bool:
    """Whether it is more than one axis plus or minus a constant, as `t % 3` is."""
    parts = node.operands if isinstance(node, tree.Sum) else (node,)
    moving = [part for part in parts if mentioned_axes(scope, part)]
    return len(moving) > 1 or any(not isinstance(part, tree.Name) for part in moving)
