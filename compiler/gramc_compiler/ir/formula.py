"""The typed expression tree. Every evaluator and kernel is printed from it.

A node is an operation on other nodes. Equal trees have equal digests in every process, so a tree
can key the cache, and a part that is written twice is worked out once.
"""

import hashlib
import math
from collections.abc import Callable, Iterator, Mapping
from fractions import Fraction
from functools import cached_property
from typing import Any, Literal

from gramc_compiler.ir.functions import FUNCTIONS
from gramc_compiler.ir.reads import Read, Shift, Site

Op = Literal[
    "number",  # its `value` is an int, a Fraction or a float
    "read",  # a `Read`
    "variable",  # the name of one in a kernel
    "call",  # the name of a function
    "+",
    "*",  # in which 0·∞ is 0; a factor with a negative power divides
    "^",
    "%",
    "group",  # brackets, which keep a quotient whole within a product
    "where",  # a condition, its value if that holds, and its value if not
    "lookup",  # a table, and an index for each of its open slots
    "==",
    "!=",
    "<",
    "<=",
    "and",
    "or",
    "not",
    "observed",  # whether a datum is not NaN
    "vector",  # of components
]
# A condition counts as 1 or 0 where a number is needed, and a number holds where it is not 0.
Type = Literal["number", "condition", "table", "vector"]
COMPARISONS = ("==", "!=", "<", "<=")
LARGEST_EXACT_POWER = 16  # a higher power of a finite number may well overflow


class Formula:
    """A node, and so the tree below it. It never changes."""

    def __init__(self, op: Op, *operands: "Formula", value: Any = None) -> None:
        self.op, self.operands, self.value = op, operands, value
        text = f"{op} {value!r}".encode() + b"".join(each.digest for each in operands)
        self.digest: bytes = hashlib.blake2b(text, digest_size=16).digest()
        self._leaves: frozenset[Read | str] = frozenset(
            [value] if op in ("read", "variable") else []
        ).union(*(each._leaves for each in operands))
        # Whether it is finite wherever all that it reads is.
        self.bounded: bool = self._keeps_finite() and all(each.bounded for each in operands)

    def _keeps_finite(self) -> bool:
        if self.op == "number":
            return math.isfinite(self.value)
        if self.op == "call":
            return self.value not in FUNCTIONS or FUNCTIONS[self.value].bounded
        if self.op == "^":
            exponent = self.operands[1].literal
            return isinstance(exponent, int) and 0 < exponent <= LARGEST_EXACT_POWER
        return self.op != "%" or bool(self.operands[1].literal)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Formula) and other.digest == self.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"<Formula {self.digest.hex()}>"

    @property
    def type(self) -> Type:
        if self.op in (*COMPARISONS, "and", "or", "not", "observed"):
            return "condition"
        if self.op == "read" and None in self.value.slots:
            return "table"
        return "vector" if self.op == "vector" else "number"

    @property
    def literal(self) -> Any:
        """The number that it is, or None."""
        return self.value if self.op == "number" else None

    @property
    def constant(self) -> bool:
        return not self._leaves

    @property
    def reads_data(self) -> bool:
        """Whether it reads anything that could be infinite: data, or a kernel's variable."""
        return any(isinstance(leaf, str) or leaf.kind == "data" for leaf in self._leaves)

    @cached_property
    def reads(self) -> tuple[Read, ...]:
        """Its arguments, each once."""
        found = (leaf for leaf in self._leaves if isinstance(leaf, Read))
        return tuple(sorted(found, key=lambda read: read.order))

    @cached_property
    def sites(self) -> tuple[Site, ...]:
        """The places in fields that it reads, each once."""
        return tuple(sorted({read.site for read in self.reads if read.of_field}))

    def nodes(self) -> Iterator["Formula"]:
        """Each distinct node once, after its operands."""
        seen: set[Formula] = set()
        pending = [(self, False)]
        while pending:
            node, opened = pending.pop()
            if opened:
                yield node
            elif node not in seen:
                seen.add(node)
                pending += [(node, True), *((each, False) for each in reversed(node.operands))]

    def rewritten(self, rule: Callable[["Formula"], "Formula | None"]) -> "Formula":
        """From the leaves up, with each node replaced by what `rule` gives for it, if anything."""
        done: dict[Formula, Formula] = {}
        for node in self.nodes():
            operands = tuple(done[each] for each in node.operands)
            same = operands == node.operands
            rebuilt = node if same else Formula(node.op, *operands, value=node.value)
            done[node] = rule(rebuilt) or rebuilt
        return done[self]

    def replaced(self, parts: Mapping["Formula", "Formula"]) -> "Formula":
        """With whole subtrees replaced. Of two that nest, the outer one is."""
        done = dict(parts)
        for node in self.nodes():
            if node not in done:
                done[node] = Formula(
                    node.op, *map(done.__getitem__, node.operands), value=node.value
                )
        return done[self]

    def substituted(self, rule: Callable[[Read], "Formula | None"]) -> "Formula":
        """With each read replaced by what `rule` gives for it, if anything."""
        return self.rewritten(lambda node: rule(node.value) if node.op == "read" else None)

    def shifted(self, shift: Shift) -> "Formula":
        return self.substituted(lambda each: read(each.shifted(shift)))

    def __add__(self, other: "Operand") -> "Formula":
        return total(self, other)

    def __radd__(self, other: "Operand") -> "Formula":
        return total(other, self)

    def __sub__(self, other: "Operand") -> "Formula":
        return total(self, -other)

    def __rsub__(self, other: "Operand") -> "Formula":
        return total(other, -self)

    def __mul__(self, other: "Operand") -> "Formula":
        return product(self, other)

    def __rmul__(self, other: "Operand") -> "Formula":
        return product(other, self)

    def __truediv__(self, other: "Operand") -> "Formula":
        return product(self, _formula(other) ** -1)

    def __rtruediv__(self, other: "Operand") -> "Formula":
        return product(other, self**-1)

    def __neg__(self) -> "Formula":
        return number(-self.value) if self.op == "number" else product(-1, self)

    def __pow__(self, exponent: "Operand") -> "Formula":
        return Formula("^", self, _formula(exponent))


Operand = Formula | float | Fraction


def number(value: float | Fraction) -> Formula:
    return Formula("number", value=value)


ZERO, ONE, INFINITY = number(0), number(1), number(math.inf)


def _formula(operand: Operand) -> Formula:
    return operand if isinstance(operand, Formula) else number(operand)


def read(what: Read) -> Formula:
    return Formula("read", value=what)


def variable(name: str) -> Formula:
    return Formula("variable", value=name)


def call(function: str, *arguments: Operand) -> Formula:
    return Formula("call", *map(_formula, arguments), value=function)


def where(condition: Formula, then: Formula, otherwise: Formula) -> Formula:
    return then if then == otherwise else Formula("where", condition, then, otherwise)


def total(*summands: Operand) -> Formula:
    kept = [each for each in map(_formula, summands) if each != ZERO]
    return Formula("+", *kept) if len(kept) > 1 else kept[0] if kept else ZERO


def product(*factors: Operand) -> Formula:
    kept = [each for each in map(_formula, factors) if each != ONE]
    if ZERO in kept:
        return ZERO
    return Formula("*", *kept) if len(kept) > 1 else kept[0] if kept else ONE
