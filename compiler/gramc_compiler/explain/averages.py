"""The mean of an energy when its sites are independent: the mean-field equations, by sympy."""

import sympy

from gramc_compiler import symbolic
from gramc_compiler.program import Site
from gramc_compiler.sites.conditional import Derivation
from gramc_compiler.symbolic import Expr, Ref

MOST_WRITTEN_OUT = 4  # choices of symbols; a mean over more stays in its brackets


class Mean(sympy.Function):  # type: ignore[misc]
    is_real = True

    def _sympystr(self, printer: sympy.printing.str.StrPrinter) -> str:
        return f"⟨{printer._print(self.args[0])}⟩"


def chance(site: Site, symbol: object) -> Expr:
    return sympy.Symbol(f"q({site} = {symbol})", real=True)


def mean(derivation: Derivation, expression: Expr, target: Site) -> Expr:
    """The mean over all unknown sites but the target."""

    def others(part: Expr) -> set[Site]:
        return set(derivation.unknowns(part)) - {target}

    if not others(expression):
        return expression
    if expression.is_Add or isinstance(expression, symbolic.Group):
        return symbolic.total(mean(derivation, part, target) for part in expression.args)
    if expression.is_Mul:
        independent = [others(part) for part in expression.args]
        if sum(map(len, independent)) == len(others(expression)):
            return sympy.Mul(*(mean(derivation, part, target) for part in expression.args))
    if isinstance(expression, symbolic.Equal | symbolic.Unequal):
        for read, other in (expression.args, expression.args[::-1]):
            if isinstance(read, Ref) and others(read) and not others(other):
                if other.is_Integer and read.read.kind == "position":
                    other = derivation.energy.fields[read.read.name].symbols[other]
                same = chance(read.read.site, other)
                return same if isinstance(expression, symbolic.Equal) else 1 - same
    if (
        isinstance(expression, Ref)
        or derivation.choices(tuple(others(expression))) > MOST_WRITTEN_OUT
    ):
        return Mean(expression)
    site = min(others(expression))
    return symbolic.total(
        chance(site, symbol)
        * mean(derivation, derivation.with_symbols(expression, {site: position}), target)
        for position, symbol in enumerate(derivation.energy.fields[site.field].symbols)
    )
