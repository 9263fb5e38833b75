"""How a site update ends: a draw, a tallied draw, a softmax, or a step of diffusion or descent."""

import sympy

from gramc_compiler.codegen.printer import Printer
from gramc_compiler.codegen.sites import diffusion
from gramc_compiler.codegen.sites.emit.writer import UpdateWriter
from gramc_compiler.codegen.sites.plan import TALLY_UNIT, by_gap
from gramc_compiler.derive.convert import from_sympy
from gramc_compiler.signature import AVERAGING

DESCENT_STEP = 0.5  # tanh bounds each move by this, however steep the energy is


def add_ending(code: UpdateWriter, ending: str, symbols: int, multiplied: bool) -> None:
    code.add("active = mask_of(lanes)")
    if ending == "langevin":
        _diffuse(code)
    elif by_gap(ending, symbols):
        if not multiplied:
            code.add("odds = exp(gap * beta)")
        _draw_bit(code, ending == "tally")
    else:
        if ending == "descent":
            _descend(code, symbols)
        elif not multiplied:
            _weigh(code, symbols)
        code.add("total = weights[0]")
        with code.inside(f"for k in range(1, {symbols}):"):
            code.add("total += weights[k]")
        if ending in AVERAGING:
            # Descent moves all sites at once, so it writes to a second copy.
            into = "extra" if ending == "descent" else "state"
            with code.inside(f"for k in range({symbols}):"):
                code.add("place = at + offsets[0] + k * span")
                code.add(f"old = load({into}, place)")
                code.add(f"store({into}, place, where(active, weights[k] / total, old))")
            return
        _draw_symbol(code, symbols, ending == "tally")
    code.add("old = load(state, at + offsets[0])")
    code.add("store(state, at + offsets[0], where(active, cast(new, Symbol), old))")


def _tally(code: UpdateWriter, symbol: str, share: str) -> None:
    code.add(f"place = at + offsets[2] + {symbol} * span")
    code.add(f"share = where(active, cast({share} + {code.real(0.5)}, np.int32), 0)")
    code.add("store(extra, place, load(extra, place) + share)")


def _draw_bit(code: UpdateWriter, tally: bool) -> None:
    one, unit = code.real(1), code.real(TALLY_UNIT)
    code.add(f"new = cast(uniform(stream), Real) * ({one} + odds) < {one}")
    if tally:
        code.add(f"one = {unit} / ({one} + odds)")
        _tally(code, "0", f"{unit} - one")
        _tally(code, "1", "one")


def _weigh(code: UpdateWriter, symbols: int) -> None:
    code.add("least = energy[0]")
    with code.inside(f"for k in range(1, {symbols}):"):
        code.add("least = minimum(least, energy[k])")
    code.add("weights = energy")
    with code.inside(f"for k in range({symbols}):"):
        code.add("weights[k] = exp((least - energy[k]) * beta)")


def _descend(code: UpdateWriter, symbols: int) -> None:
    """A step down the gradient of the mean energy in u, where the probabilities are softmax(u)."""
    share, zero = "load(state, at + offsets[0] + k * span)", code.real(0)
    code.add("mean = cast(0, Real)")
    with code.inside(f"for k in range({symbols}):"):
        code.add(f"mean += where({share} > {zero}, {share} * energy[k], {zero})")
    code.add("weights = energy")
    with code.inside(f"for k in range({symbols}):"):
        code.add(f"share = {share}")
        code.add(f"slope = where(share > {zero}, share * (energy[k] - mean) * beta, {zero})")
        _assign(code, "move", DESCENT_STEP * sympy.tanh(diffusion.slope))
        code.add("weights[k] = share * exp(-move)")


def _draw_symbol(code: UpdateWriter, symbols: int, tally: bool) -> None:
    code.add("point = cast(uniform(stream), Real) * total")
    code.add("passed = weights[0]")
    code.add("count = cast(passed <= point, Real)")
    with code.inside(f"for k in range(1, {symbols - 1}):"):
        code.add("passed += weights[k]")
        code.add("count += cast(passed <= point, Real)")
    code.add("new = cast(count, np.int32)")
    if tally:
        code.add(f"scale = {code.real(TALLY_UNIT)} / total")
        with code.inside(f"for k in range({symbols}):"):
            _tally(code, "k", "weights[k] * scale")


def _assign(code: UpdateWriter, name: str, expression: sympy.Expr) -> None:
    printer = Printer({}, False, f"{name}_", real=code.real)
    value = printer.print(from_sympy(expression))
    code.add(*printer.lines, f"{name} = {value}")


def _diffuse(code: UpdateWriter) -> None:
    zero = code.real(0)
    code.add("gap *= beta")
    code.add(f"steepest = cast({code.real(diffusion.STEEPEST)}, Real)")
    code.add("slope = maximum(minimum(gap, steepest), -steepest)")
    code.add("u = cast(load(extra, at + offsets[0]), Real)")
    code.add("noise = cast(normal(stream), Real)")
    _assign(code, "v", diffusion.proposal())
    _assign(code, "balance", diffusion.log_balance())
    code.add(f"change = where((v > {zero}) == (u > {zero}), {zero}, where(v > {zero}, gap, -gap))")
    code.add("u = where(active & (cast(uniform(stream), Real) < exp(balance - change)), v, u)")
    code.add("store(extra, at + offsets[0], u)")
    code.add(f"new = u > {zero}")
