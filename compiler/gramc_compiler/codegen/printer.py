"""Prints sympy as statements that mean the same on numpy arrays and on SIMD vectors."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

import sympy

from gramc_compiler.derive import symbolic
from gramc_compiler.derive.symbolic import Expr
from gramc_compiler.functions import FUNCTIONS, code_name

LONGEST_PART = 60  # a longer part of an expression gets a statement of its own
# What a kernel's module imports for its device, so that printed statements run there.
BUILT_IN = ", ".join(
    sorted(
        [code_name(name) for name, function in FUNCTIONS.items() if not function.steps]
        + ["modulo", "power", "times"]
    )
)


class Printer:
    """`leaves` gives the code for whole subexpressions. Statements gather in `lines`.

    With `infinite_leaves`, any product may meet 0·∞; else only those of unbounded functions.
    Unless it is `for_numpy`, a function that has steps is written out.
    """

    def __init__(
        self,
        leaves: Mapping[Expr, str],
        infinite_leaves: bool,
        prefix: str = "t",
        for_numpy: bool = False,
    ) -> None:
        self.for_numpy = for_numpy
        self.leaves, self.infinite_leaves, self.prefix = leaves, infinite_leaves, prefix
        self.lines: list[str] = []
        self._printed: dict[Expr, str] = {}
        self._uses: Counter[Expr] = Counter()

    def print(self, expression: Expr) -> str:
        return self.print_all([expression])[0]

    def print_all(self, expressions: Sequence[Expr]) -> list[str]:
        """What they share is worked out once."""
        pending = list(expressions)
        while pending:
            node = pending.pop()
            self._uses[node] += 1
            if self._uses[node] == 1 and node not in self.leaves:
                pending.extend(node.args)
        return list(map(self._lanes, expressions))

    def _named(self, code: str) -> str:
        if code.isidentifier():
            return code
        name = f"{self.prefix}{len(self.lines)}"
        self.lines.append(f"{name} = {code}")
        return name

    def _any(self, node: Expr) -> str:
        """A number, or a mask for a condition."""
        if node not in self._printed:
            code = self.leaves[node] if node in self.leaves else self._code(node)
            shared = self._uses[node] > 1 and not node.is_number
            self._printed[node] = self._named(code) if shared or len(code) > LONGEST_PART else code
        return self._printed[node]

    def _is_mask(self, node: Expr) -> bool:
        return isinstance(node, symbolic.Condition) and node not in self.leaves

    def _number(self, node: Expr) -> str:
        return f"cast({self._any(node)}, Real)" if self._is_mask(node) else self._any(node)

    def _lanes(self, node: Expr) -> str:
        """A number that is never a bare constant, for what takes only arrays or vectors."""
        bare = node.is_number and node not in self.leaves
        return f"cast({self._any(node)}, Real)" if bare else self._number(node)

    def _mask(self, node: Expr) -> str:
        return self._any(node) if self._is_mask(node) else f"({self._lanes(node)} != 0.0)"

    def _chain(self, operator: str, parts: Sequence[str]) -> str:
        code = parts[0]
        for part in parts[1:]:
            code = f"{self._named(code) if len(code) > LONGEST_PART else code} {operator} {part}"
        return f"({code})" if len(parts) > 1 else code

    def _code(self, node: Expr) -> str:
        if node.is_Number or node.is_NumberSymbol:
            return (
                repr(float(node)) if float(node) >= 0 or math.isnan(node) else f"({float(node)!r})"
            )
        if node.is_Add:
            return self._chain("+", [self._number(term) for term in node.args])
        if node.is_Mul or (node.is_Pow and node.exp.is_negative):
            return self._product(sympy.Mul.make_args(node))
        if node.is_Pow:
            return self._power(node.base, node.exp)
        match node:
            case symbolic.And() | symbolic.Or():
                return self._chain(
                    "&" if node.sign == "and" else "|", list(map(self._mask, node.args))
                )
            case symbolic.Not():
                return f"~{self._mask(node.args[0])}"
            case symbolic.Observed():
                datum = self._named(self._number(node.args[0]))
                return f"({datum} == {datum})"
            case symbolic.Condition():
                return self._chain(node.sign, list(map(self._number, node.args)))
            case symbolic.Where():
                condition, then, otherwise = node.args
                mask = self._mask(condition)
                return f"where({mask}, {self._lanes(then)}, {self._number(otherwise)})"
            case symbolic.Group():
                return self._lanes(node.args[0])
        name = symbolic.function_name(node)
        assert name in (*FUNCTIONS, "lookup", "modulo"), f"no code for {type(node)}"
        if name in FUNCTIONS and FUNCTIONS[name].steps and not self.for_numpy:
            return self._written_out(node)
        return f"{code_name(name)}({', '.join(map(self._lanes, node.args))})"

    def _written_out(self, call: Expr) -> str:
        x, argument = sympy.Symbol("x", real=True), self._named(self._lanes(call.args[0]))
        printer = _StepsPrinter({x: argument}, False, f"{self.prefix}{len(self.lines)}_")
        value = printer.print(symbolic.steps_of(call.func(x)))
        self.lines += printer.lines
        return value

    def _power(self, base: Expr, exponent: Expr) -> str:
        if exponent == 1:
            return self._lanes(base)
        if exponent == sympy.S.Half:
            return f"sqrt({self._lanes(base)})"
        if not (exponent.is_Integer and exponent <= 64):
            return f"power({self._lanes(base)}, {self._lanes(exponent)})"
        half = self._named(self._power(base, exponent // 2))
        return self._chain("*", [half, half, *([self._number(base)] if exponent % 2 else [])])

    def _may_be_infinite(self, node: Expr) -> bool:
        if not symbolic.bounded(node):
            return True
        from_data = (
            not isinstance(leaf, symbolic.Ref) or leaf.read.kind == "data"
            for leaf in node.free_symbols
        )
        return self.infinite_leaves and any(from_data)

    def _product(self, factors: Sequence[Expr]) -> str:
        masks = [factor for factor in factors if self._is_mask(factor)]
        below = [f for f in factors if f.is_Pow and f.exp.is_negative and f not in self.leaves]
        above = [factor for factor in factors if factor not in masks and factor not in below]
        risky = [factor for factor in above if self._may_be_infinite(factor)]
        safe = [factor for factor in above if factor not in risky]
        code = self._chain("*", list(map(self._number, safe))) if safe else None
        constant = all(factor.is_number for factor in safe)
        for factor in risky:
            if code is None:
                code = self._number(factor)
            elif constant:
                code = self._chain("*", [code, self._number(factor)])
            else:
                code = self._named(f"times({code}, {self._lanes(factor)})")
            constant = constant and factor.is_number and factor.is_finite
            if factor.is_number and not constant:
                code = f"cast({code}, Real)"
        code = code or "1.0"
        if below:
            code = f"({code} / {self._chain('*', [self._power(f.base, -f.exp) for f in below])})"
        if not masks:
            return code
        lanes = f"cast({code}, Real)" if constant and not below else code
        return f"where({self._chain('&', list(map(self._mask, masks)))}, {lanes}, 0.0)"


class _StepsPrinter(Printer):
    def _may_be_infinite(self, node: Expr) -> bool:
        """A function's steps see to their own infinities."""
        return False
