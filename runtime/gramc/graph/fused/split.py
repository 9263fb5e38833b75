"""Splits a formula into the arithmetic that varies along a row, and the operands that it needs."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

from gramc.backend.arrays import Array

FUSED_CALLS = {"where", "cast", "times", "sqrt", "absolute", "minimum", "maximum"}

# How an argument or an operand varies along a row: not at all, with a field's symbol, or freely.
Variation = Literal["steady", "symbolic", "free"]


@dataclass(frozen=True)
class Operand:
    """A part of the formula that is left to numpy."""

    source: str  # of a formula with the same arguments
    variation: Variation
    reads: tuple[int, ...]  # the varying arguments that it depends on
    bare: bool  # whether it is simply one of them


@dataclass(frozen=True, eq=False)
class Split:
    variations: tuple[Variation, ...]  # of the arguments
    operands: tuple[Operand, ...]
    statements: tuple[str, ...]  # from vectors `operand0`, `operand1`, … to `value`


class Fused(NamedTuple):
    values: Array  # if they were to be kept
    total: float
    size: int


class _Splitter:
    def __init__(self, source: str, variations: tuple[Variation, ...]) -> None:
        function = ast.parse(source).body[0]
        assert isinstance(function, ast.FunctionDef)
        self._header, self._variations = source.splitlines()[0], variations
        self._arguments = [argument.arg for argument in function.args.args]
        self._steps: dict[str, ast.expr] = {}
        self._reads = {
            name: {number} if variations[number] != "steady" else set()
            for number, name in enumerate(self._arguments)
        }
        for statement in function.body:
            match statement:
                case ast.Assign(targets=[ast.Name(id=name)], value=step):
                    self._add_step(name, step)
                case ast.Return(value=ast.expr() as step):
                    self._add_step("value", step)
        self.operands: list[Operand] = []
        self.statements: dict[str, str] = {}

    def _add_step(self, name: str, step: ast.expr) -> None:
        self._steps[name], self._reads[name] = step, self._varying(step)

    def _varying(self, node: ast.expr) -> set[int]:
        return {number for name in _names(node) for number in self._reads.get(name, ())}

    def _is_mask(self, node: ast.expr) -> bool:
        match node:
            case ast.Name(id=name) if name in self._steps:
                return self._is_mask(self._steps[name])
            case ast.BinOp(op=sign) | ast.UnaryOp(op=sign):
                return isinstance(sign, ast.BitAnd | ast.BitOr | ast.Invert)
        return isinstance(node, ast.Compare)

    def _operand(self, node: ast.expr, variation: Variation) -> str:
        needed, lines = set(_names(node)), [f"return {ast.unparse(node)}"]
        for name, step in reversed(self._steps.items()):
            if name in needed:
                needed.update(_names(step))
                lines.append(f"{name} = {ast.unparse(step)}")
        source = "\n    ".join([self._header, *reversed(lines)])
        bare = isinstance(node, ast.Name) and node.id in self._arguments
        operand = Operand(source, variation, tuple(sorted(self._varying(node))), bare)
        if operand not in self.operands:
            self.operands.append(operand)
        name = f"operand{self.operands.index(operand)}"
        return f"({name} != 0.0)" if self._is_mask(node) else name

    def code(self, node: ast.expr) -> str:
        match [self._variations[number] for number in self._varying(node)]:
            case []:
                return self._operand(node, "steady")
            case ["symbolic"]:
                return self._operand(node, "symbolic")
        match node:
            case ast.Name(id=name) if name in self._steps:
                if name not in self.statements:
                    self.statements[name] = self.code(self._steps[name])
                return name
            case ast.BinOp(left=left, op=ast.Mult(), right=right):
                return f"product({self.code(left)}, {self.code(right)})"
            case ast.BinOp(left=left, op=sign, right=right):
                return _printed(ast.BinOp(self._part(left), sign, self._part(right)))
            case ast.Compare(left=left, ops=signs, comparators=[right]):
                return _printed(ast.Compare(self._part(left), signs, [self._part(right)]))
            case ast.UnaryOp(op=unary, operand=operand):
                return _printed(ast.UnaryOp(unary, self._part(operand)))
            case ast.Call(func=ast.Name(id="cast"), args=[value, _]):
                return f"cast({self.code(value)}, np.float64)"
            case ast.Call(func=ast.Name(id=name), args=arguments) if name in FUSED_CALLS:
                return f"{name}({', '.join(map(self.code, arguments))})"
        return self._operand(node, "free")

    def _part(self, node: ast.expr) -> ast.expr:
        return ast.Name(self.code(node))


def _names(node: ast.expr) -> Iterable[str]:
    return (part.id for part in ast.walk(node) if isinstance(part, ast.Name))


def _printed(node: ast.expr) -> str:
    return f"({ast.unparse(node)})"


@lru_cache(maxsize=256)
def split(source: str, variations: tuple[Variation, ...]) -> Split | None:
    """None if no arithmetic is left to fuse."""
    splitter = _Splitter(source, variations)
    splitter.code(ast.Name("value"))
    if len(splitter.operands) < 2:
        return None
    statements = (f"{name} = {code}" for name, code in splitter.statements.items())
    return Split(variations, tuple(splitter.operands), tuple(statements))
