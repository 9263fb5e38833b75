"""Turns a `forbid` of real values into smooth inequalities, which an interior point can follow.

In comes the forbidden condition. Out come excesses: it holds where any of them is above 0.
"""

from collections.abc import Callable, Iterator

import sympy

from gramc_compiler.derive import symbolic
from gramc_compiler.derive.symbolic import Expr

Moves = Callable[[Expr], bool]  # whether an expression reads a variable


def excesses(condition: Expr, moves: Moves, holds: bool = True) -> Iterator[Expr]:
    """Each is −∞ where its rule does not apply. What has no such form gives none, and is only
    checked. Unless `holds`, it is the condition's opposite that is forbidden."""
    either, both = (symbolic.Or, symbolic.And) if holds else (symbolic.And, symbolic.Or)
    moving = [part for part in condition.args if moves(part)]
    if isinstance(condition, symbolic.Not):
        yield from excesses(condition.args[0], moves, not holds)
    elif isinstance(condition, either):
        for part in moving:
            yield from excesses(part, moves, holds)
    elif isinstance(condition, both) and len(moving) == 1:
        still = (part for part in condition.args if part not in moving)
        applies = symbolic.And(*(part if holds else symbolic.Not(part) for part in still))
        for excess in excesses(moving[0], moves, holds):
            yield symbolic.Where(applies, excess, -sympy.oo)
    elif isinstance(condition, symbolic.Less | symbolic.AtMost):
        lower, upper = condition.args
        sign, whole = 1 if holds else -1, upper - lower
        parts = list(_without_corners(sign * whole, moves))
        # Each side is rounded as the rule itself rounds it, so that the two agree on what is legal.
        bracketed = sign * (symbolic.Group(upper) - symbolic.Group(lower))
        yield from [bracketed] if parts == [sign * whole] else parts


def _without_corners(excess: Expr, moves: Moves) -> Iterator[Expr]:
    """A limit on the larger of two values is a limit on each, and one on a root, on its square."""
    for summand in filter(moves, sympy.Add.make_args(excess)):
        (weight, node), rest = summand.as_coeff_Mul(), excess - summand
        name, sides = symbolic.function_name(node), None
        if name == "abs" and weight > 0:
            sides = node.args[0], -node.args[0]
        elif name == ("max" if weight > 0 else "min"):
            sides = node.args
        if sides:
            for side in sides:
                parts = list(_without_corners(whole := rest + weight * side, moves))
                bracketed = symbolic.Group(rest) + weight * symbolic.Group(side)
                yield from [bracketed] if parts == [whole] else parts
            return
        if node.is_Pow and node.exp == sympy.S.Half and weight > 0 and not moves(rest):
            yield weight**2 * node.base + rest * symbolic.call("abs", rest)
            return
    if moves(excess):
        yield excess
