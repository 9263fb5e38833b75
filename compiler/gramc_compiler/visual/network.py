"""The free energy (13), and the mean-field equations (14) that differentiating it gives.

Each sum inside a penalty is a symbol of its own. A variable's derivative is taken by moving it, and
every sum that holds it, by a small amount.
"""

from collections.abc import Mapping

import sympy

from gramc_compiler.derive.symbolic import Expr, slope
from gramc_compiler.visual.vectors import by_components, component, scalar

BETA, PENALTY_A, PENALTY_B, SIGMA, TAU, N = map(scalar, ("beta", "A", "B", "sigma", "tau", "N"))
CHI, PSI, ENERGY, LOG_G, CURVES = map(scalar, ("chi", "psi", "E", "log_G", "C"))
ETA, W, OTHERS, U = map(scalar, ("eta", "W", "others", "u"))
_MOVE = sympy.Dummy(real=True)


class Dot:
    """A dot's variables, and the sums over its links."""

    def __init__(self, index: str, several_kinds: bool) -> None:
        self.zeta, self.v = scalar(f"zeta_{index}"), scalar(f"v_{index}")
        self.leaving = scalar(f"leaving_{index}")  # Σ χ over its successors
        self.carried = scalar(f"carried_{index}")  # Σ χ v over its predecessors
        self.held = scalar(f"held_{index}")  # Σ χ + Σ ψ over all that give it one kind
        held = self.held if several_kinds else 1
        self.end = PENALTY_A / (2 * BETA) * (self.leaving + self.zeta - held) ** 2
        self.loop = PENALTY_B / (2 * BETA) * (self.v - 1 - self.carried) ** 2


def weighed(variable: Expr) -> Expr:
    """What a link or a start adds to Ê, with G its probability over its Z."""
    return variable * (ENERGY - LOG_G / BETA)


ORDERS = -SIGMA / BETA * (CURVES + sympy.S.Half)
# The logarithms of the sums over each discrete variable, and Stirling's form of log C!.
ENTROPIES = {
    "zeta": (sympy.log(1 + sympy.exp(ETA)), ETA),
    "chi": (sympy.log(OTHERS + sympy.exp(W)), W),
    "v": (U + sympy.log(1 - sympy.exp(N * U)) - sympy.log(1 - sympy.exp(U)), U),
    "sigma": (TAU * sympy.log(TAU) - TAU, TAU),
}


def _field(energy: Expr, moves: Mapping[Expr, Expr], order: int = 1) -> Expr:
    """−β times a derivative of Ê, where each symbol in `moves` changes at the given rate."""
    moved = energy.xreplace({symbol: symbol + rate * _MOVE for symbol, rate in moves.items()})
    change = moved.diff(_MOVE, order).xreplace({_MOVE: sympy.S.Zero})
    return sympy.Add(*(sympy.factor_terms(-BETA * term) for term in sympy.Add.make_args(change)))


def equations(several_kinds: bool) -> dict[str, Expr]:
    """For a link from i to j. Those named `…_link` are summed over the links that leave i."""
    i, j = Dot("i", several_kinds), Dot("j", several_kinds)
    link = weighed(CHI) + i.end + j.end + j.loop
    found = {name: entropy.diff(field) for name, (entropy, field) in ENTROPIES.items()}
    return found | {
        "v_slope": found["v"].diff(U),
        "W": _field(link, {CHI: 1, i.leaving: 1, j.held: 1, j.carried: i.v}),
        "W_start": _field(weighed(PSI) + j.end + ORDERS, {PSI: 1, j.held: 1, CURVES: 1}),
        "eta": _field(i.end, {i.zeta: 1}),
        "u": _field(i.loop, {i.v: 1}),
        "u_link": _field(j.loop, {j.carried: CHI}),
        "u_slope": _field(i.loop, {i.v: 1}, 2),
        "u_slope_link": _field(j.loop, {j.carried: CHI}, 2),
        "tau": _field(ORDERS, {SIGMA: 1}),
    }


def gradient(energy: Expr, direction: Expr) -> tuple[Expr, ...]:
    """In the components of a direction."""
    spelled = by_components(energy)
    return tuple(slope(spelled, component(direction, number)) for number in range(3))
