"""Finds the power of length that each param carries, so that `fit` can start at any scale."""

from collections.abc import Iterable

import sympy

from gramc_compiler.derive import symbolic
from gramc_compiler.derive.symbolic import Expr
from gramc_compiler.visual.vectors import AXES, A, Angle, B, Norm, P, Q


def length_powers(
    numbers: Iterable[Expr], lengths: Iterable[Expr], labels: Iterable[str]
) -> dict[str, float]:
    """From formulas that are pure numbers, as energies are, and from ones that are lengths.

    A power that nothing decides is 0.
    """
    unknown = {label: sympy.Dummy() for label in labels}
    equations: list[Expr] = []

    def power(node: Expr) -> Expr:
        if node in (P, Q):
            return sympy.S.One
        if node.is_Symbol and node not in (A, B, *AXES):
            if node.name in unknown:
                return unknown[node.name]
            first, *others = (v for n, v in unknown.items() if n.startswith(f"{node.name}["))
            equations.extend(each - first for each in others)  # a vector has one unit
            return first
        parts = [power(part) for part in node.args]
        if node.is_Mul:
            return sum(parts)
        if node.is_Pow and node.exp.is_Number:
            return parts[0] * sympy.Rational(node.exp)
        if isinstance(node, symbolic.Where):
            parts = parts[1:]
        alike = (Norm, symbolic.Group, symbolic.Where, symbolic.Extreme, sympy.Abs, sympy.Add)
        if isinstance(node, (*alike, symbolic.Condition)):
            equations.extend(part - parts[0] for part in parts[1:])
            return parts[0] if isinstance(node, alike) else sympy.S.Zero
        if not isinstance(node, Angle):
            equations.extend(parts)
        return sympy.S.Zero

    for wanted, formulas in enumerate((numbers, lengths)):
        for formula in formulas:
            equations.append(power(formula) - wanted)
    known: dict[Expr, Expr] = {}
    for equation in equations:
        # One that cannot hold, as where a bare number is a length, is passed over.
        left = sympy.expand(sympy.sympify(equation).xreplace(known))
        for variable in [v for v in unknown.values() if left.has(v)][-1:]:
            value = sympy.expand(variable - left / left.diff(variable))
            known = {v: known[v].xreplace({variable: value}) for v in known} | {variable: value}
    free = dict.fromkeys(unknown.values(), sympy.S.Zero)
    return {label: float(v.xreplace(known).xreplace(free)) for label, v in unknown.items()}
