"""The paper's diffusion (4.5) for one binary site, mended so that it samples exp(−E).

The site's bit is the sign of a real u. The drift follows the energy through the logistic map (4.4)
and is confined by u²/2, and the noise has its √2. A Metropolis step then corrects for both the
finite α and the finite time step: its target is exp(−E(bit) − u²/2), whose bits follow exp(−E).
"""

import sympy

from gramc_compiler.derive.symbolic import Expr

ALPHA = 2
TIME_STEP = sympy.Rational(3, 5)
STEEPEST = 4.0  # the drift sees no larger gap, or a hard rule would throw u to infinity

u, v, slope, noise = sympy.symbols("u v slope noise", real=True)


def bit(at: Expr) -> Expr:
    """The logistic map, written with tanh so that its derivative cannot overflow."""
    return (1 + sympy.tanh(ALPHA * at / 2)) / 2


def drift(at: Expr) -> Expr:
    """The energy is linear in one bit, with `slope` = E(1) − E(0)."""
    return -sympy.diff(slope * bit(u) + u**2 / 2, u).subs(u, at)


def proposal() -> Expr:
    return u + TIME_STEP * drift(u) + sympy.sqrt(2 * TIME_STEP) * noise


def log_balance() -> Expr:
    """The log of the acceptance ratio for a move from u to v, without the change in E."""
    back = (u - v - TIME_STEP * drift(v)) ** 2 / (4 * TIME_STEP)
    return (u**2 - v**2) / 2 + noise**2 / 2 - back
