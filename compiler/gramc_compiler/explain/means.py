"""The mean of an energy when its sites are independent: the mean-field equations, by sympy."""

import math
from collections.abc import Mapping

import sympy

from gramc_compiler.derive import symbolic
from gramc_compiler.derive.symbolic import Expr, Ref
from gramc_compiler.ir.program import Field
from gramc_compiler.ir.reads import Read, Site

MOST_WRITTEN_OUT = 4  # choices of symbols; a mean over more stays in its brackets


class Mean(sympy.Function):  # type: ignore[misc]
    is_real = True


class Chance(sympy.Function):  # type: ignore[misc]
    """That a site equals the second argument."""

    is_real = True


def mean(expression: Expr, unknown: Mapping[str, Field], target: Site) -> Expr:
    """The mean over all sites of the unknown fields but the target."""

    def others(part: Expr) -> set[Site]:
        return {site for site in symbolic.sites(part) if site.field in unknown} - {target}

    sites = others(expression)
    if not sites:
        return expression
    if expression.is_Add or isinstance(expression, symbolic.Group):
        return symbolic.total(mean(part, unknown, target) for part in expression.args)
    multiplies = expression.is_Mul or isinstance(expression, symbolic.And)
    if multiplies and sum(len(others(part)) for part in expression.args) == len(sites):
        return sympy.Mul(*(mean(part, unknown, target) for part in expression.args))
    if isinstance(expression, symbolic.Equal | symbolic.Unequal):
        for read, other in (expression.args, expression.args[::-1]):
            if isinstance(read, Ref) and others(read) and not others(other):
                same = Chance(read, other)
                return same if isinstance(expression, symbolic.Equal) else 1 - same
    choices = math.prod(len(unknown[site.field].symbols) for site in sites)
    if isinstance(expression, Ref) or choices > MOST_WRITTEN_OUT:
        return Mean(expression)
    site = min(sites)
    return symbolic.total(
        Chance(Ref(Read("position", site.field, site.slots)), position)
        * mean(symbolic.with_symbols(expression, unknown, {site: position}), unknown, target)
        for position in range(len(unknown[site.field].symbols))
    )
