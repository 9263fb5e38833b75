"""Splits a factor into what is worked out once, before the sweeps, and the arithmetic left over."""

from dataclasses import dataclass, field

import sympy

from gramc_compiler.codegen.sites.conditional import Derivation
from gramc_compiler.derive import symbolic
from gramc_compiler.derive.convert import from_sympy
from gramc_compiler.derive.symbolic import Expr
from gramc_compiler.ir.reads import Site

IN_REGISTERS = 32  # a table this long for each symbol costs less than any arithmetic
LARGEST_TABLE = 2**16
COST_OF_A_GATHER = 12  # in operations


@dataclass
class Hoisting:
    """`residual` is the factor, with each of its `leaves` to be looked up."""

    derivation: Derivation
    target: Site | None
    leaves: dict[Expr, None] = field(default_factory=dict)

    def residual(self, node: Expr) -> Expr:
        if node.is_number and not node.has(symbolic.Lookup):
            return node
        if self.is_looked_up(node):
            self.leaves[node] = None
            return node
        parts = self._regrouped(node) if node.is_Add or node.is_Mul else node.args
        return node.func(*map(self.residual, parts), evaluate=False)

    def is_looked_up(self, node: Expr) -> bool:
        derivation = self.derivation
        sites = derivation.unknowns(node)
        if not sites or isinstance(node, symbolic.Ref | symbolic.Lookup):
            return True
        if derivation.varies(node):
            return False
        if derivation.choices(tuple(site for site in sites if site != self.target)) <= IN_REGISTERS:
            return True
        if derivation.choices(sites) > LARGEST_TABLE:
            return False
        if derivation.tests_equality(node):
            return True
        operations = sum(1 for part in sympy.preorder_traversal(node) if part.args)
        return operations > COST_OF_A_GATHER or not from_sympy(node).bounded

    def scale_and_table(self, residual: Expr) -> tuple[Expr, Expr] | None:
        """Those of a factor that is a number at each site times one finite table for all."""
        derivation = self.derivation
        if not (
            residual.is_Mul and len(residual.args) == 2 and set(residual.args) == {*self.leaves}
        ):
            return None
        table, scale = sorted(residual.args, key=derivation.varies)
        finite = from_sympy(table).bounded and not derivation.signature.infinite
        apart = derivation.varies(scale) and not derivation.varies(table)
        return (scale, table) if finite and apart and not derivation.unknowns(scale) else None

    def _regrouped(self, node: Expr) -> list[Expr]:
        """The operands of a sum or product, with those that can share a table put together."""
        derivation = self.derivation
        varying = [a for a in node.args if derivation.varies(a)]
        plane = [a for a in varying if not derivation.unknowns(a)]
        uniform = [a for a in node.args if a not in varying]
        if not (uniform and self.is_looked_up(node.func(*uniform))):
            uniform = [a for a in uniform if not derivation.unknowns(a)]
        together = [
            symbolic.Group(node.func(*g), evaluate=False) if len(g) > 1 else g[0]
            for g in (plane, uniform)
            if g
        ]
        return [*together, *(a for a in node.args if a not in plane and a not in uniform)]


def has_fragile_steps(residual: Expr, leaves: dict[Expr, None]) -> bool:
    """Whether float32 could put a comparison or a remainder on the wrong side of its step."""
    if residual in leaves:
        return False
    stepped = isinstance(residual, symbolic.Condition | symbolic.Modulo)
    if stepped and not all(map(_is_whole, residual.args)):
        return True
    return any(has_fragile_steps(argument, leaves) for argument in residual.args)


def _is_whole(node: Expr) -> bool:
    if isinstance(node, symbolic.Ref):
        return node.read.kind != "data"
    if isinstance(node, symbolic.Condition) or node.is_Integer:
        return True
    closed = (
        node.is_Add or node.is_Mul or isinstance(node, symbolic.Group | symbolic.Modulo | sympy.Abs)
    )
    return closed and all(map(_is_whole, node.args))
