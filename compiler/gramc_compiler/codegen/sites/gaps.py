"""For a binary field: the few values that E(1) − E(0) takes, if it takes only a few."""

import itertools
from dataclasses import dataclass

import sympy

from gramc_compiler.codegen.sites.conditional import Derivation, FullConditional, Touch
from gramc_compiler.derive import symbolic
from gramc_compiler.derive.symbolic import Expr
from gramc_compiler.ir.reads import Site

MOST_GAPS = 48  # with more, choosing a threshold for each bit costs as much as bytes do
MOST_NEIGHBOURS = 6


@dataclass(frozen=True)
class Addend:
    """One factor's share of the gap, and how it takes the sums so far to the next ones."""

    touch: Touch
    shares: tuple[int, ...]  # the number of its share for each choice of neighbours
    absent: int | None  # its share where a neighbour is off the grid
    sums: tuple[tuple[tuple[int, int], ...], ...]  # each new sum's (old sum, share) pairs


@dataclass(frozen=True)
class Gaps:
    addends: list[Addend]
    values: list[Expr]  # the gap for each of the last addend's sums

    @property
    def mirrors(self) -> dict[int, int]:
        """Each gap that is the negative of an earlier one, whose threshold then serves both."""
        numbers = {value: number for number, value in enumerate(self.values)}
        return {n: numbers[-value] for value, n in numbers.items() if numbers.get(-value, n) < n}

    @property
    def compared(self) -> tuple[int, ...]:
        return tuple(sorted(set(range(len(self.values))) - set(self.mirrors)))


def gaps_of(derivation: Derivation, conditional: FullConditional) -> Gaps | None:
    factors = [(factor, derivation.unknowns(factor.expression)) for factor in conditional.unary]
    factors += [(touch.factor, touch.sites) for touch in conditional.stencils]
    if len(conditional.field.symbols) != 2 or conditional.loose:
        return None
    for factor, sites in factors:
        plain = derivation.fills_grid(factor, sites) and not derivation.varies(factor.expression)
        if not plain or derivation.choices(sites) > 2 ** (MOST_NEIGHBOURS + 1):
            return None
    try:
        own = (
            _gap(derivation, f.expression, derivation.unknowns(f.expression)[0], {})
            for f in conditional.unary
        )
        gaps, addends = [symbolic.total(own)], []
        for touch in conditional.stencils:
            addend, gaps = _add(derivation, touch, gaps)
            addends.append(addend)
            if len(gaps) > MOST_GAPS:
                return None
    except (ArithmeticError, TypeError):
        return None
    return Gaps(addends, gaps)


def _gap(derivation: Derivation, expression: Expr, target: Site, others: dict[Site, int]) -> Expr:
    def at(position: int) -> Expr:
        value = derivation.with_symbols(expression, others | {target: position})
        # sympy's rules for singular points are not the language's, so leave those to tables.
        if value.has(sympy.zoo, sympy.nan, sympy.I) or (value.has(sympy.oo) and value != sympy.oo):
            raise ArithmeticError
        # Sums of floats would depend on their order, and so tell equal gaps apart.
        return value.xreplace({real: sympy.Rational(real) for real in value.atoms(sympy.Float)})

    return at(1) - at(0)


def _add(derivation: Derivation, touch: Touch, gaps: list[Expr]) -> tuple[Addend, list[Expr]]:
    choices = itertools.product(*(range(derivation.symbols(site)) for site in touch.neighbours))
    values = [
        _gap(
            derivation,
            touch.factor.expression,
            touch.target,
            dict(zip(touch.neighbours, choice, strict=True)),
        )
        for choice in choices
    ]
    free = tuple(axis for axis in touch.factor.extent.axes if axis not in derivation.periodic)
    leaves_grid = any(any(derivation.step(touch.target, site, free)) for site in touch.neighbours)
    shares = list(dict.fromkeys([*values, *([sympy.S.Zero] if leaves_grid else [])]))
    sums: dict[Expr, list[tuple[int, int]]] = {}
    for (old, gap), (new, share) in itertools.product(enumerate(gaps), enumerate(shares)):
        # ∞ − ∞ would mean that neither symbol is legal, which no legal state leads to.
        if (total := gap + share) is not sympy.nan:
            sums.setdefault(
                total.as_coeff_Add()[0] if total.has(sympy.oo, -sympy.oo) else total, []
            ).append((old, new))
    if not sums:
        raise ArithmeticError
    absent = shares.index(0) if leaves_grid else None
    return Addend(
        touch, tuple(map(shares.index, values)), absent, tuple(map(tuple, sums.values()))
    ), list(sums)
