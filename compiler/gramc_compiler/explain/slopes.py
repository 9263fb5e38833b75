"""The gradient in the real fields, as text: each term's slopes, and their way through operators."""

from collections.abc import Iterator

from gramc_compiler import symbolic
from gramc_compiler.explain.notation import seen_from, sum_rows, written
from gramc_compiler.factors.form import Energy, Factor
from gramc_compiler.program import Slot
from gramc_compiler.smooth.planner import variables_of


def slopes_text(energy: Energy, unknown: tuple[str, ...]) -> str:
    variables = variables_of(energy, unknown)
    operations = [each for name, each in energy.operations.items() if name in variables]
    lets = {
        each.operand: energy.lets[each.operand]
        for each in operations
        if each.operand in energy.lets
    }
    axes = {name: energy.reals[name].axes for name in unknown}
    axes |= {name: let.extent.axes for name, let in lets.items()}
    axes |= {each.name: each.axes for each in operations}
    lines = []
    for name, own in axes.items():
        rows = [f"{o.operator}ᵀ(∂E/∂{o.name})" for o in operations if o.operand == name]
        for factor in energy.factors:
            if factor.kind != "forbid":
                rows += _rows(energy, factor, name, "")
        for let in lets.values():
            rows += _rows(energy, let, name, f" · ∂E/∂{let.name}")
        lines += [f"∂E/∂{name}[{', '.join(own)}] =", *sum_rows(rows), ""]
    for name in unknown:
        if energy.reals[name].nonnegative:
            lines.append(f"The methods move √{name}, with the slope 2·√{name}·∂E/∂{name}.")
    return "\n".join([*lines, "A term is left out where it would read off the grid."])


def _rows(energy: Energy, factor: Factor, name: str, onward: str) -> Iterator[str]:
    """The slope in each of a factor's reads of `name`, as seen from the site that is read."""
    for ref in symbolic.refs(factor.expression):
        if ref.read.name != name:
            continue
        centred, where = seen_from(ref.read.placed, factor.extent)
        slope = written(energy, symbolic.moved(symbolic.slope(factor.expression, ref), centred))
        if onward:
            at = ", ".join(str(centred(Slot(axis))) for axis in factor.extent.axes)
            slope = f"({slope}){onward}[{at}]"
        yield where + slope
