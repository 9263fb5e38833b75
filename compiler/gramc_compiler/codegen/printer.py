"""Prints trees as statements that mean the same on numpy arrays, on SIMD vectors and on a GPU."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from gramc_compiler.ir import formula as trees
from gramc_compiler.ir.formula import COMPARISONS, Formula
from gramc_compiler.ir.functions import FUNCTIONS, code_name

LONGEST_PART = 60  # characters; a longer part of an expression gets a statement of its own
LARGEST_MULTIPLIED_OUT = 64  # a higher power takes more products than a log and an exp cost
# What a kernel's module imports for its device, so that printed statements run there.
BUILT_IN = ", ".join(
    sorted(
        [code_name(name) for name, function in FUNCTIONS.items() if not function.steps]
        + ["modulo", "power", "times"]
    )
)


def plain_real(value: float) -> str:
    return f"({value!r})" if value < 0 else repr(value)


def multiplies_out(exponent: Formula) -> bool:
    """Whether a power is printed as products, quotients or a square root."""
    size = abs(exponent.literal or 0)
    return size == 0.5 or (isinstance(size, int) and 0 < size <= LARGEST_MULTIPLIED_OUT)


def _divides(node: Formula) -> bool:
    return node.op == "^" and (node.operands[1].literal or 0) < 0


class Printer:
    """`leaves` gives the code for whole subtrees. Statements gather in `lines`.

    With `infinite_leaves`, any product may meet 0·∞; else only those of unbounded functions.
    Unless it is `for_numpy`, a function that has steps is written out. `real` spells a constant.
    """

    def __init__(
        self,
        leaves: Mapping[Formula, str],
        infinite_leaves: bool,
        prefix: str = "t",
        for_numpy: bool = False,
        real: Callable[[float], str] = plain_real,
    ) -> None:
        self.for_numpy, self.real = for_numpy, real
        self.leaves, self.infinite_leaves, self.prefix = leaves, infinite_leaves, prefix
        self.lines: list[str] = []
        self._printed: dict[Formula, str] = {}
        self._uses: Counter[Formula] = Counter()

    def print(self, formula: Formula) -> str:
        return self.print_all([formula])[0]

    def print_all(self, formulas: Sequence[Formula]) -> list[str]:
        """The code of each formula's value. What they share is worked out once."""
        pending = list(formulas)
        while pending:
            node = pending.pop()
            self._uses[node] += 1
            if self._uses[node] == 1 and node not in self.leaves:
                pending.extend(node.operands)
        return list(map(self._lanes, formulas))

    def _named(self, code: str) -> str:
        if code.isidentifier():
            return code
        name = f"{self.prefix}{len(self.lines)}"
        self.lines.append(f"{name} = {code}")
        return name

    def _any(self, node: Formula) -> str:
        """A number, or a mask for a condition."""
        if node not in self._printed:
            code = self.leaves[node] if node in self.leaves else self._code(node)
            shared = self._uses[node] > 1 and not node.constant
            self._printed[node] = self._named(code) if shared or len(code) > LONGEST_PART else code
        return self._printed[node]

    def _is_mask(self, node: Formula) -> bool:
        return node.type == "condition" and node not in self.leaves

    def _number(self, node: Formula) -> str:
        return f"cast({self._any(node)}, Real)" if self._is_mask(node) else self._any(node)

    def _lanes(self, node: Formula) -> str:
        """A number that is never a bare constant, for what takes only arrays or vectors."""
        bare = node.constant and node not in self.leaves
        return f"cast({self._any(node)}, Real)" if bare else self._number(node)

    def _mask(self, node: Formula) -> str:
        return (
            self._any(node) if self._is_mask(node) else f"({self._lanes(node)} != {self.real(0.0)})"
        )

    def _chain(self, operator: str, parts: Sequence[str]) -> str:
        code = parts[0]
        for part in parts[1:]:
            code = f"{self._named(code) if len(code) > LONGEST_PART else code} {operator} {part}"
        return f"({code})" if len(parts) > 1 else code

    def _code(self, node: Formula) -> str:
        operands = node.operands
        match node.op:
            case "number":
                return self.real(float(node.value))
            case "variable":
                return str(node.value)
            case "*":
                return self._product(operands)
            case "^":
                return self._product([node]) if _divides(node) else self._power(*operands)
            case "and" | "or":
                return self._chain("&" if node.op == "and" else "|", [*map(self._mask, operands)])
            case "not":
                return f"~{self._mask(operands[0])}"
            case "observed":
                datum = self._named(self._number(operands[0]))
                return f"({datum} == {datum})"
            case "where":
                condition, then, otherwise = operands
                mask = self._mask(condition)
                return f"where({mask}, {self._lanes(then)}, {self._number(otherwise)})"
            case "group":
                return self._lanes(operands[0])
            case op if op in ("+", *COMPARISONS):
                spell = self._lanes if node.constant and op != "+" else self._number
                return self._chain(op, list(map(spell, operands)))
            case "call" if not self.for_numpy and (function := FUNCTIONS.get(node.value)):
                if function.steps:
                    return self._written_out(function.steps, operands[0])
        name = {"call": code_name(node.value), "%": "modulo"}.get(node.op, node.op)
        return f"{name}({', '.join(map(self._lanes, operands))})"

    def _written_out(self, steps: Callable[..., Formula], argument: Formula) -> str:
        x = trees.variable(self._named(self._lanes(argument)))
        printer = _StepsPrinter({}, False, f"{self.prefix}{len(self.lines)}_", real=self.real)
        value = printer.print(steps(trees.call, x))
        self.lines += printer.lines
        return value

    def _power(self, base: Formula, exponent: Formula) -> str:
        if not multiplies_out(exponent):
            return f"power({self._lanes(base)}, {self._lanes(exponent)})"
        if exponent.value == 1:
            return self._lanes(base)
        if exponent.value == 0.5:
            return f"sqrt({self._lanes(base)})"
        half = self._named(self._power(base, trees.number(exponent.value // 2)))
        return self._chain("*", [half, half, *([self._number(base)] if exponent.value % 2 else [])])

    def _may_be_infinite(self, node: Formula) -> bool:
        return not node.bounded or (self.infinite_leaves and node.reads_data)

    def _product(self, factors: Sequence[Formula]) -> str:
        masks = [factor for factor in factors if self._is_mask(factor)]
        below = [factor for factor in factors if _divides(factor) and factor not in self.leaves]
        above = [factor for factor in factors if factor not in masks and factor not in below]
        risky = [factor for factor in above if self._may_be_infinite(factor)]
        safe = [factor for factor in above if factor not in risky]
        code = self._chain("*", list(map(self._number, safe))) if safe else None
        constant = all(factor.constant for factor in safe)
        for factor in risky:
            if code is None:
                code = self._number(factor)
            elif constant:
                code = self._chain("*", [code, self._number(factor)])
            else:
                code = self._named(f"times({code}, {self._lanes(factor)})")
            constant = False
            if factor.constant:
                code = f"cast({code}, Real)"
        code = code or self.real(1.0)
        if below:
            powers = [
                self._power(base, -exponent) for base, exponent in (f.operands for f in below)
            ]
            code = f"({code} / {self._chain('*', powers)})"
        if not masks:
            return code
        lanes = f"cast({code}, Real)" if constant and not below else code
        mask = self._chain("&", list(map(self._mask, masks)))
        return f"where({mask}, {lanes}, {self.real(0.0)})"


class _StepsPrinter(Printer):
    def _may_be_infinite(self, node: Formula) -> bool:
        """A function's steps see to their own infinities."""
        return False
